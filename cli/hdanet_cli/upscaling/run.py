"""Carry out the tasks, several at once, with a progress bar."""

import gc
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from hdanet import pipeline
from hdanet.client import Client, ServiceError
from hdanet.errors import ConfigurationError, DeviceLost
from hdanet.files import new_file, remove_leftovers
from hdanet.folders import printable
from hdanet.library import shared_engine
from hdanet.settings import Limits
from hdanet.tally import Tally
from hdanet_cli.upscaling import journal
from hdanet_cli.upscaling.tasks import Task, Work, explain
from hdanet_worker.memory import Budget, Share, memory_limit

Report = Callable[[float], None]
"""Hears how much of a task is done. Raises `Stopped` once the run is ending."""


class Stopped(Exception):
    pass


class Local:
    def __init__(self) -> None:
        self.limits, self._budget = Limits.load(), Budget(memory_limit() / 2)

    def enlarge(self, task: Task, overwrite: bool, report: Report) -> None:
        tally: Tally = Tally(check=lambda: report(tally.progress))
        with ExitStack() as stack:
            self._budget.acquire(share := Share("large", task.plan.memory_bytes), tally.check)
            stack.callback(self._budget.release, share)
            unfinished = stack.enter_context(new_file(task.target, overwrite=overwrite))
            pipeline.upscale_file(task.source, unfinished, task.plan, shared_engine(), tally)


class Remote:
    limits = Limits(max_upload_mb=1e9, max_output_megapixels=1e9, max_frames=10**9)  # the gateway has its own

    def __init__(self, url: str, api_key: str | None) -> None:
        self._thread = threading.local()
        self._client = Client(url, api_key, pause=self._pause)

    def _pause(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            self._thread.report(0)
            time.sleep(0.1)

    def enlarge(self, task: Task, overwrite: bool, report: Report) -> None:
        self._thread.report = report
        options = task.plan.options.model_dump(exclude_none=True)
        try:
            self._client.upscale(
                task.source, task.target, overwrite=overwrite, on_progress=lambda job: report(job.progress), **options
            )
        except ServiceError as error:
            if error.code == "unauthorized":
                raise ConfigurationError("The server needs a valid key: give --api-key or HDANET_API_KEY.") from None
            if error.code == "not_found":
                raise ConfigurationError("--server must be the gateway's own address, without /v1.") from None
            raise


def run(work: Work, way: Local | Remote, jobs: int, overwrite: bool) -> int:
    """Gives the exit status."""
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())
    total = bar.add_task(f"0 of {len(work.tasks)}", total=sum(task.pixels for task in work.tasks))
    stopping, made, failed = threading.Event(), 0, len(work.faults)

    def complain(source: Path, reason: str) -> None:
        print(f"hdanet: {printable(source)}: {printable(reason)}", file=sys.stderr)

    def perform(task: Task) -> None:
        done = 0.0

        def report(share: float) -> None:
            nonlocal done
            if stopping.is_set():
                raise Stopped
            bar.advance(total, max(0, share - done) * task.pixels)
            done = max(done, share)

        try:
            report(0)
            task.target.parent.mkdir(parents=True, exist_ok=True)
            with ExitStack() as stack:
                if not work.one_file:
                    stack.enter_context(journal.recording(task.target, journal.origin(task.source, task.plan)))
                way.enlarge(task, overwrite, report)
        finally:
            bar.advance(total, (1 - done) * task.pixels)

    for source, reason in work.faults.items():
        complain(source, reason)
    for folder in {task.target.parent for task in work.tasks}:
        remove_leftovers(folder)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with bar, ThreadPoolExecutor(jobs) as pool:
        try:
            futures = {pool.submit(perform, task): task for task in work.tasks}
            for count, future in enumerate(as_completed(futures), 1):
                if count == 1:
                    gc.freeze()
                    gc.enable()
                bar.update(total, description=f"{count} of {len(futures)}")
                if (error := future.exception()) is None:
                    made += 1
                    print(printable(futures[future].target), flush=True)
                elif _ends_the_run(error):
                    raise error
                else:
                    failed += 1
                    complain(futures[future].source, explain(error))
        except KeyboardInterrupt:
            print("hdanet: stopped. The same command continues from here.", file=sys.stderr)
            return 130
        finally:
            stopping.set()

    counts = {
        "already there (--overwrite makes them again)": work.finished,
        "failed": failed,
        "passed over as not pictures": len(work.ignored),
    }
    print(", ".join([f"{made} enlarged", *(f"{n} {what}" for what, n in counts.items() if n)]), file=sys.stderr)
    return 1 if failed else 0


def _ends_the_run(error: BaseException) -> bool:
    """Whether every other file would fail the same way."""
    if isinstance(error, ServiceError):
        return error.code == "unreachable" or error.status in (403, 502, 503, 504)
    return isinstance(error, ConfigurationError | DeviceLost)
