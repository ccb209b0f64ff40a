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
_WHOLE_NUMBER = re.compile(r"([0-9]{1,9})(?:\.0*)?")
_MULTIPLIER = re.compile(r"^[x×]\s*|\s*[x×]$")


class Options(BaseModel):
    """How to enlarge a picture. Values ignore letter case and spaces around them; an empty one is the default."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    scale: Scale = Field(default=4, description="How many times longer each side becomes.", examples=[2])
    model: Literal["auto", "clean", "photo"] = Field(
        default="auto",
        description="`photo` also removes compression artefacts; `clean` is the more faithful to lossless input. "
        "`auto` chooses by how the file was compressed.",
        examples=["auto"],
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
        if number := _WHOLE_NUMBER.fullmatch(_MULTIPLIER.sub("", text, 1) if info.field_name == "scale" else text):
            return int(number[1])
        return _SYNONYMS.get(text, text)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Raises `InvalidOption`, naming each faulty option, its value and what is allowed."""
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            names = dict.fromkeys(str(fault["loc"][0]) for fault in error.errors() if fault["loc"])
            faults = " ".join(cls._explain(name, values.get(name)) for name in list(names)[:5])
            raise InvalidOption(faults or "An option's name is not valid text.") from None

    @classmethod
    def _explain(cls, name: str, value: object) -> str:
        if name not in cls.model_fields:
            return f"Unknown option {_quote(name)}: the options are {', '.join(cls.model_fields)}."
        if name == "output_quality":
            allowed = "a whole number from 1 to 100"
        else:
            allowed = "one of " + ", ".join(map(str, get_args(cls.model_fields[name].annotation)))
        return f"{name} must be {allowed}, not {_quote(value)}."


def _quote(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else text[:60] + "…"
