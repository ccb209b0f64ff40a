"""What outlasts a reload, and what goes only when the server has confirmed it."""

import time

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.web.visitor import ANN, BOB, file, noise, text_file, write

NOTHING = {"entries": 0, "files": 0}
SOUND = file(image=noise(64, 64))["buffer"]
DAMAGED = file("damaged.png") | {"buffer": SOUND[:100] + bytes(8000) + SOUND[8100:]}
"""Its header is sound, so it gets a job, which fails."""


def test_a_result_and_its_original_outlast_a_reload_until_they_are_removed(user, stack):
    user.enlarge(file())
    path = user.job_path()
    user.reload()
    user.wait_for_result()
    expect(user.divider).to_be_visible()

    other = user.new_tab()
    other.button("Remove picture.png").click()
    expect(user.rows).to_have_count(0)
    assert stack.client.get(path).status_code == 404
    user.until(lambda: user.stored() == NOTHING)


def test_all_of_many_waiting_pictures_outlast_a_reload(user, tmp_path):
    write(tmp_path / "many", {f"{index}.png": file(image=noise(seed=index))["buffer"] for index in range(130)})
    with user.cut_off():
        user.pick_folder(tmp_path / "many")
        expect(user.rows).to_have_count(130)
        user.reload()
        expect(user.page.locator("li[data-state=waiting]")).to_have_count(130)
        expect(user.rows.first.locator(".open")).to_have_attribute("aria-current", "true")
        assert user.stored() == {"entries": 130, "files": 130}
        user.page.once("dialog", lambda question: question.accept())
        user.button("Clear").click()
        user.until(lambda: user.stored() == NOTHING)


def test_a_file_that_could_not_be_copied_keeps_its_row_and_says_so(user):
    user.page.evaluate("() => { File.prototype.arrayBuffer = () => new Promise(() => {}) }")
    with user.cut_off():
        user.pick(file("a.png"), file("b.png"))
        user.until(lambda: user.stored()["entries"] == 2)
        assert user.is_warned_on_leaving()
        user.page.reload()
    expect(user.rows.filter(has_text="closed before this file was sent")).to_have_count(2)
    user.pick(file("a.png"))
    expect(user.page.get_by_role("heading", name="1 of 2 done 1 failed")).to_be_visible()


def test_a_picture_from_another_tab_appears_and_can_be_removed_there(user, stack):
    other = user.new_tab()
    user.enlarge(file())
    path = user.job_path()
    other.expect_done(1, of=1)
    other.button("Remove picture.png").click()
    expect(user.rows).to_have_count(0)
    assert stack.client.get(path).status_code == 404


def test_on_a_low_screen_the_options_leave_room_for_the_list(user):
    user.page.set_viewport_size({"width": 1366, "height": 650})
    user.choose(Metadata="all")
    user.enlarge(file())
    expect(user.rows.first).to_be_in_viewport(ratio=1)


def test_failures_are_counted_and_outlast_a_reload(user):
    user.pick(file(), text_file("notes.png"), DAMAGED)
    for _ in range(2):
        expect(user.page.get_by_role("heading", name="1 of 3 done 2 failed")).to_be_visible()
        expect(user.rows).to_contain_text(["96 × 64", "looks like text", "is damaged"])
        user.reload()
    assert len(user.uploads) == 3


@pytest.mark.parametrize("action", ["Remove", "Cancel"])
def test_what_is_asked_while_the_server_is_away_is_done_when_it_is_back(visit, stack, action):
    user = visit(clock=True)
    if action == "Remove":
        user.enlarge(file())
    else:
        user.pick(file(image=Image.fromarray(np.tile(np.asarray(noise(96, 96)), (240, 4, 1)))))
        expect(user.rows.first).to_contain_text("Enlarging")
    path, pending = user.job_path(), {"Remove": "Not removed yet", "Cancel": "Not canceled yet"}[action]
    with user.cut_off():
        user.button(f"{action} picture.png").click()
        expect(user.rows.first).to_contain_text(pending)
        assert stack.client.get(path).json()["status"] in ("succeeded", "processing")
        user.until(lambda: not user.is_warned_on_leaving())
        user.page.goto(stack.url + "/static/icon.svg")
    user.page.goto(stack.url)
    user.until(lambda: stack.client.get(path).json()["status"] == {"Remove": 404, "Cancel": "canceled"}[action])
    expect(user.rows).to_contain_text({"Remove": [], "Cancel": ["Canceled"]}[action])


