"""What each output format can hold."""

import math
from dataclasses import dataclass

from hdanet.options import OutputFormat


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
    deep: bool = False
    grey: bool = True
    profile: bool = True
    quality: int = 100


FORMATS: dict[OutputFormat, Format] = {
    # libpng reads no side over a million, unless told to.
    "png": Format("PNG", ".png", 1_000_000, deep=True),
    # Offsets in a TIFF have 32 bits, and noise does not compress.
    "tiff": Format("TIFF", ".tif", 2**32 - 1, max_raw_bytes=4.2e9, unlike_pages=True, deep=True),
    "jpeg": Format("JPEG", ".jpg", 65500, frames=False, alpha=False, quality=95),
    "webp": Format("WebP", ".webp", 16383, grey=False, quality=90),
    # libavif writes larger pictures than these, but does not read them.
    "avif": Format("AVIF", ".avif", 32768, max_frame_pixels=16384**2, quality=85),
    "gif": Format("GIF", ".gif", 65535, max_frame_pixels=2**29 - 1, grey=False, profile=False),
}
