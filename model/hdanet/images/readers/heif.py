"""What HEIC and AVIF have in common. Their own boxes turn the picture; EXIF's orientation is only a remark on that."""

import numpy as np

from hdanet.images import icc
from hdanet.images.metadata import exif
from hdanet.images.picture import Description
from hdanet.types import Pixels


def describe(profile: bytes | None, code_points: tuple[int, int] | None, block: bytes, xmp: bytes) -> Description:
    """`code_points` are those of the primaries and the transfer curve; a profile takes precedence."""
    chunks = {}
    if code_points and not profile and max(code_points) < 256 and not icc.is_srgb(*code_points):
        primaries, transfer = code_points
        chunks[b"cICP"] = bytes([1 if primaries == 2 else primaries, 13 if transfer == 2 else transfer, 0, 1])
    resolution = exif.resolution(exif.parse(block))
    return Description(profile=profile, png_colour=chunks, resolution=resolution, exif=block, xmp=xmp)


def to_full_range(pixels: Pixels, bits: int) -> Pixels:
    """The decoders shift 10 or 12 bits to the top of 16, which leaves white short of 65535."""
    return pixels | pixels >> np.uint8(bits) if pixels.itemsize == 2 else pixels
