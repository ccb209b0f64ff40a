"""TIFF: every page that is not a thumbnail or a mask."""

import io
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL.ExifTags import Base
from PIL.TiffImagePlugin import TiffImageFile

from hdanet.errors import InputError, NotAnImage
from hdanet.images import vips
from hdanet.images.containers import Data, Malformed, ifd
from hdanet.images.metadata import exif, text
from hdanet.images.orientation import turned, upright_size
from hdanet.images.picture import Description, Frame, Header, Picture
from hdanet.images.readers.pillow import to_frame
from hdanet.images.samples import row_slices, with_bits
from hdanet.types import Pixels

# By photometric interpretation: the colour space, and the samples that are not extra ones.
_SPACES: dict[int, tuple[Literal["rgb", "cmyk", "lab"], int]] = {
    0: ("rgb", 1),
    1: ("rgb", 1),
    2: ("rgb", 3),
    3: ("rgb", 1),
    6: ("rgb", 3),
    5: ("cmyk", 4),
    8: ("lab", 3),
}
_PALETTE, _YCBCR, _LAB = 3, 6, 8
_VIPS_COMPRESSIONS = (1, 2, 3, 4, 5, 7, 8, 32773, 32946)
_PILLOW_COMPRESSIONS = (6, 34925, 50000)  # Old JPEG, LZMA, Zstandard
_UNSIGNED, _FLOAT = 1, 3


@dataclass(frozen=True)
class _Page:
    index: int
    tags: ifd.Directory

    def number(self, tag: int, default: int = 0) -> int:
        return ifd.number(self.tags, tag, default)

    @property
    def size(self) -> tuple[int, int]:
        return upright_size(self.number(Base.ImageWidth), self.number(Base.ImageLength), exif.orientation(self.tags))

    @property
    def photometric(self) -> int:
        return self.number(Base.PhotometricInterpretation)

    @property
    def bits(self) -> int:
        return self.number(Base.BitsPerSample, 1)

    @property
    def compression(self) -> int:
        return self.number(Base.Compression, 1)

    @property
    def alpha(self) -> bool:
        """An extra sample that is marked "unspecified" is one of an editor's saved selections."""
        extra = self.number(Base.SamplesPerPixel, 1) > _SPACES[self.photometric][1]
        return extra and self.number(Base.ExtraSamples, 2) != 0

    @property
    def needs_pillow(self) -> bool:
        """Pillow knows more compressions than libvips, and 8-bit Lab, but would cut 16-bit colour to 8 bits."""
        subsampled = self.photometric == _YCBCR and self.compression != 7
        return self.compression not in _VIPS_COMPRESSIONS or subsampled or (self.photometric, self.bits) == (_LAB, 8)


def read(data: Data) -> Picture:
    every = [_Page(index, tags) for index, tags in enumerate(ifd.Reader(data, strict=True).pages())]
    pages = [page for page in every if not page.number(Base.NewSubfileType) & 0b101]
    # Raw files are TIFFs too, with only a preview where the picture would be.
    previewed = Base.SubIFDs in every[0].tags and every[0].number(Base.NewSubfileType) & 1
    if previewed or data[8:10] == b"CR" or Base.DNGVersion in every[0].tags:
        raise NotAnImage("The file looks like a camera's raw file. Develop it to TIFF or JPEG first.")
    pages = pages or every[:1]
    for page in pages:
        _check(page, len(data))
    alike = len({(page.size, ifd.raw(page.tags, Base.InterColorProfile)) for page in pages}) == 1
    header = Header(
        "tiff",
        *pages[0].size,
        len(data),
        len(pages),
        grey=all(page.photometric < 2 for page in pages),
        alpha=any(page.alpha for page in pages),
        deep=any(page.bits > 8 for page in pages),
        lossy=any(page.compression in (6, 7) for page in pages),
        unlike_pages=() if alike else tuple(page.size for page in pages),
    )
    return Picture(header, (_decode(bytes(data), page) for page in pages))


