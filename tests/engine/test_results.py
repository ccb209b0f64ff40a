from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from hdanet import checkpoints
from hdanet.checkpoints import Config
from hdanet.network import HDANet
from hdanet.tally import Tally
from hdanet.types import MODELS, SCALES
from tests.engine.samples import enlarged, gap, texture, untiled


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("model", MODELS)
def test_the_kernels_compute_the_network(make_engine, model, scale):
    pixels = texture(91, 150)
    expected = untiled(pixels, model, scale)
    for precision, mean in (("fp32", 0.002), ("int16", 0.06)):
        difference = gap(enlarged(make_engine(precision=precision), pixels, model, scale), expected)
        assert difference.max() <= 1
        assert difference.mean() < mean


@pytest.mark.parametrize("model", MODELS)
def test_int16_holds_on_the_harshest_inputs(make_engine, model):
    rng, (y, x) = np.random.default_rng(0), np.indices((64, 64))
    planes = [rng.integers(0, 2, (64, 64)), (x + y) % 2, (x == 20) & (y == 9), x > y]
    pixels = np.hstack([np.dstack([plane, 1 - plane, plane]) for plane in planes]).astype(np.uint8) * 255
    assert gap(enlarged(make_engine(precision="int16"), pixels, model, 4), untiled(pixels, model, 4)).max() <= 16


@pytest.mark.parametrize("channels", [1, 3])
def test_a_16_bit_picture_keeps_its_depth_in_int16(make_engine, channels):
    pixels = texture(64, 64, channels=channels).astype(np.uint16) * 200 + texture(64, 64, 1, channels)
    result = enlarged(make_engine(precision="int16"), pixels)
    assert len(np.unique(result)) > 10_000
    assert gap(result, untiled(pixels)).mean() < 257 / 30


def test_the_number_of_threads_changes_no_pixel(make_engine):
    pixels = texture(100, 200)
    one, many = (enlarged(make_engine(precision="auto", threads=threads), pixels) for threads in (1, 7))
    assert np.array_equal(one, many)


@pytest.mark.parametrize(
    "config",
    [
        Config(channels=32, hidden=80, attention=16, groups=1, windows=((4, 4), (32, 32))),
        Config(channels=24, hidden=10, attention=6, groups=1),
        Config(second_kernel=1, groups=1),
        Config(spatial=False, groups=1),
        Config(spatial=False, channel=False, groups=1),
    ],
)
def test_networks_of_other_shapes_are_served(make_engine, tmp_path, config):
    torch.manual_seed(0)
    network = HDANet(3, config)
    for name, parameter in network.named_parameters():
        if name.endswith(("alpha", "beta", "norm.weight", "norm.bias")):
            torch.nn.init.normal_(parameter)
    checkpoints.save(network, tmp_path / "clean-x3.safetensors")
    pixels = texture(70, 140)
    result = enlarged(make_engine(weights_dir=tmp_path, precision="auto"), pixels, scale=3, tally=(tally := Tally()))
    assert tally.precision == "fp32"
    assert gap(result, untiled(pixels, scale=3, network=network), 6).max() <= 1


@pytest.mark.parametrize(("name", "model", "scale"), [("101085.jpg", "photo", 2), ("3096.jpg", "clean", 4)])
def test_no_seam_shows(make_engine, shared, name, model, scale):
    pixels, tally = np.asarray(Image.open(shared / "benchmarks/B100" / name))[:251, :277], Tally()
    tiled = enlarged(make_engine(tile=128), pixels, model, scale, tally)
    difference = gap(tiled, untiled(pixels, model, scale), 2 * scale)
    assert tally.tiles >= 6
    assert difference.max() <= 4
    assert max(difference.mean((0, 2)).max(), difference.mean((1, 2)).max()) < 0.5


@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from([1, 3]), st.booleans(), st.sampled_from(SCALES))
def test_size_channels_and_depth_are_kept(engine, height, width, channels, deep, scale):
    pixels = texture(height, width, channels=channels) * (np.uint16(257) if deep else np.uint8(1))
    result = enlarged(engine, pixels, scale=scale, tally=(tally := Tally()))
    assert (result.shape, result.dtype) == ((height * scale, width * scale, channels), pixels.dtype)
    shrunk = result.reshape(height, scale, width, scale, channels).mean((1, 3))
    assert np.abs(shrunk - pixels).mean() < 6 * (257 if deep else 1)
    assert tally.done_pixels == height * width


@pytest.mark.parametrize("precision", ["fp32", "int16", "bf16"])
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("colour", [(255, 255, 255), (0, 0, 0), (255, 0, 0), (60, 120, 220)])
def test_flat_colour_beside_detail_is_exact_up_to_the_edge(make_engine, colour, model, precision):
    pixels = np.full((32, 32, 3), colour, np.uint8)
    pixels[12:20, 12:20] = texture(8, 8)
    result = enlarged(make_engine(precision=precision), pixels, model, 4)
    result[4 * 9 : 4 * 23, 4 * 9 : 4 * 23] = colour
    assert (result == colour).all()


