"""Any scale, width or height."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from hdanet import samples
from hdanet.errors import TooManyPixels
from hdanet.images import download_name, resampling
from hdanet.images.picture import Size
from hdanet.tally import Tally
from tests.images.support import (
    Repeater,
    animation,
    distance,
    encode,
    noise,
    opened,
    pixels_of,
    repeated,
    scene,
    to_vips,
)
from tests.images.test_planning import plan_for

sides = st.integers(1, 200)
requests = st.one_of(
    st.fixed_dictionaries({"scale": st.integers(10, 160).map(lambda tenths: tenths / 10)}),
    st.fixed_dictionaries({"width": sides}),
    st.fixed_dictionaries({"height": sides}),
    st.fixed_dictionaries({"width": sides, "height": sides}),
)


def promised(width, height, request):
    bounds = [Fraction(request[name], side) for name, side in (("width", width), ("height", height)) if name in request]
    factor = min(bounds) if bounds else Fraction(round(request["scale"] * 10), 10)
    return tuple(max(1, math.floor(side * factor + Fraction(1, 2))) for side in (width, height))


def file_of(kind, picture):
    """And the picture in each of its frames."""
    if kind == "alpha":
        picture.putalpha(Image.linear_gradient("L").point(lambda level: 100 + level // 2).resize(picture.size))
    frames = [picture.convert("L") if kind == "grey" else picture]
    if kind in ("frames", "pages"):
        frames.append(scene(9, 14) if kind == "pages" else picture.rotate(180))
        return animation("tiff" if kind == "pages" else "png", frames), frames
    if kind == "deep":
        return to_vips(np.asarray(picture) * np.uint16(257)).pngsave_buffer(), frames
    return encode(frames[0], "png"), frames


@settings(max_examples=120)
@given(
    requests,
    st.tuples(st.integers(8, 24), st.integers(8, 24)),
    st.sampled_from(["colour", "grey", "alpha", "deep", "frames", "pages"]),
    st.sampled_from(["auto", "pixel"]),
)
def test_the_result_has_the_promised_size_and_shrinks_back(enlarged, engine, request_, size, kind, model):
    data, frames = file_of(kind, scene(*size))
    result = enlarged(data, engine=engine, tally=(tally := Tally()), model=model, **request_)
    assert tally.done_pixels == tally.expected_pixels
    assert kind != "deep" or pixels_of(result).dtype == np.uint16
    image = opened(result)
    for index, frame in enumerate(frames):
        image.seek(index)
        assert (image.size, image.mode) == (promised(*frame.size, request_), frame.mode)
        common = min(image.size, frame.size)
        shrunk = (np.asarray(x.resize(common, Image.Resampling.BOX)) for x in (image, frame))
        assert distance(*shrunk) < (6 if image.width >= frame.width and model == "auto" else 14)


@given(st.tuples(sides, sides), st.tuples(sides, sides), st.sampled_from([np.uint8, np.uint16]), st.integers(0, 9))
def test_resampling_in_strips_is_resampling_whole(old, new, dtype, margin):
    pixels, lanczos = noise(old[1] + 2 * margin, old[0] + 2 * margin, 1, dtype) // 2, Image.Resampling.LANCZOS
    pixels += np.iinfo(dtype).max // 4  # so that nothing clips: Pillow takes a narrow picture's axes in the other order
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(samples, "BAND_PIXELS", 1)
        strips = list(resampling.resampled(samples.regroup([pixels], 5), Size(*old), Size(*new), lanczos, margin))
    whole = Image.fromarray(pixels[..., 0]).resize(new, lanczos, (margin, margin, margin + old[0], margin + old[1]))
    assert np.abs(np.concatenate(strips)[..., 0].astype(int) - whole).max() <= (2 if dtype == np.uint8 else 4)


@pytest.mark.parametrize("size", [{"scale": 3}, {"scale": "3.0"}, {"width": 21}])
def test_a_native_scale_passes_through_no_resampler(enlarged, size):
    assert np.array_equal(pixels_of(enlarged(encode(noise(5, 7, 3), "png"), **size)), repeated(noise(5, 7, 3), 3))


@pytest.mark.parametrize(("scale", "widths"), [(1, [48]), (2.1, [48]), (5, [48, 96]), (16, [48, 192])])
def test_a_picture_is_restored_once_however_many_passes_it_takes(enlarged, scale, widths):
    enlarged(encode(scene(), "png"), engine=(engine := Repeater()), scale=scale, model="restore")
    assert [(pixels.shape[1], model) for pixels, model in engine.calls] == list(
        zip(widths, ["restore", "clean"], strict=False)
    )


def test_a_much_smaller_result_costs_only_its_own_pixels(enlarged):
    enlarged(encode(scene(400, 300), "png"), engine=(engine := Repeater()), width=40)
    assert [pixels.shape for pixels, _ in engine.calls] == [(60, 80, 3)]
    assert plan_for("jpeg", 1600, 1200, options={"width": 40}).size_class == "tiny"


def test_limits_and_names_follow_the_result():
    assert plan_for("jpeg", 9000, 9000, options={"width": 2000}).height == 2000
    with pytest.raises(TooManyPixels, match="at scale 300 would make 900 megapixels"):
        plan_for(options={"width": 30_000})
    with pytest.raises(TooManyPixels, match="the limit for an input is 100"):
        plan_for("png", 11_000, 11_000, options={"width": 100})
    assert plan_for("webp", options={"height": 17_000}).format == "png"
    names = [
        download_name("a.jpeg", plan_for(options=size)) for size in ({"scale": "3.0"}, {"scale": 2.5}, {"width": 70})
    ]
    assert names == ["a-x3.jpg", "a-x2.5.jpg", "a-70x70.jpg"]


@pytest.mark.parametrize("target", ["png", "jpeg", "tiff", "webp", "avif"])
def test_dpi_is_written_whatever_else_is_dropped(enlarged, target):
    result = opened(enlarged(encode(scene(), "jpeg", dpi=(72, 72)), target, dpi=300, metadata="none"))
    assert (result.info.get("dpi") or [float(result.getexif()[tag]) for tag in (282, 283)]) == pytest.approx(
        [300, 300], abs=0.1
    )
