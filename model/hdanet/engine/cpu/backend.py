"""HDANet on a CPU: its layers are swapped for stand-ins that share each tile's patches among the cores."""

import queue
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np
import torch
from torch import nn

from hdanet.engine import finish
from hdanet.engine.backend import Backend, BatchOutput, Network
from hdanet.engine.cpu.layers import patched
from hdanet.engine.cpu.patches import POOL, Patch, PatchPool
from hdanet.network import HDANet
from hdanet.threads import use_one_core
from hdanet.types import Pixels


def has_bf16() -> bool:
    return bool(torch.cpu._is_avx512_bf16_supported())


class CpuBackend(Backend):
    def __init__(self, cores: int, feeders: int) -> None:
        # With a pool for each feeder, the operating system shares the cores between a large tile and a small one.
        self._pools = [PatchPool(cores) for _ in range(feeders)]
        self._idle_pools: queue.LifoQueue[PatchPool] = queue.LifoQueue()
        for pool in self._pools:
            self._idle_pools.put(pool)

    def takes(self, module: nn.Module) -> bool:
        return isinstance(module, HDANet)

    def start_feeder(self) -> None:
        use_one_core()

    def prepare(self, module: nn.Module, dtype: torch.dtype) -> nn.Module:
        module.to(dtype=dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if dtype == torch.float32:
            from hdanet.engine.cpu.fused import fused  # Numba is slow to import, and a GPU has no use for it

            _swap(module, lambda layer: fused(layer) or patched(layer))
        else:
            _swap(module, patched)
        return module

    def forward(self, network: Network, tiles: Sequence[Pixels]) -> BatchOutput:
        layers = cast(HDANet, network.module)
        small, scale, margin = torch.from_numpy(np.stack(tiles)), network.scale, finish.REACH
        batch, height, width, channels = small.shape
        result = np.empty((batch, height * scale, width * scale, channels), tiles[0].dtype)
        image, large = finish.to_image(small), torch.from_numpy(result).permute(0, 3, 1, 2)

        def complete(patch: Patch) -> None:
            part = patch.of(image, margin)
            levels, finite = finish.to_levels(
                layers.assemble(patch.of(detail, margin), part), part, small, network.spec
            )
            if not finite:
                raise finish.NotFinite
            patch.of(large, 0, scale).copy_(patch.without(levels, margin, scale))

        POOL.set(pool := self._idle_pools.get())
        try:
            detail = layers.tail(layers.trunk(layers.shallow(image)))
            pool.each_patch(image, complete)
        finally:
            self._idle_pools.put(pool)
        return BatchOutput(list(result), 0)

    def rest(self) -> None:
        for pool in self._pools:
            pool.rest()

    def close(self) -> None:
        for pool in self._pools:
            pool.close()


def _swap(parent: nn.Module, stand_in: Callable[[nn.Module], nn.Module | None]) -> None:
    for name, layer in parent.named_children():
        if (other := stand_in(layer)) is None:
            _swap(layer, stand_in)
        else:
            setattr(parent, name, other)
