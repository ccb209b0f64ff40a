"""Size, mode, depth, orientation and colour, in every format."""

import io
import struct

import numpy as np
import pillow_heif
import pytest
import pyvips
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from hdanet.images import icc
from tests.images.support import (
    FORMATS,
    SRGB,
    animation,
    chunk,
    distance,
    encode,
    in_srgb,
    magick,
    noise,
    opened,
    pixels_of,
    repeated,
    scene,
    to_vips,
    with_chunks,
)

P3 = to_vips(noise(1, 1, 3)).icc_transform("p3", input_profile="srgb").get("icc-profile-data")
LINEAR_GREY = icc.from_png_chunks({b"gAMA": (100000).to_bytes(4)}, grey=True)


def heic(pixels, mode, **options):
    buffer = io.BytesIO()
    pillow_heif.from_bytes(mode, pixels.shape[1::-1], pixels.tobytes()).save(buffer, quality=95, **options)
    return buffer.getvalue()


def turning(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    return exif.tobytes()


@settings(max_examples=120)
@given(
    size=st.tuples(st.integers(1, 70), st.integers(1, 70)),
    channels=st.integers(1, 4),
    dtype=st.sampled_from([np.uint8, np.uint16]),
    orientation=st.integers(1, 8),
    formats=st.tuples(*[st.sampled_from(["png", "tiff"])] * 2),
    scale=st.integers(2, 4),
)
def test_lossless_formats_lose_nothing(enlarged, size, channels, dtype, orientation, formats, scale):
    image = to_vips(noise(*size, channels, dtype))
    image.set_type(pyvips.GValue.gint_type, "orientation", orientation)
    result = pixels_of(enlarged(image.write_to_buffer("." + formats[0]), formats[1], scale=scale))
    assert result.dtype == dtype
    assert np.array_equal(result, repeated(np.atleast_3d(image.autorot().numpy()), scale))


@settings(max_examples=120)
@given(
    size=st.tuples(st.integers(16, 60), st.integers(16, 60)),
    mode=st.sampled_from(["L", "LA", "RGB", "RGBA", "P", "I;16"]),
    orientation=st.integers(1, 8),
    source=st.sampled_from(["png", "tiff", "jpeg", "webp", "avif"]),
    target=st.sampled_from(FORMATS),
)
def test_any_format_to_any_other_is_upright_and_alike(enlarged, size, mode, orientation, source, target):
    plain = scene(*size).convert(
        mode if source in ("png", "tiff") and mode != "I;16" else "L" if len(mode) != 3 else "RGB"
    )
    image = Image.fromarray(np.asarray(plain) * np.uint16(257)) if (mode, source) == ("I;16", "png") else plain
    plain.info["exif"] = turning(orientation)
    result = enlarged(encode(image, source, exif=turning(orientation)), target)
    assert distance(in_srgb(result), repeated(ImageOps.exif_transpose(plain).convert("RGB"))) < 6
    assert opened(result).getexif().get(274, 1) == 1


@pytest.mark.parametrize("orientation", range(2, 9))
def test_orientation_is_applied_once_in_the_less_usual_places(enlarged, orientation):
    image, exif = scene(), turning(orientation)
    image.info["exif"] = exif
    expected = repeated(ImageOps.exif_transpose(image))
    raw_profile = b"Raw profile type exif\0\nexif\n%8d\n%s\n" % (len(exif), exif.hex().encode())
    for data in (
        heic(np.asarray(image), "RGB", exif=exif),
        encode(image, "tiff", exif=exif, compression="zstd"),
        with_chunks(encode(scene(), "png"), chunk(b"eXIf", exif[6:]), late=True),
        with_chunks(encode(scene(), "png"), chunk(b"tEXt", raw_profile)),
        animation("webp", [image, image], exif=exif),
    ):
        assert distance(pixels_of(enlarged(data, "png", metadata="all"))[..., :3], expected) < 4


@pytest.mark.parametrize("target", FORMATS)
@pytest.mark.parametrize("size", [(1, 1), (1, 5000), (5000, 1)])
def test_extreme_shapes(enlarged, target, size):
    result = opened(enlarged(encode(Image.new("RGB", size, "white"), "png"), target, scale=3))
    assert result.size == (3 * size[0], 3 * size[1])
    assert np.asarray(result.convert("RGB")).min() == 255


@pytest.mark.parametrize(("target", "channels"), [("png", 4), ("tiff", 4), ("webp", 4), ("jpeg", 3), ("jpeg", 1)])
def test_bands_join_without_a_seam(enlarged, target, channels):
    small = noise(603, 1101, channels)
    result = enlarged(encode(small, "tiff"), target, scale=3 if target == "jpeg" else 2)
    if target == "jpeg":
        whole = encode(repeated(small, 3), "jpeg", quality=95, subsampling=0)
        assert np.array_equal(pixels_of(result), pixels_of(whole))
    else:
        assert np.array_equal(pixels_of(result), repeated(small))


@pytest.mark.parametrize("target", FORMATS)
@pytest.mark.parametrize("source", ["png", "jpeg", "webp", "avif", "tiff"])
def test_profile_and_resolution_are_kept(enlarged, source, target):
    exif = Image.Exif()
    exif.update({282: 300, 283: 150, 296: 2})
    data = encode(scene(), source, icc_profile=P3, dpi=(300, 150), exif=exif)
    result = enlarged(data, target)
    assert distance(in_srgb(result), repeated(in_srgb(data))) < 3
    if target != "gif":
        image = opened(result)
        assert image.info["icc_profile"] == P3
        dpi = image.info.get("dpi") or [float(image.getexif()[tag]) for tag in (282, 283)]
        assert dpi == pytest.approx((300, 150), 1e-3)


def test_a_turned_fax_keeps_its_shape(enlarged):
    assert opened(enlarged(encode(scene(), "tiff", dpi=(204, 98), exif=turning(6)))).info["dpi"] == (98, 204)


@pytest.mark.parametrize("target", FORMATS)
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_gamma_survives_where_there_is_no_chunk_for_it(enlarged, target, mode):
    data = with_chunks(encode(Image.new(mode, (8, 8), "#808080"), "png"), chunk(b"gAMA", struct.pack(">I", 100000)))
    result = enlarged(data, target)
    if target == "png":
        assert opened(result).info["gamma"] == 1
    else:
        assert in_srgb(result).mean() == pytest.approx(188, abs=1.5)


@pytest.mark.parametrize("target", FORMATS)
def test_a_profile_never_describes_other_pixels(enlarged, target):
    for mode, profile in (("L", LINEAR_GREY), ("L", SRGB), ("RGB", LINEAR_GREY), ("RGB", SRGB[:300]), ("RGB", b"x")):
        image = opened(enlarged(encode(scene().convert(mode), "jpeg", icc_profile=profile), target))
        fits = (mode, profile) == ("L", LINEAR_GREY) and target in ("png", "jpeg", "tiff")
        assert image.info.get("icc_profile") == (profile if fits else None)


@pytest.mark.parametrize("saving", [".jpg[Q=98]", ".tif", "deep"])
def test_cmyk_goes_through_its_profile(enlarged, saving):
    depth = 16 if saving == "deep" else 8
    ink = to_vips(np.asarray(scene())).icc_transform("cmyk", input_profile="srgb", depth=depth)
    expected = ink.icc_transform("srgb", depth=8, black_point_compensation=True).numpy()
    result = enlarged(ink.write_to_buffer(".tif" if depth == 16 else saving), "png")
    assert "icc_profile" not in opened(result).info
    assert pixels_of(result).itemsize * 8 == depth
    assert distance(in_srgb(result), repeated(expected)) < 2


@pytest.mark.parametrize("depth", [8, 16])
def test_lab_becomes_srgb(enlarged, depth):
    # As in Photoshop, under D50: sRGB's red, a middle grey and white.
    lab = pyvips.Image.new_from_array(
        np.array([[[54.29, 80.8, 69.89], [53.59, 0, 0], [100, 0, 0]]]), interpretation="lab"
    )
    data = lab.colourspace("labs" if depth == 16 else "labq").write_to_buffer(".tif")
    assert distance(in_srgb(enlarged(data))[0, ::2], [[255, 0, 0], [128] * 3, [255] * 3]) < 1.5


@pytest.mark.parametrize("target", ["jpeg", "png", "avif", "gif"])
def test_wide_gamut_code_points_become_a_profile(enlarged, target):
    pixels = np.asarray(scene())
    data = heic(
        pixels * np.uint16(257), "RGB;16", color_primaries=12, transfer_characteristics=13, matrix_coefficients=6
    )
    expected = in_srgb(encode(pixels, "png", icc_profile=P3))
    assert distance(expected, pixels) > 6
    assert distance(in_srgb(enlarged(data, target)), repeated(expected)) < 3


def test_hdr_keeps_its_code_points_and_looks_right_without_them(enlarged):
    # 0.41 in PQ is 36 cd/m²: middle grey beside a paper white of 203.
    data = with_chunks(
        encode(Image.new("RGB", (8, 8), (105,) * 3), "png"), cicp := chunk(b"cICP", bytes([9, 16, 0, 1]))
    )
    assert cicp in enlarged(data)
    assert in_srgb(enlarged(data, "jpeg")).mean() == pytest.approx(118, abs=3)


def test_ten_bits_stay_deep_and_reach_white(enlarged):
    white = np.full((16, 16, 3), 65535, np.uint16)
    avif = to_vips(white).heifsave_buffer(compression="av1", bitdepth=10, effort=0)
    assert pixels_of(enlarged(avif, "png")).min() == pixels_of(enlarged(heic(white, "RGB;16"), "png")).min() == 65535
    assert pyvips.Image.new_from_buffer(enlarged(avif), "").get("bits-per-sample") == 10


@pytest.mark.parametrize(
    "layout",
    [
        "-interlace plane",
        "-interlace plane -depth 16",
        "-define tiff:tile-geometry=16x16 -compress lzw",
        "-define tiff:endian=msb -depth 16",
        "-define quantum:format=floating-point -depth 32 -compress zip",
        "-define quantum:format=floating-point -depth 16 -compress zip",
        "-depth 32",
        "-type palette",
        "-compress jpeg",
        "-compress zstd",
        "-colorspace gray -depth 4",
        "-colorspace gray -depth 16 -compress zstd",
        "-monochrome -compress group4",
        "-alpha set -channel A -evaluate set 50% +channel -define tiff:alpha=associated",
    ],
)
@pytest.mark.parametrize("kind", ["tiff", "tiff64"])
def test_tiff_layouts(enlarged, saved, layout, kind):
    path = saved(b"")
    magick("png:-", *layout.split(), f"{kind}:{path}", data=encode(scene(), "png"))
    expected = np.frombuffer(magick(f"{kind}:{path}", "-alpha", "off", "-depth", 8, "rgb:-"), np.uint8)
    assert distance(in_srgb(enlarged(path.read_bytes(), "png")), repeated(expected.reshape(32, 48, 3))) < 1.2


@pytest.mark.parametrize("sampling", ["1x1", "2x1", "1x2", "4x1", "3x1", "4x2", "2x2,2x1,1x1"])
def test_jpeg_sampling_factors(enlarged, sampling):
    data = magick("png:-", "-sampling-factor", sampling, "jpg:-", data=encode(scene(), "png"))
    assert distance(pixels_of(enlarged(data, "png")), repeated(opened(data))) < 0.5


def test_a_large_detailed_webp_does_not_overflow_its_first_partition(enlarged):
    detail = np.tile(noise(260, 260, 3), (8, 8, 1))
    result = enlarged(encode(detail, "tiff"), "webp", output_quality=95)
    assert (result[12:16], opened(result).size) == (b"VP8 ", (4160, 4160))
