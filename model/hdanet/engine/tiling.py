"""Where to cut a picture: overlapping tiles on the model's grid, and for HDANet none where the picture is flat.

Attention windows lie on a grid of cells, so a tile that starts on it sees the windows that the whole picture would.
Neighbours share the model's overlap and each drops its outer half, which hides the seam. Sides are any number of cells,
chosen to waste least.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from hdanet.models import ModelSpec
from hdanet.samples import band_height, dilated
from hdanet.smoothness import CELL
from hdanet.types import Mask, Pixels

BLOCK = 8  # a cell is flat if it has one colour, and so have this many pixels around it
TILE_COST = 2 * CELL * CELL  # what a tile costs beyond its pixels, so that a page is not cut into crumbs
BAND_CELLS = (3, 4, 6, 8, 12, 16, 18, 20, 24, 32)  # the heights that are tried for a row of tiles


class Span(NamedTuple):
    """Along one axis, in input pixels: the network reads start:stop, and first:last of its result is kept."""

    start: int
    stop: int
    first: int
    last: int

    @property
    def size(self) -> int:
        return self.stop - self.start

    def cells(self, side: int) -> slice:
        return slice(self.start // side, -(-self.stop // side))


@dataclass(frozen=True)
class Tile:
    rows: Span
    columns: Span

    @property
    def area(self) -> int:
        return self.rows.size * self.columns.size

    def cut(self, pixels: Pixels) -> Pixels:
        """The network's input: mirrored where it runs past the picture's bottom or right edge."""
        part = pixels[self.rows.start : self.rows.stop, self.columns.start : self.columns.stop]
        lacking = ((0, self.rows.size - part.shape[0]), (0, self.columns.size - part.shape[1]), (0, 0))
        return part if part.size == self.area * part.shape[2] else np.pad(part, lacking, "symmetric")

    def paste(self, large: Pixels, strip: Pixels, top: int, scale: int) -> None:
        """Put the kept part of the network's output into a strip that starts at row `top` of the result."""
        upper, lower = max(top, self.rows.first * scale), min(top + len(strip), self.rows.last * scale)
        if upper < lower:
            y, x, left, right = (edge * scale for edge in (self.rows.start, self.columns.start, *self.columns[2:]))
            strip[upper - top : lower - top, left:right] = large[upper - y : lower - y, left - x : right - x]

    @property
    def kept_area(self) -> int:
        return (self.rows.last - self.rows.first) * (self.columns.last - self.columns.first)

    def kept_among(self, cells: Mask) -> int:
        """How much of `kept_area` lies in those of the tile's cells."""
        heights, widths = (
            np.diff(np.arange(span.start, span.stop + 1, CELL).clip(span.first, span.last))
            for span in (self.rows, self.columns)
        )
        return int(heights @ cells @ widths)


@dataclass(frozen=True)
class Band:
    """Input rows top:bottom, and the tiles that make them. What no tile covers is flat."""

    top: int
    bottom: int
    tiles: list[Tile]

    @property
    def tiled_area(self) -> int:
        return sum(tile.kept_area for tile in self.tiles)

    def strips(self, pixels: Pixels, outputs: Sequence[Pixels], scale: int) -> Iterator[Pixels]:
        """These rows of the result, from the picture and the network's output for each tile.

        Strips are cut as the encoders take them. One is still in the processor's cache when it is encoded, and its
        memory serves for a later one: assembling a whole band at once takes twice as long.
        """
        (_, width, channels), top, bottom = pixels.shape, self.top * scale, self.bottom * scale
        rows, partly_flat = band_height(width * scale), self.tiled_area < (self.bottom - self.top) * width
        for upper, lower in pairwise([top, *range(top - top % rows + rows, bottom, rows), bottom]):
            strip = np.empty((lower - upper, width * scale, channels), pixels.dtype)
            if partly_flat:
                _fill_flat(pixels, strip, upper, scale)
            for tile, large in zip(self.tiles, outputs, strict=True):
                tile.paste(large, strip, upper, scale)
            yield strip


