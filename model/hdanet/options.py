"""What a user may ask for. HTTP, the command and the library all parse it here."""

import re
from collections.abc import Mapping
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from hdanet.errors import InvalidOption
from hdanet.types import Scale

OutputFormat = Literal["png", "jpeg", "webp", "avif", "tiff", "gif"]
MetadataPolicy = Literal["safe", "all", "none"]

_SYNONYMS = {"jpg": "jpeg", "tif": "tiff"}
_ALLOWED = {
    "model": "auto or a model's id",
    "strength": "a number from 0 to 1",
    "output_quality": "a whole number from 1 to 100",
}
_WHOLE_NUMBER = re.compile(r"([0-9]{1,9})(?:\.0*)?")
_MULTIPLIER = re.compile(r"^[x×]\s*|\s*[x×]$")


class Options(BaseModel):
    """How to enlarge a picture. Values ignore letter case and spaces around them; an empty one is the default."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    scale: Scale = Field(default=4, description="How many times longer each side becomes.", examples=[2])
    model: str = Field(
        default="auto",
        max_length=220,
        description="`auto` looks at the pixels, and chooses among `clean` (pristine pictures), `photo` (compressed "
        "ones), `restore` (noisy or soft ones) and `graphics` (screenshots). `GET /v1/models` lists any others.",
        examples=["auto"],
    )
    strength: float | None = Field(
        default=None,
        ge=0,
        le=1,
        description="How much `restore` does, in hundredths: 0 is `photo`. Giving it chooses `restore`.",
        examples=[0.5],
    )
    output_format: Literal["auto", OutputFormat] = Field(
        default="auto",
        description="`auto` is the input's format where that can hold the result, and otherwise PNG.",
        examples=["auto"],
    )
    output_quality: int | None = Field(
        default=None,
        ge=1,
        le=100,
        description="For JPEG (default 95), WebP (90) and AVIF (85); the other formats ignore it. "
        "WebP is lossless at 100, and by default if the input was lossless.",
        examples=[90],
    )
    metadata: MetadataPolicy = Field(
        default="safe",
        description="`safe` keeps the date, camera and copyright and drops the location; `all` keeps the location too; "
        "`none` keeps only the colour profile and DPI.",
        examples=["safe"],
    )

    @field_validator("*", mode="before")
    @classmethod
    def _forgive_spelling(cls, value: Any, info: ValidationInfo) -> Any:
        if value is not None and not isinstance(value, str | int | float):
            return value
        text = "" if value is None else str(value).strip().lower()
        if not text:
            return cls.model_fields[str(info.field_name)].default
        if info.field_name == "model":
            return text
        if number := _WHOLE_NUMBER.fullmatch(_MULTIPLIER.sub("", text, 1) if info.field_name == "scale" else text):
            return int(number[1])
        return _SYNONYMS.get(text, text)

    @field_validator("strength")
    @classmethod
    def _in_hundredths(cls, strength: float | None) -> float | None:
        """Each strength is a set of weights to prepare and keep."""
        return strength and round(strength, 2)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Raises `InvalidOption`, naming each faulty option, its value and what is allowed."""
        try:
            options = cls.model_validate(dict(values))
        except ValidationError as error:
            names = dict.fromkeys(str(fault["loc"][0]) for fault in error.errors() if fault["loc"])
            faults = " ".join(cls._explain(name, values.get(name)) for name in list(names)[:5])
            raise InvalidOption(faults or "An option's name is not valid text.") from None
        if options.strength is not None and options.model not in ("auto", "restore"):
            raise InvalidOption(f"strength belongs to the model restore, and the model is {quoted(options.model)}.")
        return options

    def uses(self, name: str) -> bool:
        """Whether the option differs from its default."""
        return bool(getattr(self, name) != type(self).model_fields[name].default)

    @classmethod
    def _explain(cls, name: str, value: object) -> str:
        if name not in cls.model_fields:
            return f"Unknown option {quoted(name)}: the options are {', '.join(cls.model_fields)}."
        allowed = _ALLOWED.get(name) or "one of " + ", ".join(map(str, get_args(cls.model_fields[name].annotation)))
        return f"{name} must be {allowed}, not {quoted(value)}."


def quoted(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else text[:60] + "…"
