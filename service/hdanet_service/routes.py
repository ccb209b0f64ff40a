"""The routes under /v1."""

import asyncio
import re
from typing import Annotated

from fastapi import APIRouter, Path, Request, Response
from starlette.responses import RedirectResponse
from structlog.contextvars import bind_contextvars

from hdanet.api import Job, Model, Models
from hdanet_jobs.record import Record
from hdanet_service import contract
from hdanet_service.download import send_result
from hdanet_service.gateway import Gateway
from hdanet_service.negotiation import MAX_WAIT_SECONDS, image_types, wait_seconds
from hdanet_service.problems import STATUS_OF_CODE, Refusal
from hdanet_service.views import job_of

router = APIRouter(prefix="/v1", tags=["Jobs"])
JobId = Annotated[str, Path(description="The job's `id`.", examples=["6f1c0a9e4b7d42c8a35e90d17b2f8c64"])]


def _enter(request: Request, job_id: str = "") -> tuple[Gateway, str]:
    gateway: Gateway = request.app.state.gateway
    if re.fullmatch("[0-9a-f]{32}", job_id):
        bind_contextvars(job_id=job_id)
    return gateway, gateway.auth.owner(request.headers)


def _view(request: Request, record: Record) -> Job:
    return job_of(record, request.scope["root_path"])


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
    gateway, owner = _enter(request)
    accepted = image_types(request.headers)
    wait = wait_seconds(request.headers, MAX_WAIT_SECONDS if accepted else 0)
    record = await gateway.submit(request, owner, wait, accepted)
    job = _view(request, record)
    location = {"Location": job.urls.get}
    if not accepted:
        return _json(job, 200 if record.ended and wait else 202, location)
    if not record.ended:
        return RedirectResponse(job.urls.result, 303)
    if record.error and STATUS_OF_CODE.get(record.error.code) in (413, 415, 422):
        raise Refusal(record.error.code, record.error.detail, location)  # Damage that the header did not show.
    return await send_result(request, record, gateway.store, location)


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
    gateway, owner = _enter(request, id)
    return _json(_view(request, await gateway.get(request, id, owner, wait_seconds(request.headers))))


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
    gateway, owner = _enter(request, id)
    patient = bool(image_types(request.headers))
    wait = wait_seconds(request.headers, MAX_WAIT_SECONDS if patient else 0)
    record = await gateway.get(request, id, owner, wait)
    if patient and wait and not record.ended:
        return RedirectResponse(_view(request, record).urls.result, 303)
    return await send_result(request, record, gateway.store, {})


@router.post("/jobs/{id}/cancel", summary="Cancel a job", response_model=Job, responses=contract.JOB_RESPONSES)
async def cancel_job(request: Request, id: JobId) -> Response:
    """Stops the job, queued or running. One that has already ended is given back unchanged."""
    gateway, owner = _enter(request, id)
    return _json(_view(request, await asyncio.to_thread(gateway.cancel, id, owner)))


@router.delete("/jobs/{id}", summary="Delete a job", status_code=204, responses=contract.JOB_RESPONSES)
async def delete_job(request: Request, id: JobId) -> None:
    """Stops the job if it is under way, and removes it and its files."""
    gateway, owner = _enter(request, id)
    await asyncio.to_thread(gateway.delete, id, owner)


@router.head("/models", include_in_schema=False)
@router.get("/models", summary="List the models", responses=contract.MODELS_RESPONSES)
async def list_models(request: Request) -> Models:
    """Each model that a ready worker has. `auto` chooses among the shipped four."""
    gateway, _ = _enter(request)
    fleet = await asyncio.to_thread(gateway.ledger.fleet)
    return Models(results=[Model(**spec.model_dump()) for spec in fleet.models])
