"""What `hdanet serve`, `hdanet gateway` and `hdanet worker` are made of."""

import os
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from hdanet_jobs.settings import ServiceSettings

Host = Annotated[str, typer.Option(help="The address to listen on. Beyond loopback, it needs API keys.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on; 0 takes a free one.")]


def begin(settings: "ServiceSettings", part: str) -> None:
    """From here on the process logs as `part`, and every file that it makes is private to its user."""
    from hdanet_jobs.logs import configure_logs

    os.umask(0o077)
    configure_logs(settings, part)
    if part in ("gateway", "worker"):
        _warn_of_unknown_variables()


def _warn_of_unknown_variables() -> None:
    from difflib import get_close_matches

    from hdanet.settings import EngineSettings, Limits
    from hdanet_jobs.logs import log
    from hdanet_service.settings import GatewaySettings
    from hdanet_worker.settings import WorkerSettings

    kinds = Limits, EngineSettings, GatewaySettings, WorkerSettings
    known = [f"HDANET_{name.upper()}" for kind in kinds for name in kind.model_fields]
    for name in os.environ:
        if name.startswith("HDANET_") and name.upper() not in (*known, "HDANET_API_KEY"):  # the last is the client's
            log.warning("unknown setting", name=name, nearest=get_close_matches(name, known, 1, 0)[0])
