"""PIL image in, PIL image out."""

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps

from hdanet.errors import DamagedImage, InputError, TooManyPixels
from hdanet.images import plan_in_memory
from hdanet.images.in_memory import header_of
from hdanet.models import SHIPPED
from hdanet.options import Options
from hdanet.pipeline import upscale_image
from hdanet.settings import Limits
from tests.images.support import SRGB, Repeater, animation, distance, encode, noise, opened, pixels_of, repeated, scene


def upscale(image, engine=None):
    plan = plan_in_memory(header_of(image), Options(scale=2), Limits.load(), SHIPPED["restore"])
    return upscale_image(image, plan, engine or Repeater())


@pytest.mark.parametrize(
    ("mode", "result_mode"),
    [
        *((mode, mode) for mode in ("L", "LA", "RGB", "RGBA", "I", "F")),
        *((mode, "RGB") for mode in ("P", "CMYK", "YCbCr", "HSV", "RGBX")),
        ("1", "L"),
        ("PA", "RGBA"),
        ("RGBa", "RGBA"),
        ("La", "LA"),
    ],
)
def test_every_mode(mode, result_mode):
    image = scene().convert({"PA": "P", "RGBa": "RGBA", "La": "LA"}.get(mode, "RGB")).convert(mode)
    before = image.tobytes(), dict(image.info)
    result = upscale(image)
    assert result.mode == result_mode
    assert distance(result, repeated(image.convert(result_mode))) < 0.01
    assert (image.tobytes(), image.info) == before


def test_lab():
    lab = ImageCms.profileToProfile(
        scene(), ImageCms.createProfile("sRGB"), ImageCms.createProfile("LAB"), outputMode="LAB"
    )
    assert distance(upscale(lab), repeated(scene())) < 1


@pytest.mark.parametrize("dtype", ["<u2", ">u2", "i4", "f4"])
def test_deep_values_keep_their_range(dtype):
    values = noise(6, 5, 1, np.uint16)[..., 0].astype(dtype) - (0 if "u" in dtype else 30000)
    assert distance(upscale(Image.fromarray(values.astype(dtype))), repeated(values)) < 0.5


@pytest.mark.parametrize("kind", ["jpeg", "png", "tiff", "webp", "avif"])
def test_the_result_is_upright_and_described(kind):
    (exif := Image.Exif()).update({274: 6, 33432: "(c) Ann", 0x8825: {1: "N"}})
    data = encode(scene(), kind, exif=exif.tobytes(), icc_profile=SRGB, dpi=(300, 300))
    image = opened(data)
    result = upscale(image)
    assert np.array_equal(result, repeated(ImageOps.exif_transpose(opened(data))))
    assert result.info["icc_profile"] == SRGB
    assert result.info.get("dpi") == image.info.get("dpi")
    assert result.getexif()[33432] == "(c) Ann"
    assert not {274, 0x8825} & set(result.getexif())


def test_an_animation_gives_its_current_frame():
    image = opened(animation("png", [Image.new("RGB", (4, 4), colour) for colour in ("red", "blue")]))
    image.seek(1)
    assert upscale(image).getpixel((0, 0)) == (0, 0, 255)
    assert image.tell() == 1


def test_the_library_and_a_file_give_the_same_pixels(enlarged, engine):
    pixels = noise(20, 24, 4)
    pixels[:8, :, 3] = 0
    data = encode(pixels, "png")
    assert np.array_equal(upscale(opened(data), engine), pixels_of(enlarged(data, engine=engine)))


def test_refusals(monkeypatch):
    with pytest.raises(DamagedImage):
        upscale(opened(encode(scene(), "jpeg")[:-50]))
    with pytest.raises(InputError, match="empty"):
        upscale(Image.new("RGB", (0, 5)))
    monkeypatch.setenv("HDANET_MAX_OUTPUT_MEGAPIXELS", "0.001")
    with pytest.raises(TooManyPixels, match=r"limit is 0\.001"):
        upscale(scene())
