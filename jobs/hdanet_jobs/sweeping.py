"""Deletes files that belong to no job, and never one that another deployment may still need.

A file's name starts with the id of its ledger, which a Redis gets at its first upload. So a second deployment on the
same store, or a Redis that has come back empty, has another id. Each ledger keeps a marker fresh in the store, whose
name says how long its files must stay once that stops.
"""

import math
import re
import time
from collections.abc import Iterable, Iterator
from itertools import islice

from hdanet_jobs.ledger import Ledger
from hdanet_jobs.logs import log
from hdanet_jobs.settings import ServiceSettings
from hdanet_jobs.store import Store
from hdanet_jobs.store.base import ages

# Nothing else is ever deleted: the store's folder may hold somebody's own files too. Up to 0.2, names had no ledger.
_JOBS_FILE = re.compile(r"(?:uploads/|results/)?(?:(?P<ledger>[0-9a-f]{12})-)?(?P<job>[0-9a-f]{32})(?:\.[0-9a-z.]+)?")
_MARKER = re.compile(r"ledgers/(?P<ledger>[0-9a-f]{12})\.(?P<seconds>[0-9]+)")
_UNKNOWN_RETENTION = 30 * 24 * 3600  # for a file whose ledger has left no marker


class Sweep:
    def __init__(self, settings: ServiceSettings, ledger: Ledger, store: Store) -> None:
        self._ledger, self._store, self._now = ledger, store, time.time()
        self._own, self._retention = ledger.identity()
        # An upload has no record until it is complete, but is written to at least once in each timeout.
        self._grace = settings.sweep_seconds + settings.upload_timeout_seconds
        self._needed_until: dict[str, float] = {}

    def run(self) -> None:
        if self._own:
            self._store.touch(f"ledgers/{self._own}.{math.ceil(self._retention + 2 * self._grace)}")
        stale = []
        for name, written in self._store.listing("ledgers"):
            if marker := _MARKER.fullmatch(name):
                until = written + int(marker["seconds"])
                self._needed_until[marker["ledger"]] = max(until, self._needed_until.get(marker["ledger"], 0))
                stale += [name] * (until < self._now)
        for name in self._orphans(ages(self._store.scratch)):
            self._store.discard_scratch(name)
        for shelf in ("uploads", "results"):
            for file in self._orphans(self._store.listing(shelf)):
                self._store.delete([file])
        self._store.delete(stale)

    def _may_go(self, ledger: str | None, written: float) -> bool:
        if written > self._now - self._grace:
            return False
        if ledger and ledger == self._own:
            return True
        return self._now > self._needed_until.get(ledger or "", written + max(self._retention, _UNKNOWN_RETENTION))

    def _orphans(self, listing: Iterable[tuple[str, float]]) -> Iterator[str]:
        named = ((name, written, _JOBS_FILE.fullmatch(name)) for name, written in listing)
        old = (
            (name, parts["job"]) for name, written, parts in named if parts and self._may_go(parts["ledger"], written)
        )
        while batch := dict(islice(old, 500)):
            for name in self._ledger.orphans(batch):
                log.info("orphan swept", job_id=batch[name])
                yield name
