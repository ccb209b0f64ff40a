"""3×3 convolution with a quarter of the multiplications.

Winograd's F(4×4, 3×3), as in Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks": each 4×4 square of
output is Aᵀ[(G g Gᵀ) ⊙ (Bᵀ d B)]A, where d is the 6×6 square of input around it. Summed over channels, the ⊙ becomes
36 matrix products.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from hdanet.engine.cpu.cells import CHANNELS, HIDDEN, SIDE, pixel
from hdanet.engine.cpu.matrices import LENGTH, Factors, Panel, Rows, longest_column, multiply, panel, quantise
from hdanet.engine.cpu.simd import LANES, Floats, Vector, aligned, exp2, load, minimum, routine, store
from hdanet.smoothness import CELL

G = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
GROUP = 16  # squares that share one reading of the filters, and in int16 one scale
ACROSS = CELL // 4
STEP = GROUP * CHANNELS + LANES  # between two of the 36 matrices: the odd line keeps them in different cache sets


class Convolutions(NamedTuple):
    """Each from `CHANNELS` to `HIDDEN` channels, or back."""

    filters: Factors
    units: Floats
    """What one unit of each of the 36 filters stands for."""
    biases: Floats

    @classmethod
    def of(cls, layers: list[tuple[Floats, Floats]], dtype: DTypeLike) -> "Convolutions":
        """From weights and biases."""
        filters, units = aligned(len(layers), 36, CHANNELS * HIDDEN, dtype=dtype), aligned(len(layers), 36)
        biases, transform = aligned(len(layers), CHANNELS), np.kron(G, G).astype(np.float32)
        for index, (weight, bias) in enumerate(layers):
            outputs, inputs, _, _ = weight.shape
            # One small product for each input: BLAS would wake its threads for a large one, and they spin.
            matrices = (transform @ weight.transpose(1, 2, 3, 0).reshape(inputs, 9, outputs)).swapaxes(0, 1)
            units[index], biases[index, :outputs] = longest_column(matrices) / LENGTH, bias
            filters[index] = panel(matrices / units[index, :, None, None], dtype).reshape(36, -1)
        return cls(filters, units, biases)


class Scratch(NamedTuple):
    squares: Floats
    products: Floats
    half: Floats
    """A square that is transformed along one axis."""
    factor: Factors

    @classmethod
    def of(cls, dtype: DTypeLike) -> "Scratch":
        return cls(aligned(36, STEP), aligned(36, STEP), aligned(36, LANES), aligned(GROUP, CHANNELS, dtype=dtype))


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
def _transform_input(x: Floats, corner: int, squares: Floats, at: int, half: Floats) -> None:
    """Bᵀ d B."""
    channels = x.shape[2]
    for c in range(0, channels, LANES):
        for i in range(6):
            d0, d1, d2, d3, d4, d5 = _six(x, (corner + i * SIDE) * channels + c, channels)
            _times_b(d0, d1, d2, d3, d4, d5, half, 6 * i * LANES, LANES)
        for j in range(6):
            d0, d1, d2, d3, d4, d5 = _six(half, j * LANES, 6 * LANES)
            _times_b(d0, d1, d2, d3, d4, d5, squares, j * STEP + at + c, 6 * STEP)


@routine
def _transform_output(
    products: Floats, at: int, bias: Floats, silu: bool, skip: Floats, y: Floats, corner: int, half: Floats
) -> None:
    """Aᵀ m A, the bias, and what follows."""
    channels = y.shape[2]
    for c in range(0, channels, LANES):
        for j in range(6):
            column = _times_a(products, j * STEP + at + c, 6 * STEP)
            for i in range(4):
                store(half, (6 * i + j) * LANES, column[i])
        for i in range(4):
            row = _times_a(half, 6 * i * LANES, LANES)
            for j in range(4):
                p, value = (corner + i * SIDE + j) * channels + c, row[j] + load(bias, c)
                if silu:
                    value = value / (1.0 + exp2(minimum(60.0, value * (-1 / math.log(2)))))
                if channels == CHANNELS:
                    value += load(skip, p)
                store(y, p, value)


@routine
def convolve(
    x: Floats, layers: Convolutions, layer: int, silu: bool, skip: Floats, y: Floats, scratch: Scratch
) -> None:
    """y = conv(x) for one cell, whose halo is filled. If y has `CHANNELS`, `skip` is added, and may be y itself."""
    squares, products, half, factor = scratch
    filters, bias = layers.filters[layer], layers.biases[layer]
    for first in range(0, ACROSS * ACROSS, GROUP):
        for n in range(GROUP):
            top, left = divmod(first + n, ACROSS)
            _transform_input(x, pixel(4 * top - 1, 4 * left - 1), squares, n * CHANNELS, half)
        for k in range(36):
            source, a, out = (
                Rows(squares, k * STEP, CHANNELS),
                Rows(factor, 0, CHANNELS),
                Rows(products, k * STEP, CHANNELS),
            )
            unit, start = layers.units[layer, k], k * CHANNELS * HIDDEN
            if x.shape[2] == CHANNELS:
                unit *= quantise(source, GROUP, CHANNELS, factor)
                multiply(a, Panel(filters, start, HIDDEN), unit, None, out, GROUP, CHANNELS, HIDDEN)
            else:
                unit *= quantise(source, GROUP, HIDDEN, factor)
                multiply(a, Panel(filters, start, CHANNELS), unit, None, out, GROUP, HIDDEN, CHANNELS)
        for n in range(GROUP):
            top, left = divmod(first + n, ACROSS)
            _transform_output(products, n * CHANNELS, bias, silu, skip, y, pixel(4 * top, 4 * left), half)
