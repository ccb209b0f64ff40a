"""The one adapter to RQ. With `lua/queues.lua`, it holds all that knows RQ's insides.

RQ queues the jobs, hands them out, and shows queues and workers in `rq info`. Its work loop is not used: its recovery
takes minutes, counts every interruption as a try, and cannot change a job's record and the counters in the same step.
The ledger's leases do that. A worker takes only a job's id, so nothing that lies in Redis chooses the code that runs.
"""

import time
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple, NoReturn, Self

import redis
import rq
from rq.exceptions import DequeueTimeout
from rq.serializers import JSONSerializer
from rq.worker_registration import clean_worker_registry

from hdanet_jobs.steps import redis_errors

_REGISTRATION_SECONDS = 20


def needs_hdanet_worker() -> NoReturn:
    """The function that each RQ job names. Only a plain `rq worker` calls it."""
    raise RuntimeError("HDANet's jobs are run by `hdanet worker`, not by `rq worker`.")


class Entry(NamedTuple):
    """What `rq.enqueue`, in Lua, writes for one job."""

    key: str
    fields: list[Any]
    """Names and values in turn."""


class Queue:
    REGISTRY = rq.Queue.redis_queues_keys

    def __init__(self, name: str, connection: redis.Redis) -> None:
        self.rq = rq.Queue(name, connection, serializer=JSONSerializer)
        self.key: str = self.rq.key

    def entry(self, job_id: str) -> Entry:
        job = self.rq.create_job(f"{__name__}.{needs_hdanet_worker.__name__}", job_id=job_id, timeout=-1)
        return Entry(job.key if isinstance(job.key, str) else job.key.decode(), [*chain(*job.to_dict().items())])

    def take(self, seconds: float) -> str | None:
        """The next job's id, after waiting for one. RQ keeps it in its intermediate list until it is claimed."""
        timeout: Any = seconds  # RQ's annotation is int, but it passes the number on to Redis, which takes fractions.
        with redis_errors():
            try:
                taken = rq.Queue.dequeue_any([self.rq], timeout, self.rq.connection, serializer=JSONSerializer)
            except DequeueTimeout:
                return None
        return taken[0].id if taken else None


class Registration:
    """Keeps a listener, and no dead one, in `rq info`."""

    def __init__(self, queues: Sequence[Queue]) -> None:
        self._queues = [queue.rq for queue in queues]
        self._renewed = float("-inf")

    def __enter__(self) -> Self:
        with redis_errors():
            connection = self._queues[0].connection
            self._worker = rq.SimpleWorker(self._queues, connection=connection, serializer=JSONSerializer)
            self._worker.register_birth()  # type: ignore[no-untyped-call]
            self._worker.set_state("started")
        return self

    def renew(self) -> None:
        if time.monotonic() - self._renewed > _REGISTRATION_SECONDS / 2:
            with redis_errors():
                self._worker.heartbeat(_REGISTRATION_SECONDS)
                for queue in self._queues:
                    clean_worker_registry(queue)
            self._renewed = time.monotonic()

    def __exit__(self, *_: object) -> None:
        with redis_errors():
            self._worker.register_death()  # type: ignore[no-untyped-call]
