"""What Redis holds of a job. It holds no pixels."""

from datetime import datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Json

from hdanet.api import ENDINGS, Failure, Input, Metrics, Picture, Status
from hdanet.options import Options
from hdanet.types import Model, Scale
from hdanet_jobs.errors import IncompatibleJob

FORMAT_VERSION = 1
"""Goes up when a record changes so that the last release would misread it."""

TRIES = 3
"""How often a job may be running when its worker dies."""

Lane = Literal["tiny", "small", "medium", "large"]
LANES: dict[Lane, float] = {"tiny": 0.07e6, "small": 0.6e6, "medium": 5e6, "large": float("inf")}
"""The most input pixels of a job in each lane. A lane has its own RQ queue and its own slots in every worker."""


class Order(BaseModel):
    """What was asked for. It never changes."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    request_id: str
    options: Options
    limits: dict[str, Any]
    """Those under which the gateway accepted the job: a worker's own must not refuse it later."""
    input: Input
    upload_bytes: int
    store: str
    """The `place` of the gateway's store."""
    scale: Scale
    model: Model
    output: Picture
    media_type: str
    download_name: str
    memory_bytes: int

    @property
    def lane(self) -> Lane:
        return next(lane for lane, most in LANES.items() if self.input.pixels <= most)


class Result(BaseModel):
    file: str
    bytes: int
    metrics: Metrics


class Record(BaseModel):
    id: str
    status: Status
    order: Json[Order]
    progress: float = 0
    crashes: int = 0
    """How often a worker died while it ran this job."""
    result: Json[Result] | None = None
    error: Json[Failure] | None = None
    created_at: datetime
    started_at: datetime | None = None
    completed_at: datetime | None = None
    expires_at: datetime | None = None

    @classmethod
    def from_hash(cls, flat: list[str]) -> Self:
        fields = dict(zip(flat[::2], flat[1::2], strict=True))
        if fields["version"] != str(FORMAT_VERSION):
            raise IncompatibleJob(
                f"The job's record has format {fields['version']}, and this release reads format {FORMAT_VERSION}."
            )
        return cls.model_validate(fields)

    @property
    def ended(self) -> bool:
        return self.status in ENDINGS


def upload_file(job_id: str) -> str:
    return f"uploads/{job_id}"


def result_file(job_id: str, attempt: str) -> str:
    """Each try has its own name, so a worker that was given up for dead cannot touch its successor's result."""
    return f"results/{job_id}.{attempt}"
