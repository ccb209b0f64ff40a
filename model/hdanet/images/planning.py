"""Decides, once and from the header alone, what a job will make and cost, and refuses one that could not finish."""

import math
from typing import Self

from pydantic import BaseModel, ConfigDict

from hdanet.budget import SIZE_CLASSES, SizeClass
from hdanet.errors import DamagedImage, TooManyBytes, TooManyPixels, UnsuitableFormat
from hdanet.images.formats import FORMATS, Format
from hdanet.images.memory import peak_bytes, tile_bytes
from hdanet.images.picture import Header, Size
from hdanet.models import SHIPPED, Choice, ModelSpec, find_model
from hdanet.options import MetadataPolicy, Options, OutputFormat
from hdanet.settings import Limits
from hdanet.types import SCALES, Scale

ALPHA_MODEL = SHIPPED["clean"]


class Plan(BaseModel):
    """A job's record stores this, so a field that is added needs a default, and one that changes a new version."""

    model_config = ConfigDict(frozen=True)

    header: Header
    scale: Scale
    model: str
    """An id, or `auto`."""
    strength: float | None = None
    format: OutputFormat
    output_quality: int | None = None
    metadata: MetadataPolicy

    cost: float = 0
    """The networks' work, in pixels through HDANet: padding, alpha, every pass and the model's weight included."""
    slowness: float = 1
    """How many times that is the cost of one pass through HDANet. The deadline grows by as much."""
    memory_bytes: int = 0
    """An upper estimate of the host memory that the job takes at its peak."""

    def size_of(self, frame: Size) -> Size:
        """In the result."""
        return Size(frame.width * self.scale, frame.height * self.scale)

    @property
    def width(self) -> int:
        return self.size_of(self.header.size).width

    @property
    def height(self) -> int:
        return self.size_of(self.header.size).height

    @property
    def output_pixels(self) -> int:
        return sum(self.size_of(size).pixels * count for size, count in self.header.frames_by_size.items())

    @property
    def choice(self) -> Choice | None:
        """None if the pixels are to decide."""
        return None if self.model == "auto" else Choice(model=self.model, strength=self.strength)

    @property
    def size_class(self) -> SizeClass:
        return next(name for name, most in SIZE_CLASSES.items() if self.cost <= most)

    @property
    def media_type(self) -> str:
        return f"image/{self.format}"

    @property
    def suffix(self) -> str:
        return FORMATS[self.format].suffix

    @property
    def quality(self) -> int:
        lossless = self.format == "webp" and not self.header.lossy
        return self.output_quality or (100 if lossless else FORMATS[self.format].quality)

    @property
    def bits(self) -> int:
        """Of the samples that the writer is given. An opaque, still AVIF stores 10 of its 16."""
        # Only libvips writes a deep AVIF, and it can neither animate nor keep alpha exact.
        plain = self.header.frames == 1 and not self.header.alpha
        holds_deep = FORMATS[self.format].deep or (self.format == "avif" and plain)
        return 16 if self.header.deep and holds_deep else 8

    def confirmed(self, header: Header) -> Self:
        """With the header as it is read when the job runs, which says more than an older release's record does."""
        if len({(h.format, h.size, h.frames, h.file_bytes) for h in (header, self.header)}) > 1:
            raise DamagedImage("The file changed after its header was read.")
        return self.model_copy(update={"header": header})


def plan(header: Header, options: Options, limits: Limits, spec: ModelSpec | None = None) -> Plan:
    """`spec` is that of the model in the options, if it is not a shipped one. Raises an `InputError`."""
    if header.file_bytes > limits.max_upload_mb * 1e6:
        raise TooManyBytes(
            f"The file has {header.file_bytes:,} bytes; the limit is {limits.max_upload_mb * 1e6:,.0f} "
            f"({limits.max_upload_mb:g} MB)."
        )
    spec = spec or find_model("restore" if options.model == "auto" else options.model, SHIPPED.values())
    draft = plan_in_memory(header, options, limits, spec)
    return _costed(draft.model_copy(update={"format": _choose_format(draft, options)}), spec)


def plan_in_memory(header: Header, options: Options, limits: Limits, spec: ModelSpec) -> Plan:
    """For a result that goes to no file. Like a TIFF, it keeps whatever the frame has."""
    model = "auto" if options.model == "auto" and options.strength is None else spec.id
    draft = Plan(
        header=header,
        scale=options.scale,
        model=model,
        strength=1 if model == "restore" and options.strength is None else options.strength,
        format="tiff",
        output_quality=options.output_quality,
        metadata=options.metadata,
    )
    _check_pixels(draft, limits)
    return draft


