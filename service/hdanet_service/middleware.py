"""What surrounds every request: its id, the guard against foreign pages, errors, the log line and the counts."""

import asyncio
import re
import secrets
import time
from contextlib import suppress

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from structlog.contextvars import bind_contextvars, clear_contextvars

from hdanet.errors import HDANetError
from hdanet_jobs.errors import Unavailable
from hdanet_jobs.logs import log
from hdanet_service.access import Auth
from hdanet_service.foreign_pages import ForeignPages
from hdanet_service.metrics import GatewayMetrics
from hdanet_service.problems import problem_response

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob: data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_SWAGGER_POLICY = _POLICY.replace("-src 'self';", "-src 'self' 'unsafe-inline';", 2)  # Its script and its styles.
_METHODS = {"GET", "HEAD", "POST", "DELETE"}
_LINGER_SECONDS = 5


class _Exchange:
    """Watches one request and its answer go by."""

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._receive, self._send = receive, send
        self.headers = Headers(scope=scope)
        given = self.headers.get("x-request-id", "")
        self.id = given if re.fullmatch(r"[\w.-]{1,64}", given, re.ASCII) else secrets.token_hex(8)
        self.status: int | None = None
        self._defaults = {
            "x-request-id": self.id,
            "content-security-policy": _SWAGGER_POLICY if scope["path"].endswith("/docs") else _POLICY,
            "x-content-type-options": "nosniff",
            "referrer-policy": "no-referrer",
            "cache-control": "no-store" if "/v1/" in scope["path"] else "no-cache",
        }
        self._unread = self.headers.get("content-length", "0") != "0" or "transfer-encoding" in self.headers
        self._invited = self.headers.get("expect", "").lower() != "100-continue"

    async def receive(self) -> Message:
        self._invited = True
        message = await self._receive()
        self._unread = message.get("more_body", False)
        return message

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            headers = MutableHeaders(scope=message)
            for name, value in self._defaults.items():
                headers.setdefault(name, value)
            if self._unread and message["status"] >= 400:
                headers["connection"] = "close"
        elif self._unread and self._invited and self.status != 408 and not message.get("more_body"):
            # Closing on a client that is still sending resets the connection, and it never reads the refusal.
            # So the answer goes out first, and the rest of the body is thrown away for a while.
            await self._send({**message, "more_body": True})
            with suppress(TimeoutError):
                async with asyncio.timeout(6 * _LINGER_SECONDS):
                    while self._unread:
                        await asyncio.wait_for(self.receive(), _LINGER_SECONDS)
            message = {"type": "http.response.body"}
        await self._send(message)


class RequestMiddleware:
    def __init__(self, app: ASGIApp, auth: Auth, foreign_pages: ForeignPages, metrics: GatewayMetrics) -> None:
        self._app, self._auth, self._foreign_pages, self._metrics = app, auth, foreign_pages, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, exchange = time.perf_counter(), _Exchange(scope, receive, send)
        clear_contextvars()
        bind_contextvars(request_id=exchange.id)
        try:
            if not self._auth.required:
                self._foreign_pages.refuse(scope["method"], exchange.headers)
            await self._app(scope, exchange.receive, exchange.send)
        except ClientDisconnect:
            pass
        except Exception as error:
            if not isinstance(error, HDANetError):
                log.exception("request met a fault")
                error = HDANetError(f"The service met a fault. Its log has the details, under request {exchange.id}.")
            bind_contextvars(code=error.code)
            if isinstance(error, Unavailable):
                bind_contextvars(cause=error.cause)
            if exchange.status is None:  # Otherwise the server closes the connection on the unfinished answer.
                await problem_response(error)(scope, exchange.receive, exchange.send)

        # Templates only: a path or a query is the client's text, and may hold a secret.
        route = getattr(scope.get("route"), "path", "other")
        method = scope["method"] if scope["method"] in _METHODS else "other"
        status, seconds = exchange.status or 499, time.perf_counter() - began  # 499: the client hung up, as in nginx.
        self._metrics.observe(method, route, status, seconds)
        write = log.info if route.startswith("/v1/") or status == 403 else log.debug
        write("request", method=method, route=route, status=status, seconds=round(seconds, 4))
