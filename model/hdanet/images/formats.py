"""What each output format can hold."""

import math
from dataclasses import dataclass
from importlib.util import find_spec

from hdanet.options import OutputFormat

SHOWN_FORMATS = ("jpeg", "png", "gif", "webp")  # by every browser
HAS_JXL = bool(find_spec("pyjpegxl"))  # It has no wheel for Linux on Arm.


@dataclass(frozen=True)
class Format:
    label: str
    suffix: str
    max_side: int
    max_frame_pixels: float = math.inf
    max_raw_bytes: float = math.inf
    frames: bool = True
    unlike_pages: bool = False
    alpha: bool = True
    fourth_channel: bool = True
    """Alpha at full depth, and the colours under it."""
    deep: bool = False
    grey: bool = True
    profile: bool = True
    quality: int = 100


FORMATS: dict[OutputFormat, Format] = {
    # libpng reads no side over a million, unless told to.
    "png": Format("PNG", ".png", 1_000_000, deep=True),
    # Offsets in a TIFF have 32 bits, and noise does not compress.
    "tiff": Format("TIFF", ".tif", 2**32 - 1, max_raw_bytes=4.2e9, unlike_pages=True, deep=True),
    "jpeg": Format("JPEG", ".jpg", 65500, frames=False, alpha=False, fourth_channel=False, quality=95),
    "webp": Format("WebP", ".webp", 16383, grey=False, quality=90),
    # libavif writes larger pictures than these, but does not read them.
    "avif": Format("AVIF", ".avif", 32768, max_frame_pixels=16384**2, quality=85),
    "gif": Format("GIF", ".gif", 65535, max_frame_pixels=2**29 - 1, fourth_channel=False, grey=False, profile=False),
    # Its encoder would put a profile in a box of its own, which no viewer reads.
    "jxl": Format(
        "JPEG XL", ".jxl", 2**18, max_frame_pixels=2**28, frames=False, deep=True, profile=False, quality=90
    ),  # level 5
    "tga": Format("TGA", ".tga", 65535, frames=False, profile=False),
}


def media_type(name: OutputFormat) -> str:
    return "image/x-tga" if name == "tga" else f"image/{name}"
