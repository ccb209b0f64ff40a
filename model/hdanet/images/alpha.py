"""Transparency: no fringe round a cut-out, no haze beside it, and nothing left of what it hid."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from hdanet.images.picture import Frame
from hdanet.samples import band_height, peak, row_slices, wrapped
from hdanet.types import Pixels

_REACH = 16
"""Colour further than this from a visible pixel has no effect on it that can be seen."""


def flatten_on_white(frame: Frame) -> Frame:
    if frame.alpha is None or frame.description.alpha_is_data:
        return replace(frame, alpha=None)
    white = peak(frame.colour)
    flat = np.empty(frame.colour.shape, frame.colour.dtype)
    for rows in row_slices(flat):
        flat[rows] = white - ((white - frame.colour[rows]).astype(np.uint32) * frame.alpha[rows] + white // 2) // white
    return replace(frame, colour=flat, alpha=None)


def without_empty_alpha(frame: Frame) -> Frame:
    """For formats in which old programs leave the fourth byte zero, and mean nothing by it."""
    return frame if frame.alpha is None or frame.alpha.any() else replace(frame, alpha=None)


def unpremultiply(frame: Frame) -> Frame:
    assert frame.alpha is not None
    white = peak(frame.colour)
    straight = np.empty(frame.colour.shape, frame.colour.dtype)
    for rows in row_slices(straight):
        cover = np.maximum(frame.alpha[rows], 1)
        straight[rows] = np.minimum((frame.colour[rows].astype(np.uint32) * white + cover // 2) // cover, white)
    return replace(frame, colour=straight)


def replace_hidden_colour(frame: Frame, *, wrap: bool = False) -> Frame:
    """Continues the visible colours a little way under clear pixels, and makes the rest flat, which costs no time."""
    if frame.alpha is None or frame.alpha.all() or frame.description.alpha_is_data:
        return frame
    if wrap:
        around = Frame(wrapped(frame.colour, _REACH), wrapped(frame.alpha, _REACH), frame.description)
        return replace(frame, colour=replace_hidden_colour(around).colour[_REACH:-_REACH, _REACH:-_REACH])
    visible = frame.alpha[..., 0] > 0
    first = np.unravel_index(visible.argmax(), visible.shape)
    filler = frame.colour[first] if visible[first] else np.zeros_like(frame.colour[first])
    result = np.empty(frame.colour.shape, frame.colour.dtype)
    step = max(4 * _REACH, band_height(visible.shape[1]))
    for top in range(0, len(result), step):
        above = min(top, _REACH)
        rows = slice(top - above, top + step + _REACH)
        result[top : top + step] = _spread(frame.colour[rows], frame.alpha[rows], filler)[above : above + step]
    return replace(frame, colour=result)


def flatten_hidden_colour(frame: Frame) -> Frame:
    """For pixel art, which must gain no colour: all clear pixels get that of the first."""
    if frame.alpha is None or frame.alpha.all() or frame.description.alpha_is_data:
        return frame
    first = np.unravel_index(frame.alpha.argmin(), frame.alpha.shape)[:2]
    return replace(frame, colour=np.where(frame.alpha > 0, frame.colour, frame.colour[first]))


def _spread(colour: Pixels, alpha: Pixels, filler: Pixels) -> Pixels:
    """Ring by ring, a clear pixel takes the mean of its settled neighbours, the more opaque ones counting more."""
    border = ((1, 1), (1, 1), (0, 0))
    canvas = np.pad(np.where(alpha > 0, colour, filler), border)
    values = canvas.reshape(-1, colour.shape[2])
    weights = np.pad(alpha, border).ravel().astype(np.float32)
    waiting = np.pad(alpha == 0, border).ravel()
    stride = canvas.shape[1]
    around = np.array([-stride - 1, -stride, -stride + 1, -1, 1, stride - 1, stride, stride + 1])
    settled = weights > 0
    for _ in range(_REACH):
        reached = settled.copy()
        for step in (1, stride):
            before = reached.copy()
            reached[step:] |= before[:-step]
            reached[:-step] |= before[step:]
        ring = np.flatnonzero(reached & waiting)
        if not ring.size:
            break
        neighbours = ring[:, None] + around
        shares = weights[neighbours]
        shares /= shares.sum(1, keepdims=True)
        values[ring] = np.rint(shares[:, None] @ values[neighbours])[:, 0]
        weights[ring], settled[ring], waiting[ring] = 1, True, False
    return canvas[1:-1, 1:-1]


def without_haze(bands: Iterable[Pixels], alpha: Pixels, scale: int) -> Iterator[Pixels]:
    """The network rings beside an edge. Where a pixel and its eight neighbours had the same alpha, that is kept."""
    padded = np.pad(alpha[..., 0], 1, "edge")
    top = 0
    for band in bands:
        first, last = top // scale, (top + len(band) - 1) // scale
        near = padded[first : last + 3]
        centre = near[1:-1, 1:-1]
        height, width = centre.shape
        level = np.logical_and.reduce([near[y : y + height, x : x + width] == centre for y, x in np.ndindex(3, 3)])
        rows = np.arange(top, top + len(band)) // scale - first
        yield np.where(level.repeat(scale, 1)[rows], centre.repeat(scale, 1)[rows], band[..., 0])[..., None]
        top += len(band)
