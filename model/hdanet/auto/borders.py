"""Finds a picture inside a plain border. The border is clean and sharp, and would pass for part of a screenshot."""

import numpy as np
from numpy.typing import NDArray

from hdanet.samples import peak
from hdanet.types import Pixels

PLAIN = 2  # the levels by which a line of the border may vary
INSET = 16  # past the last plain line come JPEG's ringing and the border's soft edge
NARROWEST = 48  # pixels that must be left
PROBES = 128  # along a line, so that the cost grows only with the picture's sides


def inside(colour: Pixels, alpha: Pixels | None) -> tuple[slice, slice]:
    """The rows and columns."""
    planes = [plane for plane in (colour, alpha) if plane is not None]
    return _span(planes), _span([plane.swapaxes(0, 1) for plane in planes])


def _span(planes: list[Pixels]) -> slice:
    height, width, _ = planes[0].shape
    if height < NARROWEST + INSET + 1:
        return slice(None)
    step = -(-width // PROBES)
    if _is_busy(planes, slice(None, None, height - 1), step).all():
        return slice(None)
    busy = np.flatnonzero(_is_busy(planes, slice(None), step))
    if not len(busy) or (room := busy[-1] + 1 - busy[0] - NARROWEST) < 0:
        return slice(None)
    inset = min(INSET, room // 2)
    return slice(busy[0] + inset if busy[0] else 0, busy[-1] + 1 - inset if busy[-1] < height - 1 else height)


def _is_busy(planes: list[Pixels], rows: slice, step: int) -> NDArray[np.bool_]:
    colour, *alpha = (plane[rows, ::step, min(1, plane.shape[2] - 1)] / (peak(plane) / 255) for plane in planes)
    shown = (colour - 128) * alpha[0] / 255 if alpha else colour
    return np.asarray(np.ptp(shown, 1) > PLAIN)
