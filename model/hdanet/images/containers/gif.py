"""The blocks of a GIF."""

import struct
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from PIL.Image import frombytes

from hdanet.images.containers import Data, Malformed, check_count, steps
from hdanet.types import Pixels

# XMP lies unsplit in its extension, followed by these bytes, which lead a reader of sub-blocks to the end.
XMP_START, XMP_END = b"\x0bXMP DataXMP", bytes([1, *range(255, -1, -1), 0])


class Image(NamedTuple):
    left: int
    top: int
    width: int
    height: int
    interlaced: bool
    palette: slice
    codes: slice
    """The code size, then the sub-blocks of LZW codes."""
    clear_index: int | None
    disposal: int
    centiseconds: int


@dataclass
class Gif:
    width: int
    height: int
    images: list[Image] = field(default_factory=list)
    plays: int = 1
    xmp: bytes = b""
    comment: bytes = b""


def parse(data: Data) -> Gif:
    budget = steps(data)

    def palette_at(at: int, flags: int) -> slice:
        return slice(at, at + (6 << (flags & 7) if flags & 128 else 0))

    def after_sub_blocks(at: int) -> int:
        for _ in budget:
            if at >= len(data):
                raise Malformed("it ends in the middle of a frame")
            if not data[at]:
                break
            at += data[at] + 1
        return at + 1

    width, height, flags = struct.unpack_from("<HHB", data, 6)
    gif, shared = Gif(width, height), palette_at(13, flags)
    at, control = shared.stop, None
    for _ in budget:
        introducer = data[at : at + 1]
        if introducer == b",":
            left, top, width, height, flags = struct.unpack_from("<4HB", data, at + 1)
            own = palette_at(at + 10, flags)
            at = after_sub_blocks(own.stop + 1)
            packed, delay, index = control or (0, 0, 0)
            palette, codes, clear = own if flags & 128 else shared, slice(own.stop, at), index if packed & 1 else None
            gif.images.append(
                Image(left, top, width, height, bool(flags & 64), palette, codes, clear, packed >> 2 & 7, delay)
            )
            check_count(len(gif.images))
            control = None
        elif introducer == b"!":
            start, at = at + 2, after_sub_blocks(at + 2)
            label, content = data[start - 1], data[start:at]
            if label == 0xF9:
                control = struct.unpack_from("<BHB", content, 1)
            elif label == 0xFE:
                gif.comment = content[1 : 1 + content[0]]
            elif content.startswith((b"\x0bNETSCAPE2.0\x03\x01", b"\x0bANIMEXTS1.0\x03\x01")):
                repeats = int.from_bytes(content[14:16], "little")
                gif.plays = repeats and repeats + 1  # Other formats count the first run too.
            elif content.startswith(XMP_START):
                gif.xmp = content[len(XMP_START) : -len(XMP_END)]
        elif introducer == b"\0":
            at += 1  # Padding, which some encoders leave between frames.
        elif introducer == b";" and gif.images:
            break
        elif not introducer and len(gif.images) == 1 and not control and gif.plays == 1:
            break  # A still that lacks only its last byte. An animation may lack frames.
        else:
            raise Malformed("its frames break off")
    return gif


def indices(data: Data, image: Image) -> Pixels:
    """(height, width) places in the image's palette."""
    codes, size = data[image.codes], (image.width, image.height)
    return np.asarray(frombytes("P", size, codes[1:], "gif", codes[0], image.interlaced, -1))
