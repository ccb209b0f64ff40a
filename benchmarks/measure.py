"""Timing, peak memory and Markdown tables."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from statistics import median

import psutil


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def race(contenders, seconds=6):
    """Each one's median time. They take turns, so that a busy moment of the machine slows all alike.

    One that takes over a second is timed from its first run; the others' first run is warm-up.
    """
    times = {name: [first] if (first := timed(work)) > 1 else [] for name, work in contenders.items()}
    while unfinished := [name for name, taken in times.items() if sum(taken) < seconds and len(taken) < 25]:
        for name in unfinished:
            times[name].append(timed(contenders[name]))
    return {name: median(taken) for name, taken in times.items()}


def load(work, clients, requests):
    """Requests a second, and each request's time."""
    with ThreadPoolExecutor(clients) as pool:
        start = time.perf_counter()
        times = list(pool.map(lambda _: timed(work), range(requests)))
    return requests / (time.perf_counter() - start), times


def percentile(times, share):
    return sorted(times)[min(len(times) - 1, int(share * len(times)))]


class PeakMemory:
    """Resident megabytes of some processes and their children, sampled every 20 ms.

    Searching for children that start later takes time, so it is done only if asked for.
    """

    def __init__(self, *pids, later_children=False):
        self._pids, self._later_children = pids, later_children
        self._processes = self._family()
        self._done = threading.Event()
        self.start = self.peak = self._now()

    def _family(self):
        return [child for p in map(psutil.Process, self._pids) for child in (p, *p.children(recursive=True))]

    def _now(self):
        total = 0
        for process in self._family() if self._later_children else self._processes:
            with suppress(psutil.NoSuchProcess):
                total += process.memory_info().rss
        return total / 1e6

    def _watch(self):
        while not self._done.wait(0.02):
            self.peak = max(self.peak, self._now())

    def __enter__(self):
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._done.set()


def heading(title, *columns):
    print(f"\n### {title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")


def row(*cells):
    print("| " + " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells) + " |", flush=True)


def name(size):
    return f"{size[0]}×{size[1]}"


def megapixels(size):
    return size[0] * size[1] / 1e6
