"""Stand-ins that run fp32 layers through the Numba kernels."""

import math

from torch import Tensor, nn

from hdanet.engine.cpu.attention import Attention
from hdanet.engine.cpu.patches import POOL, Patch
from hdanet.engine.cpu.simd import LANES, Box, Floats, kernel, load, multiply, packed, store
from hdanet.engine.cpu.winograd import Winograd
from hdanet.network import HDABlock, Skip


def _arrays(*tensors: Tensor) -> list[Floats]:
    """(B, H, W, C) views of channels-last tensors."""
    return [tensor.permute(0, 2, 3, 1).numpy() for tensor in tensors]


class FusedConv(nn.Module):
    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv, self.channels = Winograd(conv), conv.out_channels

    def forward(self, features: Tensor) -> Tensor:
        result = POOL.get().features(features, self.conv.outputs)
        x, y = _arrays(features, result)
        POOL.get().each_patch(features, lambda p: self.conv(x[p.item], y[p.item], p[1:]))
        return result[:, : self.channels]


class FusedBlock(nn.Module):
    def __init__(self, block: HDABlock) -> None:
        super().__init__()
        self.conv1, self.conv2 = Winograd(block.conv1, silu=True), Winograd(block.conv2)
        self.attend = Attention(block)

    def forward(self, features: Tensor) -> Tensor:
        pool = POOL.get()
        between, result = pool.features(features, self.conv1.outputs), pool.features(features)
        x, hidden, y = _arrays(features, between, result)

        def finish(patch: Patch) -> None:
            self.conv2(hidden[patch.item], y[patch.item], patch[1:], skip=x[patch.item])
            self.attend(y[patch.item], patch[1:])

        pool.each_patch(features, lambda p: self.conv1(x[p.item], hidden[p.item], p[1:]))
        pool.each_patch(features, finish)
        return result


class FusedSkip(nn.Module):
    def __init__(self, skip: Skip) -> None:
        super().__init__()
        assert skip.bias is not None
        self.weights, self.bias = packed(skip.weight[:, :, 0, 0].T.numpy()), skip.bias.numpy()

    def forward(self, deep: Tensor, shallow: Tensor) -> Tensor:
        result = POOL.get().features(deep)
        x, skip, y = _arrays(deep, shallow, result)
        POOL.get().each_patch(deep, lambda p: _fuse(x[p.item], self.weights, self.bias, skip[p.item], y[p.item], p[1:]))
        return result


@kernel
def _fuse(x: Floats, weights: Floats, bias: Floats, skip: Floats, y: Floats, box: Box) -> None:
    _, width, channels = x.shape
    for row in range(box[0], box[1]):
        for column in range(box[2], box[3], 32):
            at = (row * width + column) * channels
            matrix, out = (weights, 0, LANES, channels * LANES), (y, at, channels, LANES)
            multiply((x, at, channels, 1), matrix, (bias, 0, 0, LANES), out, 32, channels, channels)
            for p in range(at, at + 32 * channels, LANES):
                store(y, p, load(y, p) + load(skip, p))


def fused(layer: nn.Module) -> nn.Module | None:
    """The stand-in, if the layer has a shape that the kernels take, as all those of the shipped checkpoints do."""
    if isinstance(layer, HDABlock):
        if len(layer.domains) < 2 or layer.conv2.kernel_size != (3, 3):
            return None
        sizes = (*layer.conv1.weight.shape[:2], layer.qkv.out_features // 6, math.prod(layer.window))
        return None if any(size % LANES for size in sizes) else FusedBlock(layer)
    if isinstance(layer, nn.Conv2d) and layer.in_channels % LANES == 0:
        return FusedSkip(layer) if isinstance(layer, Skip) else FusedConv(layer)
    return None
