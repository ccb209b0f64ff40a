"""Tells Redis that this worker lives, how far its jobs are, and hears which of them to give up."""

import os
import secrets
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from hdanet.errors import ConfigurationError
from hdanet_jobs.errors import StoreAway
from hdanet_jobs.fleet import TILE_BUCKETS, Counts, WorkerReport
from hdanet_jobs.ledger import Ledger, Progress
from hdanet_jobs.store import Store
from hdanet_worker.job import Attempt, OtherStore, share_time

if TYPE_CHECKING:
    from hdanet.engine import Engine

TICK_SECONDS = 0.1
_OTHER_STORE_SECONDS = 300


class Keeper:
    def __init__(self, ledger: Ledger, store: Store, health_file: Path | None) -> None:
        self._ledger, self._store, self._health_file = ledger, store, health_file
        if health_file and not os.access(health_file.parent, os.W_OK):
            raise ConfigurationError(f"HDANET_HEALTH_FILE: cannot write to the folder {health_file.parent}.")
        self._name = secrets.token_hex(8)
        self.attempts: set[Attempt] = set()
        self.trouble = ""
        """Why the store cannot be used. While it is set, the worker takes no job."""
        self._paused_until, self._tick = 0.0, time.monotonic()
        self._batches = Counts()
        self._counting, self._reporting = threading.Lock(), threading.Lock()

    def count_batch(self, tiles: int) -> None:
        with self._counting:
            self._batches.observe("batch_tiles", TILE_BUCKETS, tiles)

    def take_batches(self) -> Counts:
        with self._counting:
            batches, self._batches = self._batches, Counts()
        return batches

    def report(self, engine: "Engine | None", warning: str = "") -> None:
        """Without an engine the worker is on its way out: it keeps its leases, but is no longer counted on."""
        with self._reporting:
            attempts = {attempt.name: attempt for attempt in self.attempts.copy()}
            state = None
            if engine:
                state = WorkerReport(
                    device=engine.device,
                    gpu_memory_bytes=engine.device_memory_bytes(),
                    running=sum(attempt.running for attempt in attempts.values()),
                    free_disk_bytes=self._free_disk_bytes(),
                    models=engine.catalogue.all(),
                    trouble=self.trouble,
                    warning=warning or engine.runner.passed_over,
                )
            # 1 is kept for a result that can be fetched.
            work = {
                name: Progress(attempt.job_id, min(attempt.tally.progress, 0.99), attempt.tally.choice)
                for name, attempt in attempts.items()
            }
            for name in self._ledger.report(self._name, state, work, self.take_batches()):
                attempts[name].withdrawn = True
            if self._health_file:
                with suppress(OSError):  # The health check then fails, which says it.
                    self._health_file.touch() if state and not self.trouble else self._health_file.unlink()

    def _free_disk_bytes(self) -> int | None:
        with suppress(StoreAway):
            return self._store.free_disk_bytes()
        return None

    def keep_time(self) -> None:
        """A far longer gap than `TICK_SECONDS` means that the process stood still."""
        before, self._tick = self._tick, time.monotonic()
        share_time(self.attempts.copy(), min(self._tick - before, 10 * TICK_SECONDS))

    def report_unfit(self, trouble: str) -> None:
        state = WorkerReport(device="cuda", gpu_memory_bytes=0, running=0, trouble=trouble)
        self._ledger.report(self._name, state, {}, Counts())

    def pause(self, error: StoreAway) -> None:
        """The wrong store passes every check, so only the next job can tell whether that has been put right."""
        self._paused_until = time.monotonic() + (_OTHER_STORE_SECONDS if isinstance(error, OtherStore) else 0)
        self.trouble = str(error)

    def pause_if_store_fails(self) -> None:
        try:
            self._store.check()
        except StoreAway as error:
            self.pause(error)

    def check_store(self) -> None:
        """A store that works is not asked: on S3 each check is a paid request."""
        if self.trouble and time.monotonic() >= self._paused_until:
            try:
                self._store.check()
            except StoreAway as error:
                self.trouble = str(error)
                raise
            self.trouble = ""
