"""AVIF: 8 bits through Pillow, and deeper opaque stills at 10 bits through libvips."""

import io
from collections.abc import Iterator
from itertools import chain
from typing import Any, BinaryIO

from hdanet.images import vips
from hdanet.images.containers import boxes
from hdanet.images.metadata import exif
from hdanet.images.picture import LargeFrame
from hdanet.images.planning import Plan
from hdanet.images.writers.apart import TimedImage, save_apart
from hdanet.images.writers.timing import Clock
from hdanet.images.writers.whole import gather, gather_image


def write(file: BinaryIO, frames: Iterator[LargeFrame], plan: Plan) -> None:
    if plan.bits == 16:
        file.write(_ten_bits(next(frames), plan.quality))
        return
    first, buffer = next(frames), io.BytesIO()
    options: dict[str, Any] = {
        "format": "AVIF",
        "quality": plan.quality,
        # From 7 up, a sequence is coded as live video, which misses a change of colour at equal brightness.
        "speed": 10 if plan.header.frames == 1 else 6,
        "subsampling": "4:0:0" if first.colours == 1 else "4:2:0",
        "max_threads": 2,  # Jobs run side by side, and each thread has buffers of its own.
        "advanced": {"alpha:lossless": "1"} if first.alpha else None,  # Or opaque would not stay opaque.
        "icc_profile": first.description.profile,
        "exif": first.description.exif,
        "xmp": first.description.xmp,
    }
    if plan.header.frames == 1:
        gather_image(first).save(buffer, **options)
    else:
        buffer.write(save_apart(_timed(chain([first], frames)), options, first.check))
        if plan.header.plays:
            _limit_plays(buffer, plan.header.plays)
    file.write(buffer.getbuffer())


def _timed(frames: Iterator[LargeFrame]) -> Iterator[TimedImage]:
    clock = Clock(1, 2**31 - 1)
    return ((gather_image(frame), max(1, clock.ticks(frame.description.milliseconds))) for frame in frames)


def _limit_plays(buffer: io.BytesIO, plays: int) -> None:
    """Pillow's sequences repeat for ever. A track's duration is what ends the repeating."""
    data = buffer.getvalue()
    total = boxes.one_play(data) * plays
    for header in boxes.find(data, "moov/mvhd") + boxes.find(data, "moov/trak/tkhd"):
        field = boxes.duration_field(data, header)
        buffer.seek(field.start)
        buffer.write(total.to_bytes(field.stop - field.start))


def _ten_bits(frame: LargeFrame, quality: int) -> bytes:
    pixels = gather(frame)
    image = vips.images().new_from_memory(pixels.data, frame.width, frame.height, frame.channels, "ushort")
    description = frame.description
    per_millimetre = [value / 25.4 for value in (description.resolution or (72, 72))[:2]]
    image = image.copy(interpretation="rgb16", xres=per_millimetre[0], yres=per_millimetre[1])
    keep = []
    for name, field, block in (
        ("icc", "icc-profile-data", description.profile),
        ("exif", "exif-data", description.exif and exif.PREFIX + description.exif),
        ("xmp", "xmp-data", description.xmp),
    ):
        if block:
            vips.attach(image, field, block)
            keep.append(name)
    return bytes(
        image.heifsave_buffer(compression="av1", bitdepth=10, Q=quality, effort=0, keep=":".join(keep) or "none")
    )
