"""`previews=true`: copies that any browser can show, kept with the result."""

import io

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms, ImageOps, ImageSequence

from tests.images.support import encode
from tests.service.helpers import WAIT, add_key, post
from tests.stack import Stack, eventually

KEY = {"X-API-Key": "own"}
SMALL = Image.fromarray(np.random.default_rng(0).integers(0, 256, (16, 24, 4), np.uint8) | 16)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("previews"), api_keys="own,other").start() as stack:
        yield stack


def enlarge(service, data, previews="true", **options):
    job = post(service, data, KEY | WAIT, previews=previews, scale=2, model="pixel", **options).json()
    assert job["status"] == "succeeded", job
    return job


def fetch(service, url):
    return Image.open(io.BytesIO(service.client.get(url, headers=KEY).raise_for_status().content))


def shown(service, job):
    return {(preview["side"], preview["page"]): fetch(service, preview["url"]) for preview in job["previews"]}


@pytest.mark.parametrize("format", ["PNG", "JPEG", "WEBP", "GIF"])
def test_what_every_browser_shows_gets_none(service, format):
    assert enlarge(service, encode(SMALL.convert("RGB"), format))["previews"] == []


@pytest.mark.parametrize(
    ("format", "output"), [("TIFF", "tiff"), ("TGA", "tga"), ("DDS", "jxl"), ("JPEG2000", "avif"), ("AVIF", "tiff")]
)
def test_both_sides_are_shown_and_the_result_is_unchanged(service, format, output):
    data = encode(SMALL, format, subsampling="4:4:4")
    job, plain = (enlarge(service, data, word, output_format=output) for word in ("true", "false"))
    previews = shown(service, job)
    sizes = {name: (image.format, image.size) for name, image in previews.items()}
    assert sizes == {("before", 1): ("PNG", (24, 16)), ("after", 1): ("PNG", (48, 32))}
    assert np.abs(np.asarray(previews["before", 1], int) - Image.open(io.BytesIO(data))).max() <= 8
    assert np.abs(np.asarray(previews["after", 1].reduce(2), int) - previews["before", 1]).mean() < 20
    results = [service.client.get(each["urls"]["result"], headers=KEY).content for each in (job, plain)]
    assert (results[0], job["output"]["bytes"], plain["previews"]) == (results[1], len(results[1]), [])


def test_a_preview_is_upright_with_its_profile_and_without_its_location(service):
    exif, profile = Image.Exif(), ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    exif[ExifTags.Base.Orientation], exif[ExifTags.IFD.GPSInfo] = 6, {1: "N", 2: (1.0, 2.0, 3.0)}
    data = encode(SMALL, "PNG", exif=exif, icc_profile=profile)
    (before,) = shown(service, enlarge(service, data, metadata="all")).values()
    assert np.array_equal(before, ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
    assert (before.info["icc_profile"], dict(before.getexif())) == (profile, {})


def test_the_input_has_pages_or_moves_as_the_result_does(service):
    frames = [SMALL, SMALL.transpose(Image.Transpose.ROTATE_180)]
    many = {"save_all": True, "append_images": frames[1:]}
    paged = shown(service, enlarge(service, encode(SMALL, "PNG", **many), output_format="tiff"))
    assert set(paged) == {(side, page) for side in ("before", "after") for page in (1, 2)}
    assert np.array_equal(paged["before", 2], frames[1])
    (moving,) = shown(service, enlarge(service, encode(SMALL, "TIFF", **many), output_format="png")).values()
    assert np.array_equal([np.asarray(frame) for frame in ImageSequence.Iterator(moving)], frames)


def test_previews_are_private_and_go_with_the_job(service):
    files = service.files()
    job = enlarge(service, encode(SMALL, "TIFF"))
    url, operator = job["previews"][1]["url"], add_key(service, "ops", "operator")
    assert service.client.get(url, headers=KEY | {"Range": "bytes=1-3"}).content == b"PNG"
    others = [service.client.get(url, headers=key).status_code for key in ({}, {"X-API-Key": "other"}, operator)]
    assert others == [401, 404, 403]
    assert service.client.get(url + "0", headers=KEY).status_code == 404
    service.client.delete(job["urls"]["get"], headers=KEY)
    assert service.client.get(url, headers=KEY).status_code == 404
    eventually(lambda: set(service.files()) <= set(files))


def test_another_word_or_both_are_refused(service):
    assert "true or false" in post(service, encode(SMALL, "PNG"), KEY, previews="some").json()["detail"]
    assert "given twice" in post(service, encode(SMALL, "PNG"), KEY, previews=["true", "false"]).json()["detail"]
