"""The engine: beside the plain network and the hardware's limit, and what tiling costs."""

from functools import partial

import numpy as np
import torch

from benchmarks import plain
from benchmarks.inputs import FULL_HD, THUMBNAIL, TWELVE_MEGAPIXELS, VGA
from benchmarks.measure import heading, megapixels, name, race, row, timed
from hdanet.engine import tiling
from hdanet.engine.modules import DTYPES
from hdanet.library import shared_engine
from hdanet.models import SHIPPED
from hdanet.network import HDABlock
from hdanet.tally import Tally


def run_engine(pixels, scale, tally=None):
    for _ in shared_engine().enlarge(pixels, "photo", scale, tally):
        pass


def engine(inputs):
    """The engine against the same network in eager fp32 on the whole image."""
    print(f"\nLoading and warming the shipped checkpoints: {timed(shared_engine().warm):.1f} s")
    heading("Engine", "Input", "Scale", "Engine, MP/s", "Eager fp32, MP/s", "Ratio", "Overlap and padding", "Skipped")
    cases = [(size, scale) for size in (THUMBNAIL, VGA) for scale in (2, 4)]
    for size, scale in cases + [(size, 4) for size in (*inputs.random_sizes(3), FULL_HD)]:
        pixels, tally = np.asarray(inputs.photograph(size)), Tally()
        eager = partial(plain.enlarge, plain.network("photo", scale), pixels, scale)
        ours, theirs = race({"ours": partial(run_engine, pixels, scale, tally), "eager": eager}).values()
        waste = 1 - tally.done_pixels / tally.network_pixels
        speeds = megapixels(size) / ours, megapixels(size) / theirs
        row(
            name(size),
            f"×{scale}",
            *speeds,
            f"{theirs / ours:.2f}×",
            f"{waste:.0%}",
            f"{tally.skipped_pixels / tally.done_pixels:.0%}",
        )


def multiply_adds(network, winograd):
    """For one input pixel."""
    total = 0
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d | torch.nn.Linear):
            cheaper = winograd and layer.weight.shape[2:] == (3, 3) and layer is not network.head
            total += layer.weight.numel() / (4 if cheaper else 1)
        elif isinstance(layer, HDABlock):
            total += 2 * network.config.attention * (layer.window[0] * layer.window[1] + network.config.attention)
    return total


def floor(inputs):
    """What the machine's matrix rate and memory bandwidth allow."""
    precision, network = shared_engine().runner.precision, plain.network("photo", 4)
    dtype = DTYPES.get(precision, torch.float32)
    side = 8192 if plain.DEVICE == "cuda" else 2048
    matrix, block = torch.randn(side, side).to(plain.DEVICE, dtype), torch.ones(2, 2**26, device=plain.DEVICE)
    pixels = np.random.default_rng(0).integers(0, 256, (VGA[1], VGA[0], 3), np.uint8)  # so that no cell leaves early
    contenders = {
        "ours": partial(run_engine, pixels, 4),
        "product": lambda: float((matrix @ matrix)[0, 0]),
        "copy": lambda: float(block[0].copy_(block[1])[0]),
    }
    ours, product, copy = race(contenders).values()
    rate, bandwidth, speed = side**3 / product, block.nbytes / copy, megapixels(VGA) / ours
    rate *= 2 if precision == "int16" else 1  # torch has no such product; a vector holds twice as many as of fp32
    heading(f"The floor, ×4, {precision}", "Limit", "Machine", "For each input pixel", "Allows, MP/s", "Engine reaches")
    for label, winograd in (
        ("Matrix products, as the network is written", False),
        ("With Winograd's convolution", True),
    ):
        work = multiply_adds(network, winograd)
        allows = rate / work / 1e6
        row(label, f"{rate / 1e9:.0f} G multiply-adds/s", f"{work / 1e3:.0f} k", allows, f"{speed / allows:.0%}")
    layers = sum(isinstance(layer, HDABlock) for layer in network.modules()) + network.config.groups + 2
    traffic = 2 * layers * network.config.channels * dtype.itemsize
    allows = bandwidth / traffic / 1e6
    row(
        "Each layer's features read and written once",
        f"{bandwidth / 1e9:.0f} GB/s",
        f"{traffic} B",
        allows,
        f"{speed / allows:.0%}",
    )


def waste(inputs):
    """Overlap and padding over many sizes, beside the best cut into squares of 64, 128, 256 or 512."""

    def planned(size):
        stripes = np.broadcast_to(np.arange(size[0], dtype=np.uint8)[:, None], (size[1], size[0], 1))
        return sum(
            tile.area
            for band in tiling.plan(stripes, SHIPPED["photo"], shared_engine().settings.tile ** 2)
            for tile in band.tiles
        )

    def squares(size):
        return min(np.prod([-(-(n - 32) // (side - 32)) * side for n in size]) for side in (64, 128, 256, 512))

    heading("Overlap and padding", "Input", "Engine", "Four fixed squares")
    rng = np.random.default_rng(inputs.seed)
    drawn = [(int(rng.integers(640, 4000)), int(rng.integers(480, 3000))) for _ in range(200)]
    groups = {name(size): [size] for size in (VGA, FULL_HD, TWELVE_MEGAPIXELS)} | {"Worst of 200 in between": drawn}
    for label, sizes in groups.items():
        row(label, *(f"{max(1 - w * h / cut((w, h)) for w, h in sizes):.1%}" for cut in (planned, squares)))
