"""The running account of one job."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from hdanet.models import Choice
from hdanet.types import Precision


@dataclass
class Tally:
    """Written by the thread that runs the job; any other thread may read it."""

    check: Callable[[], None] = lambda: None
    """Called on the job's thread between batches. What it raises stops the job and withdraws its waiting tiles."""

    choice: Choice | None = None
    """The model that runs, once that is known."""
    precision: Precision | None = None
    """That of the last tile."""

    expected_pixels: int = 0
    """Input pixels that the engine will be given, over all frames, alpha planes and passes."""
    done_pixels: int = 0
    skipped_pixels: int = 0
    """Those of `done_pixels` that were flat or still and never met the network, or that left it early."""
    network_pixels: int = 0
    """What the network ran on, overlap and padding included."""
    tiles: int = 0

    decode_seconds: float = 0
    auto_seconds: float = 0
    """The part of `decode_seconds` that went to choosing a model."""
    inference_seconds: float = 0
    """Time spent waiting for the engine, other jobs' turns included."""
    gpu_seconds: float = 0
    """This job's share of the time that its batches held the GPU's streams."""
    encode_seconds: float = 0

    awaited: Future[Any] | None = None
    """The tile that the job is waiting for."""

    @property
    def waits_its_turn(self) -> bool:
        """Whether the engine is busy with other jobs' tiles."""
        return bool((tile := self.awaited) and not (tile.running() or tile.done()))

    @property
    def progress(self) -> float:
        return min(1, self.done_pixels / self.expected_pixels) if self.expected_pixels else 0

    @contextmanager
    def decoding(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.decode_seconds += time.perf_counter() - start
