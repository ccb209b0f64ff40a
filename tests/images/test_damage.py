import io
import re
import struct
import zlib

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from hdanet.errors import DamagedImage, InputError, NotAnImage, TooManyPixels
from tests.images.support import animation, chunk, encode, noise, opened, scene, with_chunks, with_segment

FRAMES = [Image.fromarray(noise(40, 56, 3, seed=seed)) for seed in range(3)]
pillow_heif.from_pillow(FRAMES[0]).save(HEIC := io.BytesIO())
SAMPLES = {
    **{kind: encode(FRAMES[0], kind) for kind in ("png", "jpeg", "webp", "avif", "tiff", "bmp", "gif")},
    **{
        f"animated {kind}": animation(kind, FRAMES, loop=0, duration=50)
        for kind in ("png", "webp", "avif", "tiff", "gif")
    },
    "heic": HEIC.getvalue(),
    "progressive": encode(FRAMES[0], "jpeg", progressive=True),
    "restarts": encode(FRAMES[0], "jpeg", restart_marker_rows=1),
    "cmyk": encode(FRAMES[0].convert("CMYK"), "jpeg"),
    "lossless": encode(FRAMES[0], "webp", lossless=True),
    "lzw": encode(FRAMES[0], "tiff", compression="tiff_lzw"),
    **{kind: encode(FRAMES[0], kind) for kind in ("tga", "dds", "jpeg2000")},
    "ico": encode(FRAMES[0], "ico", sizes=[(45, 32)], bitmap_format="bmp"),
    "jxl": imagecodecs.jpegxl_encode(np.asarray(FRAMES[0]), lossless=True),
    "zstd": encode(FRAMES[0], "tiff", compression="zstd"),
}
JPEG, PNG = SAMPLES["jpeg"], SAMPLES["png"]


