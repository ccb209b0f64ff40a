"""The GPU's runner: fp16, channels-last, and levels rather than floats through pinned memory."""

import math
import threading
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from hdanet.engine import finish
from hdanet.engine.compiling import Compiler
from hdanet.engine.runner import PRECISIONS, Result, Runner
from hdanet.errors import ConfigurationError, DeviceLost
from hdanet.network import HDANet
from hdanet.settings import EngineSettings
from hdanet.types import Pixels


def find_gpu(name: str) -> torch.device:
    index, found = int(name.partition(":")[2] or 0), torch.cuda.device_count() if torch.cuda.is_available() else 0
    if index >= found:
        build = "" if torch.version.cuda else f" (torch {torch.__version__} is built without CUDA)"
        raise ConfigurationError(f"HDANET_DEVICE is {name}, but PyTorch finds {found} CUDA devices{build}")
    return torch.device("cuda", index)


def pinned(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    return torch.empty(shape, dtype=dtype, pin_memory=True)


class CudaRunner(Runner):
    # Both lanes feed one stream: while one waits for its batch and the copy back, the other queues the next.
    lanes = (math.inf, math.inf)

    def __init__(self, settings: EngineSettings) -> None:
        super().__init__(settings, best_batch_megapixels=1)
        self._device = find_gpu(settings.device)
        self._compute, self._download = torch.cuda.Stream(self._device), torch.cuda.Stream(self._device)
        self._turn = threading.Lock()
        self._compiler = Compiler(self._device, PRECISIONS[self.precision], pause=self._turn)

    def best_precision(self) -> str:
        return "fp16"

    def start_lane(self) -> None:
        torch.cuda.set_device(self._device)

    def prepare(self, network: HDANet, dtype: torch.dtype) -> HDANet:
        with self._turn:
            network.to(self._device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
            torch.cuda.synchronize(self._device)  # that was on the default stream, which ours do not wait for
        self._compiler.attach(network)
        return network

    def forward(self, network: HDANet, tiles: Sequence[Pixels]) -> Result:
        try:
            return self._forward(network, tiles)
        except RuntimeError:
            try:
                torch.cuda.synchronize(self._device)
            except RuntimeError as error:  # an error that sticks belongs to the context, not to this batch
                raise DeviceLost("The GPU stopped working, and the process must be restarted") from error
            raise

    def _forward(self, network: HDANet, tiles: Sequence[Pixels]) -> Result:
        (height, width, channels), scale = tiles[0].shape, network.scale
        dtype = torch.uint8 if tiles[0].dtype == np.uint8 else torch.uint16
        small = pinned((len(tiles), height, width, channels), dtype)
        large, finite = pinned((len(tiles), height * scale, width * scale, channels), dtype), pinned((), torch.bool)
        np.stack(tiles, out=small.numpy())
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        copied = torch.cuda.Event(blocking=True)  # sleep rather than spin: the codecs need the cores
        with self._turn:
            with torch.cuda.stream(self._compute):
                start.record()
                image = finish.to_image(small.to(self._device, non_blocking=True))
                levels, flag = finish.to_levels(network(image), image, small)
                end.record()
            with torch.cuda.stream(self._download):
                self._download.wait_event(end)
                large.copy_(levels.permute(0, 2, 3, 1), non_blocking=True)
                finite.copy_(flag, non_blocking=True)
                copied.record()
        copied.synchronize()  # `levels` and `flag` live until here, so the other lane cannot reuse their memory
        if not finite:
            raise finish.NotFinite
        return Result(list(large.numpy()), start.elapsed_time(end) / 1000)

    def memory_bytes(self) -> int:
        return torch.cuda.memory_reserved(self._device)

    def warmed(self) -> None:
        if self.settings.compile:
            self._compiler.start()

    def close(self) -> None:
        self._compiler.close()
        super().close()
