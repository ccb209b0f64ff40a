"""The one way from decoded pixels to enlarged pixels."""

import time
from collections.abc import Callable, Iterator

import numpy as np
import torch

from hdanet import checkpoints
from hdanet.network import HDANet
from hdanet.settings import EngineSettings
from hdanet.tally import Tally
from hdanet.types import MODELS, SCALES, Model, Pixels


class Engine:
    """Holds the networks on one device. Any number of threads may call `enlarge` at once."""

    def __init__(self, settings: EngineSettings | None = None, on_batch: Callable[[int], None] | None = None) -> None:
        """`on_batch` hears how many tiles each batch held."""
        self.settings = settings or EngineSettings.load()
        self.device = "cpu"
        self._on_batch = on_batch
        self._networks: dict[tuple[Model, int], HDANet] = {}

    def warm(self) -> None:
        """Load and run all six checkpoints, so that a bad one stops start-up and no job pays for a first run."""
        for model in MODELS:
            for scale in SCALES:
                list(self.enlarge(np.arange(48, dtype=np.uint8).reshape(4, 4, 3), model, scale))

    def device_memory_bytes(self) -> int:
        """GPU memory that this process holds; 0 on a CPU."""
        return 0

    def enlarge(self, pixels: Pixels, model: Model, scale: int, tally: Tally | None = None) -> Iterator[Pixels]:
        """Grey or RGB pixels -> strips of whole rows of the result, top to bottom, of the same type and channels."""
        tally = tally or Tally()
        tally.check()
        start = time.perf_counter()
        if (model, scale) not in self._networks:
            path = checkpoints.locate(model, scale, self.settings.weights_dir)
            self._networks[model, scale] = checkpoints.load(path)
        h, w, c = pixels.shape
        peak = np.iinfo(pixels.dtype).max
        padded = np.pad(pixels, ((4, -(h + 4) % 32), (4, -(w + 4) % 32), (0, 0)), "symmetric").astype(np.float32)
        with torch.inference_mode():
            small = torch.from_numpy(padded / peak)[None].permute(0, 3, 1, 2).expand(-1, 3, -1, -1)
            large = self._networks[model, scale](small)[0, :, 4 * scale :, 4 * scale :][:, : h * scale, : w * scale]
            large = large.mean(0, keepdim=True) if c == 1 else large
            result = (large.clamp(0, 1) * peak).round().permute(1, 2, 0).contiguous().numpy().astype(pixels.dtype)
        if self._on_batch:
            self._on_batch(1)
        tally.tiles += 1
        tally.done_pixels += h * w
        tally.inference_seconds += time.perf_counter() - start
        for top in range(0, h * scale, 64 * scale):
            yield result[top : top + 64 * scale]

    def close(self) -> None:
        self._networks.clear()
