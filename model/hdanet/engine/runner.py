"""Runs a batch on one device, with the backend and precision that suit its model, and recovers when it fails."""

import math
import re
from collections.abc import Sequence
from functools import cached_property
from time import perf_counter

import numpy as np
import torch

from hdanet.engine import tiling
from hdanet.engine.backend import DTYPES, Backend, BatchOutput, Network
from hdanet.engine.cpu.backend import CpuBackend, has_bf16
from hdanet.engine.cuda import CudaBackend
from hdanet.engine.finish import NotFinite
from hdanet.engine.networks import Networks
from hdanet.engine.plain import PlainBackend
from hdanet.errors import HDANetError, OutOfMemory
from hdanet.machine import usable_cores
from hdanet.models import ModelSpec, Variant
from hdanet.models.catalogue import Catalogue
from hdanet.settings import EngineSettings
from hdanet.types import Pixels, Precision

NO_MEMORY = re.compile("out of memory|ALLOC(ATION)?_FAILED|can't allocate")  # from CUDA, cuBLAS, cuDNN and the CPU


class Runner:
    batch_pixels: int
    feeders: tuple[float, ...]
    """For each of the threads that feed batches to the device, the most work that it takes in one tile."""

    def __init__(self, settings: EngineSettings, catalogue: Catalogue) -> None:
        self._settings, self._catalogue = settings, catalogue
        on_cpu = settings.device == "cpu" or (settings.device == "auto" and not torch.cuda.is_available())
        self.device = "cpu" if on_cpu else "cuda"
        self.batch_pixels = round((settings.batch_megapixels or (0.07 if on_cpu else 1)) * 1e6)
        # On a CPU a large tile takes seconds, so the second feeder is kept for small ones. On a GPU, one queues the
        # next batch while the other waits for its own and for the copy back.
        self.feeders = (math.inf, self.batch_pixels if on_cpu else math.inf)
        self.backends: list[Backend]
        if on_cpu:
            cores = settings.threads or usable_cores()
            self.backends = [CpuBackend(cores, len(self.feeders)), PlainBackend(cores)]
        else:
            self.backends = [CudaBackend(settings, DTYPES[self.precision])]
        self.networks = Networks(catalogue, self.backends)

    @cached_property
    def precision(self) -> Precision:
        """Of HDANet's networks. On a processor with bf16, a short trial shows if the fp32 kernels are faster still."""

        def seconds(precision: Precision) -> float:
            start = perf_counter()
            self.run(Variant("photo", 4), [np.zeros((128, 128, 3), np.uint8)], precision)
            return perf_counter() - start

        if self._settings.precision != "auto":
            return self._settings.precision
        if self.device == "cuda":
            return "fp16"
        both: tuple[Precision, ...] = ("fp32", "bf16")
        return min((seconds(p), p) for _ in range(3) for p in both)[1] if has_bf16() else "fp32"

    def precision_of(self, spec: ModelSpec) -> Precision:
        # Other networks give their whole result in the precision that they run in, and bf16 cannot hold 256 levels.
        if spec.finish != "hdanet" and self._settings.precision == "auto" and self.device == "cpu":
            return "fp32"
        return self.precision if self.precision in spec.precisions else "fp32"

    def run(self, variant: Variant, tiles: Sequence[Pixels], precision: Precision | None = None) -> BatchOutput:
        """Short of memory: a smaller batch, then smaller tiles. After an overflow: fp32, for the tile that did it."""
        precision = precision or self.precision_of(self._catalogue.find(variant.model))
        try:
            with torch.inference_mode():
                backend, network, _ = self.networks.get(variant, precision)
                return self.forward(backend, network, tiles)
        except NotFinite:
            overflowed = True
        except (RuntimeError, MemoryError) as error:
            if not (isinstance(error, MemoryError | torch.OutOfMemoryError) or NO_MEMORY.search(str(error))):
                raise
            overflowed = False  # try again outside this block, where the traceback no longer holds the tensors
        if half := len(tiles) // 2:
            first, second = (self.run(variant, part, precision) for part in (tiles[:half], tiles[half:]))
            return BatchOutput(first.tiles + second.tiles, first.gpu_seconds + second.gpu_seconds)
        if not overflowed:
            return self._run_in_pieces(variant, tiles[0], precision)
        if precision == "fp32":
            raise HDANetError(f"The {variant.model} network's output for this image is not finite, even in fp32")
        return self.run(variant, tiles, "fp32")

    def forward(self, backend: Backend, network: Network, tiles: Sequence[Pixels]) -> BatchOutput:
        """One attempt."""
        return backend.forward(network, tiles)

    def _run_in_pieces(self, variant: Variant, pixels: Pixels, precision: Precision) -> BatchOutput:
        (height, width, _), spec = pixels.shape, self._catalogue.find(variant.model)
        if height * width <= spec.smallest_tile:
            raise OutOfMemory(f"The device has no memory left even for one tile of {width}×{height} pixels")
        strips, seconds = [], 0.0
        for band in tiling.plan(pixels, spec, max(height * width // 2, spec.smallest_tile)):
            strips.append(tiling.flat_strip(pixels, band, variant.scale))
            for tile in band.tiles:
                output = self.run(variant, [tile.cut(pixels)], precision)
                tile.paste(output.tiles[0], strips[-1], band.top, variant.scale)
                seconds += output.gpu_seconds
        return BatchOutput([np.concatenate(strips)], seconds)
