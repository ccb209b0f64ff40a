"""What `hdanet serve`, `hdanet gateway` and `hdanet worker` are made of."""

import os
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from hdanet_jobs.settings import ServiceSettings

Host = Annotated[str, typer.Option(help="The address to listen on. Beyond loopback, set HDANET_API_KEYS.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on; 0 takes a free one.")]


def begin(settings: "ServiceSettings", part: str) -> None:
    """From here on the process logs as `part`, and every file that it makes is private to its user."""
    from hdanet_jobs.logs import configure_logs

    os.umask(0o077)
    configure_logs(settings, part)
