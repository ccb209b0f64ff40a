"""From a file to a download."""

import re

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.stack import eventually
from tests.web.visitor import OWN_MODEL, file, noise


def test_a_picked_file_comes_back_as_the_api_gives_it(user, stack):
    user.page.get_by_label("×3").check()
    user.enlarge(file("holiday.png"))
    name, image = user.download()
    assert (name, image.size) == ("holiday-x3.png", (72, 48))
    assert image.fp.getvalue() == stack.client.get(user.job_path() + "/result").content
    expect(user.page.get_by_text("24 × 16 → 72 × 48 · PNG")).to_be_visible()

    timings = dict(zip(*(user.page.locator(tag).all_inner_texts() for tag in ("dt", "dd")), strict=True))
    seconds = stack.client.get(user.job_path()).json()["metrics"]["inference_seconds"]
    figure, unit = timings["Enlarge"].split()
    assert float(figure) * {"s": 1, "ms": 0.001}[unit] == pytest.approx(seconds, rel=0.05, abs=0.001)
    assert {"Total", "Queue", "Decode", "Encode", "Speed"} < timings.keys()


def test_new_options_apply_to_the_same_file_and_outlast_a_reload(user, stack):
    user.enlarge(file())
    expect(user.button("Apply options")).to_be_hidden()
    user.page.get_by_label("×2").check()
    user.page.get_by_label("Format").select_option("JPEG")
    user.page.get_by_text("More options").click()
    user.page.get_by_label("Model").select_option("photo")
    user.page.get_by_label("Quality").fill("10")
    user.button("Apply options").click()
    user.expect_done(2, of=2)
    name, image = user.download()
    assert (name, image.size) == ("picture-x2.jpg", (48, 32))
    assert image.quantization[0][0] == 80  # libjpeg's table at quality 10
    assert stack.client.get(user.job_path()).json()["model"] == "photo"

    user.page.reload()
    expect(user.page.get_by_label("×2")).to_be_checked()
    expect(user.page.get_by_label("Quality")).to_be_visible()
    expect(user.page.get_by_label("Quality")).to_have_value("10")


def test_the_page_says_which_model_auto_chose_and_sets_a_strength(user, stack):
    grain = np.random.default_rng(0).normal(128, 10, (64, 64)).round().astype(np.uint8)
    user.enlarge(file("scan.png", Image.fromarray(grain)))
    expect(user.page.get_by_text("Chose restore at strength 1. It has noise")).to_be_visible()
    user.page.get_by_text("More options").click()
    expect(user.page.get_by_label("Strength")).to_be_hidden()
    user.page.get_by_label("Model").select_option("restore")
    user.page.get_by_label("Strength").fill("0.35")
    user.button("Apply options").click()
    user.expect_done(2, of=2)
    assert stack.client.get(user.job_path()).json()["strength"] == 0.35
    expect(user.page.get_by_text("Chose restore")).to_be_hidden()


def test_any_scale_or_size_can_be_asked_for(user):
    user.page.get_by_label("Other", exact=True).check()
    user.page.get_by_label("Times").fill("1.5")
    user.enlarge(file())
    assert user.download()[0] == "picture-x1.5.png"
    user.page.get_by_label("or width").fill("100")
    expect(user.page.get_by_label("Times")).to_have_value("")
    user.page.get_by_text("More options").click()
    user.page.get_by_label("DPI").fill("300")
    user.button("Apply options").click()
    user.expect_done(2, of=2)
    name, image = user.download()
    assert (name, image.size, round(image.info["dpi"][0])) == ("picture-100x67.png", (100, 67), 300)
    user.page.reload()
    expect(user.page.get_by_label("or width")).to_have_value("100")


def test_the_operators_own_models_are_offered(user, stack):
    user.page.get_by_text("More options").click()
    user.page.get_by_label("Model").select_option(OWN_MODEL)
    user.enlarge(file())
    assert stack.client.get(user.job_path()).json()["model"] == OWN_MODEL
    user.page.reload()
    expect(user.page.get_by_label("Model")).to_have_value(OWN_MODEL)


