"""GIF, as browsers show it: the background is clear, and a first frame larger than the screen enlarges it."""

import numpy as np

from hdanet.images.containers import Data, Malformed, gif
from hdanet.images.metadata import text
from hdanet.images.picture import Description, Header, Picture
from hdanet.images.readers.animation import Disposal, Subframe, paint

_DISPOSALS: dict[int, Disposal] = {2: "clear", 3: "restore", 4: "restore"}


def read(data: Data) -> Picture:
    file = gif.parse(data)
    first, *later = file.images
    size = max(file.width, first.left + first.width), max(file.height, first.top + first.height)
    if any(image.width * image.height > 4 * size[0] * size[1] for image in later):
        raise Malformed("a frame is far larger than the picture")
    alpha = (
        first.clear_index is not None
        or (first.width, first.height) != size
        or (first.disposal in _DISPOSALS and bool(later))
        or any(image.disposal == 2 for image in later[:-1])
    )
    header = Header("gif", *size, len(data), len(file.images), file.plays, alpha=alpha)
    description = Description(xmp=file.xmp, text={"Comment": text.decode(file.comment)} if file.comment else {})
    return Picture(header, paint((_subframe(data, image) for image in file.images), header, size, description))


def _subframe(data: Data, image: gif.Image) -> Subframe:
    palette = np.zeros((256, 4), np.uint8)
    colours = np.frombuffer(data[image.palette], np.uint8).reshape(-1, 3)
    if not len(colours):
        raise Malformed("it has no colour table")
    palette[: len(colours), :3], palette[:, 3] = colours, 255
    if image.clear_index is not None:
        palette[image.clear_index] = 0
    pixels = palette.view(np.uint32)[gif.indices(data, image)].view(np.uint8)
    return Subframe(
        pixels, image.left, image.top, True, _DISPOSALS.get(image.disposal, "keep"), image.centiseconds * 10
    )
