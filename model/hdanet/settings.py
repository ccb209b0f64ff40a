"""The library's settings, read from `HDANET_*` variables."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from hdanet.errors import ConfigurationError
from hdanet.types import Precision


class EnvironmentSettings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="HDANET_", env_ignore_empty=True, frozen=True, use_attribute_docstrings=True
    )

    @classmethod
    def load(cls, **overrides: Any) -> Self:
        """Read the environment. An error names the variable but not its value, which may be a secret."""
        try:
            return cls(**overrides)
        except ValidationError as error:
            faults = []
            for fault in error.errors():
                message = fault["msg"].removeprefix("Value error, ")
                faults.append(f"HDANET_{fault['loc'][0]}: ".upper() + message if fault["loc"] else message)
            raise ConfigurationError("; ".join(faults)) from None


class Limits(EnvironmentSettings):
    max_upload_mb: PositiveFloat = 100
    """The largest input file, in millions of bytes."""
    max_output_megapixels: PositiveFloat = 400
    """The largest result, all frames together."""
    max_frames: PositiveInt = 1000
    """The most frames or pages in one file."""


def _check_device(name: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", name):
        raise ValueError("must be auto, cpu, cuda, or a GPU's number as in cuda:1")
    return name


class EngineSettings(EnvironmentSettings):
    device: Annotated[str, AfterValidator(_check_device)] = "auto"
    """`auto` takes the first GPU if there is one."""
    precision: Literal["auto", Precision] = "auto"
    """`auto` is fp16 on a GPU, int16 on a processor with AVX2, and otherwise fp32. Naming fp32 bars the early exit."""
    weights_dir: Path | None = None
    """A folder of checkpoints named like `photo-x4.safetensors`, which replace the shipped ones of the same name."""
    models_dir: Path | None = None
    """A folder of further models, HDANet's or any that spandrel reads. A file's stem is its id."""
    tile: Annotated[int, Field(ge=96, le=2048, multiple_of=32)] = 640
    """No tile has more pixels than a square of this side. Smaller tiles take less memory, and waste more on overlap."""
    batch_megapixels: PositiveFloat | None = None
    """Tiles are batched up to this many pixels. Unset: 1 on a GPU, and 0.07 on a CPU, which gains little from more."""
    threads: PositiveInt | None = None
    """Threads for the network on a CPU. Unset: one for each core, within a container's CPU limit."""
    compile: bool = True
    """A GPU worker compiles the network as it starts, and keeps that if it agrees and is faster. So does training."""
