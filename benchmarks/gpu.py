"""What is needed to tune a GPU, in under eight minutes and with no data set. Every step runs on a CPU too.

`python -m benchmarks.gpu --no-service` needs only torch, NumPy, safetensors, psutil and pydantic-settings.
"""

import argparse
import importlib.util
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import torch

from benchmarks.measure import heading, load, megapixels, name, percentile, race, row, timed
from hdanet.engine import Engine
from hdanet.engine.checking import pattern
from hdanet.settings import EngineSettings
from hdanet.tally import Tally


def run(engine, pixels, tally=None):
    for _ in engine.enlarge(pixels, "photo", 4, tally):
        pass


def started(**settings):
    return closing(Engine(EngineSettings.load(**settings)))


class Steps:
    def __init__(self, engine, short):
        self.engine, self.short = engine, short
        self.size = (160, 128) if short else (1920, 1080) if engine.runner.gpu else (640, 480)
        self.pixels, self.seconds = pattern(*self.size[::-1]), 0.01 if short else 2

    def speed(self, engine):
        run(engine, self.pixels)
        return megapixels(self.size) / race({"it": partial(run, engine, self.pixels)}, self.seconds)["it"]

    def unseen_sizes(self):
        """A first run pays for each new shape's plans, and all other jobs would stall meanwhile."""
        rng, count = np.random.default_rng(0), 3 if self.short else 40
        pictures = [pattern(*(int(side * rng.uniform(0.2, 1.3)) for side in self.size[::-1])) for _ in range(count)]
        first, again = (np.array([timed(partial(run, self.engine, p)) for p in pictures]) for _ in range(2))
        total = sum(pixels[..., 0].size for pixels in pictures) / 1e6
        heading("Unseen sizes", "Pictures", "First time, MP/s", "Again, MP/s", "Ratio", "Longest stall, ms")
        row(count, total / first.sum(), total / again.sum(), again.sum() / first.sum(), (first - again).max() * 1e3)

    def sweeps(self):
        heading(f"Tiles and batches, eager, {name(self.size)}", "Setting", "MP/s", "To the default")
        tiles, batches = ((128,), (0.02,)) if self.short else ((256, 384, 512, 1024), (0.25, 0.5, 2, 4))
        default = None
        for settings in ({}, *({"tile": n} for n in tiles), *({"batch_megapixels": n} for n in batches)):
            with started(**settings) as engine:
                speed = self.speed(engine)
            default = default or speed
            row(", ".join(f"{key}={value}" for key, value in settings.items()) or "default", speed, speed / default)

    def compiling(self):
        heading(
            "Eager against compiled", "Attention after warming", "Warming, s", "Eager, MP/s", "Warmed, MP/s", "Ratio"
        )
        eager, warming = self.speed(self.engine), timed(self.engine.warm)
        warmed = self.speed(self.engine)
        row(self.engine.runner.backend.describe()["attention"], warming, eager, warmed, warmed / eager)

    def profile(self):
        """The profiler counts kernels and copies alone, so the rest of `gpu_seconds` is the host's launching."""
        tally, start = Tally(), time.perf_counter()
        with torch.profiler.profile(acc_events=True) as profiler:
            run(self.engine, self.pixels, tally)
            wall = time.perf_counter() - start
        kernels = [event for event in profiler.key_averages() if event.device_type.name == "CUDA"]
        heading("Where the time goes", "What", "ms")
        row("The whole picture", wall * 1e3)
        row("`gpu_seconds`", tally.gpu_seconds * 1e3)
        row("The profiler's kernels and copies", sum(event.device_time_total for event in kernels) / 1e3)
        for event in sorted(kernels, key=lambda event: -event.device_time_total)[:12]:
            row(f"`{event.key[:70]}`", event.device_time_total / 1e3)

    def rivals(self):
        if not importlib.util.find_spec("spandrel"):
            return print("\nThe rivals were left out: they need spandrel.")
        from benchmarks import rivals

        heading(f"Rivals in {rivals.HALF or torch.float32}, {name(self.size)}", "Network", "MP/s", "The engine is")
        for label, network in rivals.networks(4).items():
            contenders = (
                partial(run, self.engine, self.pixels),
                partial(rivals.enlarge, rivals.tuned(network), self.pixels, 4),
            )
            ours, theirs = race(dict(enumerate(contenders)), self.seconds).values()
            row(label, megapixels(self.size) / theirs, f"{theirs / ours:.2f}×")

    def http(self):
        from PIL import Image

        from benchmarks.interfaces import Service
        from tests.stack import Stack

        heading(f"HTTP, {name(self.size)} JPEG", "Clients", "MP/s", "To the engine", "p50 s", "p99 s")
        alone = self.speed(self.engine)
        with (
            tempfile.TemporaryDirectory() as folder,
            Stack(folder, **self.engine.settings.model_dump(exclude_defaults=True)).start() as stack,
        ):
            Image.fromarray(self.pixels).save(source := Path(folder, "small.jpg"), quality=90)
            for clients in (1, 16):
                requests = max(clients, 48 if self.engine.runner.gpu else 4)
                rate, times = load(partial(Service(stack, stack.url).fetch, source), clients, requests)
                speed = rate * megapixels(self.size)
                row(clients, speed, speed / alone, median(times), percentile(times, 0.99))


def gpu(inputs=None, short=False, service=True):
    """For tuning a GPU: unseen sizes, sweeps, compiling, the profile, the rivals and HTTP."""
    with started() as engine:
        print("\n" + ", ".join([*engine.runner.backend.describe().values(), engine.runner.precision]))
        steps = Steps(engine, short)
        for step in (steps.sweeps, steps.compiling, steps.unseen_sizes, steps.profile, steps.rivals):
            step()
        if service:
            steps.http()


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--short", action="store_true", help="tiny inputs, to see that every step runs")
    parser.add_argument("--service", action=argparse.BooleanOptionalAction, default=True, help="the HTTP step")
    gpu(**vars(parser.parse_args()))
