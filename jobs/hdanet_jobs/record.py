"""What Redis holds of a job. It holds no pixels."""

import json
from datetime import datetime
from typing import Any, Self

from pydantic import BaseModel, Json

from hdanet.api import ENDINGS, Failure, Metrics, Side, Status
from hdanet.images import Plan
from hdanet.models import Choice
from hdanet_jobs.errors import IncompatibleJob

FORMAT_VERSION = 3
"""Goes up when a record changes so that the last release would misread it. `_upgraded` reads the older ones."""

TRIES = 3
"""How often a job may be running when its worker dies."""


class Order(BaseModel):
    """What the gateway accepted. It never changes, and a worker carries out its plan without planning again."""

    request_id: str
    options: dict[str, Any]
    """As they were asked for. They are only shown, so no change to the options can break a stored job."""
    plan: Plan
    store: str
    """The `place` of the gateway's store."""
    download_name: str
    webhook: str | None = None

    @property
    def upload_bytes(self) -> int:
        return self.plan.header.file_bytes

    @property
    def expected_bytes(self) -> int:
        """Of the upload and the result together, if both are compressed alike."""
        result = round(min(self.upload_bytes / self.plan.header.pixels, 8) * self.plan.output_pixels)
        return self.upload_bytes + result * (2 if self.plan.previewed_pixels else 1)


class StoredPreview(BaseModel):
    side: Side
    page: int
    width: int
    height: int
    start: int
    stop: int

    @property
    def name(self) -> str:
        return f"{self.side}-{self.page}"


class Result(BaseModel):
    file: str
    bytes: int
    metrics: Metrics
    previews: list[StoredPreview] = []
    """They follow the result in its file, so they are counted, kept and deleted with it."""

    @property
    def file_bytes(self) -> int:
        return self.previews[-1].stop if self.previews else self.bytes


class Record(BaseModel):
    id: str
    owner: str
    key_name: str | None = None
    share: str | None = None
    """The secret in the link that needs no key."""
    status: Status
    queue_position: int | None = None
    order: Json[Order]
    upload: str
    """Its file in the store."""
    disk_bytes: int = 0
    """The free space that the result needs at least, as an earlier try has shown."""
    progress: float = 0
    choice: Json[Choice] | None = None
    """The model that a worker has settled on."""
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
        if int(fields["version"]) > FORMAT_VERSION:
            raise IncompatibleJob(
                f"The job's record has format {fields['version']}, and this release reads up to {FORMAT_VERSION}."
            )
        return cls.model_validate(_upgraded(fields))

    @property
    def ended(self) -> bool:
        return self.status in ENDINGS

    def result_file(self, attempt: str) -> str:
        """Each try has its own name, so a worker that was given up for dead cannot touch its successor's result."""
        return f"results/{self.upload.removeprefix('uploads/')}.{attempt}"


def _upgraded(fields: dict[str, str]) -> dict[str, str]:
    """Redis keeps each record as it was written, so that the release that wrote it can still read it."""
    if fields["version"] != "1":
        return fields
    old = json.loads(fields["order"])
    header, options = old["input"] | {"file_bytes": old["upload_bytes"]}, old["options"]
    plan = {
        "header": header,
        "scale": old["scale"],
        "model": old["model"],
        "format": old["output"]["format"],
        "output_quality": options["output_quality"],
        "metadata": options["metadata"],
        "cost": header["width"] * header["height"] * header["frames"],
        "memory_bytes": old["memory_bytes"],
    }
    choice = Choice(model=old["model"])
    if options["model"] == "auto":
        choice = Choice(model=old["model"], reason="An earlier release chose it, by how the file was compressed.")
    return fields | {"order": json.dumps(old | {"plan": plan}), "choice": choice.model_dump_json()}


def upload_file(ledger_id: str, job_id: str) -> str:
    return f"uploads/{ledger_id}-{job_id}"
