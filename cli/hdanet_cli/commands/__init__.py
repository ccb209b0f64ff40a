"""One module for each command. They import what is slow to load only when they run, so `--help` is instant."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from hdanet.errors import ConfigurationError, InvalidOption, printable
from hdanet.types import SCALES, Scale

if TYPE_CHECKING:
    from hdanet_cli.serving.operating import Service

AsJson = Annotated[bool, Option("--json", help="Print JSON instead of a table.")]
ApiKey = Annotated[
    str | None, Option(envvar="HDANET_API_KEY", help="The gateway's key, which HDANET_API_KEY can hold instead.")
]
Strength = Annotated[
    str | None, Option(metavar="N", help="0 to 1: how much restore does. Giving it chooses that model.")
]


def say(message: str) -> None:
    print(f"hdanet: {message}", file=sys.stderr)


def print_table(titles: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Times are shown as local time."""

    def text(cell: object) -> str:
        return f"{cell.astimezone():%Y-%m-%d %H:%M:%S}" if isinstance(cell, datetime) else printable(cell or "-")

    lines = [titles, *([text(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


@contextmanager
def explained() -> Iterator[None]:
    """Says a gateway's refusal in the command's terms."""
    from hdanet.client import ServiceError

    try:
        yield
    except ServiceError as error:
        if error.code == "unauthorized":
            advice = "The server needs a valid key: give --api-key or HDANET_API_KEY."
            raise ConfigurationError(f"{advice} It says: {printable(error)}") from None
        if error.code == "not_found":
            raise ConfigurationError("--server must be the gateway's own address, without /v1.") from None
        raise


@contextmanager
def service(must_exist: bool = False) -> Iterator["Service"]:
    """For an operator's command. A wrong data folder would otherwise pass for the right one."""
    from hdanet_cli.serving.operating import reach_service

    with reach_service(must_exist) as reached:
        if reached.stopped:
            folder = f"{printable(reached.data_dir)} (HDANET_DATA_DIR)"
            say(f"no `hdanet serve` is running on {folder}; this holds for its next start.")
        yield reached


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
