"""The whole fleet's state and counts. They live in Redis, so they outlast every gateway and worker."""

from dataclasses import dataclass
from itertools import accumulate

from pydantic import BaseModel

from hdanet.images import Plan
from hdanet.models import ModelSpec
from hdanet.types import SCALES

STAGES = ("queue", "decode", "inference", "encode", "store")
SECONDS_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 180, 600, 1800)
TILE_BUCKETS = (1, 2, 4, 8, 16, 32, 64)
SCALE_LABELS = (*map(str, SCALES), "other")


def scale_label(plan: Plan) -> str:
    """Few values, since each is a time series."""
    return str(plan.actual_scale) if plan.actual_scale in SCALES else "other"


class Counts(dict[str, float]):
    """Named amounts. A histogram is an amount for each bucket, and a sum."""

    def __missing__(self, name: str) -> float:
        return 0

    def observe(self, name: str, buckets: tuple[float, ...], value: float) -> None:
        self[f"{name}:{next((bound for bound in buckets if value <= bound), '+Inf')}"] += 1
        self[f"{name}:sum"] += value

    def histogram(self, name: str, buckets: tuple[float, ...]) -> tuple[list[tuple[str, float]], float]:
        """Cumulative counts by upper bound, and the sum."""
        totals = accumulate(self[f"{name}:{bound}"] for bound in (*buckets, "+Inf"))
        bounds = [*(str(float(bound)) for bound in buckets), "+Inf"]
        return list(zip(bounds, totals, strict=True)), self[f"{name}:sum"]


class WorkerReport(BaseModel):
    """What a warmed worker says of itself with each heartbeat."""

    device: str
    gpu_memory_bytes: float
    running: int
    free_disk_bytes: float | None = None
    models: list[ModelSpec] = []
    trouble: str = ""
    """Why it takes no jobs at present."""
    warning: str = ""
    """Why it is slower than its machine could be."""


@dataclass(frozen=True)
class Fleet:
    counts: Counts
    workers: list[WorkerReport]
    queue_depth: int
    oldest_seconds: float
    stored_bytes: int
    paused: bool

    @property
    def ready_workers(self) -> int:
        return sum(not worker.trouble for worker in self.workers)

    @property
    def models(self) -> list[ModelSpec]:
        """Those that a ready worker has."""
        ready = (worker for worker in self.workers if not worker.trouble)
        return list({spec.id.lower(): spec for worker in ready for spec in worker.models}.values())
