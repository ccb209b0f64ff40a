"""What a file says of itself."""

from dataclasses import dataclass
from pathlib import Path

import pillow_heif
from PIL import Image

from hdanet.errors import DamagedImage, NotAnImage, TooManyPixels

pillow_heif.register_heif_opener()


@dataclass(frozen=True)
class Header:
    format: str
    width: int
    height: int
    frames: int
    file_bytes: int
    alpha: bool


def probe(path: Path) -> Header:
    try:
        with Image.open(path, formats=["PNG", "JPEG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF"]) as image:
            name = {"MPO": "jpeg", "HEIF": "heic"}.get(str(image.format), str(image.format).lower())
            w, h = image.size[::-1] if name == "jpeg" and image.getexif().get(274, 1) > 4 else image.size
            frames = 1 if name in ("jpeg", "heic") else getattr(image, "n_frames", 1)
            return Header(name, w, h, frames, path.stat().st_size, image.has_transparency_data)
    except Image.UnidentifiedImageError:
        raise NotAnImage("The file is not an image.") from None
    except Image.DecompressionBombError:
        raise TooManyPixels("The image has too many pixels.") from None
    except OSError:
        raise DamagedImage("The file is damaged or truncated.") from None
