"""Sends a frame's colour and alpha through the engine, brings them to the plan's size, and joins them."""

import math
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

import numpy as np

from hdanet.images.alpha import without_haze
from hdanet.images.picture import Frame, LargeFrame, Size
from hdanet.images.planning import ALPHA_MODEL, Plan, network_pixels, passes
from hdanet.images.resampling import resampled
from hdanet.images.samples import band_height, is_grey, regroup, stack
from hdanet.models import Choice
from hdanet.tally import Tally
from hdanet.types import Pixels

if TYPE_CHECKING:
    from hdanet.engine import Engine


class Enlarger:
    """Closing it withdraws from the engine whatever a failed or cancelled job left there."""

    def __init__(self, engine: "Engine", plan: Plan, tally: Tally) -> None:
        self._engine, self._plan, self._tally = engine, plan, tally
        self._running = ExitStack()
        specs = [engine.catalogue.find(plan.model), *[ALPHA_MODEL] * plan.header.alpha]
        tally.expected_pixels = sum(
            network_pixels(spec, size, plan.size_of(size)) * count
            for spec in specs
            for size, count in plan.header.frames_by_size.items()
        )

    def enlarge(self, frame: Frame, choice: Choice) -> LargeFrame:
        size, colours = self._plan.size_of(frame.size), frame.colour.shape[2]
        # Equal channels go in as one, so that grey gains no colour.
        colour = frame.colour[..., :1] if is_grey(frame.colour) else frame.colour
        planes = [self._bands(colour, size, choice)]
        if frame.alpha is not None and frame.alpha.min() != frame.alpha.max():
            planes.append(self._bands(frame.alpha, size, Choice(model=ALPHA_MODEL.id), coverage=True))
        elif self._plan.header.alpha:
            self._tally.expected_pixels -= network_pixels(ALPHA_MODEL, frame.size, size)
        if frame.alpha is not None and len(planes) == 1:
            level = np.broadcast_to(frame.alpha[:1, :1], (size.height, size.width, 1))
            planes.append(regroup([level], band_height(size.width)))
        bands = _joined(planes, repeats=colours // colour.shape[2])
        return LargeFrame(*size, colours, frame.alpha is not None, colour.itemsize * 8, bands, frame.description)

    def close(self) -> None:
        self._running.close()

    def _bands(self, pixels: Pixels, size: Size, choice: Choice, coverage: bool = False) -> Iterator[Pixels]:
        strips = self._running.enter_context(closing(self._strips(pixels, size, choice, coverage)))
        return regroup(strips, band_height(size.width))

    def _strips(self, pixels: Pixels, size: Size, choice: Choice, coverage: bool) -> Generator[Pixels, None, None]:
        small = Size(pixels.shape[1], pixels.shape[0])
        scales = passes(self._engine.catalogue.find(choice.model), small, size)
        with ExitStack() as running:
            strips: Iterator[Pixels] = iter([pixels])
            for scale in scales:
                parts = list(strips)
                pixels = np.ascontiguousarray(parts.pop()) if len(parts) == 1 else np.concatenate(parts)
                del parts
                strips = running.enter_context(
                    closing(self._engine.enlarge(pixels, choice.model, scale, self._tally, choice.strength))
                )
                if coverage:
                    strips = without_haze(regroup(strips, band_height(pixels.shape[1] * scale)), pixels, scale)
            native = Size(*(side * math.prod(scales) for side in small))
            yield from strips if native == size else resampled(strips, native, size)


def _joined(planes: list[Iterator[Pixels]], repeats: int) -> Iterator[Pixels]:
    for colour, *alpha in zip(*planes, strict=True):
        yield stack(*[colour] * repeats, *alpha) if alpha or repeats > 1 else colour