def test_a_dropped_folder_gives_its_images_and_a_dropped_file_itself(user, tmp_path):
    (tmp_path / "trip/more").mkdir(parents=True)
    for name in ("trip/10.png", "trip/9.png", "trip/more/c.JPG", "trip/._9.png", "trip/notes.txt", "no suffix"):
        (tmp_path / name).write_bytes(file()["buffer"])
    data = {"items": [], "files": [str(tmp_path / "trip"), str(tmp_path / "no suffix")], "dragOperationsMask": 1}
    devtools = user.page.context.new_cdp_session(user.page)
    for step in ("dragEnter", "dragOver", "drop"):
        devtools.send("Input.dispatchDragEvent", {"type": step, "x": 20, "y": 300, "data": data})
        expect(user.page.get_by_text("Drop to enlarge")).to_be_visible(visible=step != "drop")
    user.expect_done(4, of=4)
    expect(user.rows.locator(".name")).to_have_text(["9.png", "10.png", "c.JPG", "no suffix"])


def test_a_pasted_image_is_enlarged(visit):
    user = visit(permissions=["clipboard-read", "clipboard-write"])
    copy = """bytes => navigator.clipboard.write(
        [new ClipboardItem({"image/png": new Blob([new Uint8Array(bytes)], {type: "image/png"})})])"""
    user.page.evaluate(copy, list(file()["buffer"]))
    user.page.keyboard.press("ControlOrMeta+v")
    user.wait_for_result()
    assert user.download()[1].size == (96, 64)


def test_each_of_many_files_gets_its_own_result_and_a_bad_one_stops_nothing(user):
    downloads = []
    user.page.on("download", lambda download: downloads.append(download))
    text = {"name": "notes.png", "mimeType": "image/png", "buffer": b"Milk, eggs and bread"}
    user.pick(text, *(file(f"{width}.png", noise(width, 4)) for width in range(1, 15)))
    user.expect_done(14, of=15)
    expect(user.rows.first).to_contain_text("looks like text")
    user.button("Download all").click()
    eventually(lambda: user.page.wait_for_timeout(100) or len(downloads) == 14)
    for width, download in enumerate(downloads, 1):
        with Image.open(download.path()) as image:
            assert (download.suggested_filename, image.width) == (f"{width}-x4.png", 4 * width)


def test_a_name_stays_text(user):
    name = "<img src=x onerror=alert(1)> 写真 &amp; é.png"
    user.enlarge(file(name))
    expect(user.page.get_by_role("heading", name=name, exact=True)).to_be_visible()
    expect(user.rows.locator(".name")).to_have_text(name)
    assert user.page.locator("img[src=x]").count() == 0
    assert user.download()[0].endswith(" 写真 &amp; é-x4.png")


def test_a_quote_in_a_name_is_not_left_escaped(user):
    user.enlarge(file('a "b".png'))
    assert re.fullmatch("a .?b.?-x4.png", user.download()[0])


def test_a_phone_shows_at_once_that_one_of_several_has_failed(user):
    user.page.set_viewport_size({"width": 375, "height": 667})
    user.enlarge(file(), {"name": "bad.jpg", "mimeType": "image/jpeg", "buffer": b"text"})
    expect(link := user.page.get_by_role("link", name="See all 2 images: 1 failed")).to_be_in_viewport()
    link.click()
    expect(user.rows.last).to_be_in_viewport()


def test_an_animation_plays_in_step_on_both_sides(user):
    first, *rest = (Image.new("L", (24, 16), level) for level in (0, 80, 160, 240))
    held = []
    user.page.route("**/result", lambda route: held.append(route), times=1)
    user.pick(file("steps.png", first, save_all=True, append_images=rest, duration=2000))
    user.expect_done(1, 1)
    user.page.wait_for_timeout(3000)  # The original gets ahead.
    held[0].continue_()
    user.wait_for_result()
    user.button("Fit").click()
    shots = [user.seen()[8] for _ in range(5)]
    assert sum(abs(row[8, 0] - row[-8, 0]) < 10 for row in shots) >= 4  # A shot may fall between the two changes.


