"""3×3 convolution with a quarter of the multiplications.

Winograd's F(4×4, 3×3), as in Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks": each 4×4 square of
output is Aᵀ[(G g Gᵀ) ⊙ (Bᵀ d B)]A, where d is the 6×6 square of input around it. Summed over channels, the ⊙ becomes
36 matrix products.
"""

import math

import numpy as np
from torch import nn

from hdanet.engine.cpu.simd import (
    LANES,
    Box,
    Floats,
    Vector,
    aligned,
    exp2,
    full,
    kernel,
    load,
    multiply,
    packed,
    routine,
    store,
)

G = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
GROUP = 32  # squares that share one reading of the filters

Ending = tuple[Floats, bool, Floats]
"""The bias, whether SiLU follows, and what to add last, which may be empty."""


class Winograd:
    def __init__(self, conv: nn.Conv2d, silu: bool = False) -> None:
        """The output's channels are padded with zeros to a multiple of 16."""
        assert conv.bias is not None
        spare = -conv.out_channels % LANES
        weight = np.pad(conv.weight.numpy(), ((0, spare), (0, 0), (0, 0), (0, 0)))
        self.filters = packed((G @ weight @ G.T).transpose(2, 3, 1, 0))
        self.bias = np.pad(conv.bias.numpy(), (0, spare))
        self.silu, self.inputs, self.outputs = silu, conv.in_channels, len(self.bias)

    def __call__(self, x: Floats, y: Floats, box: Box, skip: Floats | None = None) -> None:
        """y = conv(x) + skip, inside a box on the 32-pixel grid. Each is (H, W, channels)."""
        assert (x.shape[2], y.shape) == (self.inputs, (*x.shape[:2], self.outputs))
        assert skip is None or skip.shape == y.shape
        # The odd line between two of the 36 matrices keeps them out of each other's cache sets.
        squares, products = (aligned(36, GROUP * channels + LANES) for channels in (self.inputs, self.outputs))
        scratch = squares, products, aligned(36, LANES), np.zeros((1, LANES), np.float32)
        _convolve(x, self.filters, (self.bias, self.silu, y[:0] if skip is None else skip), y, box, scratch)


@routine
def _times_b(
    d0: Vector, d1: Vector, d2: Vector, d3: Vector, d4: Vector, d5: Vector, out: Floats, at: int, step: int
) -> None:
    """Bᵀ d."""
    store(out, at, 4.0 * d0 - 5.0 * d2 + d4)
    even, odd = d4 - 4.0 * d2, d3 - 4.0 * d1
    store(out, at + step, even + odd)
    store(out, at + 2 * step, even - odd)
    even, odd = d4 - d2, 2.0 * (d3 - d1)
    store(out, at + 3 * step, even + odd)
    store(out, at + 4 * step, even - odd)
    store(out, at + 5 * step, 4.0 * d1 - 5.0 * d3 + d5)


@routine
def _times_a(m: Floats, at: int, step: int) -> tuple[Vector, Vector, Vector, Vector]:
    """Aᵀ m."""
    m0, m1, m2, m3, m4, m5 = _six(m, at, step)
    sum12, sum34, gap12, gap34 = m1 + m2, m3 + m4, m1 - m2, m3 - m4
    return m0 + sum12 + sum34, gap12 + 2.0 * gap34, sum12 + 4.0 * sum34, gap12 + 8.0 * gap34 + m5


@routine
def _six(x: Floats, at: int, step: int) -> tuple[Vector, ...]:
    first = load(x, at), load(x, at + step), load(x, at + 2 * step)
    return (*first, load(x, at + 3 * step), load(x, at + 4 * step), load(x, at + 5 * step))


@routine
def _transform_input(x: Floats, top: int, left: int, squares: Floats, at: int, half: Floats) -> None:
    """Bᵀ d B, with zeros outside x."""
    height, width, channels = x.shape
    zero, step = full(0.0), squares.shape[1]
    for c in range(0, channels, LANES):
        for i in range(6):
            if 0 <= top + i - 1 < height:
                p = ((top + i - 1) * width + left) * channels + c
                d0 = load(x, p - channels) if left else zero
                d1, d2, d3, d4 = load(x, p), load(x, p + channels), load(x, p + 2 * channels), load(x, p + 3 * channels)
                d5 = load(x, p + 4 * channels) if left + 4 < width else zero
            else:
                d0 = d1 = d2 = d3 = d4 = d5 = zero
            _times_b(d0, d1, d2, d3, d4, d5, half, 6 * i * LANES, LANES)
        for j in range(6):
            d0, d1, d2, d3, d4, d5 = _six(half, j * LANES, 6 * LANES)
            _times_b(d0, d1, d2, d3, d4, d5, squares, j * step + at + c, 6 * step)


@routine
def _transform_output(products: Floats, at: int, ending: Ending, y: Floats, top: int, left: int, half: Floats) -> None:
    """Aᵀ m A, the bias, and what follows."""
    bias, silu, skip = ending
    _, width, channels = y.shape
    step = products.shape[1]
    for c in range(0, channels, LANES):
        for j in range(6):
            column = _times_a(products, j * step + at + c, 6 * step)
            for i in range(4):
                store(half, (6 * i + j) * LANES, column[i])
        for i in range(4):
            row = _times_a(half, 6 * i * LANES, LANES)
            for j in range(4):
                p, value = ((top + i) * width + left + j) * channels + c, row[j] + load(bias, c)
                if silu:
                    value = value / (1.0 + exp2(value * (-1 / math.log(2))))
                if len(skip):
                    value += load(skip, p)
                store(y, p, value)


@kernel
def _convolve(x: Floats, filters: Floats, ending: Ending, y: Floats, box: Box, scratch: tuple[Floats, ...]) -> None:
    squares, products, half, zeros = scratch
    top, bottom, left, right = box
    inputs, outputs, across = x.shape[2], y.shape[2], (right - left) // 4
    for first in range(0, (bottom - top) // 4 * across, GROUP):
        for n in range(GROUP):
            i, j = divmod(first + n, across)
            _transform_input(x, top + 4 * i, left + 4 * j, squares, n * inputs, half)
        for k in range(36):
            multiply(
                (squares, k * squares.shape[1], inputs, 1),
                (filters, k * inputs * outputs, LANES, inputs * LANES),
                (zeros, 0, 0, 0),
                (products, k * products.shape[1], outputs, LANES),
                GROUP,
                inputs,
                outputs,
            )
        for n in range(GROUP):
            i, j = divmod(first + n, across)
            _transform_output(products, n * outputs, ending, y, top + 4 * i, left + 4 * j, half)
