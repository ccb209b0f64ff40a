"""One try at one job: fetch, enlarge, store."""

import secrets
import time
from typing import TYPE_CHECKING

from hdanet.api import Metrics
from hdanet.errors import HDANetError
from hdanet.models import Choice
from hdanet.pipeline import upscale_file
from hdanet.tally import Tally
from hdanet_jobs.errors import FileLost, StoreAway
from hdanet_jobs.fleet import SECONDS_BUCKETS, STAGES, Counts
from hdanet_jobs.record import Order, Result, result_file, upload_file
from hdanet_jobs.store import Store, disk_errors

if TYPE_CHECKING:
    from hdanet.engine import Engine


class Withdrawn(HDANetError):
    """The job was canceled, or is back in the queue: this try is no longer wanted."""


class DeadlineExceeded(HDANetError):
    code = "deadline_exceeded"


class OtherStore(StoreAway):
    """The upload is not here, and the gateway's store has another address."""


class Attempt:
    def __init__(self, job_id: str, timeout_seconds: float) -> None:
        self.job_id = job_id
        self.name = secrets.token_hex(8)
        self.tally = Tally(check=self.check)
        self.withdrawn = False
        self.started: float | None = None
        self.timeout_seconds = timeout_seconds

    @property
    def overdue_seconds(self) -> float:
        return max(0, time.monotonic() - self.started - self.timeout_seconds) if self.started else 0

    def check(self) -> None:
        if self.withdrawn:
            raise Withdrawn
        if self.overdue_seconds:
            raise DeadlineExceeded(f"The job ran for longer than the limit of {self.timeout_seconds:g} seconds.")


def run(attempt: Attempt, order: Order, waited: float, engine: "Engine", store: Store) -> tuple[Result, Choice, Counts]:
    """Gives the stored result, its model, and what it adds to the fleet's counters if it is accepted."""
    attempt.started = began = time.monotonic()
    tally, scratch_name = attempt.tally, f"{attempt.job_id}.{attempt.name}"
    file = result_file(attempt.job_id, attempt.name)
    try:
        store.check_disk()
        with (
            store.fetch(upload_file(attempt.job_id), order.upload_bytes, f"{scratch_name}.in") as source,
            disk_errors(),
        ):
            choice = upscale_file(source, store.scratch / scratch_name, order.plan, engine, tally)
            size = (store.scratch / scratch_name).stat().st_size
        encoded = time.monotonic()
        store.put(file, store.scratch / scratch_name)
    except (FileLost, StoreAway) as error:
        missing = isinstance(error, FileLost) or isinstance(error.__cause__, FileNotFoundError)
        if missing and order.store != store.place:
            raise OtherStore("Its store is not the gateway's: give both the same HDANET_STORE_URL.") from error
        raise
    finally:
        store.discard_scratch(scratch_name)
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
    return Result(file=file, bytes=size, metrics=metrics), choice, counts
