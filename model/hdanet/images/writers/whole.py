"""For encoders that need a whole frame at once."""

import numpy as np
from PIL import Image

from hdanet.images.picture import LargeFrame
from hdanet.types import Pixels


def as_image(pixels: Pixels) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def gather(frame: LargeFrame) -> Pixels:
    pixels = np.empty((frame.height, frame.width, frame.channels), np.uint8 if frame.bits == 8 else np.uint16)
    top = 0
    for band in frame.bands:
        pixels[top : top + len(band)] = band
        top += len(band)
    return pixels


def gather_image(frame: LargeFrame) -> Image.Image:
    """Straight into Pillow's own memory, so that there is one copy. 16 bits are for plain grey only."""
    mode = "I;16" if frame.bits == 16 else ("L", "LA", "RGB", "RGBA")[frame.channels - 1]
    image, top = Image.new(mode, (frame.width, frame.height), None), 0
    for band in frame.bands:
        image.paste(as_image(band), (0, top))
        top += len(band)
    return image
