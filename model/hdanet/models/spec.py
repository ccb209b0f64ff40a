"""All that planning and tiling need to know of a model."""

import itertools
import math
from collections.abc import Iterable
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, BeforeValidator, ConfigDict

from hdanet.errors import InvalidOption
from hdanet.options import quoted
from hdanet.types import SCALES, Precision


class ModelSpec(BaseModel):
    """The defaults are those of HDANet's own network."""

    model_config = ConfigDict(frozen=True)

    id: str
    suits: str
    # Lua, through which a worker's report passes, gives an empty list back as an empty object.
    scales: Annotated[tuple[int, ...], BeforeValidator(tuple)] = SCALES
    """The native ones, for which it has weights, in ascending order. `pixel` has none, and runs no network."""
    multiple: int = 32
    """Tiles start on a grid of this many pixels, so that each sees the windows that the whole picture would."""
    overlap: int = 32
    """Pixels that neighbouring tiles share, a multiple of the grid. Each drops the outer half."""
    precisions: tuple[Precision, ...] = ("fp32", "fp16", "bf16")
    """Those that it is safe in. In place of any other it runs in fp32. int16 is for the CPU's kernels to decide."""
    finish: Literal["hdanet", "none"] = "hdanet"
    """`hdanet` skips flat regions and corrects the output, as `engine/corrections.py` describes."""
    cost: float = 1
    """Arithmetic for each input pixel, as a multiple of HDANet's."""
    bytes_per_pixel: int = 1300
    """Memory that a tile takes while it runs, for each of its input pixels."""

    def passes(self, scale: float) -> tuple[int, ...]:
        """The fewest native scales to run, one after another, that reach `scale`, with the least to spare.

        The smallest comes first, since each pass multiplies the pixels that the next one must enlarge.
        """
        for count in itertools.count(1):
            choices = itertools.combinations_with_replacement(self.scales, count)
            if enough := [scales for scales in choices if math.prod(scales) >= scale]:
                return min(enough, key=math.prod)
        raise AssertionError

    @property
    def smallest_tile(self) -> int:
        """In pixels. In a smaller one, the overlap would be most of the work."""
        return (3 * self.overlap) ** 2

    def largest_tile(self, side: int) -> int:
        """In pixels: about as much memory as HDANet takes for a square of this side."""
        share = min(1, ModelSpec.model_fields["bytes_per_pixel"].default / self.bytes_per_pixel)
        return max(self.smallest_tile, round(side**2 * share))


class Variant(NamedTuple):
    """One set of weights."""

    model: str
    scale: int
    strength: float | None = None
    """Of `restore` alone. None is all of it."""


class Choice(BaseModel):
    """The model that a job runs, and why."""

    model_config = ConfigDict(frozen=True)

    model: str
    strength: float | None = None
    reason: str = "It was asked for."

    @property
    def afterwards(self) -> "Choice":
        """For a second pass. What the first has made is clean, and must not be restored again."""
        return Choice(model="clean") if self.model in SHIPPED else self

    def __str__(self) -> str:
        return self.model + ("" if self.strength is None else f" at strength {self.strength:g}")


SHIPPED = {
    spec.id: spec
    for spec in (
        ModelSpec(id="clean", suits="Pristine pictures: sharp, free of noise, and never compressed with loss"),
        ModelSpec(id="photo", suits="Sharp photographs and artwork that were compressed"),
        ModelSpec(id="restore", suits="Old scans and web pictures: noise, softness and repeated compression"),
        ModelSpec(id="grain", suits="Scans and photographs with coarse grain or paper texture all over them"),
        ModelSpec(id="graphics", suits="Screenshots, charts and text"),
        ModelSpec(id="pixel", suits="Pixel art: hard edges, and no new colour", scales=(), finish="none", cost=0.02),
    )
}


def find_model(name: str, specs: Iterable[ModelSpec]) -> ModelSpec:
    """Ids ignore letter case."""
    known = {spec.id.lower(): spec for spec in specs}
    if name.lower() not in known:
        raise unknown_model(name, (spec.id for spec in known.values()))
    return known[name.lower()]


def unknown_model(name: str, ids: Iterable[str]) -> InvalidOption:
    return InvalidOption(f"model must be one of {', '.join(['auto', *ids])}, not {quoted(name)}.")
