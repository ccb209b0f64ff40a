"""WebP. Frames are coded one at a time and joined here: libwebp's animator holds several, and merges equal ones."""

import io
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from PIL import Image

from hdanet.images.containers.chunks import riff_chunk, riff_chunks
from hdanet.images.picture import LargeFrame
from hdanet.images.planning import Plan
from hdanet.images.writers.timing import Clock
from hdanet.images.writers.whole import Box, changed_box, gather, gather_image

_PROFILE, _ALPHA, _EXIF, _XMP, _ANIMATION = 32, 16, 8, 4, 2
_BLENDING, _NO_BLENDING = b"\0", b"\2"
# Lossy WebP notes how each 16×16 block is predicted, and all those notes must fit in 512 KiB. The encoder's fastest
# method, 0, spends up to 9 bytes on each. Method 2 keeps to a budget, which holds until some 150 megapixels.
_ROOMY_PIXELS = 14_000_000


def write(file: BinaryIO, frames: Iterator[LargeFrame], plan: Plan) -> None:
    animated, clock = plan.header.frames > 1, Clock(1, 2**24 - 1)
    size = _three_bytes(plan.width - 1) + _three_bytes(plan.height - 1)
    file.write(b"RIFF\0\0\0\0WEBP")
    for index, frame in enumerate(frames):
        left, top, right, bottom = box = changed_box(frame, grid=2)
        image, blending = (gather_image(frame), _NO_BLENDING) if frame.changed is None else _change(frame, box)
        coded = _code(image, plan.quality, exact=frame.description.alpha_is_data)
        if index == 0:
            first = frame.description
            flags = _PROFILE * bool(first.profile) | _EXIF * bool(first.exif) | _XMP * bool(first.xmp)
            flags |= _ALPHA * (frame.alpha or animated) | _ANIMATION * animated
            if flags:
                file.write(riff_chunk(b"VP8X", bytes([flags, 0, 0, 0]) + size))
            if first.profile:
                file.write(riff_chunk(b"ICCP", first.profile))
            if animated:
                file.write(riff_chunk(b"ANIM", bytes(4) + min(plan.header.plays, 65535).to_bytes(2, "little")))
        if animated:
            duration = _three_bytes(clock.ticks(frame.description.milliseconds))
            place = b"".join(map(_three_bytes, (left // 2, top // 2, right - left - 1, bottom - top - 1)))
            coded = riff_chunk(b"ANMF", place + duration + blending + coded)
        file.write(coded)
    file.writelines(riff_chunk(kind, block) for kind, block in ((b"EXIF", first.exif), (b"XMP ", first.xmp)) if block)
    length = file.tell() - 8
    file.seek(4)
    file.write(length.to_bytes(4, "little"))


def _change(frame: LargeFrame, box: Box) -> tuple[Image.Image, bytes]:
    """Clear where the frame before can stay, so that lossy coding cannot stir it. That needs opaque changes."""
    assert frame.changed is not None
    pixels, changed = gather(frame, box, masked=not frame.alpha), frame.changed[box[1] : box[3], box[0] : box[2]]
    if not (pixels[changed, 3] == 255).all():
        return Image.fromarray(pixels), _NO_BLENDING
    pixels[~changed] = 0
    return Image.fromarray(pixels), _BLENDING


def _code(image: Image.Image, quality: int, *, exact: bool) -> bytes:
    """ALPH and VP8, or VP8L, chunks. Only if `exact` does the encoder keep the colours under clear pixels."""
    buffer, roomy = io.BytesIO(), image.width * image.height < _ROOMY_PIXELS
    if quality < 100:
        with suppress(ValueError):  # The modes did not fit after all, and the job is too far along to fail.
            image.save(buffer, "WEBP", quality=quality, method=0 if roomy else 2, exact=exact)
    if not buffer.tell():
        image.save(buffer, "WEBP", lossless=True, quality=25, method=0, exact=exact)  # Here, quality means effort.
    data = buffer.getvalue()
    start = next(chunk.start for chunk in riff_chunks(data, 12, len(data)) if chunk.kind != b"VP8X")
    return data[start - 8 :]


def _three_bytes(number: int) -> bytes:
    return number.to_bytes(3, "little")
