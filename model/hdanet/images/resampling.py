"""Resizes a picture that comes in strips, without ever holding all of it."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.Image import Resampling

from hdanet.images.picture import Size
from hdanet.samples import band_height, regroup, stack
from hdanet.types import Pixels

_LOBES = 3  # of Lanczos's kernel, the widest
Box = tuple[float, float, float, float]


def resampled(strips: Iterable[Pixels], old: Size, new: Size, kernel: Resampling, margin: int = 0) -> Iterator[Pixels]:
    """Whole rows of a picture of the old size, plus a margin all round -> whole rows of one of the new size."""
    if old == new:
        yield from _cropped(strips, old, margin)
        return
    # Two bands are resized while the caller encodes a third. After the last tile, nothing else has work for the cores.
    with ThreadPoolExecutor(2, "hdanet-resample") as threads:
        pending: deque[Future[Pixels]] = deque()
        for window, size, box in _windows(strips, old, new, margin):
            pending.append(threads.submit(_resize, window, size, kernel, box))
            if len(pending) > 2:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def _windows(strips: Iterable[Pixels], old: Size, new: Size, margin: int) -> Iterator[tuple[Pixels, Size, Box]]:
    """For each band of the result: the old rows that it needs, its size, and its place among those rows."""
    step, band = old.height / new.height, band_height(max(old.width, new.width))
    reach, rows, coming = _LOBES * max(1, step) + 1, max(1, int(band / max(1, step))), regroup(strips, band)
    held, first = next(coming), 0  # the old rows from `first` on
    for top in range(0, new.height, rows):
        bottom = min(top + rows, new.height)
        upper, lower = margin + top * step, margin + min(bottom * step, old.height)
        start, stop = max(0, int(upper - reach)), min(old.height + 2 * margin, math.ceil(lower + reach))
        parts = [held]
        while first + sum(map(len, parts)) < stop:
            parts.append(next(coming))
        held, first = np.concatenate(parts)[start - first :], start
        box = margin, upper - start, margin + old.width, lower - start
        yield held[: stop - start], Size(new.width, bottom - top), box
    for _ in coming:  # lets the source finish
        pass


def repeated(pixels: Pixels, new: Size) -> Iterator[Pixels]:
    """Each new pixel is the old one under its centre."""
    rows, columns = nearest(len(pixels), new.height), nearest(pixels.shape[1], new.width)
    step = band_height(new.width)
    for top in range(0, new.height, step):
        used, places = np.unique(rows[top : top + step], return_inverse=True)
        yield pixels[used].take(columns, 1)[places]


def nearest(old: int, new: int) -> NDArray[np.int64]:
    """For each new pixel along an axis, the index of the old one under its centre."""
    return (2 * np.arange(new) + 1) * old // (2 * new)


def _cropped(strips: Iterable[Pixels], size: Size, margin: int) -> Iterator[Pixels]:
    top = -margin
    for strip in strips:
        if len(kept := strip[max(0, -top) : max(0, size.height - top), margin : margin + size.width]):
            yield kept
        top += len(strip)


def _resize(pixels: Pixels, size: Size, kernel: Resampling, box: Box) -> Pixels:
    if pixels.dtype == np.uint8 and pixels.shape[2] == 3:
        return np.asarray(Image.fromarray(pixels).resize(size, kernel, box))
    planes = (Image.fromarray(pixels[..., channel]) for channel in range(pixels.shape[2]))  # Pillow has no 16-bit RGB
    return stack(*(np.asarray(plane.resize(size, kernel, box))[..., None] for plane in planes))
