"""What Redis holds of a job. It holds no pixels."""

from datetime import datetime
from typing import Literal, Self

from pydantic import BaseModel, Field, Json

from hdanet.options import Options
from hdanet.types import Model, Scale
from hdanet_jobs.errors import IncompatibleJob

FORMAT_VERSION = 1
"""Goes up when a record changes so that the last release would misread it."""

Status = Literal["queued", "processing", "succeeded", "failed", "canceled"]
ENDINGS: tuple[Status, ...] = ("succeeded", "failed", "canceled")

Lane = Literal["small", "medium", "large"]
LANES: dict[Lane, float] = {"small": 0.35e6, "medium": 3e6, "large": float("inf")}
"""The most input pixels of a job in each lane. A lane has its own RQ queue and its own slots in every worker."""


class Picture(BaseModel):
    width: int = Field(description="In pixels, upright.", examples=[960])
    height: int = Field(examples=[540])
    format: str = Field(examples=["jpeg"])


class Input(Picture):
    frames: int = Field(description="Frames of an animation, or pages of a TIFF.", examples=[1])

    @property
    def pixels(self) -> int:
        return self.width * self.height * self.frames


class Order(BaseModel):
    """What was asked for. It never changes."""

    request_id: str
    options: Options
    limits: dict[str, float]
    """Those under which the gateway accepted the job: a worker's own must not refuse it later."""
    input: Input
    upload_bytes: int
    scale: Scale
    model: Model
    output: Picture
    media_type: str
    download_name: str
    memory_bytes: int

    @property
    def lane(self) -> Lane:
        return next(lane for lane, most in LANES.items() if self.input.pixels <= most)


class Failure(BaseModel):
    code: str = Field(description="Stable, for programs.", examples=["damaged_image"])
    detail: str = Field(description="The cause, for people.", examples=["The file is damaged or truncated."])


class Metrics(BaseModel):
    device: str = Field(description="`cpu` or `cuda`.")
    queue_seconds: float = Field(description="From acceptance to the start of the try that succeeded.")
    decode_seconds: float
    inference_seconds: float = Field(description="Spent waiting for the network, other jobs' turns included.")
    gpu_seconds: float = Field(description="The job's share, by pixels, of its batches' GPU time; 0 on a CPU.")
    encode_seconds: float
    megapixels_per_second: float = Field(description="Input megapixels over the time from start to stored result.")
    tiles: int
    skipped_share: float = Field(description="The share of the input that was flat and needed no network.")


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
