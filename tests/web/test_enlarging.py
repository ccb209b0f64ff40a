"""From a file to a download."""

import io
import re
import struct

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.web.visitor import OWN_MODEL, file, noise, text_file, write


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
    assert (name, image.size) == ("picture-x2-photo-q10.jpg", (48, 32))
    assert image.quantization[0][0] == 80  # libjpeg's table at quality 10
    assert stack.client.get(user.job_path()).json()["model"] == "photo"

    user.page.reload()
    expect(user.page.get_by_label("×2")).to_be_checked()
    expect(user.page.get_by_label("Quality")).to_be_visible()
    expect(user.page.get_by_label("Quality")).to_have_value("10")


def test_the_page_says_which_model_auto_chose_and_sets_a_strength(user, stack):
    grain = np.random.default_rng(0).normal(128, 10, (64, 64)).round().astype(np.uint8)
    user.enlarge(file("scan.png", Image.fromarray(grain)))
    expect(user.page.get_by_text("Chose the model Restore at strength 1. The picture has noise")).to_be_visible()
    expect(user.rows.first).to_contain_text("Automatic: Restore 1")
    expect(user.page.get_by_label("Strength")).to_be_disabled()
    user.page.get_by_label("Model").select_option("restore")
    user.page.get_by_label("Strength").fill("0.35")
    user.button("Apply options").click()
    user.expect_done(2, of=2)
    assert stack.client.get(user.job_path()).json()["strength"] == 0.35
    expect(user.page.get_by_text("Chose the model")).to_be_hidden()
    expect(user.rows.last).to_contain_text("×4 · Restore 0.35")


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
    assert (name, image.size, round(image.info["dpi"][0])) == ("picture-100x67-300dpi.png", (100, 67), 300)
    user.page.reload()
    expect(user.page.get_by_label("or width")).to_have_value("100")


def test_the_operators_own_models_are_offered(user, stack):
    user.page.get_by_label("Model").select_option(OWN_MODEL)
    user.enlarge(file())
    assert stack.client.get(user.job_path()).json()["model"] == OWN_MODEL
    user.page.reload()
    expect(user.page.get_by_label("Model")).to_have_value(OWN_MODEL)


def test_a_dropped_folder_gives_its_pictures_and_says_why_it_skips_the_rest(user, tmp_path):
    pictures = ["trip/9.png", "trip/10.png", "trip/IMG_0001", "trip/more/c.JPG", "trip/scan.jpe", "no suffix"]
    write(tmp_path, dict.fromkeys([*pictures, "trip/._9.png", "trip/.cache/a.png"], file("a.jpg")["buffer"]))
    write(tmp_path, {"trip/<b>notes.txt": b"Milk", "trip/lock": b""})
    (tmp_path / "bare").mkdir()
    dropped = [str(tmp_path / name) for name in ("trip", "no suffix", "bare")]
    data = {"items": [], "files": dropped, "dragOperationsMask": 1}
    devtools = user.page.context.new_cdp_session(user.page)
    for step in ("dragEnter", "dragOver", "drop"):
        devtools.send("Input.dispatchDragEvent", {"type": step, "x": 20, "y": 300, "data": data})
        expect(user.page.get_by_text("Drop to enlarge")).to_be_visible(visible=step != "drop")
    user.expect_done(6, of=6)
    expect(user.names).to_have_text(pictures)
    user.page.get_by_text("Skipped 5 items").click()
    assert dict(line.split("\t") for line in user.page.get_by_role("row").all_inner_texts()) == {
        "trip/._9.png": "It is hidden.",
        "trip/.cache": "It is hidden.",
        "trip/<b>notes.txt": "It is not a picture in a format that the server reads.",
        "trip/lock": "It is empty.",
        "bare": "The folder is empty.",
    }


def test_a_picked_folders_pictures_are_known_by_their_content(user, tmp_path):
    suffixes = ["png", "jpg", "webp", "avif", "tif", "bmp", "gif", "jp2", "j2k", "dds", "ico", "tga"]
    contents = {suffix: file(f"a.{suffix}", noise(16, 16))["buffer"] for suffix in suffixes}
    pillow_heif.from_pillow(noise()).save(heic := io.BytesIO())
    pixels = np.asarray(noise(16, 16))
    psd = b"8BPS" + struct.pack(">H6xHIIHH14x", 1, 3, 16, 16, 8, 3) + pixels.transpose(2, 0, 1).tobytes()
    contents |= {"heic": heic.getvalue(), "jxl": imagecodecs.jpegxl_encode(pixels), "psd": psd}
    write(tmp_path / "all", contents)
    user.pick_folder(tmp_path / "all")
    user.expect_done(len(contents), of=len(contents))
    expect(user.page.get_by_text("Skipped")).to_be_hidden()


