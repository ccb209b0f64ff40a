"""JPEG XL stills. The decoder turns the pixels upright, and gives the profile that they are in."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hdanet.errors import UnreadFormat
from hdanet.images.alpha import unpremultiply
from hdanet.images.colour import srgb_levels
from hdanet.images.containers import Data, jxl
from hdanet.images.formats import HAS_JXL
from hdanet.images.metadata import exif
from hdanet.images.picture import Description, Frame, Header, Picture
from hdanet.samples import from_floats, with_bits

# The names that libjxl gives its own profiles: sRGB's primaries or grey, any intent, and then the curve.
_NAME = "(RGB_D65_SRG|Gra_D65)_(Per|Rel|Sat|Abs)_"
_SRGB, _LINEAR = re.compile(_NAME + "SRG|\x1csRGBmluc"), re.compile(_NAME + "Lin")  # The usual one is plain "sRGB".
_LOSSY_OVERSHOOT = 0.25  # beyond black and white, at sharp edges


def read(data: Data) -> Picture:
    if not HAS_JXL:
        raise UnreadFormat("JPEG XL", "Its codec has no build for this platform.")
    import pyjpegxl

    info = pyjpegxl.probe(file := bytes(data))
    layout = jxl.layout(file)
    if layout.animated:
        raise UnreadFormat("an animated JPEG XL", "Convert it to APNG or WebP.")
    if layout.extra_channels > info.has_alpha:
        raise UnreadFormat("a JPEG XL with channels beyond colour and alpha", "Convert it to TIFF.")
    header = Header("jxl", info.width, info.height, len(file), grey=info.num_color_channels == 1, lossy=layout.lossy)
    header = replace(header, alpha=info.has_alpha, deep=info.bits_per_sample > 8)
    # A lossy file with an unusual profile comes as linear light, in which 8 bits would leave steps in the shadows.
    names = (info.icc or b"").replace(b"\0", b"").decode("latin-1")
    linear = layout.lossy and bool(_LINEAR.search(names))
    profile = None if linear or _SRGB.search(names) else info.icc
    header = replace(header, beyond_srgb=bool(profile))
    block = info.exif or b""
    block = block if block[:2] in (b"II", b"MM") else block[4 + int.from_bytes(block[:4]) :]  # after an offset
    description = Description(
        profile=profile, resolution=exif.resolution(exif.parse(block)), exif=block, xmp=info.xmp or b""
    )
    return Picture(header, _frames(file, header, description, layout.premultiplied, linear))


def _frames(
    file: bytes, header: Header, description: Description, premultiplied: bool, linear: bool
) -> Iterator[Frame]:
    import pyjpegxl

    samples = pyjpegxl.decode_to_numpy(file, dtype="float32" if linear else None)[1]
    if linear:
        colours = samples[..., : samples.shape[2] - header.alpha]
        colours[:] = srgb_levels(colours)
    if samples.dtype.kind == "f":
        pixels = from_floats(samples, overshoot=_LOSSY_OVERSHOOT) if header.lossy else from_floats(samples)
    else:
        pixels = np.asarray(samples, samples.dtype.char)
    frame = Frame.split(with_bits(pixels, 16 if header.deep else 8), description, alpha=header.alpha)
    yield unpremultiply(frame) if premultiplied else frame
