"""JPEG 2000, as a JP2 file or a bare codestream. Pillow would cut 16-bit colour to 8 bits, so imagecodecs reads it."""

import struct
from collections.abc import Iterator

import numpy as np

from hdanet.errors import UnreadFormat
from hdanet.images.containers import Data, boxes
from hdanet.images.containers.chunks import Chunk
from hdanet.images.picture import Description, Frame, Header, Picture
from hdanet.samples import to_full_range

_CMYK, _RARE_SPACES = 12, (13, 14, 19)  # YCCK and two kinds of Lab


def read(data: Data) -> Picture:
    bare = data[:2] == b"\xff\x4f"
    stream = Chunk(b"", 0, len(data)) if bare else next(box for box in boxes.children(data) if box.kind == b"jp2c")
    start = stream.start
    right, bottom, left, top, count = struct.unpack_from(">4I16xH", data, start + 8)
    layouts = set(struct.iter_unpack("3B", data[start + 42 : start + 42 + 3 * count]))
    colr = b"" if bare else next((box.of(data) for box in boxes.find(data[:start], "jp2h/colr")), b"")
    space = int.from_bytes(colr[3:7]) if colr[:1] == b"\1" else None
    bits, paletted = max(layouts)[0] + 1, not bare and boxes.find(data[:start], "jp2h/pclr")
    if len(layouts) > 1 or bits > 16 or count > 4 or paletted or space in _RARE_SPACES:
        kind = "a JPEG 2000 with a palette, a rare colour space, or signed, subsampled or over four channels"
        raise UnreadFormat(kind, "Convert it to PNG or TIFF.")
    profile = colr[3:] if colr[:1] in (b"\2", b"\3") else None
    cmyk = count == 4 and (space == _CMYK or (profile or b"")[16:20] == b"CMYK")
    alpha = count % 2 == 0 and not cmyk
    header = Header("jpeg2000", right - left, bottom - top, len(data), grey=count < 3, alpha=alpha, deep=bits > 8)
    return Picture(header, _frames(data, stream.end, bits, alpha, Description("cmyk" if cmyk else "rgb", profile)))


def _frames(data: Data, end: int, bits: int, alpha: bool, description: Description) -> Iterator[Frame]:
    from imagecodecs import jpeg2k_decode

    yield Frame.split(
        to_full_range(np.atleast_3d(jpeg2k_decode(data[:end], planar=False)), bits), description, alpha=alpha
    )
