"""`hdanet jobs`"""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hdanet.errors import printable
from hdanet_cli.commands import ApiKey, AsJson, explained, print_table, say

if TYPE_CHECKING:
    from hdanet.api import Job, Status
    from hdanet.client import Client

app = typer.Typer(no_args_is_help=True, help="List, watch and cancel a gateway's jobs. An operator sees everyone's.")
Server = Annotated[str, typer.Option(metavar="URL", help="The gateway.")]
Of = Annotated[str | None, typer.Option(metavar="NAME", help="Only this key's jobs. For operators.")]
Ids = Annotated[list[str] | None, typer.Argument(metavar="[ID]...", show_default=False)]
_LOCAL = "http://127.0.0.1:8000"
_OPEN: "tuple[Status, ...]" = ("queued", "processing")


@contextmanager
def _connected(server: str, api_key: str | None) -> Iterator["Client"]:
    from hdanet.client import Client

    with Client(server, api_key) as client, explained():
        yield client


def _state(job: "Job") -> str:
    if job.error:
        return f"failed: {job.error.code}"
    detail = {"queued": f", place {job.queue_position}", "processing": f", {job.progress:.0%}"}
    return job.status + detail.get(job.status, "")


def _print_line(job: "Job") -> None:
    print(printable(f"{job.id}  {job.key_name or '-'}  {_state(job)}"), flush=True)


def _each(call: Callable[[str], "Job"], ids: Iterable[str], *, named: bool) -> Iterator["Job"]:
    """Passes over those that are gone, and says so of one that the user has named."""
    from hdanet.client import ServiceError

    for job_id in ids:
        try:
            yield call(job_id)
        except ServiceError as error:
            if error.code != "job_not_found":
                raise
            if named:
                say(f"{printable(job_id)}: {error}")


@app.command("list")
def list_jobs(
    status: Annotated[
        str, typer.Option(help="queued, processing, succeeded, failed or canceled; or several, with commas.")
    ] = "",
    of: Of = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="The most jobs to list.")] = 50,
    as_json: AsJson = False,
    server: Server = _LOCAL,
    api_key: ApiKey = None,
) -> None:
    """List jobs, newest first."""
    from hdanet.api import Jobs

    statuses: Any = status.split(",")  # The gateway names one that is wrong.
    with _connected(server, api_key) as client:
        found = client.jobs(statuses, key_name=of, limit=limit + 1)
    if as_json:
        print(Jobs(results=found[:limit], next=None).model_dump_json(indent=2, exclude={"next"}))
    else:
        rows = [
            (job.id, job.key_name, job.created_at, job.model, f"{job.output.width}×{job.output.height}", _state(job))
            for job in found[:limit]
        ]
        print_table(("ID", "KEY", "MADE", "MODEL", "RESULT", "STATUS"), rows)
    if len(found) > limit:
        say(f"there are more than these {limit}: raise --limit.")


@app.command()
def watch(ids: Ids = None, of: Of = None, server: Server = _LOCAL, api_key: ApiKey = None) -> None:
    """Print a line whenever a job has moved on.

    With ids, until those jobs have ended; the exit status is then 1 unless all succeeded. Without, until Ctrl-C.
    """
    if ids and of:
        raise typer.BadParameter("Give ids or --of, not both.")
    with _connected(server, api_key) as client:
        if ids:
            raise typer.Exit(not _follow(client, set(ids)))
        _follow_all(client, of)


def _print_changes(before: dict[str, "Job"], now: dict[str, "Job"]) -> None:
    """A new place in the queue is none: each start would print the whole queue."""
    for job in sorted(now.values(), key=lambda job: job.created_at):
        if not (old := before.get(job.id)) or (old.status, old.progress) != (job.status, job.progress):
            _print_line(job)


def _follow(client: "Client", ids: set[str]) -> bool:
    """Whether all succeeded."""
    jobs: dict[str, Job] = {}
    left, succeeded = ids, 0
    while left:
        time.sleep(0.5 if jobs else 0)
        before, jobs = jobs, {job.id: job for job in _each(client.job, left, named=True)}
        _print_changes(before, jobs)
        succeeded += sum(job.status == "succeeded" for job in jobs.values())
        left = {job.id for job in jobs.values() if job.status in _OPEN}
    return succeeded == len(ids)


def _follow_all(client: "Client", of: str | None) -> None:
    """The newest jobs are listed too, since one may come and end between two looks."""
    since = max((job.created_at for job in client.jobs(key_name=of, limit=1)), default=None)
    jobs: dict[str, Job] = {}
    while True:
        new = [job for job in client.jobs(key_name=of, limit=200) if not since or job.created_at > since]
        since = new[0].created_at if new else since
        before, jobs = jobs, {job.id: job for job in (*new, *client.jobs(_OPEN, key_name=of))}
        ended = [job.id for job in before.values() if job.status in _OPEN and job.id not in jobs]
        jobs |= {job.id: job for job in _each(client.job, ended, named=False)}
        _print_changes(before, jobs)
        time.sleep(1)


@app.command()
def cancel(
    ids: Ids = None,
    every: Annotated[
        bool, typer.Option("--all", help="All of your own queued and running jobs; with --of, that key's.")
    ] = False,
    of: Of = None,
    server: Server = _LOCAL,
    api_key: ApiKey = None,
) -> None:
    """Cancel jobs, and print each as it then stands. The exit status is 1 if an id names no job."""
    if bool(ids) == every or (of is not None and not (every and of)):
        raise typer.BadParameter("Give ids, or --all, or --all --of NAME.")
    with _connected(server, api_key) as client:
        # Newest first, so that none starts in a slot that this has freed. Only a key's own jobs have a share link.
        chosen = ids or [job.id for job in client.jobs(_OPEN, key_name=of) if of or job.urls.share]
        found = 0
        for job in _each(client.cancel, chosen, named=not every):
            _print_line(job)
            found += 1
    if not chosen:
        whose, hint = (printable(of), "") if of else ("your own key", " For another's, an operator adds --of NAME.")
        say(f"{whose} has no job that is queued or running.{hint}")
    raise typer.Exit(not every and found < len(chosen))
