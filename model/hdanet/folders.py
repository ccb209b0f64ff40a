"""Which files in a folder are pictures. Commands that take a folder all list it here."""

from dataclasses import dataclass, field
from pathlib import Path

from hdanet.errors import InputError, NotAnImage
from hdanet.images import probe

# Some are of formats that cannot be read: whoever saved such a file takes it for a picture, and must hear of it.
PICTURE_SUFFIXES = frozenset(
    {".apng", ".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
    | {".exr", ".jp2", ".jxl", ".pgm", ".ppm", ".tga"}
)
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
                if _is_picture(path):
                    listing.pictures.append(path)
                else:
                    listing.skipped[path] = "not a picture"
            elif not recursive:
                listing.skipped[path] = "a subfolder (--recursive takes those too)"
            elif path.resolve() in seen:
                listing.skipped[path] = "a folder that is already listed"
            else:
                visit(path)

    visit(folder)
    return listing


def printable(path: Path | str) -> str:
    """A name that cannot steer a terminal or break a line, whatever bytes it holds."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(path))


def _is_picture(path: Path) -> bool:
    if path.exists() and not path.is_file():  # opening a pipe would wait for ever
        return False
    if path.suffix.lower() in PICTURE_SUFFIXES:
        return True
    try:
        probe(path)
    except (NotAnImage, OSError):
        return False
    except InputError:
        pass  # a picture all the same: its reader will say what is wrong with it
    return True
