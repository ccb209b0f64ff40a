"""Enlarged frames in, files out. PNG, JPEG and TIFF are written band by band, while the engine works on the next."""

from collections.abc import Callable, Iterator
from typing import BinaryIO

from hdanet.images.picture import LargeFrame
from hdanet.images.planning import Plan
from hdanet.images.writers import avif, gif, jpeg, png, simple, tiff, webp
from hdanet.options import OutputFormat

WRITERS: dict[OutputFormat, Callable[[BinaryIO, Iterator[LargeFrame], Plan], None]] = {
    "png": png.write,
    "jpeg": jpeg.write,
    "webp": webp.write,
    "avif": avif.write,
    "tiff": tiff.write,
    "gif": gif.write,
    "jxl": simple.write_jxl,
    "tga": simple.write_tga,
}
