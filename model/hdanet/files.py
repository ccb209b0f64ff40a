"""Writing a result so that its name never holds half a file."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from hdanet.errors import InputError, InvalidOption
from hdanet.options import Options


@contextmanager
def new_file(target: Path, *, overwrite: bool) -> Iterator[Path]:
    """A path to write to, which takes the target's name if the block ends without an error."""

    def check() -> None:
        if not overwrite and os.path.lexists(target):
            raise FileExistsError(17, "It exists already, and overwriting was not asked for", str(target))

    check()
    target.parent.mkdir(parents=True, exist_ok=True)
    unfinished = target.with_name(f".hdanet-{os.getpid()}-{secrets.token_hex(6)}.part")
    try:
        yield unfinished
        check()
        unfinished.replace(target)
    finally:
        unfinished.unlink(missing_ok=True)


def remove_leftovers(folder: Path) -> None:
    """Delete the unfinished files of processes that were killed."""
    for path in folder.glob(".hdanet-*-*.part"):
        with suppress(ValueError, OverflowError, OSError):
            if not psutil.pid_exists(int(path.name.split("-")[1])):
                path.unlink()


def options_for(source: Path, target: Path, options: Options) -> Options:
    """The options with the format that the target's name promises. Refuses a target that is the source."""
    if target.exists() and target.samefile(source):
        raise InputError("The output is the input itself, and an input is never overwritten.")
    return with_format_of(target, options)


def with_format_of(target: Path, options: Options) -> Options:
    if not target.suffix:
        return options
    try:
        named = Options.parse({"output_format": target.suffix[1:]}).output_format
    except InvalidOption:
        raise InvalidOption(
            f"A result cannot be saved as {target.suffix!r}: use .png, .jpg, .webp, .avif, .jxl, .tiff, .gif or .tga."
        ) from None
    if options.output_format not in ("auto", named):
        raise InvalidOption(f"The format is {options.output_format}, but the output's name ends in {target.suffix!r}.")
    return options.model_copy(update={"output_format": named})
