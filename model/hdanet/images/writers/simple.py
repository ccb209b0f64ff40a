"""JPEG XL and TGA, each from a whole frame."""

from collections.abc import Iterator
from typing import BinaryIO

from hdanet.images.picture import LargeFrame
from hdanet.images.planning import Plan
from hdanet.images.writers.whole import gather, gather_image


def write_jxl(file: BinaryIO, frames: Iterator[LargeFrame], plan: Plan) -> None:
    import pyjpegxl

    frame, quality = next(frames), plan.quality
    description, lossless = frame.description, quality == 100
    coded = pyjpegxl.encode_from_numpy(
        gather(frame),
        lossless=lossless,
        quality=0.1 + 0.09 * (100 - quality),  # a distance, which is what libjxl's own tool makes of a quality from 30
        speed=pyjpegxl.EncoderSpeed.Lightning if lossless else pyjpegxl.EncoderSpeed.Falcon,
        exif=bytes(4) + description.exif if description.exif else None,  # after the offset of its start
        xmp=description.xmp or None,
    )
    file.write(coded)


def write_tga(file: BinaryIO, frames: Iterator[LargeFrame], plan: Plan) -> None:
    gather_image(next(frames)).save(file, "TGA", rle=True)
