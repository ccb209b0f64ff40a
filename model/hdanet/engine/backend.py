"""Tiles in, tiles out: what every way of running a network has in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from hdanet.models import ModelSpec
from hdanet.models.catalogue import Source
from hdanet.types import Mask, Pixels, Precision


class NotFinite(ArithmeticError):
    """The network overflowed."""


class Network(NamedTuple):
    spec: ModelSpec
    scale: int
    precision: Precision
    prepared: Any
    """Its weights, as `Backend.prepare` gave them."""


class Enlarged(NamedTuple):
    """One tile."""

    pixels: Pixels
    precision: Precision
    gpu_seconds: float = 0
    """Its share of the batch's."""
    left_early: Mask | None = None
    """For each of its cells, whether it took the early exit."""


class Backend(ABC):
    """Runs batches of equal tiles. Each of the batcher's feeders calls it from a thread of its own."""

    def takes(self, source: Source, precision: Precision) -> bool:
        return True

    @abstractmethod
    def prepare(self, source: Source, precision: Precision) -> Any:
        """Move a freshly loaded network to the device, in the form that is fastest there."""

    @abstractmethod
    def forward(self, network: Network, tiles: Sequence[Pixels]) -> list[Enlarged]:
        """One attempt. Raises `NotFinite` after an overflow."""

    def describe(self) -> dict[str, str]:
        """For people: the device, its driver, and what runs attention."""
        return {}

    def memory_bytes(self) -> int:
        """What it holds on a GPU."""
        return 0

    def start_feeder(self) -> None:  # noqa: B027 (optional)
        """Runs once on each feeder's thread, before its first batch."""

    def rest(self) -> None:  # noqa: B027 (optional)
        """No feeder has work: give back what was kept for the next batch."""

    def tune(self) -> None:  # noqa: B027 (optional)
        """What only a long-lived process gains from. It holds for the networks that are prepared afterwards."""

    def close(self) -> None:  # noqa: B027 (optional)
        """End its threads."""
