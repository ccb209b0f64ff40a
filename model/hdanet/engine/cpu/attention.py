"""`HDABlock.attend` for one cell: norm, projections and both attentions, a window at a time, all in cache.

Scores are held transposed, a key to a row, so that softmax runs down the columns, many queries at once.
The norm bounds every pixel's length, and so those of all that is made from it: the scales for int16 are fixed.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hdanet.checkpoints import Tensors
from hdanet.engine.cpu.cells import CHANNELS, pixel
from hdanet.engine.cpu.matrices import (
    LENGTH,
    Factors,
    Panel,
    Rows,
    Transposed,
    longest_column,
    multiply,
    panel,
    put,
    put_two_rows,
    transpose,
)
from hdanet.engine.cpu.simd import LANES, Floats, aligned, exp2, full, load, maximum, routine, store, total
from hdanet.smoothness import CELL

PIXELS, WIDTH = 256, 32  # of a window, and of a query, key or value
QUERIES = 32  # whose scores are held at once
EPSILON = 1e-5  # `nn.LayerNorm`'s
NORMED = math.sqrt(CHANNELS)  # the length of a pixel after the norm
PARTS = Q, K, V, CHANNEL_Q, CHANNEL_K, CHANNEL_V = range(6)
SCORES, CHANNEL_SCORES, SPATIAL_OUT, CHANNEL_OUT = range(6, 10)


class Attentions(NamedTuple):
    """Each field has an entry for each block."""

    windows: NDArray[np.int64]
    qkv: Factors
    biases: Floats
    project: Factors
    channel_project: Floats
    gains: Floats
    """Of the products: the six `PARTS`, and the four that are named after them."""

    @classmethod
    def of(cls, blocks: list[tuple[tuple[int, int], Tensors]], dtype: DTypeLike) -> "Attentions":
        """From each block's window and tensors."""
        qkv, biases, project, channel_project, gains = map(np.stack, zip(*(_fold(t) for _, t in blocks), strict=True))
        floats = (panel(array, np.float32) for array in (channel_project, gains))
        windows = np.array([window for window, _ in blocks])
        return cls(windows, panel(qkv, dtype), panel(biases, np.float32), panel(project, dtype), *floats)


def _fold(block: Tensors) -> tuple[NDArray[Any], ...]:
    """Folds the norm's gain and bias, both score scales, α and β into the weights, and scales them for int16."""
    weights = (block["qkv.weight"] * block["norm.weight"]).reshape(len(PARTS), WIDTH, CHANNELS).mT.astype(np.float64)
    biases = (block["qkv.weight"] @ block["norm.bias"] + block["qkv.bias"]).reshape(len(PARTS), WIDTH)
    stretch = np.sqrt(np.linalg.eigvalsh(weights.mT @ weights)[:, -1].clip(1e-24))
    units = (NORMED * stretch + np.linalg.norm(biases, axis=1)) / LENGTH  # what one unit of each part stands for
    weight_units = longest_column(weights) / LENGTH
    spatial, channel = block["project.weight"].T.reshape(2, WIDTH, CHANNELS)
    spatial, channel = spatial * block["alpha"], channel * block["beta"]
    spatial_unit = longest_column(spatial) / LENGTH
    # Softmax only shares each row of this among the rows of the mixer, so no column of it is longer than its sum.
    channel_unit = np.abs(channel).sum(0, np.float64).max().clip(1e-12) / LENGTH
    gains = [
        *(weight_units * NORMED / LENGTH / units),
        units[Q] * units[K] / math.sqrt(WIDTH) / math.log(2),
        units[CHANNEL_Q] * units[CHANNEL_K] / PIXELS / math.log(2),
        units[V] * spatial_unit,
        units[CHANNEL_V] * channel_unit,
    ]
    scaled = weights / weight_units[:, None, None], biases / units[:, None], spatial / spatial_unit
    return *scaled, channel / channel_unit, np.array(gains)


class Scratch(NamedTuple):
    normed: Factors
    parts: Factors
    channel_parts: Floats
    """Channel attention sums over a whole window, for which fixed scales leave too few bits. It is little work."""
    scores: Floats
    shares: Factors
    small: Factors
    """In turn the mixer, some queries, and what they attended to."""
    change: Floats

    @classmethod
    def of(cls, dtype: DTypeLike) -> "Scratch":
        return cls(
            aligned(PIXELS, CHANNELS, dtype=dtype),
            aligned(len(PARTS), PIXELS, WIDTH, dtype=dtype),
            aligned(2, PIXELS, WIDTH),
            aligned(PIXELS, QUERIES),
            aligned(PIXELS, QUERIES, dtype=dtype),
            aligned(WIDTH, CHANNELS, dtype=dtype),
            aligned(PIXELS, CHANNELS),
        )


@routine
def _normalise(x: Floats, at: int, out: Factors, row: int) -> None:
    a, b, c, d = load(x, at), load(x, at + LANES), load(x, at + 2 * LANES), load(x, at + 3 * LANES)
    mean = total(a + b + (c + d)) * np.float32(1 / CHANNELS)
    a, b, c, d = a - mean, b - mean, c - mean, d - mean
    gain = np.float32(LENGTH) / np.sqrt(total(a * a + b * b + (c * c + d * d)) + np.float32(CHANNELS * EPSILON))
    put(out, row * CHANNELS, a * gain, b * gain)
    put(out, row * CHANNELS + 2 * LANES, c * gain, d * gain)