def test_a_refused_file_says_why_and_is_retried_with_other_options(user):
    user.page.get_by_label("Format").select_option("JPEG")
    user.pick(file("moving.gif", save_all=True, append_images=[noise(seed=1)]))
    expect(user.rows.first).to_contain_text(re.compile("JPEG.*frame"))
    expect(user.button("Download")).to_be_disabled()
    user.page.get_by_label("Format").select_option("Automatic")
    user.button("Retry moving.gif").click()
    user.wait_for_result()
    assert user.download()[1].n_frames == 2


def test_a_running_job_shows_progress_outlasts_a_reload_and_can_be_canceled(user, stack):
    tall = Image.fromarray(np.tile(np.asarray(noise(96, 96)), (120, 4, 1)))
    user.pick(file("tall.png", tall))
    expect(user.rows.first).to_contain_text(re.compile(r"Enlarging \d+%"))
    assert 0 < user.rows.get_by_role("progressbar").evaluate("bar => bar.value") < 1
    user.page.reload()
    user.button("Cancel tall.png").click()
    expect(user.rows.first).to_contain_text("Canceled")
    assert stack.client.get(user.job_path()).json()["status"] == "canceled"
    assert len(user.uploads) == 1


def test_a_slow_upload_shows_progress_and_when_canceled_makes_no_job(user, stack):
    devtools, jobs = user.page.context.new_cdp_session(user.page), stack.metric("hdanet_jobs_total")
    slow = {"offline": False, "latency": 0, "downloadThroughput": -1, "uploadThroughput": 20_000}
    devtools.send("Network.enable")
    devtools.send("Network.emulateNetworkConditions", slow)
    user.pick(file("slow.png", noise(800, 800)))
    expect(user.rows.first).to_contain_text(re.compile(r"Uploading [1-9]"))
    user.button("Cancel slow.png").click()
    expect(user.rows.first).to_contain_text("Canceled")
    user.page.reload()
    user.enlarge(file("next.png"))
    expect(user.rows.locator(".name")).to_have_text(["next.png"])
    assert stack.metric("hdanet_jobs_total") == jobs + 1


def test_a_result_and_its_original_outlast_a_reload_until_they_are_removed(user, stack):
    user.enlarge(file())
    path = user.job_path()
    user.page.reload()
    user.wait_for_result()
    expect(user.page.get_by_role("slider")).to_be_visible()

    user.page.once("dialog", lambda question: question.dismiss())
    user.button("Clear").click()
    expect(user.rows).to_have_count(1)

    user.button("Remove picture.png").click()
    eventually(lambda: user.page.wait_for_timeout(50) or stack.client.get(path).status_code == 404)
    user.page.reload()
    user.enlarge(file("next.png"))
    expect(user.rows.locator(".name")).to_have_text(["next.png"])


def test_a_result_that_has_gone_can_be_made_again(user, stack):
    user.enlarge(file())
    stack.client.delete(user.job_path())
    user.page.reload()
    expect(user.rows.first).to_contain_text("expired")
    user.button("Retry picture.png").click()
    user.wait_for_result()


def test_the_keyboard_alone_is_enough(user):
    def tab_to(target):
        for _ in range(20):
            user.page.keyboard.press("Tab")
            if target.evaluate("element => element === document.activeElement"):
                return
        pytest.fail(f"Tab does not reach {target}")

    tab_to(user.page.get_by_label("×4"))
    user.page.keyboard.press("ArrowLeft")
    user.page.keyboard.press("Shift+Tab")
    with user.page.expect_file_chooser() as chooser:
        user.page.keyboard.press("Enter")
    chooser.value.set_files([file()])
    user.wait_for_result()
    tab_to(user.button("Download"))
    with user.page.expect_download() as download:
        user.page.keyboard.press("Enter")
    assert download.value.suggested_filename == "picture-x3.png"
    for target in (user.stage, user.page.get_by_role("slider"), user.button("Remove picture.png")):
        tab_to(target)
    user.page.keyboard.press("Enter")
    expect(user.button("Choose images")).to_be_focused()
