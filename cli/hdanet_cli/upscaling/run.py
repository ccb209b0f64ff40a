"""Carry out the tasks, several at once, with a progress bar."""

import gc
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from hdanet.client import ServiceError
from hdanet.errors import ConfigurationError, DeviceLost, printable
from hdanet.files import remove_leftovers
from hdanet.folders import NO_PICTURE
from hdanet.models import Choice
from hdanet_cli.upscaling import journal
from hdanet_cli.upscaling.tasks import Task, Work, explain
from hdanet_cli.upscaling.ways import Local, Remote, Stopped


def run(work: Work, way: Local | Remote, jobs: int, overwrite: bool, verbose: bool) -> int:
    """Gives the exit status."""
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())
    total = bar.add_task(f"0 of {len(work.tasks)}", total=sum(task.pixels for task in work.tasks))
    stopping, made, failed = threading.Event(), 0, len(work.faults)

    def tell(source: Path, reason: str) -> None:
        print(f"hdanet: {printable(source)}: {printable(reason)}", file=sys.stderr)

    def perform(task: Task) -> Choice:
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
                    stack.enter_context(journal.recording(task.target, task.origins[0]))
                return way.enlarge(task, overwrite, report)
        finally:
            bar.advance(total, (1 - done) * task.pixels)

    for source, reason in work.faults.items():
        tell(source, reason)
    for source, reason in work.ignored.items():
        if reason != NO_PICTURE:
            tell(source, f"Passed over: it is {reason}.")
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
                    if verbose:
                        tell(futures[future].source, f"{future.result()}. {future.result().reason}")
                elif _ends_the_run(error):
                    raise error
                else:
                    failed += 1
                    tell(futures[future].source, explain(error))
        except KeyboardInterrupt:
            print("hdanet: stopped. The same command continues from here.", file=sys.stderr)
            return 130
        finally:
            stopping.set()

    counts = {
        "already there (--overwrite makes them again)": work.finished,
        "failed": failed,
        "passed over": len(work.ignored),
    }
    print(", ".join([f"{made} enlarged", *(f"{n} {what}" for what, n in counts.items() if n)]), file=sys.stderr)
    return 1 if failed else 0


def _ends_the_run(error: BaseException) -> bool:
    """Whether every other file would fail the same way."""
    if isinstance(error, ServiceError):
        return error.code == "unreachable" or error.status in (403, 502, 503, 504)
    return isinstance(error, ConfigurationError | DeviceLost)