def test_expiry_is_announced_and_retry_uses_the_rows_own_options(visit, stack):
    user = visit(clock=True)
    user.page.get_by_label("×2").check()
    user.enlarge(file())
    expect(user.page.get_by_text("On the server until")).to_be_visible()
    with user.page.expect_response("**" + user.job_path()):
        user.page.clock.fast_forward("25:00:00")
    user.expect_done(1, of=1)  # Only this device's clock says that it has expired.

    stack.client.delete(user.job_path())
    user.page.clock.fast_forward("02:00")
    expect(user.page.locator("#spoken")).to_contain_text("picture.png: Expired")
    user.reload()
    expect(user.page.get_by_role("heading", name="0 of 1 done 1 expired")).to_be_visible()

    user.page.get_by_label("×3").check()
    user.button("Retry picture.png").click()
    assert user.download()[1].size == (48, 32)


def test_a_copy_goes_a_week_after_its_result_whoever_visits(visit, locked):
    user = visit(locked, clock=True)
    user.sign_in(ANN)
    user.enlarge(file())
    user.until(lambda: user.stored() == {"entries": 1, "files": 1} and not user.is_warned_on_leaving())
    user.button("Forget key").click()
    user.page.clock.set_system_time(time.time() + 9 * 86400)
    user.reload()
    user.until(lambda: user.stored() == {"entries": 1, "files": 0})


def test_a_retry_leaves_no_earlier_job_on_the_server(user, stack):
    jobs = []
    for step in (lambda: user.pick(DAMAGED), user.button("Retry damaged.png").click):
        with user.page.expect_response("**/v1/upscale?*") as answer:
            step()
        jobs.append(answer.value.headers["location"])
    assert [stack.client.get(job).status_code for job in jobs] == [404, 200]


def test_other_options_apply_after_the_original_has_been_moved(user, tmp_path):
    write(tmp_path, {"picture.png": file()["buffer"]})
    user.enlarge(tmp_path / "picture.png")
    user.until(lambda: user.stored()["files"] == 1)
    (tmp_path / "picture.png").unlink()
    user.page.get_by_label("×2").check()
    user.button("Apply options").dblclick()
    user.expect_done(2, of=2)
    assert user.download()[1].size == (48, 32)


def store_as_release_0_2(user, pictures, key=None):
    """Takes each picture's name and its job, which is None if it had not been sent."""
    options = {"scale": "2", "output_format": "auto", "model": "auto", "output_quality": "", "dpi": ""}
    options |= {"edges": "plain", "alpha": "coverage", "metadata": "all"}
    entries = [
        {"id": name, "order": time.time() * 1000 + place, "name": name, "options": options, "token": str(time.time())}
        | ({"job": job, "downloaded": True} if job else {})
        for place, (name, job) in enumerate(pictures.items())
    ]
    user.page.evaluate(
        """([entries, bytes, key]) => new Promise(resolve => {
            if (key) localStorage.setItem("hdanet.key", JSON.stringify(key));
            const opening = indexedDB.open(`hdanet ${new URL(".", location)}`);
            opening.onupgradeneeded = () => {
                const [stored, files] = ["entries", "files"].map(name => opening.result.createObjectStore(name));
                for (const entry of entries) {
                    stored.put(entry, entry.id);
                    files.put(new File([new Uint8Array(bytes)], entry.name), entry.id);
                }
            };
            opening.onsuccess = () => resolve(opening.result.close());
        })""",
        [entries, list(file()["buffer"]), key],
    )
    user.page.reload()


def finished_job(stack, url, key=""):
    headers = {"X-API-Key": key, "Prefer": "wait=60"}
    return stack.client.post(f"{url}/v1/upscale?scale=2", content=file()["buffer"], headers=headers).json()


def test_what_release_0_2_stored_still_opens(user, stack):
    job = finished_job(stack, stack.url)
    expired = job | {"expires_at": "2020-01-01T00:00:00Z"}
    store_as_release_0_2(user, {"expired.png": expired, "done.png": job, "waiting.png": None})
    user.expect_done(2, of=2)
    user.until(lambda: user.stored() == {"entries": 2, "files": 2})
    user.reload()
    expect(user.names).to_have_text(["done.png", "waiting.png"])
    expect(user.page.get_by_alt_text("The original")).to_be_visible()
    expect(user.rows.first).to_contain_text("Location kept")
    assert user.download()[1].size == (48, 32)
    assert len(user.uploads) == 1


def test_what_release_0_2_stored_goes_to_the_key_that_made_it(visit, locked, stack):
    user = visit(locked)
    anns, bobs = (finished_job(stack, locked, key) for key in (ANN, BOB))
    store_as_release_0_2(user, {"ann.png": anns, "ann 2.png": None, "bob.png": bobs}, key=BOB)
    user.wait_for_result()
    expect(user.names).to_have_text(["bob.png"])
    user.button("Forget key").click()
    expect(user.button("Enter key")).to_be_visible()
    expect(user.rows).to_have_count(0)
    user.sign_in(ANN)
    user.expect_done(2, of=2)
    expect(user.names).to_have_text(["ann.png", "ann 2.png"])
