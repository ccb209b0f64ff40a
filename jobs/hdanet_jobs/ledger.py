"""The jobs' records and their RQ queues. Each method is one round trip to Redis, and one step of `ledger.lua`."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from importlib.resources import files
from itertools import chain
from typing import Any, Literal, NamedTuple

import redis
import rq
from redis.backoff import NoBackoff
from redis.retry import Retry
from rq.serializers import JSONSerializer

from hdanet.api import Failure
from hdanet.budget import SIZE_CLASSES, SizeClass
from hdanet.errors import ConfigurationError
from hdanet.models import SHIPPED, Choice, ModelSpec
from hdanet_jobs.errors import KeyReused, NoSuchJob, QueueFull, RedisAway, StoreFull
from hdanet_jobs.fleet import Counts, Fleet, WorkerReport, scale_label
from hdanet_jobs.record import FORMAT_VERSION, TRIES, Order, Record, Result, upload_file
from hdanet_jobs.settings import ServiceSettings

ENDED_CHANNEL = "hdanet:ended"
UNSERVED_SECONDS = 600
"""How long a job waits for its model while workers are ready and none of them has it."""
RetryReason = Literal["crash", "drain", "store"]


@dataclass(frozen=True)
class Bounds:
    max_queued: int
    max_stored_bytes: float


class Progress(NamedTuple):
    job_id: str
    done: float
    choice: Choice | None


def model_key(spec: ModelSpec) -> str:
    """Empty for a shipped model. A plan holds for any file with the same id and scales."""
    return "" if spec.id in SHIPPED else sha256(ascii((spec.id.lower(), spec.scales)).encode()).hexdigest()[:16]


@contextmanager
def redis_errors() -> Iterator[None]:
    """redis-py's messages hold addresses and paths, so they stay in the cause, which is only logged."""
    try:
        yield
    except redis.AuthenticationError as error:
        raise RedisAway("Redis refuses the service's credentials.") from error
    except redis.ResponseError as error:
        raise RedisAway("Redis refuses to write: its disk or memory is full, or it is older than 6.2.") from error
    except redis.RedisError as error:
        raise RedisAway("Redis does not answer.") from error


def connect(settings: ServiceSettings) -> redis.Redis:
    if not settings.redis_url:
        raise ConfigurationError("HDANET_REDIS_URL is not set. Set it, or use `hdanet serve`, which runs a Redis.")
    # One try more replaces a connection that a restart broke. The default ten would hold a request for seconds.
    retry = Retry(NoBackoff(), 1, (redis.ConnectionError,))
    return redis.Redis.from_url(settings.redis_url.get_secret_value(), protocol=2, retry=retry, max_connections=1000)


def _text(reply: Any) -> Any:
    if isinstance(reply, list):
        return [_text(item) for item in reply]
    return reply.decode() if isinstance(reply, bytes) else reply


