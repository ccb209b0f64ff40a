"""A caller's PIL image as a frame, and an enlarged frame as a PIL image."""

from contextlib import suppress

import numpy as np
from PIL import Image, ImageFile

from hdanet.errors import InputError
from hdanet.images.fitting import with_depth
from hdanet.images.metadata import exif, text
from hdanet.images.picture import Description, Frame, Header, LargeFrame, Resolution
from hdanet.images.readers import decoding
from hdanet.images.readers.pillow import to_frame
from hdanet.images.writers.whole import gather, gather_image

_UNBOUNDED_MODES = {"I": np.int32, "F": np.float32}


def header_of(image: Image.Image) -> Header:
    """Loads nothing. Its size may still await turning."""
    if not image.width or not image.height:
        raise InputError(f"The image is empty: {image.width}×{image.height} pixels.")
    return Header((image.format or "").lower(), image.width, image.height, 0)


def frame_of(image: Image.Image) -> Frame:
    if isinstance(image, ImageFile.ImageFile) and image.tile and image.fp is None:
        raise InputError("The image's file was closed before its pixels were read: call load() while it is open.")
    with decoding("image"):
        image.load()
    description = _describe(image)
    if image.mode in _UNBOUNDED_MODES:
        values, low, span = _values(image)
        return Frame(np.rint((values - low) * (65535 / span)).astype(np.uint16)[..., None], None, description)
    frame = to_frame(image, description)
    # Pillow has no mode for 16 bits with alpha.
    return with_depth(frame, 8) if frame.alpha is not None else frame


def image_of(frame: LargeFrame, original: Image.Image) -> Image.Image:
    if original.mode in _UNBOUNDED_MODES:
        _, low, span = _values(original)
        values = gather(frame)[..., 0] * (span / 65535) + low
        image = Image.fromarray(
            (values.round() if original.mode == "I" else values).astype(_UNBOUNDED_MODES[original.mode])
        )
    else:
        image = gather_image(frame)
    description = frame.description
    info = {
        "icc_profile": description.profile,
        "dpi": description.resolution and description.resolution[:2],
        "exif": description.exif and exif.PREFIX + description.exif,
        "xmp": description.xmp,
    }
    image.info.update({key: value for key, value in info.items() if value})
    return image


def _values(image: Image.Image) -> tuple[np.ndarray, float, float]:
    """The modes I and F have no white, so their own range is spread over 16 bits, and restored afterwards."""
    values = np.nan_to_num(np.asarray(image), posinf=0, neginf=0).astype(np.float64)
    low = min(float(values.min()), 0)
    return values, low, float(values.max()) - low or 1


def _describe(image: Image.Image) -> Description:
    info = image.info
    block = info.get("exif") or b""
    if not block:
        with suppress(Exception):  # A TIFF's own tags, or a PNG's text: Pillow raises nearly anything on odd ones.
            block = image.getexif().tobytes()
    chunks = {}
    if "srgb" not in info:
        for kind, key in ((b"gAMA", "gamma"), (b"cHRM", "chromaticity")):
            if key in info:
                chunks[kind] = np.rint(np.multiply(info[key], 1e5)).astype(">u4").tobytes()
    x, y = info.get("dpi", (0, 0))
    xmp = info.get("xmp") or b""
    return Description(
        profile=info.get("icc_profile"),
        png_colour=chunks,
        # Pillow gives a TIFF without a resolution 1 dot an inch.
        resolution=Resolution.stated(float(x), float(y), 1) if (x, y) != (1, 1) else None,
        orientation=exif.orientation(exif.parse(block)),
        exif=block,
        xmp=xmp.encode() if isinstance(xmp, str) else xmp,
        text=text.select({k: v for k, v in info.items() if isinstance(k, str) and isinstance(v, str)}, "safe"),
    )
