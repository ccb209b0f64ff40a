"""Tiles in, tiles out: what every way of running a network has in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import nn

from hdanet.models import ModelSpec
from hdanet.types import Pixels, Precision

DTYPES: dict[Precision, torch.dtype] = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


class Network(NamedTuple):
    """A model's weights, in the form that one backend runs."""

    spec: ModelSpec
    scale: int
    module: nn.Module


class BatchOutput(NamedTuple):
    tiles: list[Pixels]
    gpu_seconds: float


class Backend(ABC):
    """Runs batches of equal tiles. Each of the batcher's feeders calls it from a thread of its own."""

    def takes(self, module: nn.Module) -> bool:
        return True

    @abstractmethod
    def prepare(self, module: nn.Module, dtype: torch.dtype) -> nn.Module:
        """Move a freshly loaded network to the device, in the form that is fastest there."""

    @abstractmethod
    def forward(self, network: Network, tiles: Sequence[Pixels]) -> BatchOutput:
        """One attempt. Raises `NotFinite` after an overflow."""

    def memory_bytes(self) -> int:
        """What it holds on a GPU."""
        return 0

    def start_feeder(self) -> None:  # noqa: B027 (optional)
        """Runs once on each feeder's thread, before its first batch."""

    def rest(self) -> None:  # noqa: B027 (optional)
        """No feeder has work: give back what was kept for the next batch."""

    def warmed(self) -> None:  # noqa: B027 (optional)
        """Start what only a long-lived process gains from."""

    def close(self) -> None:  # noqa: B027 (optional)
        """End its threads and processes."""
