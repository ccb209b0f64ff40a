"""What running a batch means on any device, and what to do when it fails."""

import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from hdanet import checkpoints
from hdanet.engine import tiling
from hdanet.engine.finish import NotFinite
from hdanet.errors import ConfigurationError, HDANetError, OutOfMemory
from hdanet.network import HDANet
from hdanet.settings import EngineSettings
from hdanet.types import Model, Pixels

PRECISIONS = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
SMALLEST_TILE = (3 * tiling.CELL) ** 2
NO_MEMORY = re.compile("out of memory|ALLOC(ATION)?_FAILED|can't allocate")  # from CUDA, cuBLAS, cuDNN and the CPU


class Result(NamedTuple):
    tiles: list[Pixels]
    gpu_seconds: float


class Runner(ABC):
    """Runs batches of equal tiles. Each of the batcher's lanes calls it from a thread of its own."""

    batch_pixels: int
    lanes: tuple[float, ...]
    """For each lane, the largest tile that it takes, in pixels."""

    def __init__(self, settings: EngineSettings, best_batch_megapixels: float) -> None:
        self.settings = settings
        self.batch_pixels = round((settings.batch_megapixels or best_batch_megapixels) * 1e6)
        self._networks: dict[tuple[Model, int, str], HDANet] = {}
        self._loading = threading.Lock()

    @cached_property
    def precision(self) -> str:
        return self.best_precision() if self.settings.precision == "auto" else self.settings.precision

    @abstractmethod
    def best_precision(self) -> str: ...

    @abstractmethod
    def prepare(self, network: HDANet, dtype: torch.dtype) -> HDANet:
        """Move a freshly loaded network to the device, in the form that is fastest there."""

    @abstractmethod
    def forward(self, network: HDANet, tiles: Sequence[Pixels]) -> Result:
        """One attempt. Raises `NotFinite` after an overflow."""

    def memory_bytes(self) -> int:
        return 0

    def start_lane(self) -> None:  # noqa: B027 (optional)
        """Runs once on each lane's thread, before its first batch."""

    def rest(self) -> None:  # noqa: B027 (optional)
        """No lane has work: give back what was kept for the next batch."""

    def warmed(self) -> None:  # noqa: B027 (optional)
        """Start what only a long-lived process gains from."""

    def close(self) -> None:
        self._networks.clear()

    def network(self, model: Model, scale: int, precision: str) -> HDANet:
        with self._loading:
            if (key := (model, scale, precision)) not in self._networks:
                network = checkpoints.load(path := checkpoints.locate(model, scale, self.settings.weights_dir))
                if network.scale != scale:
                    raise ConfigurationError(f"The checkpoint {path} enlarges ×{network.scale}, despite its name")
                if tiling.CELL % network.config.multiple:
                    raise ConfigurationError(f"The checkpoint {path} has windows that do not divide {tiling.CELL}")
                self._networks[key] = self.prepare(network.requires_grad_(False), PRECISIONS[precision])
            return self._networks[key]

    def run(self, model: Model, scale: int, tiles: Sequence[Pixels], precision: str | None = None) -> Result:
        """Short of memory: a smaller batch, then smaller tiles. After an overflow: fp32, for the tile that did it."""
        precision = precision or self.precision
        try:
            with torch.inference_mode():
                return self.forward(self.network(model, scale, precision), tiles)
        except NotFinite:
            overflowed = True
        except (RuntimeError, MemoryError) as error:
            if not (isinstance(error, MemoryError | torch.OutOfMemoryError) or NO_MEMORY.search(str(error))):
                raise
            overflowed = False  # try again outside this block, where the traceback no longer holds the tensors
        if half := len(tiles) // 2:
            first, second = (self.run(model, scale, part, precision) for part in (tiles[:half], tiles[half:]))
            return Result(first.tiles + second.tiles, first.gpu_seconds + second.gpu_seconds)
        if not overflowed:
            return self._run_in_pieces(model, scale, tiles[0], precision)
        if precision == "fp32":
            raise HDANetError(f"The {model} network's output for this image is not finite, even in fp32")
        return self.run(model, scale, tiles, "fp32")

    def _run_in_pieces(self, model: Model, scale: int, pixels: Pixels, precision: str) -> Result:
        height, width, _ = pixels.shape
        if height * width <= SMALLEST_TILE:
            raise OutOfMemory(f"The device has no memory left even for one tile of {width}×{height} pixels")
        strips, seconds = [], 0.0
        for band in tiling.plan(pixels, max(height * width // 2, SMALLEST_TILE)):
            strips.append(tiling.flat_strip(pixels, band, scale))
            for tile in band.tiles:
                result = self.run(model, scale, [tile.cut(pixels)], precision)
                tile.paste(result.tiles[0], strips[-1], band.top, scale)
                seconds += result.gpu_seconds
        return Result([np.concatenate(strips)], seconds)
