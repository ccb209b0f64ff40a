"""`restore` at less than its full strength."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from PIL import Image

from hdanet import checkpoints, scoring
from hdanet.checkpoints import Config
from hdanet.network import HDANet
from hdanet.types import SCALES
from tests.engine.samples import gap, texture


def restored(engine, pixels, scale, strength, model="restore"):
    return np.concatenate(list(engine.enlarge(pixels, model, scale, strength=strength)))


@pytest.mark.parametrize("scale", SCALES)
def test_strength_leads_steadily_from_photo_to_restore(make_engine, shared, scale):
    original = np.asarray(Image.open(shared / "benchmarks/B100/3096.jpg"))[96:240, 120:360]
    small = scoring.degrade(original, scale)
    noisy = (small + np.random.default_rng(0).normal(0, 12, (*small.shape[:2], 1))).clip(0, 255).astype(np.uint8)
    engine = make_engine()
    results = [restored(engine, noisy, scale, strength) for strength in (0, 0.25, 0.5, 0.75, 1)]
    assert np.array_equal(results[0], restored(engine, noisy, scale, None, "photo"))
    assert np.array_equal(results[-1], restored(engine, noisy, scale, None))
    assert all(gap(a, original).mean() > gap(b, original).mean() for a, b in pairwise(results[::2]))


@pytest.mark.parametrize("scale", SCALES)
def test_no_strength_is_worse_than_both_ends(make_engine, shared, scale):
    original, engine = np.asarray(Image.open(shared / "benchmarks/B100/101085.jpg"))[:144, :240], make_engine()
    small = scoring.degrade(original, scale, 75)
    photo, half, whole = (scoring.compare(restored(engine, small, scale, s), original, scale).psnr for s in (0, 0.5, 1))
    assert half > min(photo, whole) - 0.02


@pytest.mark.parametrize("config", [Config(), Config(groups=1)])
def test_unrelated_weights_blend_their_results(make_engine, tmp_path, config):
    repeater = HDANet(2, config)
    for parameter in repeater.tail.parameters():
        torch.nn.init.zeros_(parameter)
    checkpoints.save(repeater, tmp_path / "restore-x2.safetensors")
    engine, pixels = make_engine(weights_dir=tmp_path), texture(40, 40, channels=1)
    photo, half, whole = (restored(engine, pixels, 2, strength) for strength in (0, 0.5, 1))
    assert gap(half, (photo.astype(int) + whole) // 2).mean() < 1 < gap(photo, whole).mean() / 4


@pytest.mark.parametrize("scale", [2, 3])
@pytest.mark.parametrize("model", ["restore", "graphics"])
def test_the_smaller_scales_are_averages_of_the_largest(model, scale):
    made = checkpoints.read(checkpoints.locate(model, 4)).with_scale(scale).network()
    torch.testing.assert_close(made.state_dict(), checkpoints.load(checkpoints.locate(model, scale)).state_dict())