def test_a_pasted_image_is_enlarged(visit):
    user = visit(permissions=["clipboard-read", "clipboard-write"])
    copy = """bytes => navigator.clipboard.write(
        [new ClipboardItem({"image/png": new Blob([new Uint8Array(bytes)], {type: "image/png"})})])"""
    user.page.evaluate(copy, list(file()["buffer"]))
    user.page.keyboard.press("ControlOrMeta+v")
    user.wait_for_result()
    assert user.download()[1].size == (96, 64)


def test_a_name_stays_text(user):
    name = "<img src=x onerror=alert(1)> 写真 &amp; é.png"
    user.enlarge(file(name))
    expect(user.page.get_by_role("heading", name=name, exact=True)).to_be_visible()
    expect(user.names).to_have_text(name)
    assert user.page.locator("img[src=x]").count() == 0
    assert user.download()[0].endswith(" 写真 &amp; é-x4.png")


def test_a_quote_in_a_name_is_not_left_escaped(user):
    user.enlarge(file('a "b".png'))
    assert re.fullmatch("a .?b.?-x4.png", user.download()[0])


def test_a_phone_shows_at_once_that_one_of_several_has_failed(user):
    user.page.set_viewport_size({"width": 375, "height": 667})
    user.enlarge(file(), text_file("bad.jpg"))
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


def test_a_refused_file_says_why_and_is_replaced_with_other_options(user):
    user.page.get_by_label("Format").select_option("JPEG")
    user.pick(file("moving.gif", save_all=True, append_images=[noise(seed=1)]))
    expect(user.rows.first).to_contain_text(re.compile("JPEG.*frame"))
    expect(user.button("Download")).to_be_disabled()
    user.page.get_by_label("Format").select_option("Automatic")
    user.button("Apply options").click()
    user.expect_done(1, of=1)
    assert user.download()[1].n_frames == 2


def test_a_refused_option_is_named_as_the_form_names_it(user):
    user.choose(Format="JPEG", Quality="500")
    user.pick(file())
    expect(user.rows.first).to_contain_text("The quality must be a whole number from 1 to 100")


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

    user.reload()
    user.button("Remove tall.png").click()
    expect(user.rows).to_have_count(0)
    assert stack.client.get(user.job_path()).status_code == 404


def test_a_slow_upload_shows_progress_and_when_canceled_makes_no_job(user, stack):
    devtools, jobs = user.page.context.new_cdp_session(user.page), stack.metric("hdanet_jobs_total")
    slow = {"offline": False, "latency": 0, "downloadThroughput": -1, "uploadThroughput": 20_000}
    devtools.send("Network.enable")
    devtools.send("Network.emulateNetworkConditions", slow)
    user.pick(file("slow.png", noise(800, 800)))
    expect(user.rows.first).to_contain_text(re.compile(r"Uploading [1-9]"))
    user.button("Cancel slow.png").click()
    expect(user.rows.first).to_contain_text("Canceled")
    user.reload()
    user.enlarge(file("next.png"))
    expect(user.names).to_have_text(["slow.png", "next.png"])
    assert stack.metric("hdanet_jobs_total") == jobs + 1


def test_the_keyboard_alone_is_enough(user):
    def tab_to(target, key="Tab"):
        for _ in range(20):
            user.page.keyboard.press(key)
            if target.evaluate("element => element === document.activeElement"):
                return
        pytest.fail(f"Tab does not reach {target}")

    tab_to(user.page.get_by_label("×4"))
    user.page.keyboard.press("ArrowLeft")
    tab_to(user.button("Choose images"), "Shift+Tab")
    with user.page.expect_file_chooser() as chooser:
        user.page.keyboard.press("Enter")
    chooser.value.set_files([file()])
    user.wait_for_result()
    tab_to(user.button("Download"))
    with user.page.expect_download() as download:
        user.page.keyboard.press("Enter")
    assert download.value.suggested_filename == "picture-x3.png"
    for target in (user.stage, user.divider, user.button("Remove picture.png")):
        tab_to(target)
    user.page.keyboard.press("Enter")
    expect(user.button("Choose images")).to_be_focused()


def test_the_focus_goes_to_a_neighbour_when_its_button_goes(user):
    def press(name):
        user.button(name).press("Enter")
        expect(user.button(name)).to_be_hidden()
        assert user.page.evaluate(
            "document.activeElement !== document.body && document.activeElement.checkVisibility()"
        )

    with user.cut_off():
        user.pick(file("a.png"), file("b.png"))
        press("Cancel a.png")
        expect(user.rows.first.locator(".open")).to_be_focused()
        press("Remove a.png")
        expect(user.rows.first.locator(".open")).to_be_focused()
        user.page.get_by_label("×2").check()
        press("Apply options")
        expect(user.stage).to_be_focused()
        user.page.once("dialog", lambda question: question.accept())
        press("Clear")
