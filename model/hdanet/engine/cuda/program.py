"""HDANet of the shipped shape in fp16: its weights as the kernels take them, and the order in which those run."""

from typing import NamedTuple

import torch
from torch import Tensor

from hdanet.engine import finish
from hdanet.engine.cuda import convolutions, finishing
from hdanet.engine.cuda.attention import Attention, Linear, attend
from hdanet.engine.cuda.convolutions import Convolution
from hdanet.network import HDABlock, HDANet, ResidualGroup


class Block(NamedTuple):
    first: Convolution
    second: Convolution
    attention: Attention


class Group(NamedTuple):
    blocks: list[Block]
    skip: Linear

    @classmethod
    def of(cls, group: ResidualGroup) -> "Group":
        layers = (layer for layer in group.blocks if isinstance(layer, HDABlock))
        blocks = [Block(Convolution.of(b.conv1), Convolution.of(b.conv2), Attention.of(b)) for b in layers]
        return cls(blocks, Linear.of(group.fuse))


class Program:
    def __init__(self, network: HDANet) -> None:
        """`network` is in fp32, on the GPU."""
        self._scale, self._config = network.scale, network.config
        self._head, self._tail = Convolution.of(network.head, inputs=3), Convolution.of(network.tail)
        self._groups = [Group.of(group) for group in network.trunk.groups if isinstance(group, ResidualGroup)]
        self._long_skip = Linear.of(network.trunk.fuse)

    @torch.inference_mode()
    def __call__(self, tiles: Tensor) -> tuple[Tensor, Tensor]:
        """(B, H, W, 1 or 3) levels -> the enlarged levels, and whether the network's output was finite."""
        image = finish.to_image(tiles)
        x = shallow = convolutions.head(image, self._head)
        for group in self._groups:
            skips = [(group.skip, x), *[(self._long_skip, shallow)] * (group is self._groups[-1])]
            for block in group.blocks:
                hidden = convolutions.convolve(x, block.first, self._config.hidden, silu=True)
                x = convolutions.convolve(hidden, block.second, self._config.channels, residual=x)
                x = attend(x, block.attention, skips if block is group.blocks[-1] else ())
        detail = convolutions.convolve(x, self._tail, finishing.DETAIL.value)
        return finishing.to_levels(detail, image, tiles, self._scale)
