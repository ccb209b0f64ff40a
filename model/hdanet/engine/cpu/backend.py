"""HDANet on a CPU, through the kernels of this package. It needs no torch."""

import queue
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numpy as np

from hdanet.checkpoints import Checkpoint
from hdanet.engine.backend import Backend, Enlarged, Network, NotFinite
from hdanet.engine.cpu import program
from hdanet.models.catalogue import Source
from hdanet.smoothness import CELL, roughness
from hdanet.types import Pixels, Precision

DTYPES = {"fp32": np.float32, "int16": np.int16}
KEPT_CELLS = 64  # an idle engine keeps the memory for this many, 85 MB, so that a thumbnail needs no fresh pages


class Prepared(NamedTuple):
    weights: program.Weights
    limit: float
    """Cells that are less rough than this take the early exit."""


class Workspace:
    """One feeder's memory, kept from batch to batch."""

    def __init__(self, threads: int) -> None:
        self.scratch = {name: [program.Scratch.of(dtype) for _ in range(threads)] for name, dtype in DTYPES.items()}
        self._features: program.Features | None = None

    def features(self, cells: int) -> program.Features:
        if not self._features or len(self._features.shallow) < cells:
            self._features = None  # the old ones go first
            self._features = program.Features.of(cells)
        return self._features

    def shrink(self) -> None:
        if self._features and len(self._features.shallow) > KEPT_CELLS:
            self._features = None


class CpuBackend(Backend):
    def __init__(self, cores: int, feeders: int, early_exit: bool) -> None:
        self._early_exit = early_exit
        # Each feeder has threads of its own, so the operating system shares the cores between a large tile and a small.
        self._helpers = ThreadPoolExecutor(feeders * cores, "hdanet-kernel")
        self._workspaces = [Workspace(cores) for _ in range(feeders)]
        self._idle: queue.LifoQueue[Workspace] = queue.LifoQueue()
        for workspace in self._workspaces:
            self._idle.put(workspace)

    def takes(self, source: Source, precision: Precision) -> bool:
        return isinstance(source, Checkpoint) and program.can_run(source) and precision in DTYPES

    def prepare(self, source: Source, precision: Precision) -> Any:
        assert isinstance(source, Checkpoint)
        limit = source.tensors.get("exit.limit") if self._early_exit else None
        return Prepared(program.Weights.of(source, DTYPES[precision]), 0 if limit is None else limit.item())

    def forward(self, network: Network, tiles: Sequence[Pixels]) -> list[Enlarged]:
        (weights, limit), (height, width, channels) = network.prepared, tiles[0].shape
        leaving = np.zeros((len(tiles), height // CELL, width // CELL), bool)
        if limit:
            leaving[:] = [roughness(tile) < limit for tile in tiles]
        result = np.empty((len(tiles), height * network.scale, width * network.scale, channels), tiles[0].dtype)
        batch, workspace = program.Batch.of(np.stack(tiles), leaving, result), self._idle.get()
        try:
            features, (own, *others) = workspace.features(leaving.size), workspace.scratch[network.precision]
            helpers = [
                self._helpers.submit(program.run, weights, batch, features, s) for s in others[: leaving.size - 1]
            ]
            program.run(weights, batch, features, own)
            for helper in helpers:
                helper.result()
        finally:
            self._idle.put(workspace)
        if batch.counters[program.OVERFLOWS]:
            raise NotFinite
        return [
            Enlarged(large, network.precision, left_early=cells) for large, cells in zip(result, leaving, strict=True)
        ]

    def describe(self) -> dict[str, str]:
        device = f"CPU ({llvm.get_host_cpu_name()}), {len(self._workspaces[0].scratch['fp32'])} threads"
        return {"device": device, "driver": "none", "attention": "HDANet's own code in int16 and fp32, else torch's"}

    def rest(self) -> None:
        for workspace in self._workspaces:
            workspace.shrink()

    def close(self) -> None:
        self._helpers.shutdown()
        self._workspaces.clear()
        self._idle = queue.LifoQueue()
