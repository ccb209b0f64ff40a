"""The connection to Redis, and the script in `lua/` through which everything there is changed."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from hdanet.errors import ConfigurationError
from hdanet_jobs.errors import RedisAway
from hdanet_jobs.settings import ServiceSettings

_PARTS = ("records", "queues", "turns", "outbox", "changes", "gateway", "operator", "worker", "janitor")


@contextmanager
def redis_errors() -> Iterator[None]:
    """redis-py's messages hold addresses and paths, so they stay in the cause, which is only logged."""
    try:
        yield
    except redis.AuthenticationError as error:
        raise RedisAway("Redis refuses the service's credentials.") from error
    except redis.ResponseError as error:
        if _from_replica(error):
            raise RedisAway("Redis is a read-only replica: its address must lead to the primary.") from error
        raise RedisAway("Redis refuses to write: its disk or memory is full, or it is older than 6.2.") from error
    except redis.RedisError as error:
        raise RedisAway("Redis does not answer.") from error


def _from_replica(error: redis.ResponseError) -> bool:
    """Redis 6 wraps a script's errors, so that only the text tells."""
    return isinstance(error, redis.ReadOnlyError) or "READONLY" in str(error)


def _text(reply: Any) -> Any:
    if isinstance(reply, list):
        return [_text(item) for item in reply]
    return reply.decode() if isinstance(reply, bytes) else reply


class Steps:
    """Thread-safe. A call is one round trip. It raises `RedisAway`, and may then be made again."""

    def __init__(self, settings: ServiceSettings) -> None:
        if not settings.redis_url:
            raise ConfigurationError("HDANET_REDIS_URL is not set. Set it, or use `hdanet serve`, which runs a Redis.")
        # One try more replaces a connection that a restart broke. The default ten would hold a request for seconds.
        retry = Retry(NoBackoff(), 1, (redis.ConnectionError,))
        url = settings.redis_url.get_secret_value()
        self.redis = redis.Redis.from_url(url, protocol=2, retry=retry, max_connections=1000)  # RQ needs bytes.
        parts = [files(__package__).joinpath(f"lua/{name}.lua").read_text() for name in _PARTS]
        self._script = self.redis.register_script("\n".join([*parts, "return steps[ARGV[1]]()"]))

    def __call__(self, step: str, /, *extra: Any, **arguments: Any) -> Any:
        words = [step, json.dumps({name: value for name, value in arguments.items() if value is not None}), *extra]
        with redis_errors():
            try:
                return _text(self._script(args=words))
            except redis.ResponseError as error:
                if not _from_replica(error):
                    raise
            # After a failover, the address leads to the new primary, and the open connections to the old.
            self.redis.connection_pool.disconnect(inuse_connections=False)
            return _text(self._script(args=words))