@routine
def _softmax(scores: Floats, rows: int, whole: float, out: Factors) -> None:
    """Down each of 32 columns, in base 2, so that it sums to `whole`. `out` is a `Panel`, and may be `scores`."""
    left, right = load(scores, 0), load(scores, LANES)
    for at in range(0, rows * QUERIES, 2 * QUERIES):
        left = maximum(left, maximum(load(scores, at), load(scores, at + QUERIES)))
        right = maximum(right, maximum(load(scores, at + LANES), load(scores, at + QUERIES + LANES)))
    left_sum = right_sum = full(0.0)
    for at in range(0, rows * QUERIES, QUERIES):
        a, b = exp2(load(scores, at) - left), exp2(load(scores, at + LANES) - right)
        store(scores, at, a)
        store(scores, at + LANES, b)
        left_sum, right_sum = left_sum + a, right_sum + b
    gains = whole / left_sum, whole / right_sum
    for row in range(0, rows, 2):
        for half in range(2):
            at = row * QUERIES + half * LANES
            upper, lower = load(scores, at) * gains[half], load(scores, at + QUERIES) * gains[half]
            put_two_rows(Panel(out, 0, QUERIES), row, half * LANES, upper, lower)


@routine
def _attend_window(blocks: Attentions, block: int, scratch: Scratch) -> None:
    """From `scratch.normed` to `scratch.change`."""
    normed, parts, channel_parts, scores, shares, small, change = scratch
    qkv, biases, gains, size = blocks.qkv[block], blocks.biases[block], blocks.gains[block], PIXELS * WIDTH
    for part in range(6):
        a, b = Rows(normed, 0, CHANNELS), Panel(qkv, part * CHANNELS * WIDTH, WIDTH)
        gain, bias = gains[part], Rows(biases, part * WIDTH, 0)
        if part == V:
            multiply(a, b, gain, bias, Panel(parts, V * size, WIDTH), PIXELS, CHANNELS, WIDTH)
        elif CHANNEL_Q <= part <= CHANNEL_K:
            multiply(a, b, gain, bias, Rows(channel_parts, (part - CHANNEL_Q) * size, WIDTH), PIXELS, CHANNELS, WIDTH)
        else:
            multiply(a, b, gain, bias, Rows(parts, part * size, WIDTH), PIXELS, CHANNELS, WIDTH)

    # Channel attention. Its shares join the projection first, so the pixels pass through one product only.
    keys, queries, table = (
        Transposed(channel_parts, size, WIDTH),
        Panel(channel_parts, 0, WIDTH),
        Rows(scores, 0, QUERIES),
    )
    multiply(keys, queries, gains[CHANNEL_SCORES], None, table, WIDTH, PIXELS, WIDTH)
    _softmax(scores, WIDTH, 1.0, scores)
    mixer, values = Panel(small, 0, CHANNELS), Rows(parts, CHANNEL_V * size, WIDTH)
    multiply(table, Panel(blocks.channel_project[block], 0, CHANNELS), 1.0, None, mixer, WIDTH, WIDTH, CHANNELS)
    multiply(values, mixer, gains[CHANNEL_OUT], None, Rows(change, 0, CHANNELS), PIXELS, WIDTH, CHANNELS)

    # Spatial attention.
    columns, project = Panel(small, 0, QUERIES), Panel(blocks.project[block], 0, CHANNELS)
    for first in range(0, PIXELS, QUERIES):
        for n in range(0, QUERIES, LANES):
            target = Panel(small, n * 4 // small.itemsize, QUERIES)
            transpose(Rows(parts, Q * size + (first + n) * WIDTH, WIDTH), target, WIDTH)
        multiply(Rows(parts, K * size, WIDTH), columns, gains[SCORES], None, table, PIXELS, WIDTH, QUERIES)
        _softmax(scores, PIXELS, LENGTH, shares)
        weighted = Panel(shares, 0, QUERIES)
        multiply(Transposed(parts, V * size, WIDTH), weighted, 1 / LENGTH, None, columns, WIDTH, PIXELS, QUERIES)
        out = Rows(change, first * CHANNELS, CHANNELS)
        multiply(Transposed(small, 0, QUERIES), project, gains[SPATIAL_OUT], out, out, QUERIES, WIDTH, CHANNELS)


@routine
def attend(x: Floats, blocks: Attentions, block: int, scratch: Scratch) -> None:
    """Changes the cell in place."""
    height, width = blocks.windows[block, 0], blocks.windows[block, 1]
    for window in range(CELL * CELL // PIXELS):
        corner = pixel(window * width // CELL * height, window * width % CELL)
        for i in range(height):
            for j in range(width):
                _normalise(x, (corner + pixel(i - 1, j - 1)) * CHANNELS, scratch.normed, i * width + j)
        _attend_window(blocks, block, scratch)
        for i in range(height):
            start, length = (corner + pixel(i - 1, -1)) * CHANNELS, width * CHANNELS
            for at in range(0, length, LANES):
                store(x, start + at, load(x, start + at) + load(scratch.change, i * length + at))
