"""Decides which metadata goes on to the result.

`safe` works from lists of what may stay, since a location can hide in any maker's note, caption or private field.
"""

from dataclasses import replace

from PIL.ExifTags import Base

from hdanet.images.containers import ifd
from hdanet.images.metadata import exif, text, xmp
from hdanet.images.picture import Frame, Size
from hdanet.options import MetadataPolicy, OutputFormat


def select_metadata(frame: Frame, policy: MetadataPolicy, size: Size, target: OutputFormat) -> Frame:
    """For an upright frame that will have this size. What the target has no place for moves to XMP."""
    old = frame.description
    if policy == "none":
        return replace(frame, description=replace(old, exif=b"", xmp=b"", text={}))
    safe = policy == "safe"
    tags = exif.select(exif.parse(old.exif), safe=safe)
    words = {key: value for key, value in old.text.items() if not safe or key in text.SAFE}
    homeless = dict(words)
    if target == "gif":
        homeless = {**exif.credits(tags), **words}
    if ifd.child(tags, Base.ExifOffset):
        exif.set_size(tags, *size)
    # WebP and AVIF have no other place for the resolution.
    if old.resolution and (tags or target in ("webp", "avif")):
        tags |= exif.resolution_tags(old.resolution)
    packet = xmp.rewrite(old.xmp, text.as_xmp(homeless), safe=safe, scale=size.width // frame.size.width)
    return replace(frame, description=replace(old, exif=exif.serialise(tags), xmp=packet, text=words))
