"""WebP. Frames are coded one at a time and joined here: libwebp's animator holds several, and merges equal ones."""

import io
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from hdanet.images.containers.chunks import riff_chunk, riff_chunks
from hdanet.images.picture import LargeFrame
from hdanet.images.planning import Plan
from hdanet.images.writers.timing import Clock
from hdanet.images.writers.whole import gather_image

_PROFILE, _ALPHA, _EXIF, _XMP, _ANIMATION = 32, 16, 8, 4, 2
_NO_BLENDING = b"\2"
# Lossy WebP has 512 KiB for the prediction modes of all its 16×16 blocks. Method 0, the fastest, spends up to
# 9 bytes on each; method 2 keeps to a budget, which holds until some 150 megapixels.
_ROOMY_PIXELS = 14_000_000


def write(file: BinaryIO, frames: Iterator[LargeFrame], plan: Plan) -> None:
    animated, clock = plan.header.frames > 1, Clock(1, 2**24 - 1)
    size = _three_bytes(plan.width - 1) + _three_bytes(plan.height - 1)
    file.write(b"RIFF\0\0\0\0WEBP")
    for index, frame in enumerate(frames):
        coded = _code(frame, plan.quality)
        if index == 0:
            first = frame.description
            flags = _PROFILE * bool(first.profile) | _EXIF * bool(first.exif) | _XMP * bool(first.xmp)
            flags |= _ALPHA * frame.alpha | _ANIMATION * animated
            if flags:
                file.write(riff_chunk(b"VP8X", bytes([flags, 0, 0, 0]) + size))
            if first.profile:
                file.write(riff_chunk(b"ICCP", first.profile))
            if animated:
                file.write(riff_chunk(b"ANIM", bytes(4) + min(plan.header.plays, 65535).to_bytes(2, "little")))
        if animated:
            duration = _three_bytes(clock.ticks(frame.description.milliseconds))
            coded = riff_chunk(b"ANMF", bytes(6) + size + duration + _NO_BLENDING + coded)
        file.write(coded)
    file.writelines(riff_chunk(kind, block) for kind, block in ((b"EXIF", first.exif), (b"XMP ", first.xmp)) if block)
    length = file.tell() - 8
    file.seek(4)
    file.write(length.to_bytes(4, "little"))


def _code(frame: LargeFrame, quality: int) -> bytes:
    """The frame's ALPH and VP8, or VP8L, chunks."""
    buffer, image = io.BytesIO(), gather_image(frame)
    if quality < 100:
        with suppress(ValueError):  # The modes did not fit after all, and the job is too far along to fail.
            image.save(buffer, "WEBP", quality=quality, method=0 if frame.width * frame.height < _ROOMY_PIXELS else 2)
    if not buffer.tell():
        image.save(buffer, "WEBP", lossless=True, quality=25, method=0)  # Here, quality means effort.
    data = buffer.getvalue()
    start = next(chunk.start for chunk in riff_chunks(data, 12, len(data)) if chunk.kind != b"VP8X")
    return data[start - 8 :]


def _three_bytes(number: int) -> bytes:
    return number.to_bytes(3, "little")
