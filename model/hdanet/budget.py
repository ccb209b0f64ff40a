"""Admits jobs so that together they stay within a process's memory."""

import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

SizeClass = Literal["tiny", "small", "medium", "large"]
SIZE_CLASSES: dict[SizeClass, float] = {"tiny": 0.07e6, "small": 0.6e6, "medium": 5e6, "large": float("inf")}
"""The highest `Plan.cost` in each class. A class has its own queues, and its own slots and memory in every worker."""

_SHARES = {"tiny": 1 / 32, "small": 2 / 32, "medium": 5 / 32, "large": 0, "common": 3 / 4}
RESERVED_SHARE = 1 - _SHARES["common"]


@dataclass(eq=False)
class Share:
    size_class: SizeClass
    bytes: int
    alone: bool = False
    """Nothing else may run beside this job."""
    pool: str = "common"


class Budget:
    """Most of the budget is common and given out strictly in order of arrival, so a large job never starves. The rest
    is set aside for the classes of smaller jobs, so that they pass a large one that waits."""

    def __init__(self, total_bytes: float) -> None:
        self._sizes = {pool: total_bytes * share for pool, share in _SHARES.items()}
        self._waiting: list[Share] = []
        self._running: list[Share] = []
        self._changed = threading.Condition()

    @property
    def taken_whole(self) -> bool:
        with self._changed:
            return any(share.alone for share in self._running)

    def acquire(self, share: Share, check: Callable[[], None]) -> None:
        """Waits for room. What `check` raises ends the wait."""
        with self._changed:
            self._waiting.append(share)
            try:
                while not (pool := self._pool_for(share)):
                    check()
                    self._changed.wait(0.2)
                share.pool = pool
                self._running.append(share)
            finally:
                self._waiting.remove(share)
                self._changed.notify_all()

    def release(self, share: Share) -> None:
        with self._changed:
            if share in self._running:
                self._running.remove(share)
                self._changed.notify_all()

    def _pool_for(self, share: Share) -> str | None:
        first = self._waiting[0]
        if share.alone or self.taken_whole:
            return "common" if share is first and not self._running else None
        used: Counter[str] = Counter()
        for other in self._running:
            used[other.pool] += other.bytes
        # A job that is larger than the whole common part gets that part to itself.
        if share is first and (not used["common"] or used["common"] + share.bytes <= self._sizes["common"]):
            return "common"
        if first.alone and not used["common"]:
            return None  # Only those who passed it are left in its way.
        return share.size_class if used[share.size_class] + share.bytes <= self._sizes[share.size_class] else None
