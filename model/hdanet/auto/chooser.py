"""Chooses a model for a picture."""

from collections.abc import Iterable
from functools import cached_property
from itertools import chain

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from hdanet import checkpoints
from hdanet.auto import rule, sampling
from hdanet.auto.estimator import Estimator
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
        traits = self.traits(chain([first], frames))
        if traits and min(first[0].shape[:2]) < sampling.SIDE and first[0][..., 0].size < rule.FEWEST_PIXELS:
            return rule.choose_for_tiny(traits)
        return rule.choose(traits) if traits else rule.FLAT

    def traits(self, frames: Iterable[Planes]) -> rule.Traits | None:
        """Of all the frames together. None if each is one flat colour."""
        squares = np.concatenate([sampling.sample(*planes) for planes in frames])
        if len(squares) > sampling.MOST:
            squares = squares[np.arange(sampling.MOST) * len(squares) // sampling.MOST]
        return self._estimator.traits(squares) if len(squares) else None

    @cached_property
    def _estimator(self) -> Estimator:
        try:
            return Estimator(load_file(WEIGHTS))
        except (OSError, SafetensorError, KeyError) as error:
            raise ConfigurationError(f"The file {WEIGHTS} is missing or damaged: {error}") from None
