import numpy as np
import pytest
from PIL import Image

from tests.images.support import FORMATS, Repeater, distance, encode, noise, opened, pixels_of, repeated

BLUE = (20, 60, 200)


def cut_out(hidden, side=48, radius=14):
    """A soft-edged blue disc."""
    y, x = np.mgrid[:side, :side] - side / 2
    alpha = ((radius - np.hypot(x, y)) / 3).clip(0, 1)[..., None] * 255
    return np.dstack([np.where(alpha >= 1, BLUE, hidden), alpha]).astype(np.uint8)


@pytest.mark.parametrize("target", FORMATS)
def test_hidden_pixels_have_no_effect_on_the_result(enlarged, target):
    assert enlarged(encode(cut_out(noise(48, 48, 3)), "png"), target) == enlarged(encode(cut_out(0), "png"), target)


@pytest.mark.parametrize("model", ["clean", "photo"])
def test_a_cut_out_has_no_fringe_and_no_haze(enlarged, engine, model):
    result = pixels_of(enlarged(encode(cut_out((255, 0, 255)), "png"), engine=engine, model=model)).astype(int)
    alpha, from_centre = result[..., 3], np.hypot(*(np.mgrid[:96, :96] - 48.5)) / 2
    assert np.abs(result[alpha > 0][:, :3] - BLUE).max() <= 2
    assert (alpha[from_centre < 8.5] == 255).all()
    assert (alpha[from_centre > 16.5] == 0).all()
    assert len(np.unique(alpha)) > 50


def test_colour_spreads_from_the_nearest_edge_and_the_rest_is_flat(enlarged):
    pixels = np.zeros((1400, 800, 4), np.uint8)
    pixels[:10], pixels[640:650] = (200, 0, 0, 255), (0, 200, 0, 255)
    enlarged(encode(pixels, "tiff"), engine=(engine := Repeater()), model="photo")
    (colour, colour_model), (_, alpha_model) = engine.calls
    assert (colour_model, alpha_model) == ("photo", "clean")
    assert (colour[624:666] == (0, 200, 0)).all()
    assert (colour[:624] == (200, 0, 0)).all()
    assert (colour[666:] == (200, 0, 0)).all()


@pytest.mark.parametrize("level", [0, 77, 255])
def test_constant_alpha_is_not_sent_to_the_network(enlarged, level):
    pixels = np.dstack([noise(9, 7, 3), np.full((9, 7), level, np.uint8)])
    result = enlarged(encode(pixels, "png"), engine=(engine := Repeater()))
    assert len(engine.calls) == 1
    assert (pixels_of(result)[..., 3] == level).all()


@pytest.mark.parametrize("target", ["png", "webp", "avif", "tiff", "gif"])
def test_alpha_is_exact_even_beside_lossy_colour(enlarged, target):
    pixels = cut_out(0)
    result = opened(enlarged(encode(pixels, "png"), target, output_quality=50)).convert("RGBA")
    expected = (pixels[..., 3] > 127) * 255 if target == "gif" else pixels[..., 3]
    assert np.array_equal(np.asarray(result)[..., 3], repeated(expected))


def test_jpeg_is_flattened_on_white(enlarged):
    image = Image.fromarray(cut_out((255, 0, 255)))
    expected = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    assert distance(pixels_of(enlarged(encode(image, "png"), "jpeg")), repeated(expected)) < 1


def test_premultiplied_avif_is_not_darkened(enlarged):
    data = encode(Image.new("RGBA", (16, 16), (200, 100, 50, 128)), "avif", alpha_premultiplied=True)
    assert distance(pixels_of(enlarged(data, "png"))[5, 5], (200, 100, 50, 128)) < 2
