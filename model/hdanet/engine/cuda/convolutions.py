"""The 3×3 convolutions, each with what follows it: a bias, and SiLU or a residual."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import Tensor, nn

WIDTH = tl.constexpr(64)  # the sides of Triton's blocks are powers of two, so fewer channels are padded to this many
PIXELS = tl.constexpr(128)  # that one program makes


class Convolution(NamedTuple):
    weight: Tensor
    """(9 × inputs, outputs), tap by tap, padded with zeros."""
    bias: Tensor

    @classmethod
    def of(cls, layer: nn.Conv2d, inputs: int = WIDTH.value) -> "Convolution":
        assert layer.bias is not None
        lacking = (0, WIDTH.value - layer.out_channels)
        taps = F.pad(layer.weight.permute(2, 3, 1, 0), (*lacking, 0, inputs - layer.in_channels))
        return cls(taps.flatten(0, 2).half().contiguous(), F.pad(layer.bias, lacking))


def head(image: Tensor, layer: Convolution) -> Tensor:
    """`HDANet.shallow`, of a channels-last image."""
    batch, _, height, width = image.shape
    features = image.new_empty((batch, height, width, WIDTH.value), dtype=torch.float16)
    _head[(batch * height * width // PIXELS.value,)](image, *layer, features, height, width)
    return features


def convolve(x: Tensor, layer: Convolution, outputs: int, silu: bool = False, residual: Tensor | None = None) -> Tensor:
    batch, height, width, inputs = x.shape
    result = x.new_empty((batch, height, width, outputs))
    _convolve[(batch * height * width // PIXELS.value,)](
        x, *layer, residual, result, height, width, inputs, outputs, silu
    )
    return result


@triton.jit
def _inside(pixels: tl.tensor, dy: tl.tensor, dx: tl.tensor, height: int, width: int) -> tl.tensor:
    """Whether each pixel's neighbour lies in the same tile."""
    y, x = pixels // width % height + dy, pixels % width + dx
    return (y >= 0) & (y < height) & (x >= 0) & (x < width)


@triton.jit
def _head(image: tl.tensor, weight: tl.tensor, bias: tl.tensor, features: tl.tensor, height: int, width: int) -> None:
    """One product, of each pixel's 27 neighbouring values."""
    pixels = tl.program_id(0) * PIXELS + tl.arange(0, PIXELS)[:, None]
    values, channels = tl.arange(0, 32), tl.arange(0, WIDTH)[None, :]
    dy, dx, colour = values[None, :] // 9 - 1, values[None, :] // 3 % 3 - 1, values[None, :] % 3
    inside = _inside(pixels, dy, dx, height, width) & (dy < 2)
    near = tl.load(image + (pixels + dy * width + dx) * 3 + colour, inside, 0)
    centred = tl.where(inside, (near * 255 - 128) / 64, 0).to(tl.float16)
    taps = tl.load(weight + values[:, None] * WIDTH + channels, values[:, None] < 27, 0)
    tl.store(features + pixels * WIDTH + channels, tl.dot(centred, taps) + tl.load(bias + channels))


@triton.jit
def _convolve(
    x: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    residual: "tl.tensor | None",
    result: tl.tensor,
    height: int,
    width: int,
    INPUTS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    SILU: tl.constexpr,
) -> None:
    pixels = tl.program_id(0) * PIXELS + tl.arange(0, PIXELS)[:, None]
    channels = tl.arange(0, WIDTH)[None, :]
    total = tl.zeros((PIXELS, WIDTH), tl.float32)
    for tap in range(9):
        dy, dx = tap // 3 - 1, tap % 3 - 1
        inside = _inside(pixels, dy, dx, height, width) & (channels < INPUTS)
        near = tl.load(x + (pixels + dy * width + dx) * INPUTS + channels, inside, 0)
        total = tl.dot(near, tl.load(weight + (tap * WIDTH + tl.arange(0, WIDTH)[:, None]) * WIDTH + channels), total)
    total += tl.load(bias + channels)
    if SILU:
        total *= tl.sigmoid(total)
    if residual is not None:
        total += tl.load(residual + pixels * OUTPUTS + channels)
    tl.store(result + pixels * OUTPUTS + channels, total, channels < OUTPUTS)
