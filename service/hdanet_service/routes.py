"""The routes under /v1."""

import asyncio
import hmac
import re
from typing import Annotated

from fastapi import APIRouter, Path, Request, Response
from starlette.responses import RedirectResponse
from structlog.contextvars import bind_contextvars

from hdanet.api import Job, Jobs, Model, Models
from hdanet_jobs.errors import NoSuchJob
from hdanet_jobs.keys import ANYONE, Key
from hdanet_jobs.ledger import EVERYONE
from hdanet_jobs.record import Record
from hdanet_service import contract
from hdanet_service.gateway import Gateway
from hdanet_service.listing import JobsQuery
from hdanet_service.negotiation import MAX_WAIT_SECONDS, image_types, wait_seconds
from hdanet_service.problems import STATUS_OF_CODE, Refusal
from hdanet_service.views import job_of

router = APIRouter(prefix="/v1", tags=["Jobs"])
JobId = Annotated[str, Path(description="The job's `id`.", examples=["6f1c0a9e4b7d42c8a35e90d17b2f8c64"])]


def _enter(request: Request, job_id: str = "") -> tuple[Gateway, Key]:
    gateway: Gateway = request.app.state.gateway
    if re.fullmatch("[0-9a-f]{32}", job_id):
        bind_contextvars(job_id=job_id)
    key = gateway.auth.user(request.headers)
    bind_contextvars(key=key.name)
    return gateway, key


def _scope(key: Key) -> str:
    """Whose jobs the key may see and cancel."""
    return EVERYONE if key.role == "operator" else key.owner


async def _refuse_operator(gateway: Gateway, key: Key, job_id: str) -> None:
    """Anyone else is told that another key's job does not exist, but an operator knows better."""
    if key.role == "operator" and (await asyncio.to_thread(gateway.ledger.get, job_id, EVERYONE)).owner != key.owner:
        raise Refusal("forbidden", "An operator may see and cancel another key's job, but not fetch or delete it.")


def _view(request: Request, record: Record, key: Key) -> Job:
    return job_of(record, request.scope["root_path"], own=record.owner == key.owner)


async def _result(request: Request, job_id: str, owner: str) -> Response:
    gateway: Gateway = request.app.state.gateway
    patient = bool(image_types(request.headers))
    wait = wait_seconds(request.headers, MAX_WAIT_SECONDS if patient else 0)
    record = await gateway.get(request, job_id, owner, wait)
    if patient and wait and not record.ended:
        return RedirectResponse(request.scope["path"], 303)
    return await gateway.send_result(request, record, {})


