"""BMP."""

import io
import struct
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from PIL.BmpImagePlugin import BmpImageFile

from hdanet.errors import UnreadFormat
from hdanet.images.alpha import without_empty_alpha
from hdanet.images.containers import Data, Malformed
from hdanet.images.picture import Description, Frame, Header, Picture, Resolution
from hdanet.images.readers.pillow import to_frame
from hdanet.samples import stack, to_full_range, with_bits

_HEADER_AND_PALETTE = 1 << 19
_BIT_FIELDS = (3, 6)


def read(data: Data) -> Picture:
    size, width, height, bits, coding = struct.unpack_from("<Iii2xHI", data, 14)
    profile = None
    if size == 124 and data[70:74] == b"DEBM":  # Version 5, with an embedded profile
        offset, length = struct.unpack_from("<II", data, 126)
        profile = data[14 + offset : 14 + offset + length]
    x, y = struct.unpack_from("<II", data, 38) if size > 12 else (0, 0)
    resolution = Resolution.stated(x, y, 0.0254)
    description = Description(profile=profile, resolution=resolution)
    if size not in (12, 64) and coding in _BIT_FIELDS and bits in (16, 32):  # Pillow knows only the usual fields.
        masks = struct.unpack_from("<4I", data, 54)[: 3 + (size >= 56 or coding == 6)]
        masks = masks if masks[-1] else masks[:3]
        header = Header("bmp", width, abs(height), len(data), alpha=len(masks) == 4)
        header = replace(header, deep=max(mask.bit_count() for mask in masks) > 8)
        return Picture(header, _from_fields(data, header, bits // 8, masks, description, top_down=height < 0))
    if size > 12 and (coding > 2 or bits in (2, 64)):
        raise UnreadFormat(f"a BMP with a rare coding ({coding}) or depth ({bits} bits)", "Convert it to PNG.")
    image = BmpImageFile(io.BytesIO(data[:_HEADER_AND_PALETTE]))
    header = Header("bmp", *image.size, len(data), grey=image.mode in ("1", "L"))
    return Picture(header, (to_frame(BmpImageFile(io.BytesIO(data)), description) for _ in range(1)))


def _from_fields(
    data: Data, header: Header, size: int, masks: tuple[int, ...], description: Description, *, top_down: bool
) -> Iterator[Frame]:
    stride, start = -(-header.width * size // 4) * 4, int.from_bytes(data[10:14], "little")
    words = np.ndarray((header.height, header.width), f"<u{size}", data, start, (stride, size))[
        :: 1 if top_down else -1
    ]
    planes = []
    for mask in masks:
        if not 0 < (bits := mask.bit_length() - (shift := (mask & -mask).bit_length() - 1)) <= 16:
            raise Malformed("its bit fields make no sense")
        plane = to_full_range(((words & mask) >> shift).astype(np.uint16 if bits > 8 else np.uint8), bits)
        planes.append(with_bits(plane[..., None], 16 if header.deep else 8))
    yield without_empty_alpha(Frame.split(stack(*planes), description, alpha=header.alpha))
