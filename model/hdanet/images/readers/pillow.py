"""Pillow's images, of any mode, as frames."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from PIL import Image, ImageSequence

from hdanet.images.picture import Description, Frame
from hdanet.types import Pixels


def to_frame(image: Image.Image, description: Description) -> Frame:
    """Not for the modes I and F, whose range is unknown."""
    if image.mode.startswith("I;16"):
        grey = np.asarray(image).astype(np.uint16)[..., None]
        key = image.info.get("transparency")
        return Frame(grey, None if key is None else (grey != key) * np.uint16(65535), description)
    if image.mode == "CMYK":
        return Frame(_array(image), None, replace(description, space="cmyk"))
    if image.mode == "LAB":  # Its a and b are signed.
        return Frame(_array(image) ^ np.array([0, 128, 128], np.uint8), None, replace(description, space="lab"))
    alpha = image.has_transparency_data
    mode = ("L" if image.mode in ("1", "L", "LA", "La") else "RGB") + "A" * alpha
    return Frame.split(_array(image if image.mode == mode else image.convert(mode)), description, alpha=alpha)


def sequence(image: Image.Image, description: Description) -> Iterator[Frame]:
    for frame in ImageSequence.Iterator(image):
        frame.load()  # Only then is its duration known.
        yield to_frame(frame, replace(description, milliseconds=frame.info.get("duration", 0)))


def _array(image: Image.Image) -> Pixels:
    return np.asarray(image).reshape(image.height, image.width, -1)
