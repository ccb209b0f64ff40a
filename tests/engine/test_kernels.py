"""Each of the CPU's kernels against the plain layer that it stands for. `test_results.py` has them together."""

import os
import subprocess
import sys
from functools import cache

import numba
import numpy as np
import pytest
import torch
import torch.nn.functional as F

from hdanet import checkpoints
from hdanet.engine import finish
from hdanet.engine.cpu import attention, cells, finishing, layers, processor, program, winograd
from hdanet.engine.cpu.simd import LANES, aligned
from hdanet.models import SHIPPED
from tests.engine.samples import enlarged, gap, texture

CHECKPOINT = checkpoints.read(checkpoints.locate("photo", 3))
NETWORK = CHECKPOINT.network().requires_grad_(False)
BLOCKS = [block for group in NETWORK.trunk.groups for block in group.blocks]
TOLERANCE = {np.float32: 2e-4, np.int16: 5e-2}  # the worst element's error, as a share of the result's RMS


@pytest.fixture(params=list(TOLERANCE))
def dtype(request):
    return request.param


@cache
def weights(dtype):
    return program.Weights.of(CHECKPOINT, dtype)


@cache
def callable_from_python(routine):
    return numba.njit(lambda *arguments: routine(*arguments))


def run(routine, *arguments):
    return callable_from_python(routine)(*arguments)


def features(channels, seed=0):
    cell = aligned(cells.SIDE, cells.SIDE, channels)
    cell[:] = np.random.default_rng(seed).normal(0, 0.5, cell.shape)
    return cell


def inside(cell):
    return torch.tensor(cell[1:-1, 1:-1]).permute(2, 0, 1)[None]


def with_halo(layer, cell):
    return layer(torch.tensor(cell).permute(2, 0, 1)[None])[..., 1:-1, 1:-1]


def assert_near(result, expected, dtype):
    errors = (result - expected).abs() / expected.square().mean().sqrt()
    assert errors.max() < TOLERANCE[dtype]
    assert errors.mean() < TOLERANCE[dtype] / 25


def test_the_head():
    image, y = texture(64, 96).astype(np.float32) / 255, features(64)
    expected = NETWORK.shallow(torch.tensor(image).permute(2, 0, 1)[None])
    for top, left in ((0, 0), (32, 32), (32, 64)):
        run(layers.shallow, image, top, left, weights(np.float32).head, y, layers.Scratch.of(np.float32))
        assert_near(inside(y), expected[..., top : top + 32, left : left + 32], np.float32)


def test_the_convolutions(dtype):
    x, hidden, y, scratch = features(64), features(48, 1), features(64, 2), winograd.Scratch.of(dtype)
    run(winograd.convolve, hidden, weights(dtype).convolutions, 3, False, x, y, scratch)
    assert_near(inside(y), inside(x) + with_halo(BLOCKS[1].conv2, hidden), dtype)
    run(winograd.convolve, x, weights(dtype).convolutions, 2, True, x, hidden, scratch)
    assert_near(inside(hidden), F.silu(with_halo(BLOCKS[1].conv1, x)), dtype)


@pytest.mark.parametrize("block", range(len(BLOCKS)))
def test_the_attentions(dtype, block):
    x = features(64)
    expected = BLOCKS[block].attend(inside(x))
    run(attention.attend, x, weights(dtype).attentions, block, attention.Scratch.of(dtype))
    assert_near(inside(x), expected, dtype)


def test_the_skip(dtype):
    deep, source = features(64), features(64, 1)
    expected = NETWORK.trunk.fuse(inside(deep), inside(source))
    run(layers.skip, deep, weights(dtype).skips, 2, source, source, layers.Scratch.of(dtype))
    assert_near(inside(source), expected, dtype)


def test_the_finishing():
    """With drift of every degree, on a picture that has flat, faint and busy parts."""
    pixels, rng = texture(32, 32), np.random.default_rng(0)
    pixels[:12], pixels[12:20] = 40, pixels[12:20] // 32 + 200
    detail = rng.normal(np.linspace(-3, 3, 32), 0.3, (1, 27, 32, 32)).astype(np.float32)
    image = finish.to_image(small := torch.tensor(pixels)[None])
    expected, _ = finish.to_levels(NETWORK.assemble(torch.tensor(detail), image), image, small, SHIPPED["photo"])

    cell, subpixels = aligned(cells.SIDE, cells.SIDE, 3 * LANES), finishing.Subpixels.of(3)
    cell[1:-1, 1:-1] = finishing.by_colour(detail[0], 3).transpose(1, 2, 0)
    batch = program.Batch.of(pixels[None], np.zeros((1, 1, 1), bool), result := np.zeros((1, 96, 96, 3), np.uint8))
    shared = batch.images[0], 0, 0, subpixels, cell, batch.means[0]
    assert run(finishing.assemble, *shared)
    run(finishing.finish, *shared, batch.levels, 0, finishing.Scratch.of())
    difference = gap(result[0], expected[0].permute(1, 2, 0).numpy())
    assert difference.max() <= 1
    assert difference.mean() < 0.001


@pytest.mark.skipif(processor.block(4) == (4, 1), reason="without AVX-512, every other test runs the code for AVX2")
def test_code_for_avx2_gives_the_same_picture(make_engine, tmp_path):
    script = f"""
import numpy as np
from hdanet.engine import Engine
from hdanet.engine.cpu import processor
assert processor.block(4) == processor.block(1)
engine, pixels = Engine(), np.load({str(tmp_path / "small.npy")!r})
np.save({str(tmp_path / "large.npy")!r}, np.concatenate(list(engine.enlarge(pixels, "clean", 2))))
"""
    np.save(tmp_path / "small.npy", pixels := texture(64, 96))
    target = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma", "HDANET_DEVICE": "cpu"}
    subprocess.run([sys.executable, "-c", script], env=os.environ | target, check=True)
    assert gap(np.load(tmp_path / "large.npy"), enlarged(make_engine(precision="int16"), pixels)).max() <= 1
