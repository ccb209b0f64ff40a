"""The library, the command and HTTP, each beside the plain way through the same interface."""

import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from statistics import median

from PIL import Image

import hdanet
from benchmarks import plain
from benchmarks.inputs import FULL_HD, THUMBNAIL, TWELVE_MEGAPIXELS, VGA
from benchmarks.measure import PeakMemory, heading, load, megapixels, name, percentile, race, row, timed
from tests.stack import HDANET, Stack, eventually, free_port

STAGES = ("queue", "decode", "inference", "encode")


def local(inputs):
    """`hdanet.upscale`, and the command with its start-up."""
    heading("Library and command, JPEG, ×4", "Interface", "Input", "HDANet, s", "Plain, s", "Ratio")
    for size in (THUMBNAIL, VGA, *inputs.random_sizes(1)):
        source, target = inputs.file(size), inputs.folder / "result.jpg"
        commands = (
            [*HDANET, "upscale", source, "-o", target, "--overwrite"],
            [sys.executable, "-m", "benchmarks.plain", source, target, "4"],
        )
        with Image.open(source) as image:
            pairs = {
                "Library": [partial(upscale, image, 4) for upscale in (hdanet.upscale, plain.upscale)],
                "Command": [partial(subprocess.run, words, check=True, capture_output=True) for words in commands],
            }
            for label, pair in pairs.items():
                ours, theirs = race(dict(enumerate(pair))).values()
                row(label, name(size), ours, theirs, f"{theirs / ours:.2f}×")


class Service:
    def __init__(self, stack, url, *pids):
        self.client, self.url, self.pids = stack.client, url, pids

    def post(self, path, scale=4, **headers):
        files = {"image": (path.name, path.read_bytes())}
        return self.client.post(f"{self.url}/v1/upscale?scale={scale}", files=files, headers=headers, timeout=None)

    def fetch(self, path, scale=4):
        response = self.post(path, scale, Accept="image/*")
        while response.is_redirect:
            response = self.client.send(response.next_request)
        response.raise_for_status()

    def job(self, path, scale=4):
        job = self.post(path, scale, Prefer="wait=60").raise_for_status().json()
        while job["status"] in ("queued", "processing"):
            job = self.client.get(job["urls"]["get"], headers={"Prefer": "wait=60"}).json()
        assert job["status"] == "succeeded", job
        return job


@contextmanager
def services(inputs):
    """HDANet with one gateway and one worker, and the plain way."""
    with Stack(inputs.folder / f"stack-{free_port()}").start() as stack:
        port = free_port()
        other = stack.run("plain", [sys.executable, "-m", "benchmarks.plain", port], port)
        other.wait_for(lambda: stack.client.get(other.url))
        ours = Service(stack, stack.url, *(process.pid for process in stack.processes[:-1]))
        yield ours, Service(stack, other.url, other.pid)


def http(inputs):
    """Upload to downloaded result, with one client and with 16."""
    columns = ("MP/s", "p50 s", "p99 s", "Peak MB")
    heading("HTTP (the plain way in brackets)", "Input", "Scale", "Clients", *columns, "Ratio")
    drawn = inputs.random_sizes(1)[0]
    cases = [
        *((THUMBNAIL, suffix, 4, clients, 48) for suffix in ("jpg", "png") for clients in (1, 16)),
        (THUMBNAIL, "jpg", 2, 1, 48),
        *((VGA, suffix, scale, 1, 3) for suffix in ("jpg", "png") for scale in (2, 4)),
        (VGA, "jpg", 4, 16, 16),
        (drawn, "png", 4, 1, 3),
        (FULL_HD, "jpg", 4, 1, 1),
    ]
    with services(inputs) as both:
        for size, suffix, scale, clients, requests in cases:
            results = []
            for service in both:
                service.fetch(inputs.file(THUMBNAIL, suffix), scale)
                with PeakMemory(*service.pids) as memory:
                    rate, times = load(partial(service.fetch, inputs.file(size, suffix), scale), clients, requests)
                results.append((rate * megapixels(size), median(times), percentile(times, 0.99), memory.peak))
            *figures, peaks = zip(*results, strict=True)
            cells = [*(f"{a:.3g} ({b:.3g})" for a, b in figures), "{:.0f} ({:.0f})".format(*peaks)]
            row(f"{name(size)} {suffix}", f"×{scale}", clients, *cells, f"{results[0][0] / results[1][0]:.2f}×")


def content(inputs):
    """Time by stage, and what flat regions save."""
    heading("Content, 1920×1080, ×4", "Input", "MP/s", "To the first", "Skipped", *(f"{s.title()}, s" for s in STAGES))
    cases = [("photograph", "jpg"), ("photograph", "png"), ("document", "png"), ("document", "jpg"), ("cutout", "png")]
    with services(inputs) as (ours, _):
        baseline = None
        for kind, suffix in cases:
            metrics = ours.job(inputs.file(FULL_HD, suffix, kind))["metrics"]
            speed, stages = metrics["megapixels_per_second"], (float(metrics[f"{s}_seconds"]) for s in STAGES)
            baseline = baseline or speed
            row(f"{kind} {suffix}", speed, f"{speed / baseline:.1f}×", f"{metrics['skipped_share']:.0%}", *stages)


def latency(inputs):
    """What the queue and HTTP add to a waited job, and what a large job does to small ones."""
    heading("Latency, 128×128 JPEG, ×4", "Case", "p50, ms", "p99, ms", "p50 to idle")
    small = inputs.file(THUMBNAIL)
    with services(inputs) as (ours, _):

        def overhead():
            jobs = []
            seconds = timed(lambda: jobs.append(ours.job(small)))
            return seconds - sum(jobs[0]["metrics"][f"{stage}_seconds"] for stage in STAGES[1:])

        ours.job(small)
        cases = {"Idle": load(partial(ours.job, small), 1, 100)[1]}
        cases["Of that, all but decoding, inference and encoding"] = [overhead() for _ in range(100)]
        urls = ours.post(inputs.file(TWELVE_MEGAPIXELS)).json()["urls"]
        eventually(lambda: ours.client.get(urls["get"]).json()["progress"] > 0)
        cases["While a 12-megapixel job runs"] = load(partial(ours.job, small), 1, 30)[1]
        assert ours.client.post(urls["cancel"]).json()["status"] == "canceled", "the large job ended too soon"
    for label, times in cases.items():
        ratio = median(times) / median(cases["Idle"])
        row(label, f"{median(times) * 1e3:.1f}", f"{percentile(times, 0.99) * 1e3:.1f}", f"{ratio:.2f}×")


def growth(inputs):
    """A fresh worker's time and memory, from 1.2 to 12 megapixels."""
    columns = ("Seconds", "MP/s", "Idle MB", "Peak MB", "Raw output MB", "Rise to raw output")
    heading("Growth, ×4", "Input", *columns)
    for size, suffix in [
        ((1264, 948), "jpg"),
        ((2240, 1680), "jpg"),
        *((TWELVE_MEGAPIXELS, s) for s in ("jpg", "png")),
    ]:
        path = inputs.file(size, suffix)
        with services(inputs) as (ours, _), PeakMemory(ours.pids[1]) as memory:
            seconds = timed(partial(ours.job, path))
        raw = megapixels(size) * 16 * 3
        sizes = (round(mb) for mb in (memory.start, memory.peak, raw))
        row(
            f"{name(size)} {suffix}",
            seconds,
            megapixels(size) / seconds,
            *sizes,
            f"{(memory.peak - memory.start) / raw:.2f}×",
        )
