"""The chunks of PNG and of WebP (RIFF)."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from isal import isal_zlib

from hdanet.images.containers import Data, Malformed, steps

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
PNG_XMP_KEYWORD = "XML:com.adobe.xmp"


class Chunk(NamedTuple):
    kind: bytes
    start: int
    """Of the content, as is `end`."""
    end: int

    def of(self, data: Data) -> bytes:
        return data[self.start : self.end]


def png_chunks(data: Data) -> Iterator[Chunk]:
    at = len(PNG_SIGNATURE)
    for _ in steps(data):
        if at + 8 > len(data):
            return  # Viewers do without IEND. Missing pixels show when they are decoded.
        length, kind = struct.unpack_from(">I4s", data, at)
        if kind == b"IEND":
            return
        if at + 12 + length > len(data):
            raise Malformed("it ends in the middle of a chunk")
        yield Chunk(kind, at + 8, at + 8 + length)
        at += 12 + length


def png_checksum_holds(data: Data, chunk: Chunk) -> bool:
    return isal_zlib.crc32(data[chunk.start - 4 : chunk.end]) == int.from_bytes(data[chunk.end : chunk.end + 4])


def png_chunk(kind: bytes, content: bytes) -> bytes:
    checksum = isal_zlib.crc32(content, isal_zlib.crc32(kind))
    return b"".join((len(content).to_bytes(4), kind, content, checksum.to_bytes(4)))


def riff_chunks(data: Data, at: int, end: int) -> Iterator[Chunk]:
    for _ in steps(data):
        if at + 8 > end:
            return
        kind, length = struct.unpack_from("<4sI", data, at)
        if at + 8 + length > end:
            raise Malformed("it ends in the middle of a chunk")
        yield Chunk(kind, at + 8, at + 8 + length)
        at += 8 + length + length % 2


def riff_chunk(kind: bytes, content: bytes) -> bytes:
    return b"".join((kind, len(content).to_bytes(4, "little"), content, bytes(len(content) % 2)))
