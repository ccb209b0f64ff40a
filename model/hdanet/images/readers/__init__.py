"""Files in, pictures out. A file is known by its content, and the decoders' many exceptions end here."""

import mmap
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image

from hdanet.errors import DamagedImage, HDANetError, NotAnImage, TooManyPixels
from hdanet.images.containers import Data, Malformed
from hdanet.images.picture import Frame, Header, Picture
from hdanet.images.readers import avif, bmp, gif, heic, jpeg, png, tiff, webp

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
)
_LOOKALIKES = (
    ("a PDF", rb"%PDF"),
    ("an SVG drawing", rb"(\xef\xbb\xbf)?\s*(<svg|<[?!].*<svg)"),
    ("a web page", rb"(?i)\s*<(!doctype html|html)"),
    ("a Photoshop document", rb"8BPS"),
    ("JPEG XL", rb"\xff\x0a|\0\0\0\x0cJXL "),
    ("JPEG 2000", rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51"),
    ("a camera's raw file", rb"....ftypcrx |FUJIFILMCCD|IIR[OS]|IIU\0"),
    ("a video", rb"....ftyp|\x1aE\xdf\xa3|RIFF....AVI "),
    ("an archive", rb"PK\x03\x04|\x1f\x8b"),
    ("an icon", rb"\0\0\x01\0"),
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
    kind = next((kind for kind, signature in _LOOKALIKES if re.match(signature, start, re.DOTALL)), None)
    finding = "is empty" if not start else f"looks like {kind}" if kind else "is not an image in a known format"
    raise NotAnImage(f"The file {finding}. The formats read are {', '.join(name for name, *_ in _READERS)}.")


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
