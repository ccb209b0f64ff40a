"""TIFF: each band is a strip, with the horizontal predictor and ISA-L's deflate. tifffile cannot write EXIF."""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
from isal import isal_zlib
from PIL.ExifTags import Base

from hdanet.images.containers import ifd
from hdanet.images.containers.ifd import LONG, SHORT, Entry
from hdanet.images.metadata import exif
from hdanet.images.picture import LargeFrame
from hdanet.images.planning import Plan
from hdanet.images.writers.parallel import in_parallel
from hdanet.types import Pixels

_DEFLATE, _HORIZONTAL, _UNSPECIFIED, _STRAIGHT_ALPHA = 8, 2, 0, 2


def write(file: BinaryIO, frames: Iterator[LargeFrame], plan: Plan) -> None:
    file.write(ifd.HEADER)
    link = 4
    for frame in frames:
        tags = _described(frame, plan) | _write_strips(file, frame)
        file.write(bytes(file.tell() % 2))
        at = file.tell()
        file.seek(link)
        file.write(at.to_bytes(4, "little"))
        file.seek(at)
        file.write(ifd.serialise(tags, at))
        link = at + ifd.link_offset(tags)


def _write_strips(file: BinaryIO, frame: LargeFrame) -> ifd.Directory:
    offsets, lengths, rows = [], [], 0
    for height, strip in in_parallel(lambda band: (len(band), _deflated(band)), frame.bands):
        offsets.append(file.tell())
        lengths.append(file.write(strip))
        rows = rows or height
    return {
        Base.Compression: Entry.of(SHORT, _DEFLATE),
        Base.Predictor: Entry.of(SHORT, _HORIZONTAL),
        Base.RowsPerStrip: Entry.of(LONG, rows),
        Base.StripOffsets: Entry.of(LONG, *offsets),
        Base.StripByteCounts: Entry.of(LONG, *lengths),
    }


def _deflated(band: Pixels) -> bytes:
    steps = np.empty(band.shape, band.dtype.newbyteorder("<"))
    steps[:, 0] = band[:, 0]
    np.subtract(band[:, 1:], band[:, :-1], out=steps[:, 1:])
    return isal_zlib.compress(steps.data, 1)


def _described(frame: LargeFrame, plan: Plan) -> ifd.Directory:
    description = frame.description
    tags = exif.parse(description.exif) | {
        Base.ImageWidth: Entry.of(LONG, frame.width),
        Base.ImageLength: Entry.of(LONG, frame.height),
        Base.BitsPerSample: Entry.of(SHORT, *[frame.bits] * frame.channels),
        Base.PhotometricInterpretation: Entry.of(SHORT, 1 if frame.colours == 1 else 2),
        Base.SamplesPerPixel: Entry.of(SHORT, frame.channels),
        Base.PlanarConfiguration: Entry.of(SHORT, 1),
    }
    if frame.alpha:
        selection = description.alpha_is_data and plan.header.alpha_is_data
        tags[Base.ExtraSamples] = Entry.of(SHORT, _UNSPECIFIED if selection else _STRAIGHT_ALPHA)
    if description.resolution:
        tags |= exif.resolution_tags(description.resolution)
    if description.profile:
        tags[Base.InterColorProfile] = Entry(ifd.UNDEFINED, description.profile)
    if description.xmp:
        tags[Base.XMLPacket] = Entry(ifd.BYTE, description.xmp)
    return tags
