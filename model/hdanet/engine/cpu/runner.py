"""The CPU's runner: the network's layers are swapped for stand-ins that share each tile's patches among the cores."""

import math
import queue
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from time import perf_counter

import numpy as np
import torch
from torch import nn

from hdanet.engine import finish
from hdanet.engine.cpu.layers import patched
from hdanet.engine.cpu.patches import CREW, Crew, Patch, use_one_core
from hdanet.engine.runner import Result, Runner
from hdanet.network import HDANet
from hdanet.settings import EngineSettings
from hdanet.types import Pixels


def usable_cores() -> int:
    cores = torch.get_num_threads()
    with suppress(OSError, ValueError):  # no cgroup, or a quota of "max"
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, math.ceil(int(quota) / int(period)))
    return cores


def has_bf16() -> bool:
    return bool(torch.cpu._is_avx512_bf16_supported())


class CpuRunner(Runner):
    def __init__(self, settings: EngineSettings) -> None:
        super().__init__(settings, best_batch_megapixels=0.07)
        # A large tile takes seconds, so the second lane is kept for small ones. With a crew each, the operating system
        # shares the cores between the two.
        self.lanes = (math.inf, self.batch_pixels)
        self._crews = [Crew(settings.threads or usable_cores()) for _ in self.lanes]
        self._idle_crews: queue.LifoQueue[Crew] = queue.LifoQueue()
        for crew in self._crews:
            self._idle_crews.put(crew)

    def best_precision(self) -> str:
        """bf16 where the processor has it, unless a short trial shows that the fp32 kernels are faster still."""

        def seconds(precision: str) -> float:
            start = perf_counter()
            self.run("photo", 4, [np.zeros((128, 128, 3), np.uint8)], precision)
            return perf_counter() - start

        if not has_bf16():
            return "fp32"
        return min((seconds(precision), precision) for _ in range(3) for precision in ("fp32", "bf16"))[1]

    def start_lane(self) -> None:
        use_one_core()

    def prepare(self, network: HDANet, dtype: torch.dtype) -> HDANet:
        network.to(dtype=dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if dtype == torch.float32:
            from hdanet.engine.cpu.fused import fused  # Numba is slow to import, and a GPU has no use for it

            _swap(network, lambda layer: fused(layer) or patched(layer))
        else:
            _swap(network, patched)
        return network

    def forward(self, network: HDANet, tiles: Sequence[Pixels]) -> Result:
        small, scale, margin = torch.from_numpy(np.stack(tiles)), network.scale, finish.REACH
        batch, height, width, channels = small.shape
        result = np.empty((batch, height * scale, width * scale, channels), tiles[0].dtype)
        image, large = finish.to_image(small), torch.from_numpy(result).permute(0, 3, 1, 2)

        def complete(patch: Patch) -> None:
            part = patch.of(image, margin)
            levels, finite = finish.to_levels(network.assemble(patch.of(detail, margin), part), part, small)
            if not finite:
                raise finish.NotFinite
            patch.of(large, 0, scale).copy_(patch.without(levels, margin, scale))

        CREW.set(crew := self._idle_crews.get())
        try:
            detail = network.tail(network.trunk(network.shallow(image)))
            crew.each_patch(image, complete)
        finally:
            self._idle_crews.put(crew)
        return Result(list(result), 0)

    def rest(self) -> None:
        for crew in self._crews:
            crew.rest()

    def close(self) -> None:
        for crew in self._crews:
            crew.close()
        super().close()


def _swap(parent: nn.Module, stand_in: Callable[[nn.Module], nn.Module | None]) -> None:
    for name, layer in parent.named_children():
        if (other := stand_in(layer)) is None:
            _swap(layer, stand_in)
        else:
            setattr(parent, name, other)
