"""The one way from decoded pixels to enlarged pixels."""

import logging
import time
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import wait
from itertools import islice

import numpy as np

from hdanet.auto.chooser import Chooser
from hdanet.engine import tiling
from hdanet.engine.batcher import Batcher, Request
from hdanet.engine.runner import Runner
from hdanet.models import Variant
from hdanet.models.catalogue import Catalogue
from hdanet.settings import EngineSettings
from hdanet.tally import Tally
from hdanet.types import MODELS, SCALES, Mask, Pixels

CHECK_SECONDS = 0.2  # between looks at a waiting job's cancel flag and deadline


class Engine:
    """Holds the networks on one device. Any number of threads may call `enlarge` at once."""

    def __init__(
        self,
        settings: EngineSettings | None = None,
        on_batch: Callable[[int], None] | None = None,
        catalogue: Catalogue | None = None,
    ) -> None:
        """`on_batch` hears how many tiles each batch held."""
        self.settings = settings = settings or EngineSettings.load()
        self.catalogue = catalogue or Catalogue(settings)
        self.runner = Runner(settings, self.catalogue)
        if self.runner.passed_over:
            logging.getLogger(__name__).warning("%s", self.runner.passed_over)
        self.device, self.chooser = self.runner.device, Chooser()
        self._batcher = Batcher(self.runner, on_batch)

    def warm(self) -> None:
        """Load and run every shipped checkpoint, so that a bad one stops start-up and no job pays for a first run."""
        self.runner.backend.tune()
        self.runner.networks.clear()
        sample = np.arange(48, dtype=np.uint8).reshape(4, 4, 3)
        self.chooser.choose([(sample, None)])
        for model in MODELS:
            for scale in SCALES:
                list(self.enlarge(sample, model, scale))

    def check_alive(self) -> None:
        """Raises `DeviceLost` if a batch is long overdue."""
        self._batcher.check_alive()

    def device_memory_bytes(self) -> int:
        """GPU memory that this process holds; 0 on a CPU."""
        return self.runner.backend.memory_bytes()

    def enlarge(
        self,
        pixels: Pixels,
        model: str,
        scale: int,
        tally: Tally | None = None,
        strength: float | None = None,
        wanted: Mask | None = None,
    ) -> Generator[Pixels, None, None]:
        """Grey or RGB pixels -> strips of whole rows of the result, top to bottom, of the same type and channels.

        `scale` is one of the model's native ones. With `wanted`, only those pixels' results are right. Later tiles
        run while the caller works on a strip. Closing the generator withdraws them.
        """
        tally, job, resumed = tally or Tally(), object(), time.perf_counter()
        spec = self.catalogue.find(model)
        variant, weight = Variant(spec.id, scale, None if strength == 1 else strength), max(1, spec.cost)
        most_pixels = min(spec.largest_tile(self.settings.tile), self.runner.room(spec))
        bands = tiling.plan(pixels, spec, most_pixels, wanted, few_shapes=self.runner.few_shapes)
        unsent = (Request(variant, tile.cut(pixels), tile.area * weight) for band in bands for tile in band.tiles)
        sent: deque[Request] = deque()
        # Enough tiles ahead to keep every feeder busy, and no more: their results wait in memory.
        largest = max((tile.area for band in bands for tile in band.tiles), default=1)
        ahead = 1 + len(self.runner.feeders) * max(1, int(self.runner.batch_pixels / (largest * weight)))
        try:
            for band in bands:
                tally.check()
                skipped, outputs = (band.bottom - band.top) * pixels.shape[1] - band.tiled_area, []
                tally.skipped_pixels += skipped
                tally.done_pixels += skipped
                for tile in band.tiles:
                    sent.extend(more := list(islice(unsent, ahead - len(sent))))
                    self._batcher.submit(job, more)
                    outputs.append(self._receive(sent.popleft(), tile, tally))
                for strip in band.strips(pixels, outputs, scale):
                    tally.inference_seconds += time.perf_counter() - resumed
                    yield strip
                    resumed = time.perf_counter()
        finally:
            self._batcher.withdraw(job)

    def close(self) -> None:
        self._batcher.close()
        self.runner.networks.clear()
        self.runner.backend.close()

    def _receive(self, request: Request, tile: tiling.Tile, tally: Tally) -> Pixels:
        tally.awaited = request.future
        while not (wait([request.future], CHECK_SECONDS).done or request.future.cancelled()):
            tally.check()
            self.check_alive()
        tally.awaited = None
        large, tally.precision, gpu_seconds, left_early = request.future.result()
        tally.tiles += 1
        tally.done_pixels += tile.kept_area
        tally.skipped_pixels += 0 if left_early is None else tile.kept_among(left_early)
        tally.network_pixels += tile.area
        tally.gpu_seconds += gpu_seconds
        tally.check()
        return large
