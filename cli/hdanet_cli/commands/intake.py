"""`hdanet pause` and `hdanet resume`"""

import time
from typing import Annotated

import typer

from hdanet.errors import HDANetError
from hdanet_cli.commands import say, service


def pause(wait: Annotated[bool, typer.Option("--wait", help="Return when every job has ended.")] = False) -> None:
    """Refuse new jobs with 503, as before an upgrade. Accepted jobs go on. The pause outlasts a restart."""
    with service(must_exist=True) as (ledger, _, stopped):
        ledger.set_paused(True)
        say(f"new jobs are paused. Jobs that are queued or running: {ledger.open_jobs()}.")
        while wait and ledger.open_jobs():
            if stopped:
                raise HDANetError("They cannot end while `hdanet serve` is not running.")
            time.sleep(0.2)
    if wait:
        say("every job has ended.")


def resume() -> None:
    """Accept new jobs again."""
    with service(must_exist=True) as (ledger, _, _):
        ledger.set_paused(False)
    say("new jobs are accepted.")
