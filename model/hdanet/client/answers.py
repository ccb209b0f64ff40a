"""Turns a gateway's answer into a model of the API, or into an error."""

from typing import Any

import httpx
from pydantic import BaseModel, ValidationError

from hdanet.errors import HDANetError


class ServiceError(HDANetError):
    """A refusal, a failed job, or a gateway out of reach. `code` is the API's; `status` is None without an answer."""

    def __init__(self, code: str, detail: str, status: int | None = None) -> None:
        super().__init__(detail)
        self.code, self.status = code, status

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.code, str(self), self.status)


def parse[Answer: BaseModel](kind: type[Answer], response: httpx.Response) -> Answer:
    try:
        return kind.model_validate_json(response.content)
    except ValidationError:
        raise _not_ours(response) from None


def refusal(response: httpx.Response) -> ServiceError:
    try:
        problem = response.json()
        return ServiceError(problem["code"], problem["detail"], response.status_code)
    except (ValueError, KeyError, TypeError):
        return _not_ours(response)


def _not_ours(response: httpx.Response) -> ServiceError:
    detail = f"The server answered {response.status_code} {response.reason_phrase}, but not as an HDANet gateway does."
    return ServiceError("unexpected_answer", detail, response.status_code)
