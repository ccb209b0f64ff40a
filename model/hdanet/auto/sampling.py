"""The few small squares of a picture that `auto` looks at, so that its cost does not grow with the picture."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from hdanet.auto import borders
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
    """Squares from all over the picture, passing over flat ones and its border. There are none if all of it is flat."""
    part = borders.inside_border(colour, alpha)
    squares = _busy_squares(*crop(colour, alpha, part), count)
    return squares if len(squares) or colour[part].shape == colour.shape else _busy_squares(colour, alpha, count)


def crop(colour: Pixels, alpha: Pixels | None, part: borders.Part) -> tuple[Pixels, Pixels | None]:
    return colour[part], None if alpha is None else alpha[part]


def _busy_squares(colour: Pixels, alpha: Pixels | None, count: int | None) -> Squares:
    count = count or min(MOST, max(FEWEST, colour[..., 0].size // PIXELS_PER_SQUARE))
    planes = [_at_least_a_square(plane) for plane in (colour, alpha) if plane is not None]
    found: list[Pixels] = []
    for corners in _places(len(planes[0]) - SIDE + 1, planes[0].shape[1] - SIDE + 1, count):
        squares, *cover = (np.array([plane[y : y + SIDE, x : x + SIDE] for y, x in corners]) for plane in planes)
        if cover:
            squares = _on_backdrop(squares, *cover)
        found.extend(squares[_is_busy(squares)][: count - len(found)])
        if len(found) == count:
            break
    levels = np.array(found, np.float32).reshape(-1, SIDE, SIDE, colour.shape[2]) / (peak(colour) / 255)
    return levels if colour.shape[2] == 3 else levels.repeat(3, 3)


def calmest(squares: Squares) -> float:
    """The standard deviation of green, in the quarter of a square where it is least."""
    return float(squares[..., 1].reshape(-1, 2, SIDE // 2, 2, SIDE // 2).std((2, 4)).min())


def finest_detail(squares: Squares) -> float:
    """The RMS of white noise with as much fine detail as 95% of the picture has, in blocks of 6×6 pixels."""
    detail = np.diff(np.diff(squares[:, :31, :31, 1], axis=1), axis=2) / 2
    powers = np.sort(np.square(detail).reshape(-1, 5, 6, 5, 6).sum((2, 4)), None) / 36
    return float(np.sqrt(powers[len(powers) // 20]))


def _at_least_a_square(plane: Pixels) -> Pixels:
    if min(plane.shape[:2]) >= SIDE:
        return plane
    return np.pad(plane, [*((0, max(0, SIDE - side)) for side in plane.shape[:2]), (0, 0)], "symmetric")


def _places(height: int, width: int, first: int) -> Iterator[list[tuple[int, int]]]:
    """Every square's corner, in growing groups, of which each is spread over the whole picture."""
    rows, columns = ([*range(0, side - 1, STEP), side - 1] for side in (height, width))
    ranks = (np.arange(len(rows))[:, None] / PLASTIC + np.arange(len(columns)) / PLASTIC**2 + 0.5) % 1
    order, start, size = ranks.argsort(None, "stable"), 0, first
    while group := order[start : start + size].tolist():
        yield [(rows[place // len(columns)], columns[place % len(columns)]) for place in group]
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
