"""What the routes do, apart from HTTP. Whatever blocks runs on a thread, so the event loop never does."""

import asyncio
import secrets
import threading
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, nullcontext, suppress
from pathlib import Path

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from structlog.contextvars import bind_contextvars, get_contextvars

from hdanet import images
from hdanet.errors import HDANetError, InvalidOption
from hdanet.images.formats import FORMATS, media_type
from hdanet.models import SHIPPED, ModelSpec, find_model
from hdanet.settings import Limits
from hdanet_jobs.errors import FileLost, IntakePaused, RedisAway, StoreAway, Unavailable
from hdanet_jobs.fleet import Fleet
from hdanet_jobs.janitor import Janitor, repeat
from hdanet_jobs.keys import REFRESH_SECONDS, Key, Keys
from hdanet_jobs.ledger import Ledger, Submission, Terms
from hdanet_jobs.outbox import Outbox
from hdanet_jobs.record import Order, Record, StoredPreview, upload_file
from hdanet_jobs.store import open_store
from hdanet_service.access import Auth
from hdanet_service.download import send_result
from hdanet_service.problems import Refusal
from hdanet_service.settings import GatewaySettings
from hdanet_service.upload import Upload
from hdanet_service.waiting import JobEvents, hang_up
from hdanet_service.webhooks import Courier


