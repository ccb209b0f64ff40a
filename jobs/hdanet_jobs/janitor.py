"""Upkeep that every gateway and worker does, so that it goes on while any of them lives."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from hdanet_jobs.errors import Unavailable
from hdanet_jobs.ledger import Ledger
from hdanet_jobs.logs import log
from hdanet_jobs.settings import ServiceSettings
from hdanet_jobs.store import Store
from hdanet_jobs.sweeping import Sweep

_SWEEPS_FOR_A_REWRITE = 6


def repeat(task: Callable[[], None], seconds: float, stop: threading.Event) -> threading.Thread:
    """Runs the task on a thread, through any fault. An outage is logged when it begins and when it ends."""

    def run() -> None:
        trouble = None
        while not stop.is_set():
            try:
                task()
                if trouble:
                    log.info("recovered", task=task.__name__)
                trouble = None
            except Unavailable as error:
                if trouble != str(error):
                    log.warning("unavailable", task=task.__name__, detail=str(error), cause=error.cause)
                trouble = str(error)
            except Exception:
                log.exception("fault", task=task.__name__)
            stop.wait(seconds)

    thread = threading.Thread(target=run, name=task.__name__, daemon=True)
    thread.start()
    return thread


class Janitor:
    def __init__(self, settings: ServiceSettings, ledger: Ledger, store: Store) -> None:
        self._settings, self._ledger, self._store = settings, ledger, store
        self._steady_since = self._last_contact = 0.0

    def start(self, stop: threading.Event) -> None:
        threading.Thread(target=self._warn_of_unsafe_redis, daemon=True).start()
        repeat(self._ledger.adopt, 10, stop)
        repeat(self.reap, 0.5, stop)
        repeat(self.empty_trash, 1, stop)
        repeat(self.sweep, self._settings.sweep_seconds, stop)

    def _warn_of_unsafe_redis(self) -> None:
        with suppress(Unavailable):
            if unsafe := self._ledger.unsafe_settings():
                log.warning("Redis may forget jobs", settings=unsafe)

    def discard(self, files: list[str]) -> None:
        """Deletes files now. If that fails, `empty_trash` or `sweep` will."""
        with suppress(Unavailable):
            self._delete(files)

    def _delete(self, files: list[str]) -> None:
        self._store.delete(files)
        self._ledger.forget(files)

    def reap(self) -> None:
        """A lease also runs out while Redis is away or the machine sleeps. So a worker is taken for dead only after
        we have been in touch with Redis for a whole lease, in which a live one would have renewed it."""
        self._ledger.tend()
        now, lease = time.time(), self._settings.lease_seconds
        if not 0 <= now - self._last_contact < lease / 2:
            self._steady_since = now
        self._last_contact = now
        if now - self._steady_since >= lease:
            for job_id in self._ledger.reap():
                log.warning("job taken back from a dead worker", job_id=job_id)

    def empty_trash(self) -> None:
        while files := self._ledger.due():
            self._delete(files)

    def sweep(self) -> None:
        """Deletes what a killed process has left in the store, and what Redis's file still holds of deleted jobs."""
        self._ledger.rewrite_journal(_SWEEPS_FOR_A_REWRITE * self._settings.sweep_seconds)
        Sweep(self._settings, self._ledger, self._store).run()
