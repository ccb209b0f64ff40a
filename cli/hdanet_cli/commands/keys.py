"""`hdanet keys`"""

import time
from enum import StrEnum
from typing import Annotated

import typer

from hdanet_cli.commands import AsJson, print_table, say, service

app = typer.Typer(
    no_args_is_help=True,
    help="Make, list and revoke API keys. Run it with the service's HDANET_REDIS_URL and HDANET_DATA_DIR.",
)
Name = Annotated[str, typer.Argument(help="What logs, metrics and jobs call the key, such as ann.")]


class Role(StrEnum):
    user = "user"
    operator = "operator"
    metrics = "metrics"


def _let_gateways_notice() -> None:
    from hdanet_jobs.keys import REFRESH_SECONDS

    time.sleep(2 * REFRESH_SECONDS)


@app.command()
def add(
    name: Name,
    role: Annotated[
        Role, typer.Option(help="An operator also sees and cancels others' jobs; metrics only reads /metrics.")
    ] = Role.user,
) -> None:
    """Make a key and print it, this one time. From the first key on, every request needs one."""
    from hdanet_jobs.keys import Keys, require_keys

    with service() as (ledger, data_dir, _):
        print(Keys(ledger.steps).add(name, role.value), flush=True)
        require_keys(data_dir)
    _let_gateways_notice()
    say(f"made the key {name}, with the role {role}. It cannot be shown again.")


@app.command("list")
def list_keys(as_json: AsJson = False) -> None:
    """List the keys that `add` has made, oldest first."""
    import json

    from hdanet_jobs.keys import Keys

    with service() as (ledger, _, _):
        keys = Keys(ledger.steps).all()
    if as_json:
        print(json.dumps({"results": [key.model_dump(mode="json", exclude={"digest"}) for key in keys]}, indent=2))
        return
    rows = [(key.name, key.role, key.created_at, "revoked" if key.revoked else "in use") for key in keys]
    print_table(("NAME", "ROLE", "MADE", "STATE"), rows)


@app.command()
def revoke(name: Name) -> None:
    """Refuse a key from now on, and cancel its queued and running jobs."""
    from hdanet_jobs.keys import Keys

    with service() as (ledger, _, _):
        stopped = Keys(ledger.steps).revoke(name)
    _let_gateways_notice()
    say(f"revoked the key {name}, and canceled {stopped} of its jobs.")


@app.command()
def clear(yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False) -> None:
    """Forget every key that `add` has made, so that a gateway that may go without keys does so again."""
    from hdanet_jobs.keys import Keys, stop_requiring_keys

    if not yes:
        typer.confirm("Forget all keys? Whoever reaches the service may then be able to use it.", abort=True, err=True)
    with service() as (ledger, data_dir, _):
        Keys(ledger.steps).clear()
        _let_gateways_notice()  # One that has just read the keys would make the marker again.
        stop_requiring_keys(data_dir)
    _let_gateways_notice()
    say("forgot all keys.")
