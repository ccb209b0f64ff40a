"""Decides, once and from the header alone, what a job will make and cost, and refuses one that could not finish."""

import math
from typing import Self

from pydantic import BaseModel, ConfigDict

from hdanet.budget import SIZE_CLASSES, SizeClass
from hdanet.errors import DamagedImage, TooManyBytes, TooManyPixels, UnsuitableFormat
from hdanet.images.formats import FORMATS, HAS_JXL, SHOWN_FORMATS, Format, media_type
from hdanet.images.memory import peak_bytes, tile_bytes
from hdanet.images.picture import Header, Size
from hdanet.images.sizing import Route, sized
from hdanet.models import SHIPPED, Choice, ModelSpec, find_model
from hdanet.options import AlphaMeaning, Edges, MetadataPolicy, Options, OutputFormat, whole
from hdanet.settings import Limits

_DECODING_COST = 0.02  # of a pixel that is shrunk away before the network, beside one that goes through it
_MOST_PREVIEWED_PIXELS = 100e6  # of a result's page, which is decoded whole


class Plan(BaseModel):
    """A job's record stores this, so a field that is added needs a default, and one that changes a new version."""

    model_config = ConfigDict(frozen=True)

    header: Header
    scale: float
    box: tuple[int | None, int | None] = (None, None)
    """The width and height that were asked for. Either takes the place of `scale`."""
    dpi: float | None = None
    model: str
    """An id, or `auto`."""
    strength: float | None = None
    edges: Edges = "plain"
    alpha: AlphaMeaning = "coverage"
    format: OutputFormat
    output_quality: int | None = None
    metadata: MetadataPolicy
    previews: bool = False
    """Whether a worker also makes copies that any browser can show."""

    cost: float = 0
    """The networks' work, in pixels through HDANet: padding, alpha, every pass and the model's weight included."""
    slowness: float = 1
    """How many times that is the cost of one pass through HDANet. The deadline grows by as much."""
    memory_bytes: int = 0
    """An upper estimate of the host memory that the job takes at its peak."""

    def size_of(self, frame: Size) -> Size:
        """In the result."""
        return sized(frame, self.scale, *self.box)

    def route(self, spec: ModelSpec, frame: Size) -> Route:
        return Route.of(spec, frame, self.size_of(frame), self.edges == "wrap")

    @property
    def actual_scale(self) -> int | float:
        """For a box, what it comes to along the longer side."""
        return whole(round(max(self.width, self.height) / max(self.header.size), 4) if any(self.box) else self.scale)

    @property
    def animated(self) -> bool:
        """Frames that go to a TIFF are pages, each a picture of its own."""
        return self.header.frames > 1 and not FORMATS[self.format].unlike_pages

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
        return media_type(self.format)

    @property
    def suffix(self) -> str:
        return FORMATS[self.format].suffix

    @property
    def quality(self) -> int:
        lossless = self.format in ("webp", "jxl") and not self.header.lossy
        return self.output_quality or (100 if lossless else FORMATS[self.format].quality)

    @property
    def bits(self) -> int:
        """Of the samples that the writer is given. An opaque, still AVIF stores 10 of its 16."""
        # Only libvips writes a deep AVIF, and it can neither animate nor keep alpha exact.
        plain = self.header.frames == 1 and not self.header.alpha
        holds_deep = FORMATS[self.format].deep or (self.format == "avif" and plain)
        return 16 if self.header.deep and holds_deep else 8

    @property
    def previewed_pixels(self) -> int:
        """Of the result's largest page, if the result gets previews."""
        if not self.previews or self.format in SHOWN_FORMATS:
            return 0
        largest = max(self.size_of(size).pixels for size in self.header.frames_by_size)
        return largest if largest <= _MOST_PREVIEWED_PIXELS else 0

    def with_previews(self) -> Self:
        plan = self.model_copy(update={"previews": True})
        if not (page := plan.previewed_pixels):
            return plan
        # The file may be as large as its pixels, and a page is held up to four times while it is converted.
        held = (plan.output_pixels + 4 * page) * plan.header.pixel_bytes
        return plan.model_copy(update={"memory_bytes": max(plan.memory_bytes, held)})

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
        box=(options.width, options.height),
        dpi=options.dpi,
        edges=options.edges,
        alpha=options.alpha,
        model=model,
        strength=1 if model == "restore" and options.strength is None else options.strength,
        format="tiff",
        output_quality=options.output_quality,
        metadata=options.metadata,
    )
    _check_pixels(draft, limits)
    return draft


