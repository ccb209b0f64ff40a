"""Connects an operator's command to the Redis of the service."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import SecretStr

from hdanet.errors import HDANetError, printable
from hdanet_cli.serving import begin
from hdanet_cli.serving.own_redis import FolderInUse, address_file, own_redis
from hdanet_cli.serving.parts import process_group
from hdanet_jobs.errors import RedisAway
from hdanet_jobs.ledger import Ledger
from hdanet_jobs.settings import ServiceSettings

_PATIENCE_SECONDS = 60  # for Redis to load its file


class Service(NamedTuple):
    ledger: Ledger
    data_dir: Path
    stopped: bool = False
    """It is the data folder of a `hdanet serve` that is not running."""


@contextmanager
def reach_service(must_exist: bool) -> Iterator[Service]:
    """Without `HDANET_REDIS_URL`, that of `hdanet serve`. If that is not running, its Redis runs for the while."""
    settings = ServiceSettings.load()
    begin(settings, "operator")
    if settings.redis_url:
        yield Service(Ledger(settings), settings.data_dir)
        return
    if must_exist and not address_file(settings.data_dir).parent.is_dir():
        raise HDANetError(
            f"`hdanet serve` has never run on {printable(settings.data_dir)}. "
            "Set the service's HDANET_DATA_DIR, or its HDANET_REDIS_URL."
        )
    with ExitStack() as stack:
        process, deadline = None, time.monotonic() + _PATIENCE_SECONDS
        while True:
            with suppress(FolderInUse):
                process = process or stack.enter_context(_running_redis(settings.data_dir))
            if ledger := _answering(settings):
                break
            if time.monotonic() > deadline or (process and process.poll() is not None):
                log = settings.data_dir / "redis/redis.log"
                raise HDANetError(f"The Redis of `hdanet serve` does not answer: see {log}.")
            time.sleep(0.05)
        yield Service(ledger, settings.data_dir, stopped=process is not None)


@contextmanager
def _running_redis(data_dir: Path) -> Iterator["subprocess.Popen[bytes]"]:
    with (
        own_redis(data_dir, patience_seconds=0) as redis,
        process_group() as group,
        subprocess.Popen(
            redis.command, stdin=subprocess.DEVNULL, pass_fds=[redis.lock], process_group=group
        ) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()


def _answering(settings: ServiceSettings) -> Ledger | None:
    with suppress(FileNotFoundError, RedisAway):
        if url := address_file(settings.data_dir).read_text():
            ledger = Ledger(settings.model_copy(update={"redis_url": SecretStr(url)}))
            ledger.open_jobs()
            return ledger
    return None
