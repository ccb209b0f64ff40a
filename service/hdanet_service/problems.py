"""Every refusal as `application/problem+json` (RFC 9457)."""

from http import HTTPStatus
from typing import Any

from pydantic import BaseModel, Field
from starlette.responses import Response

from hdanet.errors import HDANetError

MEDIA_TYPE = "application/problem+json"
RETRY_SECONDS = 2

STATUS_OF_CODE = {
    "malformed_request": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "foreign_site": 403,
    "not_found": 404,
    "job_not_found": 404,
    "method_not_allowed": 405,
    "upload_stalled": 408,
    "job_not_finished": 409,
    "job_failed": 409,
    "job_canceled": 409,
    "incompatible_job": 409,
    "file_lost": 410,
    "too_many_bytes": 413,
    "not_an_image": 415,
    "range_not_satisfiable": 416,
    "bad_input": 422,
    "missing_image": 422,
    "invalid_option": 422,
    "damaged_image": 422,
    "too_many_pixels": 422,
    "unsuitable_format": 422,
    "idempotency_key_reused": 422,
    "queue_full": 429,
    "store_full": 429,
    "internal_error": 500,
    "redis_unavailable": 503,
    "store_unavailable": 503,
    "no_worker": 503,
    "intake_paused": 503,
}


class Refusal(HDANetError):
    """A fault of the request as HTTP."""

    def __init__(self, code: str, detail: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(detail)
        self.code, self.headers = code, headers or {}


class Problem(BaseModel):
    title: str = Field(description="The status in words.")
    status: int
    code: str = Field(description="Stable, for programs.")
    detail: str = Field(description="The cause, with the actual value and the limit.")

    @classmethod
    def of(cls, code: str, detail: str) -> "Problem":
        status = STATUS_OF_CODE.get(code, 500)
        return cls(title=HTTPStatus(status).phrase, status=status, code=code, detail=detail)


def problem_response(error: HDANetError) -> Response:
    # A lone surrogate, quoted from a request, cannot be written as UTF-8.
    problem = Problem.of(error.code, str(error).encode(errors="replace").decode())
    headers = dict(error.headers) if isinstance(error, Refusal) else {}
    if problem.status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    if problem.status in (429, 503):
        headers["Retry-After"] = str(RETRY_SECONDS)
    return Response(problem.model_dump_json(), problem.status, headers, MEDIA_TYPE)


def documented(**details: str) -> dict[int | str, dict[str, Any]]:
    """OpenAPI responses for a route, from an example `detail` for each code that it can give."""
    responses: dict[int | str, dict[str, Any]] = {}
    for code, detail in details.items():
        problem = Problem.of(code, detail)
        content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}, "examples": {}}}
        response = responses.setdefault(problem.status, {"description": problem.title, "content": content})
        response["content"][MEDIA_TYPE]["examples"][code] = {"value": problem.model_dump()}
        if problem.status in (429, 503):
            response["headers"] = {"Retry-After": {"description": "Seconds.", "schema": {"type": "integer"}}}
    return responses
