import io
import json
import struct
import subprocess

import numpy as np
import pillow_heif
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, PngImagePlugin

from tests.images.support import FORMATS, animation, chunk, encode, opened, scene, to_vips, with_chunks, with_segment
from tests.programs import program

XMP = b"""<?xpacket begin="" id="W5M0MpCehiHzreSzNTczkc9d"?><x:xmpmeta xmlns:x="adobe:ns:meta/">
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description rdf:about=""
 xmlns:e="http://ns.adobe.com/exif/1.0/" xmlns:t="http://ns.adobe.com/tiff/1.0/" xmlns:xap="http://ns.adobe.com/xap/1.0/"
 xmlns:photoshop="http://ns.adobe.com/photoshop/1.0/" xmlns:drone-dji="http://www.dji.com/drone-dji/1.0/"
 xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:GCamera="http://ns.google.com/photos/1.0/camera/"
 xmlns:GPano="http://ns.google.com/photos/1.0/panorama/" GPano:FullPanoWidthPixels="48"
 e:GPSLatitude="59,19.5N" t:Orientation="6" drone-dji:GpsLongitude="18.0686" GCamera:MotionPhoto="1">
<!-- Atlantis --><photoshop:City>Atlantis</photoshop:City><xap:Thumbnails>PREVIEW</xap:Thumbnails>
<dc:creator><rdf:Seq><rdf:li>Ann &amp; Bo</rdf:li></rdf:Seq></dc:creator>
</rdf:Description></rdf:RDF></x:xmpmeta><?xpacket end="w"?>"""


def camera_exif():
    exif = Image.Exif()
    exif.update({270: "Atlantis", 272: "Camera One", 274: 6, 33432: "(c) Ann"})
    exif[0x8769] = {36867: "2021:03:04 05:06:07", 37500: b"Maker Atlantis", 40962: 48, 40963: 32}
    exif[0x8825] = {1: "N", 2: (59.0, 19.0, 30.0), 28: b"Atlantis"}
    return exif.tobytes()


def photograph(kind):
    if kind == "heic":
        pillow_heif.from_pillow(scene()).save(buffer := io.BytesIO(), exif=camera_exif(), xmp=XMP)
        return buffer.getvalue()
    if kind == "png":
        (info := PngImagePlugin.PngInfo()).add_itxt("XML:com.adobe.xmp", XMP.decode(), zip=True)
        info.add_text("exif:GPSLatitude", "Atlantis")
        return encode(scene(), kind, exif=camera_exif(), pnginfo=info)
    (exif := Image.Exif()).load(camera_exif())
    if kind == "tiff":
        exif[700] = XMP
    return encode(scene(), kind, exif=exif, xmp=XMP, comment="Atlantis")


@pytest.fixture
def exiftool(saved):
    def read(files):
        output = subprocess.run(
            [program("exiftool"), "-j", "-n", "-a", "-G", *map(saved, files)], capture_output=True, check=True
        )
        return json.loads(output.stdout)

    return read


def values(tags, name):
    return {value for key, value in tags.items() if key.endswith(":" + name)}


@pytest.mark.parametrize("source", ["jpeg", "png", "webp", "avif", "heic", "tiff"])
def test_by_default_the_location_goes_and_the_credits_stay(enlarged, exiftool, source):
    results = [enlarged(photograph(source), target) for target in FORMATS]
    for result, tags in zip(results, exiftool(results), strict=True):
        assert not [word for word in (b"Atlantis", b"GPS", b"Gps", b"PREVIEW") if word in result]
        assert not [key for key in tags if "GPS" in key or "Warning" in key]
        assert values(tags, "Copyright") | values(tags, "Rights") == {"(c) Ann"}
        assert values(tags, "DateTimeOriginal") | values(tags, "DateCreated") == {"2021:03:04 05:06:07"}
        assert (values(tags, "Model"), tags["XMP:Creator"]) == ({"Camera One"}, "Ann & Bo")


def test_all_keeps_the_location_but_nothing_that_is_no_longer_true(enlarged, exiftool):
    results = [enlarged(photograph("jpeg"), target, metadata="all") for target in FORMATS]
    for target, tags in zip(FORMATS, exiftool(results), strict=True):
        assert (tags["XMP:City"], tags["XMP:FullPanoWidthPixels"]) == ("Atlantis", 96)
        assert not values(tags, "Orientation") | values(tags, "MotionPhoto") | values(tags, "Thumbnails")
        if target != "gif":
            assert (tags["EXIF:GPSLatitude"], tags["EXIF:ExifImageWidth"]) == (59.325, 64)


@pytest.mark.parametrize("target", FORMATS)
def test_none_keeps_only_how_the_picture_is_shown(enlarged, target):
    result = enlarged(photograph("jpeg"), target, metadata="none")
    assert not [word for word in (b"Ann", b"Atlantis", b"2021", b"Camera") if word in result]
    assert b"FullPanoWidthPixels" in result