def _json(job: Job, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(job.model_dump_json(), status, headers, "application/json")


@router.post(
    "/upscale",
    summary="Enlarge an image",
    status_code=202,
    response_model=Job,
    responses=contract.UPSCALE_RESPONSES,
    openapi_extra=contract.UPSCALE_REQUEST,
)
async def upscale(request: Request) -> Response:
    """Takes the image as the multipart field `image` or as the raw body, and options as form fields or in the query.
    With `Accept: image/*` it waits and gives the enlarged image itself."""
    gateway, key = _enter(request)
    accepted = image_types(request.headers)
    wait = wait_seconds(request.headers, MAX_WAIT_SECONDS if accepted else 0)
    record = await gateway.submit(request, key, wait, accepted)
    job = _view(request, record, key)
    location = {"Location": job.urls.get}
    if not accepted:
        return _json(job, 200 if record.ended and wait else 202, location)
    if not record.ended:
        return RedirectResponse(job.urls.result, 303)
    if record.error and STATUS_OF_CODE.get(record.error.code) in (413, 415, 422):
        raise Refusal(record.error.code, record.error.detail, location)  # Damage that the header did not show.
    return await gateway.send_result(request, record, location)


@router.head("/jobs", include_in_schema=False)
@router.get("/jobs", summary="List jobs", responses=contract.LIST_RESPONSES, openapi_extra=contract.LIST_REQUEST)
async def list_jobs(request: Request) -> Jobs:
    """The key's own, or for an operator everyone's. Without keys it is refused, since a job's id is then its only
    protection."""
    gateway, key = _enter(request)
    if key is ANYONE:
        raise Refusal("unauthorized", "Jobs can be listed only where there are API keys: see `hdanet keys add`.")
    query = JobsQuery.parse(request.query_params)
    owner = _scope(key) if query.key_name is None else gateway.auth.owner_named(query.key_name, key)
    records, last = await asyncio.to_thread(gateway.ledger.page, owner, query.status, query.limit, query.before)
    onward = request.url.include_query_params(before=last)
    return Jobs(
        results=[_view(request, record, key) for record in records],
        next=f"{onward.path}?{onward.query}" if last else None,
    )


@router.head("/jobs/{id}", include_in_schema=False)
@router.get(
    "/jobs/{id}",
    summary="Read a job",
    response_model=Job,
    responses=contract.JOB_RESPONSES,
    openapi_extra=contract.WAIT_REQUEST,
)
async def get_job(request: Request, id: JobId) -> Response:
    """The job as it stands, or with `Prefer: wait=N` as soon as it has ended."""
    gateway, key = _enter(request, id)
    return _json(_view(request, await gateway.get(request, id, _scope(key), wait_seconds(request.headers)), key))


@router.head("/jobs/{id}/result", include_in_schema=False)
@router.get(
    "/jobs/{id}/result",
    summary="Fetch the enlarged image",
    response_class=Response,
    responses=contract.RESULT_RESPONSES,
    openapi_extra=contract.RESULT_REQUEST,
)
async def get_result(request: Request, id: JobId) -> Response:
    """409 before the job has succeeded. With `Accept: image/*` it waits instead, and past the wait sends the client
    back to this address."""
    gateway, key = _enter(request, id)
    await _refuse_operator(gateway, key, id)
    return await _result(request, id, key.owner)


@router.head("/jobs/{id}/previews/{name}", include_in_schema=False)
@router.get(
    "/jobs/{id}/previews/{name}",
    summary="Fetch a preview",
    response_class=Response,
    responses=contract.PREVIEW_RESPONSES,
)
async def get_preview(request: Request, id: JobId, name: Annotated[str, Path(examples=["before-1"])]) -> Response:
    """One of the job's `previews`, as PNG."""
    gateway, key = _enter(request, id)
    await _refuse_operator(gateway, key, id)
    record = await gateway.get(request, id, key.owner, 0)
    preview = next((p for p in record.result.previews if p.name == name), None) if record.result else None
    if not preview:
        raise Refusal("not_found", "The job has no such preview. Its `previews` lists those that it has.")
    return await gateway.send_result(request, record, {}, preview)


@router.head("/shared/{id}/{token}", include_in_schema=False)
@router.get(
    "/shared/{id}/{token}",
    summary="Fetch the enlarged image by its share link",
    response_class=Response,
    responses=contract.RESULT_RESPONSES,
    openapi_extra=contract.RESULT_REQUEST,
)
async def get_shared(request: Request, id: JobId, token: str) -> Response:
    """A job's `urls.share`. It needs no key, works as the result's own address does, and ends with the job."""
    record = await asyncio.to_thread(request.app.state.gateway.ledger.get, id, EVERYONE)
    if not (record.share and hmac.compare_digest(record.share.encode(), token.encode(errors="replace"))):
        raise NoSuchJob
    bind_contextvars(job_id=record.id)
    return await _result(request, id, record.owner)


@router.post("/jobs/{id}/cancel", summary="Cancel a job", response_model=Job, responses=contract.JOB_RESPONSES)
async def cancel_job(request: Request, id: JobId) -> Response:
    """Stops the job, queued or running. One that has already ended is given back unchanged."""
    gateway, key = _enter(request, id)
    return _json(_view(request, await asyncio.to_thread(gateway.cancel, id, _scope(key)), key))


@router.delete("/jobs/{id}", summary="Delete a job", status_code=204, responses=contract.JOB_RESPONSES)
async def delete_job(request: Request, id: JobId) -> None:
    """Stops the job if it is under way, and removes it and its files."""
    gateway, key = _enter(request, id)
    await _refuse_operator(gateway, key, id)
    await asyncio.to_thread(gateway.delete, id, key.owner)


@router.head("/models", include_in_schema=False)
@router.get("/models", summary="List the models", responses=contract.MODELS_RESPONSES)
async def list_models(request: Request) -> Models:
    """Each model that a ready worker has. `auto` chooses among the shipped four."""
    gateway, _ = _enter(request)
    fleet = await asyncio.to_thread(gateway.ledger.fleet)
    return Models(results=[Model(**spec.model_dump()) for spec in fleet.models])
