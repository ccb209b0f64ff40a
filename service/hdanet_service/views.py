"""A job as clients see it."""

from datetime import datetime
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field

from hdanet.types import Model, Scale
from hdanet_jobs.record import Failure, Input, Metrics, Picture, Record, Status

_EXAMPLE_URL = "/v1/jobs/6f1c0a9e4b7d42c8a35e90d17b2f8c64"
_EXAMPLE: dict[str, Any] = {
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


class Output(Picture):
    bytes: int | None = Field(description="Null until the job has succeeded.")


class Urls(BaseModel):
    """Paths on the gateway that gave them, so they hold behind any proxy."""

    get: str
    result: str
    cancel: str


class Job(BaseModel):
    model_config = ConfigDict(json_schema_extra={"examples": [_EXAMPLE]})

    id: str = Field(description="128 random bits.")
    status: Status
    progress: float = Field(ge=0, le=1, description="1 only when the job has succeeded.")
    error: Failure | None = Field(description="Why the job failed.")
    input: Input
    scale: Scale
    model: Model
    output: Output
    metrics: Metrics | None = Field(description="Null until the job has succeeded.")
    created_at: datetime
    started_at: datetime | None
    completed_at: datetime | None
    expires_at: datetime | None = Field(description="When the job and its result go. Null until it has ended.")
    urls: Urls

    @classmethod
    def of(cls, record: Record, root_path: str) -> Self:
        order, result, url = record.order, record.result, f"{root_path}/v1/jobs/{record.id}"
        return cls(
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
