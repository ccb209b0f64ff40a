"""Decides which metadata goes on to the result.

`safe` and `no-location` work from lists of what may stay, since a location can hide in any maker's note or private
field. What decides how the picture is shown stays whatever the option says.
"""

from dataclasses import replace

from PIL.ExifTags import Base

from hdanet.images.containers import ifd
from hdanet.images.metadata import exif, text, xmp
from hdanet.images.picture import Frame, Resolution
from hdanet.images.planning import Plan


def select_metadata(frame: Frame, plan: Plan) -> Frame:
    """For an upright frame. What the result's format has no place for moves to XMP."""
    old, size, policy = frame.description, plan.size_of(frame.size), plan.metadata
    tags, words = exif.select(exif.parse(old.exif), policy), text.select(old.text, policy)
    properties = text.as_xmp(exif.credits(tags) | words if plan.format == "gif" else words, others=plan.format != "png")
    if "parameters" in words and plan.format != "png":  # where Stable Diffusion's programs look for them
        exif.set_comment(tags, words["parameters"])
    if ifd.child(tags, Base.ExifOffset):
        exif.set_size(tags, *size)
    resolution = old.resolution
    if plan.dpi:  # Pixels that are not square keep their shape.
        resolution = Resolution(plan.dpi, plan.dpi * (resolution.y / resolution.x if resolution else 1))
    if resolution and (tags or plan.format in ("webp", "avif", "jxl")):  # These have no other place for it.
        tags |= exif.resolution_tags(resolution)
    gain_map = old.gain_map if plan.format == "jpeg" else b""
    scales = size.width / frame.size.width, size.height / frame.size.height
    packet = xmp.rewrite(old.xmp, properties, policy, scales, gain_map)
    description = replace(old, exif=exif.serialise(tags), xmp=packet, text=words, resolution=resolution)
    return replace(frame, description=replace(description, gain_map=gain_map))
