"""What size a frame gets, and the passes through a network that take it there."""

import math
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from hdanet.images.picture import Size
from hdanet.models import ModelSpec

MOST_SHRINKING = 2
"""A frame that is to become more than this many times smaller is shrunk first: the network's work would not show."""


@lru_cache(256)  # A job asks dozens of times, and fractions are slow.
def sized(frame: Size, scale: float | None, width: int | None, height: int | None) -> Size:
    """By a scale, or to fit a width, a height or both. Halves are rounded up."""
    bounds = [Fraction(bound, side) for bound, side in zip((width, height), frame, strict=True) if bound]
    factor = min(bounds) if bounds else Fraction(str(scale))
    return Size(*(max(1, math.floor(side * factor + Fraction(1, 2))) for side in frame))


class Route(NamedTuple):
    """From a frame to its result. If the last pass overshoots, that is resampled."""

    start: Size
    """What the first pass is given: the frame, unless that is shrunk first."""
    scales: tuple[int, ...]
    """A native scale for each pass. There is none for `pixel`."""
    margin: int
    """For a repeating texture, how much of its opposite edges is put around it in each pass."""

    @classmethod
    def of(cls, spec: ModelSpec, frame: Size, result: Size, wrap: bool) -> "Route":
        if not spec.scales:
            return cls(frame, (), 0)
        start = Size(*(min(side, MOST_SHRINKING * new) for side, new in zip(frame, result, strict=True)))
        factor = max(result.width / start.width, result.height / start.height)
        return cls(start, spec.passes(factor), spec.overlap // 2 * wrap)

    @property
    def inputs(self) -> list[Size]:
        """What the network is given in each pass, margins included."""
        factors = (math.prod(self.scales[:done]) for done in range(len(self.scales)))
        return [Size(*(side * factor + 2 * self.margin for side in self.start)) for factor in factors]

    @property
    def pixels(self) -> int:
        """The work that a job's progress counts."""
        return sum(size.pixels for size in self.inputs) or self.start.pixels
