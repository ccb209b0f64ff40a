"""The worker: a listener and some slots for each size class, around one engine."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING, NoReturn

from structlog.contextvars import bound_contextvars

from hdanet.api import Failure
from hdanet.budget import SIZE_CLASSES, SizeClass
from hdanet.errors import DeviceLost, HDANetError, OutOfMemory
from hdanet.models import SHIPPED
from hdanet_jobs.errors import IncompatibleJob, RedisAway, StoreAway, Unavailable
from hdanet_jobs.fleet import Counts
from hdanet_jobs.janitor import Janitor, repeat
from hdanet_jobs.ledger import Ledger, RetryReason
from hdanet_jobs.logs import log
from hdanet_jobs.queues import Queue
from hdanet_jobs.record import Record
from hdanet_jobs.store import open_store
from hdanet_worker import heap, job
from hdanet_worker.admission import Admission
from hdanet_worker.job import Attempt, OtherStore, Withdrawn
from hdanet_worker.keeper import TICK_SECONDS, Keeper
from hdanet_worker.lifecycle import Lifecycle, State
from hdanet_worker.listener import listen
from hdanet_worker.settings import WorkerSettings

if TYPE_CHECKING:
    from hdanet.engine import Engine

Start = Callable[[Attempt, Record, ExitStack], object]
STUCK_SECONDS = 60
"""A job that is this far past its deadline never reaches a check, and only the end of the process can stop it."""


class Worker:
    def __init__(self, settings: WorkerSettings) -> None:
        heap.share_one_heap()
        self._settings = settings
        self._ledger, self._store = Ledger(settings), open_store(settings)
        self._janitor = Janitor(settings, self._ledger, self._store)
        self.keeper, self.lifecycle = Keeper(self._ledger, self._store, settings.health_file), Lifecycle()
        self._left_to_newer: set[str] = set()

    def run(self, engine: "Engine") -> None:
        """Serves with a warm engine until it is asked to stop. Raises what made this process unfit to go on."""
        self._engine, self._admission = engine, Admission(self._settings, engine)
        self._pool = ThreadPoolExecutor(sum(self._admission.slots.values()), "slot")
        self.keeper.pause_if_store_fails()
        stopped, draining = self.lifecycle.reached(State.STOPPED), self.lifecycle.reached(State.DRAINING)
        repeat(self.report, 0.5, stopped)
        repeat(self.keeper.keep_time, TICK_SECONDS, stopped)
        repeat(self.keeper.check_store, 1, stopped)
        repeat(self._admission.rest, 1, stopped)
        self._janitor.start(stopped)
        listeners = [repeat(self._listener(size_class), 0.5, draining) for size_class in SIZE_CLASSES]
        own = engine.settings.weights_dir
        log.info(
            "worker ready",
            budget_mb=round(self._admission.budget_bytes / 1e6),
            device=engine.device,
            precision=engine.runner.precision,
            own_weights=sorted(path.stem for path in own.glob("*.safetensors")) if own else [],
            models=[spec.id for spec in engine.catalogue.all()],
        )
        self.lifecycle.wait_for_stop_request()
        self._drain(listeners)
        if self.lifecycle.fault:
            raise self.lifecycle.fault

    def stand_by(self, trouble: str) -> NoReturn:
        """Takes no job, and keeps the cause before `/readyz`, which a worker that exits and restarts could not."""
        repeat(lambda: self.keeper.report_unfit(trouble), 0.5, threading.Event()).join()
        raise AssertionError

    def _drain(self, listeners: list[threading.Thread]) -> None:
        self.lifecycle.advance(State.DRAINING)
        log.info("draining", jobs=len(self.keeper.attempts))
        while self.keeper.attempts and not self.lifecycle.out_of_patience:
            time.sleep(0.05)
        # Any of the running jobs may have broken the device.
        reason: RetryReason = "crash" if isinstance(self.lifecycle.fault, DeviceLost) else "drain"
        with suppress(RedisAway):  # Then the leases run out.
            for attempt in self.keeper.attempts.copy():
                self._ledger.release(attempt.job_id, attempt.name, reason)
                attempt.withdrawn = True
            self.lifecycle.advance(State.STOPPED)
            self.report()
        # Slots remove their files as they stop, and a listener puts back a job that reaches it in its last second.
        deadline = time.monotonic() + 2
        while (self.keeper.attempts or any(t.is_alive() for t in listeners)) and time.monotonic() < deadline:
            time.sleep(0.02)
        log.info("worker stopped")

    def report(self) -> None:
        try:
            self._engine.check_alive()
        except DeviceLost as error:
            self.lifecycle.abort(error)
        alone = "A worker is running one job alone: it needs all the memory, or is on its last try after crashes."
        self.keeper.report(
            self._engine if self.lifecycle.state == State.SERVING else None, alone * self._admission.taken_whole
        )
        for attempt in self.keeper.attempts.copy():
            if attempt.overdue_seconds > STUCK_SECONDS and not self.lifecycle.fault:
                try:
                    attempt.check()
                except HDANetError as error:
                    self._fail(attempt, error)
                stuck = HDANetError("A job would not stop at its deadline, so the worker must be restarted.")
                self.lifecycle.abort(stuck)

    def _listener(self, size_class: SizeClass) -> Callable[[], None]:
        others = [spec for spec in self._engine.catalogue.all() if spec.id not in SHIPPED]
        queues = [self._ledger.queue(size_class, spec) for spec in (None, *others)]
        has_room = partial(self._admission.has_room, size_class, lambda: not self.keeper.trouble)
        admit, draining = partial(self._claim, size_class), self.lifecycle.reached(State.DRAINING)

        def take_jobs() -> None:
            listen(self._ledger, queues, has_room, admit, draining)

        return take_jobs

    def _patiently[T](self, step: Callable[[], T]) -> T:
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

    def _claim(self, size_class: SizeClass, job_id: str, queue: Queue) -> None:
        """Runs on the class's listener, which takes no other job while this one waits for memory."""
        attempt = Attempt(job_id, self._settings.job_timeout_seconds, self._store)
        try:
            record = self._patiently(lambda: self._ledger.claim(job_id, attempt.name, queue))
        except IncompatibleJob as error:
            return self._leave_to_newer(job_id, error)
        if not record:
            return None
        attempt.timeout_seconds *= record.order.plan.slowness
        self.keeper.attempts.add(attempt)
        if record.crashes:  # It may have to wait for others of its kind, which must not keep new jobs waiting.
            return threading.Thread(
                target=self._admit, args=(size_class, attempt, record, self._slot), daemon=True
            ).start()
        return self._admit(size_class, attempt, record, lambda *job: self._pool.submit(self._slot, *job))

    def _admit(self, size_class: SizeClass, attempt: Attempt, record: Record, start: Start) -> None:
        def still_wanted() -> None:
            if attempt.withdrawn or self.lifecycle.state != State.SERVING or self.keeper.trouble:
                raise Withdrawn

        try:
            place = self._admission.enter(size_class, record, still_wanted)
        except OutOfMemory as error:
            self._fail(attempt, error)
        except Withdrawn:
            self._patiently(lambda: self._ledger.release(attempt.job_id, attempt.name, "drain"))
        else:
            start(attempt, record, place)
            return
        self.keeper.attempts.discard(attempt)

    def _leave_to_newer(self, job_id: str, error: IncompatibleJob) -> None:
        """The job is back in its queue. Meeting one again means that the whole queue has gone by, so it can rest."""
        if job_id in self._left_to_newer:
            self._left_to_newer.clear()
            time.sleep(0.5)
        elif not self._left_to_newer:
            log.warning("job left to a newer worker", job_id=job_id, detail=str(error))
        self._left_to_newer.add(job_id)

    def _slot(self, attempt: Attempt, record: Record, place: ExitStack) -> None:
        with place, bound_contextvars(job_id=record.id, request_id=record.order.request_id, key=record.key_name):
            place.callback(self.keeper.attempts.discard, attempt)
            self._perform(attempt, record)

    def _perform(self, attempt: Attempt, record: Record) -> None:
        ledger, names = self._ledger, (attempt.job_id, attempt.name)
        try:
            self._store.check_disk(record.disk_bytes)
            waited = self._patiently(lambda: ledger.start(*names))
            if waited is None:
                raise Withdrawn
            log.info("job started")
            attempt.running = True
            result, choice, counts = job.run(attempt, record, waited, self._engine, self._store)
        except Withdrawn:
            log.info("job withdrawn")
        except StoreAway as error:
            self._set_aside(attempt, record, error)
        except DeviceLost as error:
            self.lifecycle.advance(State.DRAINING)
            log.error("device lost", detail=str(error))
            with suppress(RedisAway):
                ledger.release(*names, "crash")
            self.lifecycle.abort(error)
        except HDANetError as error:
            self._fail(attempt, error)
        except MemoryError:
            self._fail(attempt, OutOfMemory("The worker ran out of memory."))
        except Exception:
            log.exception("job met a fault")
            self._fail(attempt, HDANetError("The job met a fault in the service. The worker's log has the details."))
        else:
            counts = Counts(counts | self.keeper.take_batches())
            if self._patiently(lambda: ledger.succeed(*names, result, choice, counts)):
                speed = result.metrics.megapixels_per_second
                log.info("job succeeded", model=str(choice), bytes=result.bytes, mp_per_second=speed)
                self._janitor.discard([record.upload])
            else:
                log.info("job withdrawn")
                self._janitor.discard([result.file])

    def _set_aside(self, attempt: Attempt, record: Record, error: StoreAway) -> None:
        """The worker pauses only if the store fails every job, and not if this one's result is too large."""
        self._patiently(self.report)
        if attempt.withdrawn:  # A cancel took the upload away.
            log.info("job withdrawn")
            return
        self.keeper.pause(error) if isinstance(error, OtherStore) else self.keeper.pause_if_store_fails()
        log.warning("job put back", detail=str(error), cause=error.cause)
        # It is computed again only when there is room for more than it has written.
        needed = max(record.disk_bytes, round(1.25 * attempt.written_bytes))
        patience = self._settings.job_timeout_seconds
        self._patiently(lambda: self._ledger.set_aside(record.id, attempt.name, str(error), patience, needed))

    def _fail(self, attempt: Attempt, error: HDANetError) -> None:
        failure = Failure(code=error.code, detail=str(error))
        if self._patiently(lambda: self._ledger.fail(attempt.job_id, attempt.name, failure)):
            log.warning("job failed", job_id=attempt.job_id, **failure.model_dump())
            with suppress(Unavailable):
                self._janitor.empty_trash()
