"""What HEIC and AVIF have in common. Their own boxes turn the picture; EXIF's orientation is only a remark on that."""

import re
import struct

import numpy as np

from hdanet.images import icc
from hdanet.images.containers import boxes
from hdanet.images.metadata import exif
from hdanet.images.picture import Description, Size
from hdanet.types import Pixels

_ALPHA = re.compile(rb"auxiliary:alpha|auxid:1")


def describe(profile: bytes | None, code_points: tuple[int, int] | None, block: bytes, xmp: bytes) -> Description:
    """`code_points` are those of the primaries and the transfer curve; a profile takes precedence."""
    chunks = {}
    if code_points and not profile and max(code_points) < 256 and not icc.is_srgb(*code_points):
        primaries, transfer = code_points
        chunks[b"cICP"] = bytes([1 if primaries == 2 else primaries, 13 if transfer == 2 else transfer, 0, 1])
    resolution = exif.resolution(exif.parse(block))
    return Description(profile=profile, png_colour=chunks, resolution=resolution, exif=block, xmp=xmp)


def fill_low_bits(pixels: Pixels, bits: int) -> Pixels:
    """The decoders shift 10 or 12 bits to the top of 16, which leaves white short of 65535."""
    return pixels | pixels >> np.uint8(bits) if pixels.itemsize == 2 else pixels


def untransformed(file: bytes) -> tuple[bytes, list[tuple[bytes, bytes]]]:
    """A file, and the crop, rotation and mirror (each a box's kind and content) that its decoder no longer applies.

    Older encoders tie those to the colour alone, and mean them for alpha too. libheif would stretch that alpha instead.
    """
    links, primary = list(boxes.associations(file)), boxes.primary(file)
    is_alpha = (item for item, _, box in links if box.kind == b"auxC" and _ALPHA.search(box.of(file)))
    alpha = next(is_alpha, None)
    own, other = ({box.kind: box.of(file) for item, _, box in links if item == which} for which in (primary, alpha))
    # Alpha that is coded at another size than the colour has its own crop.
    kinds = (b"irot", b"imir", *[b"clap"] * (own.get(b"ispe") == other.get(b"ispe")))
    if alpha is None or all(own.get(kind) == other.get(kind) for kind in kinds):
        return file, []
    changed = bytearray(file)
    for item, field, box in links:
        if item in (primary, alpha) and box.kind in kinds:
            changed[field] = bytes(field.stop - field.start)  # no property
    return bytes(changed), [(kind, content) for kind, content in own.items() if kind in kinds]


def transformed(pixels: Pixels, transforms: list[tuple[bytes, bytes]]) -> Pixels:
    """A view."""
    for kind, content in transforms:
        if kind == b"irot":
            pixels = np.rot90(pixels, content[0] % 4)
        elif kind == b"imir":
            pixels = np.flip(pixels, content[0] % 2)
        else:  # A size, and its centre's offset from the picture's, as fractions.
            numbers = struct.unpack(">8i", content)
            width, height, x, y = (a / b for a, b in zip(numbers[::2], numbers[1::2], strict=True))
            left, top = int((pixels.shape[1] - width) / 2 + x), int((len(pixels) - height) / 2 + y)
            pixels = pixels[max(0, top) : top + round(height), max(0, left) : left + round(width)]
    return pixels


def transformed_size(width: int, height: int, transforms: list[tuple[bytes, bytes]]) -> Size:
    return Size.of(transformed(np.broadcast_to(np.uint8(0), (height, width, 1)), transforms))