def plan(
    pixels: Pixels, spec: ModelSpec, most_pixels: int, wanted: Mask | None = None, *, few_shapes: bool = False
) -> list[Band]:
    """Bands that cover the picture from top to bottom, with tiles of at most `most_pixels`.

    Outside `wanted`, the result may be anything. With `few_shapes`, the sides of HDANet's tiles come from a short list.
    """
    if spec.finish == "hdanet":
        busy = busy_cells(pixels)
    else:
        busy = np.ones([-(-side // spec.multiple) for side in pixels.shape[:2]], bool)
    if wanted is not None:
        near = dilated(wanted, spec.overlap // 2)
        for axis, side in enumerate(wanted.shape):
            near = np.logical_or.reduceat(near, np.arange(0, side, spec.multiple), axis)
        busy &= near
    cells, fewest = most_pixels // spec.multiple**2, 3 * spec.overlap // spec.multiple
    if few_shapes and spec.finish == "hdanet":
        longest = math.isqrt(cells)
        sides = [*(side for side in (2, *range(4, longest, 4)) if side < longest), longest]
        pairs = product([side for side in sides if side >= fewest][-3:], repeat=2)
        plans = [_grown(_bands(busy, pixels.shape, spec, high, high * wide, wide), sides) for high, wide in pairs]
    else:
        heights = {min(height, len(busy)) for height in (fewest, *BAND_CELLS) if fewest <= height <= cells / fewest}
        plans = [list(_bands(busy, pixels.shape, spec, height, cells, cells)) for height in sorted(heights)]
    return min(plans, key=lambda bands: sum(tile.area + TILE_COST for band in bands for tile in band.tiles))


def _grown(bands: Iterable[Band], sides: list[int]) -> list[Band]:
    """Each tile reads on, down and to the right, until it has one of these sides, in cells."""

    def grown(span: Span) -> Span:
        return span._replace(stop=span.start + CELL * next(side for side in sides if side * CELL >= span.size))

    return [Band(b.top, b.bottom, [Tile(grown(t.rows), grown(t.columns)) for t in b.tiles]) for b in bands]


def busy_cells(pixels: Pixels) -> Mask:
    """For each cell, whether it needs the network."""
    height, width, channels = pixels.shape
    rows = pixels.reshape(height, -1)
    lefts = np.arange(0, width, CELL)
    # In a photograph, most cells prove busy in their first row.
    changed = pixels[::CELL] != pixels[::CELL, lefts].repeat(CELL, 1)[:, :width]
    busy: Mask = np.logical_or.reduceat(changed.reshape(len(changed), -1), lefts * channels, 1)
    for index in np.flatnonzero(~busy.all(1)):
        band = rows[max(0, index * CELL - BLOCK) : (index + 1) * CELL + BLOCK]
        down = (band != band[0]).any(0).reshape(width, channels).any(1)
        across = np.r_[False, (band[0, channels:] != band[0, :-channels]).reshape(-1, channels).any(1)]
        changes = np.r_[0, np.cumsum(down | across)]
        busy[index] = changes[np.minimum(lefts + CELL + BLOCK, width)] > changes[np.maximum(lefts - BLOCK, 0)]
    return busy


def _fill_flat(pixels: Pixels, strip: Pixels, top: int, scale: int) -> None:
    """Gives each cell its first pixel's colour. `top` is the strip's row in the result."""
    side = CELL * scale
    for y in range(top - top % side, top + len(strip), side):
        strip[max(0, y - top) : y + side - top] = pixels[y // scale, ::CELL].repeat(side, 0)[: strip.shape[1]]


def _bands(
    busy: Mask, shape: tuple[int, ...], spec: ModelSpec, band_cells: int, tile_cells: int, widest: int
) -> Iterator[Band]:
    def flat(top: int, bottom: int) -> Iterator[Band]:
        return (Band(y, min(y + 8 * CELL, bottom), []) for y in range(top, bottom, 8 * CELL))

    done, cell = 0, spec.multiple
    for rows in _spans(busy.max(1), spec, band_cells, shape[0]):
        yield from flat(done, rows.first)
        band = busy[rows.cells(cell)]
        tiles = []
        for columns in _spans(band.max(0), spec, min(widest, tile_cells // len(band)), shape[1]):
            used = band[:, columns.cells(cell)].any(1).tobytes()
            start, stop = rows.start + used.index(1) * cell, min(rows.stop, rows.start + (used.rindex(1) + 1) * cell)
            tiles.append(Tile(Span(start, stop, max(start, rows.first), min(stop, rows.last)), columns))
        yield Band(rows.first, done := rows.last, tiles)
    yield from flat(done, shape[0])


def _spans(busy: Mask, spec: ModelSpec, most_cells: int, length: int) -> Iterator[Span]:
    """Cover each run of busy cells with as few spans as possible, nearly equal in size."""
    cell, shared = spec.multiple, spec.overlap // spec.multiple
    edges = [at for at, (before, after) in enumerate(pairwise([False, *busy.tolist(), False])) if before != after]
    for begin, end in zip(edges[::2], edges[1::2], strict=True):
        steps = end - shared - begin
        count = max(1, -(-steps // max(1, most_cells - shared)))
        overlaps = [begin + steps * index // count for index in range(count + 1)]
        for index, (low, high) in enumerate(pairwise(overlaps)):
            start, stop = low * cell, (high + shared) * cell
            first = start if index == 0 else start + spec.overlap // 2
            last = min(stop, length) if index == count - 1 else stop - spec.overlap // 2
            # Other models meet the picture's own edge, as they would untiled, and pad it in their own way.
            yield Span(start, stop if spec.finish == "hdanet" else min(stop, length), first, last)
