"""A job as the HTTP API shows it. The gateway writes these models, and the client reads them."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

Status = Literal["queued", "processing", "succeeded", "failed", "canceled"]
Side = Literal["before", "after"]
ENDINGS: tuple[Status, ...] = ("succeeded", "failed", "canceled")


class ImageInfo(BaseModel):
    width: int = Field(description="In pixels, upright.", examples=[960])
    height: int = Field(examples=[540])
    format: str = Field(examples=["jpeg"])


class Input(ImageInfo):
    frames: int = Field(description="Frames of an animation, or pages of a TIFF.", examples=[1])


class Failure(BaseModel):
    code: str = Field(description="Stable, for programs.", examples=["damaged_image"])
    detail: str = Field(description="The cause, for people.", examples=["The file is damaged or truncated."])


class Metrics(BaseModel):
    device: str = Field(description="`cpu` or `cuda`.")
    precision: str | None = Field(
        default=None, description="`int16`, `fp16`, `bf16` or `fp32`. Null if no network ran.", examples=["int16"]
    )
    queue_seconds: float = Field(description="From acceptance to the start of the try that succeeded.")
    decode_seconds: float
    auto_seconds: float = Field(default=0, description="The part of `decode_seconds` that went to choosing a model.")
    inference_seconds: float = Field(description="Spent waiting for the network, other jobs' turns included.")
    gpu_seconds: float = Field(
        description="The job's share of the time that its batches held the GPU's streams; 0 on a CPU."
    )
    encode_seconds: float
    megapixels_per_second: float = Field(description="Input megapixels over the time from start to stored result.")
    tiles: int
    skipped_share: float = Field(
        description="The share of the input that was flat or still and needed no network, or smooth and left it early."
    )


class Output(ImageInfo):
    bytes: int | None = Field(description="Null until the job has succeeded.")


class Preview(BaseModel):
    side: Side = Field(description="Of the input, or of the result.")
    page: int = Field(description="From 1. An animation is one page.")
    width: int
    height: int
    url: str


class Urls(BaseModel):
    """Paths on the gateway that gave them, so they hold behind any proxy."""

    get: str
    result: str
    cancel: str
    share: str | None = Field(
        default=None, description="The result, for anyone who has this link and no key. Null in another key's job."
    )


class Job(BaseModel):
    id: str = Field(description="128 random bits.")
    status: Status
    key_name: str | None = Field(default=None, description="The name of the key that made it. Null without keys.")
    queue_position: int | None = Field(
        default=None, description="While it is queued: about its place among the jobs of its size. 1 is the next."
    )
    progress: float = Field(ge=0, le=1, description="1 only when the job has succeeded.")
    error: Failure | None = Field(description="Why the job failed.")
    options: dict[str, Any] = Field(default={}, description="As they were asked for, with the defaults filled in.")
    input: Input
    scale: int | float = Field(description="For a `width` or `height`, what it comes to.")
    model: str = Field(description="The model that runs; `auto` until a worker has looked at the picture.")
    strength: float | None = Field(default=None, description="Null unless the model is `restore`.")
    model_reason: str | None = Field(default=None, description="Why that model, for people. Null while it is `auto`.")
    output: Output
    metrics: Metrics | None = Field(description="Null until the job has succeeded.")
    previews: list[Preview] = Field(default=[], description="With `previews=true`, once the job has succeeded.")
    created_at: datetime
    started_at: datetime | None
    completed_at: datetime | None
    expires_at: datetime | None = Field(description="When the job and its result go. Null until it has ended.")
    urls: Urls


class Jobs(BaseModel):
    results: list[Job] = Field(description="Newest first.")
    next: str | None = Field(description="The path of the next page. Null on the last.")


class Event(BaseModel):
    """What a webhook is sent."""

    type: str = Field(description="`job.succeeded`, `job.failed` or `job.canceled`.")
    timestamp: datetime = Field(description="When the job ended.")
    data: Job


class Model(BaseModel):
    id: str = Field(description="The value for the option `model`.", examples=["restore"])
    suits: str = Field(description="What it is for, or else what kind of network it is.", examples=["Old scans"])
    scales: list[int] = Field(
        description="Its native scales. Others are resampled. `pixel` has none.", examples=[[2, 3, 4]]
    )


class Models(BaseModel):
    results: list[Model]
