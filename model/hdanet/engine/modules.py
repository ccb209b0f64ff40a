"""What the backends that run torch's own layers have in common."""

import torch
from torch import nn

from hdanet.checkpoints import Checkpoint
from hdanet.models.catalogue import Source
from hdanet.network import HDABlock
from hdanet.types import Precision

DTYPES: dict[Precision, torch.dtype] = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


def as_module(source: Source) -> nn.Module:
    module = source.without_exit().network() if isinstance(source, Checkpoint) else source
    for layer in module.requires_grad_(False).modules():
        if isinstance(layer, HDABlock):
            layer.fold()
    return module
