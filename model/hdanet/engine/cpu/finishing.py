"""From the tail's output to levels, for one cell, with the `corrections` that `finish.py` makes with torch.

An input pixel's part of the result is three vectors, one for each colour, whose first scale² lanes are its subpixels.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hdanet.engine.corrections import BLOCK, CONTRAST_REACH, EDGE_DOUBT, FULL_TRUST, HARMLESS, MISREAD, NO_TRUST
from hdanet.engine.cpu.cells import GONE, HIDDEN, Neighbours, pixel
from hdanet.engine.cpu.simd import LANES, Floats, aligned, full, lerp, load, maximum, minimum, routine, store, total
from hdanet.smoothness import CELL, FADE

BLOCKS = CELL // BLOCK
MARGIN = CONTRAST_REACH - 1
BELIEF = 6  # a block's entry in `Scratch.drift`: three gains, three offsets, and this
ZERO = np.float32(0)


def by_colour(tail: Floats, scale: int) -> Floats:
    """A tail's weight or bias, with outputs that give such vectors, in the image's units."""
    spread = np.zeros((3, LANES, *tail.shape[1:]), np.float32)
    spread[:, : scale**2] = tail.reshape(3, scale**2, *tail.shape[1:]) / 16
    return spread.reshape(HIDDEN, *tail.shape[1:])


class Subpixels(NamedTuple):
    """Each array holds vectors, with a value for each subpixel."""

    scale: int
    mean: Floats
    """Its weight in a block's mean."""
    across: Floats
    """How far it lies from its pixel's left edge, in blocks."""
    bilinear: Floats
    """The weights of the 3×3 pixels around it."""

    @classmethod
    def of(cls, scale: int) -> "Subpixels":
        centres = (np.arange(scale) + 0.5) / scale
        tent = (1 - np.abs(centres - 0.5 - np.arange(-1, 2)[:, None])).clip(0)
        mean, across, bilinear = aligned(LANES), aligned(LANES), aligned(9, LANES)
        mean[: scale**2], across[: scale**2] = 1 / (scale * BLOCK) ** 2, np.tile(centres, scale) / BLOCK
        bilinear[:, : scale**2] = np.kron(tent, tent)
        return cls(scale, mean, across, bilinear)


class Levels(NamedTuple):
    """The result, (tiles, height, width, 1 or 3), in one of these. The other is empty."""

    eight: NDArray[np.uint8]
    sixteen: NDArray[np.uint16]


class Scratch(NamedTuple):
    contrast: Floats
    drift: Floats
    row: Floats
    """`drift` at the height of one row of pixels."""
    levels: Floats
    """One row of pixels."""

    @classmethod
    def of(cls) -> "Scratch":
        side, blocks = CELL + 2 * MARGIN, BLOCKS + 2
        return cls(aligned(side, side), aligned(blocks, blocks, LANES), aligned(blocks, LANES), aligned(CELL, 3, LANES))


