"""Sends a frame's colour and alpha through the engine, brings them to the plan's size, and joins them."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

import numpy as np
from PIL.Image import Resampling

from hdanet.images import stillness
from hdanet.images.alpha import without_haze
from hdanet.images.picture import Frame, LargeFrame, Size
from hdanet.images.planning import Plan, alpha_model
from hdanet.images.resampling import repeated, resampled
from hdanet.models import Choice
from hdanet.samples import band_height, is_grey, regroup, stack, wrapped
from hdanet.tally import Tally
from hdanet.types import Mask, Pixels

if TYPE_CHECKING:
    from hdanet.engine import Engine


class Enlarger:
    """Closing it withdraws from the engine whatever a failed or cancelled job left there."""

    def __init__(self, engine: "Engine", plan: Plan, tally: Tally) -> None:
        self._engine, self._plan, self._tally = engine, plan, tally
        self._running, spec = ExitStack(), engine.catalogue.find(plan.model)
        self._alpha_model = alpha_model(spec)
        reach = stillness.REACH if spec.scales else 0
        self._stillness = stillness.Stillness(reach, plan.edges == "wrap") if plan.animated else None
        tally.expected_pixels = sum(
            plan.route(model, size).pixels * count
            for model in (spec, *[self._alpha_model] * plan.header.alpha)
            for size, count in plan.header.frames_by_size.items()
        )

    def enlarge(self, frame: Frame, choice: Choice) -> LargeFrame:
        size, colours, alpha = self._plan.size_of(frame.size), frame.colour.shape[2], frame.alpha
        wanted = self._stillness.changes(frame, size) if self._stillness else None
        # Equal channels go in as one, so that grey gains no colour.
        colour = frame.colour[..., :1] if is_grey(frame.colour) else frame.colour
        planes = [self._bands(colour, choice, wanted)]
        if alpha is not None and alpha.min() != alpha.max():
            coverage = not frame.description.alpha_is_data
            planes.append(self._bands(alpha, Choice(model=self._alpha_model.id), wanted, coverage))
        else:
            self._tally.expected_pixels -= (
                self._plan.route(self._alpha_model, frame.size).pixels * self._plan.header.alpha
            )
            if alpha is not None:
                planes.append(regroup([np.broadcast_to(alpha[:1, :1], (*size[::-1], 1))], band_height(size.width)))
        bands = _joined(planes, repeats=colours // colour.shape[2])
        changed = None if wanted is None else stillness.in_result(wanted, size)
        if self._stillness:
            bands = self._stillness.merged(bands, size, changed)
        return LargeFrame(*size, colours, alpha is not None, colour.itemsize * 8, bands, frame.description, changed)

    def close(self) -> None:
        self._running.close()

    def _bands(self, pixels: Pixels, choice: Choice, wanted: Mask | None, coverage: bool = False) -> Iterator[Pixels]:
        strips = self._running.enter_context(closing(self._strips(pixels, choice, wanted, coverage)))
        return regroup(strips, band_height(self._plan.size_of(Size.of(pixels)).width))

    def _strips(
        self, pixels: Pixels, choice: Choice, wanted: Mask | None, coverage: bool
    ) -> Generator[Pixels, None, None]:
        size = self._plan.size_of(Size.of(pixels))
        start, scales, margin = self._plan.route(self._engine.catalogue.find(choice.model), Size.of(pixels))
        if not scales:
            for band in repeated(pixels, size):
                self._tally.check()
                yield band
            self._tally.done_pixels += start.pixels
            self._tally.skipped_pixels += start.pixels
            return
        kernel = Resampling.BICUBIC if coverage else Resampling.LANCZOS  # whose outer lobes would be a haze
        if start != Size.of(pixels):
            reach = margin * len(pixels) // start.height
            pixels = _whole(resampled([wrapped(pixels, reach)], Size.of(pixels), start, kernel, reach))
        for done, scale in enumerate(scales, 1):
            native, padded = Size(*(side * scale for side in Size.of(pixels))), wrapped(pixels, margin)
            needed = None if wanted is None else wrapped(stillness.in_result(wanted, Size.of(pixels)), margin)
            with closing(
                self._engine.enlarge(padded, choice.model, scale, self._tally, choice.strength, needed)
            ) as made:
                strips: Iterator[Pixels] = made
                if coverage:
                    strips = without_haze(regroup(made, band_height(native.width)), padded, scale)
                if done == len(scales):
                    yield from resampled(strips, native, size, kernel, margin * scale)
                else:
                    pixels = _whole(resampled(strips, native, native, kernel, margin * scale))
                    choice = choice.afterwards


def _whole(strips: Iterator[Pixels]) -> Pixels:
    return np.concatenate(list(strips))


def _joined(planes: list[Iterator[Pixels]], repeats: int) -> Iterator[Pixels]:
    for colour, *alpha in zip(*planes, strict=True):
        yield stack(*[colour] * repeats, *alpha) if alpha or repeats > 1 else colour
