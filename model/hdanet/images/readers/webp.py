"""WebP, still or animated."""

import io
import struct
from collections.abc import Iterator

from PIL.WebPImagePlugin import WebPImageFile

from hdanet.images.containers import Data, Malformed, check_count
from hdanet.images.containers.chunks import Chunk, riff_chunks
from hdanet.images.metadata import exif
from hdanet.images.orientation import upright_size
from hdanet.images.picture import Description, Frame, Header, Picture
from hdanet.images.readers.pillow import sequence


def read(data: Data) -> Picture:
    end = 8 + int.from_bytes(data[4:8], "little")
    if end > len(data):
        raise Malformed(f"it has {len(data):,} of its {end:,} bytes")
    chunks = list(riff_chunks(data, 12, end))
    first = {chunk.kind: chunk for chunk in reversed(chunks)}
    frames = [chunk for chunk in chunks if chunk.kind == b"ANMF"]
    check_count(len(frames))
    # A frame starts with its ALPH or VP8 chunk if it is lossy.
    lossy = b"VP8 " in first or any(data[frame.start + 16 : frame.start + 20] != b"VP8L" for frame in frames)
    width, height, alpha = _canvas(data, chunks[0])
    if b"VP8L" in first:
        alpha = _canvas(data, first[b"VP8L"])[2]
    if frames:  # Opaque frames too leave the canvas clear, where the first does not reach or one is disposed of.
        covered = data[frames[0].start + 6 : frames[0].start + 12] == data[24:30]
        alpha = alpha or not covered or any(data[frame.start + 15] & 1 for frame in frames[:-1])
    block, xmp, profile = (first[kind].of(data) if kind in first else b"" for kind in (b"EXIF", b"XMP ", b"ICCP"))
    tags = exif.parse(block)
    description = Description(
        profile=profile or None,
        resolution=exif.resolution(tags),
        orientation=exif.orientation(tags),
        exif=block,
        xmp=xmp,
    )
    plays = int.from_bytes(first[b"ANIM"].of(data)[4:6], "little") if frames else 0
    size = upright_size(width, height, description.orientation)
    header = Header("webp", *size, len(data), len(frames) or 1, plays, alpha=alpha or b"ALPH" in first, lossy=lossy)
    return Picture(header, _frames(data, description, clear_canvas=alpha and bool(frames)))


def _canvas(data: Data, chunk: Chunk) -> tuple[int, int, bool]:
    head = data[chunk.start : chunk.start + 10]
    if chunk.kind == b"VP8X":
        return int.from_bytes(head[4:7], "little") + 1, int.from_bytes(head[7:], "little") + 1, bool(head[0] & 16)
    if chunk.kind == b"VP8L":
        bits = int.from_bytes(head[1:5], "little")
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1, bool(bits >> 28 & 1)
    width, height = struct.unpack_from("<HH", head, 6)
    return width & 0x3FFF, height & 0x3FFF, False


def _frames(data: Data, description: Description, *, clear_canvas: bool) -> Iterator[Frame]:
    if clear_canvas:  # Pillow goes by the header's flag alone.
        data = data[:20] + bytes([data[20] | 16]) + data[21:]
    yield from sequence(WebPImageFile(io.BytesIO(data)), description)
