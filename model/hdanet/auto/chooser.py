"""Chooses a model for a picture."""

from collections.abc import Iterable
from functools import cached_property
from itertools import chain

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from hdanet import checkpoints
from hdanet.auto import borders, rule, sampling
from hdanet.auto.estimator import Estimator
from hdanet.auto.ribs import is_ribbed
from hdanet.errors import ConfigurationError
from hdanet.models import Choice
from hdanet.types import Pixels

WEIGHTS = checkpoints.SHIPPED / "auto.safetensors"

Planes = tuple[Pixels, Pixels | None]
"""A frame's colour and alpha."""


class Chooser:
    """It runs on the CPU, in fp32, whatever the engine's device, so that all workers choose alike."""

    def choose(self, frames: Iterable[Planes]) -> Choice:
        first = next(frames := iter(frames))
        if not len(squares := _squares_of(chain([first], frames))):
            return rule.FLAT
        traits = self._estimator.traits(squares)
        if min(first[0].shape[:2]) < sampling.SIDE and first[0][..., 0].size < rule.FEWEST_PIXELS:
            return rule.choose_for_tiny(traits)
        traits, squares = self._noisy_print(first, traits) or (traits, squares)
        choice = rule.choose(traits, squares)
        return rule.gentler(choice) if choice.model in rule.HARSH_ON_RIBS and is_ribbed(squares) else choice

    def _noisy_print(self, frame: Planes, whole: rule.Traits) -> tuple[rule.Traits, sampling.Squares] | None:
        """If the frame is a page with a noisy print on it, the print decides."""
        part = borders.middle_of_print(*frame, drawn=whole.graphics > 0.5)
        if part and len(squares := sampling.sample(*sampling.crop(*frame, part))):
            traits = self._estimator.traits(squares)
            return (traits, squares) if traits.noise > rule.NOISY_PRINT else None
        return None

    @cached_property
    def _estimator(self) -> Estimator:
        try:
            return Estimator(load_file(WEIGHTS))
        except (OSError, SafetensorError, KeyError) as error:
            raise ConfigurationError(f"The file {WEIGHTS} is missing or damaged: {error}") from None


def _squares_of(frames: Iterable[Planes]) -> sampling.Squares:
    """Of all the frames together. There are none if each is one flat colour."""
    squares = np.concatenate([sampling.sample(*planes) for planes in frames])
    if len(squares) > sampling.MOST:
        squares = squares[np.arange(sampling.MOST) * len(squares) // sampling.MOST]
    return squares