def _check(page: _Page, file_bytes: int) -> None:
    for places, lengths in ((Base.StripOffsets, Base.StripByteCounts), (Base.TileOffsets, Base.TileByteCounts)):
        starts, sizes = ifd.numbers(page.tags, places), ifd.numbers(page.tags, lengths)
        if starts.size == sizes.size and (starts.astype(np.float64) + sizes > file_bytes).any():
            raise Malformed("it ends before its pixels do")
    deep_colour = page.bits > 8 and (page.bits, page.number(Base.SamplesPerPixel, 1)) != (16, 1)
    if page.photometric not in _SPACES or page.number(Base.SamplesPerPixel) > 8:
        rarity = f"a rare colour model ({page.photometric}) or over 8 channels"
    elif page.number(Base.SampleFormat, _UNSIGNED) not in (_UNSIGNED, _FLOAT) and page.photometric != _LAB:
        rarity = "signed samples"
    elif page.bits not in (1, 2, 4, 8, 16, 32, 64):
        rarity = f"{page.bits}-bit samples"
    elif page.needs_pillow and (deep_colour or page.compression not in _VIPS_COMPRESSIONS + _PILLOW_COMPRESSIONS):
        rarity = f"a rare compression ({page.compression}) for {page.bits}-bit samples"
    else:
        return
    raise NotAnImage(f"The file is a TIFF with {rarity}. Save it as 8- or 16-bit RGB or grey, with LZW or ZIP.")


def _decode(data: bytes, page: _Page) -> Frame:
    space, colours = _SPACES[page.photometric]
    description = Description(
        space=space,
        profile=ifd.raw(page.tags, Base.InterColorProfile) or None,
        resolution=exif.resolution(page.tags),
        orientation=exif.orientation(page.tags),
        exif=exif.serialise(exif.select(page.tags, safe=False)),
        xmp=ifd.raw(page.tags, Base.XMLPacket),
        text=text.from_iptc(ifd.raw(page.tags, Base.IPTCNAA)) or text.from_photoshop(ifd.raw(page.tags, 34377)),
    )
    if page.needs_pillow:
        return _through_pillow(data, page, description)
    pixels = _unsigned(vips.to_array(vips.load("tiff", data, page=page.index)), space)
    if page.photometric == _PALETTE:  # libvips gives one channel for a palette of greys.
        colours = 3 if pixels.shape[2] >= 3 else 1
        pixels = pixels if page.bits > 8 else with_bits(pixels, 8)
    return Frame.split(pixels[..., : colours + page.alpha], description, alpha=page.alpha)


def _through_pillow(data: bytes, page: _Page, description: Description) -> Frame:
    image = TiffImageFile(io.BytesIO(data))
    image.seek(page.index)
    applied = image.getexif().get(Base.Orientation, 1)
    frame = to_frame(image, description)
    # Pillow has turned the pixels. Turning them back leaves that to the step that also turns the resolution.
    undo = {6: 8, 8: 6}.get(applied, applied if applied in range(1, 9) else 1)
    return replace(
        frame, colour=turned(frame.colour, undo), alpha=None if frame.alpha is None else turned(frame.alpha, undo)
    )


def _unsigned(samples: NDArray[Any], space: str) -> Pixels:
    if samples.dtype in (np.uint8, np.uint16):
        return samples
    if space == "lab":  # libvips: L from 0 to 32767, a and b signed.
        pixels = samples.view(np.uint16) ^ np.uint16(32768)
        pixels[..., ::3] = samples[..., ::3].astype(np.uint16) << 1 | samples[..., ::3].astype(np.uint16) >> 14
        return pixels
    white = 1 if samples.dtype.kind == "f" else np.iinfo(samples.dtype).max
    pixels, beyond = np.empty(samples.shape, np.uint16), 0
    for rows in row_slices(pixels):
        band = np.nan_to_num(samples[rows] / white)
        beyond += int(np.count_nonzero((band < -0.05) | (band > 1.05)))
        pixels[rows] = np.rint(band.clip(0, 1) * 65535)
    if beyond > samples.size / 100:
        raise InputError(
            f"The TIFF's floating-point samples run from {np.nanmin(samples):g} to {np.nanmax(samples):g}, "
            "and those outside 0 to 1 would be lost. Scale or tone-map it to 16 bits first."
        )
    return pixels
