"""Runs a batch on one device, with the backend and precision that suit its model, and recovers when it fails."""

import math
import re
import time
from collections.abc import Sequence

import numpy as np

from hdanet.engine import tiling
from hdanet.engine.backend import Backend, Enlarged, Network, NotFinite
from hdanet.engine.networks import Networks
from hdanet.errors import HDANetError, OutOfMemory
from hdanet.gpu import choose_device
from hdanet.machine import usable_cores
from hdanet.models import ModelSpec, Variant
from hdanet.models.catalogue import Catalogue, Source
from hdanet.settings import EngineSettings
from hdanet.types import Pixels, Precision

# From torch, CUDA, cuBLAS and the CPU. cuDNN says "unable to find" when no algorithm's workspace fits.
NO_MEMORY = re.compile(
    "OutOfMemoryError|out of memory|ALLOC(ATION)?_FAILED|can't allocate|[Uu]nable to find (an engine|a valid cuDNN)"
)
SHORTAGE_SECONDS = 300  # for which batches stay small after one did not fit: by then another program may have let go
MOST_BATCH_PIXELS = 65535 * 256  # attention launches a row of blocks for each window, and CUDA has no more rows
HUNG_SECONDS = 120  # a GPU's batch takes well under one


class Runner:
    backend: Backend
    """The device's own. What it does not take runs on torch's plain layers."""
    precision: Precision
    """Of the shipped models. It follows from the settings and the kind of device alone."""
    batch_pixels: int
    feeders: tuple[float, ...]
    """For each of the threads that feed batches to the device, the most work that it takes in one tile."""

    def __init__(self, settings: EngineSettings, catalogue: Catalogue) -> None:
        self._settings, self._catalogue = settings, catalogue
        self.gpu, self.passed_over = choose_device(settings.device)
        """The GPU if one is used; and why not, if there is one."""
        on_cpu = self.gpu is None
        self.device = "cpu" if on_cpu else "cuda"
        self.few_shapes = not on_cpu
        """cuDNN plans each convolution anew for each shape of batch."""
        self.patience = math.inf if on_cpu else HUNG_SECONDS
        self.batch_pixels = min(round((settings.batch_megapixels or (0.07 if on_cpu else 1)) * 1e6), MOST_BATCH_PIXELS)
        self._shortages: dict[str, tuple[int, float]] = {}
        # On a CPU a large tile takes seconds, so the second feeder is kept for small ones. On a GPU, one queues the
        # next batch while the other waits for its own and for the copy back.
        self.feeders = (math.inf, self.batch_pixels if on_cpu else math.inf)
        self._cores = settings.threads or usable_cores()
        asked = None if settings.precision == "auto" else settings.precision
        # Each device needs only one of torch and Numba, and both are slow to import.
        if self.gpu is None:
            from hdanet.engine.cpu.backend import CpuBackend
            from hdanet.engine.cpu.processor import INT16_IS_FASTER

            self.precision = asked or ("int16" if INT16_IS_FASTER else "fp32")
            self.backend = CpuBackend(self._cores, len(self.feeders), early_exit=asked != "fp32")
        else:
            from hdanet.engine.cuda import CudaBackend

            self.precision = asked if asked and asked != "int16" else "fp16"
            self.backend = CudaBackend(self.gpu, self.precision, settings.compile)
        self.networks = Networks(catalogue, self._place)

    def _place(self, source: Source, precision: Precision) -> tuple[Backend, Precision]:
        if self.backend.takes(source, precision):
            return self.backend, precision
        from hdanet.engine.plain import PlainBackend

        return PlainBackend(self._cores), "fp32" if precision == "int16" else precision

    def precision_of(self, spec: ModelSpec) -> Precision:
        return self.precision if self.precision in (*spec.precisions, "int16") else "fp32"

    def room(self, spec: ModelSpec) -> int:
        """The most pixels that a batch of this model may have, as far as is known."""
        pixels, until = self._shortages.get(spec.id, (0, 0))
        return max(pixels, spec.smallest_tile) if time.monotonic() < until else MOST_BATCH_PIXELS

    def run(self, variant: Variant, tiles: Sequence[Pixels], precision: Precision | None = None) -> list[Enlarged]:
        """Short of memory: a smaller batch, then smaller tiles. After an overflow: fp32, for the tile that did it."""
        spec, area = self._catalogue.find(variant.model), tiles[0][..., 0].size
        precision, count = precision or self.precision_of(spec), min(len(tiles), self.room(spec) // area)
        if not count:
            return [self._run_in_pieces(variant, tile, precision) for tile in tiles]
        if (count := 1 << count.bit_length() - 1 if self.few_shapes else count) < len(tiles):
            return self.run(variant, tiles[:count], precision) + self.run(variant, tiles[count:], precision)
        try:
            backend, network, _ = self.networks.get(variant, precision)
            return self.forward(backend, network, tiles)
        except NotFinite:
            overflowed = True
        except (RuntimeError, MemoryError) as error:
            if not (isinstance(error, MemoryError) or NO_MEMORY.search(repr(error))):
                raise
            self._shortages[spec.id] = count * area // 2, time.monotonic() + SHORTAGE_SECONDS
            overflowed = False  # try again outside this block, where the traceback no longer holds the tensors
        if half := len(tiles) // 2:
            return self.run(variant, tiles[:half], precision) + self.run(variant, tiles[half:], precision)
        if not overflowed:
            return [self._run_in_pieces(variant, tiles[0], precision)]
        if precision == "fp32":
            raise HDANetError(f"The {variant.model} network's output for this image is not finite, even in fp32")
        return self.run(variant, tiles, "fp32")

    def forward(self, backend: Backend, network: Network, tiles: Sequence[Pixels]) -> list[Enlarged]:
        """One attempt."""
        return backend.forward(network, tiles)

    def _run_in_pieces(self, variant: Variant, pixels: Pixels, precision: Precision) -> Enlarged:
        (height, width, _), spec = pixels.shape, self._catalogue.find(variant.model)
        if height * width <= spec.smallest_tile:
            raise OutOfMemory(f"The device has no memory left even for one tile of {width}×{height} pixels")
        strips: list[Pixels] = []
        seconds, used = 0.0, precision
        for band in tiling.plan(pixels, spec, max(height * width // 2, spec.smallest_tile)):
            pieces = [self.run(variant, [tile.cut(pixels)], precision)[0] for tile in band.tiles]
            strips += band.strips(pixels, [piece.pixels for piece in pieces], variant.scale)
            for piece in pieces:
                seconds, used = seconds + piece.gpu_seconds, piece.precision
        return Enlarged(np.concatenate(strips), used, seconds)
