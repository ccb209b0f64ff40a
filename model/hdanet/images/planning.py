"""Decides, from the header alone, what a job will make, and refuses one that could not finish."""

from dataclasses import dataclass

from hdanet.errors import TooManyBytes, TooManyPixels, UnsuitableFormat
from hdanet.images.formats import FORMATS, Format
from hdanet.images.memory import peak_bytes
from hdanet.images.picture import Header
from hdanet.options import Options, OutputFormat
from hdanet.settings import Limits
from hdanet.types import SCALES, Model, Scale


@dataclass(frozen=True)
class Plan:
    header: Header
    options: Options
    model: Model
    format: OutputFormat

    @property
    def scale(self) -> Scale:
        return self.options.scale

    @property
    def width(self) -> int:
        return self.header.width * self.scale

    @property
    def height(self) -> int:
        return self.header.height * self.scale

    @property
    def media_type(self) -> str:
        return f"image/{self.format}"

    @property
    def suffix(self) -> str:
        return FORMATS[self.format].suffix

    @property
    def quality(self) -> int:
        lossless = self.format == "webp" and not self.header.lossy
        return self.options.output_quality or (100 if lossless else FORMATS[self.format].quality)

    @property
    def bits(self) -> int:
        """Of the samples that the writer is given. An opaque, still AVIF stores 10 of its 16."""
        # Only libvips writes a deep AVIF, and it can neither animate nor keep alpha exact.
        plain = self.header.frames == 1 and not self.header.alpha
        holds_deep = FORMATS[self.format].deep or (self.format == "avif" and plain)
        return 16 if self.header.deep and holds_deep else 8

    @property
    def memory_bytes(self) -> int:
        """An upper estimate of the host memory that the job takes at its peak."""
        return peak_bytes(self.header, self.scale, self.format)


def plan(header: Header, options: Options, limits: Limits) -> Plan:
    """Raises `TooManyBytes`, `TooManyPixels` or `UnsuitableFormat`."""
    if header.file_bytes > limits.max_upload_mb * 1e6:
        raise TooManyBytes(
            f"The file has {header.file_bytes:,} bytes; the limit is {limits.max_upload_mb * 1e6:,.0f} "
            f"({limits.max_upload_mb:g} MB)."
        )
    check_pixels(header, options.scale, limits)
    return Plan(header, options, choose_model(header, options), _choose_format(header, options))


def choose_model(header: Header, options: Options) -> Model:
    if options.model != "auto":
        return options.model
    return "photo" if header.lossy else "clean"


def check_pixels(header: Header, scale: int, limits: Limits) -> None:
    if header.frames > limits.max_frames:
        raise TooManyPixels(f"The file has {header.frames:,} frames; the limit is {limits.max_frames:,}.")
    fitting = [s for s in SCALES if header.pixels * s * s <= limits.max_output_megapixels * 1e6]
    if scale not in fitting:
        frames = f" in {header.frames} frames" if header.frames > 1 else ""
        raise TooManyPixels(
            f"{header.width}×{header.height} pixels{frames} at scale {scale} would make "
            f"{header.pixels * scale**2 / 1e6:g} megapixels; the limit is {limits.max_output_megapixels:g}. "
            + (f"Scale {fitting[-1]} would fit." if fitting else "Crop or split the picture.")
        )


def _choose_format(header: Header, options: Options) -> OutputFormat:
    obstacles = {name: _obstacle(header, options.scale, FORMATS[name]) for name in FORMATS}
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


def _obstacle(header: Header, scale: int, target: Format) -> str | None:
    if header.frames > 1 and not target.frames:
        return f"holds one frame, and this file has {header.frames}"
    if header.unlike_pages and not target.unlike_pages:
        return "cannot hold pages that differ in size or colour profile, as this file's do"
    if (side := max(map(max, header.sizes)) * scale) > target.max_side:
        return f"holds at most {target.max_side} pixels a side, and the result would have {side}"
    if (pixels := header.width * header.height * scale**2) > target.max_frame_pixels:
        return f"holds at most {target.max_frame_pixels / 1e6:.0f} megapixels, and the result has {pixels / 1e6:g}"
    raw = header.pixels * scale**2 * ((1 if header.grey else 3) + header.alpha) * (1 + header.deep)
    if raw > target.max_raw_bytes:
        return f"holds at most {target.max_raw_bytes / 1e9:g} GB of pixels, and the result would have {raw / 1e9:g}"
    return None
