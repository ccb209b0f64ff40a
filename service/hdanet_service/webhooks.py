"""Tells receivers that jobs have ended, by Standard Webhooks (standardwebhooks.com)."""

import asyncio
import random
import time
from collections import Counter
from contextlib import suppress

import httpx

from hdanet.api import Event
from hdanet.errors import InvalidOption
from hdanet.options import quoted
from hdanet.webhooks import signed_headers
from hdanet_jobs.errors import RedisAway
from hdanet_jobs.logs import log
from hdanet_jobs.outbox import Letter, Outbox, Outcome
from hdanet_service.settings import GatewaySettings
from hdanet_service.views import job_of

TIMEOUT_SECONDS = 15
AT_ONCE = 8  # for each receiver, from one gateway
PATIENCE_SECONDS = 24 * 3600
_POLL_SECONDS = 0.1
_PORTS = {"http": 80, "https": 443}


def receiver_of(address: str, settings: GatewaySettings) -> str:
    """The host and port of a webhook that may be used. It is parsed as it will be for sending, and not looked up."""
    if not settings.webhook_hosts:
        raise InvalidOption("This server sends no webhooks: its operator has not set HDANET_WEBHOOK_HOSTS.")
    try:
        url = httpx.URL(address)
        sound = url.scheme in _PORTS and url.host and not url.userinfo and len(address) <= 1000
        sound = sound and (url.port is None or 0 < url.port < 65536)
    except (httpx.InvalidURL, UnicodeError):
        sound = False
    if not sound:
        raise InvalidOption("webhook must be an http or https URL of up to 1,000 characters, with no user or password.")
    host = f"[{url.host}]" if ":" in url.host else url.raw_host.decode()
    receiver = f"{host}:{url.port or _PORTS[url.scheme]}"
    if not {host, receiver} & set(settings.webhook_hosts):
        raise InvalidOption(f"Webhooks may not go to {quoted(receiver)}: it is not in HDANET_WEBHOOK_HOSTS.")
    return receiver


class Courier:
    def __init__(self, settings: GatewaySettings, outbox: Outbox) -> None:
        self._settings, self._outbox = settings, outbox
        # A bare transport follows no redirect, keeps no cookie and takes no proxy from the environment.
        self._transport = httpx.AsyncHTTPTransport(limits=httpx.Limits())

    async def run(self) -> None:
        """Until it is canceled. Another gateway, or the next start, then repeats what was under way."""
        sending: dict[asyncio.Task[None], str] = {}
        async with self._transport, asyncio.TaskGroup() as group:
            while True:
                sending = {task: receiver for task, receiver in sending.items() if not task.done()}
                for letter in await asyncio.to_thread(self._take, Counter(sending.values())):
                    sending[group.create_task(self._deliver(letter))] = letter.receiver
                if sending:
                    await asyncio.wait(sending, timeout=_POLL_SECONDS, return_when=asyncio.FIRST_COMPLETED)
                else:
                    await asyncio.sleep(_POLL_SECONDS)

    def _take(self, busy: Counter[str]) -> list[Letter]:
        try:
            return self._outbox.take(busy, AT_ONCE, TIMEOUT_SECONDS + 5)
        except RedisAway:
            return []
        except Exception:
            log.exception("fault", task="webhooks")
            return []

    async def _deliver(self, letter: Letter) -> None:
        record, outcome = letter.record, await self._try(letter)
        assert record.completed_at
        if outcome == "retried" and time.time() - record.completed_at.timestamp() > PATIENCE_SECONDS:
            outcome = "abandoned"
        write = log.info if outcome == "delivered" else log.warning
        write(f"webhook {outcome}", job_id=record.id, key=record.key_name, receiver=letter.receiver, tries=letter.tries)
        delay = min(3600, 3 ** min(letter.tries - 1, 8)) * random.uniform(0.8, 1.2)
        with suppress(RedisAway):  # Then it is sent again.
            await asyncio.to_thread(self._outbox.settle, letter, outcome, delay)

    async def _try(self, letter: Letter) -> Outcome:
        try:
            receiver_of(str(letter.record.order.webhook), self._settings)  # The list may have changed.
            async with asyncio.timeout(TIMEOUT_SECONDS):
                response = await self._transport.handle_async_request(self._request(letter))
                await response.aclose()
        except Exception as error:  # Its message may quote the URL, which may hold a secret.
            cause = type(error).__name__
        else:
            if response.is_success:
                return "delivered"
            if response.status_code == httpx.codes.GONE:
                return "abandoned"
            cause = f"status {response.status_code}"
        log.info("webhook not taken", job_id=letter.record.id, cause=cause)
        return "retried"

    def _request(self, letter: Letter) -> httpx.Request:
        record = letter.record
        job = job_of(record, self._settings.root_path)
        assert job.completed_at
        body = Event(type=f"job.{job.status}", timestamp=job.completed_at, data=job).model_dump_json().encode()
        headers = {"Content-Type": "application/json", "User-Agent": "HDANet"}
        headers |= signed_headers(self._settings.webhook_key, f"msg_{record.id}", body)
        return httpx.Request("POST", str(record.order.webhook), headers=headers, content=body)
