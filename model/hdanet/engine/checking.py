"""Proves an engine on its own device, against the plain network in fp32 on the CPU. It needs no data set."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import torch

from hdanet import checkpoints
from hdanet.engine import tiling
from hdanet.engine.backend import Backend, Enlarged, Network
from hdanet.engine.engine import Engine
from hdanet.engine.plain import PlainBackend
from hdanet.errors import DeviceLost, UnusableGpu
from hdanet.machine import usable_cores
from hdanet.models import Variant
from hdanet.samples import peak
from hdanet.tally import Tally
from hdanet.types import MODELS, SCALES, Pixels

THREADS = 16
SAMPLES = ((45, 70, 3, "uint8"), (64, 64, 1, "uint8"), (90, 33, 3, "uint16"), (20, 50, 1, "uint16"))
# In 8-bit levels: the worst pixel and the mean. A sound H100 reaches 4.4 and 0.13 in fp16, by rounding alone.
TOLERANCE = {"fp32": (2, 0.1), "int16": (3, 0.15), "fp16": (8, 0.3), "bf16": (16, 1.2)}


class Wrong(Exception):
    """The engine has failed a step."""


class Finding(NamedTuple):
    step: str
    passed: bool
    detail: str


def check(engine: Engine) -> Iterator[Finding]:
    """A step that fails does not stop the next."""
    steps: dict[str, Callable[[Engine], str]] = {
        "results": compare,
        "lack of memory": _starve,
        "overflow": _overflow,
        "speed": _time,
    }
    for name, step in steps.items():
        try:
            yield Finding(name, True, step(engine))
        except DeviceLost:
            raise
        except Exception as error:
            yield Finding(name, False, str(error) if isinstance(error, Wrong) else repr(error))


def vouch_for(engine: Engine) -> None:
    """So that a wrong result from a GPU never reaches a user."""
    try:
        compare(engine)
    except Wrong as error:
        raise UnusableGpu(
            f"The GPU gives wrong results: {error}. Try HDANET_COMPILE=false, then HDANET_PRECISION=fp32; "
            "`hdanet check` tells whether that helps."
        ) from None


def pattern(height: int, width: int, channels: int = 3, dtype: str = "uint8") -> Pixels:
    """Waves that cross: busy everywhere, so that no cell leaves early, and about as smooth as a photograph."""
    rng, (y, x) = np.random.default_rng(height * width), np.indices((height, width, 1), np.float32)[:2]
    waves = sum(np.sin(a * y + b * x + rng.uniform(0, 7, channels)) for a, b in rng.uniform(-1.5, 1.5, (6, 2)))
    pixels: Pixels = ((0.5 + np.tanh(waves / 3) * 0.45) * np.iinfo(dtype).max).astype(dtype)
    return pixels


def compare(engine: Engine) -> str:
    """Every shipped checkpoint, in both depths, grey and colour, with all shapes in the engine at once."""
    cases = [(Variant(model, scale), pattern(*sample)) for model, scale, sample in product(MODELS, SCALES, SAMPLES)]
    with ThreadPoolExecutor(THREADS) as pool:
        results = list(pool.map(lambda case: _enlarged(engine, *case), cases))
    worst = max(_judge(engine, *case, result) for case, result in zip(cases, results, strict=True))
    return f"{len(cases)} pictures from {THREADS} threads are within {worst:.2g}/255 of the exact network"


def _enlarged(engine: Engine, variant: Variant, pixels: Pixels, tally: Tally | None = None) -> Pixels:
    return np.concatenate(list(engine.enlarge(pixels, variant.model, variant.scale, tally)))


def _expected(engine: Engine, variant: Variant, pixels: Pixels) -> Pixels:
    """Of a picture that is one tile."""
    plain, spec = PlainBackend(usable_cores()), engine.catalogue.find(variant.model)
    network = Network(spec, variant.scale, "fp32", plain.prepare(engine.catalogue.load(variant), "fp32"))
    (band,) = tiling.plan(pixels, spec, engine.settings.tile**2, few_shapes=engine.runner.few_shapes)
    (large,) = plain.forward(network, [tile.cut(pixels) for tile in band.tiles])
    return large.pixels[: len(pixels) * variant.scale, : pixels.shape[1] * variant.scale]


def _judge(engine: Engine, variant: Variant, pixels: Pixels, result: Pixels) -> float:
    """Gives the worst pixel's error."""
    errors = np.abs(result.astype(float) - _expected(engine, variant, pixels)) * 255 / peak(pixels)
    worst, mean = TOLERANCE[engine.runner.precision]
    if errors.max() > worst or errors.mean() > mean:
        raise Wrong(
            f"{variant.model} ×{variant.scale} in {engine.runner.precision} is off by up to {errors.max():.3g} levels, "
            f"and by {errors.mean():.2g} on average, on a {8 * pixels.itemsize}-bit picture"
        )
    return float(errors.max())


def _starve(engine: Engine) -> str:
    """The device's own allocator refuses each batch that is larger than the smallest tile."""
    variant, pixels, refusals = Variant("clean", 2), pattern(96, 288), 0
    settings = engine.settings.model_copy(update={"tile": 192, "batch_megapixels": None})
    with closing(Engine(settings)) as starved:
        expected, forward = _enlarged(starved, variant, pixels), starved.runner.forward

        def short_of_memory(backend: Backend, network: Network, tiles: Sequence[Pixels]) -> list[Enlarged]:
            nonlocal refusals
            if sum(tile[..., 0].size for tile in tiles) > network.spec.smallest_tile:
                refusals += 1
                torch.empty(2**60, dtype=torch.uint8, device=starved.runner.gpu)
            return forward(backend, network, tiles)

        starved.runner.forward = short_of_memory  # type: ignore[method-assign]
        gap = np.abs(_enlarged(starved, variant, pixels).astype(int) - expected).mean()
    if not refusals or gap > 1:
        raise Wrong(f"after {refusals} refusals, the result is off by {gap:.2g} levels on average")
    return f"with memory refused on purpose, smaller tiles gave the picture within {gap:.2g}/255 on average"


def _overflow(engine: Engine) -> str:
    """With a checkpoint whose features do not fit in fp16."""
    variant, pixels, tally = Variant("clean", 2), pattern(32, 32), Tally()
    loud = checkpoints.read(checkpoints.locate(variant.model, variant.scale))
    loud.tensors["trunk.fuse.weight"] *= 1e5
    loud.tensors["tail.weight"] /= 1e5
    with TemporaryDirectory() as folder:
        checkpoints.save(loud.network(), Path(folder, checkpoints.file_name(variant.model, variant.scale)))
        settings = engine.settings.model_copy(update={"precision": "fp16", "weights_dir": Path(folder)})
        with closing(Engine(settings)) as half:
            worst = _judge(half, variant, pixels, _enlarged(half, variant, pixels, tally))
    if tally.precision != "fp32":
        raise Wrong("an overflow in fp16 went unnoticed")
    return f"a tile that was made to overflow fp16 was run again in fp32, and is within {worst:.2g}/255"


def _time(engine: Engine) -> str:
    height, width = (1080, 1920) if engine.runner.gpu and engine.runner.gpu.type == "cuda" else (480, 640)
    pixels = pattern(height, width)
    times: list[float] = []
    while len(times) < 4 and sum(times) < 5:
        start = time.perf_counter()
        for _ in engine.enlarge(pixels, "photo", 4):
            pass
        times.append(time.perf_counter() - start)
    return f"{height * width / 1e6 / min(times):.3g} input MP/s at ×4, on {width}×{height} with detail everywhere"
