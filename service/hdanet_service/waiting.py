"""Wakes the requests that wait for a job when it ends. One Redis subscription serves them all."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.types import Receive

from hdanet_jobs.janitor import repeat
from hdanet_jobs.ledger import ENDED_CHANNEL, Ledger
from hdanet_jobs.steps import redis_errors


async def hang_up(receive: Receive) -> None:
    """Returns when the client has gone."""
    while (await receive())["type"] != "http.disconnect":
        pass


class JobEvents:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._waiting: dict[str, set[asyncio.Event]] = {}
        self.closing = False

    def start(self, stop: threading.Event) -> None:
        loop = asyncio.get_running_loop()

        def listen_for_endings() -> None:
            with redis_errors(), self._ledger.steps.redis.pubsub() as subscription:
                subscription.subscribe(ENDED_CHANNEL)
                while not stop.is_set():
                    message = subscription.get_message(timeout=1)
                    if message and not stop.is_set():
                        # After each (re)subscription everyone looks again: an ending may have passed unheard.
                        job_id = message["data"].decode() if message["type"] == "message" else None
                        loop.call_soon_threadsafe(self._wake, job_id)

        repeat(listen_for_endings, 0.2, stop)

    def close(self) -> None:
        """The gateway is stopping: each waiting request answers with its job as it stands."""
        self.closing = True
        self._wake(None)

    def _wake(self, job_id: str | None) -> None:
        for events in [self._waiting.get(job_id, set())] if job_id else self._waiting.values():
            for event in events:
                event.set()

    @contextmanager
    def watch(self, job_id: str) -> Iterator[asyncio.Event]:
        """Enter this before reading the job's status, or its ending can fall between the two."""
        event = asyncio.Event()
        self._waiting.setdefault(job_id, set()).add(event)
        try:
            yield event
        finally:
            self._waiting[job_id].remove(event)
            if not self._waiting[job_id]:
                del self._waiting[job_id]
