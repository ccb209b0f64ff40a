"""The GPU's backend, for any network: fp16, channels-last, and levels rather than floats through pinned memory."""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from hdanet import checkpoints
from hdanet.engine import compiling, finish
from hdanet.engine.backend import Backend, Enlarged, Network, NotFinite
from hdanet.engine.modules import DTYPES, as_module
from hdanet.errors import DeviceLost
from hdanet.gpu import driver_cuda_version
from hdanet.models.catalogue import Source
from hdanet.network import HDANet
from hdanet.types import Pixels, Precision

# Not cuDNN's, which torch prefers on an H100: it builds a plan for each new shape and thread, and all jobs would wait.
ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def pinned(size: int) -> Tensor:
    return torch.empty(size, dtype=torch.uint8, pin_memory=True)


class Staging(threading.local):
    """A feeder's pinned memory. torch never frees any, so each has one block, and results are copied out."""

    block: Tensor | None = None

    def views(self, dtype: torch.dtype, *shapes: tuple[int, ...]) -> list[Tensor]:
        sizes = [math.prod(shape) * dtype.itemsize for shape in shapes]
        if self.block is None or len(self.block) < sum(sizes):
            self.block = pinned(1 << (sum(sizes) - 1).bit_length())  # as torch would round it
        parts = self.block[: sum(sizes)].split(sizes)
        return [part.view(dtype).view(shape) for part, shape in zip(parts, shapes, strict=True)]


class CudaBackend(Backend):
    """All feeders share one stream for computing, and one for the copy back."""

    def __init__(self, device: torch.device, precision: Precision, compile: bool) -> None:
        self._device, self._precision, self._compile = device, precision, compile
        self._compute, self._download = torch.cuda.Stream(device), torch.cuda.Stream(device)
        self._turn, self._staging = threading.Lock(), Staging()
        self._compiled: compiling.Forward | None = None
        self._memory_bytes = 0

    def start_feeder(self) -> None:
        torch.cuda.set_device(self._device)

    @contextmanager
    def _computing(self) -> Iterator[None]:
        with (
            self._turn,
            torch.inference_mode(),
            torch.cuda.stream(self._compute),
            sdpa_kernel(ATTENTION),
            torch.backends.cudnn.flags(enabled=True, allow_tf32=False),  # or fp32 would have only fp16's digits
        ):
            yield

    def tune(self) -> None:
        if self._compile:
            network = self.prepare(checkpoints.read(checkpoints.locate("photo", 4)), self._precision)
            with self._computing():
                self._compiled = compiling.try_compiling(network)

    @torch.inference_mode()
    def prepare(self, source: Source, precision: Precision) -> nn.Module:
        module = as_module(source)
        with self._computing():
            module.to(self._device, DTYPES[precision])
            if isinstance(module, HDANet):
                module.to(memory_format=torch.channels_last)
                if self._compiled:
                    compiling.use_compiled(module, self._compiled)
        return module

    def forward(self, network: Network, tiles: Sequence[Pixels]) -> list[Enlarged]:
        try:
            return self._forward(network, tiles)
        except RuntimeError:
            try:
                torch.cuda.synchronize(self._device)
            except RuntimeError as error:  # an error that sticks belongs to the context, not to this batch
                raise DeviceLost("The GPU stopped working, and the process must be restarted") from error
            raise

    @torch.inference_mode()
    def _forward(self, network: Network, tiles: Sequence[Pixels]) -> list[Enlarged]:
        (height, width, channels), scale, count = tiles[0].shape, network.scale, len(tiles)
        shapes = (count, height * scale, width * scale, channels), (count, height, width, channels), (1,)
        large, small, finite = self._staging.views(torch.uint8 if tiles[0].itemsize == 1 else torch.uint16, *shapes)
        np.stack(tiles, out=small.numpy())
        start, end, copying = (torch.cuda.Event(enable_timing=True) for _ in range(3))
        copied = torch.cuda.Event(enable_timing=True, blocking=True)  # no spinning: the codecs need the cores
        with self._computing():
            start.record()
            image = finish.to_image(small.to(self._device, non_blocking=True))
            levels, flag = finish.to_levels(network.prepared(image), image, small, network.spec)
            end.record()
            with torch.cuda.stream(self._download):
                self._download.wait_event(end)
                copying.record()
                large.copy_(levels.permute(0, 2, 3, 1), non_blocking=True)
                finite.view(torch.bool)[0].copy_(flag, non_blocking=True)
                copied.record()
        copied.synchronize()  # `levels` and `flag` live until here, so the other feeder cannot reuse their memory
        self._memory_bytes = torch.cuda.memory_reserved(self._device)  # asking later could block, if the GPU hangs
        if not finite.view(torch.bool)[0]:
            raise NotFinite
        seconds = (start.elapsed_time(end) + copying.elapsed_time(copied)) / 1000
        return [Enlarged(tile.copy(), network.precision, seconds / count) for tile in large.numpy()]

    def memory_bytes(self) -> int:
        return self._memory_bytes

    def describe(self) -> dict[str, str]:
        query = torch.zeros(1, 1, 256, 32, dtype=DTYPES[self._precision], device=self._device)
        with self._computing():
            attention = SDPBackend(torch._fused_sdp_choice(query, query, query)).name.lower()
        driver = driver_cuda_version()
        return {
            "device": torch.cuda.get_device_name(self._device),
            "driver": "CUDA {}.{}".format(*driver) if driver else "not NVIDIA's",
            "attention": f"torch {torch.__version__}, {attention}, {'compiled' if self._compiled else 'eager'}",
        }
