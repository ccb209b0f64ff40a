"""JPEG. Of an MPO, a gain-map file or a motion photo, this is the first picture, which ends where its scans do.

libjpeg only warns of broken scans and fills them with grey, and it warns of harmless things too. So the decoder is
given the coded picture alone, without the oddities of its header, and any warning that remains counts as damage.
"""

import re
import struct
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from simplejpeg import decode_jpeg  # type: ignore[import-untyped]

from hdanet.errors import NotAnImage
from hdanet.images import vips
from hdanet.images.containers import Data, Malformed, jpeg
from hdanet.images.containers.chunks import Chunk
from hdanet.images.metadata import exif, text
from hdanet.images.orientation import upright_size
from hdanet.images.picture import Description, Frame, Header, Picture, Resolution
from hdanet.types import Pixels

_FRAME_KINDS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_SEQUENTIAL, _PROGRESSIVE = (b"\xc0", b"\xc1", b"\xc9"), (b"\xc2", b"\xca")
_MAX_SCANS = 500  # Each is a pass over the whole picture. Encoders write about ten.


def read(data: Data) -> Picture:
    segments = list(jpeg.head(data))
    start = next(segment for segment in segments if segment.kind[0] in _FRAME_KINDS)
    bits, height, width, channels = struct.unpack_from(">BHHB", data, start.start)
    if bits != 8 or channels not in (1, 3, 4) or start.kind not in (*_SEQUENTIAL, *_PROGRESSIVE):
        raise NotAnImage("The file is a 12-bit, lossless or other rare kind of JPEG. Convert it to PNG or TIFF.")
    description = replace(_describe(data, segments), space="cmyk" if channels == 4 else "rgb")
    size = upright_size(width, height, description.orientation)
    header = Header("jpeg", *size, len(data), grey=channels == 1, lossy=True)
    return Picture(header, _frames(data, channels, start.kind in _PROGRESSIVE, description))


def _describe(data: Data, segments: list[Chunk]) -> Description:
    def every(kind: bytes, prefix: bytes) -> list[bytes]:
        contents = (segment.of(data) for segment in segments if segment.kind == kind)
        return [content[len(prefix) :] for content in contents if content.startswith(prefix)]

    def first(kind: bytes, prefix: bytes) -> bytes:
        return next(iter(every(kind, prefix)), b"")

    block = first(jpeg.APP1, b"Exif\0")[1:]
    tags = exif.parse(block)
    resolution = exif.resolution(tags)
    if len(jfif := first(jpeg.APP0, b"JFIF\0")) >= 7:
        unit, x, y = struct.unpack_from(">BHH", jfif, 2)
        stated = Resolution.stated(x, y, {1: 1, 2: 2.54}.get(unit))
        resolution = stated if stated and (stated.per_inch or not resolution) else resolution
    words = text.from_photoshop(b"".join(every(jpeg.APP13, b"Photoshop 3.0\0")))
    if comment := text.decode(first(jpeg.COM, b"")):
        words["Comment"] = comment
    return Description(
        profile=b"".join(part[2:] for part in sorted(every(jpeg.APP2, jpeg.ICC_PREFIX), key=lambda part: part[:1]))
        or None,
        resolution=resolution,
        orientation=exif.orientation(tags),
        exif=block,
        xmp=first(jpeg.APP1, jpeg.XMP_PREFIX),
        text=words,
    )


def _frames(data: Data, channels: int, progressive: bool, description: Description) -> Iterator[Frame]:
    segments = list(jpeg.segments(data))
    pixels = _decode(_coded_picture(data, segments, channels, progressive), channels, segments[-1].kind == jpeg.EOI)
    # Adobe stores ink inverted, and every other program has followed.
    yield Frame(np.invert(pixels) if channels == 4 else pixels, None, description)


def _coded_picture(data: Data, segments: list[Chunk], channels: int, progressive: bool) -> bytes:
    scans = [segment.of(data) for segment in segments if segment.kind == jpeg.SOS]
    if len(scans) > _MAX_SCANS:
        raise Malformed(f"it has {len(scans)} scans")
    # Cut between two scans, a file decodes without complaint: blurred, or with a colour missing.
    finished = sum(scan[0] * (scan[-2] - scan[-3] + 1) for scan in scans if not scan[-1] & 15) >= 64 * channels
    if not (finished or segments[-1].kind == jpeg.EOI if progressive else sum(scan[0] for scan in scans) >= channels):
        raise Malformed("its last scans are missing")
    parts = [b"\xff\xd8"]
    for segment, following in zip(segments, [*(s.start - 4 for s in segments[1:]), len(data)], strict=True):
        whole = data[segment.start - 4 : segment.end]
        if segment.kind == jpeg.SOS:
            # Some Samsung phones leave these three bytes zero, though a sequential scan has no choice of them.
            parts += [whole if progressive else whole[:-3] + b"\0\x3f\0", data[segment.end : following]]
        elif segment.kind == jpeg.APP0 and whole[4:9] == b"JFIF\0":  # This and Adobe's say how colour is coded.
            parts.append(b"\xff\xe0\0\x10JFIF\0\1\1\0\0\1\0\1\0\0")
        elif segment.kind != jpeg.EOI and (segment.kind < jpeg.APP0 or segment.kind == jpeg.APP14):
            parts.append(whole)
    return b"".join((*parts, b"\xff\xd9"))


def _decode(coded: bytes, channels: int, closed: bool) -> Pixels:
    space = {1: "GRAY", 3: "RGB", 4: "CMYK"}[channels]
    try:
        return np.asarray(decode_jpeg(coded, space))
    except ValueError as error:
        if "subsampling" in str(error):  # TurboJPEG knows only the usual sampling factors.
            pixels = vips.to_array(vips.load("jpeg", coded, fail_on="warning"))
            return np.invert(pixels) if channels == 4 else pixels
        if not (closed and _is_padding(str(error), coded)):
            raise Malformed("its coded pixels break off or are corrupt") from error
    return np.asarray(decode_jpeg(coded, space, strict=False))


def _is_padding(warning: str, coded: bytes) -> bool:
    """Cameras pad their scans. But many bytes of real data left over mean that the decoder lost its place."""
    spare = re.search(r"(\d+) extraneous bytes before marker 0x(d[0-79])", warning)
    if not spare:
        return False
    count, body = int(spare[1]), coded[:-2].rstrip(b"\xff")
    # A run of one byte that is much longer than what was left over stood in for lost pixels.
    run = len(body) - len(body.rstrip(body[-1:])) if spare[2] == "d9" else 0
    return count <= max(8, run) <= count + 16
