"""A worker's own settings."""

from pathlib import Path

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from hdanet_jobs.settings import Seconds, ServiceSettings


class WorkerSettings(ServiceSettings):
    slots: PositiveInt | None = None
    """How many jobs of each of the four sizes a worker runs at once. By default one for each core, from 4 to 16; but
    on a CPU only 2 of each size above the smallest, since those keep every core busy."""
    memory_budget_mb: PositiveFloat | None = None
    """Main memory for all of a worker's running jobs. By default, half of the machine's or of the container's limit,
    or what the worker itself leaves of that if it is less."""
    job_timeout_seconds: Seconds = 3600
    """A job that has had this much of the worker's time fails. Time spent on other jobs does not count."""
    drain_seconds: NonNegativeFloat = 25
    """After SIGTERM, how long running jobs may go on before they are put back in the queue."""
    health_file: Path | None = None
    """A file that the worker touches twice a second while it is warm, reaches Redis, and has no fault of the
    store outstanding."""
