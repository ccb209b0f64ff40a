"""What a user may ask for. HTTP, the command and the library all parse it here."""

import re
from collections.abc import Mapping
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from hdanet.errors import InvalidOption

OutputFormat = Literal["png", "jpeg", "webp", "avif", "jxl", "tiff", "gif", "tga"]
MetadataPolicy = Literal["safe", "no-location", "all", "none"]
Edges = Literal["plain", "wrap"]
AlphaMeaning = Literal["coverage", "data"]

DEFAULT_SCALE, MAX_SIDE = 4, 1_000_000
_SYNONYMS = {"jpg": "jpeg", "tif": "tiff", "jpegxl": "jxl", "no_location": "no-location"}
_UNITS = {"scale": r"^[x×]\s*|\s*[x×]$", "width": r"\s*px$", "height": r"\s*px$"}
_ALLOWED = {
    "scale": "a number from 1 to 16",
    **dict.fromkeys(("width", "height"), f"a whole number of pixels from 1 to {MAX_SIDE:,}"),
    "dpi": "a number from 1 to 65,535",
    "model": "auto or a model's id",
    "strength": "a number from 0 to 1",
    "output_quality": "a whole number from 1 to 100",
}
_NUMBER = re.compile(r"[0-9]{1,9}\.?[0-9]*|\.[0-9]+")


class Options(BaseModel):
    """How to enlarge a picture. Values ignore letter case and spaces around them; an empty one is the default."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    scale: float = Field(
        default=DEFAULT_SCALE,
        ge=1,
        le=16,
        description="How many times longer each side becomes, to the nearest pixel.",
        examples=[2],
    )
    width: int | None = Field(
        default=None,
        ge=1,
        le=MAX_SIDE,
        description="The result's width, in place of `scale`. Proportions stay: with `height`, it is a box to fit in.",
        examples=[2000],
    )
    height: int | None = Field(default=None, ge=1, le=MAX_SIDE, description="As `width`.", examples=[2000])
    dpi: float | None = Field(
        default=None, ge=1, le=65535, description="Written into the result. By default, the input's.", examples=[300]
    )
    model: str = Field(
        default="auto",
        max_length=220,
        description="`auto` looks at the pixels, and chooses among `clean` (pristine pictures), `photo` (compressed "
        "ones), `restore` (noisy or soft ones), `grain` (coarse grain) and `graphics` (screenshots). `pixel` keeps "
        "pixel art's hard edges and colours. `GET /v1/models` lists any others.",
        examples=["auto"],
    )
    strength: float | None = Field(
        default=None,
        ge=0,
        le=1,
        description="How much `restore` does, in hundredths: 0 is `photo`. Giving it chooses `restore`.",
        examples=[0.5],
    )
    edges: Edges = Field(default="plain", description="`wrap` keeps a repeating texture seamless.", examples=["plain"])
    alpha: AlphaMeaning = Field(
        default="coverage",
        description="`data` enlarges all four channels as they are, where the fourth is not transparency.",
        examples=["coverage"],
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
        description="For JPEG (default 95), WebP (90), JPEG XL (90) and AVIF (85); the other formats ignore it. "
        "WebP and JPEG XL are lossless at 100, and by default if the input was lossless.",
        examples=[90],
    )
    metadata: MetadataPolicy = Field(
        default="safe",
        description="`safe` keeps the date, camera and copyright, and drops the location, captions, keywords and "
        "prompts. `no-location` keeps the last three too, and `all` the location as well. `none` keeps only what "
        "decides how the picture is shown, such as its colour profile.",
        examples=["safe"],
    )

    @field_validator("*", mode="before")
    @classmethod
    def _forgive_spelling(cls, value: Any, info: ValidationInfo) -> Any:
        if value is not None and not isinstance(value, str | int | float):
            return value
        text, name = "" if value is None else str(value).strip().lower(), str(info.field_name)
        if not text:
            return cls.model_fields[name].default
        if name == "model":
            return text
        if number := _NUMBER.fullmatch(re.sub(_UNITS.get(name, "^$"), "", text, count=1)):
            return float(number[0])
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
        if options.has_box and str(values.get("scale") or "").strip():
            raise InvalidOption("width and height take the place of scale: give the one or the other.")
        return options

    @property
    def has_box(self) -> bool:
        """Whether `width` or `height` decides the size. `scale` then has no effect."""
        return bool(self.width or self.height)

    def as_given(self) -> dict[str, Any]:
        """Values that `parse` turns into these options again. Whole numbers have no decimal point."""
        values = self.model_dump() | ({"scale": None} if self.has_box else {})
        return {name: whole(value) if isinstance(value, float) else value for name, value in values.items()}

    def uses(self, name: str) -> bool:
        """Whether the option differs from its default."""
        return bool(getattr(self, name) != type(self).model_fields[name].default)

    @classmethod
    def _explain(cls, name: str, value: object) -> str:
        if name not in cls.model_fields:
            return unknown_option(name)
        allowed = _ALLOWED.get(name) or "one of " + ", ".join(map(str, get_args(cls.model_fields[name].annotation)))
        return f"{name} must be {allowed}, not {quoted(value)}."


def unknown_option(name: str, *further: str) -> str:
    """`further` are those that one interface has besides."""
    return f"Unknown option {quoted(name)}: the options are {', '.join([*Options.model_fields, *further])}."


def whole(number: float) -> int | float:
    """4 for 4.0, so that names and JSON show a whole scale as they would an integer."""
    return int(number) if number == int(number) else number


def quoted(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else text[:60] + "…"
