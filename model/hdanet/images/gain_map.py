"""The gain map of an HDR JPEG (Ultra HDR, ISO 21496-1): a second, small JPEG after the picture.

A viewer stretches it over the picture, so it is carried along at its own size.
"""

import io
import struct
from contextlib import suppress

import numpy as np
from PIL import Image

from hdanet.images import vips
from hdanet.images.containers import Data, ifd, jpeg
from hdanet.images.metadata import xmp
from hdanet.images.orientation import turned

ISO_PREFIX = b"urn:iso:std:iso:ts:21496:-1\0"
_INDEX_TAGS = {0xB000: ifd.Entry(ifd.UNDEFINED, b"0100"), 0xB001: ifd.Entry.of(ifd.LONG, 2)}


def extract(data: Data, orientation: int) -> bytes:
    """Upright, and with no metadata but its own parameters. Empty if there is none, or if it is broken."""
    with suppress(Exception):
        file = bytes(vips.load("uhdr", bytes(data)).get("gainmap-data"))
        return _rebuilt(file, _upright(file, orientation))
    return b""


def _upright(file: bytes, orientation: int) -> bytes:
    with Image.open(io.BytesIO(file), formats=["JPEG"]) as image:
        if orientation == 1:
            return file
        upright = Image.fromarray(np.ascontiguousarray(turned(np.asarray(image), orientation)))
    upright.save(coded := io.BytesIO(), "JPEG", quality=98, subsampling="4:4:4")
    return coded.getvalue()


def _rebuilt(original: bytes, coded: bytes) -> bytes:
    parts = [b"\xff\xd8"]
    for segment in jpeg.head(original):
        content = segment.of(original)
        if content.startswith(jpeg.XMP_PREFIX) and (packet := xmp.gain_map_parameters(content)):
            parts.append(jpeg.segment(jpeg.APP1, jpeg.XMP_PREFIX + packet))
        elif content.startswith((ISO_PREFIX, jpeg.ICC_PREFIX)):
            parts.append(jpeg.segment(jpeg.APP2, content))
    *tables, scan = jpeg.head(coded)
    parts += [jpeg.segment(t.kind, t.of(coded)) for t in tables if t.kind < jpeg.APP0 or t.kind == jpeg.APP14]
    return b"".join((*parts, coded[scan.start - 4 :]))


def announcement(gain_map: bytes) -> bytes:
    """The picture's own ISO segment, if the gain map has one: only a version. XMP announces the other kind."""
    return jpeg.segment(jpeg.APP2, ISO_PREFIX + bytes(4)) if ISO_PREFIX in gain_map else b""


def index(at: int, picture_bytes: int, gain_map: bytes) -> bytes:
    """The multi-picture segment (CIPA DC-007) for the offset `at`. Its length never varies."""
    offset = max(0, picture_bytes - at - 8)  # counted from the segment's own TIFF header
    entries = struct.pack("<3I4x3I4x", 0x030000, picture_bytes, 0, 0, len(gain_map), offset)
    tags = _INDEX_TAGS | {0xB002: ifd.Entry(ifd.UNDEFINED, entries)}
    return jpeg.segment(jpeg.APP2, b"MPF\0" + ifd.HEADER + ifd.serialise(tags, len(ifd.HEADER)))
