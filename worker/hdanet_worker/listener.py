"""An RQ worker that takes one lane's jobs from its queue and hands them to slots."""

import threading
from collections.abc import Callable
from typing import Any

import rq
from redis import RedisError
from rq.exceptions import DequeueTimeout
from rq.job import Job
from rq.serializers import JSONSerializer
from rq.worker_registration import clean_worker_registry

from hdanet_jobs.ledger import redis_errors

_RQ_WORKER_TTL = 20


class Listener(rq.SimpleWorker):
    """It listens on one queue, since only then does RQ dequeue with an atomic move. And it listens only while a slot is
    free, once for the whole lane: Redis serves listeners in turn, so a burst of jobs is spread over all workers.

    RQ's own bookkeeping of a running job is left out. Its recovery takes minutes, counts every interruption as a try,
    and cannot change a job's record and the counters in the same step. The ledger's leases do all that.
    """

    def __init__(
        self, queue: rq.Queue, has_room: Callable[[], bool], dispatch: Callable[[str], None], stop: threading.Event
    ) -> None:
        super().__init__(queue, connection=queue.connection, serializer=JSONSerializer, worker_ttl=_RQ_WORKER_TTL)
        self._has_room, self._dispatch, self._stop = has_room, dispatch, stop
        self._fault: RedisError | None = None

    def listen(self) -> None:
        """Returns when told to stop. Raises `RedisAway`, which RQ's loop would swallow."""
        with redis_errors():
            self.work()
            if self._fault:
                raise self._fault

    def bootstrap(self, *args: Any, **kwargs: Any) -> None:
        """No log handlers of RQ's own, and no thread for its commands."""
        self.register_birth()  # type: ignore[no-untyped-call]
        self.set_state("started")

    def _install_signal_handlers(self) -> None:
        """Signals belong to the main thread."""

    def check_for_suspension(self, burst: bool) -> None:
        """Left out: a suspended worker would look healthy."""

    def run_maintenance_tasks(self) -> None:
        """RQ's would fail the jobs in the intermediate list, which the ledger puts back."""

    def dequeue_job_and_maintain_ttl(
        self, timeout: int | None, max_idle_time: int | None = None
    ) -> tuple[Job, rq.Queue] | None:
        try:
            while not self._stop.is_set():
                self._stay_registered()
                if self._has_room() and not self._stop.is_set():
                    try:
                        return rq.Queue.dequeue_any(self.queues, 1, self.connection, serializer=self.serializer)
                    except DequeueTimeout:
                        continue
        except RedisError as error:
            self._fault = error
        return None

    def heartbeat(self, timeout: int | None = None, pipeline: Any = None) -> None:
        """RQ beats around every job, at three round trips each. `_stay_registered` is enough."""

    def _stay_registered(self) -> None:
        """Keeps this worker, and no dead one, in `rq info`."""
        if not self.last_heartbeat or (rq.utils.now() - self.last_heartbeat).total_seconds() > _RQ_WORKER_TTL / 2:
            super().heartbeat(_RQ_WORKER_TTL)
            clean_worker_registry(self.queues[0])

    def execute_job(self, job: Job, queue: rq.Queue) -> None:
        """Only the id is used: nothing that lies in Redis chooses the code that runs."""
        self._dispatch(job.id)
