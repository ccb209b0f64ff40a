"""The backend for any network on a CPU: torch's own layers, on a whole tile, with all cores."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from hdanet.engine import finish
from hdanet.engine.backend import Backend, Enlarged, Network, NotFinite
from hdanet.engine.modules import DTYPES, as_module
from hdanet.models.catalogue import Source
from hdanet.network import HDANet
from hdanet.threads import use_cores
from hdanet.types import Pixels, Precision


class PlainBackend(Backend):
    def __init__(self, cores: int) -> None:
        self._cores = cores

    @torch.inference_mode()
    def prepare(self, source: Source, precision: Precision) -> nn.Module:
        module = as_module(source).to(dtype=DTYPES[precision])
        if isinstance(module, HDANet):
            module.to(memory_format=torch.channels_last)
        return module

    @torch.inference_mode()
    def forward(self, network: Network, tiles: Sequence[Pixels]) -> list[Enlarged]:
        small, before = torch.from_numpy(np.stack(tiles)), torch.get_num_threads()
        use_cores(self._cores)
        try:
            image = finish.to_image(small)
            levels, finite = finish.to_levels(network.prepared(image), image, small, network.spec)
        finally:
            use_cores(before)
        if not finite:
            raise NotFinite
        return [Enlarged(large, network.precision) for large in levels.permute(0, 2, 3, 1).contiguous().numpy()]
