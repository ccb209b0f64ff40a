import re
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hdanet.errors import TooManyBytes, TooManyPixels, UnsuitableFormat
from hdanet.images import Header, download_name, plan
from hdanet.models import ModelSpec
from hdanet.options import Options
from hdanet.settings import Limits
from tests.images.support import FORMATS, encode, scene


def plan_for(kind="jpeg", width=100, height=100, file_bytes=1000, options=None, **facts):
    return plan(Header(kind, width, height, file_bytes, **facts), Options.parse(options or {}), Limits())


@pytest.mark.parametrize(
    ("kind", "saving", "output"),
    [
        ("png", {}, "png"),
        ("bmp", {}, "png"),
        ("gif", {}, "png"),
        ("jpeg", {}, "jpeg"),
        ("avif", {}, "avif"),
        ("webp", {}, "webp"),
        ("webp", {"lossless": True}, "webp"),
        ("tiff", {}, "tiff"),
        ("tiff", {"compression": "jpeg"}, "tiff"),
    ],
)
def test_the_format_follows_the_input(planned, kind, saving, output):
    job = planned(encode(scene(), kind, **saving))
    assert (job.header.format, job.format, job.width, job.height) == (kind, output, 96, 64)


def test_auto_gives_png_where_the_inputs_format_would_lose_something():
    assert plan_for("heic", lossy=True).format == "jpeg"
    assert plan_for("heic", lossy=True, alpha=True).format == "png"
    assert plan_for("gif", frames=2).format == "gif"
    assert plan_for("avif", lossy=False).format == "png"
    assert plan_for("webp", width=4095).format == "webp"
    assert plan_for("webp", width=4096).format == "png"


@pytest.mark.parametrize(
    ("facts", "error", "message"),
    [
        ({"file_bytes": 100_000_001}, TooManyBytes, "100,000,001 bytes; the limit is 100,000,000"),
        ({"width": 6000, "height": 5000}, TooManyPixels, "480 megapixels; the limit is 400. Scale 3.6 would fit"),
        ({"width": 1000, "height": 1000, "frames": 101}, TooManyPixels, "in 101 frames .* 1616 megapixels"),
        ({"frames": 1001}, TooManyPixels, "1,001 frames; the limit is 1,000"),
        ({"frames": 2, "options": {"output_format": "jpeg"}}, UnsuitableFormat, "one frame.* png or webp"),
        ({"width": 4096, "options": {"output_format": "webp"}}, UnsuitableFormat, "16383 .* 16384. .* png"),
        ({"height": 16376, "options": {"output_format": "jpeg"}}, UnsuitableFormat, "65500 .* 65504"),
        ({"height": 8193, "options": {"output_format": "avif"}}, UnsuitableFormat, "32768 .* 32772"),
        ({"width": 5000, "height": 4000, "options": {"output_format": "avif"}}, UnsuitableFormat, "268 .* 320"),
    ],
)
def test_refusals_give_the_value_and_the_limit(facts, error, message):
    with pytest.raises(error, match=message):
        plan_for(**facts)


@given(st.integers(1, 300_000), st.integers(1, 4), st.sampled_from(FORMATS))
def test_the_format_that_a_refusal_suggests_is_accepted(width, frames, wanted):
    try:
        names = [plan_for("png", width, 3, frames=frames, options={"output_format": wanted}).format]
    except UnsuitableFormat as error:
        names = re.search(r"Choose (.*) as the format\.", str(error))[1].split(" or ")
    for name in names:
        assert plan_for("png", width, 3, frames=frames, options={"output_format": name}).format == name


@pytest.mark.parametrize(
    ("upload", "stem"),
    [
        ("holiday.JPEG", "holiday"),
        ("夏の写真 1.png", "夏の写真 1"),
        ("می\u200cشود.png", "می\u200cشود"),
        ("cafe\u0301.heic", "café"),
        ("Screenshot 2024-01-02 at 10.11.12", "Screenshot 2024-01-02 at 10.11.12"),
        ('a "b"\r\nSet-Cookie: c.png', "a _b_ Set-Cookie_ c"),
        ("../../etc/passwd", "passwd"),
        ("C:\\Users\\me\\cat.jpg", "cat"),
        ("photo\u202egnp.exe", "photognp"),
        ("--force.png", "force"),
        ("nul.tar.png", "nul_tar"),
        ("\udcff\0.png", "image"),
        ("語" * 300, "語" * 66),
        ("..", "image"),
        (None, "image"),
    ],
)
def test_download_names(upload, stem):
    assert download_name(upload, plan_for()) == f"{stem}-x4.jpg"


@given(st.text(st.characters() | st.sampled_from('./\\"\n -'), max_size=400))
def test_any_name_gives_one_harmless_component(upload):
    name = download_name(upload, plan_for())
    assert re.fullmatch(r'[^./\\" -][^/\\"]*-x4\.jpg|[^./\\" -]-x4\.jpg', name)
    assert len(name.encode()) < 255
    assert not {unicodedata.category(c) for c in name} & {"Cc", "Zl", "Zp"}


def test_cost_counts_every_page_alpha_passes_and_the_models_weight():
    pages = plan_for("tiff", 64, 64, frames=2, unlike_pages=((64, 64), (4000, 3000)))
    assert (pages.cost, pages.size_class, pages.slowness) == (64 * 64 + 4000 * 3008, "large", 1)
    assert plan_for("png", 100, 10, alpha=True).cost == 2 * 128 * 32
    heavy = ModelSpec(id="heavy", suits="", scales=(2,), cost=30, finish="none")
    twice = plan(Header("png", 64, 64, 1000), Options(model="heavy"), Limits(), heavy)
    assert (twice.cost, twice.size_class, twice.slowness) == (30 * (64**2 + 128**2), "medium", 150)
