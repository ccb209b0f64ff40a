"""How fast the host can feed a GPU: whole jobs, with a stand-in for the network that takes no time."""

import os
import subprocess
import sys
from functools import cache, partial
from pathlib import Path
from statistics import median

import numpy as np
from PIL import Image

from benchmarks.measure import heading, row, timed


def host(inputs):
    """One 1920×1080 job at ×4 with an instant network, by the number of cores."""
    cores = sorted(os.sched_getaffinity(0))
    counts = sorted({min(count, len(cores)) for count in (1, 2, 4, 8, 16)})
    heading("The host's side, 1920×1080, ×4: input MP/s, and to one core", "Format", *(f"{n} cores" for n in counts))
    inputs.photograph((640, 640)).resize((2560, 2560), Image.Resampling.LANCZOS).save(
        large := inputs.folder / "tile.bmp"
    )
    for suffix in ("jpg", "png", "tiff"):
        words = [sys.executable, "-m", __name__, inputs.file((1920, 1080), suffix), large]
        speeds = [
            float(subprocess.check_output(["taskset", "-c", ",".join(map(str, cores[:n])), *words])) for n in counts
        ]
        row(suffix, *(f"{speed:.3g} ({speed / speeds[0]:.2f}×)" for speed in speeds))


def _speed(source, large):
    from hdanet import images, pipeline
    from hdanet.engine import Engine
    from hdanet.engine.backend import Enlarged
    from hdanet.options import Options
    from hdanet.settings import EngineSettings, Limits
    from hdanet.tally import Tally

    result = cache(lambda height, width: np.tile(large, (2, 2, 1))[: 4 * height, : 4 * width].copy())
    engine = Engine(EngineSettings(device="cpu", batch_megapixels=1))
    engine.runner.few_shapes = True
    engine.runner.forward = lambda _, __, tiles: [Enlarged(result(*tile.shape[:2]), "fp16") for tile in tiles]
    plan = images.plan(images.probe(source), Options(), Limits())

    def seconds():
        taken = timed(partial(pipeline.upscale_file, source, target, plan, engine, Tally()))
        target.unlink()  # a real job has no earlier result to truncate
        return taken

    target = source.with_stem("result")
    return plan.header.pixels / 1e6 / median([seconds() for _ in range(26)][1:])


if __name__ == "__main__":
    print(_speed(Path(sys.argv[1]), np.asarray(Image.open(sys.argv[2]))))