@pytest.mark.parametrize("policy", ["safe", "all"])
def test_a_real_cameras_thumbnail_is_dropped(shared, enlarged, exiftool, policy):
    data = (shared / "formats/jpeg/exif_gps.jpg").read_bytes()
    before, after = exiftool([data, enlarged(data, metadata=policy)])
    assert "EXIF:ThumbnailImage" in before
    assert "EXIF:ThumbnailImage" not in after
    assert after["EXIF:DateTimeOriginal"] == before["EXIF:DateTimeOriginal"]
    assert after.get("EXIF:GPSLatitude") == (before["EXIF:GPSLatitude"] if policy == "all" else None)


def test_iptc_and_png_text_lose_the_city_and_keep_the_copyright(enlarged, exiftool):
    iptc = b"".join(b"\x1c\2" + struct.pack(">BH", n, len(v)) + v for n, v in ((90, b"Atlantis"), (116, b"\xa9 Ann")))
    jpeg = with_segment(encode(scene(), "jpeg"), 0xED, b"Photoshop 3.0\0008BIM\4\4\0\0" + len(iptc).to_bytes(4) + iptc)
    png = with_chunks(
        encode(scene(), "png"), chunk(b"tEXt", b"Place\0Atlantis"), chunk(b"tEXt", b"Copyright\0\xa9 Ann")
    )
    results = [enlarged(data, target) for data in (jpeg, png) for target in FORMATS]
    assert not any(b"Atlantis" in result for result in results)
    assert {tags["XMP:Rights"] for tags in exiftool(results)} == {"© Ann"}
    assert opened(enlarged(png, metadata="all")).text["Place"] == "Atlantis"


def test_metadata_too_long_for_jpeg_loses_only_its_bulk(enlarged):
    (exif := Image.Exif()).update({33432: "(c) Ann", 0x8769: {37500: bytes(100_000)}})
    xmp = XMP.replace(b"Atlantis</", b"x" * 100_000 + b"</")
    result = opened(enlarged(encode(scene(), "webp", exif=exif, xmp=xmp), "jpeg", metadata="all"))
    assert result.getexif()[33432] == "(c) Ann"
    assert b"Ann &amp; Bo" in result.info["xmp"]


def test_xmp_entities_are_not_expanded(enlarged):
    xmp = b'<!DOCTYPE x [<!ENTITY a "expanded">]>' + XMP.replace(b"&amp;", b"&a;")
    assert b"expanded" not in enlarged(encode(scene(), "jpeg", xmp=xmp), metadata="all")


@settings(max_examples=150)
@given(
    st.lists(st.tuples(st.integers(6, 2000), st.integers(0, 255)), max_size=12),
    st.integers(6, 2000),
    st.sampled_from(FORMATS),
)
def test_broken_metadata_never_fails_a_good_picture(enlarged, changes, length, target):
    data = encode(scene(8, 8), "jpeg")
    for prefix, block in ((b"", bytearray(camera_exif())), (b"http://ns.adobe.com/xap/1.0/\0", bytearray(XMP))):
        for place, value in changes:
            block[place % len(block)] = value
        data = with_segment(data, 0xE1, prefix + block[:length])
    assert np.asarray(opened(enlarged(data, target, metadata="all"))).shape[:2] == (16, 16)


@pytest.mark.parametrize("target", ["png", "webp", "avif", "gif"])
def test_an_animation_keeps_its_metadata_too(enlarged, exiftool, target):
    frames = [scene().convert("RGBA"), scene().convert("RGBA").rotate(30)]
    result = enlarged(animation("webp", frames, exif=camera_exif(), xmp=XMP), target)
    assert (opened(result).size, opened(result).n_frames) == ((64, 96), 2)
    assert values(exiftool([result])[0], "Creator") == {"Ann & Bo"}
    assert b"(c) Ann" in result
    assert b"Atlantis" not in result


def test_a_ten_bit_avif_is_treated_like_the_others(enlarged, exiftool):
    deep = to_vips(np.asarray(scene()) * np.uint16(257)).pngsave_buffer(keep="none")
    data = with_chunks(deep, chunk(b"eXIf", camera_exif()[6:]), chunk(b"iTXt", b"XML:com.adobe.xmp" + bytes(5) + XMP))
    safe, none = enlarged(data, "avif"), enlarged(data, "avif", metadata="none")
    tags = exiftool([safe])[0]
    assert (opened(safe).size, tags["EXIF:Copyright"], tags["XMP:Creator"]) == ((64, 96), "(c) Ann", "Ann & Bo")
    assert b"Atlantis" not in safe
    assert b"Ann" not in none
