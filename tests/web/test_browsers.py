"""The main paths in Firefox and WebKit. The other tests run in Chromium."""

import io
import zipfile

import numpy as np
import pytest
from PIL import Image

from tests.stack import eventually
from tests.web import webdriver
from tests.web.visitor import ANN, BOB, file, noise, write


@pytest.fixture(scope="module", params=[webdriver.firefox, webdriver.webkit], ids=["firefox", "webkit"])
def session(request, stack, tmp_path_factory):
    with request.param(stack, tmp_path_factory.mktemp("browser")) as session:
        session.command("window/rect", width=1200, height=860)
        yield session


def pick(session, folder, *files):
    write(folder, {one["name"]: one["buffer"] for one in files})
    session.type("#files", "\n".join(str(folder / one["name"]) for one in files))


def test_pictures_are_enlarged_compared_kept_downloaded_and_removed(session, stack, tmp_path):
    session.open(stack.url)
    pick(session, tmp_path, file("a.png"), file("写真.jpg", noise(8, 8)))
    session.wait_for("#done", "2 of 2 done")
    session.open(stack.url)
    (tmp_path / "a.png").unlink()
    for part in ("#before img", "#after img", "li canvas"):
        session.wait_for(part)

    name, data = session.download("#download")
    result = np.asarray(Image.open(io.BytesIO(data)))
    assert (name, result.shape) == ("a-x4.png", (64, 96, 3))
    session.click("#real")
    session.type("#divider", "\ue011")  # Home

    def shown():
        x, y = session.run(
            "(({x, y}) => [x, y].map(Math.round))(document.querySelector('#after img').getBoundingClientRect())"
        )
        return np.asarray(Image.open(io.BytesIO(session.screenshot())).convert("RGB"))[y : y + 64, x : x + 96]

    eventually(lambda: np.array_equal(shown(), result), seconds=10)  # painting follows the key

    session.select("#rival", "pixel")
    session.wait_for("#before img[alt='The other result']")
    session.wait_for("#done", "3 of 3 done")
    with zipfile.ZipFile(io.BytesIO(session.download("#download-all")[1])) as archive:
        assert archive.namelist() == ["a-x4.png", "写真-x4.jpg", "a-x4-pixel.png"]
        assert archive.read("a-x4.png") == data

    kept = len(stack.files())
    session.click("#clear")
    session.command("alert/accept")
    eventually(lambda: not session.texts("li") and len(stack.files()) == kept - 3)


def test_two_keys_are_kept_apart_and_a_forgotten_one_ends_in_another_tab(session, locked, tmp_path):
    def sign_in(key):
        session.click("#enter-key")
        session.type("#key", key + "\ue007")  # Enter
        session.wait_for("#forget-key")

    tabs = [session.command("window/new", type="tab")["handle"] for _ in range(2)]
    for tab, key, name in zip(tabs, (ANN, BOB), ("passport.png", "cat.png"), strict=True):
        session.command("window", handle=tab)
        session.open(locked)
        sign_in(key)
        pick(session, tmp_path, file(name))
        session.wait_for("#done", "1 of 1 done")
        assert session.texts(".name") == [name]
    session.click("#forget-key")

    session.command("window", handle=tabs[0])
    session.wait_for("#enter-key")
    assert "passport" not in session.run("document.documentElement.outerHTML")
    sign_in(ANN)
    session.wait_for("#before img")
    assert session.texts(".name") == ["passport.png"]


def test_an_upload_and_a_removal_wait_for_a_gateway_that_is_away(session, stack, tmp_path):
    gateway = stack.add_gateway()
    session.open(gateway.url)
    pick(session, tmp_path, file("old.png"))
    session.wait_for("#after img")
    kept = set(stack.files())
    gateway.kill()
    session.click("[data-does=remove]")
    pick(session, tmp_path, file("new.png"))
    session.wait_for(".state", "Not removed yet")
    gateway.start()
    session.wait_for("#done", "1 of 1 done")
    assert session.texts(".name") == ["new.png"]
    eventually(lambda: kept - set(stack.files()))
    gateway.kill()
