"""One module for each command. They import what is slow to load only when they run, so `--help` is instant."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from hdanet.errors import InvalidOption, printable
from hdanet.types import SCALES, Scale

ApiKey = Annotated[
    str | None, Option(envvar="HDANET_API_KEY", help="The gateway's key, which HDANET_API_KEY can hold instead.")
]
Strength = Annotated[
    str | None, Option(metavar="N", help="0 to 1: how much restore does. Giving it chooses that model.")
]


def model_id(model: str) -> str:
    """Of a `--model`, which may also be a file. That joins this process's catalogue."""
    from hdanet.library import shared_catalogue
    from hdanet.models.catalogue import names_a_file

    return shared_catalogue().add(Path(model).expanduser()).id if names_a_file(model) else model


def native_scale(scale: str | None) -> Scale:
    """Of a command that scores or trains a checkpoint."""
    from hdanet.options import Options

    with suppress(InvalidOption, ValueError):
        return SCALES[SCALES.index(Options.parse({"scale": scale}).scale)]
    raise InvalidOption(f"--scale must be 2, 3 or 4, not {printable(scale)!r}.")
