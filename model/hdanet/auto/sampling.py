"""The few small squares of a picture that `auto` looks at, so that its cost does not grow with the picture."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from hdanet.samples import peak
from hdanet.types import Pixels

SIDE = 32
STEP = 24  # squares overlap, so that no line can hide between two; a multiple of JPEG's blocks
FEWEST, MOST = 4, 48
PIXELS_PER_SQUARE = 1400  # between those bounds: this keeps `auto` a small share of a thumbnail's time
PLASTIC = 1.324718  # steps of 1/p and 1/p² cover a plane evenly, as the golden ratio does a line

type Squares = NDArray[np.float32]
"""(N, SIDE, SIDE, 3), in 8-bit levels."""


def sample(colour: Pixels, alpha: Pixels | None = None, count: int | None = None) -> Squares:
    """Squares from all over the picture, passing over flat ones. There are none if all of it is flat."""
    count = count or min(MOST, max(FEWEST, colour[..., 0].size // PIXELS_PER_SQUARE))
    planes = [_squares(plane) for plane in (colour, alpha) if plane is not None]
    found: list[Pixels] = []
    for rows, columns in _places(len(planes[0]), planes[0].shape[1], count):
        squares = planes[0][rows, columns]
        if alpha is not None:
            squares = _on_backdrop(squares, planes[1][rows, columns])
        found.extend(squares[_is_busy(squares)][: count - len(found)])
        if len(found) == count:
            break
    levels = np.array(found, np.float32).reshape(-1, SIDE, SIDE, colour.shape[2]) / (peak(colour) / 255)
    return levels if colour.shape[2] == 3 else levels.repeat(3, 3)


def _squares(plane: Pixels) -> Pixels:
    """A view, (rows, columns, SIDE, SIDE, channels), with a square at every pixel. A tiny picture is mirrored."""
    if min(plane.shape[:2]) < SIDE:
        plane = np.pad(plane, [*((0, max(0, SIDE - side)) for side in plane.shape[:2]), (0, 0)], "symmetric")
    return np.lib.stride_tricks.sliding_window_view(plane, (SIDE, SIDE), (0, 1)).transpose(0, 1, 3, 4, 2)


def _places(height: int, width: int, first: int) -> Iterator[tuple[NDArray[np.int64], NDArray[np.int64]]]:
    """Every square's corner, in growing groups, of which each is spread over the whole picture."""
    rows, columns = (np.minimum(np.arange(0, side + STEP - 1, STEP), side - 1) for side in (height, width))
    ranks = (np.arange(len(rows))[:, None] / PLASTIC + np.arange(len(columns)) / PLASTIC**2 + 0.5) % 1
    order, start, size = np.argsort(ranks, None, "stable"), 0, first
    while len(group := order[start : start + size]):
        yield rows[group // len(columns)], columns[group % len(columns)]
        start, size = start + size, min(2 * size, 512)


def _is_busy(squares: Pixels) -> NDArray[np.bool_]:
    values, channels = squares.reshape(len(squares), -1), squares.shape[-1]
    busy: NDArray[np.bool_] = (values[:, channels:] != values[:, :-channels]).any(1)
    return busy


def _on_backdrop(colour: Pixels, alpha: Pixels) -> Pixels:
    """Mid-grey, on which both black and white artwork show."""
    white, cover = peak(colour), alpha.astype(np.uint32)
    shown: Pixels = ((colour * cover + white // 2 * (white + 1 - cover)) // white).astype(colour.dtype)
    return shown
