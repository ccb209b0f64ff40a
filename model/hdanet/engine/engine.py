"""The one way from decoded pixels to enlarged pixels."""

import time
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import wait
from itertools import islice

import numpy as np
import torch

from hdanet.engine import tiling
from hdanet.engine.batcher import Batcher, Request
from hdanet.engine.cpu.runner import CpuRunner
from hdanet.engine.cuda import CudaRunner
from hdanet.engine.runner import Runner
from hdanet.settings import EngineSettings
from hdanet.tally import Tally
from hdanet.types import MODELS, SCALES, Model, Pixels

CHECK_SECONDS = 0.2  # between looks at a waiting job's cancel flag and deadline


class Engine:
    """Holds the networks on one device. Any number of threads may call `enlarge` at once."""

    def __init__(self, settings: EngineSettings | None = None, on_batch: Callable[[int], None] | None = None) -> None:
        """`on_batch` hears how many tiles each batch held."""
        self.settings = settings = settings or EngineSettings.load()
        on_cpu = settings.device == "cpu" or (settings.device == "auto" and not torch.cuda.is_available())
        self.device = "cpu" if on_cpu else "cuda"
        self.runner: Runner = CpuRunner(settings) if on_cpu else CudaRunner(settings)
        self._batcher = Batcher(self.runner, on_batch)

    def warm(self) -> None:
        """Load and run all six checkpoints, so that a bad one stops start-up and no job pays for a first run."""
        sample = np.arange(48, dtype=np.uint8).reshape(4, 4, 3)
        for model in MODELS:
            for scale in SCALES:
                list(self.enlarge(sample, model, scale))
        self.runner.warmed()

    def device_memory_bytes(self) -> int:
        """GPU memory that this process holds; 0 on a CPU."""
        return self.runner.memory_bytes()

    def enlarge(
        self, pixels: Pixels, model: Model, scale: int, tally: Tally | None = None
    ) -> Generator[Pixels, None, None]:
        """Grey or RGB pixels -> strips of whole rows of the result, top to bottom, of the same type and channels.

        Later tiles run while the caller works on a strip. Closing the generator withdraws them.
        """
        tally, job, resumed = tally or Tally(), object(), time.perf_counter()
        bands = tiling.plan(pixels, self.settings.tile**2)
        unsent = (Request(model, scale, tile.cut(pixels)) for band in bands for tile in band.tiles)
        sent: deque[Request] = deque()
        # Enough tiles ahead to keep every lane busy, and no more: their results wait in memory.
        largest = max((tile.area for band in bands for tile in band.tiles), default=1)
        ahead = 1 + len(self.runner.lanes) * max(1, self.runner.batch_pixels // largest)
        try:
            for band in bands:
                tally.check()
                strip = tiling.flat_strip(pixels, band, scale)
                skipped = (band.bottom - band.top) * pixels.shape[1] - sum(tile.kept_area for tile in band.tiles)
                tally.skipped_pixels += skipped
                tally.done_pixels += skipped
                for tile in band.tiles:
                    sent.extend(more := list(islice(unsent, ahead - len(sent))))
                    self._batcher.submit(job, more)
                    tile.paste(_receive(sent.popleft(), tile, tally), strip, band.top, scale)
                tally.inference_seconds += time.perf_counter() - resumed
                yield strip
                resumed = time.perf_counter()
        finally:
            self._batcher.withdraw(job)

    def close(self) -> None:
        self._batcher.close()
        self.runner.close()


def _receive(request: Request, tile: tiling.Tile, tally: Tally) -> Pixels:
    while not (wait([request.future], CHECK_SECONDS).done or request.future.cancelled()):
        tally.check()
    large, gpu_seconds = request.future.result()
    tally.tiles += 1
    tally.done_pixels += tile.kept_area
    tally.network_pixels += tile.area
    tally.gpu_seconds += gpu_seconds
    tally.check()
    return large
