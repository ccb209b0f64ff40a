"""`HDABlock.attend`, and the skips that follow it, as one kernel. Each program has one window, and only its result
reaches the GPU's memory."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from hdanet.network import HDABlock, Skip

WINDOW, CHANNELS, HEAD = tl.constexpr(256), tl.constexpr(64), tl.constexpr(32)
QUERY, KEY, VALUE, CHANNEL_QUERY, CHANNEL_KEY, CHANNEL_VALUE = map(tl.constexpr, range(6))
LAUNCH = {"QUERIES": 64, "KEYS": 256, "num_warps": 4, "num_stages": 1}


class Linear(NamedTuple):
    weight: Tensor
    """(inputs, outputs)."""
    bias: Tensor

    @classmethod
    def of(cls, skip: Skip) -> "Linear":
        assert skip.bias is not None
        return cls(skip.weight.flatten(1).T.half().contiguous(), skip.bias)


class Attention(NamedTuple):
    qkv: Linear
    """With the LayerNorm's gain and bias in it, and the factors of both domains' scores."""
    projection: Tensor
    window_width: int

    @classmethod
    def of(cls, block: HDABlock) -> "Attention":
        factors = block.qkv.bias.new_ones(6, HEAD.value)
        factors[QUERY.value] = math.log2(math.e) / math.sqrt(HEAD.value)  # a GPU's own exponential has base 2
        factors[CHANNEL_QUERY.value] = math.log2(math.e)
        weight = (block.qkv.weight * block.norm.weight).T * factors.flatten()
        bias = (block.qkv.bias + (block.qkv.weight * block.norm.bias).sum(1)) * factors.flatten()
        return cls(Linear(weight.half().contiguous(), bias), block.projection().T.half().contiguous(), block.window[1])


def attend(x: Tensor, layer: Attention, skips: Sequence[tuple[Linear, Tensor]] = ()) -> Tensor:
    """Each of `skips` is the weights of a `Skip`, and its shallow features."""
    result, flat = torch.empty_like(x), tuple((*linear, shallow) for linear, shallow in skips)
    _attend[(x.numel() // (WINDOW.value * CHANNELS.value),)](
        x, *layer.qkv, layer.projection, flat, result, x.shape[2], layer.window_width, len(skips), **LAUNCH
    )
    return result


@triton.jit
def _places(pixels: tl.tensor, width: int, WINDOW_WIDTH: tl.constexpr) -> tl.tensor:
    """Where the features of these pixels of the program's window lie. A batch's tiles count as one tall tile."""
    across = width // WINDOW_WIDTH
    y = tl.program_id(0) // across * (WINDOW // WINDOW_WIDTH) + pixels // WINDOW_WIDTH
    x = tl.program_id(0) % across * WINDOW_WIDTH + pixels % WINDOW_WIDTH
    return (y * width + x)[:, None] * CHANNELS + tl.arange(0, CHANNELS)[None, :]


@triton.jit
def _normalised(features: tl.tensor) -> tl.tensor:
    centred = features.to(tl.float32) - tl.sum(features.to(tl.float32), 1)[:, None] / CHANNELS
    return (centred * tl.rsqrt(tl.sum(centred * centred, 1) / CHANNELS + 1e-5)[:, None]).to(tl.float16)


@triton.jit
def _part(normalised: tl.tensor, weight: tl.tensor, bias: tl.tensor, PART: tl.constexpr) -> tl.tensor:
    """A query, key or value."""
    columns = PART * HEAD + tl.arange(0, HEAD)[None, :]
    matrix = tl.load(weight + tl.arange(0, CHANNELS)[:, None] * 6 * HEAD + columns)
    return (tl.dot(normalised, matrix) + tl.load(bias + columns)).to(tl.float16)


@triton.jit
def _rows(matrix: tl.tensor, FIRST: tl.constexpr, COUNT: tl.constexpr) -> tl.tensor:
    return tl.load(matrix + tl.arange(FIRST, FIRST + COUNT)[:, None] * CHANNELS + tl.arange(0, CHANNELS)[None, :])


@triton.jit
def _attend(
    x: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    projection: tl.tensor,
    skips: tl.tuple,
    result: tl.tensor,
    width: int,
    WINDOW_WIDTH: tl.constexpr,
    SKIPS: tl.constexpr,
    QUERIES: tl.constexpr,
    KEYS: tl.constexpr,
) -> None:
    keys, values, likeness = (), (), tl.zeros((HEAD, HEAD), tl.float32)
    for part in tl.static_range(WINDOW // KEYS):
        some = _normalised(tl.load(x + _places(part * KEYS + tl.arange(0, KEYS), width, WINDOW_WIDTH)))
        keys, values = keys + (_part(some, weight, bias, KEY),), values + (_part(some, weight, bias, VALUE),)
        channel_queries = _part(some, weight, bias, CHANNEL_QUERY)
        likeness = tl.dot(tl.trans(channel_queries), _part(some, weight, bias, CHANNEL_KEY), likeness)

    # Channel attention mixes every pixel's values alike, so it joins its projection in one small matrix.
    likeness /= WINDOW
    mix = tl.exp2(likeness - tl.max(likeness, 1)[:, None])
    mix = (mix / tl.sum(mix, 1)[:, None]).to(tl.float16)
    channel_projection = tl.dot(tl.trans(mix), _rows(projection, HEAD, HEAD)).to(tl.float16)

    for first in range(0, WINDOW, QUERIES):  # the scores of a whole window would not fit in the registers
        places = _places(first + tl.arange(0, QUERIES), width, WINDOW_WIDTH)
        features = tl.load(x + places)
        normalised = _normalised(features)
        queries = _part(normalised, weight, bias, QUERY)
        for part in tl.static_range(WINDOW // KEYS):
            scores = tl.dot(queries, tl.trans(keys[part]))
            if part == 0:
                top = tl.max(scores, 1)
                shares = tl.exp2(scores - top[:, None])
                spatial, whole = tl.dot(shares.to(tl.float16), values[part]), tl.sum(shares, 1)
            else:
                higher = tl.maximum(top, tl.max(scores, 1))
                shares, fade, top = tl.exp2(scores - higher[:, None]), tl.exp2(top - higher), higher
                spatial = tl.dot(shares.to(tl.float16), values[part], spatial * fade[:, None])
                whole = whole * fade + tl.sum(shares, 1)
        spatial *= (1 / whole)[:, None]
        total = tl.dot(spatial.to(tl.float16), _rows(projection, 0, HEAD))
        total = tl.dot(_part(normalised, weight, bias, CHANNEL_VALUE), channel_projection, total) + features
        for index in tl.static_range(SKIPS):
            skip_weight, skip_bias, shallow = skips[index]
            total = tl.dot(total.to(tl.float16), _rows(skip_weight, 0, CHANNELS))
            total += tl.load(skip_bias + tl.arange(0, CHANNELS))[None, :] + tl.load(shallow + places)
        tl.store(result + places, total)
