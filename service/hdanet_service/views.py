"""What the routes answer with."""

from typing import Any

from pydantic import BaseModel, Field

from hdanet.api import Input, Job, Output, Preview, Urls
from hdanet.options import Options
from hdanet_jobs.record import Record

_EXAMPLE_URL = "/v1/jobs/6f1c0a9e4b7d42c8a35e90d17b2f8c64"
JOB_EXAMPLE: dict[str, Any] = {
    "id": _EXAMPLE_URL[-32:],
    "status": "succeeded",
    "key_name": "ann",
    "queue_position": None,
    "progress": 1.0,
    "error": None,
    "options": Options().as_given(),
    "input": {"width": 960, "height": 540, "format": "jpeg", "frames": 1},
    "scale": 4,
    "model": "restore",
    "strength": 0.75,
    "model_reason": "It has noise of about 3 levels.",
    "output": {"width": 3840, "height": 2160, "format": "jpeg", "bytes": 1630000},
    "metrics": {
        "device": "cpu",
        "precision": "int16",
        "queue_seconds": 0.002,
        "decode_seconds": 0.01,
        "auto_seconds": 0.003,
        "inference_seconds": 4.9,
        "gpu_seconds": 0,
        "encode_seconds": 0.04,
        "megapixels_per_second": 0.1,
        "tiles": 12,
        "skipped_share": 0,
    },
    "previews": [],
    "created_at": "2027-01-02T12:00:00Z",
    "started_at": "2027-01-02T12:00:00Z",
    "completed_at": "2027-01-02T12:00:05Z",
    "expires_at": "2027-01-03T12:00:05Z",
    "urls": {
        "get": _EXAMPLE_URL,
        "result": f"{_EXAMPLE_URL}/result",
        "cancel": f"{_EXAMPLE_URL}/cancel",
        "share": f"/v1/shared/{_EXAMPLE_URL[-32:]}/0b9d5c41e7a2483f96c1d07e5a38b2f4",
    },
}


def job_of(record: Record, root_path: str, own: bool = True) -> Job:
    """Only the job's own key sees its share link, its webhook and its previews."""
    webhook = {"webhook": record.order.webhook} if own and record.order.webhook else {}
    share = f"{root_path}/v1/shared/{record.id}/{record.share}" if own and record.share else None
    plan, result, url = record.order.plan, record.result, f"{root_path}/v1/jobs/{record.id}"
    header, choice = plan.header, record.choice or plan.choice
    return Job(
        **dict(record),
        options=record.order.options | webhook,
        input=Input(width=header.width, height=header.height, format=header.format, frames=header.frames),
        scale=plan.actual_scale,
        model=choice.model if choice else plan.model,
        strength=choice.strength if choice else None,
        model_reason=choice.reason if choice else None,
        output=Output(width=plan.width, height=plan.height, format=plan.format, bytes=result.bytes if result else None),
        metrics=result.metrics if result else None,
        previews=[Preview(**dict(p), url=f"{url}/previews/{p.name}") for p in result.previews]
        if result and own
        else [],
        urls=Urls(get=url, result=f"{url}/result", cancel=f"{url}/cancel", share=share),
    )


class Health(BaseModel):
    status: str = Field(examples=["ok"])


class Readiness(Health):
    workers: int = Field(description="Warmed workers that are taking jobs.", examples=[1])
    warnings: list[str] = Field(description="Why a worker takes no jobs, or does not use its GPU.", examples=[[]])
