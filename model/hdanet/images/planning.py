"""Decides what a job will make."""

from dataclasses import dataclass

from hdanet.errors import TooManyBytes, TooManyPixels, UnsuitableFormat
from hdanet.images.header import Header
from hdanet.options import Options
from hdanet.settings import Limits
from hdanet.types import Model, Scale


@dataclass(frozen=True)
class Plan:
    header: Header
    options: Options
    scale: Scale
    model: Model
    format: str
    width: int
    height: int
    media_type: str
    suffix: str
    memory_bytes: int


def plan(header: Header, options: Options, limits: Limits) -> Plan:
    w, h = header.width * options.scale, header.height * options.scale
    if header.file_bytes > limits.max_upload_mb * 1e6:
        raise TooManyBytes(f"The file has {header.file_bytes / 1e6:g} MB; the limit is {limits.max_upload_mb:g} MB.")
    if (megapixels := w * h * header.frames / 1e6) > limits.max_output_megapixels:
        raise TooManyPixels(f"The result has {megapixels:g} megapixels; the limit is {limits.max_output_megapixels:g}.")
    auto = {"bmp": "png", "heic": "jpeg"}.get(header.format, header.format)
    name = auto if options.output_format == "auto" else options.output_format
    if name == "jpeg" and header.frames > 1:
        raise UnsuitableFormat("JPEG holds one frame: ask for png.")
    lossy = header.format in ("jpeg", "heic", "avif", "webp")
    model: Model = ("photo" if lossy else "clean") if options.model == "auto" else options.model
    suffix = ".jpg" if name == "jpeg" else f".{name}"
    return Plan(header, options, options.scale, model, name, w, h, f"image/{name}", suffix, int(megapixels * 8e6))