@routine
def _clamp(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@routine
def fade(early: Floats, around: Neighbours, detail: Floats) -> None:
    """Beside the cells that left, `detail` gives way to the early exit's."""
    for y in range(CELL):
        for x in range(CELL):
            downs, acrosses, distance = (y, -1, CELL - 1 - y), (x, -1, CELL - 1 - x), FADE
            for i in range(3):
                for j in range(3):
                    if around[i, j] == GONE:
                        distance = min(distance, max(downs[i], acrosses[j]))
            if distance < FADE:
                for at in range(pixel(y, x) * HIDDEN, pixel(y, x + 1) * HIDDEN, LANES):
                    store(detail, at, lerp(load(early, at), load(detail, at), full((distance + 0.5) / FADE)))


@routine
def assemble(image: Floats, top: int, left: int, subpixels: Subpixels, detail: Floats, means: Floats) -> bool:
    """`HDANet.assemble`, in place and clamped. Gives whether all was finite.

    `means` is (rows of blocks, columns, 2, 3), and gets the result's mean colour and the image's.
    """
    check = full(0.0)
    for block in range(BLOCKS * BLOCKS):
        row, column = divmod(block, BLOCKS)
        for c in range(3):
            made, wanted = full(0.0), ZERO
            for y in range(row * BLOCK, (row + 1) * BLOCK):
                for x in range(column * BLOCK, (column + 1) * BLOCK):
                    at, colour = pixel(y, x) * HIDDEN + c * LANES, image[top + y, left + x, c]
                    value = load(detail, at) + colour
                    check, value = check + value, minimum(maximum(value, 0.0), 1.0)
                    store(detail, at, value)
                    made, wanted = made + value, wanted + colour
            mean = means[top // BLOCK + row, left // BLOCK + column]
            mean[0, c], mean[1, c] = total(made * load(subpixels.mean, 0)), wanted / BLOCK**2
    return np.isfinite(total(check))  # type: ignore[no-any-return]


@routine
def _measure_contrast(image: Floats, top: int, left: int, contrast: Floats) -> None:
    """Into its first `CELL` rows and columns."""
    (height, width, _), side = image.shape, len(contrast)
    for i in range(side):
        for j in range(side):
            y, x, bend = top + i - MARGIN, left + j - MARGIN, ZERO
            if 0 <= y < height and 0 <= x < width:
                for c in range(3):
                    twice = image[y, x, c] + image[y, x, c]
                    if 0 < y < height - 1:
                        bend = max(bend, abs(image[y - 1, x, c] + image[y + 1, x, c] - twice))
                    if 0 < x < width - 1:
                        bend = max(bend, abs(image[y, x - 1, c] + image[y, x + 1, c] - twice))
            contrast[i, j] = bend
    for step, rows in ((1, side), (side, CELL)):
        for i in range(rows):
            for j in range(0, CELL, LANES):
                most = full(0.0)
                for n in range(2 * MARGIN + 1):
                    most = maximum(most, load(contrast, i * side + j + n * step))
                store(contrast, i * side + j, most)


@routine
def _doubt(index: int, length: int) -> float:
    inward = min(index, length - 1 - index)
    return EDGE_DOUBT[inward] if inward < len(EDGE_DOUBT) else 1.0


@routine
def _against_drift(means: Floats, row: int, column: int, out: Floats) -> None:
    rows, columns, worst = means.shape[0], means.shape[1], 0.0
    for c in range(3):
        made, wanted, count = 0.0, 0.0, 0
        for i in range(max(row - 1, 0), min(row + 2, rows)):
            for j in range(max(column - 1, 0), min(column + 2, columns)):
                made, wanted, count = made + means[i, j, 0, c], wanted + means[i, j, 1, c], count + 1
        made, drift = made / count, (made - wanted) / count
        worst = max(worst, abs(drift))
        drift *= _clamp(abs(drift) / HARMLESS - 1, 0.0, 1.0)
        darker, lighter = max(drift, 0) / max(made, HARMLESS), max(-drift, 0) / max(1 - made, HARMLESS)
        out[c], out[3 + c] = 1 - darker - lighter, lighter
    out[BELIEF] = _clamp(2 - worst / MISREAD, 0.0, 1.0)


@routine
def _correct_row(
    image: Floats, top: int, left: int, i: int, subpixels: Subpixels, large: Floats, scratch: Scratch
) -> None:
    """Into `scratch.levels`."""
    contrast, drift, row, levels = scratch
    y, (height, width, _) = top + i, image.shape
    upper, down = divmod(i + BLOCK // 2, BLOCK)  # blocks are interpolated between their centres
    for at in range(0, row.size, LANES):
        start = upper * row.size + at
        store(row, at, lerp(load(drift, start), load(drift, start + row.size), full((down + 0.5) / BLOCK)))
    ys = max(y - 1, 0), y, min(y + 1, height - 1)
    for j in range(CELL):
        x, (block, right) = left + j, divmod(j + BLOCK // 2, BLOCK)
        xs = max(x - 1, 0), x, min(x + 1, width - 1)
        a, b, across = row[block], row[block + 1], load(subpixels.across, 0) + right / BLOCK
        trust = (contrast[i, j] / (_doubt(y, height) * _doubt(x, width)) - NO_TRUST) * (1 / (FULL_TRUST - NO_TRUST))
        share = lerp(full(a[BELIEF]), full(b[BELIEF]), across) * _clamp(trust, 0.0, 1.0)
        for c in range(3):
            gain, offset = lerp(full(a[c]), full(b[c]), across), lerp(full(a[3 + c]), full(b[3 + c]), across)
            value = load(large, pixel(i, j) * HIDDEN + c * LANES) * gain + offset
            if min(trust, a[BELIEF], b[BELIEF]) < 1:
                plain = full(0.0)
                for n in range(9):
                    plain += load(subpixels.bilinear, n * LANES) * image[ys[n // 3], xs[n % 3], c]
                value = lerp(plain, value, share)
            store(levels, (3 * j + c) * LANES, value)


@routine
def _write_row(levels: Floats, peak: float, scale: int, out: NDArray[np.integer], y: int, left: int) -> None:
    channels = out.shape[2]
    for at in range(0, levels.size, 3 * LANES):
        if channels == 1:
            store(levels, at, (load(levels, at) + load(levels, at + LANES) + load(levels, at + 2 * LANES)) / 3.0)
        for place in range(at, at + channels * LANES, LANES):
            store(levels, place, minimum(maximum(load(levels, place) * peak + 0.5, 0.0), peak))
    for down in range(scale):
        line = out[y * scale + down, left * scale :]
        for across in range(scale):
            for c in range(channels):
                for j in range(CELL):
                    line[np.uint64(j * scale + across), c] = np.int32(levels[j, c, down * scale + across])


@routine
def finish(
    image: Floats,
    top: int,
    left: int,
    subpixels: Subpixels,
    large: Floats,
    means: Floats,
    out: Levels,
    tile: int,
    scratch: Scratch,
) -> None:
    """After `assemble` has run for the cell and its neighbours."""
    _measure_contrast(image, top, left, scratch.contrast)
    for i in range(BLOCKS + 2):
        for j in range(BLOCKS + 2):
            row = min(max(top // BLOCK + i - 1, 0), means.shape[0] - 1)
            column = min(max(left // BLOCK + j - 1, 0), means.shape[1] - 1)
            _against_drift(means, row, column, scratch.drift[i, j])
    for i in range(CELL):
        _correct_row(image, top, left, i, subpixels, large, scratch)
        if out.eight.size:
            _write_row(scratch.levels, 255.0, subpixels.scale, out.eight[tile], top + i, left)
        else:
            _write_row(scratch.levels, 65535.0, subpixels.scale, out.sixteen[tile], top + i, left)
