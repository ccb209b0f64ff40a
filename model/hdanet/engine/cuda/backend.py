"""The GPU's backend, for any network: fp16, channels-last, and levels rather than floats through pinned memory."""

import logging
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from hdanet.checkpoints import Checkpoint, Config
from hdanet.engine import finish
from hdanet.engine.backend import Backend, Enlarged, Network, NotFinite, lacks_memory
from hdanet.engine.modules import DTYPES, as_module
from hdanet.errors import DeviceLost
from hdanet.gpu import driver_cuda_version
from hdanet.models.catalogue import Source
from hdanet.network import HDANet
from hdanet.smoothness import CELL
from hdanet.types import Pixels, Precision

# Not cuDNN's, which torch prefers on an H100: it builds a plan for each new shape and thread, and all jobs would wait.
ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
MOST_LENT = 4  # batches whose results jobs may read in pinned memory. torch never frees any, so the rest are copied.

Program = Callable[[Tensor], tuple[Tensor, Tensor]]
"""Levels in; levels out, and whether the network's output was finite."""

log = logging.getLogger(__name__)


def pinned(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    return torch.empty(shape, dtype=dtype, pin_memory=True)


class CudaBackend(Backend):
    """All feeders share one stream for computing, and one for the copy back."""

    def __init__(self, device: torch.device, precision: Precision, compile: bool) -> None:
        self._device, self._precision = device, precision
        # Triton has no tensor-core code for cards before Ampere.
        self._kernels = compile and precision == "fp16" and torch.cuda.get_device_capability(device) >= (8, 0)
        self._compute, self._download = torch.cuda.Stream(device), torch.cuda.Stream(device)
        self._turn, self._lendable = threading.Lock(), threading.Semaphore(MOST_LENT)
        self._memory_bytes = 0

    @property
    def few_shapes(self) -> bool:
        return not self._kernels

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

    @torch.inference_mode()
    def prepare(self, source: Source, precision: Precision) -> Program | nn.Module:
        module = as_module(source)
        with self._computing():
            fits = isinstance(source, Checkpoint) and source.config == Config() and source.scale <= 4
            if self._kernels and fits and precision == "fp16" and (program := self._compiled(module)):
                return program
            module.to(self._device, DTYPES[precision])
            if isinstance(module, HDANet):
                module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        return module

    def _compiled(self, network: nn.Module) -> Program | None:
        """Triton compiles a kernel when it first runs, for tiles of every size, and keeps it on disk."""
        assert isinstance(network, HDANet)
        try:
            from hdanet.engine.cuda import program

            compiled = program.Program(network.to(self._device))
            compiled(torch.zeros((1, CELL, CELL, 3), dtype=torch.uint8, device=self._device))
        except Exception as error:
            if lacks_memory(error):
                raise
            log.warning("HDANet runs on torch's slower layers, as its kernels do not compile: %s", str(error)[-500:])
            self._kernels = False
            return None
        return compiled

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
        dtype = torch.uint8 if tiles[0].itemsize == 1 else torch.uint16
        small, finite = pinned((count, height, width, channels), dtype), pinned((), torch.bool)
        large = pinned((count, height * scale, width * scale, channels), dtype)
        np.stack(tiles, out=small.numpy())
        start, end, copying = (torch.cuda.Event(enable_timing=True) for _ in range(3))
        copied = torch.cuda.Event(enable_timing=True, blocking=True)  # no spinning: the codecs need the cores
        with self._computing():
            start.record()
            levels, flag = _enlarge(network, small.to(self._device, non_blocking=True))
            end.record()
            with torch.cuda.stream(self._download):
                self._download.wait_event(end)
                copying.record()
                large.copy_(levels, non_blocking=True)
                finite.copy_(flag, non_blocking=True)
                copied.record()
        copied.synchronize()  # `levels` and `flag` live until here, so the other feeder cannot reuse their memory
        self._memory_bytes = torch.cuda.memory_reserved(self._device)  # asking later could block, if the GPU hangs
        if not finite:
            raise NotFinite
        seconds = (start.elapsed_time(end) + copying.elapsed_time(copied)) / 1000
        return [Enlarged(tile, network.precision, seconds / count) for tile in self._handed_over(large.numpy())]

    def _handed_over(self, results: Pixels) -> Sequence[Pixels]:
        if not self._lendable.acquire(blocking=False):
            return [tile.copy() for tile in results]
        weakref.finalize(results, self._lendable.release)  # each view of `results` keeps it alive
        return list(results)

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
            "attention": f"torch {torch.__version__}, " + ("HDANet's Triton kernels" if self._kernels else attention),
        }


def _enlarge(network: Network, tiles: Tensor) -> tuple[Tensor, Tensor]:
    if not isinstance(network.prepared, nn.Module):
        program: Program = network.prepared
        return program(tiles)
    image = finish.to_image(tiles)
    return finish.to_levels(network.prepared(image), image, tiles, network.spec)
