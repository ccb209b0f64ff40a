"""Sends a job's result or one of its previews, whole or in part, from any store."""

import asyncio
import re
from collections.abc import Generator
from contextlib import suppress
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from hdanet_jobs.record import Record, StoredPreview
from hdanet_jobs.store import Store
from hdanet_service.negotiation import byte_range
from hdanet_service.problems import Refusal
from hdanet_service.waiting import hang_up


class _Download(Response):
    """Closes the file however the download ends. Starlette's StreamingResponse leaves that to the garbage collector."""

    rest: Generator[bytes, None, None]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        gone = asyncio.create_task(hang_up(receive))
        chunk, self.body = self.body, b""
        try:
            await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
            while chunk and not gone.done():
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
                chunk = await asyncio.to_thread(next, self.rest, b"")
            await send({"type": "http.response.body"})
        finally:
            gone.cancel()
            with suppress(ValueError):  # At shutdown, a thread may still be reading.
                self.rest.close()


def _disposition(name: str) -> str:
    """RFC 6266: a plain name for every client, and the true one for those that can read it."""
    plain = re.sub(r"[^A-Za-z0-9 ._()+,=@-]", "_", name)
    return f'inline; filename="{plain}"' + ("" if plain == name else f"; filename*=UTF-8''{quote(name, safe='')}")


def _no_result(record: Record) -> Refusal:
    if record.error:
        return Refusal("job_failed", f"The job failed ({record.error.code}): {record.error.detail}")
    if record.ended:
        return Refusal("job_canceled", "The job was canceled, so it has no result.")
    return Refusal("job_not_finished", f"The job is still {record.status}, so it has no result yet.")


async def send_result(
    request: Request, record: Record, store: Store, headers: dict[str, str], preview: StoredPreview | None
) -> Response:
    if not (result := record.result):
        raise _no_result(record)
    name, media_type, offset, size = record.order.download_name, record.order.plan.media_type, 0, result.bytes
    if preview:
        name, media_type = f"{preview.name}.png", "image/png"
        offset, size = preview.start, preview.stop - preview.start
    etag = f'"{result.file.rpartition(".")[2]}"'
    headers = headers | {"ETag": etag, "Accept-Ranges": "bytes", "Cache-Control": "private, no-cache"}
    part = None
    if request.method != "POST":
        known = request.headers.get("if-none-match", "")
        if etag in known or known == "*":
            return Response(status_code=304, headers=headers)
        part = byte_range(request.headers, size, etag)
    start, stop = part or (0, size)
    headers |= {"Content-Disposition": _disposition(name), "Content-Length": str(stop - start)}
    if part:
        headers["Content-Range"] = f"bytes {start}-{stop - 1}/{size}"

    status, head = 206 if part else 200, request.method == "HEAD"
    chunks = store.read(result.file, result.file_bytes, offset + start, offset + (start + 1 if head else stop))
    first = await asyncio.to_thread(next, chunks, b"")  # Before the headers, while a fault can still be told.
    if head or len(first) == stop - start:
        chunks.close()
        return Response(first, status, headers, media_type)
    download = _Download(first, status, headers, media_type)
    download.rest = chunks
    return download
