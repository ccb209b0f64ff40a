"""HEIC: the primary image. Bursts, depth maps and thumbnails are left out."""

import io
from collections.abc import Iterator

import numpy as np
import pillow_heif

from hdanet.images.alpha import unpremultiply
from hdanet.images.containers import Data, Malformed, boxes
from hdanet.images.picture import Frame, Header, Picture
from hdanet.images.readers import heif


def read(data: Data) -> Picture:
    own, transforms = heif.untransformed(data[: boxes.own_length(data)])
    file = pillow_heif.open_heif(io.BytesIO(own), convert_hdr_to_8bit=False)
    grey, deep = not file.mode.startswith("RGB"), file.info["bit_depth"] > 8
    _check_filled(own, file)
    width, height = heif.transformed_size(file.size[0], file.size[1], transforms)
    header = Header("heic", width, height, len(data), grey=grey, alpha=file.has_alpha, deep=deep, lossy=True)
    return Picture(header, _frames(file, transforms))


def _check_filled(data: Data, file: pillow_heif.HeifFile) -> None:
    """A broken download can end in zeros, which the decoder paints over. Of a whole file, only metadata holds many."""
    blocks = [file.info["exif"] or b"", *(item["data"] for item in file.info["metadata"])]
    zeros = bytes(256 + sum(map(len, blocks)))
    for box in boxes.find(data, "mdat")[:1]:
        if data[max(box.start, box.end - len(zeros)) : box.end] == zeros:
            raise Malformed("it ends in zeros where its pixels should be")


def _frames(file: pillow_heif.HeifFile, transforms: list[tuple[bytes, bytes]]) -> Iterator[Frame]:
    info, nclx = file.info, file.info.get("nclx_profile")
    code_points = (nclx["color_primaries"], nclx["transfer_characteristics"]) if nclx else None
    description = heif.describe(info.get("icc_profile"), code_points, info["exif"] or b"", info.get("xmp", b""))
    pixels = heif.transformed(np.atleast_3d(np.asarray(file)), transforms)
    frame = Frame.split(heif.fill_low_bits(pixels, info["bit_depth"]), description, alpha=file.has_alpha)
    yield unpremultiply(frame) if file.premultiplied_alpha else frame
