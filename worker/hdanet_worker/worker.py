"""The worker: a listener and some slots for each lane, around one engine."""

import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from structlog.contextvars import bound_contextvars

from hdanet.api import Failure
from hdanet.errors import DeviceLost, HDANetError, OutOfMemory
from hdanet_jobs.errors import IncompatibleJob, RedisAway, StoreAway
from hdanet_jobs.fleet import Counts
from hdanet_jobs.janitor import Janitor, repeat
from hdanet_jobs.ledger import Ledger, RetryReason, redis_errors
from hdanet_jobs.logs import log
from hdanet_jobs.record import LANES, TRIES, Lane, Order, upload_file
from hdanet_jobs.store import open_store
from hdanet_worker import heap, job
from hdanet_worker.job import Attempt, Withdrawn
from hdanet_worker.keeper import Keeper
from hdanet_worker.listener import Listener
from hdanet_worker.memory import Budget, Share, memory_limit
from hdanet_worker.settings import WorkerSettings

if TYPE_CHECKING:
    from hdanet.engine import Engine

T = TypeVar("T")
_SOLITUDE_SECONDS = 10
STUCK_SECONDS = 60
"""A job that is this far past its deadline never reaches a check, and only the end of the process can stop it."""


class Worker:
    def __init__(self, settings: WorkerSettings) -> None:
        heap.share_one_heap()
        self._settings = settings
        self._ledger, self._store = Ledger(settings), open_store(settings)
        self._janitor = Janitor(settings, self._ledger, self._store)
        self.keeper = Keeper(self._ledger, self._store, settings.health_file)
        self._memory_limit = memory_limit()
        self._budget_bytes = settings.memory_budget_mb * 1e6 if settings.memory_budget_mb else self._memory_limit / 2
        self._budget = Budget(self._budget_bytes)
        self._busy = dict.fromkeys(LANES, 0)
        self._slot_freed = threading.Condition()
        self._draining, self._done = threading.Event(), threading.Event()
        self._give_up_at, self._worked = float("inf"), False
        self._fatal: HDANetError | None = None

    def stop(self, patience_seconds: float) -> None:
        """Take no more jobs, and put back those that have not ended after this long. Safe in a signal handler."""
        self._give_up_at = min(self._give_up_at, time.monotonic() + patience_seconds)

    def run(self, engine: "Engine") -> None:
        """Serves with a warm engine until `stop`. Raises what made this process unfit to go on."""
        self._engine = engine
        many = min(16, max(4, os.cpu_count() or 1))
        self._slots = {
            lane: self._settings.slots or (2 if engine.device == "cpu" and lane != "tiny" else many) for lane in LANES
        }
        self._pool = ThreadPoolExecutor(sum(self._slots.values()), "slot")
        try:
            self._store.check()
        except StoreAway as error:
            self.keeper.pause(error)
        repeat(self.report, 0.5, self._done)
        repeat(self.keeper.check_store, 1, self._done)
        repeat(self.rest, 1, self._done)
        self._janitor.start(self._done)
        listeners = [repeat(self._listener(lane), 0.5, self._draining) for lane in LANES]
        own = engine.settings.weights_dir
        weights = sorted(path.stem for path in own.glob("*.safetensors")) if own else []
        how = {"device": engine.device, "precision": engine.runner.precision, "own_weights": weights}
        log.info("worker ready", budget_mb=round(self._budget_bytes / 1e6), **how)
        while self._give_up_at == float("inf"):
            time.sleep(0.1)
        self._drain(listeners)
        if self._fatal:
            raise self._fatal

    def _drain(self, listeners: list[threading.Thread]) -> None:
        self._draining.set()
        log.info("draining", jobs=len(self.keeper.attempts))
        while self.keeper.attempts and time.monotonic() < self._give_up_at:
            time.sleep(0.05)
        # Any of the running jobs may have broken the device.
        reason: RetryReason = "crash" if isinstance(self._fatal, DeviceLost) else "drain"
        with suppress(RedisAway):  # Then the leases run out.
            for attempt in self.keeper.attempts.copy():
                self._ledger.release(attempt.job_id, attempt.name, reason)
                attempt.withdrawn = True
            self._done.set()
            self.report()
        # Slots remove their files as they stop, and a listener puts back a job that reaches it in its last second.
        deadline = time.monotonic() + 2
        while (self.keeper.attempts or any(t.is_alive() for t in listeners)) and time.monotonic() < deadline:
            time.sleep(0.02)
        log.info("worker stopped")

    def report(self) -> None:
        self.keeper.report(None if self._draining.is_set() else self._engine)
        for attempt in self.keeper.attempts.copy():
            if attempt.overdue_seconds > STUCK_SECONDS and not self._fatal:
                try:
                    attempt.check()
                except HDANetError as error:
                    self._fail(attempt, error)
                self._abort(HDANetError("A job would not stop at its deadline, so the worker must be restarted."))

    def rest(self) -> None:
        if not self.keeper.attempts and self._worked:
            self._worked = False
            heap.return_free_memory()

    def _abort(self, error: HDANetError) -> None:
        self._fatal = error
        self._draining.set()
        self.stop(0)

    def _listener(self, lane: Lane) -> Callable[[], None]:
        def free() -> bool:
            return self._busy[lane] < self._slots[lane] and not self._budget.taken_whole and not self.keeper.trouble

        def has_room() -> bool:
            with self._slot_freed:
                return self._slot_freed.wait_for(free, 0.3)

        def listen() -> None:
            with redis_errors():
                listener = Listener(self._ledger.queues[lane], has_room, partial(self._admit, lane), self._draining)
            listener.listen()

        return listen

    def _patiently(self, step: Callable[[], T]) -> T:
        """Finished work is not thrown away because Redis is away for a while."""
        told = False
        while True:
            try:
                return step()
            except RedisAway as error:
                if not told:
                    log.warning("job waits for Redis", cause=error.cause)
                told = True
                time.sleep(0.25)

    def _admit(self, lane: Lane, job_id: str) -> None:
        """Runs on the lane's listener, which therefore takes no other job while this one waits for memory."""
        attempt = Attempt(job_id, self._settings.job_timeout_seconds)
        try:
            record = self._patiently(lambda: self._ledger.claim(job_id, attempt.name, lane))
        except IncompatibleJob as error:
            return self._fail(attempt, error)
        if not record:
            return None
        if (needed := record.order.memory_bytes) > self._memory_limit:
            detail = f"The job needs {needed / 1e6:.0f} MB of memory; the worker has {self._memory_limit / 1e6:.0f} MB."
            return self._fail(attempt, OutOfMemory(detail))

        def still_wanted() -> None:
            if attempt.withdrawn or self._draining.is_set() or self.keeper.trouble:
                raise Withdrawn
            # Only the last try waits as long as it takes for the worker to empty.
            if record.crashes < TRIES - 1 and time.monotonic() - claimed > _SOLITUDE_SECONDS:
                share.alone = False

        share, claimed = Share(lane, needed, alone=record.crashes > 0), time.monotonic()
        self.keeper.attempts.add(attempt)
        try:
            still_wanted()
            self._budget.acquire(share, still_wanted)
        except Withdrawn:
            self._patiently(lambda: self._ledger.release(job_id, attempt.name, "drain"))
            return self.keeper.attempts.discard(attempt)
        with self._slot_freed:
            self._busy[lane] += 1
        self._pool.submit(self._slot, attempt, record.order, share)
        return None

    def _slot(self, attempt: Attempt, order: Order, share: Share) -> None:
        try:
            with bound_contextvars(job_id=attempt.job_id, request_id=order.request_id):
                self._perform(attempt, order)
        finally:
            self.keeper.attempts.discard(attempt)
            self._budget.release(share)
            self._worked = True
            with self._slot_freed:
                self._busy[share.lane] -= 1
                self._slot_freed.notify_all()

    def _perform(self, attempt: Attempt, order: Order) -> None:
        ledger, names = self._ledger, (attempt.job_id, attempt.name)
        try:
            waited = self._patiently(lambda: ledger.start(*names))
            if waited is None:
                raise Withdrawn
            log.info("job started")
            result, counts = job.run(attempt, order, waited, self._engine, self._store)
        except Withdrawn:
            log.info("job withdrawn")
        except StoreAway as error:
            self._patiently(self.report)
            if attempt.withdrawn:  # A cancel took the upload away.
                log.info("job withdrawn")
                return
            self.keeper.pause(error)
            detail = str(error)
            log.warning("job put back", detail=detail, cause=error.cause)
            self._patiently(lambda: ledger.release(*names, "store", detail, self._settings.job_timeout_seconds))
        except DeviceLost as error:
            self._draining.set()
            log.error("device lost", detail=str(error))
            with suppress(RedisAway):
                ledger.release(*names, "crash")
            self._abort(error)
        except HDANetError as error:
            self._fail(attempt, error)
        except MemoryError:
            self._fail(attempt, OutOfMemory("The worker ran out of memory."))
        except Exception:
            log.exception("job met a fault")
            self._fail(attempt, HDANetError("The job met a fault in the service. The worker's log has the details."))
        else:
            attempt.started = None  # Waiting for Redis is no overrun.
            counts = Counts(counts | self.keeper.take_batches())
            if self._patiently(lambda: ledger.succeed(*names, result, counts)):
                log.info("job succeeded", bytes=result.bytes, mp_per_second=result.metrics.megapixels_per_second)
                self._janitor.discard([upload_file(attempt.job_id)])
            else:
                log.info("job withdrawn")
                self._janitor.discard([result.file])

    def _fail(self, attempt: Attempt, error: HDANetError) -> None:
        attempt.started = None
        failure = Failure(code=error.code, detail=str(error))
        if self._patiently(lambda: self._ledger.fail(attempt.job_id, attempt.name, failure)):
            log.warning("job failed", job_id=attempt.job_id, **failure.model_dump())
            self._janitor.discard([upload_file(attempt.job_id)])
