"""Finds a picture in its surround. That is clean and sharp, so it hides grain, and passes for part of a screenshot."""

import numpy as np
from numpy.typing import NDArray

from hdanet.samples import peak
from hdanet.types import Pixels

FLAT = 2  # the levels by which a whole line of a border may vary
PLAIN = 4  # the levels by which neighbouring probes of paper, or of a scanner's lid, may differ
INSET = 16  # past a border's last flat line come JPEG's ringing and its soft edge
NARROWEST = 48  # pixels that must be left
PROBES = 96  # along a line, about, so that the cost hardly grows with the picture
SPACING = 3  # pixels between probes, at least, or coarse grain would look plain
CAPTION = 0.125  # the most of a page's detail that lies outside its print: with more it is a screenshot

type Part = tuple[slice, slice]
"""Rows and columns."""


def inside_border(colour: Pixels, alpha: Pixels | None) -> Part:
    """All but the flat lines along its sides."""
    turned = colour.swapaxes(0, 1), None if alpha is None else alpha.swapaxes(0, 1)
    return _between_flat_rows(colour, alpha), _between_flat_rows(*turned)


def middle_of_print(colour: Pixels, alpha: Pixels | None, *, drawn: bool) -> Part | None:
    """Well inside a print that lies askew on a scanner's lid, in a mat, or above a caption.

    That is the largest busy block, as a line of text is too low. Either nearly all of the picture's outline is plain,
    or it looks drawn for a screen and has little but that block on it.
    """
    if min(colour.shape[:2]) < 1.5 * NARROWEST:
        return None
    down, across = (max(SPACING, side // PROBES) for side in colour.shape[:2])
    probes = _shown(colour, alpha, np.s_[::down, ::across])
    outline = np.concatenate([probes[0], probes[:, -1], probes[-1, ::-1], probes[::-1, 0]])
    if not drawn and (np.abs(np.diff(outline)) > PLAIN).mean() > 0.15:
        return None
    busy = np.abs(np.diff(probes)) > PLAIN
    rows = _longest_run(busy.sum(1))
    columns = _longest_run(busy[rows].sum(0))
    if drawn and busy[rows, columns].sum() < (1 - CAPTION) * busy.sum():
        return None
    part = _middle(rows, down), _middle(columns, across)
    return part if min(colour[part].shape[:2]) >= NARROWEST else None


def _between_flat_rows(colour: Pixels, alpha: Pixels | None) -> slice:
    height, step = len(colour), -(-colour.shape[1] // PROBES)
    if height <= NARROWEST + INSET or np.ptp(_shown(colour, alpha, np.s_[:: height - 1, ::step]), 1).min() > FLAT:
        return slice(None)
    busy = np.flatnonzero(np.ptp(_shown(colour, alpha, np.s_[:, ::step]), 1) > FLAT)
    if not len(busy) or (room := busy[-1] + 1 - busy[0] - NARROWEST) < 0:
        return slice(None)
    inset = min(INSET, room // 2)
    return slice(busy[0] + inset if busy[0] else 0, busy[-1] + 1 - inset if busy[-1] < height - 1 else height)


def _longest_run(counts: NDArray[np.int64]) -> slice:
    gaps = np.flatnonzero(np.concatenate([[True], counts <= counts.max() / 5, [True]]))
    longest = np.diff(gaps).argmax()
    return slice(gaps[longest], gaps[longest + 1] - 1)


def _middle(probes: slice, step: int) -> slice:
    """In pixels, clear of a print's own border, and of its corners if it is askew or oval."""
    inset = (probes.stop - probes.start) // 6
    return slice((probes.start + inset) * step, (probes.stop - inset) * step)


def _shown(colour: Pixels, alpha: Pixels | None, part: Part) -> NDArray[np.float64]:
    """Green on mid-grey, in 8-bit levels."""
    green = colour[part][..., min(1, colour.shape[2] - 1)] / (peak(colour) / 255)
    return green if alpha is None else 128 + (green - 128) * (alpha[part][..., 0] / peak(alpha))
