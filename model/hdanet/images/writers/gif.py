"""GIF. libvips quantises each frame, and the frames are joined here. A frame holds only what has changed."""

import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import Image
from PIL.GifImagePlugin import getdata

from hdanet.images import vips
from hdanet.images.containers import gif
from hdanet.images.picture import LargeFrame
from hdanet.images.planning import Plan
from hdanet.images.writers.timing import Clock
from hdanet.images.writers.whole import changed_box, gather
from hdanet.samples import row_slices
from hdanet.types import Mask, Pixels

_KEEP, _CLEAR = 1, 2
_WORST_FIT = 6  # RMS levels by which the palette of the frame before may miss the pixels that have changed


class _Indexed(NamedTuple):
    indices: Pixels
    """(height, width)."""
    palette: Pixels
    clear_index: int | None


def write(file: BinaryIO, frames: Iterator[LargeFrame], plan: Plan) -> None:
    clock, animated = Clock(10, 65535), plan.header.frames > 1
    file.write(b"GIF89a" + struct.pack("<HHB2x", plan.width, plan.height, 0x70))
    if animated and plan.header.plays != 1:
        file.write(b"!\xff\x0bNETSCAPE2.0" + struct.pack("<BBHx", 3, 1, min(max(plan.header.plays - 1, 0), 65535)))
    shown, control_at = None, 0
    for index, frame in enumerate(frames):
        if index == 0 and frame.description.xmp:
            file.write(b"!\xff" + gif.XMP_START + frame.description.xmp + gif.XMP_END)
        left = top = 0
        if not frame.alpha:
            box = changed_box(frame)
            (left, top, *_), image = box, _quantised(gather(frame, box, masked=frame.changed is not None))
        else:
            before, shown = shown, _following(shown, gather(frame), frame.changed)
            image = _difference(before, shown, frame.changed)
            if before and image is shown:  # Only clearing the frame before can make a pixel clear again.
                _set_disposal(file, control_at, before)
        delay, control_at = clock.ticks(frame.description.milliseconds) if animated else 0, file.tell()
        file.write(_control(_KEEP, image) + struct.pack("<HBx", delay, image.clear_index or 0))
        file.write(b"," + struct.pack("<4HB", left, top, *image.indices.shape[::-1], 128 | 7))
        file.write(image.palette.tobytes().ljust(768, b"\0"))
        file.writelines(getdata(Image.fromarray(image.indices))[1:])  # all but Pillow's own descriptor
    if shown:
        _set_disposal(file, control_at, shown)
    file.write(b";")


def _control(disposal: int, image: _Indexed) -> bytes:
    return b"!\xf9\4" + bytes([disposal << 2 | (image.clear_index is not None)])


def _set_disposal(file: BinaryIO, at: int, image: _Indexed) -> None:
    file.seek(at)
    file.write(_control(_CLEAR, image))
    file.seek(0, 2)


def _following(shown: _Indexed | None, pixels: Pixels, changed: Mask | None) -> _Indexed:
    """With transparency, still pixels may have to be drawn again. They keep their colours if the palette can stay."""
    if shown is None or changed is None:
        return _quantised(pixels)
    if shown.clear_index is None:
        return _with_clear_index(pixels)
    visible, indices = changed & (pixels[..., 3] >= 128), shown.indices.copy()
    indices[changed] = shown.clear_index
    if len(colours := pixels[visible][:, :3]):
        usable = np.delete(np.arange(len(shown.palette)), shown.clear_index)
        if not len(usable):
            return _quantised(pixels)
        (palette := Image.new("P", (1, 1))).putpalette(shown.palette[usable].tobytes())
        nearest = Image.fromarray(colours[None]).quantize(palette=palette, dither=Image.Dither.NONE)
        indices[visible] = fitted = usable[np.asarray(nearest)[0]]
        if np.square(shown.palette[fitted] - colours.astype(np.float32)).mean() > _WORST_FIT**2:
            return _with_clear_index(pixels)
    return shown._replace(indices=indices)


def _with_clear_index(pixels: Pixels) -> _Indexed:
    """Even for an opaque frame, which needs one to leave still pixels alone. A clear row reserves it."""
    image = _quantised(np.pad(pixels, ((0, 1), (0, 0), (0, 0))))
    return image._replace(indices=image.indices[:-1])


def _difference(before: _Indexed | None, now: _Indexed, changed: Mask | None) -> _Indexed:
    """What to paint over the frame before; or `now` itself, if that cannot give it."""
    if not before or changed is None or now.clear_index is None:
        return now
    if ((before.indices != before.clear_index) & (now.indices == now.clear_index)).any():
        return now
    same = before.indices == now.indices if before.palette is now.palette else ~changed
    return now._replace(indices=np.where(same, np.uint8(now.clear_index), now.indices))


def _quantised(pixels: Pixels) -> _Indexed:
    height, width, channels = pixels.shape
    if channels == 4:
        for rows in row_slices(pixels):
            pixels[rows, :, 3] = (pixels[rows, :, 3] >> 7) * 255
    image = vips.images().new_from_memory(pixels.data, width, height, channels, "uchar").copy(interpretation="srgb")
    # Dithering would put noise on flat colour, and make it crawl from frame to frame.
    data = image.gifsave_buffer(dither=0, effort=4)
    coded = gif.parse(data).images[0]
    palette, clear_index = np.frombuffer(data[coded.palette], np.uint8).reshape(-1, 3).copy(), coded.clear_index
    _restore_flat_colours(palette, clear_index, pixels)
    if channels == 4 and clear_index is None and len(palette) < 256:
        # Some viewers clear a frame to the background colour unless it names a clear one.
        clear_index, palette = len(palette), np.pad(palette, ((0, 1), (0, 0)))
    return _Indexed(gif.indices(data, coded), palette, clear_index)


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
