"""TIFF: every page that is not a thumbnail or a mask. The tags are read here, and tifffile decodes the pixels."""

import io
import logging
import re
from collections.abc import Iterator
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL.ExifTags import Base
from PIL.TiffImagePlugin import TiffImageFile

from hdanet.errors import UnreadFormat
from hdanet.images.alpha import unpremultiply
from hdanet.images.containers import Data, Malformed, ifd
from hdanet.images.metadata import exif, text
from hdanet.images.orientation import turned, upright_size
from hdanet.images.picture import Description, Frame, Header, Picture
from hdanet.images.readers.pillow import to_frame
from hdanet.samples import from_floats, peak, to_full_range, with_bits
from hdanet.types import Pixels

_INVERTED, _GREY, _RGB, _PALETTE, _CMYK, _YCBCR, _LAB, _ICC_LAB = 0, 1, 2, 3, 5, 6, 8, 9
# By photometric interpretation: the colour space, and the samples that are not extra ones.
_SPACES: dict[int, tuple[Literal["rgb", "cmyk", "lab"], int]] = {
    **dict.fromkeys((_INVERTED, _GREY, _PALETTE), ("rgb", 1)),
    **dict.fromkeys((_RGB, _YCBCR), ("rgb", 3)),
    **dict.fromkeys((_LAB, _ICC_LAB), ("lab", 3)),
    _CMYK: ("cmyk", 4),
}
_OLD_JPEG, _JPEG = 6, 7
# None, three for faxes, LZW, JPEG, deflate, PackBits, JPEG 2000, LZMA, Zstandard and WebP
_COMPRESSIONS = (1, 2, 3, 4, 5, _OLD_JPEG, _JPEG, 8, 32946, 32773, 33005, 34712, 34925, 50000, 50001)
_UNSIGNED, _FLOAT = 1, 3
_IMAGE_DEPTH = 32997  # the tag that counts a volume's slices
_UNSPECIFIED, _PREMULTIPLIED, _STRAIGHT = 0, 1, 2

_decoding = ContextVar("decoding", default=False)  # so that no other use of tifffile in the program meets our error


def _refuse_padding(record: logging.LogRecord) -> bool:
    """tifffile fills a strip or tile that comes out short with black, and says so only in its log."""
    if _decoding.get() and record.getMessage().endswith(" padded"):
        raise Malformed("a part of it has too few pixels")
    return False  # Its remarks quote the user's file, and none can be acted on.


logging.getLogger("tifffile").setLevel(logging.ERROR)
logging.getLogger("tifffile").addFilter(_refuse_padding)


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
    def extras(self) -> int:
        return self.number(Base.SamplesPerPixel, 1) - _SPACES[self.photometric][1]

    @property
    def extra_kind(self) -> int | None:
        """One that is unspecified is not transparency, but an editor's saved selection or a further band."""
        return self.number(Base.ExtraSamples, _STRAIGHT) if self.extras > 0 else None

    @property
    def needs_pillow(self) -> bool:
        """libtiff, inside Pillow, converts YCbCr. tifffile does that only in JPEG, whose planes it cannot join."""
        if self.compression == _JPEG:
            return self.number(Base.PlanarConfiguration) == 2 and self.photometric in (_RGB, _YCBCR)
        return self.compression == _OLD_JPEG or self.photometric == _YCBCR


def read(data: Data) -> Picture:
    every = [_Page(index, tags) for index, tags in enumerate(ifd.Reader(data, strict=True).pages())]
    pages = [page for page in every if not page.number(Base.NewSubfileType) & 0b101]
    # Raw files are TIFFs too, with only a preview where the picture would be.
    previewed = Base.SubIFDs in every[0].tags and every[0].number(Base.NewSubfileType) & 1
    if previewed or data[8:10] == b"CR" or Base.DNGVersion in every[0].tags:
        raise UnreadFormat("a camera's raw file", "Develop it to TIFF or JPEG first.")
    pages = pages or every[:1]
    # ImageJ saves a large stack with tags for its first slice only.
    stack = re.match(rb"ImageJ=.*\nimages=(\d{1,9})", ifd.raw(every[0].tags, Base.ImageDescription))
    if (stack and int(stack[1]) > len(every)) or any(page.number(_IMAGE_DEPTH) > 1 for page in pages):
        raise UnreadFormat("a TIFF stack whose slices are not pages", "Save it with a page for each slice.")
    for page in pages:
        _check(page, len(data))
    alike = len({(page.size, ifd.raw(page.tags, Base.InterColorProfile)) for page in pages}) == 1
    header = Header(
        "tiff",
        *pages[0].size,
        len(data),
        len(pages),
        grey=all(page.photometric < 2 for page in pages),
        alpha=any(page.extras > 0 for page in pages),
        alpha_is_data=any(page.extra_kind == _UNSPECIFIED for page in pages),
        deep=any(page.bits > 8 for page in pages),
        lossy=any(page.compression in (_OLD_JPEG, _JPEG) for page in pages),
        unlike_pages=() if alike else tuple(page.size for page in pages),
    )
    return Picture(header, _frames(data, pages))


