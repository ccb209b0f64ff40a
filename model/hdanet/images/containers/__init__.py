"""The byte layouts that readers and writers share."""

import mmap
from collections.abc import Iterator

from hdanet.errors import TooManyPixels

type Data = bytes | mmap.mmap

MAX_FRAMES = 20_000
"""Counting stops here, whatever the configured limit, so that any header is read quickly."""


class Malformed(Exception):
    """The message completes "The file is damaged or truncated: …"."""


def steps(data: Data) -> Iterator[int]:
    """Bounds a walk over a file's blocks. Real files have far fewer; one of millions of empty blocks would stall it."""
    yield from range(100_000 + len(data) // 200)
    raise Malformed("it is cut into too many pieces")


def check_count(frames: int) -> None:
    if frames > MAX_FRAMES:
        raise TooManyPixels(f"The file has more than {MAX_FRAMES:,} frames, which is more than can be enlarged.")
