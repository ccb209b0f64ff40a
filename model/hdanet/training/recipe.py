"""Everything that decides what a run learns, and its schedules."""

import math
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError, model_validator

from hdanet.checkpoints import Config
from hdanet.errors import InvalidOption
from hdanet.network import HDANet
from hdanet.types import DENOISERS, MODELS, Scale, ShippedModel

CUDA_DEFAULTS = {"batch": 32, "pool": 1024, "refresh": 512}
WARM_UP_STEPS = 300
FINE_TUNED = (*DENOISERS, "graphics")
"""The models that start from `photo`, and whose pairs are made on the CPU."""
LARGEST_SCREEN_PATCH = 352  # with its margins, it must fit in one of the interfaces


class Recipe(BaseModel):
    """The defaults are a CPU's; `settled` replaces those that were left unset."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    scale: Scale = 4
    model: ShippedModel = "clean"
    start: Path | None = None
    """The checkpoint to go on from. For a smaller scale its last layer is averaged, and for a larger one dropped."""
    network: Config = Config()

    steps: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    seed: int = 0
    batch: PositiveInt = 4
    """Patches of the pictures in a step. The pixel-sharp pairs come on top."""
    patch: Annotated[int, Field(gt=0, multiple_of=32)] = 64
    """The side of a patch of input."""
    rate: Annotated[float, Field(gt=0, le=1)] = 2.5e-3
    """The peak learning rate."""

    perceptual: Annotated[float, Field(ge=0)] = 0
    """The weight of the VGG loss."""
    vgg: str = "timm/vgg19.tv_in1k"

    recursive: bool = False
    held_out: Path | None = None
    """A folder of pictures to score on, in place of some of the training folder's."""
    pool: PositiveInt = 64
    """How many pictures' crops are on the device at a time."""
    refresh: PositiveInt = 32
    """Patches trained on before the oldest picture in the pool gives way to the next."""

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.steps and self.minutes:
            raise ValueError("give --steps or --minutes, not both")
        if "vgg" in self.model_fields_set and not self.perceptual:
            raise ValueError("--vgg has no effect without a weight in --perceptual")
        return self

    @classmethod
    def parse(cls, **options: Any) -> Self:
        """From the command's options, of which those that are None were not given."""
        try:
            return cls(**{name: value for name, value in options.items() if value is not None})
        except ValidationError as error:
            faults = (
                f"--{fault['loc'][0]} {fault['input']}: {fault['msg']}"
                if fault["loc"]
                else fault["msg"].removeprefix("Value error, ")
                for fault in error.errors()
            )
            raise InvalidOption("; ".join(faults)) from None

    def with_default_start(self, photo_x4: Path) -> Self:
        """Starting every scale of `restore` from that one checkpoint lets `strength` blend the two."""
        if self.start or self.model not in FINE_TUNED or "network" in self.model_fields_set:
            return self
        return self.model_copy(update={"start": photo_x4})

    def settled(self, start: HDANet | None, *, cuda: bool) -> Self:
        """With what was left unset filled in to suit the device and the starting checkpoint."""
        defaults: dict[str, Any] = dict(CUDA_DEFAULTS) if cuda else {}
        if not self.steps:
            defaults["minutes"] = self.minutes or 10.0
        if start and self.start:
            defaults |= {"scale": start.scale, "network": start.config}
            defaults["model"] = model_of(self.start)
        given = {name: getattr(self, name) for name in self.model_fields_set if getattr(self, name) is not None}
        recipe = self.model_copy(update=defaults | given)
        if start and recipe.network != start.config:
            raise InvalidOption("A checkpoint fixes the network's shape: switch attention off only from scratch")
        if recipe.patch % recipe.network.multiple:
            raise InvalidOption(f"--patch must be a multiple of {recipe.network.multiple} for this network")
        if recipe.model == "graphics" and recipe.patch > LARGEST_SCREEN_PATCH:
            raise InvalidOption(f"--patch must be at most {LARGEST_SCREEN_PATCH} for graphics")
        if "rate" in given:
            return recipe
        # The rate was tuned from scratch at batch 32. Smaller batches are noisier; a trained network needs less.
        if not (start and self.start):
            share = 1.0
        elif recipe.model in FINE_TUNED and recipe.model != model_of(self.start):
            share = 0.8
        else:
            share = 0.4 if start.scale < recipe.scale else 0.1 if recipe.model == "clean" else 0.25
        return recipe.model_copy(update={"rate": share * self.rate * math.sqrt(min(1, recipe.batch / 32))})

    @property
    def crop(self) -> int:
        """The side of a stored crop, and so of the smallest usable picture: a patch's target and a margin."""
        return (self.patch + 8) * self.scale

    @property
    def sharp_pairs(self) -> int:
        """Pixel-sharp pairs in every batch."""
        return math.ceil(self.batch / 16)

    def progress(self, step: int, seconds: float) -> float:
        """The share of the budget that is spent."""
        return min(1, seconds / (60 * self.minutes) if self.minutes else step / (self.steps or 1))

    def rate_at(self, step: int, progress: float) -> float:
        """Up within 300 steps or a twentieth of the budget, and straight down to nothing at its end."""
        return self.rate * min(1, max((step + 1) / WARM_UP_STEPS, 20 * progress)) * (1 - progress)

    def squared_at(self, progress: float) -> float:
        """How far the loss has moved from absolute error, which learns faster, to RMS error, which PSNR measures."""
        if self.model != "clean":
            return 0
        return 1 if self.start else min(1, max(0, (progress - 0.6) / 0.2))


def model_of(checkpoint: Path) -> ShippedModel:
    return next((model for model in MODELS if checkpoint.name.startswith(model)), "clean")
