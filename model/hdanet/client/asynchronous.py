"""The client for asyncio."""

import asyncio
from pathlib import Path
from typing import Any, Self

import httpx

from hdanet.client.calls import DEFAULT_URL, Calls


class AsyncClient(Calls):
    """As `Client`, with methods to be awaited. Tasks may share one. Canceling `upscale` stops its job."""

    def __init__(self, url: str = DEFAULT_URL, api_key: str | None = None, *, patience: float = 120) -> None:
        super().__init__(url, api_key, patience)
        self._http = httpx.AsyncClient(**self._connection)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        await self._http.aclose()

    async def _request(self, method: str, path: str, into: Path | None = None, **request: Any) -> httpx.Response:
        async with self._http.stream(method, path, **request) as response:
            if response.is_success and into:
                with into.open("wb") as file:
                    async for chunk in response.aiter_bytes():
                        await asyncio.to_thread(file.write, chunk)
            else:
                await response.aread()
        return response

    async def _pause(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