def passes(spec: ModelSpec, small: Size, large: Size) -> tuple[int, ...]:
    return spec.passes(max(large.width / small.width, large.height / small.height))


def network_pixels(spec: ModelSpec, small: Size, large: Size) -> int:
    """What the model is given, over all its passes."""
    scales = passes(spec, small, large)
    return sum(small.pixels * math.prod(scales[:done]) ** 2 for done in range(len(scales)))


def _costed(draft: Plan, spec: ModelSpec) -> Plan:
    cost = one_pass = 0.0
    memory = 0
    for size, count in draft.header.frames_by_size.items():
        large = draft.size_of(size)
        for model in (spec, *[ALPHA_MODEL] * draft.header.alpha):
            padded = count * math.prod(side + -side % model.multiple for side in size)
            cost += padded * model.cost * network_pixels(model, size, large) / size.pixels
            one_pass += padded
        scales = passes(spec, size, large)
        needed = peak_bytes(draft.header, size, scales, large, draft.format)
        memory = max(memory, needed + tile_bytes(spec, size.pixels * math.prod(scales[:-1]) ** 2))
    return draft.model_copy(update={"cost": cost, "slowness": max(1, cost / one_pass), "memory_bytes": memory})


def _check_pixels(draft: Plan, limits: Limits) -> None:
    header, most = draft.header, limits.max_output_megapixels * 1e6
    if header.frames > limits.max_frames:
        raise TooManyPixels(f"The file has {header.frames:,} frames; the limit is {limits.max_frames:,}.")
    if draft.output_pixels > most:
        fitting = [scale for scale in SCALES if header.pixels * scale**2 <= most]
        frames = f" in {header.frames} frames" if header.frames > 1 else ""
        raise TooManyPixels(
            f"{header.width}×{header.height} pixels{frames} at scale {draft.scale} would make "
            f"{draft.output_pixels / 1e6:g} megapixels; the limit is {limits.max_output_megapixels:g}. "
            + (f"Scale {fitting[-1]} would fit." if fitting else "Crop or split the picture.")
        )


def _choose_format(draft: Plan, options: Options) -> OutputFormat:
    header, obstacles = draft.header, {name: _obstacle(draft, FORMATS[name]) for name in FORMATS}
    suitable = [name for name, obstacle in obstacles.items() if not obstacle]
    wanted = _natural_format(header) if options.output_format == "auto" else options.output_format
    if wanted in suitable:
        return wanted
    if suitable and options.output_format == "auto":
        return suitable[0]
    if header.frames > 1 and header.format != "tiff":
        suitable.sort(key=lambda name: name == "tiff")  # Pages have no timing.
    advice = f"Choose {' or '.join(suitable[:2])} as the format." if suitable else "No other format can hold it."
    raise UnsuitableFormat(f"{FORMATS[wanted].label} {obstacles[wanted]}. {advice}")


def _natural_format(header: Header) -> OutputFormat:
    if header.format == "heic" and not header.alpha:
        return "jpeg"
    # A still gains colours that GIF cannot hold, and our AVIF is never lossless.
    if (header.format == "gif" and header.frames == 1) or (header.format == "avif" and not header.lossy):
        return "png"
    return next((name for name in FORMATS if name == header.format), "png")


def _obstacle(draft: Plan, target: Format) -> str | None:
    header = draft.header
    if header.frames > 1 and not target.frames:
        return f"holds one frame, and this file has {header.frames}"
    if header.unlike_pages and not target.unlike_pages:
        return "cannot hold pages that differ in size or colour profile, as this file's do"
    if (side := max(max(draft.size_of(size)) for size in header.frames_by_size)) > target.max_side:
        return f"holds at most {target.max_side} pixels a side, and the result would have {side}"
    if (pixels := draft.width * draft.height) > target.max_frame_pixels:
        return f"holds at most {target.max_frame_pixels / 1e6:.0f} megapixels, and the result has {pixels / 1e6:g}"
    raw = draft.output_pixels * header.pixel_bytes
    if raw > target.max_raw_bytes:
        return f"holds at most {target.max_raw_bytes / 1e9:g} GB of pixels, and the result would have {raw / 1e9:g}"
    return None
