"""JPEG. Of an MPO, a gain-map file or a motion photo, this is the first picture, which ends where its scans do.

libjpeg warns alike of harmless oddities and of data that breaks off, which it replaces with grey. libvips's `fail_on`
cannot tell the two apart either. So after a warning the picture is decoded again, with junk wherever its data ends. If
that changes no pixel, every row came from the file.
"""

import re
import struct
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from simplejpeg import decode_jpeg  # type: ignore[import-untyped]

from hdanet.errors import UnreadFormat
from hdanet.images import gain_map, vips
from hdanet.images.containers import Data, Malformed, jpeg
from hdanet.images.containers.chunks import Chunk
from hdanet.images.metadata import exif, text
from hdanet.images.orientation import upright_size
from hdanet.images.picture import Description, Frame, Header, Picture, Resolution
from hdanet.types import Pixels

_FRAME_KINDS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_SEQUENTIAL, _PROGRESSIVE = (b"\xc0", b"\xc1", b"\xc9"), (b"\xc2", b"\xca")
_ARITHMETIC = (b"\xc9", b"\xca")
_MAX_SCANS = 500  # Each is a pass over the whole picture. Encoders write about ten.
_JUNK = bytes(range(37, 250, 7))
_RESTART = re.compile(rb"\xff+[\xd0-\xd7]")


def read(data: Data) -> Picture:
    segments = list(jpeg.head(data))
    start = next(segment for segment in segments if segment.kind[0] in _FRAME_KINDS)
    bits, height, width, channels = struct.unpack_from(">BHHB", data, start.start)
    if bits != 8 or channels not in (1, 3, 4) or start.kind not in (*_SEQUENTIAL, *_PROGRESSIVE):
        raise UnreadFormat("a 12-bit, lossless or other rare kind of JPEG", "Convert it to PNG or TIFF.")
    description = replace(_describe(data, segments), space="cmyk" if channels == 4 else "rgb")
    size = upright_size(width, height, description.orientation)
    header = Header("jpeg", *size, len(data), grey=channels == 1, lossy=True)
    return Picture(header, _frames(data, channels, start.kind, description))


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


def _frames(data: Data, channels: int, kind: bytes, description: Description) -> Iterator[Frame]:
    parts = _coded_picture(data, channels, kind in _PROGRESSIVE)
    coded = b"".join(header + scan for header, scan in parts)
    if kind in _ARITHMETIC and len(coded) == len(data):  # Such data may stop anywhere, so only a marker shows its end.
        raise Malformed("its coded pixels break off")
    try:
        pixels = _decode(coded, channels, strict=True)
    except ValueError:
        pixels = _decode(coded, channels, strict=False)
        if not np.array_equal(pixels, _decode(b"".join(h + _with_junk(s) for h, s in parts), channels, strict=False)):
            raise Malformed("its coded pixels break off") from None
    if b"MPF\0" in parts[0][0]:
        description = replace(description, gain_map=gain_map.extract(data, description.orientation))
    # Adobe stores ink inverted, and every other program has followed.
    yield Frame(np.invert(pixels) if channels == 4 else pixels, None, description)


def _coded_picture(data: Data, channels: int, progressive: bool) -> list[tuple[bytes, bytes]]:
    """Each scan's data, after all that leads up to it. What follows the last scan is left out, whatever it is."""
    parts: list[tuple[bytes, bytes]] = []
    at = coefficients = 0
    for segment in jpeg.segments(data):
        if segment.kind == jpeg.EOI and progressive:
            return parts
        if segment.kind == jpeg.SOS:
            scan, end = segment.of(data), jpeg.scan_end(data, segment)
            parts.append((data[at : segment.end], data[segment.end : end]))
            # A progressive scan has some of its channels' 64 coefficients, and is their last if it has their last bit.
            coefficients += scan[0] * ((scan[-2] - scan[-3] + 1) * (not scan[-1] & 15) if progressive else 64)
            at = end
            if len(parts) > _MAX_SCANS:
                raise Malformed(f"it has over {_MAX_SCANS} scans")
            if coefficients >= 64 * channels:
                return parts
    # Cut between two scans, a file would decode without complaint: blurred, or with a colour missing.
    raise Malformed("its last scans are missing")


def _with_junk(scan: bytes) -> bytes:
    """After each restart interval, and as one interval more. A long run of zeros is no data: downloads end so."""
    intervals: list[bytes] = []
    start = 0
    for marker in _RESTART.finditer(scan):
        if marker[0][-1] != 0xD0 + len(intervals) % 8:  # Intervals are lost, or the picture has ended.
            scan = scan[: marker.start()]
            break
        intervals.append(scan[start : marker.start()])
        start = marker.end()
    return b"".join(
        interval[: len(interval.rstrip(b"\xff").rstrip(b"\0")) + 16] + _JUNK + bytes([0xFF, 0xD0 + index % 8])
        for index, interval in enumerate((*intervals, scan[start:].rstrip(b"\xff"), b""))
    )


def _decode(coded: bytes, channels: int, *, strict: bool) -> Pixels:
    coded += b"\xff\xd9"
    try:
        return np.asarray(decode_jpeg(coded, {1: "GRAY", 3: "RGB", 4: "CMYK"}[channels], strict=strict))
    except ValueError:
        if strict:
            raise
    pixels = vips.to_array(vips.load("jpeg", coded))  # TurboJPEG knows only the usual sampling factors.
    return np.invert(pixels) if channels == 4 else pixels
