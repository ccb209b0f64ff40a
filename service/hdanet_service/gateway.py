"""What the routes do, apart from HTTP. Whatever blocks runs on a thread, so the event loop never does."""

import asyncio
import secrets
import threading
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, nullcontext, suppress

from starlette.requests import ClientDisconnect, Request
from structlog.contextvars import bind_contextvars, get_contextvars

from hdanet import images
from hdanet.errors import InvalidOption
from hdanet.images.formats import FORMATS, media_type
from hdanet.models import SHIPPED, ModelSpec, find_model
from hdanet.settings import Limits
from hdanet_jobs.errors import KeyReused, QueueFull, RedisAway, StoreAway
from hdanet_jobs.fleet import Fleet
from hdanet_jobs.janitor import Janitor
from hdanet_jobs.ledger import Bounds, Ledger
from hdanet_jobs.record import Order, Record, upload_file
from hdanet_jobs.store import open_store
from hdanet_service.access import Auth
from hdanet_service.problems import Refusal
from hdanet_service.settings import GatewaySettings
from hdanet_service.upload import Upload
from hdanet_service.waiting import JobEvents


class Gateway:
    def __init__(self, settings: GatewaySettings, limits: Limits) -> None:
        self.settings, self._limits = settings, limits
        self.ledger, self.store = Ledger(settings), open_store(settings)
        self.auth, self.events = Auth(settings), JobEvents(self.ledger)
        self._janitor = Janitor(settings, self.ledger, self.store)
        self._bounds = Bounds(settings.max_queued, settings.max_stored_mb * 1e6)
        # Some formats' headers can only be read with the whole file in memory.
        self._large_probes = threading.Semaphore(2)
        self._store_checked = (float("-inf"), "")

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(64))
        stop = threading.Event()
        self.events.start(stop)
        self._janitor.start(stop)
        try:
            yield
        finally:
            stop.set()

    async def submit(self, request: Request, owner: str, wait_seconds: float, accepted: list[str]) -> Record:
        """Receives an image and queues its job. Gives the job when it has ended, or as it stands after the wait."""
        job_id, key = secrets.token_hex(16), request.headers.get("idempotency-key")
        upload = Upload(request, self.store.scratch / job_id, self._limits.max_upload_mb * 1e6, hashed=bool(key))
        await asyncio.to_thread(self._check_room, owner, key)
        with self.events.watch(job_id) as ended:
            try:
                await upload.receive(self.settings.upload_timeout_seconds)
                record = await asyncio.to_thread(self._enqueue, job_id, owner, upload, key, accepted)
            except Exception:
                await asyncio.to_thread(self.store.discard_scratch, job_id)
                raise
            bind_contextvars(job_id=record.id)
            if record.id != job_id:
                return await self.get(request, record.id, owner, wait_seconds)
            try:
                return await self._wait(request, record, owner, ended, wait_seconds)
            except ClientDisconnect:
                if not key:  # Nobody has learnt the job's id, or ever can.
                    with suppress(RedisAway):
                        await asyncio.to_thread(self.delete, job_id, owner)
                raise

    def _check_room(self, owner: str, key: str | None) -> None:
        self.ledger.check_room(owner, key, self._bounds)
        self.store.check_disk()

    def _enqueue(self, job_id: str, owner: str, upload: Upload, key: str | None, accepted: list[str]) -> Record:
        upload.flush()
        spec = self._find_model(upload.options.model)
        order = self._order(upload, spec, accepted)
        self.store.put(upload_file(job_id), upload.path)
        self.store.discard_scratch(job_id)
        retention = self.settings.retention_hours * 3600
        # If Redis goes away here it may have taken the job, so the file stays. If it has not, the sweep finds it.
        try:
            record = self.ledger.submit(job_id, owner, order, spec, self._bounds, retention, key, upload.fingerprint)
        except (QueueFull, KeyReused):
            self._janitor.discard([upload_file(job_id)])
            raise
        if record.id != job_id:
            self._janitor.discard([upload_file(job_id)])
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
            plan=plan,
            store=self.store.place,
            download_name=images.download_name(upload.name, plan),
        )

    async def get(self, request: Request, job_id: str, owner: str, wait_seconds: float) -> Record:
        with self.events.watch(job_id) as ended:
            record = await asyncio.to_thread(self.ledger.get, job_id, owner)
            return await self._wait(request, record, owner, ended, wait_seconds)

    async def _wait(self, request: Request, record: Record, owner: str, ended: asyncio.Event, seconds: float) -> Record:
        if record.ended or not seconds:
            return record

        async def notice_hang_up() -> None:
            while (await request.receive())["type"] != "http.disconnect":
                pass
            ended.set()

        deadline = time.monotonic() + seconds
        hang_up = asyncio.create_task(notice_hang_up())
        try:
            while not (record.ended or self.events.closing) and (left := deadline - time.monotonic()) > 0:
                with suppress(TimeoutError):
                    async with asyncio.timeout(left):
                        await ended.wait()
                if hang_up.done():
                    raise ClientDisconnect
                ended.clear()
                with suppress(RedisAway):  # The job is safe, and waiters are woken when Redis is back.
                    record = await asyncio.to_thread(self.ledger.get, record.id, owner)
        finally:
            hang_up.cancel()
        return record

    def cancel(self, job_id: str, owner: str) -> Record:
        record = self.ledger.cancel(job_id, owner)
        self._janitor.discard([upload_file(job_id)])
        return record

    def delete(self, job_id: str, owner: str) -> None:
        self._janitor.discard(self.ledger.delete(job_id, owner))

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
