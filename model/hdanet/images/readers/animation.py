"""GIF and APNG store each frame as a rectangle to paint over the one before. This paints the whole frames."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from hdanet.images.picture import Description, Frame, Header
from hdanet.samples import peak, row_slices
from hdanet.types import Pixels

Disposal = Literal["keep", "clear", "restore"]


class Subframe(NamedTuple):
    pixels: Pixels
    """With alpha."""
    left: int
    top: int
    blend: bool
    """Whether the frame before shows through."""
    disposal: Disposal
    milliseconds: float


def paint(
    subframes: Iterable[Subframe], header: Header, size: tuple[int, int], description: Description
) -> Iterator[Frame]:
    canvas = np.zeros((size[1], size[0], 2 if header.grey else 4), np.uint16 if header.deep else np.uint8)
    for subframe in subframes:
        area = canvas[
            subframe.top : subframe.top + subframe.pixels.shape[0],
            subframe.left : subframe.left + subframe.pixels.shape[1],
        ]
        pixels = subframe.pixels[: area.shape[0], : area.shape[1]]
        before = area.copy() if subframe.disposal == "restore" else 0
        if subframe.blend and area.size:
            for rows in row_slices(area):
                _blend(pixels[rows], area[rows])
        else:
            area[:] = pixels
        whole = canvas if header.alpha else canvas[..., :-1]
        yield Frame.split(whole.copy(), replace(description, milliseconds=subframe.milliseconds), alpha=header.alpha)
        if subframe.disposal != "keep":
            area[:] = before


def _blend(upper: Pixels, lower: Pixels) -> None:
    """Porter and Duff's "over", in place. Pillow's APNG reader blends alpha like a colour, which opens holes."""
    opaque, cover = peak(upper), upper[..., -1]
    np.copyto(lower, upper, where=(cover == opaque)[..., None])
    partial = (cover > 0) & (cover < opaque)
    over, under = upper[partial].astype(np.float64), lower[partial].astype(np.float64)
    showing = under[:, -1:] * (1 - over[:, -1:] / opaque)
    alpha = over[:, -1:] + showing
    lower[partial] = np.rint(np.hstack([(over[:, :-1] * over[:, -1:] + under[:, :-1] * showing) / alpha, alpha]))
