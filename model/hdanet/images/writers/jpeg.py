"""Baseline JPEG, 4:4:4, band by band.

With the standard Huffman tables, a band coded as a JPEG of its own is exactly one restart interval of the whole
picture. Joined by restart markers, the bands decode to the same pixels as if they had been coded together.
"""

import struct
from collections.abc import Iterator
from typing import BinaryIO

import imagecodecs
import numpy as np

from hdanet.images import gain_map
from hdanet.images.containers import jpeg
from hdanet.images.metadata import exif
from hdanet.images.picture import Description, LargeFrame, Resolution
from hdanet.images.planning import Plan
from hdanet.images.writers.parallel import in_parallel
from hdanet.types import Pixels

_PROFILE_PART = 65533 - len(jpeg.ICC_PREFIX) - 2


def write(file: BinaryIO, frames: Iterator[LargeFrame], plan: Plan) -> None:
    frame = next(frames)
    file.writelines((b"\xff\xd8", *_described(frame.description)))
    if hdr := frame.description.gain_map:
        file.write(gain_map.announcement(hdr))
        index_at = file.tell()
        file.write(gain_map.index(index_at, 0, hdr))
    for index, (rows, coded) in enumerate(
        in_parallel(lambda band: (len(band), _code(band, plan.quality)), frame.bands)
    ):
        *tables, scan = jpeg.head(coded)
        if index:
            file.write(bytes([0xFF, 0xD0 + (index - 1) % 8]))
        else:
            for table in tables:
                content = table.of(coded)
                if table.kind == jpeg.BASELINE:
                    content = content[:1] + frame.height.to_bytes(2) + content[3:]
                if table.kind != jpeg.APP0:
                    file.write(jpeg.segment(table.kind, content))
            if rows < frame.height:
                file.write(jpeg.segment(jpeg.DRI, (rows // 8 * -(-frame.width // 8)).to_bytes(2)))
            file.write(jpeg.segment(jpeg.SOS, scan.of(coded)))
        file.write(memoryview(coded)[scan.end : -2])
    file.write(b"\xff\xd9")
    if hdr:
        length = file.tell()
        file.write(hdr)
        file.seek(index_at)
        file.write(gain_map.index(index_at, length, hdr))


def _code(band: Pixels, quality: int) -> bytes:
    """Pillow would copy the band first, with the GIL held. simplejpeg's fast DCT costs a decibel."""
    pixels = np.ascontiguousarray(band[..., 0] if band.shape[2] == 1 else band)
    return bytes(imagecodecs.jpeg8_encode(pixels, quality, subsampling="444", optimize=False))


def _described(description: Description) -> Iterator[bytes]:
    resolution = description.resolution or Resolution(1, 1, per_inch=False)
    x, y = (min(max(round(value), 1), 65535) for value in resolution[:2])
    yield jpeg.segment(jpeg.APP0, b"JFIF\0\1\1" + struct.pack(">BHH2x", resolution.per_inch, x, y))
    if description.exif:
        yield jpeg.segment(jpeg.APP1, exif.PREFIX + description.exif)
    if description.xmp:
        yield jpeg.segment(jpeg.APP1, jpeg.XMP_PREFIX + description.xmp)
    profile = description.profile or b""
    starts = range(0, len(profile), _PROFILE_PART)
    for number, start in enumerate(starts, 1):
        part = profile[start : start + _PROFILE_PART]
        yield jpeg.segment(jpeg.APP2, jpeg.ICC_PREFIX + bytes([number, len(starts)]) + part)
    if comment := description.text.get("Comment"):
        yield jpeg.segment(jpeg.COM, comment.encode()[:65533])
