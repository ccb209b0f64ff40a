"""The backend for any network on a CPU: torch's own layers, on a whole tile, with all cores."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from hdanet.engine import finish
from hdanet.engine.backend import Backend, BatchOutput, Network
from hdanet.threads import use_cores
from hdanet.types import Pixels


class PlainBackend(Backend):
    def __init__(self, cores: int) -> None:
        self._cores = cores

    def prepare(self, module: nn.Module, dtype: torch.dtype) -> nn.Module:
        return module.to(dtype=dtype)

    def forward(self, network: Network, tiles: Sequence[Pixels]) -> BatchOutput:
        small, before = torch.from_numpy(np.stack(tiles)), torch.get_num_threads()
        use_cores(self._cores)
        try:
            image = finish.to_image(small)
            levels, finite = finish.to_levels(network.module(image), image, small, network.spec)
        finally:
            use_cores(before)
        if not finite:
            raise finish.NotFinite
        return BatchOutput(list(levels.permute(0, 2, 3, 1).contiguous().numpy()), 0)
