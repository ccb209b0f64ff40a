"""A border, a mat or a caption is clean and sharp, and must not speak for the picture in it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFilter, ImageOps

import hdanet
from hdanet.auto import sampling
from hdanet.types import DENOISERS
from tests.auto.test_scans import roughest_cell
from tests.images.support import encode


def matted(picture, margin, colour, shape="rectangle", softness=0):
    window = Image.new("L", (page := ImageOps.expand(picture, margin)).size)
    getattr(ImageDraw.Draw(window), shape)(
        (margin, margin, margin + picture.width - 1, margin + picture.height - 1), 255
    )
    return Image.composite(page, Image.new("RGB", page.size, colour), window.filter(ImageFilter.BoxBlur(softness)))


def captioned(picture):
    page = ImageOps.expand(picture, (6, 6, 6, 26), "white")
    ImageDraw.Draw(page).text((8, page.height - 20), "Harbour, 1952", "black", font_size=12)
    return page


def cut_out(picture):
    return Image.merge(
        "RGBA", (*picture.split(), matted(Image.new("RGB", picture.size, "white"), 0, 0, "ellipse").convert("L"))
    )


BORDERS = {
    "white": lambda picture: matted(picture, 14, "white"),
    "thin": lambda picture: matted(picture, 2, "black"),
    "wide card": lambda picture: matted(picture, 90, (225, 215, 190)),
    "letterbox": lambda picture: ImageOps.expand(picture, (0, 25), "black"),
    "oval": lambda picture: matted(picture, 10, (240, 235, 225), "ellipse", 1),
    "vignette": lambda picture: matted(picture, 10, "black", "ellipse", 8),
    "askew": lambda picture: picture.rotate(3, Image.Resampling.NEAREST, True, fillcolor="white"),
    "caption": captioned,
    "cut-out": cut_out,
}
SUITS = {
    "pristine": ("clean", "photo"),
    "JPEG": ("photo", "restore"),
    "noisy": DENOISERS,
    "blurred": DENOISERS,
    "coarse grain": DENOISERS,
}


@pytest.fixture(scope="module")
def photographs(make_known):
    return make_known(20, 2, kinds=SUITS)


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("kind", SUITS)
def test_a_photograph_in_a_border_gets_a_model_that_suits_it(engine, photographs, kind, border):
    pictures = [np.asarray(BORDERS[border](picture.image)) for picture in photographs[kind]]
    models = [engine.chooser.choose([(p[..., :3], p[..., 3:] if p.shape[2] == 4 else None)]).model for p in pictures]
    assert sum(model in SUITS[kind] for model in models) >= 17, models


def on_a_lid(picture, angle):
    sheet = matted(picture, 8, (235, 228, 205)).convert("RGBA").rotate(angle, Image.Resampling.BICUBIC, True)
    lid = np.random.default_rng(0).normal(238, 1.2, (sheet.height + 60, sheet.width + 60, 3))
    (page := Image.fromarray(lid.round().astype(np.uint8))).paste(sheet, (30, 30), sheet)
    return page


def above_text(picture):
    page = ImageOps.expand(picture, (0, 0, 0, 60), "white")
    ImageDraw.Draw(page).text(
        (4, picture.height + 8), "Plate 12. A portrait, 1932\nCounty archive, box 7", "black", font_size=14
    )
    return page


@pytest.mark.parametrize("name", ["oldphoto2", "oldphoto3", "frog", "dog", "painting"])
def test_a_real_scan_on_a_page_is_cleaned(shared, engine, name):
    scan = Image.open(shared / f"real/web/{name}.png").convert("RGB")
    for page in (on_a_lid(scan, 0), on_a_lid(scan, 4), above_text(scan)):
        choice = engine.chooser.choose([(np.asarray(page), None)])
        assert (choice.model, choice.strength) in (("restore", 1), ("grain", None))


def test_a_screenshot_with_a_grainy_photograph_in_it_is_still_a_screenshot(shared, engine):
    page = Image.new("RGB", (300, 280), "white")
    for row, top in enumerate(range(10, 260, 35)):
        ImageDraw.Draw(page).rectangle((10, top, 290, top + 28), outline=(221,) * 3)
        ImageDraw.Draw(page).text((16, top + 8), f"Order {100 + row} was shipped", "black", font_size=12)
    page.paste(Image.open(shared / "real/web/oldphoto2.png").crop((0, 0, 150, 150)), (135, 60))
    assert engine.chooser.choose([(np.asarray(page), None)]).model == "graphics"


@pytest.mark.parametrize("format", ["png", "jpeg"])
def test_a_real_print_in_a_white_border_loses_its_texture(shared, tmp_path, format):
    scan = Image.open(shared / "real/web/oldphoto2.png").convert("RGB")
    (tmp_path / "scan").write_bytes(encode(matted(scan, 32, "white"), format, quality=92))
    hdanet.upscale_file(tmp_path / "scan", tmp_path / "large.png")
    with Image.open(tmp_path / "large.png") as large:
        assert roughest_cell(large.crop((144, 528, 216, 600))) < 2
        assert np.asarray(large)[:, :112].min() >= 250


@given(st.tuples(*[st.integers(0, 300)] * 4), st.integers(48, 200), st.integers(48, 200), st.booleans(), st.booleans())
def test_no_square_holds_any_of_a_plain_border(margins, height, width, deep, clear):
    picture = np.random.default_rng(0).integers(150, 250, (height, width, 4), np.uint8) | np.uint8([0, 0, 0, 255])
    page = np.pad(picture, (margins[:2], margins[2:], (0, 0))) * (np.uint16(257) if deep else np.uint8(1))
    assert sampling.sample(page[..., :3], page[..., 3:] if clear else None).min() >= 150
