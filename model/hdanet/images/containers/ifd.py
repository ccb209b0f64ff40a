"""TIFF's directories of tags, which are also EXIF's. Values keep their types and bytes, made little-endian.

Pillow's `Exif` would turn "©" into "??". tifffile only logs a broken list of pages, and gives the first few.
"""

import struct
from collections.abc import Iterator, Mapping
from typing import NamedTuple, Self

import numpy as np
from PIL.ExifTags import IFD

from hdanet.images.containers import Data, Malformed, check_count

BYTE, ASCII, SHORT, LONG, RATIONAL, UNDEFINED = 1, 2, 3, 4, 5, 7
# By type: the struct code of a number, and how many of them make a value.
_LAYOUTS = {
    **{kind: (code, 1) for kind, code in zip((1, 2, 3, 4, 6, 7, 8, 9, 11, 12, 13), "BBHIbBhifdI", strict=True)},
    5: ("I", 2),
    10: ("i", 2),
    16: ("Q", 1),
    17: ("q", 1),
    18: ("Q", 1),
    129: ("B", 1),
}
_CHILDREN: dict[int | None, tuple[int, ...]] = {None: (IFD.Exif, IFD.GPSInfo), IFD.Exif: (IFD.Interop,)}
HEADER = b"II*\0\x08\0\0\0"


class Entry(NamedTuple):
    kind: int
    raw: bytes

    @classmethod
    def of(cls, kind: int, *numbers: int) -> Self:
        return cls(kind, struct.pack(f"<{len(numbers)}{_LAYOUTS[kind][0]}", *numbers))


type Directory = dict[int, Entry | Directory]


def numbers(directory: Directory, tag: int) -> np.ndarray:
    entry = directory.get(tag)
    return np.frombuffer(entry.raw, "<" + _LAYOUTS[entry.kind][0]) if isinstance(entry, Entry) else np.empty(0, int)


def number(directory: Directory, tag: int, default: int = 0) -> int:
    found = numbers(directory, tag)
    return int(found[0]) if found.size and np.isfinite(found[0]) else default


def raw(directory: Directory, tag: int) -> bytes:
    entry = directory.get(tag)
    return entry.raw if isinstance(entry, Entry) else b""


def child(directory: Directory, tag: int) -> Directory:
    found = directory.get(tag)
    return found if isinstance(found, dict) else {}


class Reader:
    """Like viewers, it skips an entry that makes no sense and keeps the others, unless it is `strict`."""

    def __init__(self, data: Data, *, strict: bool = False) -> None:
        self._data, self._strict = data, strict
        self._order = "<" if data[:2] == b"II" else ">"
        self._big = b"+" in data[2:4]
        self._word = "Q" if self._big else "I"
        # Entries can share their values, so that a small file could take any time and memory.
        self._entries_left, self._bytes_left = 200_000, 2 * len(data) + (1 << 26 if strict else 0)

    def pages(self) -> Iterator[Directory]:
        offset, seen = self._read(self._word, 8 if self._big else 4), set()
        while offset and offset not in seen:
            seen.add(offset)
            check_count(len(seen))
            directory, offset = self._directory(offset, None, self._strict)
            yield directory

    def _read(self, code: str, at: int) -> int:
        return int.from_bytes(self._data[at : at + struct.calcsize(code)], "little" if self._order == "<" else "big")

    def _directory(self, at: int, parent: int | None, strict: bool) -> tuple[Directory, int]:
        word = struct.calcsize(self._word)
        count, start, step = self._read("Q" if self._big else "H", at), at + (8 if self._big else 2), 4 + 2 * word
        if start + count * step > len(self._data):
            if strict:
                raise Malformed("it ends before its list of pages does")
            count = max(0, len(self._data) - start) // step
        self._entries_left -= count
        if self._entries_left < 0:
            raise Malformed("it has too many tags")
        directory: Directory = {}
        for place in range(start, start + count * step, step):
            tag, kind, length, offset = struct.unpack_from(f"{self._order}HH2{self._word}", self._data, place)
            if tag in _CHILDREN.get(parent, ()):
                if offset:
                    directory[tag] = self._directory(
                        self._read("I" if kind < 16 else "Q", place + 4 + word), tag, False
                    )[0]
            elif kind in _LAYOUTS:
                code, parts = _LAYOUTS[kind]
                size = length * parts * struct.calcsize(code)
                offset = offset if size > word else place + 4 + word
                if offset + size <= len(self._data) and size <= self._bytes_left:
                    self._bytes_left -= size
                    values = np.frombuffer(self._data[offset : offset + size], self._order + code)
                    directory[tag] = Entry(kind, values.astype("<" + code).tobytes())
                elif strict:
                    raise Malformed("it ends before its tags do")
        return directory, self._read(self._word, start + count * step)


def serialise(directory: Mapping[int, Entry | Directory], at: int) -> bytes:
    """The directory and then its values, for the even offset `at`. It points to no next one."""
    table, values = [struct.pack("<H", len(directory))], bytearray()
    values_at = at + link_offset(directory) + 4
    for tag, entry in sorted(directory.items()):
        here = values_at + len(values)
        if isinstance(entry, dict):
            table.append(struct.pack("<HHII", tag, LONG, 1, here))
            values += serialise(entry, here)
            continue
        code, parts = _LAYOUTS[entry.kind]
        head = struct.pack("<HHI", tag, entry.kind, len(entry.raw) // (parts * struct.calcsize(code)))
        if len(entry.raw) <= 4:
            table.append(head + entry.raw.ljust(4, b"\0"))
        else:
            table.append(head + struct.pack("<I", here))
            values += entry.raw + bytes(len(entry.raw) % 2)
    return b"".join((*table, bytes(4), values))


def link_offset(directory: Mapping[int, object]) -> int:
    """Where, within a serialised directory, the offset of the next one goes."""
    return 2 + 12 * len(directory)
