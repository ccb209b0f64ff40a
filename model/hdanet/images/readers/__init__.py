"""Files in, pictures out. A file is known by its content, and the decoders' many exceptions end here."""

import mmap
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image

from hdanet.errors import DamagedImage, HDANetError, NotAnImage, TooManyPixels, UnreadFormat
from hdanet.images.containers import Data, Malformed
from hdanet.images.picture import Frame, Header, Picture
from hdanet.images.readers import avif, bmp, gif, heic, jpeg, jpeg2000, jxl, png, simple, tiff, webp

# TGA has no signature, but few of its header's values are possible: palette and kind, then size and depth.
_TGA = (
    rb".(\x00[\x02\x03\x0a\x0b].{5}|\x01[\x01-\x03\x09-\x0b].{4}[\x0f\x10\x18\x20]).{4}"
    rb"((?!\0\0)..){2}[\x01\x08\x0f\x10\x18\x20][\x00-\x3f]"
)
# Each reads the header at once, and pixels only when its picture's frames are asked for.
_READERS: tuple[tuple[str, bytes, Callable[[Data], Picture]], ...] = (
    ("PNG", rb"\x89PNG", png.read),
    ("JPEG", rb"\xff\xd8\xff", jpeg.read),
    ("WebP", rb"RIFF.{4}WEBP", webp.read),
    ("AVIF", rb"\0\0\0.ftyp(avi[fs]|(mif1|msf1)(.{4}){1,7}avi[fs])", avif.read),
    ("HEIC", rb"\0\0\0.ftyp(he[iv][cxms]|mif1|msf1)", heic.read),
    ("TIFF", rb"II[*+]\0|MM\0[*+]", tiff.read),
    ("BMP", rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0", bmp.read),
    ("GIF", rb"GIF8[79]a", gif.read),
    ("JPEG XL", rb"\xff\x0a|\0\0\0\x0cJXL ", jxl.read),
    ("JPEG 2000", rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51", jpeg2000.read),
    ("PSD", rb"8BPS", simple.read_psd),
    ("DDS", rb"DDS \x7c\0\0\0", simple.read_dds),
    ("ICO", rb"\0\0\x01\0[^\0]\0", simple.read_ico),
    ("TGA", _TGA, simple.read_tga),
)
_OTHER_PICTURES = (
    ("a PDF", rb"%PDF"),
    ("an SVG drawing", rb"(\xef\xbb\xbf)?\s*(<svg|<[?!].*<svg)"),
    ("a PostScript drawing", rb"%!PS|\xc5\xd0\xd3\xc6"),
    ("a Windows metafile", rb"\xd7\xcd\xc6\x9a|\x01\0\0\0.{36} EMF"),
    ("a camera's raw file", rb"....ftypcrx |FUJIFILMCCD|IIR[OS]|IIU\0"),
    ("a Netpbm picture", rb"P[1-7fF]\s+(#|[0-9]+\s|WIDTH)"),
    ("an OpenEXR picture", rb"v/1\x01"),
    ("a Radiance HDR picture", rb"#\?(RADIANCE|RGBE)"),
    ("a JPEG XR picture", rb"II\xbc"),
    ("a QOI picture", rb"qoif"),
    ("a PCX picture", rb"\n[\x00\x02-\x05]\x01[\x01\x02\x04\x08]"),
    ("an SGI picture", rb"\x01\xda[\0\1][\1\2]"),
    ("a GIMP document", rb"gimp xcf"),
    ("a Krita or OpenRaster document", rb"PK.{28}mimetype(application/x-krita|image/openraster)"),
    ("an Aseprite document", rb"....\xe0\xa5"),
    ("a KTX texture", rb"\xabKTX "),
    ("a macOS icon", rb"icns\0"),
    ("a Windows cursor", rb"\0\0\x02\0[^\0]\0|RIFF....ACON"),
    ("a DICOM image", rb".{128}DICM"),
    ("a FITS image", rb"SIMPLE  ="),
    ("a DPX picture", rb"SDPX|XPDS"),
    ("a Cineon picture", rb"\x80\x2a\x5f\xd7|\xd7\x5f\x2a\x80"),
    ("a DIB (a BMP without its file header)", rb"[\x28\x6c\x7c]\0\0\0.{8}\x01\0[\x01\x04\x08\x10\x18\x20]\0"),
    ("a Sun raster picture", rb"\x59\xa6\x6a\x95"),
    ("an MNG or JNG picture", rb"\x8aMNG|\x8bJNG"),
    ("an XPM or XBM picture", rb"/\* XPM \*/|#define \S*_width "),
    ("a MIFF picture", rb"id=ImageMagick"),
)
_LOOKALIKES = (
    (
        "a URL, and URLs are not fetched: send the picture itself",
        rb"(?i)[\s\"']*((\w+=)|\{\s*\"\w+\"\s*:\s*\")?(https?|ftp|s3|file)(://|%3A%2F)",
    ),
    ("a web page", rb"(?i)\s*<(!doctype html|html)"),
    ("a video", rb"....ftyp|\x1aE\xdf\xa3|RIFF....AVI "),
    ("an archive", rb"PK\x03\x04|\x1f\x8b"),
    ("an image in base64, which must be decoded first", rb"data:image/|iVBORw0KGg|/9j/"),
    ("text", rb"[^\0-\x08\x0e-\x1f]+\Z"),
)


def probe(path: Path) -> Header:
    """Decodes no pixels. Raises `NotAnImage`, `DamagedImage` or `TooManyPixels`."""
    if not path.stat().st_size:
        return read(b"").header
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return read(data).header


def read(data: Data) -> Picture:
    start = data[:512]
    for name, signature, reader in _READERS:
        if re.match(signature, start, re.DOTALL):
            with decoding(f"{name} file"):
                picture = reader(data)
                if min(map(min, picture.header.frames_by_size)) < 1:
                    raise Malformed("its width or height is zero")
            return Picture(picture.header, _guarded(picture, name))
    other, lookalike = (
        next((kind for kind, signature in table if re.match(signature, start, re.DOTALL)), None)
        for table in (_OTHER_PICTURES, _LOOKALIKES)
    )
    formats = f"The formats read are {', '.join(name for name, *_ in _READERS)}."
    if other:
        raise UnreadFormat(other, formats)
    finding = f"looks like {lookalike}" if lookalike else "is not an image in a known format" if start else "is empty"
    raise NotAnImage(f"The file {finding}. {formats}")


@contextmanager
def decoding(what: str) -> Iterator[None]:
    """Decoders raise nearly anything on bad input. They work on memory, so no error in here is the disk's."""
    try:
        yield
    except (HDANetError, MemoryError, ImportError):
        raise
    except Image.DecompressionBombError as error:
        raise TooManyPixels(f"The {what} has more pixels than its decoder allows.") from error
    except Exception as error:
        cause = f": {error}" if isinstance(error, Malformed) else ""
        raise DamagedImage(f"The {what} is damaged or truncated{cause}.") from error


def _guarded(picture: Picture, name: str) -> Iterator[Frame]:
    # What the consumer raises between frames is not thrown into this generator.
    with decoding(f"{name} file"):
        sizes = {tuple(sorted(size)) for size in picture.header.frames_by_size}
        for _ in range(picture.header.frames):
            yield _of_stated_size(next(picture.frames), sizes)


def _of_stated_size(frame: Frame, sizes: set[tuple[int, ...]]) -> Frame:
    if tuple(sorted(frame.colour.shape[:2])) not in sizes:
        raise Malformed("its pixels are not of the size that it states")
    return frame
