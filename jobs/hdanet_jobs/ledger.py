"""The jobs' records and their queues. Each method is one step of the script in `lua/`."""

import json
import math
import secrets
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from hashlib import sha256
from typing import Any, Literal, NamedTuple

import redis

from hdanet.api import Failure, Status
from hdanet.budget import SIZE_CLASSES, SizeClass
from hdanet.models import SHIPPED, Choice, ModelSpec
from hdanet_jobs.errors import (
    IncompatibleJob,
    IntakePaused,
    KeyReused,
    KeyRevoked,
    NoSuchJob,
    QueueFull,
    StoreFull,
)
from hdanet_jobs.fleet import Counts, Fleet, WorkerReport, scale_label
from hdanet_jobs.keys import Key
from hdanet_jobs.queues import Queue
from hdanet_jobs.record import FORMAT_VERSION, TRIES, Order, Record, Result
from hdanet_jobs.settings import ServiceSettings
from hdanet_jobs.steps import Steps, redis_errors

ENDED_CHANNEL = "hdanet:ended"
EVERYONE = "*"
"""In place of an owner: any job."""
UNSERVED_SECONDS = 600
"""How long a job waits for its model while workers are ready and none of them has it."""
RetryReason = Literal["crash", "drain", "store"]


@dataclass(frozen=True)
class Terms:
    """On which a gateway accepts a job."""

    max_queued: int
    max_stored_bytes: float
    retention_seconds: float
    keys: int
    """Among how many the queue and the store are shared."""
    free_bytes: float | None
    """What the store's disk can still take, if it has one."""


class Submission(NamedTuple):
    job_id: str
    key: Key
    upload: str
    order: Order
    idempotency_key: str | None = None
    fingerprint: str = ""
    receiver: str | None = None
    """The host and port of its webhook."""


class Progress(NamedTuple):
    job_id: str
    done: float
    choice: Choice | None


def model_key(spec: ModelSpec) -> str:
    """Empty for a shipped model. A plan holds for any file with the same id and scales."""
    return "" if spec.id in SHIPPED else sha256(ascii((spec.id.lower(), spec.scales)).encode()).hexdigest()[:16]


def _refuse(verdict: str, amounts: Sequence[Any], terms: Terms) -> None:
    advice, others = "Delete finished jobs, or wait until they expire.", "The rest is kept for other keys."
    match verdict:
        case "queue_full":
            raise QueueFull(f"The queue is full: {amounts[0]} jobs are waiting, and the limit is {terms.max_queued}.")
        case "queue_share":
            raise QueueFull(
                f"The queue is full for this key: {amounts[1]} of the {amounts[0]} waiting jobs are its own, and the "
                f"limit is {terms.max_queued}. {others}"
            )
        case "store_full":
            raise StoreFull(
                f"Uploads and results would take {amounts[0] / 1e6:g} MB, and the limit is "
                f"{terms.max_stored_bytes / 1e6:g} MB. {advice}"
            )
        case "store_share":
            total, own, limit = (amount / 1e6 for amount in amounts)
            raise StoreFull(
                f"The store is full for this key: uploads and results would take {total:g} MB, {own:g} MB of them its "
                f"own, and there is room for {limit:g} MB. {others} {advice}"
            )
        case "paused":
            raise IntakePaused
        case "revoked":
            raise KeyRevoked("The API key has been revoked.")
        case "key_reused":
            raise KeyReused("This Idempotency-Key was already used with another image or other options.")


