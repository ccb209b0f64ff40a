"""`HDANet.assemble` and `finish.to_levels`, with no floats of the output's size. `finish.py` decides what to mend."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import Tensor

from hdanet.engine import finish
from hdanet.engine.corrections import BLOCK

DETAIL = tl.constexpr(48)  # the tail's channels at ×4; at other scales the last are unused
PIXELS, COLUMNS = tl.constexpr(64), tl.constexpr(128)  # of the input, and of the output, that one program takes


def to_levels(detail: Tensor, image: Tensor, like: Tensor, scale: int) -> tuple[Tensor, Tensor]:
    """The tail's output -> (B, H, W, C) with the type and channels of `like`, and whether it was finite."""
    (batch, height, width, channels), means = like.shape, torch.empty_like(image)
    _means[(batch * height * width // PIXELS.value,)](detail, image, means, scale)
    made = F.avg_pool2d(means, BLOCK)
    maps = (x.contiguous(memory_format=torch.channels_last) for x in finish.against_drift(made, image))
    levels, peak = like.new_empty((batch, height * scale, width * scale, channels)), torch.iinfo(like.dtype).max
    _levels[(batch * height, triton.cdiv(width * scale, COLUMNS.value))](
        detail, image, finish.trust(image).contiguous(), *maps, levels, height, width, channels, peak, scale, BLOCK
    )
    return levels, made.sum().isfinite()


@triton.jit
def _assembled(detail: tl.tensor, colour: tl.tensor) -> tl.tensor:
    return tl.clamp(detail.to(tl.float32) / 16 + colour, 0.0, 1.0)


@triton.jit
def _means(detail: tl.tensor, image: tl.tensor, means: tl.tensor, SCALE: tl.constexpr) -> None:
    """The mean colour of each input pixel's result. It is not finite if the network overflowed there."""
    pixels, parts = tl.program_id(0) * PIXELS + tl.arange(0, PIXELS), tl.arange(0, 16)[None, :]
    used = parts < SCALE * SCALE
    for colour in tl.static_range(3):
        made = tl.load(detail + pixels[:, None] * DETAIL + colour * SCALE * SCALE + parts, used, 0)
        large = _assembled(made, tl.load(image + pixels * 3 + colour)[:, None])
        large = tl.where(tl.abs(made) < float("inf"), large, float("inf"))
        tl.store(means + pixels * 3 + colour, tl.sum(tl.where(used, large, 0), 1) / (SCALE * SCALE))


@triton.jit
def _between(index: tl.tensor, size: int, FACTOR: tl.constexpr) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """On an axis that is stretched by `FACTOR`: the two samples around an index, and the second one's share."""
    place = tl.maximum((index + 0.5) * (1 / FACTOR) - 0.5, 0.0)
    first = tl.minimum(place.to(tl.int32), size - 1)
    return first, tl.minimum(first + 1, size - 1), place - first


@triton.jit
def _bilinear(plane: tl.tensor, rows: tl.tuple, columns: tl.tuple, width: int) -> tl.tensor:
    """`plane` is one colour of three."""
    top, bottom, down = rows
    left, right, across = columns
    a, b = tl.load(plane + (top * width + left) * 3), tl.load(plane + (top * width + right) * 3)
    c, d = tl.load(plane + (bottom * width + left) * 3), tl.load(plane + (bottom * width + right) * 3)
    upper, lower = a + (b - a) * across, c + (d - c) * across
    return upper + (lower - upper) * down


@triton.jit(do_not_specialize=["channels"])
def _levels(
    detail: tl.tensor,
    image: tl.tensor,
    trust: tl.tensor,
    gains: tl.tensor,
    offsets: tl.tensor,
    beliefs: tl.tensor,
    levels: tl.tensor,
    height: int,
    width: int,
    channels: int,
    PEAK: tl.constexpr,
    SCALE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """A program makes the output rows of one input row. Those past the end of its part repeat the last one's work."""
    tile, y = tl.program_id(0) // height, tl.program_id(0) % height
    dy = tl.minimum(tl.arange(0, 4), SCALE - 1)[:, None]
    x = tl.minimum(tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS), width * SCALE - 1)[None, :]
    pixel, place = tl.program_id(0) * width + x // SCALE, (tl.program_id(0) * SCALE + dy) * width * SCALE + x
    rows, columns = _between(y * SCALE + dy, height, SCALE), _between(x, width, SCALE)
    block_rows, block_columns = _between(y, height // BLOCK, BLOCK), _between(x, width // BLOCK, BLOCK * SCALE)
    blocks = tile * (height // BLOCK) * (width // BLOCK) * 3
    share = tl.load(trust + pixel) * _bilinear(beliefs + blocks, block_rows, block_columns, width // BLOCK)
    grey = tl.zeros((4, COLUMNS), tl.float32)
    for colour in tl.static_range(3):
        made = tl.load(detail + pixel * DETAIL + (colour * SCALE + dy) * SCALE + x % SCALE)
        made = _assembled(made, tl.load(image + pixel * 3 + colour))
        made *= _bilinear(gains + blocks + colour, block_rows, block_columns, width // BLOCK)
        made += _bilinear(offsets + blocks + colour, block_rows, block_columns, width // BLOCK)
        plain = _bilinear(image + tile * height * width * 3 + colour, rows, columns, width)
        value = plain + (made - plain) * share
        tl.store(levels + place * 3 + colour, tl.clamp(value * PEAK + 0.5, 0.0, PEAK).to(tl.int32), channels == 3)
        grey += value / 3
    tl.store(levels + place, tl.clamp(grey * PEAK + 0.5, 0.0, PEAK).to(tl.int32), channels == 1)
