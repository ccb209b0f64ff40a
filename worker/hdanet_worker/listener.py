"""An RQ worker that takes one size class's jobs from their queues and hands them to slots."""

import threading
from collections.abc import Callable
from typing import Any

import rq
from redis import RedisError
from rq.exceptions import DequeueTimeout
from rq.job import Job
from rq.serializers import JSONSerializer
from rq.worker_registration import clean_worker_registry

from hdanet_jobs.errors import RedisAway
from hdanet_jobs.ledger import Ledger, redis_errors

_RQ_WORKER_TTL = 20
_POLL_SECONDS = 0.1  # between looks at the queues of models that are not shipped


class Listener(rq.SimpleWorker):
    """It takes from one queue at a time, since only then does RQ dequeue with an atomic move. And it listens only while
    a slot is free, once for the whole class: Redis serves listeners in turn, so a burst is spread over all workers.

    RQ's own bookkeeping of a running job is left out. Its recovery takes minutes, counts every interruption as a try,
    and cannot change a job's record and the counters in the same step. The ledger's leases do all that.
    """

    def __init__(
        self,
        ledger: Ledger,
        queues: list[rq.Queue],
        has_room: Callable[[], bool],
        dispatch: Callable[[str, rq.Queue], None],
        stop: threading.Event,
    ) -> None:
        """The first queue is that of the shipped models."""
        super().__init__(queues, connection=ledger.redis, serializer=JSONSerializer, worker_ttl=_RQ_WORKER_TTL)
        self._ledger, self._has_room, self._dispatch, self._stop = ledger, has_room, dispatch, stop
        self._fault: RedisError | RedisAway | None = None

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
                        return self._dequeue()
                    except DequeueTimeout:
                        continue
        except (RedisError, RedisAway) as error:
            self._fault = error
        return None

    def _dequeue(self) -> tuple[Job, rq.Queue] | None:
        queue = self.queues[0]
        seconds: Any = 1  # RQ's annotation is int, but it passes the number on to Redis, which takes fractions.
        if len(self.queues) > 1:
            queue, seconds = self._ledger.longest_waiting(self.queues) or queue, _POLL_SECONDS
        return rq.Queue.dequeue_any([queue], seconds, self.connection, serializer=self.serializer)

    def heartbeat(self, timeout: int | None = None, pipeline: Any = None) -> None:
        """RQ beats around every job, at three round trips each. `_stay_registered` is enough."""

    def _stay_registered(self) -> None:
        """Keeps this worker, and no dead one, in `rq info`."""
        if not self.last_heartbeat or (rq.utils.now() - self.last_heartbeat).total_seconds() > _RQ_WORKER_TTL / 2:
            super().heartbeat(_RQ_WORKER_TTL)
            for queue in self.queues:
                clean_worker_registry(queue)

    def execute_job(self, job: Job, queue: rq.Queue) -> None:
        """Only the id is used: nothing that lies in Redis chooses the code that runs."""
        self._dispatch(job.id, queue)
