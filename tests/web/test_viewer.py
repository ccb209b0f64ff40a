"""What the comparison really puts on the screen."""

import io

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image, ImageOps
from playwright.sync_api import expect

from tests.web.visitor import PHONE, file, noise

BLACK, WHITE = (0, 0, 0), (255, 255, 255)


def contrast(*colours):
    """WCAG's ratio."""
    values = np.array([colour[:3] for colour in colours]) / 255
    luminances = np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4) @ [
        0.2126,
        0.7152,
        0.0722,
    ]
    return (luminances.max() + 0.05) / (luminances.min() + 0.05)


@pytest.mark.parametrize("ratio", [1.25, 2])
def test_at_one_to_one_each_pixel_of_the_result_is_one_of_the_screen(visit, launch, ratio):
    # An emulated ratio lays the page out in whole CSS pixels, which a real screen does not.
    user = visit(browser=launch(f"--force-device-scale-factor={ratio}", "--window-size=1100,800"), no_viewport=True)
    assert user.page.evaluate("devicePixelRatio") == ratio
    user.page.get_by_label("×3").check()
    user.enlarge(file(image=noise(25, 17)))
    user.button("1:1").click()
    user.show_only("after")
    np.testing.assert_array_equal(user.seen(), np.asarray(user.download()[1]))


def test_the_divider_follows_the_mouse_and_parts_the_original_from_the_result(user):
    user.enlarge(file(image=noise(64, 32)))
    result, box = np.asarray(user.download()[1]), user.box()
    user.divider.hover()
    user.page.mouse.down()
    user.page.mouse.move(box["x"] + 60, box["y"])
    user.page.mouse.up()
    differs = (user.seen() != result).any(axis=2)
    assert differs[:, :35].mean() > 0.9
    assert not differs[:, 95:].any()


@pytest.mark.parametrize(("suffix", "orientations"), [("jpg", [6]), ("png", [3, 8]), ("webp", range(2, 9))])
def test_a_turned_original_lies_as_its_result_does(user, suffix, orientations):
    colours = np.uint8([[[190, 70, 70], [70, 190, 70]], [[70, 70, 190], [190, 190, 70]]])
    corners = Image.fromarray(colours).resize((32, 16), Image.Resampling.NEAREST)
    for count, orientation in enumerate(orientations, 1):
        stored = corners.copy()
        stored.getexif()[ExifTags.Base.Orientation] = orientation
        user.pick(file(f"turned.{suffix}", stored, exif=stored.getexif(), quality=100))
        user.expect_done(count, of=count)
        user.wait_for_result()
        upright = ImageOps.exif_transpose(stored)
        expected = np.asarray(ImageOps.scale(upright, 4, Image.Resampling.NEAREST))
        for side in ("before", "after"):
            user.show_only(side)
            assert np.abs(user.seen() - expected).mean() < 15, (orientation, side)


def test_transparency_shows_a_chequerboard_and_not_the_other_side(user):
    user.enlarge(file(image=Image.new("RGBA", (16, 16), (255, 0, 0, 128))))
    views = []
    for side in ("before", "after"):
        user.show_only(side)
        views.append(user.seen())
    assert np.abs(views[0] - views[1]).max() <= 4
    light, dark = views[1][4, 4, 1], views[1][4, 12, 1]
    assert max(light, dark) == pytest.approx(0x94 / 2, abs=4)
    assert abs(light - dark) > 8


def test_in_the_dark_black_and_white_artwork_both_stand_out_from_transparency(visit):
    user = visit(color_scheme="dark")
    user.enlarge(file(image=Image.new("RGBA", (16, 16))))
    user.show_only("after")
    thumbnail = Image.open(io.BytesIO(user.rows.locator("canvas").screenshot())).convert("RGB")
    for ground in (user.seen(), np.asarray(thumbnail)):
        for colour in np.unique(ground[8:-8, 8:-8].reshape(-1, 3), axis=0):
            assert min(contrast(colour, BLACK), contrast(colour, WHITE)) >= 3


def test_two_models_results_are_compared_in_place(user):
    user.page.set_viewport_size({"width": 1280, "height": 800})
    for label in ("Model", "Strength", "×2"):
        expect(user.page.get_by_label(label)).to_be_in_viewport()
    user.page.get_by_label("Model").select_option("photo")
    user.enlarge(file())
    user.button("1:1").click()
    user.page.get_by_label("Compare with").select_option(label="Try Clean")
    expect(user.page.get_by_alt_text("The other result")).to_be_visible()
    expect(user.stage.locator(".tag")).to_have_text(["Clean", "Photo"])
    seen = {}
    for side in ("before", "after"):
        user.show_only(side)
        seen[side] = user.seen()
    assert (seen["before"] != seen["after"]).any()
    np.testing.assert_array_equal(seen["after"], np.asarray(user.download()[1]))

    user.reload()
    user.rows.last.locator(".open").click()
    name, clean = user.download()
    assert name == "picture-x4-clean.png"
    np.testing.assert_array_equal(seen["before"], np.asarray(clean))
    user.page.get_by_label("Compare with").select_option(label="Result: Photo")
    expect(user.stage.locator(".tag")).to_have_text(["Photo", "Clean"])
    user.button("Remove picture.png").first.click()
    expect(user.page.get_by_alt_text("The original")).to_be_visible()
    assert len(user.uploads) == 2


