"""BMP."""

import io
import struct
from collections.abc import Iterator

from PIL.BmpImagePlugin import BmpImageFile

from hdanet.images.containers import Data
from hdanet.images.picture import Description, Frame, Header, Picture, Resolution
from hdanet.images.readers.pillow import to_frame

_HEADER_AND_PALETTE = 1 << 19


def read(data: Data) -> Picture:
    image = BmpImageFile(io.BytesIO(data[:_HEADER_AND_PALETTE]))
    profile = None
    if data[14] == 124 and data[70:74] == b"DEBM":  # Version 5, with an embedded profile
        offset, length = struct.unpack_from("<II", data, 126)
        profile = data[14 + offset : 14 + offset + length]
    x, y = image.info.get("dpi", (0, 0))
    header = Header("bmp", *image.size, len(data), grey=image.mode in ("1", "L"), alpha=image.mode == "RGBA")
    return Picture(header, _frames(data, Description(profile=profile, resolution=Resolution.stated(x, y, 1))))


def _frames(data: Data, description: Description) -> Iterator[Frame]:
    yield to_frame(BmpImageFile(io.BytesIO(data)), description)
