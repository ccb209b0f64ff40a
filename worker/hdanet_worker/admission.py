"""Decides when a worker may take another job: it needs a free slot of its size class, and room in memory."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING

import psutil

from hdanet.budget import RESERVED_SHARE, SIZE_CLASSES, Budget, Share, SizeClass
from hdanet.errors import OutOfMemory
from hdanet.images import Plan
from hdanet.machine import memory_limit, usable_cores
from hdanet.models import SHIPPED
from hdanet_jobs.record import TRIES, Record
from hdanet_worker import heap
from hdanet_worker.settings import WorkerSettings

if TYPE_CHECKING:
    from hdanet.engine import Engine

_SUSPECT_SECONDS = 10
_NEIGHBOURS_BYTES = 150e6  # a gateway and Redis, which share the limit under `hdanet serve`


class Admission:
    def __init__(self, settings: WorkerSettings, engine: "Engine") -> None:
        many, on_cpu = min(16, max(4, usable_cores())), engine.device == "cpu"
        self.slots = {name: settings.slots or (2 if on_cpu and name != "tiny" else many) for name in SIZE_CLASSES}
        self._limit, self._own_bytes = memory_limit(), psutil.Process().memory_info().rss + _NEIGHBOURS_BYTES
        self._tile_pixels = engine.settings.tile**2 if on_cpu else 0
        self._spare_bytes = max(0, self._limit - self._own_bytes - self._engine_bytes(self._tile_pixels))
        self.budget_bytes = (settings.memory_budget_mb or 0) * 1e6 or min(self._limit / 2, self._spare_bytes)
        self._budget = Budget(self.budget_bytes)
        self._busy: Counter[SizeClass] = Counter()
        self._slot_freed, self._suspect = threading.Condition(), threading.Lock()
        self._memory_to_return = False

    @property
    def taken_whole(self) -> bool:
        """Whether one job has the worker to itself."""
        return self._budget.taken_whole

    def has_room(self, size_class: SizeClass, willing: Callable[[], bool]) -> bool:
        """Waits a moment for it."""

        def free() -> bool:
            return self._busy[size_class] < self.slots[size_class] and not self.taken_whole and willing()

        with self._slot_freed:
            return self._slot_freed.wait_for(free, 0.3)

    def enter(self, size_class: SizeClass, record: Record, check: Callable[[], None]) -> ExitStack:
        """Waits for memory, and takes a slot until the result is closed. What `check` raises ends the wait.

        Any job that was running in a crash may have caused it. So such jobs run one at a time, beside new ones, and
        for its last try a job has the worker to itself.
        """
        plan = record.order.plan
        self._check_fit(plan)
        leaves_no_room = plan.memory_bytes + RESERVED_SHARE * self.budget_bytes > self._spare_bytes
        share = Share(size_class, plan.memory_bytes, alone=leaves_no_room or record.crashes >= TRIES - 1)
        with ExitStack() as stack:
            check()
            if record.crashes and self._wait_for_other_suspects(check):
                stack.callback(self._suspect.release)
            self._budget.acquire(share, check)
            with self._slot_freed:
                self._busy[size_class] += 1
            stack.callback(self._leave, share)
            return stack.pop_all()

    def _engine_bytes(self, pixels: float) -> float:
        return min(pixels, self._tile_pixels) * SHIPPED["photo"].bytes_per_pixel

    def _check_fit(self, plan: Plan) -> None:
        needed = plan.memory_bytes + self._engine_bytes(plan.cost / plan.header.frames)
        if needed + self._own_bytes > self._limit:
            raise OutOfMemory(
                f"The job needs {needed / 1e6:.0f} MB of memory. The worker has {self._limit / 1e6:.0f} MB, of which "
                f"the service itself takes {self._own_bytes / 1e6:.0f} MB."
            )

    def _wait_for_other_suspects(self, check: Callable[[], None]) -> bool:
        deadline = time.monotonic() + _SUSPECT_SECONDS
        while time.monotonic() < deadline:
            if self._suspect.acquire(timeout=0.2):
                return True
            check()
        return False

    def _leave(self, share: Share) -> None:
        self._budget.release(share)
        with self._slot_freed:
            self._busy[share.size_class] -= 1
            self._memory_to_return = True
            self._slot_freed.notify_all()

    def rest(self) -> None:
        """Once the worker is idle, gives the system back what its jobs have freed."""
        if self._memory_to_return and not any(self._busy.values()):
            self._memory_to_return = False
            heap.return_free_memory()
