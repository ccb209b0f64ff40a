"""A job as the HTTP API shows it. The gateway writes these models, and the client reads them."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from hdanet.types import Model, Scale

Status = Literal["queued", "processing", "succeeded", "failed", "canceled"]
ENDINGS: tuple[Status, ...] = ("succeeded", "failed", "canceled")


class Picture(BaseModel):
    width: int = Field(description="In pixels, upright.", examples=[960])
    height: int = Field(examples=[540])
    format: str = Field(examples=["jpeg"])


class Input(Picture):
    frames: int = Field(description="Frames of an animation, or pages of a TIFF.", examples=[1])

    @property
    def pixels(self) -> int:
        return self.width * self.height * self.frames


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


class Output(Picture):
    bytes: int | None = Field(description="Null until the job has succeeded.")


class Urls(BaseModel):
    """Paths on the gateway that gave them, so they hold behind any proxy."""

    get: str
    result: str
    cancel: str


class Job(BaseModel):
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
