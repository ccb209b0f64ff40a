"""What stands still in an animation stands still in its result, and goes through the network only once.

A network looks far around each pixel. Left alone, it would make the whole picture shimmer when one corner moves.
"""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from hdanet.images.picture import Frame, Size
from hdanet.images.resampling import repeated
from hdanet.samples import dilated
from hdanet.types import Mask, Pixels

REACH = 3
"""The result changes up to this many input pixels from a change, where that has a visible effect."""


class Stillness:
    """Remembers the frame before, and its result. Frames must be taken in order, each to its end."""

    def __init__(self, reach: int, wrap: bool) -> None:
        self._reach, self._wrap = reach, wrap
        self._before: Frame | None = None
        self._canvas: Pixels

    def changes(self, frame: Frame, result: Size) -> Mask | None:
        """The input pixels whose result must be made anew. None for the first frame."""
        before, self._before = self._before, frame
        if not before:
            return None
        changed = (frame.colour != before.colour).any(2)
        if frame.alpha is not None and before.alpha is not None:
            shows = frame.description.alpha_is_data | (frame.alpha[..., 0] > 0)
            changed = changed & shows | (frame.alpha != before.alpha)[..., 0]
        return dilated(changed, self._reach * math.ceil(frame.size.width / result.width), wrap=self._wrap)

    def merged(self, bands: Iterable[Pixels], size: Size, changed: Mask | None) -> Iterator[Pixels]:
        """The new bands where `changed`, which has the result's size, and elsewhere the result before."""
        top = 0
        for band in bands:
            if changed is None and not top:
                self._canvas = np.empty((size.height, size.width, band.shape[2]), band.dtype)
            rows = slice(top, top := top + len(band))
            np.copyto(self._canvas[rows], band, where=True if changed is None else changed[rows, :, None])
            yield self._canvas[rows]


def in_result(changed: Mask, size: Size) -> Mask:
    return np.concatenate(list(repeated(changed[..., None].view(np.uint8), size)))[..., 0].view(np.bool_)