class Gateway:
    def __init__(self, settings: GatewaySettings, limits: Limits, exposed: bool) -> None:
        self.settings, self._limits = settings, limits
        self.ledger, self.store = Ledger(settings), open_store(settings)
        self.auth, self.events = Auth(settings, Keys(self.ledger.steps), exposed), JobEvents(self.ledger)
        self._janitor = Janitor(settings, self.ledger, self.store)
        # Some formats' headers can only be read with the whole file in memory.
        self._large_probes = threading.Semaphore(2)
        self._store_checked = (float("-inf"), "")

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(64))
        with ExitStack() as stack:
            stack.callback((stop := threading.Event()).set)
            with suppress(Unavailable):
                self.auth.refresh()
                self.ledger.adopt()
            repeat(self.auth.refresh, REFRESH_SECONDS, stop)
            self.events.start(stop)
            self._janitor.start(stop)
            if self.settings.webhook_hosts:
                stack.callback(asyncio.create_task(Courier(self.settings, Outbox(self.ledger.steps)).run()).cancel)
            yield

    async def submit(self, request: Request, key: Key, wait_seconds: float, accepted: list[str]) -> Record:
        """Receives an image and queues its job. Gives the job when it has ended, or as it stands after the wait."""
        job_id, idempotency_key = secrets.token_hex(16), request.headers.get("idempotency-key")
        upload = Upload(request, self._limits.max_upload_mb * 1e6, bool(idempotency_key), self.settings)
        file, terms = await asyncio.to_thread(self._check_room, job_id, key, idempotency_key)
        scratch = self.store.scratch / Path(file).name

        def enqueue() -> Record:
            upload.flush()
            spec = self._find_model(upload.options.model)
            order = self._order(upload, spec, accepted)
            self.store.put(file, scratch)
            self.store.discard_scratch(scratch.name)
            submission = Submission(job_id, key, file, order, idempotency_key, upload.fingerprint, upload.receiver)
            return self._submit(submission, spec, terms)

        with self.events.watch(job_id) as ended:
            try:
                await upload.receive(scratch)
                record = await asyncio.to_thread(enqueue)
            except Exception:
                await asyncio.to_thread(self.store.discard_scratch, scratch.name)
                raise
            bind_contextvars(job_id=record.id)
            if record.id != job_id:
                return await self.get(request, record.id, key.owner, wait_seconds)
            try:
                return await self._wait(request, record, ended, wait_seconds)
            except ClientDisconnect:
                if not (idempotency_key or upload.webhook):  # Nobody has learnt the job's id, or ever can.
                    with suppress(RedisAway):
                        await asyncio.to_thread(self.delete, job_id, key.owner)
                raise

    def _check_room(self, job_id: str, key: Key, idempotency_key: str | None) -> tuple[str, Terms]:
        """Gives the upload's name in the store."""
        settings, free = self.settings, self.store.check_disk()
        terms = Terms(
            max_queued=settings.max_queued,
            max_stored_bytes=settings.max_stored_mb * 1e6,
            retention_seconds=settings.retention_hours * 3600,
            keys=len(self.auth.users),
            free_bytes=free if self.store.on_disk else None,
        )
        return upload_file(self.ledger.check_room(key, idempotency_key, terms), job_id), terms

    def _submit(self, submission: Submission, spec: ModelSpec, terms: Terms) -> Record:
        try:
            record = self.ledger.submit(submission, spec, terms)
        except HDANetError as error:
            # A Redis that went away may have taken the job, so the file stays. If it has not, the sweep finds it.
            if not isinstance(error, RedisAway):
                self._janitor.discard([submission.upload])
            raise
        if record.id != submission.job_id:
            self._janitor.discard([submission.upload])
        return record

    def _find_model(self, name: str) -> ModelSpec:
        """Every worker has the shipped models, so their jobs can wait for one to come."""
        if spec := SHIPPED.get("restore" if name == "auto" else name):
            return spec
        fleet = self.ledger.fleet()
        try:
            return find_model(name, [*SHIPPED.values(), *fleet.models])
        except InvalidOption as error:
            if fleet.ready_workers:
                raise
            raise Refusal("no_worker", f"No worker is ready, and until one is, {error}") from None

    def _order(self, upload: Upload, spec: ModelSpec, accepted: list[str]) -> Order:
        with self._large_probes if upload.size > 4e6 else nullcontext():
            header = images.probe(upload.path)
        options = upload.options
        plan = images.plan(header, options, self._limits, spec)
        if options.output_format == "auto" and not {plan.media_type, "image/*", "*/*"} & set(accepted):
            formats = {media_type(name): name for name in FORMATS}
            if named := next((formats[wanted] for wanted in accepted if wanted in formats), None):
                options = options.model_copy(update={"output_format": named})
                plan = images.plan(header, options, self._limits, spec)
        return Order(
            request_id=get_contextvars()["request_id"],
            options=upload.options.as_given(),
            plan=plan.with_previews() if upload.previews else plan,
            store=self.store.place,
            download_name=images.download_name(upload.name, plan),
            webhook=upload.webhook,
        )

    async def get(self, request: Request, job_id: str, owner: str, wait_seconds: float) -> Record:
        with self.events.watch(job_id) as ended:
            record = await asyncio.to_thread(self.ledger.get, job_id, owner)
            return await self._wait(request, record, ended, wait_seconds)

    async def _wait(self, request: Request, record: Record, ended: asyncio.Event, seconds: float) -> Record:
        if record.ended or not seconds:
            return record
        deadline = time.monotonic() + seconds
        gone = asyncio.create_task(hang_up(request.receive))
        gone.add_done_callback(lambda _: ended.set())
        try:
            while not (record.ended or self.events.closing) and (left := deadline - time.monotonic()) > 0:
                with suppress(TimeoutError):
                    async with asyncio.timeout(left):
                        await ended.wait()
                if gone.done():
                    raise ClientDisconnect
                ended.clear()
                with suppress(RedisAway):  # The job is safe, and waiters are woken when Redis is back.
                    record = await asyncio.to_thread(self.ledger.get, record.id, record.owner)
        finally:
            gone.cancel()
        return record

    async def send_result(
        self, request: Request, record: Record, headers: dict[str, str], preview: StoredPreview | None = None
    ) -> Response:
        try:
            return await send_result(request, record, self.store, headers, preview)
        except FileLost:
            await asyncio.to_thread(self.ledger.get, record.id, record.owner)  # It may have been deleted meanwhile.
            raise

    def cancel(self, job_id: str, owner: str) -> Record:
        record = self.ledger.cancel(job_id, owner)
        self._janitor.discard([record.upload])
        return record

    def delete(self, job_id: str, owner: str) -> None:
        try:
            files = self.ledger.delete(job_id, owner)
        except RedisAway:
            files = self._delete_on_full_disk(self.ledger.get(job_id, owner))
        self._janitor.discard(files)

    def _delete_on_full_disk(self, record: Record) -> list[str]:
        """Redis then answers, but takes no write. So the files go first, which makes room. It tries each second."""
        self.store.delete([record.upload, *([record.result.file] if record.result else [])])
        for _ in range(10):
            time.sleep(0.3)
            with suppress(RedisAway):
                return self.ledger.delete(record.id, record.owner)
        return self.ledger.delete(record.id, record.owner)

    def check_ready(self) -> Fleet:
        """Raises with every reason why a new job would not run now."""
        reasons: dict[str, str] = {}
        fleet = None
        try:
            self.ledger.check()
            fleet = self.ledger.fleet()
        except RedisAway as error:
            reasons[error.code] = str(error)
        if trouble := self._store_trouble():
            reasons[StoreAway.code] = trouble
        if fleet and not fleet.ready_workers:
            workers = fleet.workers
            reasons["no_worker"] = f"No worker can work: {workers[0].trouble}" if workers else "No worker is ready."
        if fleet and fleet.paused:
            reasons[IntakePaused.code] = str(IntakePaused())
        if reasons or not fleet:
            raise Refusal(next(iter(reasons)), " ".join(reasons.values()))
        return fleet

    def _store_trouble(self) -> str:
        """Anyone may ask, and on S3 each check is a paid request, so an answer stands for a second."""
        if time.monotonic() - self._store_checked[0] > 1:
            try:
                self.store.check()
                self._store_checked = (time.monotonic(), "")
            except StoreAway as error:
                self._store_checked = (time.monotonic(), str(error))
        return self._store_checked[1]
