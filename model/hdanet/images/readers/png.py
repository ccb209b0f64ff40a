"""PNG and APNG. libpng decodes each frame, as Pillow cuts 16-bit colour to 8 bits and misreads some transparency."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import imagecodecs
import numpy as np

from hdanet.errors import NotAnImage, TooManyPixels
from hdanet.images.containers import Data, Malformed, check_count
from hdanet.images.containers.chunks import PNG_SIGNATURE, Chunk, png_checksum_holds, png_chunk, png_chunks
from hdanet.images.formats import FORMATS
from hdanet.images.orientation import upright_size
from hdanet.images.picture import Description, Frame, Header, Picture
from hdanet.images.readers import png_metadata
from hdanet.images.readers.animation import Disposal, Subframe, paint
from hdanet.samples import peak, stack
from hdanet.types import Pixels

_DISPOSALS: tuple[Disposal, ...] = ("keep", "clear", "restore")


class _Stored(NamedTuple):
    """A frame's fcTL fields, and the chunks of its pixels."""

    parts: list[Chunk]
    width: int
    height: int
    left: int = 0
    top: int = 0
    delay: int = 0
    delay_unit: int = 0
    disposal: int = 0
    blend: int = 0


def read(data: Data) -> Picture:
    if data[12:16] == b"CgBI":
        raise NotAnImage("The file is Apple's private variant of PNG, from inside an iOS app. Export it as a PNG.")
    chunks = list(png_chunks(data))
    first = {chunk.kind: chunk for chunk in reversed(chunks)}
    if data[:8] != PNG_SIGNATURE or b"IDAT" not in first or not png_checksum_holds(data, chunks[0]):
        raise Malformed("its header or its pixels are missing")
    width, height, bits, colour_type = struct.unpack_from(">IIBB", data, first[b"IHDR"].start)
    if max(width, height) > (longest := FORMATS["png"].max_side):
        raise TooManyPixels(f"The PNG file is {width}×{height}, and none is read with a side over {longest:,} pixels.")
    still = _Stored([chunk for chunk in chunks if chunk.kind == b"IDAT"], width, height)
    # An image that comes before the first fcTL is only for programs that cannot animate.
    animated = b"acTL" in first and first[b"acTL"].start < first[b"IDAT"].start
    count, plays = struct.unpack_from(">II", data, first[b"acTL"].start) if animated else (0, 0)
    stored = _animation(data, chunks, count, still) if count else [still]
    description = png_metadata.describe(data, chunks)
    alpha = (
        colour_type >= 4
        or (b"tRNS" in first and first[b"tRNS"].start < first[b"IDAT"].start)
        or (stored[0].width, stored[0].height) != (width, height)
        or any(frame.disposal for frame in stored[:-1])
    )
    size = upright_size(width, height, description.orientation)
    header = Header("png", *size, len(data), len(stored), plays, colour_type in (0, 4), alpha, bits == 16)
    preamble = [first[kind] for kind in (b"IHDR", b"PLTE", b"tRNS") if kind in first and (alpha or kind != b"tRNS")]
    if not count:
        return Picture(header, _still(data, preamble, still, description))
    return Picture(header, paint((_subframe(data, preamble, f) for f in stored), header, (width, height), description))


def _animation(data: Data, chunks: list[Chunk], count: int, canvas: _Stored) -> list[_Stored]:
    check_count(count)
    frames: list[_Stored] = []
    for chunk in chunks:
        if chunk.kind == b"fcTL" and len(frames) <= count:
            frames.append(_Stored([], *struct.unpack_from(">4xIIIIHHBB", data, chunk.start)))
        elif chunk.kind in (b"IDAT", b"fdAT") and frames:
            frames[-1].parts.append(chunk)
    if len(frames) != count or not all(frame.parts for frame in frames):
        raise Malformed(f"it does not hold the {count} frames that it announces")
    if any(f.left + f.width > canvas.width or f.top + f.height > canvas.height for f in frames):
        raise Malformed("a frame lies outside the picture")
    return frames


def _decode(data: Data, preamble: list[Chunk], frame: _Stored) -> Pixels:
    """Through a PNG of this frame alone, so that no flaw in the metadata can stop the decoder."""
    if not all(png_checksum_holds(data, chunk) for chunk in (*preamble, *frame.parts)):
        raise Malformed("a checksum is wrong")
    header = png_chunk(b"IHDR", struct.pack(">II", frame.width, frame.height) + preamble[0].of(data)[8:])
    tables = (png_chunk(chunk.kind, chunk.of(data)) for chunk in preamble[1:])
    pixels = (
        data[part.start - 8 : part.end + 4] if part.kind == b"IDAT" else png_chunk(b"IDAT", part.of(data)[4:])
        for part in frame.parts
    )
    alone = b"".join((PNG_SIGNATURE, header, *tables, *pixels, png_chunk(b"IEND", b"")))
    return np.atleast_3d(imagecodecs.png_decode(alone))


def _still(data: Data, preamble: list[Chunk], frame: _Stored, description: Description) -> Iterator[Frame]:
    pixels = _decode(data, preamble, frame)
    yield Frame.split(pixels, description, alpha=pixels.shape[2] % 2 == 0)


def _subframe(data: Data, preamble: list[Chunk], frame: _Stored) -> Subframe:
    pixels = _decode(data, preamble, frame)
    if pixels.shape[2] % 2:
        pixels = stack(pixels, np.full_like(pixels[..., :1], peak(pixels)))
    milliseconds = 1000 * frame.delay / (frame.delay_unit or 100)
    return Subframe(pixels, frame.left, frame.top, bool(frame.blend), _DISPOSALS[frame.disposal], milliseconds)
