"""Decides when a worker may take another job: it needs a free slot of its size class, and room in memory."""

import threading
import time
from collections.abc import Callable

from hdanet.budget import SIZE_CLASSES, Budget, Share, SizeClass
from hdanet.errors import OutOfMemory
from hdanet.machine import memory_limit, usable_cores
from hdanet_jobs.record import TRIES, Record
from hdanet_worker import heap
from hdanet_worker.settings import WorkerSettings

_SOLITUDE_SECONDS = 10


class Admission:
    def __init__(self, settings: WorkerSettings, device: str) -> None:
        many = min(16, max(4, usable_cores()))
        self.slots = {
            name: settings.slots or (2 if device == "cpu" and name != "tiny" else many) for name in SIZE_CLASSES
        }
        self._memory_limit = memory_limit()
        self.budget_bytes = settings.memory_budget_mb * 1e6 if settings.memory_budget_mb else self._memory_limit / 2
        self._budget = Budget(self.budget_bytes)
        self._busy = dict.fromkeys(SIZE_CLASSES, 0)
        self._slot_freed = threading.Condition()
        self._memory_to_return = False

    def has_room(self, size_class: SizeClass, willing: Callable[[], bool]) -> bool:
        """Waits a moment for it."""

        def free() -> bool:
            return self._busy[size_class] < self.slots[size_class] and not self._budget.taken_whole and willing()

        with self._slot_freed:
            return self._slot_freed.wait_for(free, 0.3)

    def enter(self, size_class: SizeClass, record: Record, check: Callable[[], None]) -> Share:
        """Waits for memory, and takes a slot. What `check` raises ends the wait."""
        if (needed := record.order.plan.memory_bytes) > self._memory_limit:
            raise OutOfMemory(
                f"The job needs {needed / 1e6:.0f} MB of memory; the worker has {self._memory_limit / 1e6:.0f} MB."
            )
        share, since = Share(size_class, needed, alone=record.crashes > 0), time.monotonic()

        def keep_waiting() -> None:
            check()
            # Only the last try waits as long as it takes for the worker to empty.
            if record.crashes < TRIES - 1 and time.monotonic() - since > _SOLITUDE_SECONDS:
                share.alone = False

        check()
        self._budget.acquire(share, keep_waiting)
        with self._slot_freed:
            self._busy[size_class] += 1
        return share

    def leave(self, share: Share) -> None:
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
