"""Smooth cells leave the network after its first two convolutions."""

import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image

from hdanet import checkpoints
from hdanet.engine import finish
from hdanet.models import SHIPPED
from hdanet.smoothness import CELL, FADE, roughness
from hdanet.tally import Tally
from hdanet.types import DENOISERS, MODELS, SCALES
from tests.engine.samples import enlarged, gap, texture


def sky(height, width, grain=0.6):
    ramp = np.linspace((70, 120, 200), (190, 205, 235), height)[:, None].repeat(width, 1)
    return np.random.default_rng(0).normal(ramp, grain).round().astype(np.uint8)


def landscape(model="photo"):
    pixels = sky(128, 160, grain=0.1 if model in DENOISERS else 0.6)
    pixels[108:], pixels[44:52, 140:148] = texture(20, 160), 0
    return pixels


@torch.inference_mode()
def by_cells(pixels, model, scale):
    """The early exit in torch's own layers, as a GPU could run it: the cells that stay are gathered into one batch."""
    network, small = checkpoints.load(checkpoints.locate(model, scale)), torch.from_numpy(pixels)[None]
    gone = torch.from_numpy(roughness(pixels) < network.exit.limit.item())
    gone_pixels = gone.repeat_interleave(CELL, 0).repeat_interleave(CELL, 1)
    corners = (~gone).nonzero() * CELL
    y, x = corners[:, 0, None, None] + torch.arange(CELL)[:, None], corners[:, 1, None, None] + torch.arange(CELL)

    def scattered(cells, onto):
        onto[0, :, y, x] = cells.transpose(0, 1)
        return onto

    def convolved(layer, cells):
        whole = F.pad(scattered(cells, torch.zeros(1, cells.shape[1], *pixels.shape[:2])), (1,) * 4)
        rows, columns = y[:, :1] + torch.arange(CELL + 2)[:, None], x[..., :1] + torch.arange(CELL + 2)
        lacking = F.pad(gone_pixels, (1,) * 4)[rows, columns][:, None]
        halos = torch.where(lacking, F.pad(cells, (1,) * 4, "replicate"), whole[0, :, rows, columns].transpose(0, 1))
        return F.conv2d(halos, layer.weight, layer.bias)

    shallow = network.shallow(image := finish.to_image(small))
    early = network.exit(features := network.early_features(shallow))
    first, cells = (whole[0, :, y, x].transpose(0, 1) for whole in (shallow, features - shallow))
    source = first
    for group in network.trunk.groups:
        for block in group.blocks:
            if block is not network.trunk.groups[0].blocks[0]:
                cells = cells + convolved(block.conv2, F.silu(convolved(block.conv1, cells)))
            cells = block.attend(cells)
        source = cells = group.fuse(cells, source)
    deep = scattered(convolved(network.tail, network.trunk.fuse(cells, first)), early.clone())
    near = [F.max_pool2d(gone_pixels[None].float(), 2 * reach + 1, 1, reach) for reach in range(1, FADE + 1)]
    share = ((sum(near) - near[-1] / 2) / FADE).clamp(0, 1)
    levels, _ = finish.to_levels(network.assemble(deep.lerp(early, share), image), image, small, SHIPPED[model])
    return levels[0].permute(1, 2, 0).numpy()


@pytest.mark.parametrize(("model", "scale"), [("clean", 2), ("photo", 3), ("restore", 4)])
def test_the_kernels_follow_the_definition(make_engine, model, scale):
    result = enlarged(make_engine(precision="auto"), landscape(model), model, scale, tally := Tally())
    difference = gap(result, by_cells(landscape(model), model, scale))
    assert tally.skipped_pixels == 14 * CELL * CELL
    assert difference.max() <= 1
    assert difference.mean() < 0.02


def largest_step(large, axis, side):
    """In levels, beyond the slope on either side, and as a mean along one side of a cell."""
    slopes = np.diff(large.swapaxes(0, axis), axis=0)
    steps = slopes[side - 1 :: side] - (slopes[side - 2 :: side][:-1] + slopes[side::side]) / 2
    return np.abs(steps.reshape(len(steps), -1, side, 3).mean(2))[:, : 3 if axis else None].max()


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize(("model", "strength"), [*((model, None) for model in MODELS), ("restore", 0.5)])
def test_no_cell_border_shows(make_engine, model, strength, scale):
    """A border would be a step in the sky along a line of the grid, larger than any of the whole network's."""
    pixels, tally = landscape(model), Tally()
    early, whole = (
        np.concatenate(
            list(make_engine(precision=precision).enlarge(pixels * np.uint16(257), model, scale, tally, strength))
        )
        / 257
        for precision in ("auto", "fp32")
    )
    assert tally.skipped_pixels > 0
    for axis in (0, 1):
        assert largest_step(early, axis, CELL * scale) < largest_step(whole, axis, CELL * scale) + 0.25
    assert np.abs(early - whole)[2 * scale : -2 * scale, 2 * scale : -2 * scale].max() < 8


@pytest.mark.parametrize("model", MODELS)
def test_a_photograph_changes_little_anywhere(make_engine, shared, model):
    pixels, tally = np.asarray(Image.open(shared / "benchmarks/B100/3096.jpg")), Tally()
    difference = gap(
        enlarged(make_engine(precision="auto"), pixels, model, 4, tally), enlarged(make_engine(), pixels, model, 4)
    )
    # Its sky has grain, which a denoiser must remove.
    assert tally.skipped_pixels == 0 if model in DENOISERS else tally.skipped_pixels > 0.1 * tally.done_pixels
    assert difference.mean() < 0.5
    assert difference.max() <= 16


def test_one_star_keeps_its_cell_in_the_network():
    night = np.full((96, 96, 3), 10, np.uint8)
    night[48, 48] = 60
    assert (roughness(night) > 4).tolist() == [[False] * 3, [False, True, False], [False] * 3]


def test_fp32_is_the_whole_network(make_engine):
    enlarged(make_engine(precision="fp32"), landscape(), tally=(tally := Tally()))
    assert tally.skipped_pixels == 0


def test_a_checkpoint_of_version_1_runs_whole(make_engine, shared, tmp_path):
    shutil.copy(shared / "weights/clean-x2.safetensors", tmp_path)
    result = enlarged(make_engine(precision="auto", weights_dir=tmp_path), landscape(), tally=(tally := Tally()))
    assert tally.skipped_pixels == 0
    assert gap(result, enlarged(make_engine(), landscape())).max() <= 1


def test_cells_in_two_tiles_are_counted_once(make_engine):
    enlarged(make_engine(precision="auto", tile=96), sky(150, 210), tally=(tally := Tally()))
    assert tally.tiles > 4
    assert tally.skipped_pixels == tally.done_pixels == 150 * 210


@pytest.mark.parametrize("strength", [0.5, 1])
def test_restore_cleans_a_skys_faint_grain_as_the_whole_network_does(make_engine, shared, strength):
    sky = np.asarray(Image.open(shared / "real/realsr/large/Canon_028_LR4.png").convert("RGB"))[64:160, 64:160]
    default, whole = (
        np.concatenate(list(make_engine(precision=precision).enlarge(sky, "restore", 2, strength=strength)))
        for precision in ("auto", "fp32")
    )
    assert roughness(sky).max() < 2
    assert gap(default, whole).mean() < 0.1
