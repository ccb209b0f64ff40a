"""AVIF. libvips reads stills, with all their bits; only Pillow reads sequences, at 8 bits."""

import io
import struct
from collections.abc import Iterator
from dataclasses import replace

from PIL.AvifImagePlugin import AvifImageFile

from hdanet.images import vips
from hdanet.images.alpha import unpremultiply
from hdanet.images.containers import Data, boxes, check_count
from hdanet.images.metadata import exif
from hdanet.images.orientation import upright_size
from hdanet.images.picture import Frame, Header, Picture
from hdanet.images.readers import heif
from hdanet.images.readers.pillow import sequence

_LOSSLESS_MATRICES = (0, 16, 17)  # H.273's identity and YCgCo-R, which serve no other purpose.


def read(data: Data) -> Picture:
    file = data[: boxes.own_length(data)]
    colours = boxes.find(file, "moov/trak/mdia/minf/stbl/stsd/av01/colr")
    colours += [box for box in boxes.properties(file) if box.kind == b"colr"]
    nclx = next(
        (struct.unpack_from(">3H", file, box.start + 4) for box in colours if box.of(file)[:4] == b"nclx"), None
    )
    code_points = (nclx[0], nclx[1]) if nclx else None
    lossy = not nclx or nclx[2] not in _LOSSLESS_MATRICES
    picture = (_sequence if boxes.find(file, "moov") else _still)(file, code_points)
    return Picture(replace(picture.header, file_bytes=len(data), lossy=lossy), picture.frames)


def _sequence(file: bytes, code_points: tuple[int, int] | None) -> Picture:
    for table in boxes.find(file, "moov/trak/mdia/minf/stbl/stsz"):
        check_count(int.from_bytes(file[table.start + 8 : table.start + 12]))
    image = AvifImageFile(io.BytesIO(file))
    block = image.info.get("exif", b"")  # Pillow has put the boxes' orientation into it.
    description = heif.describe(image.info.get("icc_profile"), code_points, block, image.info.get("xmp", b""))
    description = replace(description, orientation=exif.orientation(exif.parse(block)))
    size = upright_size(*image.size, description.orientation)
    header = Header("avif", *size, 0, image.n_frames, boxes.plays(file), image.mode == "L", image.mode == "RGBA")
    return Picture(header, sequence(image, description))


def _still(file: bytes, code_points: tuple[int, int] | None) -> Picture:
    file, transforms = heif.untransformed(file)
    image = vips.load("heif", file)
    fields = image.get_fields()
    profile, block, xmp = (
        image.get(name) if name in fields else b"" for name in ("icc-profile-data", "exif-data", "xmp-data")
    )
    # Bit 4 of the configuration's third byte is "monochrome".
    grey = any(box.kind == b"av1C" and file[box.start + 2] & 16 for box in boxes.properties(file))
    alpha, deep = image.bands == 4, image.format == "ushort"
    header = Header(
        "avif", *heif.transformed_size(image.width, image.height, transforms), 0, grey=grey, alpha=alpha, deep=deep
    )
    description = heif.describe(profile or None, code_points, block, xmp)

    def frames() -> Iterator[Frame]:
        pixels = heif.fill_low_bits(heif.transformed(vips.to_array(image), transforms), image.get("bits-per-sample"))
        frame = Frame.split(pixels, description, alpha=alpha)
        if grey:
            frame = replace(frame, colour=frame.colour[..., :1])
        yield unpremultiply(frame) if alpha and boxes.find(file, "meta/iref/prem") else frame

    return Picture(header, frames())
