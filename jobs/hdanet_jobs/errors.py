"""What can go wrong with a job, apart from its image."""

from hdanet.errors import HDANetError


class Unavailable(HDANetError):
    """Something that the service depends on is away. The same request can succeed later."""

    @property
    def cause(self) -> str:
        """The library's own words, for the log alone: they may hold a path or an address, though no password."""
        return str(self.__cause__ or "").partition("\n")[0]


class RedisAway(Unavailable):
    code = "redis_unavailable"


class StoreAway(Unavailable):
    code = "store_unavailable"


class IntakePaused(Unavailable):
    code = "intake_paused"

    def __init__(self) -> None:
        super().__init__("New jobs are paused for maintenance, until an operator runs `hdanet resume`.")


class KeyRevoked(HDANetError):
    code = "unauthorized"


class QueueFull(HDANetError):
    code = "queue_full"


class StoreFull(QueueFull):
    code = "store_full"


class KeyReused(HDANetError):
    code = "idempotency_key_reused"


class NoSuchJob(HDANetError):
    code = "job_not_found"

    def __init__(self) -> None:
        super().__init__("There is no such job. It may have expired or been deleted.")


class FileLost(HDANetError):
    """A file that a record names is missing from the store, or has another size."""

    code = "file_lost"


class IncompatibleJob(HDANetError):
    code = "incompatible_job"
