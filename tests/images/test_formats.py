"""The rarer formats and layouts: each is read right, or refused by name."""

import io
import struct
import subprocess

import imagecodecs
import numpy as np
import pillow_heif
import pyjpegxl
import pytest
import pyvips
import tifffile
from PIL import Image, ImageCms, ImageOps

from hdanet.errors import DamagedImage, NotAnImage, UnreadFormat, UnsuitableFormat
from hdanet.images import icc
from hdanet.images.containers import boxes
from tests.images.support import (
    animation,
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
)
from tests.programs import program

WIDE = icc.adobe_rgb()


def cutout():
    picture = scene()
    picture.putalpha(Image.fromarray(np.uint8(np.indices((32, 48))[1] * 4 + 60)))
    return picture


def as_jxl(tmp_path, data, suffix, *flags):
    (source := tmp_path / f"source.{suffix}").write_bytes(data)
    subprocess.run([program("cjxl"), source, tmp_path / "made.jxl", *flags], capture_output=True, check=True)
    return (tmp_path / "made.jxl").read_bytes()


def from_jxl(tmp_path, data):
    (source := tmp_path / "result.jxl").write_bytes(data)
    subprocess.run([program("djxl"), source, tmp_path / "shown.png"], capture_output=True, check=True)
    return (tmp_path / "shown.png").read_bytes()


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L"])
@pytest.mark.parametrize(("kind", "result"), [("tga", "TGA"), ("dds", "PNG"), ("jpeg2000", "PNG"), ("ico", "PNG")])
def test_pillows_files_lose_nothing(enlarged, kind, result, mode):
    picture = cutout().convert(mode)
    large = opened(enlarged(encode(picture, kind, sizes=[(12, 8), (48, 32)])))
    assert large.format == result
    assert np.array_equal(large.convert(mode), repeated(picture))