class Ledger:
    """Thread-safe. Every method raises `RedisAway`, and may then be called again with the same arguments."""

    def __init__(self, settings: ServiceSettings) -> None:
        self.steps = self._step = Steps(settings)
        self._lease = settings.lease_seconds
        self._queue_named = cache(partial(Queue, connection=self.steps.redis))

    def queue(self, size_class: SizeClass, spec: ModelSpec | None = None) -> Queue:
        """Every worker has the shipped models. Any other has queues of its own, for the workers that have it."""
        name = "-".join(filter(None, ["hdanet", size_class, model_key(spec) if spec else None]))
        return self._queue_named(name)

    def _owned(self, step: str, job_id: str, owner: str) -> list[str]:
        """Another key's job is answered exactly like one that does not exist."""
        reply: list[str] | None = self._step(step, id=job_id, owner=owner)
        if not reply:
            raise NoSuchJob
        return reply

    def _on_terms(self, step: str, key: Key, terms: Terms, /, *extra: Any, **arguments: Any) -> Any:
        bounds = {"max_queued": terms.max_queued, "max_stored": terms.max_stored_bytes, "free": terms.free_bytes}
        verdict, *values = self._step(step, *extra, owner=key.owner, keys=terms.keys, **bounds, **arguments)
        _refuse(verdict, values, terms)
        return values[0]

    # Gateways

    def check(self) -> None:
        self._step("check")

    def check_room(self, key: Key, idempotency_key: str | None, terms: Terms) -> str:
        """Refuses early what `submit` would refuse after the upload. Gives the ledger's id, for the files' names."""
        state = {"new_id": secrets.token_hex(6), "retention": terms.retention_seconds}
        return str(self._on_terms("room", key, terms, idempotency_key=_redis_key(key, idempotency_key), **state))

    def submit(self, submission: Submission, spec: ModelSpec, terms: Terms) -> Record:
        """Gives the new job, or the earlier one that has this idempotency key."""
        job_id, key, upload, order, idempotency_key, fingerprint, receiver = submission
        queue = self.queue(order.plan.size_class, spec)
        entry = queue.entry(job_id)
        job = {
            "version": str(FORMAT_VERSION),
            "id": job_id,
            "owner": key.owner,
            "key_name": key.name,
            "share": secrets.token_hex(16),
            "order": order.model_dump_json(),
            "scale": scale_label(order.plan),
            "cost": str(math.ceil(order.plan.cost)),
            "upload": upload,
            "receiver": receiver,
            "retention": str(terms.retention_seconds),
            "tries": str(TRIES),
            "queue": queue.key,
            # These two keep their names of format 1.
            "ticket": entry.key,
            "once": _redis_key(key, idempotency_key),
            "fingerprint": fingerprint,
        }
        reply = self._on_terms(
            "submit",
            key,
            terms,
            *entry.fields,
            job={name: value for name, value in job.items() if value},
            bytes=str(order.upload_bytes),
            expected_bytes=str(order.expected_bytes),
            rq_queues=Queue.REGISTRY,
            route=json.dumps({"model": spec.id, "key": model_key(spec)}) if model_key(spec) else None,
        )
        return Record.from_hash(reply)

    def get(self, job_id: str, owner: str) -> Record:
        return Record.from_hash(self._owned("get", job_id, owner))

    def page(
        self, owner: str, statuses: Sequence[Status], limit: int, before: str | None
    ) -> tuple[list[Record], str | None]:
        """Newest first, less those that a newer release wrote. If there are more, the `before` that gives them."""
        last, found = self._step("list", owner=owner, statuses=statuses or None, limit=limit, before=before)
        records = []
        for flat in found:
            with suppress(IncompatibleJob):
                records.append(Record.from_hash(flat))
        return records, last

    def cancel(self, job_id: str, owner: str) -> Record:
        """A job that has ended stays as it is."""
        return Record.from_hash(self._owned("cancel", job_id, owner))

    def delete(self, job_id: str, owner: str) -> list[str]:
        """Cancels the job and removes its record. Gives its files, which are now due for deletion."""
        return self._owned("delete", job_id, owner)

    def fleet(self) -> Fleet:
        counts, workers, depth, oldest, stored, paused = self._step("fleet")
        return Fleet(
            counts=Counts(zip(counts[::2], map(float, counts[1::2]), strict=True)),
            workers=[WorkerReport.model_validate_json(report) for report in workers],
            queue_depth=depth,
            oldest_seconds=max(0, float(oldest)),
            stored_bytes=int(stored),
            paused=bool(paused),
        )

    def holdings(self, keys: Sequence[Key]) -> list[tuple[int, int]]:
        """Each key's queued jobs, and the bytes that it has or is expected to have in the store."""
        return [(queued, held) for queued, held in self._step("holdings", owners=[key.owner for key in keys])]

    # Operators

    def set_paused(self, paused: bool) -> None:
        self._step("set_paused", paused=paused)

    def open_jobs(self) -> int:
        return int(self._step("open_jobs"))

    # Workers. `attempt` is a random name for one try: once the job is canceled or given to another worker,
    # whatever comes under that name is ignored.

    def next_queue(self, queues: Iterable[Queue]) -> Queue | None:
        """The one whose first job has the earliest turn. None if they are all empty."""
        by_key = {queue.key: queue for queue in queues}
        return by_key.get(self._step("next_queue", queues=list(by_key), version=FORMAT_VERSION))

    def claim(self, job_id: str, attempt: str, queue: Queue) -> Record | None:
        """Puts a job that RQ has handed out under a lease. None if it has ended or another worker holds it.

        One that a newer release wrote goes to the back of its queue, and `IncompatibleJob` is raised.
        """
        where = {"queue": queue.key, "version": FORMAT_VERSION}
        reply = self._step("claim", id=job_id, attempt=attempt, lease=self._lease, **where)
        return Record.from_hash(reply) if reply else None

    def start(self, job_id: str, attempt: str) -> float | None:
        """Gives the seconds that the job has waited, or None if it is no longer this attempt's."""
        waited = self._step("start", id=job_id, attempt=attempt)
        return None if waited is None else float(waited)

    def succeed(self, job_id: str, attempt: str, result: Result, choice: Choice, counts: Counts) -> bool:
        """False if the result came too late, and is to be thrown away."""
        stored = {"result": result.model_dump_json(), "file": result.file, "bytes": str(result.file_bytes)}
        stored["choice"] = choice.model_dump_json()
        return bool(self._step("succeed", id=job_id, attempt=attempt, counts=counts, **stored))

    def fail(self, job_id: str, attempt: str, failure: Failure) -> bool:
        return bool(self._step("fail", id=job_id, attempt=attempt, **failure.model_dump()))

    def release(self, job_id: str, attempt: str, reason: RetryReason) -> None:
        """Puts the job back at the head of its key's line."""
        self._step("release", id=job_id, attempt=attempt, reason=reason)

    def set_aside(self, job_id: str, attempt: str, detail: str, patience: float, disk_bytes: int) -> None:
        """For a while, since the store has failed it. If that has gone on for `patience` seconds, the job fails."""
        self._step(
            "set_aside", id=job_id, attempt=attempt, detail=detail, patience=patience, disk_bytes=str(disk_bytes)
        )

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
        state = worker and json.dumps(worker.model_dump() | {"keys": {model_key(spec): True for spec in worker.models}})
        return list(self._step("report", name=name, worker=state, attempts=work, counts=counts, lease=self._lease))

    # Janitors

    def unsafe_settings(self) -> list[str]:
        """Those of Redis by which it may forget jobs. INFO answers where a hosted Redis forbids CONFIG."""
        with redis_errors():
            info: Any = self.steps.redis.info()
        unsafe = []
        if info.get("aof_enabled") == 0:
            unsafe.append("appendonly no")
        if info.get("maxmemory") and (policy := info.get("maxmemory_policy")) != "noeviction":
            unsafe.append(f"maxmemory-policy {policy}")
        return unsafe

    def reap(self) -> list[str]:
        """Takes back the jobs of dead workers, and fails those whose model no worker has any longer."""
        queues = [self.queue(size_class).key for size_class in SIZE_CLASSES]
        return list(self._step("reap", queues=queues, patience=UNSERVED_SECONDS, lease=self._lease))

    def tend(self) -> None:
        """Puts back the jobs that have been aside for long enough, and forgets those that have expired."""
        self._step("tend")

    def adopt(self) -> None:
        """Enters the jobs of earlier releases in the lists of their keys. After the first time it does nothing."""
        cursor, secret = "0", secrets.token_hex(16)
        while (cursor := self._step("adopt", cursor=cursor, secret=secret)) != "0":
            pass

    def identity(self) -> tuple[str | None, float]:
        """The ledger's id, if it has had an upload, and the longest retention that a gateway has given a job."""
        name, retention = self._step("identity")
        return name, float(retention or 0)

    def rewrite_journal(self, interval_seconds: float) -> None:
        """Redis's append-only file holds all that was ever written, file names included, until it is rewritten."""
        if self._step("begin_rewrite", seconds=math.ceil(interval_seconds)):
            with redis_errors(), suppress(redis.ResponseError):  # A hosted Redis may forbid it.
                if self.steps.redis.info("persistence").get("aof_enabled"):
                    self.steps.redis.bgrewriteaof()

    def due(self) -> list[str]:
        """Files that should be deleted now."""
        return list(self._step("due"))

    def forget(self, deleted: list[str]) -> None:
        self._step("forget", files=deleted)

    def orphans(self, job_of_file: Mapping[str, str]) -> list[str]:
        """Those files that no record names and no open job may yet claim."""
        return list(self._step("orphans", files=job_of_file))


def _redis_key(key: Key, idempotency_key: str | None) -> str | None:
    """Where an idempotency key is stored. The name is part of the stored format."""
    return f"hdanet:once:{key.owner}:{sha256(idempotency_key.encode()).hexdigest()}" if idempotency_key else None