@pytest.mark.parametrize("model", MODELS)
def test_grainy_strong_colour_gains_no_frame(engine, model):
    pixels = np.random.default_rng(0).normal((235, 20, 20), 1.5, (64, 64, 3)).round().astype(np.uint8)
    error = enlarged(engine, pixels, model, 4) - np.array([235, 20, 20])
    for edge in (error[0], error[-1], error[:, 0], error[:, -1]):
        assert np.abs(edge.mean(0)).max() < 1
        assert np.abs(edge).max() <= 8


@pytest.mark.parametrize("precision", ["fp32", "int16", "bf16"])
@pytest.mark.parametrize("step", [4, 128, 1000])
def test_a_16_bit_ramp_keeps_its_levels(make_engine, precision, step):
    ramp = np.tile(np.arange(64, dtype=np.uint16) * step, (32, 1))[..., None]
    result = enlarged(make_engine(precision=precision), ramp)
    assert np.array_equal(result[:, 1:-1, 0], np.tile(np.arange(1, 127) * step // 2 - step // 4, (64, 1)))


def test_flat_regions_skip_the_network_and_leave_no_border(make_engine):
    page = Image.new("RGB", (420, 300), "white")
    ImageDraw.Draw(page).text((40, 37), "Invoice 2041", "black", font_size=18)
    page.paste(Image.fromarray(texture(48, 48)), (296, 200))
    pixels, tally = np.asarray(page), Tally()
    result = enlarged(make_engine(), pixels, tally=tally)
    assert tally.skipped_pixels > 0.8 * tally.done_pixels
    assert tally.network_pixels < 0.2 * tally.done_pixels
    difference = gap(result, untiled(pixels), 4)
    assert max(difference.mean((0, 2)).max(), difference.mean((1, 2)).max()) < 0.5
    assert difference.max() <= 8
    assert (result[2 * 64 : 2 * 196] == 255).all()


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_half_precision_differs_by_rounding(make_engine, precision):
    pixels = texture(32, 160)
    difference = gap(enlarged(make_engine(precision=precision), pixels), enlarged(make_engine(), pixels))
    assert 0 < difference.mean() < 0.4
    assert difference.max() <= 4


@pytest.mark.parametrize(("has_avx2", "expected"), [(True, "int16"), (False, "fp32")])
def test_the_kind_of_processor_decides_the_precision_and_the_job_records_it(
    make_engine, monkeypatch, has_avx2, expected
):
    monkeypatch.setattr("hdanet.engine.cpu.processor.INT16_IS_FASTER", has_avx2)
    enlarged(make_engine(precision="auto"), texture(32, 32), tally=(tally := Tally()))
    assert tally.precision == expected


def test_the_engine_leaves_torch_threads_as_it_found_them(make_engine):
    def counts():
        with ThreadPoolExecutor(1) as fresh:
            return torch.get_num_threads(), fresh.submit(torch.get_num_threads).result()

    before = counts()
    enlarged(make_engine(precision="bf16"), texture(64, 64))
    assert counts() == before


PATTERNS = {
    "checkerboard": lambda y, x: (x + y) % 2,
    "stripes": lambda y, x: y % 2,
    "dots": lambda y, x: x * y % 2,
    "dithering": lambda y, x: np.asarray(Image.new("L", x.shape, 90).convert("1"), int),
}
levels = st.tuples(*[st.sampled_from([0, 255]) | st.integers(0, 255)] * 3)


@pytest.mark.parametrize("model", MODELS)
@given(st.sampled_from(list(PATTERNS)), levels, levels, st.sampled_from(SCALES))
@example("checkerboard", (255, 0, 0), (0, 0, 255), 4)
@example("checkerboard", (255, 0, 0), (0, 255, 0), 4)
def test_a_one_pixel_pattern_keeps_its_average_colour(engine, model, pattern, first, second, scale):
    pixels = np.array([first, second], np.uint8)[PATTERNS[pattern](*np.indices((64, 64)))]
    result = enlarged(engine, pixels, model, scale)
    assert np.abs(result.mean((0, 1)) - pixels.mean((0, 1))).max() < 1.5
    small, large = (x.reshape(4, len(x) // 4, 4, -1, 3).mean((1, 3)) for x in (pixels, result))
    assert np.abs(large - small).max() < 4


@pytest.mark.parametrize("model", MODELS)
def test_the_reported_checkerboard_stays_grey(engine, shared, model):
    pixels = np.asarray(Image.open(shared / "reports/checkerboard.jpg").convert("RGB"))
    assert enlarged(engine, pixels, model, 4).mean((0, 1)) == pytest.approx(pixels.mean((0, 1)), abs=1)