@pytest.mark.parametrize("kind", SAMPLES)
def test_a_truncated_file_says_so(enlarged, kind):
    data = SAMPLES[kind]
    for length in (40, *range(150, len(data) - 40, len(data) // 23), len(data) - 40):
        with pytest.raises(DamagedImage, match="damaged or truncated") as caught:
            enlarged(data[:length], "png")
        assert "upload" not in str(caught.value)


@pytest.mark.parametrize("kind", SAMPLES)
@pytest.mark.parametrize(
    "extra", [b"\0\0\0\x18ftypmp42" + bytes(12) + b"\0\0\xff\0mdat\xff\xda\xff\xd9", b"\n", JPEG], ids=len
)
def test_bytes_after_the_picture_are_ordinary(enlarged, kind, extra):
    assert enlarged(SAMPLES[kind] + extra, "png") == enlarged(SAMPLES[kind], "png")


@pytest.mark.parametrize("kind", ["jpeg", "progressive", "restarts", "cmyk"])
def test_a_jpeg_that_was_cut_and_closed_is_still_damaged(enlarged, kind):
    data = SAMPLES[kind]
    zeroed = data[: len(data) // 2].ljust(len(data), b"\0")
    for damaged in (
        zeroed,
        zeroed + b"\xff\xd9",
        data[:-100] + b"\xff\xd9",
        data[:-300] + data[-100:],
        data[:-300] + bytes(298) + data[-2:],
    ):
        with pytest.raises(DamagedImage):
            enlarged(damaged)


@pytest.mark.parametrize("kind", ["jpeg", "progressive", "restarts", "cmyk"])
def test_a_jpeg_whose_every_row_is_there_is_a_picture(enlarged, kind):
    data, trailer = SAMPLES[kind], noise(1, 3000, 1).tobytes()
    scans = data.index(b"\xff\xda")
    padded = data[:scans] + re.sub(rb"(?=\xff[\xd0-\xd7\xd9])", b"spare bytes" * 9, data[scans:])
    for odd in (data[:-2] + trailer, data[:-2] + trailer + data[-2:], data[:-2] + bytes(5000) + data[-2:], padded):
        assert enlarged(odd) == enlarged(data)


def test_a_jpeg_that_lacks_a_restart_interval_is_damaged(enlarged):
    data = SAMPLES["restarts"]
    first, second = data.index(b"\xff\xd0"), data.index(b"\xff\xd1")
    for damaged in (data[:second] + data[-2:], data[:first] + data[second:], data[: first - 20] + data[first:]):
        with pytest.raises(DamagedImage):
            enlarged(damaged)


def test_a_file_cut_between_scans_or_frames_is_damaged(enlarged):
    for kind, boundary in (
        ("progressive", b"\xff\xda"),
        ("animated gif", b"!\xf9\4"),
        ("animated png", b"\0\0\0\x1afcTL"),
    ):
        with pytest.raises(DamagedImage):
            enlarged(SAMPLES[kind][: SAMPLES[kind].rindex(boundary)])


def test_a_well_formed_file_with_too_few_pixels_is_damaged(enlarged):
    taller_png = PNG[:8] + chunk(b"IHDR", struct.pack(">II", 56, 60) + PNG[24:29]) + PNG[33:]
    taller_gif = SAMPLES["gif"].replace(struct.pack("<HH", 56, 40), struct.pack("<HH", 56, 60))
    blanked = [SAMPLES[kind][:3000] + bytes(2000) + SAMPLES[kind][5000:] for kind in ("png", "lzw")]
    for data in (taller_png, taller_gif, *blanked):
        with pytest.raises(DamagedImage):
            enlarged(data)


def test_oddities_that_viewers_tolerate_change_nothing(enlarged):
    scan = JPEG.index(b"\xff\xda")
    for odd in (
        JPEG[:-2],
        JPEG[:-2] + bytes(100) + JPEG[-2:],
        JPEG[:scan] + b"junk\xff\xff" + JPEG[scan:],
        JPEG[: scan + 11] + bytes(3) + JPEG[scan + 14 :],
        JPEG.replace(b"JFIF\0\1", b"JFIF\0\7"),
        with_segment(JPEG, 0xE1, b"Exif\0\0II*\0\xff\xff\xff\x7f"),
        with_segment(JPEG, 0xE2, b"ICC_PROFILE\0\2\5broken"),
    ):
        assert enlarged(odd) == enlarged(JPEG)
    for odd in (
        PNG[:-12],
        with_chunks(PNG, chunk(b"iCCP", b"name\0\0broken"), chunk(b"tEXt", b"a\0b")[:-4] + bytes(4)),
        with_chunks(PNG, chunk(b"zTXt", b"Comment\0\0" + zlib.compress(bytes(50_000_000)))),
    ):
        assert enlarged(odd) == enlarged(PNG)
    assert enlarged(SAMPLES["gif"][:-1]) == enlarged(SAMPLES["gif"])


@pytest.mark.parametrize(
    ("data", "finding"),
    [
        (b"", "is empty"),
        (b"%PDF-1.7\n", "a PDF"),
        (b'<?xml version="1.0"?>\n<svg/>', "SVG"),
        (b"<!DOCTYPE html><html>", "web page"),
        (b"BMW sales by quarter, 2020 to 2024\n", "text"),
        (b"data:image/png;base64,iVBOR", "base64"),
        (b"\0\0\0\x18ftypmp42\0\0\0\0", "a video"),
        (encode(scene(), "tiff", tiffinfo={50706: b"\1\4\0\0"}), "raw file"),
        (encode(scene().convert("I"), "tiff"), "signed samples"),
        (encode(scene(), "ppm"), "formats read are PNG, JPEG"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_named(planned, data, finding):
    with pytest.raises(NotAnImage, match=finding):
        planned(data)


def test_floats_beyond_white_are_refused_and_not_clipped(enlarged):
    with pytest.raises(InputError, match="run from 0 to 990"):
        enlarged(encode(np.arange(0, 1000, 10, dtype=np.float32).reshape(10, 10), "tiff"))


def test_huge_claims_are_refused_from_the_header(planned):
    size = JPEG.index(b"\xff\xc0") + 5
    one_pixel = b",\0\0\0\0\1\0\1\0\0\2\2\x44\1\0"
    for data in (
        PNG[:8] + chunk(b"IHDR", struct.pack(">II", 2**31 - 1, 2**31 - 1) + PNG[24:29]) + PNG[33:],
        PNG[:8] + chunk(b"IHDR", struct.pack(">II", 10**6 + 1, 1) + PNG[24:29]) + PNG[33:],
        with_chunks(PNG, chunk(b"acTL", struct.pack(">II", 10**6, 0))),
        JPEG[:size] + b"\xfd" * 4 + JPEG[size + 4 :],
        SAMPLES["bmp"][:18] + struct.pack("<II", 10**6, 10**6) + SAMPLES["bmp"][26:],
        b"GIF89a\1\0\1\0\x80\0\0" + bytes(6) + one_pixel * 10**6 + b";",
    ):
        with pytest.raises(TooManyPixels):
            planned(data)


@settings(max_examples=400)
@given(
    st.sampled_from(list(SAMPLES)),
    st.lists(st.tuples(st.integers(-300, 700), st.integers(0, 255)), min_size=1, max_size=3),
)
def test_changed_bytes_give_an_input_error_or_a_result_of_the_planned_size(planned, enlarged, kind, changes):
    data = bytearray(SAMPLES[kind])
    for place, value in changes:
        data[place] = value
    try:
        job = planned(data)
        result = enlarged(data, "tiff") if job.header.pixels < 10**6 else None
    except InputError:
        return
    assert result is None or opened(result).size == (job.width, job.height)


@pytest.mark.parametrize("kind", ["heic", "avif", "png", "gif", "lzw"])
def test_a_download_that_ends_in_zeros_is_damaged(enlarged, kind):
    data = SAMPLES[kind]
    with pytest.raises(DamagedImage):
        enlarged(data[: len(data) * 2 // 3].ljust(len(data), b"\0"))
