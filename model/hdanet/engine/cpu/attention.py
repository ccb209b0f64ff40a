"""`HDABlock.attend` as one kernel: norm, projections and both attentions, a window at a time, all in cache.

Scores are held transposed, a key to a row, so that softmax runs down the columns, 16 queries at once.
"""

import math

import numpy as np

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
    maximum,
    multiply,
    packed,
    routine,
    store,
    total,
)
from hdanet.network import HDABlock

Q, K, V, CHANNEL_Q, CHANNEL_K, CHANNEL_V = range(6)


class Attention:
    def __init__(self, block: HDABlock) -> None:
        """Folds the norm's gain and bias, both score scales, α and β into the weights."""
        self.window, self.epsilon = block.window, block.norm.eps
        self.pixels, self.channels, self.width = (
            math.prod(block.window),
            block.qkv.in_features,
            block.qkv.out_features // 6,
        )
        scales = np.ones((6, self.width), np.float32)
        scales[Q], scales[CHANNEL_Q] = 1 / math.log(2) / math.sqrt(self.width), 1 / math.log(2) / self.pixels
        self.qkv = packed((block.qkv.weight * block.norm.weight).T.numpy() * scales.ravel())
        self.bias = block.qkv(block.norm.bias).numpy() * scales.ravel()
        self.project = packed(block.projection().T.numpy())

    def __call__(self, x: Floats, box: Box) -> None:
        """x: (H, W, channels), changed in place inside top, bottom, left, right: multiples of the window."""
        assert x.shape[2] == self.channels
        pixels, channels, width = self.pixels, self.channels, self.width
        scratch = (
            aligned(pixels, channels),
            aligned(6, pixels, width),
            aligned(width, LANES),
            aligned(max(pixels, width), LANES),
            aligned(width, channels),
            np.zeros((1, LANES), np.float32),
        )
        _attend(x, box, self.window, self.epsilon, self.qkv, self.bias, self.project, scratch)


@routine
def _normalise(x: Floats, at: int, epsilon: float, out: Floats, row: int) -> None:
    channels = x.shape[2]
    sums = squares = full(0.0)
    for c in range(0, channels, LANES):
        sums += load(x, at + c)
    mean = total(sums) * np.float32(1 / channels)
    for c in range(0, channels, LANES):
        centred = load(x, at + c) - mean
        squares += centred * centred
    gain = np.float32(1) / np.sqrt(total(squares) * np.float32(1 / channels) + np.float32(epsilon))
    for c in range(0, channels, LANES):
        store(out, row * channels + c, (load(x, at + c) - mean) * gain)


@routine
def _exponentiate(scores: Floats, rows: int) -> Vector:
    """Softmax down each column, but for the last step: the result is what to multiply each column by."""
    even, odd, sums = load(scores, 0), load(scores, 0), full(0.0)
    for at in range(0, rows * LANES, 2 * LANES):
        even, odd = maximum(even, load(scores, at)), maximum(odd, load(scores, at + LANES))
    highest = maximum(even, odd)
    for at in range(0, rows * LANES, LANES):
        power = exp2(load(scores, at) - highest)
        store(scores, at, power)
        sums += power
    return 1.0 / sums


@kernel
def _attend(
    x: Floats,
    box: Box,
    window: tuple[int, int],
    epsilon: float,
    qkv: Floats,
    bias: Floats,
    project: Floats,
    scratch: tuple[Floats, ...],
) -> None:
    rows, parts, panel, scores, mixer, zeros = scratch
    _, pixels, width = parts.shape
    channels, size, nothing = x.shape[2], pixels * width, (zeros, 0, 0, 0)
    as_rows, as_panel, as_scores = (rows, 0, channels, LANES), (panel, 0, LANES, 0), (scores, 0, LANES, 0)
    as_mixer = (mixer, 0, channels, LANES)
    for top in range(box[0], box[1], window[0]):
        for left in range(box[2], box[3], window[1]):
            for i in range(window[0]):
                for j in range(window[1]):
                    _normalise(x, ((top + i) * x.shape[1] + left + j) * channels, epsilon, rows, i * window[1] + j)
            for part in range(6):
                weights = (qkv, part * width * channels, LANES, channels * LANES)
                offsets, out = (bias, part * width, 0, LANES), (parts, part * size, width, LANES)
                multiply((rows, 0, channels, 1), weights, offsets, out, pixels, channels, width)

            # Channel attention. Its weights join the projection first, so the pixels pass through one product only.
            for first in range(0, width, LANES):
                keys, queries = (parts, CHANNEL_K * size, 1, width), (parts, CHANNEL_Q * size + first, width, 0)
                multiply(keys, queries, nothing, as_scores, width, pixels, LANES)
                share = _exponentiate(scores, width)
                for at in range(0, width * LANES, LANES):
                    store(scores, at, load(scores, at) * share)
                weights = (project, (width + first) * LANES, LANES, 2 * width * LANES)
                so_far = as_mixer if first else nothing
                multiply((scores, 0, LANES, 1), weights, so_far, as_mixer, width, LANES, channels)
            multiply((parts, CHANNEL_V * size, width, 1), as_mixer, nothing, as_rows, pixels, width, channels)

            # Spatial attention, for 16 pixels at a time.
            for first in range(0, pixels, LANES):
                for n in range(LANES):
                    for d in range(width):
                        panel[d, n] = parts[Q, first + n, d]
                multiply((parts, K * size, width, 1), as_panel, nothing, as_scores, pixels, width, LANES)
                share = _exponentiate(scores, pixels)
                multiply((parts, V * size, 1, width), as_scores, nothing, as_panel, width, pixels, LANES)
                for at in range(0, width * LANES, LANES):
                    store(panel, at, load(panel, at) * share)
                out = (rows, first * channels, channels, LANES)
                multiply((panel, 0, 1, LANES), (project, 0, LANES, 2 * width * LANES), out, out, LANES, width, channels)

            for i in range(window[0]):
                start, length = ((top + i) * x.shape[1] + left) * channels, window[1] * channels
                for at in range(0, length, LANES):
                    store(x, start + at, load(x, start + at) + load(rows, i * length + at))
