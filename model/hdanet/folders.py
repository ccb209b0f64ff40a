"""Which files in a folder are pictures. Commands that take a folder all list and read it here."""

from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from hdanet.errors import InputError, NotAnImage, UnreadFormat, printable
from hdanet.images.alpha import flatten_on_white
from hdanet.images.colour import to_grey_or_rgb
from hdanet.images.orientation import turn_upright
from hdanet.images.readers import probe, read
from hdanet.samples import with_bits, with_colours
from hdanet.settings import Limits

# Some are of formats that cannot be read: whoever saved such a file takes it for a picture, and must hear of it.
PICTURE_SUFFIXES = frozenset(
    {".apng", ".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
    | {".dds", ".ico", ".j2k", ".jp2", ".jxl", ".psd", ".tga", ".exr", ".pgm", ".ppm"}
)
NO_PICTURE = "not a picture"
THUMBNAIL_FOLDERS = ("__MACOSX", "@eaDir")  # left by macOS's archiver and by Synology's indexer


@dataclass
class Listing:
    pictures: list[Path] = field(default_factory=list)
    """Files that are pictures by content or by name, damaged ones included, sorted."""
    skipped: dict[Path, str] = field(default_factory=dict)
    """Every other entry, with the reason."""


def list_pictures(folder: Path, *, recursive: bool = False) -> Listing:
    """Links are followed, and a folder that several lead to is listed once."""
    listing, seen = Listing(), set()

    def visit(parent: Path) -> None:
        seen.add(parent.resolve())
        try:
            entries = sorted(parent.iterdir())
        except OSError as error:
            raise InputError(f"The folder {printable(parent)} cannot be read: {error.strerror}") from None
        for path in entries:
            if path.name.startswith(".") or path.name in THUMBNAIL_FOLDERS:
                listing.skipped[path] = "hidden"
            elif not path.is_dir():
                if reason := _why_no_picture(path):
                    listing.skipped[path] = reason
                else:
                    listing.pictures.append(path)
            elif not recursive:
                listing.skipped[path] = "a subfolder (--recursive takes those too)"
            elif path.resolve() in seen:
                listing.skipped[path] = "a folder that is already listed"
            else:
                visit(path)

    visit(folder)
    return listing


def unusable(path: Path, smallest: int, limits: Limits) -> str | None:
    """Why a picture whose sides must be at least `smallest` will not do, as far as its header tells."""
    most_megapixels = limits.max_output_megapixels  # an original is the size of a result
    try:
        header = probe(path)
    except InputError as error:
        return str(error)
    except OSError as error:
        return f"The file cannot be read: {error.strerror}."
    if min(header.width, header.height) < smallest:
        return f"It is {header.width}×{header.height}, and each side must be at least {smallest}."
    if header.width * header.height > most_megapixels * 1e6:
        return f"It is {header.width}×{header.height}, and HDANET_MAX_OUTPUT_MEGAPIXELS is {most_megapixels:g}."
    return None


def read_rgb(path: Path) -> Image.Image:
    """The first frame as upright 8-bit RGB, with any transparency flattened on white."""
    frame = next(read(path.read_bytes()).frames)
    frame = flatten_on_white(to_grey_or_rgb(turn_upright(frame)))
    return Image.fromarray(with_colours(with_bits(frame.colour, 8), 3))


def _why_no_picture(path: Path) -> str | None:
    if path.exists() and not path.is_file():  # opening a pipe would wait for ever
        return NO_PICTURE
    if path.suffix.lower() in PICTURE_SUFFIXES:
        return None
    try:
        probe(path)
    except UnreadFormat as error:
        return f"{error.kind}, which is not read"
    except (NotAnImage, OSError):
        return NO_PICTURE
    except InputError:
        pass  # a picture all the same: its reader will say what is wrong with it
    return None
