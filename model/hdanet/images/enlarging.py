"""Sends a frame's colour and alpha through the engine, and joins what comes back."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

import numpy as np

from hdanet.images.alpha import without_haze
from hdanet.images.picture import Frame, LargeFrame
from hdanet.images.samples import band_height, is_grey, regroup, stack
from hdanet.tally import Tally
from hdanet.types import Model, Pixels

if TYPE_CHECKING:
    from hdanet.engine import Engine


class Enlarger:
    """Closing it withdraws from the engine whatever a failed or cancelled job left there."""

    def __init__(self, engine: "Engine", model: Model, scale: int, tally: Tally) -> None:
        self._engine, self._model, self._scale, self._tally = engine, model, scale, tally
        self._running = ExitStack()

    def enlarge(self, frame: Frame) -> LargeFrame:
        height, width, colours = frame.colour.shape
        # Equal channels go in as one, so that grey gains no colour.
        colour = frame.colour[..., :1] if is_grey(frame.colour) else frame.colour
        planes = [self._bands(colour, self._model)]
        if frame.alpha is not None:
            planes.append(self._alpha_bands(frame.alpha))
        bands = _joined(planes, repeats=colours // colour.shape[2])
        alpha, bits = frame.alpha is not None, colour.itemsize * 8
        return LargeFrame(width * self._scale, height * self._scale, colours, alpha, bits, bands, frame.description)

    def close(self) -> None:
        self._running.close()

    def _bands(self, pixels: Pixels, model: Model) -> Iterator[Pixels]:
        strips = self._running.enter_context(closing(self._strips(pixels, model)))
        return regroup(strips, band_height(pixels.shape[1] * self._scale))

    def _strips(self, pixels: Pixels, model: Model) -> Generator[Pixels, None, None]:
        yield from self._engine.enlarge(np.ascontiguousarray(pixels), model, self._scale, self._tally)

    def _alpha_bands(self, alpha: Pixels) -> Iterator[Pixels]:
        if alpha.min() != alpha.max():
            return without_haze(self._bands(alpha, "clean"), alpha, self._scale)
        self._tally.expected_pixels -= alpha.size
        height, width = alpha.shape[0] * self._scale, alpha.shape[1] * self._scale
        return regroup([np.broadcast_to(alpha[:1, :1], (height, width, 1))], band_height(width))


def _joined(planes: list[Iterator[Pixels]], repeats: int) -> Iterator[Pixels]:
    for colour, *alpha in zip(*planes, strict=True):
        yield stack(*[colour] * repeats, *alpha) if alpha or repeats > 1 else colour