def _check(page: _Page, file_bytes: int) -> None:
    for places, lengths in ((Base.StripOffsets, Base.StripByteCounts), (Base.TileOffsets, Base.TileByteCounts)):
        starts, sizes = ifd.numbers(page.tags, places), ifd.numbers(page.tags, lengths)
        if starts.size == sizes.size and (starts.astype(np.float64) + sizes > file_bytes).any():
            raise Malformed("it ends before its pixels do")
    kind = page.number(Base.SampleFormat, _UNSIGNED)
    if page.photometric not in _SPACES:
        rarity = f"a rare colour model ({page.photometric})"
    elif page.extras > 1:
        rarity = f"{page.extras} channels beside its colours, of which a result could keep only one"
    elif kind not in (_UNSIGNED, _FLOAT) and page.photometric != _LAB:
        rarity = "signed samples"
    elif len(set(ifd.numbers(page.tags, Base.BitsPerSample))) > 1 or not (0 < page.bits <= 16 or page.bits in (32, 64)):
        rarity = f"unlike or rare depths ({page.bits}-bit samples)"
    elif page.compression not in _COMPRESSIONS or (page.needs_pillow and (page.bits != 8 or page.extras)):
        rarity = f"a rare compression ({page.compression}) for its {page.bits}-bit samples"
    else:
        return
    raise UnreadFormat(f"a TIFF with {rarity}", "Save it as 8- or 16-bit RGB or grey, with LZW or ZIP.")


def _strictly(page: Any) -> NDArray[Any]:
    _decoding.set(True)
    planes: NDArray[Any] = page.asarray(squeeze=False, maxworkers=1)
    return planes


def _frames(data: Data, pages: list[_Page]) -> Iterator[Frame]:
    import tifffile

    # Without the formats that are built on TIFF, whose files it would otherwise reinterpret.
    with tifffile.TiffFile(io.BytesIO(data), is_lsm=False, is_ndpi=False, is_scanimage=False) as file:
        for page in pages:
            if page.needs_pillow:
                yield _through_pillow(data, page)
                continue
            try:
                yield _frame(copy_context().run(_strictly, file.pages[page.index]), page)
            except NotImplementedError as error:
                raise UnreadFormat(f"a TIFF with a rare layout ({error})", "Save it with LZW or ZIP.") from None


def _frame(planes: NDArray[Any], page: _Page) -> Frame:
    """`planes` is (planes, 1, height, width, samples in each)."""
    samples, colours = (
        np.concatenate(planes[:, 0], 2) if len(planes) > 1 else planes[0, 0],
        _SPACES[page.photometric][1],
    )
    pixels = _unsigned(samples, page)
    frame = Frame.split(pixels, _describe(page), alpha=page.extras > 0)
    if frame.colour.shape[2] != colours:
        raise Malformed("it has too few samples in a pixel")
    if page.photometric == _PALETTE:
        table = ifd.numbers(page.tags, Base.ColorMap).astype(np.uint16).reshape(3, -1).T
        table = table.astype(np.uint8) if table.max() < 256 else table  # as some old programs wrote it
        frame = replace(frame, colour=with_bits(table[None], pixels.itemsize * 8)[0][samples[..., 0].astype(np.intp)])
    elif page.photometric == _INVERTED:
        frame = replace(frame, colour=~frame.colour)
    elif page.photometric == _LAB:  # Its a and b are signed.
        frame = replace(frame, colour=frame.colour ^ np.array([0, 1, 1], pixels.dtype) * (peak(pixels) // 2 + 1))
    return unpremultiply(frame) if page.extra_kind == _PREMULTIPLIED else frame


def _describe(page: _Page) -> Description:
    return Description(
        space=_SPACES[page.photometric][0],
        alpha_is_data=page.extra_kind == _UNSPECIFIED,
        profile=ifd.raw(page.tags, Base.InterColorProfile) or None,
        resolution=exif.resolution(page.tags),
        orientation=exif.orientation(page.tags),
        exif=exif.serialise(exif.select(page.tags, "all")),
        xmp=ifd.raw(page.tags, Base.XMLPacket),
        text=text.from_iptc(ifd.raw(page.tags, Base.IPTCNAA)) or text.from_photoshop(ifd.raw(page.tags, 34377)),
    )


def _through_pillow(data: Data, page: _Page) -> Frame:
    image = TiffImageFile(io.BytesIO(data))
    image.seek(page.index)
    applied = image.getexif().get(Base.Orientation, 1)
    frame = to_frame(image, _describe(page))
    # Pillow has turned the pixels. Turning them back leaves that to the step that also turns the resolution.
    undo = {6: 8, 8: 6}.get(applied, applied if applied in range(1, 9) else 1)
    return replace(
        frame, colour=turned(frame.colour, undo), alpha=None if frame.alpha is None else turned(frame.alpha, undo)
    )


def _unsigned(samples: NDArray[Any], page: _Page) -> Pixels:
    if samples.dtype.kind == "f" or page.bits > 16:
        return from_floats(samples, 1 if samples.dtype.kind == "f" else 2**page.bits - 1)
    return to_full_range(samples.view(f"u{samples.itemsize}"), page.bits)
