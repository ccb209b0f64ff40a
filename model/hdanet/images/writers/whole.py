"""A frame's bands as encoders need them: whole, or only the part that has changed."""

from collections.abc import Iterator

import numpy as np
from PIL import Image

from hdanet.images.picture import LargeFrame
from hdanet.types import Pixels

Box = tuple[int, int, int, int]
"""Left, top, right and bottom."""


def as_image(pixels: Pixels) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def changed_box(frame: LargeFrame, grid: int = 1) -> Box:
    """Around all that differs from the frame before, with its corner on the grid. It has at least one pixel."""
    if frame.changed is None:
        return 0, 0, frame.width, frame.height
    columns, rows = (np.flatnonzero(frame.changed.any(axis)).tolist() or [0] for axis in (0, 1))
    return columns[0] // grid * grid, rows[0] // grid * grid, columns[-1] + 1, rows[-1] + 1


def bands_in(frame: LargeFrame, box: Box) -> Iterator[Pixels]:
    left, top, right, bottom = box
    for band in frame.bands:
        if len(part := band[max(0, top) : max(0, bottom), left:right]):
            yield part
        top, bottom = top - len(band), bottom - len(band)


def gather(frame: LargeFrame, box: Box | None = None, *, masked: bool = False) -> Pixels:
    """If `masked`, the result has alpha, and is clear wherever the frame before can stay."""
    left, top, right, bottom = box = box or (0, 0, frame.width, frame.height)
    shape = bottom - top, right - left, frame.colours + (frame.alpha or masked)
    pixels, row = np.full(shape, 255, np.uint8 if frame.bits == 8 else np.uint16), 0
    for band in bands_in(frame, box):
        pixels[row : (row := row + len(band)), :, : frame.channels] = band
    if masked and frame.changed is not None:
        pixels[~frame.changed[top:bottom, left:right]] = 0
    return pixels


def gather_image(frame: LargeFrame) -> Image.Image:
    """Straight into Pillow's own memory, so that there is one copy. 16 bits are for plain grey only."""
    mode = "I;16" if frame.bits == 16 else ("L", "LA", "RGB", "RGBA")[frame.channels - 1]
    image, top = Image.new(mode, (frame.width, frame.height), None), 0
    for band in frame.bands:
        image.paste(as_image(band), (0, top))
        top += len(band)
    return image
