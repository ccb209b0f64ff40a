"""What must stay exact although a network has touched it."""

import numpy as np
import pytest
from PIL import Image

from hdanet.engine import Engine
from hdanet.settings import EngineSettings
from tests.images.support import FORMATS, encode, noise, opened, pixels_of, scene

both_models = pytest.mark.parametrize("model", ["clean", "photo"])


@both_models
@pytest.mark.parametrize("scale", [2, 3, 4])
@pytest.mark.parametrize("colour", [(255, 255, 255), (0, 0, 0), (230, 20, 40)])
def test_flat_colour_is_exact_up_to_the_edge(enlarged, engine, model, scale, colour):
    result = enlarged(encode(Image.new("RGB", (21, 13), colour), "png"), engine=engine, model=model, scale=scale)
    assert np.array_equal(pixels_of(result), np.broadcast_to(colour, (13 * scale, 21 * scale, 3)))


@both_models
@pytest.mark.parametrize("paper", [0, 255])
@pytest.mark.parametrize("target", FORMATS)
def test_paper_stays_exact_beside_a_picture(enlarged, engine, model, paper, target):
    page = Image.new("RGB", (88, 24), (paper,) * 3)
    page.paste(scene(24, 24))
    result = opened(enlarged(encode(page, "png"), target, engine=engine, model=model)).convert("RGB")
    assert (np.asarray(result)[:, 112:] == paper).all()


@both_models
@pytest.mark.parametrize("channels", [1, 3])
def test_grey_gains_no_colour(enlarged, engine, model, channels):
    result = pixels_of(enlarged(encode(noise(20, 20, 1).repeat(channels, 2), "png"), engine=engine, model=model))
    assert result.shape[2] == channels
    assert (result == result[..., :1]).all()


@both_models
@pytest.mark.parametrize("precision", ["fp32", "int16", "bf16"])
def test_a_dark_16_bit_ramp_keeps_its_levels(enlarged, model, precision):
    ramp = np.tile(np.arange(0, 960, 8, dtype=np.uint16), (8, 1))  # Under four levels of 8 bits
    engine = Engine(EngineSettings(precision=precision))
    result = pixels_of(enlarged(encode(ramp, "png"), engine=engine, model=model))
    engine.close()
    shrunk = result[..., 0].reshape(8, 2, 120, 2).mean((1, 3))
    assert len(np.unique(result)) >= 120
    assert np.abs(shrunk - ramp).max() < 32


@pytest.mark.parametrize("size", [(1, 1), (1, 300), (33, 5)])
def test_odd_sizes(enlarged, engine, size):
    result = enlarged(encode(noise(*size, 4), "png"), engine=engine, scale=3)
    assert pixels_of(result).shape == (3 * size[0], 3 * size[1], 4)
