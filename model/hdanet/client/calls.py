"""All that a client does, written once, as coroutines. Only the connection and the pause differ between clients."""

import logging
import os
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from inspect import isawaitable
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx

from hdanet.api import ENDINGS, Job, Jobs, Model, Models, Status
from hdanet.client.answers import ServiceError, parse, refusal
from hdanet.errors import ConfigurationError
from hdanet.files import new_file, options_for, with_format_of
from hdanet.options import Options

DEFAULT_URL = "http://127.0.0.1:8000"
_LARGEST_PAGE = 1000


class Calls(ABC):
    def __init__(self, url: str, api_key: str | None, patience: float) -> None:
        if api_key and not (api_key.isascii() and api_key.strip().isprintable()):
            raise ConfigurationError("The API key holds characters that a header cannot carry.")
        try:
            base = httpx.URL(url if "://" in url else f"http://{url}")
        except httpx.InvalidURL as error:
            raise ConfigurationError(f"The server's address is not a URL: {error}") from None
        headers = {"X-API-Key": api_key.strip()} if api_key else {}
        self._connection: dict[str, Any] = {"base_url": base, "headers": headers, "timeout": 90}
        self._address, self._patience, self._answered = base.copy_with(userinfo=b""), patience, False
        self._paused = False

    @abstractmethod
    async def _request(self, method: str, path: str, into: Path | None = None, **request: Any) -> httpx.Response:
        """One try. The body of a success goes into the file, if one is given; any other is read."""

    @abstractmethod
    async def _pause(self, seconds: float) -> None: ...

    async def upscale(
        self,
        /,
        source: str | os.PathLike[str],
        target: str | os.PathLike[str],
        scale: float | None = None,
        *,
        overwrite: bool = False,
        on_progress: Callable[[Job], object] = lambda job: None,
        webhook: str | None = None,
        **options: str | float,
    ) -> Job:
        """Submit, wait, save the result, and remove the job from the server. The target's suffix chooses the format.

        What `on_progress` raises, like Ctrl-C, stops the job. With a `webhook`, the result stays for its receiver.
        """
        source, target = Path(source), Path(target)
        parsed = options_for(source, target, Options.parse({"scale": scale, **options}))
        given = {name: value for name, value in parsed.as_given().items() if value is not None}
        with new_file(target, overwrite=overwrite) as unfinished:
            unfinished.touch()  # a folder that cannot be written to should cost no job
            job = await self.submit(source, webhook=webhook, **given)
            keep = False
            try:
                job = await self.wait(job.id, on_progress)
                await self._send("GET", f"{_path(job.id)}/result", into=unfinished)
                keep = bool(webhook)
            finally:
                if not keep:
                    with suppress(httpx.HTTPError):  # once only: the job expires by itself too
                        await self._request("DELETE", _path(job.id), timeout=5)
        return job

    async def submit(
        self, /, image: bytes | str | os.PathLike[str], *, webhook: str | None = None, **options: str | float
    ) -> Job:
        """Queue a file, or its bytes, with the API's options. However often it is sent again, it becomes one job.

        `webhook` is a URL that is told when the job ends.
        """
        query = options | ({"webhook": webhook} if webhook else {})
        request: dict[str, Any] = {"params": query, "headers": {"Idempotency-Key": uuid.uuid4().hex}}
        if isinstance(image, bytes):
            return parse(Job, await self._send("POST", "/v1/upscale", content=image, **request))
        with Path(image).open("rb") as file:  # httpx rewinds it for each try
            name = os.fsencode(Path(image).name).decode(errors="replace")
            return parse(Job, await self._send("POST", "/v1/upscale", files={"image": (name, file)}, **request))

    async def job(self, job_id: str, wait: int = 0) -> Job:
        """The job as it stands when it has ended, or after `wait` seconds."""
        return parse(Job, await self._send("GET", _path(job_id), headers={"Prefer": f"wait={wait}"}))

    async def jobs(
        self, status: Status | Sequence[Status] = (), *, key_name: str | None = None, limit: int | None = None
    ) -> list[Job]:
        """The key's jobs, or for an operator everyone's, newest first. Without a `limit`, all of them."""
        found: list[Job] = []
        query: dict[str, Any] = {"status": status, "key_name": key_name}
        while (wanted := _LARGEST_PAGE if limit is None else min(_LARGEST_PAGE, limit - len(found))) > 0:
            page = parse(Jobs, await self._send("GET", "/v1/jobs", params=query | {"limit": wanted}))
            found += page.results
            if not page.next:
                break
            query["before"] = httpx.URL(page.next).params["before"]
        return found

    async def wait(self, job_id: str, on_progress: Callable[[Job], object] = lambda job: None) -> Job:
        """The job once it has succeeded. Raises `ServiceError` if it fails or is canceled."""
        while (job := await self.job(job_id, wait=1)).status not in ENDINGS:
            if isawaitable(told := on_progress(job)):
                await told
        if job.error:
            raise ServiceError(job.error.code, job.error.detail)
        if job.status == "canceled":
            raise ServiceError("job_canceled", "The job was canceled.")
        return job

    async def result(self, job_id: str) -> bytes:
        return (await self._send("GET", f"{_path(job_id)}/result")).content

    async def download(self, job_id: str, target: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Save the result. A target whose suffix names another format is refused."""
        with_format_of(Path(target), Options.parse({"output_format": (await self.job(job_id)).output.format}))
        with new_file(Path(target), overwrite=overwrite) as unfinished:
            await self._send("GET", f"{_path(job_id)}/result", into=unfinished)

    async def share_url(self, job_id: str) -> str:
        """Where anyone can fetch the result without a key, for as long as the job is kept."""
        if not (path := (await self.job(job_id)).urls.share):
            raise ServiceError("forbidden", "Only the key that made a job is given its link.")
        return str(self._address.join(path))

    async def models(self) -> list[Model]:
        """Those that a ready worker has."""
        return parse(Models, await self._send("GET", "/v1/models")).results

    async def cancel(self, job_id: str) -> Job:
        return parse(Job, await self._send("POST", f"{_path(job_id)}/cancel"))

    async def delete(self, job_id: str) -> None:
        await self._send("DELETE", _path(job_id))

    async def _send(self, method: str, path: str, **request: Any) -> httpx.Response:
        away_since = None
        while True:
            delay = 1.0
            try:
                response = await self._request(method, path, **request)
            except httpx.TransportError as cause:
                error = ServiceError("unreachable", f"The server at {self._address} cannot be reached: {cause}")
            else:
                self._answered = True
                if response.is_success:
                    self._paused &= method != "POST"
                    return response
                error = refusal(response)
                with suppress(ValueError):
                    delay = max(1, int(response.headers.get("Retry-After", "")))
            if error.code == "intake_paused" and not self._paused:
                logging.getLogger(__name__).warning("%s is paused by its operator. Waiting…", self._address)
                self._paused = True
            if error.status == 429 or error.code == "intake_paused":
                away_since = None
            elif self._answered and error.status in (None, 502, 503, 504):
                away_since = away_since or time.monotonic()
                if time.monotonic() + delay - away_since > self._patience:
                    raise error
            else:
                raise error
            await self._pause(delay)


def _path(job_id: str) -> str:
    return f"/v1/jobs/{quote(job_id, safe='')}"
