"""The network's small layers, for one cell: the first convolution, and the 1×1 ones of the skips."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from hdanet.engine.cpu.cells import CHANNELS, SIDE, pixel
from hdanet.engine.cpu.matrices import LENGTH, Factors, Panel, Rows, longest_column, multiply, panel, quantise
from hdanet.engine.cpu.simd import LANES, Floats, aligned, load, routine, store
from hdanet.smoothness import CELL

TAPS = 12  # a row of the head's filter: three RGB pixels, and a fourth with no weight to fill the product


class Head(NamedTuple):
    """Always fp32, so that a 16-bit picture enters with all its depth."""

    filters: Floats
    bias: Floats

    @classmethod
    def of(cls, weight: Floats, bias: Floats) -> "Head":
        rows = np.pad(weight.transpose(2, 3, 1, 0), ((0, 0), (0, 1), (0, 0), (0, 0))).reshape(3, TAPS, CHANNELS)
        return cls(panel(rows, np.float32), bias)


class Skips(NamedTuple):
    weights: Factors
    units: Floats
    biases: Floats

    @classmethod
    def of(cls, layers: list[tuple[Floats, Floats]], dtype: DTypeLike) -> "Skips":
        weights = np.stack([weight[:, :, 0, 0].T for weight, _ in layers])
        units = (longest_column(weights) / LENGTH).astype(np.float32)
        return cls(panel(weights / units[:, None, None], dtype), units, np.stack([bias for _, bias in layers]))


class Scratch(NamedTuple):
    centred: Floats
    factor: Factors

    @classmethod
    def of(cls, dtype: DTypeLike) -> "Scratch":
        return cls(aligned(SIDE, SIDE + 1, 3), aligned(CELL, CHANNELS, dtype=dtype))


@routine
def shallow(image: Floats, top: int, left: int, head: Head, y: Floats, scratch: Scratch) -> None:
    """`HDANet.shallow`, for the cell of the image that has this corner."""
    centred, (height, width, _) = scratch.centred, image.shape
    for i in range(SIDE):
        for j in range(SIDE):
            inside = 0 <= top + i - 1 < height and 0 <= left + j - 1 < width
            for c in range(3):
                centred[i, j, c] = image[top + i - 1, left + j - 1, c] * (255 / 64) - 2 if inside else 0
    for i in range(CELL):
        out = Rows(y, pixel(i, 0) * CHANNELS, CHANNELS)
        for c in range(0, CHANNELS, LANES):
            for j in range(CELL):
                store(y, out.start + j * CHANNELS + c, load(head.bias, c))
        for row in range(3):
            taps, filters = (
                Rows(centred, (i + row) * (SIDE + 1) * 3, 3),
                Panel(head.filters, row * TAPS * CHANNELS, CHANNELS),
            )
            multiply(taps, filters, 1.0, out, out, CELL, TAPS, CHANNELS)


@routine
def skip(deep: Floats, skips: Skips, layer: int, source: Floats, y: Floats, scratch: Scratch) -> None:
    """`Skip`: y = source + conv(deep). y may be `source`."""
    weights = Panel(skips.weights[layer], 0, CHANNELS)
    for i in range(CELL):
        start = pixel(i, 0) * CHANNELS
        for at in range(0, CELL * CHANNELS, LANES):
            store(y, start + at, load(source, start + at) + load(skips.biases, layer * CHANNELS + at % CHANNELS))
        unit = skips.units[layer] * quantise(Rows(deep, start, CHANNELS), CELL, CHANNELS, scratch.factor)
        out = Rows(y, start, CHANNELS)
        multiply(Rows(scratch.factor, 0, CHANNELS), weights, unit, out, out, CELL, CHANNELS, CHANNELS)


@routine
def add(a: Floats, b: Floats, y: Floats) -> None:
    for at in range(0, y.size, LANES):
        store(y, at, load(a, at) + load(b, at))
