"""A worker's own settings."""

from pathlib import Path

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from hdanet_jobs.settings import Seconds, ServiceSettings


class WorkerSettings(ServiceSettings):
    slots: PositiveInt | None = None
    """How many small, how many medium and how many large jobs a worker runs at once. By default 2 on a CPU, where the
    network is the limit; on a GPU, where encoding is, one for each core, from 4 to 16."""
    memory_budget_mb: PositiveFloat | None = None
    """Main memory for all of a worker's running jobs. By default, half of the machine's or of the container's limit."""
    job_timeout_seconds: Seconds = 3600
    """A job that has run for this long fails."""
    drain_seconds: NonNegativeFloat = 25
    """After SIGTERM, how long running jobs may go on before they are put back in the queue."""
    health_file: Path | None = None
    """A file that the worker touches twice a second while it is warm and reaches Redis and the store."""
