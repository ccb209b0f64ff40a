"""The GPU's backend, for any network: fp16, channels-last, and levels rather than floats through pinned memory."""

import threading
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from hdanet.engine import finish
from hdanet.engine.backend import Backend, Enlarged, Network, NotFinite
from hdanet.engine.compiling import Compiler
from hdanet.engine.modules import DTYPES, as_module
from hdanet.errors import ConfigurationError, DeviceLost
from hdanet.models.catalogue import Source
from hdanet.network import HDANet
from hdanet.settings import EngineSettings
from hdanet.types import Pixels, Precision


def find_gpu(name: str) -> torch.device:
    index, found = int(name.partition(":")[2] or 0), torch.cuda.device_count() if torch.cuda.is_available() else 0
    if index >= found:
        build = "" if torch.version.cuda else f" (torch {torch.__version__} is built without CUDA)"
        raise ConfigurationError(f"HDANET_DEVICE is {name}, but PyTorch finds {found} CUDA devices{build}")
    return torch.device("cuda", index)


def pinned(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    return torch.empty(shape, dtype=dtype, pin_memory=True)


class CudaBackend(Backend):
    """All feeders share one stream for computing, and one for the copy back."""

    def __init__(self, settings: EngineSettings, precision: Precision) -> None:
        self._device, self._compile = find_gpu(settings.device), settings.compile
        self._compute, self._download = torch.cuda.Stream(self._device), torch.cuda.Stream(self._device)
        self._turn = threading.Lock()
        self._compiler = Compiler(self._device, DTYPES[precision], pause=self._turn)

    def start_feeder(self) -> None:
        torch.cuda.set_device(self._device)

    @torch.inference_mode()
    def prepare(self, source: Source, precision: Precision) -> nn.Module:
        module = as_module(source)
        with self._turn:
            module.to(self._device, DTYPES[precision])
            if isinstance(module, HDANet):
                module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
                self._compiler.attach(module)
            torch.cuda.synchronize(self._device)  # that was on the default stream, which ours do not wait for
        return module

    @torch.inference_mode()
    def forward(self, network: Network, tiles: Sequence[Pixels]) -> list[Enlarged]:
        try:
            return self._forward(network, tiles)
        except RuntimeError:
            try:
                torch.cuda.synchronize(self._device)
            except RuntimeError as error:  # an error that sticks belongs to the context, not to this batch
                raise DeviceLost("The GPU stopped working, and the process must be restarted") from error
            raise

    def _forward(self, network: Network, tiles: Sequence[Pixels]) -> list[Enlarged]:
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
                levels, flag = finish.to_levels(network.prepared(image), image, small, network.spec)
                end.record()
            with torch.cuda.stream(self._download):
                self._download.wait_event(end)
                large.copy_(levels.permute(0, 2, 3, 1), non_blocking=True)
                finite.copy_(flag, non_blocking=True)
                copied.record()
        copied.synchronize()  # `levels` and `flag` live until here, so the other feeder cannot reuse their memory
        if not finite:
            raise NotFinite
        seconds = start.elapsed_time(end) / 1000 / len(tiles)
        return [Enlarged(tile, network.precision, seconds) for tile in large.numpy()]

    def memory_bytes(self) -> int:
        return torch.cuda.memory_reserved(self._device)

    def warmed(self) -> None:
        if self._compile:
            self._compiler.start()

    def close(self) -> None:
        self._compiler.close()