@pytest.mark.parametrize(
    "words",
    [
        "tga:-",
        "-compress rle -orient bottom-left tga:-",
        "-alpha off -type palette tga:-",
        "-define dds:compression=dxt5 dds:-",
        "ico:-",
        "-alpha off psd:-",
        "-alpha off -compress rle -colorspace gray psd:-",
        "-depth 16 jp2:-",
        "-alpha off j2k:-",
        "-alpha off -define bmp:subtype=RGB565 bmp:-",
        "-interlace plane -define tiff:tile-geometry=16x16 -depth 16 -compress zstd tiff:-",
        "-alpha off -depth 12 tiff:-",
        "-alpha off -colorspace gray -define quantum:polarity=min-is-white tiff:-",
        "-colorspace cmyk -define tiff:tile-geometry=32x32 tiff:-",
    ],
)
def test_imagemagicks_files_are_read_as_it_reads_them(enlarged, words):
    *steps, output = words.split()
    data = magick("png:-", *steps, output, data=encode(cutout(), "png"))
    shown = magick(f"{output}[0]", "-auto-orient", "-colorspace", "sRGB", "-depth", 8, "rgba:-", data=data)
    result = pixels_of(enlarged(data, "png"))
    assert (result.itemsize == 2) == any(depth in steps for depth in ("12", "16"))
    result = opened(encode(np.uint8(result // (257 if result.itemsize == 2 else 1)), "png")).convert("RGBA")
    assert distance(result, repeated(np.frombuffer(shown, np.uint8).reshape(32, 48, 4))) < 1.2


@pytest.mark.parametrize("layout", [{}, {"planarconfig": "separate", "tile": (16, 16)}])
@pytest.mark.parametrize("bits", [8, 16])
def test_lab_with_alpha_in_any_layout(enlarged, bits, layout):
    lab = np.asarray(
        ImageCms.profileToProfile(scene(), *map(ImageCms.createProfile, ("sRGB", "LAB")), outputMode="LAB")
    )
    samples = np.dstack([lab, np.asarray(cutout())[..., 3]])
    samples = samples if bits == 8 else samples * np.uint16([257, 256, 256, 257])
    samples = samples.transpose(2, 0, 1) if layout else samples
    tifffile.imwrite(file := io.BytesIO(), samples, photometric="cielab", extrasamples=[2], **layout)
    assert distance(pixels_of(enlarged(file.getvalue(), "png")) / (257 if bits == 16 else 1), repeated(cutout())) < 1


def psd(planes, layers):
    """Uncompressed RGB with no layer's pixels. A negative count of layers makes the fourth plane transparency."""
    header = b"8BPS" + struct.pack(">H6xHIIHH", 1, planes.shape[2], *planes.shape[:2], 8, 3)
    return header + bytes(8) + struct.pack(">IIh2x", 8, 4, layers) + bytes(2) + planes.transpose(2, 0, 1).tobytes()


def test_a_psds_fourth_channel_is_transparency_or_a_selection(enlarged):
    straight = np.asarray(cutout())
    on_white = Image.alpha_composite(Image.new("RGBA", (48, 32), "white"), cutout())
    merged = np.dstack([np.asarray(on_white)[..., :3], straight[..., 3]])
    assert distance(pixels_of(enlarged(psd(merged, -1))), repeated(straight)) < 1
    assert np.array_equal(tifffile.imread(io.BytesIO(enlarged(psd(straight, 1)))), repeated(straight))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_lossless_jpeg_xl_loses_nothing(enlarged, channels, dtype):
    pixels = noise(9, 11, channels, dtype)
    result = imagecodecs.jpegxl_decode(enlarged(pyjpegxl.encode_from_numpy(pixels, lossless=True)))
    assert np.array_equal(np.atleast_3d(result), repeated(pixels))


@pytest.mark.parametrize("distance_", ["0", "1"])
def test_jpeg_xl_keeps_its_colours_both_ways(enlarged, tmp_path, distance_):
    muted = encode(Image.blend(scene(), Image.new("RGB", (48, 32), "grey"), 0.5), "png", icc_profile=WIDE)
    expected = repeated(in_srgb(muted))
    assert distance(in_srgb(enlarged(as_jxl(tmp_path, muted, "png", "-d", distance_), "png")), expected) < 1.5
    assert opened(enlarged(as_jxl(tmp_path, muted, "png", "-d", "0"))).info["icc_profile"] == WIDE
    written = enlarged(muted, "jxl", output_quality=100 if distance_ == "0" else 90)
    assert distance(in_srgb(from_jxl(tmp_path, written)), expected) < 1.5
    deep = to_vips(np.asarray(opened(muted)) * np.uint16(257))
    deep.set_type(pyvips.GValue.blob_type, "icc-profile-data", WIDE)
    assert distance(imagecodecs.jpegxl_decode(enlarged(deep.pngsave_buffer(), "jxl")) / 257, expected) < 1
    assert distance(in_srgb(enlarged(written, "png")), repeated(expected)) < 1.5


@pytest.mark.parametrize("lossless", [False, True])
@pytest.mark.parametrize(
    "shape", [(8, 8, 3, np.uint8), (30, 300, 4, np.uint8), (600, 7, 4, np.uint16), (5, 9, 1, np.uint16)]
)
def test_jpeg_xl_stays_lossless_only_if_it_was(planned, shape, lossless):
    assert planned(imagecodecs.jpegxl_encode(noise(*shape), lossless=lossless), output_format="jxl").quality == (
        100 if lossless else 90
    )


def test_jpeg_xl_is_turned_once_and_loses_its_location(enlarged, tmp_path):
    (exif := Image.Exif()).update({274: 6, 33432: "(c) Ann", 0x8825: {1: "N", 28: b"Atlantis"}})
    photograph = encode(scene(), "jpeg", exif=exif)
    again = enlarged(written := enlarged(as_jxl(tmp_path, photograph, "jpg")), "png", metadata="all")
    assert distance(opened(again), repeated(ImageOps.exif_transpose(opened(photograph)), 4)) < 3
    assert opened(again).getexif()[33432] == "(c) Ann"
    assert b"Atlantis" not in again
    assert b"(c) Ann" in imagecodecs.brotli_decode((box := boxes.find(written, "brob")[0].of(written))[4:])
    assert imagecodecs.brotli_decode(box[4:]).startswith(bytes(4) + b"II")


def heif_with_turned_colour_only(kind, orientation):
    """As older encoders wrote it."""
    (exif := Image.Exif())[274] = orientation
    picture = cutout().crop((0, 0, 47, 31))
    picture.putalpha(Image.fromarray(np.uint8(np.indices((31, 47))[0] * 3 + np.indices((31, 47))[1] * 3 + 20)))
    if kind == "heic":
        pillow_heif.from_pillow(picture).save(buffer := io.BytesIO(), exif=exif.tobytes(), quality=95)
    data = bytearray(buffer.getvalue() if kind == "heic" else encode(picture, "avif", exif=exif, quality=95))
    for item, field, box in list(boxes.associations(bytes(data))):
        if item != boxes.primary(bytes(data)) and box.kind in (b"irot", b"imir"):
            data[field] = bytes(field.stop - field.start)
    picture.getexif()[274] = orientation
    return bytes(data), ImageOps.exif_transpose(picture)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["avif", "heic"])
def test_alpha_follows_every_rotation_and_mirror(enlarged, kind, orientation):
    data, expected = heif_with_turned_colour_only(kind, orientation)
    assert distance(pixels_of(enlarged(data, "png")), repeated(expected)) < 2.5


def test_what_is_valid_but_not_read_is_named(enlarged, tmp_path):
    tifffile.imwrite(bands := io.BytesIO(), noise(8, 8, 6), photometric="rgb", planarconfig="contig")
    dds, bmp = encode(scene(), "dds"), encode(scene(), "bmp")
    files = {
        "an animated JPEG XL": as_jxl(tmp_path, animation("gif", [scene(), scene().rotate(180)], duration=50), "gif"),
        "3 channels beside its colours": bands.getvalue(),
        "cube map": dds[:112] + struct.pack("<I", 0xFE00) + dds[116:],
        "rare pixel format": dds[:80] + b"\4\0\0\0ETC2" + dds[88:],
        "over 8 bits": magick("png:-", "-depth", 16, "psd:-", data=encode(scene(), "png")),
        "BMP with a rare coding": bmp[:30] + b"\4" + bmp[31:],
        "DIB": bmp[14:],
        **{
            name: magick("png:-", f"{kind}:-", data=encode(scene(), "png"))
            for name, kind in (("Cineon", "cin"), *((n, n) for n in ("DPX", "Sun", "MNG", "JNG", "XPM", "XBM", "MIFF")))
        },
        **{
            name: encode(scene(), kind)
            for name, kind in (("QOI", "qoi"), ("PCX", "pcx"), ("Netpbm", "ppm"), ("SGI", "sgi"))
        },
    }
    for words, data in files.items():
        with pytest.raises(UnreadFormat, match=f"{words}.*which is not read"):
            enlarged(data)


@pytest.mark.parametrize("text", [b"https://example.com/a.jpg\n", b"image=http%3A%2F%2Fa", b'{"url": "https://a/b"}'])
def test_a_url_is_not_fetched(planned, text):
    with pytest.raises(NotAnImage, match="URLs are not fetched"):
        planned(text)


@pytest.mark.parametrize("target", ["jpeg", "gif"])
def test_a_format_without_a_fourth_channel_cannot_take_data(planned, target):
    with pytest.raises(UnsuitableFormat, match="no fourth channel"):
        planned(encode(cutout(), "png"), output_format=target, alpha="data")


@pytest.mark.parametrize("bits", [4, 10, 12])
def test_jpeg_xl_of_any_depth_keeps_its_brightness(enlarged, bits):
    levels = (np.asarray(scene()) / 255 * (2**bits - 1)).round().astype(np.uint8 if bits < 8 else np.uint16)
    data = imagecodecs.jpegxl_encode(levels, lossless=True, bitspersample=bits)
    result = imagecodecs.png_decode(enlarged(data, "png"))
    assert distance(result / np.iinfo(result.dtype).max * 255, repeated(levels * (255 / (2**bits - 1)))) < 1


def test_a_lossy_jpeg_xl_of_floats_may_overshoot_at_edges(enlarged, tmp_path):
    pixels = (noise(32, 32, 1, np.uint8) > 127).repeat(3, 2).astype("<f4")
    data = as_jxl(tmp_path, b"PF\n32 32\n-1.0\n" + pixels.tobytes(), "pfm", "-d", "3")
    assert (abs(imagecodecs.jpegxl_decode(data) - 0.5) > 0.55).mean() > 0.01
    assert abs(np.mean(in_srgb(enlarged(data, "png"))) - pixels.mean() * 255) < 8


@pytest.mark.parametrize("layout", [{"volumetric": True, "tile": (4, 16, 16)}, {"imagej": True, "truncate": True}])
def test_a_tiff_stack_never_loses_slices(enlarged, layout):
    tifffile.imwrite(file := io.BytesIO(), np.zeros((8, 16, 16), np.uint8), **layout)
    with pytest.raises(UnreadFormat, match="slices are not pages"):
        enlarged(file.getvalue())


def test_an_imagej_stack_of_pages_keeps_them_all(enlarged):
    tifffile.imwrite(file := io.BytesIO(), np.zeros((8, 16, 16), np.uint8), imagej=True)
    assert opened(enlarged(file.getvalue())).n_frames == 8


def test_a_tiff_of_jpeg_planes_is_read(enlarged):
    flags = ["-compress", "JPEG", "-interlace", "plane", "-define", "tiff:tile-geometry=16x16"]
    data = magick("png:-", *flags, "tiff:-", data=encode(scene(), "png"))
    assert distance(in_srgb(enlarged(data, "png")), repeated(scene())) < 2


def test_an_arithmetic_jpeg_is_read_whole_and_refused_cut(enlarged):
    command = [program("jpegtran"), "-arithmetic"]
    data = subprocess.run(command, input=(plain := encode(scene(), "jpeg")), capture_output=True, check=True).stdout
    assert distance(opened(enlarged(data, "png")), opened(enlarged(plain, "png"))) == 0
    with pytest.raises(DamagedImage):
        enlarged(data[:-40], "png")
