"""What the routes answer with."""

from typing import Any

from pydantic import BaseModel, Field

from hdanet.api import Job, Output, Urls
from hdanet_jobs.record import Record

_EXAMPLE_URL = "/v1/jobs/6f1c0a9e4b7d42c8a35e90d17b2f8c64"
JOB_EXAMPLE: dict[str, Any] = {
    "id": _EXAMPLE_URL[-32:],
    "status": "succeeded",
    "progress": 1.0,
    "error": None,
    "input": {"width": 960, "height": 540, "format": "jpeg", "frames": 1},
    "scale": 4,
    "model": "photo",
    "output": {"width": 3840, "height": 2160, "format": "jpeg", "bytes": 1630000},
    "metrics": {
        "device": "cpu",
        "queue_seconds": 0.002,
        "decode_seconds": 0.01,
        "inference_seconds": 4.9,
        "gpu_seconds": 0,
        "encode_seconds": 0.04,
        "megapixels_per_second": 0.1,
        "tiles": 12,
        "skipped_share": 0,
    },
    "created_at": "2027-01-02T12:00:00Z",
    "started_at": "2027-01-02T12:00:00Z",
    "completed_at": "2027-01-02T12:00:05Z",
    "expires_at": "2027-01-03T12:00:05Z",
    "urls": {"get": _EXAMPLE_URL, "result": f"{_EXAMPLE_URL}/result", "cancel": f"{_EXAMPLE_URL}/cancel"},
}


def job_of(record: Record, root_path: str) -> Job:
    order, result, url = record.order, record.result, f"{root_path}/v1/jobs/{record.id}"
    return Job(
        **dict(record),
        input=order.input,
        scale=order.scale,
        model=order.model,
        output=Output(**dict(order.output), bytes=result.bytes if result else None),
        metrics=result.metrics if result else None,
        urls=Urls(get=url, result=f"{url}/result", cancel=f"{url}/cancel"),
    )


class Health(BaseModel):
    status: str = Field(examples=["ok"])


class Readiness(Health):
    workers: int = Field(description="Warmed workers that are taking jobs.", examples=[1])
