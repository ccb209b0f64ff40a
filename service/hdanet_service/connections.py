"""Closes connections that do nothing. uvicorn times out only the pause after an answer."""

import asyncio

from uvicorn.protocols.http.h11_impl import H11Protocol


# Not httptools, which drops the body of a request that offers `Upgrade: h2c`, as Java's client and `curl --http2` do.
class WatchedProtocol(H11Protocol):
    """Cuts off a client that sends no request, or takes nothing of its answer, for one to two idle timeouts."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._drained = 0
        self._watch(None)

    def resume_writing(self) -> None:
        super().resume_writing()
        self._drained += 1

    def _watch(self, before: object) -> None:
        unsent = self.transport.get_write_buffer_size()
        answering = bool(self.cycle) and not self.cycle.response_complete
        state = self.cycle, answering, unsent, self._drained
        if state == before and (unsent or not answering):
            self.transport.abort()
        self._timer = self.loop.call_later(self.timeout_keep_alive, self._watch, state)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)