def alpha_model(spec: ModelSpec) -> ModelSpec:
    """The one that enlarges alpha beside this one's colour."""
    return SHIPPED["clean"] if spec.scales else spec


def _costed(draft: Plan, spec: ModelSpec) -> Plan:
    def padded(size: Size, model: ModelSpec) -> int:
        return math.prod(side + -side % model.multiple for side in size)

    cost = one_pass = 0.0
    memory = 0
    for size, count in draft.header.frames_by_size.items():
        large = draft.size_of(size)
        for model in (spec, *[alpha_model(spec)] * draft.header.alpha):
            work = sum(padded(given, model) for given in draft.route(model, size).inputs) or large.pixels
            cost += count * (work * model.cost + _DECODING_COST * max(0, size.pixels - work))
            one_pass += count * padded(size, model)
        route = draft.route(spec, size)
        needed = peak_bytes(draft.header, size, route, large, draft.format, draft.animated) + tile_bytes(spec, route)
        memory = max(memory, needed)
    return draft.model_copy(update={"cost": cost, "slowness": max(1, cost / one_pass), "memory_bytes": memory})


def _check_pixels(draft: Plan, limits: Limits) -> None:
    header, most = draft.header, limits.max_output_megapixels
    if header.frames > limits.max_frames:
        raise TooManyPixels(f"The file has {header.frames:,} frames; the limit is {limits.max_frames:,}.")
    given = f"{header.width}×{header.height} pixels" + (f" in {header.frames} frames" if header.frames > 1 else "")
    # An input may be as large as one whose ×2 fits, whatever is made of it.
    fits = math.floor(10 * math.sqrt(most * 1e6 / header.pixels)) / 10
    if draft.output_pixels > most * 1e6:
        raise TooManyPixels(
            f"{given} at scale {draft.actual_scale:g} would make {draft.output_pixels / 1e6:g} megapixels; "
            f"the limit is {most:g}. " + (f"Scale {fits:g} would fit." if fits >= 2 else "Crop or split the picture.")
        )
    if fits < 2:
        raise TooManyPixels(f"{given} are {header.pixels / 1e6:g} megapixels; the limit for an input is {most / 4:g}.")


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
    if header.alpha_is_data:
        return "tiff"
    if header.beyond_srgb:
        return "jpeg" if header.lossy and not (header.alpha or header.deep) else "png"
    if header.format == "heic" and not header.alpha:
        return "jpeg"
    # A still gains colours that GIF cannot hold, and our AVIF is never lossless.
    if (header.format == "gif" and header.frames == 1) or (header.format == "avif" and not header.lossy):
        return "png"
    return next((name for name in FORMATS if name == header.format), "png")


def _obstacle(draft: Plan, target: Format) -> str | None:
    header = draft.header
    if target is FORMATS["jxl"] and not HAS_JXL:
        return "has no codec for this platform"
    if header.frames > 1 and not target.frames:
        return f"holds one frame, and this file has {header.frames}"
    if header.unlike_pages and not target.unlike_pages:
        return "cannot hold pages that differ in size or colour profile, as this file's do"
    if header.alpha and draft.alpha == "data" and not target.fourth_channel:
        return "has no fourth channel for alpha=data"
    if header.alpha_is_data and draft.alpha != "data" and target.alpha and not target.unlike_pages:
        return "would turn this file's extra channel into transparency, which needs alpha=data"
    if (side := max(max(draft.size_of(size)) for size in header.frames_by_size)) > target.max_side:
        return f"holds at most {target.max_side} pixels a side, and the result would have {side}"
    if (pixels := draft.width * draft.height) > target.max_frame_pixels:
        return f"holds at most {target.max_frame_pixels / 1e6:.0f} megapixels, and the result has {pixels / 1e6:g}"
    raw = draft.output_pixels * header.pixel_bytes
    if raw > target.max_raw_bytes:
        return f"holds at most {target.max_raw_bytes / 1e9:g} GB of pixels, and the result would have {raw / 1e9:g}"
    return None