class Ledger:
    """Thread-safe. Every method raises `RedisAway`, and may then be called again with the same arguments."""

    def __init__(self, settings: ServiceSettings) -> None:
        self.redis = connect(settings)  # RQ needs replies as bytes.
        self._lease = settings.lease_seconds
        self._script = self.redis.register_script(files(__package__).joinpath("ledger.lua").read_bytes())

    def queue(self, size_class: SizeClass, spec: ModelSpec | None = None) -> rq.Queue:
        """Every worker has the shipped models. Any other has queues of its own, for the workers that have it."""
        name = "-".join(filter(None, ["hdanet", size_class, model_key(spec) if spec else None]))
        return rq.Queue(name, self.redis, serializer=JSONSerializer)

    def _step(self, step: str, /, *extra: Any, **arguments: Any) -> Any:
        given = {name: value for name, value in arguments.items() if value is not None}
        with redis_errors():
            return _text(self._script(args=[step, json.dumps(given), *extra]))

    def _owned(self, step: str, job_id: str, owner: str) -> list[str]:
        """Another key's job is answered exactly like one that does not exist."""
        reply: list[str] | None = self._step(step, id=job_id, owner=owner)
        if not reply:
            raise NoSuchJob("There is no such job. It may have expired or been deleted.")
        return reply

    def _bounded(self, step: str, bounds: Bounds, /, *extra: Any, **arguments: Any) -> Any:
        verdict, value = self._step(
            step, *extra, max_queued=bounds.max_queued, max_stored=bounds.max_stored_bytes, **arguments
        )
        if verdict == "queue_full":
            raise QueueFull(f"The queue is full: {value} jobs are waiting, and the limit is {bounds.max_queued}.")
        if verdict == "store_full":
            raise StoreFull(
                f"Uploads and results would take {value / 1e6:g} MB, and the limit is "
                f"{bounds.max_stored_bytes / 1e6:g} MB. Delete finished jobs, or wait until they expire."
            )
        if verdict == "key_reused":
            raise KeyReused("This Idempotency-Key was already used with another image or other options.")
        return value

    # Gateways

    def check(self) -> None:
        self._step("check")

    def check_room(self, owner: str, idempotency_key: str | None, bounds: Bounds) -> None:
        """Refuses early what `submit` would refuse after the upload."""
        self._bounded("room", bounds, idempotency_key=_redis_key(owner, idempotency_key))

    def submit(
        self,
        job_id: str,
        owner: str,
        order: Order,
        spec: ModelSpec,
        bounds: Bounds,
        retention_seconds: float,
        idempotency_key: str | None = None,
        fingerprint: str = "",
    ) -> Record:
        """Gives the new job, or the earlier one that has this idempotency key."""
        queue = self.queue(order.plan.size_class, spec)
        rq_job = queue.create_job("hdanet_worker.job.run", job_id=job_id, timeout=-1)
        job = {
            "version": str(FORMAT_VERSION),
            "id": job_id,
            "owner": owner,
            "order": order.model_dump_json(),
            "scale": scale_label(order.plan),
            "upload": upload_file(job_id),
            "retention": str(retention_seconds),
            "tries": str(TRIES),
            "queue": queue.key,
            "rq_job_key": _text(rq_job.key),
        }
        if key := _redis_key(owner, idempotency_key):
            job |= {"idempotency_key": key, "fingerprint": fingerprint}
        route = {"model": spec.id, "key": model_key(spec), "intermediate": queue.intermediate_queue_key}
        reply = self._bounded(
            "submit",
            bounds,
            *chain.from_iterable(rq_job.to_dict().items()),
            job=job,
            bytes=str(order.upload_bytes),
            queues=queue.redis_queues_keys,
            route=json.dumps(route) if route["key"] else None,
        )
        return Record.from_hash(reply)

    def get(self, job_id: str, owner: str) -> Record:
        return Record.from_hash(self._owned("get", job_id, owner))

    def cancel(self, job_id: str, owner: str) -> Record:
        """A job that has ended stays as it is."""
        return Record.from_hash(self._owned("cancel", job_id, owner))

    def delete(self, job_id: str, owner: str) -> list[str]:
        """Cancels the job and removes its record. Gives its files, which are now due for deletion."""
        return self._owned("delete", job_id, owner)

    def fleet(self) -> Fleet:
        counts, workers, depth, oldest, stored = self._step("fleet")
        return Fleet(
            counts=Counts(zip(counts[::2], map(float, counts[1::2]), strict=True)),
            workers=[WorkerReport.model_validate_json(report) for report in workers],
            queue_depth=depth,
            oldest_seconds=max(0, float(oldest)),
            stored_bytes=int(stored),
        )

    # Workers. `attempt` is a random name for one try: once the job is canceled or given to another worker,
    # whatever comes under that name is ignored.

    def longest_waiting(self, queues: Iterable[rq.Queue]) -> rq.Queue | None:
        """The queue whose next job is the oldest. None if they are all empty."""
        by_key = {queue.key: queue for queue in queues}
        return by_key.get(self._step("longest_waiting", queues=list(by_key), version=FORMAT_VERSION))

    def claim(self, job_id: str, attempt: str, queue: rq.Queue) -> Record | None:
        """Puts a job that RQ has handed out under a lease. None if it has ended or another worker holds it.

        One that a newer release wrote goes to the back of its queue, and `IncompatibleJob` is raised.
        """
        where = {"intermediate": queue.intermediate_queue_key, "version": FORMAT_VERSION}
        reply = self._step("claim", id=job_id, attempt=attempt, lease=self._lease, **where)
        return Record.from_hash(reply) if reply else None

    def start(self, job_id: str, attempt: str) -> float | None:
        """Gives the seconds that the job has waited, or None if it is no longer this attempt's."""
        waited = self._step("start", id=job_id, attempt=attempt)
        return None if waited is None else float(waited)

    def succeed(self, job_id: str, attempt: str, result: Result, choice: Choice, counts: Counts) -> bool:
        """False if the result came too late, and is to be thrown away."""
        stored = {"result": result.model_dump_json(), "file": result.file, "bytes": str(result.bytes)}
        stored["choice"] = choice.model_dump_json()
        return bool(self._step("succeed", id=job_id, attempt=attempt, counts=counts, **stored))

    def fail(self, job_id: str, attempt: str, failure: Failure) -> bool:
        return bool(self._step("fail", id=job_id, attempt=attempt, **failure.model_dump()))

    def release(self, job_id: str, attempt: str, reason: RetryReason, detail: str = "", patience: float = 0) -> None:
        """Puts the job back at the head of its queue. One that the store has been failing for `patience` seconds
        fails with `detail` instead."""
        self._step("release", id=job_id, attempt=attempt, reason=reason, detail=detail, patience=patience)

    def report(
        self, name: str, worker: WorkerReport | None, attempts: Mapping[str, Progress], counts: Counts
    ) -> list[str]:
        """Renews the leases of `attempts`, and gives those that are no longer wanted.
        Without `worker`, this one does not count as part of the fleet."""
        work = {
            attempt: {"id": job_id, "progress": f"{done:.4f}"}
            | ({"choice": choice.model_dump_json()} if choice else {})
            for attempt, (job_id, done, choice) in attempts.items()
        }
        state = worker and worker.model_dump() | {"keys": {model_key(spec): True for spec in worker.models}}
        return list(self._step("report", name=name, worker=state, attempts=work, counts=counts, lease=self._lease))

    # Janitors

    def unsafe_settings(self) -> list[str]:
        """Those of Redis by which it may forget jobs. INFO answers where a hosted Redis forbids CONFIG."""
        with redis_errors():
            info: Any = self.redis.info()
        unsafe = []
        if info.get("aof_enabled") == 0:
            unsafe.append("appendonly no")
        if info.get("maxmemory") and (policy := info.get("maxmemory_policy")) != "noeviction":
            unsafe.append(f"maxmemory-policy {policy}")
        return unsafe

    def reap(self) -> list[str]:
        """Takes back the jobs of dead workers, and fails those whose model no worker has any longer."""
        intermediates = [self.queue(size_class).intermediate_queue_key for size_class in SIZE_CLASSES]
        return list(self._step("reap", intermediates=intermediates, patience=UNSERVED_SECONDS))

    def due(self) -> list[str]:
        """Files that should be deleted now."""
        return list(self._step("due"))

    def forget(self, deleted: list[str]) -> None:
        self._step("forget", files=deleted)

    def orphans(self, job_of_file: Mapping[str, str]) -> list[str]:
        """Those files that no record names and no open job may yet claim."""
        return list(self._step("orphans", files=job_of_file))


def _redis_key(owner: str, idempotency_key: str | None) -> str | None:
    """Where an idempotency key is stored. The name is part of the stored format."""
    return f"hdanet:once:{owner}:{sha256(idempotency_key.encode()).hexdigest()}" if idempotency_key else None
