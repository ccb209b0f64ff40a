"""Tiles of all jobs, batched together and taken in turn, so that a small job never waits behind a large one."""

import threading
import time
from collections import deque
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

from hdanet.engine.backend import Enlarged
from hdanet.engine.runner import Runner
from hdanet.errors import DeviceLost
from hdanet.models import Variant
from hdanet.types import Pixels


@dataclass
class Request:
    variant: Variant
    pixels: Pixels
    work: float
    """Its pixels, times the cost of a model that is heavier than HDANet."""
    future: Future[Enlarged] = field(default_factory=Future)

    @property
    def kind(self) -> Hashable:
        """What the tiles of a batch have in common."""
        return self.variant, self.pixels.shape, self.pixels.dtype


class Batcher:
    """No batch waits to fill: each feeder, a thread that runs batches, takes what gathered while it was busy."""

    def __init__(self, runner: Runner, on_batch: Callable[[int], None] | None) -> None:
        self._runner, self._on_batch = runner, on_batch
        self._waiting: dict[Hashable, deque[Request]] = {}  # by job, the one whose turn it is first
        self._lock = threading.Lock()
        self._started: dict[int, float] = {}  # when each running batch began, by its thread
        self._idle_feeders = sorted(runner.feeders)
        self._threads = ThreadPoolExecutor(len(runner.feeders), "hdanet-feeder", runner.backend.start_feeder)

    def submit(self, job: Hashable, requests: list[Request]) -> None:
        with self._lock:
            for request in requests:
                self._waiting.setdefault(job, deque()).append(request)
            self._dispatch()

    def withdraw(self, job: Hashable) -> None:
        with self._lock:
            self._waiting.pop(job, None)

    def check_alive(self) -> None:
        """Nothing can interrupt a batch that hangs in the driver."""
        if self._is_hung():
            raise DeviceLost(
                f"The GPU has not ended a batch in {self._runner.patience:g} s, and the process must be restarted"
            )

    def _is_hung(self) -> bool:
        return any(time.monotonic() - started > self._runner.patience for started in self._started.copy().values())

    def close(self) -> None:
        with self._lock:
            for requests in self._waiting.values():
                for request in requests:
                    request.future.cancel()
            self._waiting.clear()
        self._threads.shutdown(wait=not self._is_hung())

    def _dispatch(self) -> None:
        for largest in sorted(self._idle_feeders):
            if batch := self._take(largest):
                self._threads.submit(self._run, largest, batch)
                self._idle_feeders.remove(largest)

    def _take(self, largest: float) -> list[Request]:
        """The next tile of the job whose turn it is, then one more of its kind from each job, round after round."""
        first = next((queue[0] for queue in self._waiting.values() if queue[0].work <= largest), None)
        if first is None:
            return []
        batch: list[Request] = []
        room = max(1, int(self._runner.batch_pixels / first.work))
        while len(batch) < room:
            turns = [(job, request) for job in self._waiting if (request := self._next_like(job, first))]
            if not turns:
                break
            for job, request in turns[: room - len(batch)]:
                batch.append(request)
                request.future.set_running_or_notify_cancel()
                if rest := deque(other for other in self._waiting.pop(job) if other is not request):
                    self._waiting[job] = rest  # at the back of the line
        return batch

    def _next_like(self, job: Hashable, first: Request) -> Request | None:
        return next((request for request in self._waiting[job] if request.kind == first.kind), None)

    def _run(self, feeder: float, batch: list[Request]) -> None:
        self._started[threading.get_ident()] = time.monotonic()
        try:
            output = self._runner.run(batch[0].variant, [request.pixels for request in batch])
            if self._on_batch:
                self._on_batch(len(batch))
            for request, large in zip(batch, output, strict=True):
                request.future.set_result(large)
        except Exception as error:
            for request in batch:
                request.future.set_exception(error)
        del self._started[threading.get_ident()]
        with self._lock:
            self._idle_feeders.append(feeder)
            self._dispatch()
            if len(self._idle_feeders) == len(self._runner.feeders):
                self._runner.backend.rest()
