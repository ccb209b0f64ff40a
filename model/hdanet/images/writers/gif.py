"""GIF. libvips quantises and codes each frame, with a palette of its own, and the frames are joined here."""

import struct
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from hdanet.images import vips
from hdanet.images.containers import gif
from hdanet.images.picture import LargeFrame
from hdanet.images.planning import Plan
from hdanet.images.samples import row_slices
from hdanet.images.writers.timing import Clock
from hdanet.images.writers.whole import gather
from hdanet.types import Pixels

_KEEP, _CLEAR = 1, 2


def write(file: BinaryIO, frames: Iterator[LargeFrame], plan: Plan) -> None:
    clock, animated = Clock(10, 65535), plan.header.frames > 1
    file.write(b"GIF89a" + struct.pack("<HHB2x", plan.width, plan.height, 0x70))
    if animated and plan.header.plays != 1:
        file.write(b"!\xff\x0bNETSCAPE2.0" + struct.pack("<BBHx", 3, 1, min(max(plan.header.plays - 1, 0), 65535)))
    for index, frame in enumerate(frames):
        if index == 0 and frame.description.xmp:
            file.write(b"!\xff" + gif.XMP_START + frame.description.xmp + gif.XMP_END)
        palette, clear_index, codes = _code(gather(frame))
        if frame.alpha and clear_index is None and len(palette) < 256:
            # Some viewers clear a frame to the background colour unless it names a clear one.
            clear_index = len(palette)
        flags = (_CLEAR if frame.alpha else _KEEP) << 2 | (clear_index is not None)
        delay = clock.ticks(frame.description.milliseconds) if animated else 0
        file.write(b"!\xf9\4" + struct.pack("<BHBx", flags, delay, clear_index or 0))
        file.write(b"," + struct.pack("<4xHHB", frame.width, frame.height, 128 | 7))
        file.writelines((palette.tobytes().ljust(768, b"\0"), codes))
    file.write(b";")


def _code(pixels: Pixels) -> tuple[Pixels, int | None, bytes]:
    height, width, channels = pixels.shape
    if channels == 4:
        for rows in row_slices(pixels):
            pixels[rows, :, 3] = (pixels[rows, :, 3] >> 7) * 255
    image = vips.images().new_from_memory(pixels.data, width, height, channels, "uchar").copy(interpretation="srgb")
    # Dithering would put noise on flat colour, and make it crawl from frame to frame.
    data = image.gifsave_buffer(dither=0, effort=4)
    coded = gif.parse(data).images[0]
    palette = np.frombuffer(data[coded.palette], np.uint8).reshape(-1, 3).copy()
    _restore_flat_colours(palette, coded.clear_index, pixels)
    return palette, coded.clear_index, data[coded.codes]


def _restore_flat_colours(palette: Pixels, clear_index: int | None, pixels: Pixels) -> None:
    """The quantiser averages a flat colour with its neighbours, which would make white paper 254."""
    step = max(1, int((pixels.shape[0] * pixels.shape[1]) ** 0.5) // 128)
    sample = pixels[::step, ::step].reshape(-1, pixels.shape[2])
    sample = sample[sample[:, 3] > 0] if pixels.shape[2] == 4 else sample
    packed, counts = np.unique(sample[:, :3] @ np.array([1 << 16, 1 << 8, 1]), return_counts=True)
    for index in np.argsort(counts)[-16:]:  # The commonest comes last, and prevails.
        if counts[index] * 50 >= len(sample):
            colour = np.array(list(int(packed[index]).to_bytes(3)))
            distances = np.abs(palette - colour).max(1)
            near = (distances <= min(distances.min() + 1, 4)) & (np.arange(len(palette)) != clear_index)
            palette[near] = colour
