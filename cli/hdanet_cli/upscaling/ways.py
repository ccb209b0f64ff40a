"""The two ways to carry out a task: on this machine, or through a gateway."""

import hashlib
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack

from hdanet import pipeline
from hdanet.budget import Budget, Share
from hdanet.client import Client
from hdanet.files import new_file
from hdanet.library import shared_catalogue, shared_engine
from hdanet.machine import memory_limit
from hdanet.models import SHIPPED, Choice, ModelSpec, find_model
from hdanet.settings import Limits
from hdanet.tally import Tally
from hdanet_cli.commands import explained
from hdanet_cli.upscaling.tasks import Task

Report = Callable[[float], None]
"""Hears how much of a task is done. Raises `Stopped` once the run is ending."""


class Stopped(Exception):
    pass


class Local:
    def __init__(self) -> None:
        self.limits, self._budget = Limits.load(), Budget(memory_limit() / 2)

    def find(self, model: str) -> tuple[ModelSpec, str]:
        """With a checksum of its file, so that a rerun notices other weights under the same name."""
        spec, path = shared_catalogue().find(model), shared_catalogue().file(model)
        return spec, hashlib.sha256(path.read_bytes()).hexdigest() if path else ""

    def enlarge(self, task: Task, overwrite: bool, report: Report) -> Choice:
        tally: Tally = Tally(check=lambda: report(tally.progress))
        with ExitStack() as stack:
            self._budget.acquire(share := Share("large", task.plan.memory_bytes), tally.check)
            stack.callback(self._budget.release, share)
            unfinished = stack.enter_context(new_file(task.target, overwrite=overwrite))
            return pipeline.upscale_file(task.source, unfinished, task.plan, shared_engine(), tally)


class Remote:
    limits = Limits(max_upload_mb=1e9, max_output_megapixels=1e9, max_frames=10**9)  # the gateway has its own

    def __init__(self, url: str, api_key: str | None) -> None:
        self._thread = threading.local()
        self._client = Client(url, api_key, pause=self._pause)

    def _pause(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            self._thread.report(0)
            time.sleep(0.1)

    def find(self, model: str) -> tuple[ModelSpec, str]:
        if spec := SHIPPED.get("restore" if model == "auto" else model):
            return spec, ""
        self._thread.report = lambda share: None
        with explained():
            served = [ModelSpec(**listed.model_dump()) for listed in self._client.models()]
        return find_model(model, [*SHIPPED.values(), *served]), ""

    def enlarge(self, task: Task, overwrite: bool, report: Report) -> Choice:
        self._thread.report = report
        options = task.options.as_given()
        with explained():
            job = self._client.upscale(
                task.source, task.target, overwrite=overwrite, on_progress=lambda job: report(job.progress), **options
            )
        return Choice(model=job.model, strength=job.strength, reason=job.model_reason or "")
