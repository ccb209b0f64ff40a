"""Turns pixels upright."""

from dataclasses import replace

from hdanet.images.picture import Frame
from hdanet.types import Pixels


def upright_size(width: int, height: int, orientation: int) -> tuple[int, int]:
    return (height, width) if orientation > 4 else (width, height)


def turned(pixels: Pixels, orientation: int) -> Pixels:
    """A view. EXIF's 5 to 8 are its 1 to 4 after a transposition."""
    if orientation > 4:
        pixels = pixels.swapaxes(0, 1)
    down, across = ((1, 1), (1, -1), (-1, -1), (-1, 1))[(orientation - 1) % 4]
    return pixels[::down, ::across]


def turn_upright(frame: Frame) -> Frame:
    orientation, resolution = frame.description.orientation, frame.description.resolution
    if orientation == 1:
        return frame
    if resolution and orientation > 4:
        resolution = resolution._replace(x=resolution.y, y=resolution.x)
    return Frame(
        turned(frame.colour, orientation),
        None if frame.alpha is None else turned(frame.alpha, orientation),
        replace(frame.description, orientation=1, resolution=resolution),
    )