def test_a_tiffs_unlike_pages_are_compared_one_by_one(user):
    pages = [noise(), noise(12, 20, seed=1).convert("L")]
    user.enlarge(file("scan.tif", pages[0], save_all=True, append_images=pages[1:]))
    expect(user.rows.locator("canvas")).to_be_visible()
    result = user.download()[1]
    for index, page in enumerate(pages):
        user.page.get_by_label("Page", exact=True).select_option(index=index)
        expect(user.page.get_by_alt_text("The original")).to_have_js_property("naturalWidth", page.width)
        expect(user.page.get_by_alt_text("The enlarged picture")).to_have_js_property("naturalWidth", 4 * page.width)
        expect(user.page.get_by_text(f"{page.width} × {page.height} →")).to_contain_text("2 pages")
        user.button("1:1").click()
        user.show_only("after")
        result.seek(index)
        np.testing.assert_array_equal(user.seen(), np.asarray(result.convert("RGB")))
    assert len(user.uploads) == 1


def test_a_heic_gets_a_before_and_a_thumbnail(user):
    pillow_heif.from_pillow(noise(64, 64)).save(heic := io.BytesIO())
    user.enlarge({"name": "phone.heic", "mimeType": "image/heic", "buffer": heic.getvalue()})
    for part in (user.divider, user.rows.locator("canvas"), user.page.get_by_alt_text("The original")):
        expect(part).to_be_visible()
    expect(user.page.get_by_label("Page", exact=True)).to_be_hidden()


def test_keys_wheel_and_drag_zoom_and_pan(user):
    user.enlarge(file(image=noise(64, 48)))
    fitted = user.box()
    for key in "++++-":
        user.stage.press(key)
    start = user.box()
    assert start["width"] == 8 * 256
    user.stage.press("ArrowRight")
    assert user.box()["x"] == start["x"] - 60

    x, y = fitted["x"], fitted["y"]
    user.page.mouse.move(x, y)
    user.page.mouse.down()
    user.page.mouse.move(x + 10, y + 30)
    user.page.mouse.up()
    dragged = user.box()
    assert (dragged["x"], dragged["y"]) == (start["x"] - 50, start["y"] + 30)

    user.page.mouse.wheel(0, -100)
    expect(user.page.get_by_text("800%")).to_be_hidden()
    under_pointer = [(x + 10 - box["x"]) / box["width"] for box in (dragged, user.box())]
    assert under_pointer[1] == pytest.approx(under_pointer[0], abs=0.001)

    for _ in range(30):
        user.stage.press("ArrowUp")
    assert user.box()["y"] == pytest.approx(user.stage.bounding_box()["y"], abs=1)
    user.stage.press("0")
    assert user.box() == fitted


def test_on_a_phone_nothing_overflows_and_two_fingers_zoom(visit):
    user = visit(**PHONE)
    user.enlarge(file("a_very_long_name_" * 8 + ".png", noise(48, 32)))
    user.page.get_by_label("×2").check()
    assert user.page.evaluate("document.documentElement.scrollWidth") == 320
    user.stage.scroll_into_view_if_needed()
    before, devtools = user.box(), user.page.context.new_cdp_session(user.page)
    x, y = before["x"] + before["width"] / 2, before["y"]
    for step, reach in (("touchStart", 50), ("touchMove", 75), ("touchMove", 100), ("touchEnd", 0)):
        fingers = [{"x": x + side * reach, "y": y} for side in (-1, 1) if reach]
        devtools.send("Input.dispatchTouchEvent", {"type": step, "touchPoints": fingers})
    expect(user.page.get_by_text("600%")).to_be_visible()
    assert user.box()["width"] == pytest.approx(2 * before["width"], abs=1)


def test_on_a_phone_a_swipe_scrolls_past_a_fitted_picture_and_pans_a_zoomed_one(visit):
    user = visit(**PHONE)
    user.enlarge(file())
    devtools = user.page.context.new_cdp_session(user.page)

    def swipe():
        """How far the page scrolls, and how far the picture moves on the stage."""
        user.stage.evaluate("stage => stage.scrollIntoView({block: 'center'})")
        stage, picture = user.stage.bounding_box(), user.box()
        for step, rise in (("touchStart", 0), *(("touchMove", rise) for rise in (20, 40, 60, 60, 60)), ("touchEnd", 0)):
            finger = {"x": stage["x"] + 40, "y": stage["y"] + 150 - rise}
            devtools.send("Input.dispatchTouchEvent", {"type": step, "touchPoints": [finger] * (step != "touchEnd")})
            user.page.wait_for_timeout(50)
        scrolled = stage["y"] - user.stage.bounding_box()["y"]
        return scrolled, picture["y"] - user.box()["y"] - scrolled

    for key in "++++":
        user.stage.press(key)
    assert swipe() == pytest.approx((0, 60), abs=1)
    user.stage.press("0")
    assert swipe()[0] > 30


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_has_the_contrast_that_wcag_aa_asks_for(visit, scheme):
    user = visit(color_scheme=scheme)
    user.enlarge(file(), {"name": "empty.png", "mimeType": "image/png", "buffer": b""})
    expect(user.button("Retry empty.png")).to_be_visible()
    texts = user.page.evaluate("""() => {
        const parse = colour => colour.match(/[\\d.]+/g).map(Number);
        const ground = at => {
            const colour = parse(getComputedStyle(at).backgroundColor);
            return colour[3] === 0 ? ground(at.parentElement) : colour;
        };
        return [...document.body.querySelectorAll("*")]
            .filter(at => at.checkVisibility() && [...at.childNodes].some(node => node.data?.trim()))
            .map(at => [at.textContent, parse(getComputedStyle(at).color), ground(at)]);
    }""")

    assert len(texts) > 20
    assert (contrast(texts[0][2], WHITE) > contrast(texts[0][2], BLACK)) == (scheme == "dark")
    for text, *colours in texts:
        assert contrast(*colours) >= 4.5, text
