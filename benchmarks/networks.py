"""The engine: beside the plain network, the rivals and the hardware's limit, and what it costs in quality."""

from functools import partial

import numpy as np
import torch
from PIL import Image

from benchmarks import plain
from benchmarks.inputs import FULL_HD, THUMBNAIL, TWELVE_MEGAPIXELS, VGA
from benchmarks.measure import heading, megapixels, name, race, row, timed
from hdanet import scoring
from hdanet.engine import tiling
from hdanet.engine.cpu.backend import has_bf16
from hdanet.library import shared_engine
from hdanet.models import SHIPPED
from hdanet.network import HDABlock
from hdanet.tally import Tally

HALF = torch.float16 if plain.DEVICE == "cuda" else torch.bfloat16 if has_bf16() else None


def run_engine(pixels, scale, tally=None):
    for _ in shared_engine().enlarge(pixels, "photo", scale, tally):
        pass


def engine(inputs):
    """The engine against the same network in eager fp32 on the whole image."""
    print(f"\nLoading and warming the shipped checkpoints: {timed(shared_engine().warm):.1f} s")
    heading("Engine", "Input", "Scale", "Engine, MP/s", "Eager fp32, MP/s", "Ratio", "Overlap and padding")
    cases = [(size, scale) for size in (THUMBNAIL, VGA) for scale in (2, 4)]
    for size, scale in cases + [(size, 4) for size in (*inputs.random_sizes(3), FULL_HD)]:
        pixels, tally = np.asarray(inputs.photograph(size)), Tally()
        eager = partial(plain.enlarge, plain.network("photo", scale), pixels, scale)
        ours, theirs = race({"ours": partial(run_engine, pixels, scale, tally), "eager": eager}).values()
        waste = 1 - (tally.done_pixels - tally.skipped_pixels) / tally.network_pixels
        speeds = megapixels(size) / ours, megapixels(size) / theirs
        row(name(size), f"×{scale}", *speeds, f"{theirs / ours:.2f}×", f"{waste:.0%}")


def rivals(inputs):
    """The engine against other networks, as they ship (fp32) and tuned (channels-last, half precision if native)."""
    from benchmarks.rivals import RIVALS

    heading("Rivals, ×4", "Network", "Input", "As it ships, MP/s", "Engine is", "Tuned, MP/s", "Engine is")
    tuned = HALF or torch.float32
    for label, build in RIVALS.items():
        modules = [
            build(4).eval().to(plain.DEVICE),
            build(4).eval().to(plain.DEVICE, memory_format=torch.channels_last),
        ]
        for size in (THUMBNAIL, VGA):
            pixels = np.asarray(inputs.photograph(size))
            contenders = {
                "ours": partial(run_engine, pixels, 4),
                "ships": partial(plain.enlarge, modules[0], pixels, 4, 8, layout=torch.contiguous_format),
                "tuned": partial(
                    torch.autocast(plain.DEVICE, tuned, bool(HALF))(plain.enlarge), modules[1], pixels, 4, 8
                ),
            }
            ours, *theirs = race(contenders, 3).values()
            row(label, name(size), *(cell for t in theirs for cell in (megapixels(size) / t, f"{t / ours:.2f}×")))
    if HALF:
        pixels = np.asarray(inputs.photograph(VGA))
        eager = partial(plain.enlarge, plain.network("photo", 4, HALF), pixels, 4)
        ours, theirs = race({"ours": partial(run_engine, pixels, 4), "eager": eager}).values()
        row("HDANet, eager", name(VGA), "", "", megapixels(VGA) / theirs, f"{theirs / ours:.2f}×")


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
    dtype = torch.float32 if precision == "fp32" else HALF
    side = 8192 if plain.DEVICE == "cuda" else 2048
    matrix, block = torch.randn(side, side).to(plain.DEVICE, dtype), torch.ones(2, 2**26, device=plain.DEVICE)
    pixels = np.asarray(inputs.photograph(VGA))
    contenders = {
        "ours": partial(run_engine, pixels, 4),
        "product": lambda: float((matrix @ matrix)[0, 0]),
        "copy": lambda: float(block[0].copy_(block[1])[0]),
    }
    ours, product, copy = race(contenders).values()
    rate, bandwidth, speed = side**3 / product, block.nbytes / copy, megapixels(VGA) / ours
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


def quality(inputs):
    """PSNR through the engine, less that of the whole image in eager fp32."""
    heading("Quality, ×4", "Set", "Engine, dB", "Eager fp32, dB", "Difference")
    for folder in (inputs.photos[0].parents[1] / label for label in ("Set14", "B100")):
        scores = []
        for path in sorted(folder.iterdir()):
            with Image.open(path) as image:
                large = np.asarray(image.convert("RGB"))[: image.height // 4 * 4, : image.width // 4 * 4]
            small = scoring.degrade(large, 4)
            ours = np.concatenate(list(shared_engine().enlarge(small, "clean", 4)))
            eager = plain.enlarge(plain.network("clean", 4), small, 4)
            scores.append([scoring.compare(result, large, 4).psnr for result in (ours, eager)])
        ours, eager = np.mean(scores, 0)
        row(folder.name, f"{ours:.3f}", f"{eager:.3f}", f"{ours - eager:+.4f}")
