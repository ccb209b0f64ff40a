"""Resizes a picture that comes in strips, without ever holding all of it."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
from PIL import Image

from hdanet.images.picture import Size
from hdanet.images.samples import band_height, stack
from hdanet.types import Pixels

_LOBES = 3  # of Lanczos's kernel


def resampled(strips: Iterable[Pixels], old: Size, new: Size) -> Iterator[Pixels]:
    """Whole rows of a picture of the old size -> whole rows of one of the new."""
    step, coming = old.height / new.height, iter(strips)
    reach = _LOBES * max(1, step) + 1
    rows = max(1, int(band_height(max(old.width, new.width)) / max(1, step)))
    held, first = next(coming), 0  # the old rows from `first` on
    for top in range(0, new.height, rows):
        bottom = min(top + rows, new.height)
        start, stop = max(0, int(top * step - reach)), min(old.height, math.ceil(bottom * step + reach))
        held, first = held[start - first :], start
        parts = [held]
        while first + sum(map(len, parts)) < stop:
            parts.append(next(coming))
        held = np.concatenate(parts) if len(parts) > 1 else held
        box = 0, top * step - first, old.width, min(bottom * step, old.height) - first
        yield _resize(held[: stop - first], Size(new.width, bottom - top), box)
    for _ in coming:  # lets the source finish
        pass


def _resize(pixels: Pixels, size: Size, box: tuple[float, float, float, float]) -> Pixels:
    if pixels.dtype == np.uint8 and pixels.shape[2] == 3:
        return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.LANCZOS, box))
    planes = (Image.fromarray(pixels[..., channel]) for channel in range(pixels.shape[2]))  # Pillow has no 16-bit RGB
    return stack(*(np.asarray(plane.resize(size, Image.Resampling.LANCZOS, box))[..., None] for plane in planes))
