"""The boxes of HEIC and AVIF (ISO 14496-12 and 23008-12), for what their decoders do not tell."""

import struct
from collections.abc import Iterator
from itertools import islice

from hdanet.images.containers import Data, Malformed, steps
from hdanet.images.containers.chunks import Chunk

# Bytes between the start of a box's content and its first child.
_PREAMBLES = {b"meta": 4, b"iref": 4, b"stsd": 8, b"av01": 78}


def children(data: Data, parent: Chunk | None = None) -> Iterator[Chunk]:
    at, end = (parent.start + _PREAMBLES.get(parent.kind, 0), parent.end) if parent else (0, len(data))
    for _ in steps(b""):
        if at + 8 > end:
            return
        size, kind = struct.unpack_from(">I4s", data, at)
        head = 16 if size == 1 else 8
        size = int.from_bytes(data[at + 8 : at + 16]) if size == 1 else size or end - at
        if size < head or at + size > end or not kind.isascii() or min(kind) < 32:
            if kind in (b"meta", b"moov", b"mdat"):
                raise Malformed("it ends before its picture does")
            return  # Something else was appended.
        yield Chunk(kind, at + head, at + size)
        at += size


def find(data: Data, path: str) -> list[Chunk]:
    """The boxes at a path like `moov/trak/tkhd`."""
    found: list[Chunk] = []
    for depth, kind in enumerate(path.encode().split(b"/")):
        parents = found[:16] if depth else [None]
        found = [box for parent in parents for box in children(data, parent) if box.kind == kind]
    return found


def own_length(data: Data) -> int:
    """Without what was appended, such as a video, which starts with a file type of its own."""
    end = 0
    for box in children(data):
        if end and box.kind == b"ftyp":
            break
        end = box.end
    return end


def associations(data: Data) -> Iterator[tuple[int, slice, Chunk]]:
    """For each property of each item, in order: the item, the bytes that tie the property to it, and its box."""
    every = [box for ipco in find(data, "meta/iprp/ipco")[:1] for box in children(data, ipco)]
    for ipma in find(data, "meta/iprp/ipma")[:2]:
        id_size, index_size, at = 4 if data[ipma.start] else 2, 1 + data[ipma.start + 3] % 2, ipma.start + 8
        for _ in islice(steps(b""), int.from_bytes(data[at - 4 : at])):
            item, first = int.from_bytes(data[at : at + id_size]), at + id_size + 1
            at = first + data[first - 1] * index_size
            for field in (slice(i, i + index_size) for i in range(first, at, index_size)):
                # The top bit only says whether the property is essential.
                if number := int.from_bytes(data[field]) % (1 << 8 * index_size - 1):
                    yield item, field, every[number - 1]


def primary(data: Data) -> int | None:
    return next((int.from_bytes(pitm.of(data)[4:]) for pitm in find(data, "meta/pitm")), None)


def properties(data: Data) -> list[Chunk]:
    """Those of the primary image."""
    wanted = primary(data)
    return [box for item, _, box in associations(data) if item == wanted]


def duration_field(data: Data, header: Chunk) -> slice:
    """Where an mvhd or tkhd box keeps its duration."""
    size = 8 if data[header.start] else 4
    start = header.start + 2 * size + (12 if header.kind == b"tkhd" else 8)
    return slice(start, start + size)


def one_play(data: Data) -> int:
    """The duration of the first track's edit list."""
    edit = find(data, "moov/trak/edts/elst")[0].of(data)
    return int.from_bytes(edit[8 : 16 if edit[0] else 12])


def plays(data: Data) -> int:
    """A track repeats its edit list until its duration is up. Without one, browsers repeat it for ever."""
    edits = find(data, "moov/trak/edts/elst")
    if not edits:
        return 0
    if not data[edits[0].start + 3] % 2 or not (once := one_play(data)):
        return 1
    total = data[duration_field(data, find(data, "moov/trak/tkhd")[0])]
    count = -(-int.from_bytes(total) // once)
    return 0 if set(total) == {255} or count >= 2**31 else count
