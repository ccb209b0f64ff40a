"""The segments of a JPEG."""

import re
from collections.abc import Iterator

from hdanet.images.containers import Data, Malformed, steps
from hdanet.images.containers.chunks import Chunk

BASELINE, EOI, SOS, DRI, COM = b"\xc0", b"\xd9", b"\xda", b"\xdd", b"\xfe"
APP0, APP1, APP2, APP13, APP14 = b"\xe0", b"\xe1", b"\xe2", b"\xed", b"\xee"
XMP_PREFIX, ICC_PREFIX = b"http://ns.adobe.com/xap/1.0/\0", b"ICC_PROFILE\0"
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")


def segments(data: Data) -> Iterator[Chunk]:
    """Up to and including EOI. A scan's coded data lies between its segment and the next one."""
    at = 2
    for _ in steps(b""):
        if not (marker := _MARKER.search(data, at)):
            return
        kind, at = marker[0][1:], marker.end()
        if kind == EOI:
            yield Chunk(kind, at + 2, at + 2)
            return
        end = at + max(2, int.from_bytes(data[at : at + 2]))
        if end > len(data):
            raise Malformed("it ends in the middle of a segment")
        yield Chunk(kind, at + 2, end)
        at = end


def scan_end(data: Data, scan: Chunk) -> int:
    """Where the coded data after an SOS segment ends."""
    marker = _MARKER.search(data, scan.end)
    return marker.start() if marker else len(data)


def head(data: Data) -> Iterator[Chunk]:
    """Up to and including the first scan's segment."""
    for found in segments(data):
        yield found
        if found.kind == SOS:
            return
    raise Malformed("it ends before its pixels begin")


def segment(kind: bytes, content: bytes) -> bytes:
    return b"\xff" + kind + (len(content) + 2).to_bytes(2) + content
