"""A client for the HTTP API. It needs no torch."""

import os
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel, ValidationError

from hdanet.api import ENDINGS, Job, Model, Models
from hdanet.errors import ConfigurationError, HDANetError
from hdanet.files import new_file, options_for, with_format_of
from hdanet.options import Options

Answer = TypeVar("Answer", bound=BaseModel)


class ServiceError(HDANetError):
    """A refusal, a failed job, or a gateway out of reach. `code` is the API's; `status` is None without an answer."""

    def __init__(self, code: str, detail: str, status: int | None = None) -> None:
        super().__init__(detail)
        self.code, self.status = code, status

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.code, str(self), self.status)


class Client:
    """Threads may share one.

    A full queue (429) is waited out, as long as it takes. A gateway that is away (502 to 504, or a broken connection)
    is tried again for `patience` seconds; one that has never answered is not, since the address is more likely wrong.
    `pause` does the waiting between tries: what it raises ends them.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        api_key: str | None = None,
        *,
        patience: float = 120,
        pause: Callable[[float], object] = time.sleep,
    ) -> None:
        if api_key and not (api_key.isascii() and api_key.strip().isprintable()):
            raise ConfigurationError("The API key holds characters that a header cannot carry.")
        headers = {"X-API-Key": api_key.strip()} if api_key else {}
        try:
            self._http = httpx.Client(base_url=url if "://" in url else f"http://{url}", headers=headers, timeout=90)
        except httpx.InvalidURL as error:
            raise ConfigurationError(f"The server's address is not a URL: {error}") from None
        self._patience, self._pause, self._answered = patience, pause, False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def upscale(
        self,
        source: str | os.PathLike[str],
        target: str | os.PathLike[str],
        scale: float | None = None,
        *,
        overwrite: bool = False,
        on_progress: Callable[[Job], object] = lambda job: None,
        **options: str | float,
    ) -> Job:
        """Submit, wait, save the result, and remove the job from the server. The target's suffix chooses the format.

        What `on_progress` raises, like Ctrl-C, stops the job.
        """
        source, target = Path(source), Path(target)
        parsed = options_for(source, target, Options.parse({"scale": scale, **options}))
        with new_file(target, overwrite=overwrite) as unfinished:
            unfinished.touch()  # a folder that cannot be written to should cost no job
            job = self.submit(source, **{name: value for name, value in parsed.as_given().items() if value is not None})
            try:
                job = self.wait(job.id, on_progress)
                self._send("GET", f"{_path(job.id)}/result", into=unfinished)
            finally:
                with suppress(httpx.HTTPError):  # once only: the job expires by itself too
                    self._http.delete(_path(job.id), timeout=5)
        return job

    def submit(self, image: bytes | str | os.PathLike[str], **options: str | float) -> Job:
        """Queue a file, or its bytes, with the API's options. However often it is sent again, it becomes one job."""
        request: dict[str, Any] = {"params": options, "headers": {"Idempotency-Key": uuid.uuid4().hex}}
        if isinstance(image, bytes):
            return _parse(Job, self._send("POST", "/v1/upscale", content=image, **request))
        with Path(image).open("rb") as file:  # httpx rewinds it for each try
            name = os.fsencode(Path(image).name).decode(errors="replace")
            return _parse(Job, self._send("POST", "/v1/upscale", files={"image": (name, file)}, **request))

    def job(self, job_id: str, wait: int = 0) -> Job:
        """The job as it stands when it has ended, or after `wait` seconds."""
        return _parse(Job, self._send("GET", _path(job_id), headers={"Prefer": f"wait={wait}"}))

    def wait(self, job_id: str, on_progress: Callable[[Job], object] = lambda job: None) -> Job:
        """The job once it has succeeded. Raises `ServiceError` if it fails or is canceled."""
        while (job := self.job(job_id, wait=1)).status not in ENDINGS:
            on_progress(job)
        if job.error:
            raise ServiceError(job.error.code, job.error.detail)
        if job.status == "canceled":
            raise ServiceError("job_canceled", "The job was canceled.")
        return job

    def result(self, job_id: str) -> bytes:
        return self._send("GET", f"{_path(job_id)}/result").content

    def download(self, job_id: str, target: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Save the result. A target whose suffix names another format is refused."""
        with_format_of(Path(target), Options.parse({"output_format": self.job(job_id).output.format}))
        with new_file(Path(target), overwrite=overwrite) as unfinished:
            self._send("GET", f"{_path(job_id)}/result", into=unfinished)

    def models(self) -> list[Model]:
        """Those that a ready worker has."""
        return _parse(Models, self._send("GET", "/v1/models")).results

    def cancel(self, job_id: str) -> Job:
        return _parse(Job, self._send("POST", f"{_path(job_id)}/cancel"))

    def delete(self, job_id: str) -> None:
        self._send("DELETE", _path(job_id))

    def _send(self, method: str, path: str, into: Path | None = None, **request: Any) -> httpx.Response:
        away_since = None
        while True:
            delay = 1.0
            try:
                with self._http.stream(method, path, **request) as response:
                    self._answered = True
                    if response.is_success and into:
                        with into.open("wb") as file:
                            file.writelines(response.iter_bytes())
                        return response
                    response.read()
            except httpx.TransportError as cause:
                address = self._http.base_url.copy_with(userinfo=b"")
                error = ServiceError("unreachable", f"The server at {address} cannot be reached: {cause}")
            else:
                if response.is_success:
                    return response
                error = _refusal(response)
                with suppress(ValueError):
                    delay = max(1, int(response.headers.get("Retry-After", "")))
            if error.status == 429:
                away_since = None
            elif self._answered and error.status in (None, 502, 503, 504):
                away_since = away_since or time.monotonic()
                if time.monotonic() + delay - away_since > self._patience:
                    raise error
            else:
                raise error
            self._pause(delay)


def _path(job_id: str) -> str:
    return f"/v1/jobs/{quote(job_id, safe='')}"


def _parse(kind: type[Answer], response: httpx.Response) -> Answer:
    try:
        return kind.model_validate_json(response.content)
    except ValidationError:
        raise _not_ours(response) from None


def _refusal(response: httpx.Response) -> ServiceError:
    try:
        problem = response.json()
        return ServiceError(problem["code"], problem["detail"], response.status_code)
    except (ValueError, KeyError, TypeError):
        return _not_ours(response)


def _not_ours(response: httpx.Response) -> ServiceError:
    detail = f"The server answered {response.status_code} {response.reason_phrase}, but not as an HDANet gateway does."
    return ServiceError("unexpected_answer", detail, response.status_code)
