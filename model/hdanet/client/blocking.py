"""The client whose methods block."""

import time
from collections.abc import Callable, Coroutine
from contextlib import closing
from functools import wraps
from pathlib import Path
from typing import Any, Concatenate, Self

import httpx

from hdanet.client.calls import DEFAULT_URL, Calls


class _BlockingCalls(Calls):
    """Nothing here ever suspends, so a coroutine runs to its end in one step, and needs no event loop."""

    def __init__(self, url: str, api_key: str | None, patience: float, pause: Callable[[float], object]) -> None:
        super().__init__(url, api_key, patience)
        self.http, self._sleep = httpx.Client(**self._connection), pause

    async def _request(self, method: str, path: str, into: Path | None = None, **request: Any) -> httpx.Response:
        with self.http.stream(method, path, **request) as response:
            if response.is_success and into:
                with into.open("wb") as file:
                    file.writelines(response.iter_bytes())
            else:
                response.read()
        return response

    async def _pause(self, seconds: float) -> None:
        self._sleep(seconds)


def _blocking[**P, T](
    call: Callable[Concatenate[Calls, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["Client", P], T]:
    @wraps(call)
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        with closing(call(self._calls, *args, **kwargs)) as coroutine:
            try:
                coroutine.send(None)
            except StopIteration as end:
                result: T = end.value
                return result
        raise TypeError("A callback that awaits needs hdanet.AsyncClient.")

    return method


class Client:
    """Threads may share one.

    A full queue (429) and paused intake are waited out, as long as it takes. A gateway that is away (502 to 504, or a
    broken connection) is tried again for `patience` seconds; one that has never answered is not, since the address is
    more likely wrong. `pause` does the waiting between tries: what it raises ends them.
    """

    def __init__(
        self,
        url: str = DEFAULT_URL,
        api_key: str | None = None,
        *,
        patience: float = 120,
        pause: Callable[[float], object] = time.sleep,
    ) -> None:
        self._calls = _BlockingCalls(url, api_key, patience, pause)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._calls.http.close()

    upscale = _blocking(Calls.upscale)
    submit = _blocking(Calls.submit)
    job = _blocking(Calls.job)
    jobs = _blocking(Calls.jobs)
    wait = _blocking(Calls.wait)
    result = _blocking(Calls.result)
    download = _blocking(Calls.download)
    share_url = _blocking(Calls.share_url)
    models = _blocking(Calls.models)
    cancel = _blocking(Calls.cancel)
    delete = _blocking(Calls.delete)
