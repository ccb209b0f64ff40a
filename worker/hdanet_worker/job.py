"""One try at one job: fetch, enlarge, store."""

import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from hdanet.api import Metrics, Side
from hdanet.errors import HDANetError
from hdanet.images import Plan
from hdanet.images.picture import Size
from hdanet.images.previews import preview_input, preview_result
from hdanet.models import Choice
from hdanet.pipeline import upscale_file
from hdanet.tally import Tally
from hdanet_jobs.errors import FileLost, StoreAway
from hdanet_jobs.fleet import SECONDS_BUCKETS, STAGES, Counts
from hdanet_jobs.record import Record, Result, StoredPreview
from hdanet_jobs.store import Store, disk_errors

if TYPE_CHECKING:
    from hdanet.engine import Engine

_DISK_CHECK_SECONDS = 0.05


class Withdrawn(HDANetError):
    """The job was canceled, or is back in the queue: this try is no longer wanted."""


class DeadlineExceeded(HDANetError):
    code = "deadline_exceeded"


class OtherStore(StoreAway):
    """The upload is not here, and the gateway's store has another address."""


class Attempt:
    def __init__(self, job_id: str, timeout_seconds: float, store: Store) -> None:
        self.job_id, self._store = job_id, store
        self.name = secrets.token_hex(8)
        self.tally = Tally(check=self.check)
        self.withdrawn = False
        self.running = False
        self.computing = False
        """Running, and not waiting for the store or Redis."""
        self.timeout_seconds, self.own_seconds = timeout_seconds, 0.0
        self.written_bytes = 0
        """Of a result that the disk did not take."""
        self._disk_checked = time.monotonic()

    @property
    def overdue_seconds(self) -> float:
        return max(0, self.own_seconds - self.timeout_seconds) if self.computing else 0

    def check(self) -> None:
        if self.withdrawn:
            raise Withdrawn
        if self.overdue_seconds:
            raise DeadlineExceeded(f"The job ran for longer than the limit of {self.timeout_seconds:g} seconds.")
        if time.monotonic() - self._disk_checked > _DISK_CHECK_SECONDS:
            self._disk_checked = time.monotonic()
            # The last of the reserve is for Redis, which may be on this disk too.
            if self._store.free_disk_bytes() < self._store.min_free_bytes / 4:
                raise StoreAway("The disk is full.")


def share_time(attempts: Iterable[Attempt], seconds: float) -> None:
    """A moment counts toward the deadlines of the jobs that were being worked on, and is divided among them."""
    working = [attempt for attempt in attempts if attempt.computing and not attempt.tally.waits_its_turn]
    for attempt in working:
        attempt.own_seconds += seconds / len(working)


def run(
    attempt: Attempt, record: Record, waited: float, engine: "Engine", store: Store
) -> tuple[Result, Choice, Counts]:
    """Gives the stored result, its model, and what it adds to the fleet's counters if it is accepted."""
    began, order, tally, file = time.monotonic(), record.order, attempt.tally, record.result_file(attempt.name)
    scratch = store.scratch / file.removeprefix("results/")
    try:
        with store.fetch(record.upload, order.upload_bytes, f"{scratch.name}.in") as source, disk_errors():
            attempt.computing = True
            try:
                choice = upscale_file(source, scratch, order.plan, engine, tally)
                size = scratch.stat().st_size
                previews = list(_add_previews(source, scratch, order.plan, tally)) if order.plan.previews else []
            finally:
                attempt.computing = False
                with suppress(OSError):
                    attempt.written_bytes = scratch.stat().st_size
        encoded, attempt.written_bytes = time.monotonic(), 0
        store.put(file, scratch)
    except (FileLost, StoreAway) as error:
        missing = isinstance(error, FileLost) or isinstance(error.__cause__, FileNotFoundError)
        if missing and order.store != store.place:
            raise OtherStore("Its store is not the gateway's: give both the same HDANET_STORE_URL.") from error
        raise
    finally:
        store.discard_scratch(scratch.name)
    stored = time.monotonic()

    megapixels = order.plan.header.pixels / 1e6
    metrics = Metrics(
        device=engine.device,
        queue_seconds=round(waited, 6),
        decode_seconds=round(tally.decode_seconds, 6),
        auto_seconds=round(tally.auto_seconds, 6),
        inference_seconds=round(tally.inference_seconds, 6),
        gpu_seconds=round(tally.gpu_seconds, 6),
        encode_seconds=round(tally.encode_seconds, 6),
        megapixels_per_second=float(f"{megapixels / (stored - began):.4g}"),
        tiles=tally.tiles,
        precision=tally.precision,
        skipped_share=round(tally.skipped_pixels / max(1, tally.done_pixels), 4),
    )
    counts = Counts(
        input_megapixels=megapixels,
        skipped_megapixels=megapixels * metrics.skipped_share,
        gpu_seconds=metrics.gpu_seconds,
        inference_seconds=metrics.inference_seconds,
    )
    seconds = (waited, tally.decode_seconds, tally.inference_seconds, tally.encode_seconds, stored - encoded)
    for stage, spent in zip(STAGES, seconds, strict=True):
        counts.observe(f"stage:{stage}", SECONDS_BUCKETS, spent)
    return Result(file=file, bytes=size, metrics=metrics, previews=previews), choice, counts


def _add_previews(source: Path, result: Path, plan: Plan, tally: Tally) -> Iterator[StoredPreview]:
    began = time.perf_counter()
    with result.open("ab") as file:
        # The result's come first, while it is still alone in its file.
        sides: dict[Side, Iterator[Size]] = {
            "after": preview_result(result, file, plan, tally.check),
            "before": preview_input(source, file, plan, tally.check),
        }
        start = file.tell()
        for side, sizes in sides.items():
            for page, (width, height) in enumerate(sizes, 1):
                yield StoredPreview(side=side, page=page, width=width, height=height, start=start, stop=file.tell())
                start = file.tell()
    tally.encode_seconds += time.perf_counter() - began
