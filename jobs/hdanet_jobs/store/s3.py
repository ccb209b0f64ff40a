"""A store in an S3 bucket."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from pathlib import Path

import obstore.store
from obstore.exceptions import BaseError, PermissionDeniedError, UnauthenticatedError

from hdanet.errors import ConfigurationError
from hdanet_jobs.errors import StoreAway
from hdanet_jobs.store.base import CHUNK_BYTES, Store, disk_errors, require_whole

SILENCE_SECONDS = 30
SLOWEST_BYTES_A_SECOND = 5000
_PART_BYTES, _PARTS_AT_ONCE = 5 << 20, 4


@contextmanager
def _s3_errors() -> Iterator[None]:
    try:
        yield
    except (PermissionDeniedError, UnauthenticatedError) as error:
        raise StoreAway("The store refuses the service's credentials.") from error
    except FileNotFoundError as error:
        raise StoreAway("The store's bucket does not exist.") from error
    except (BaseError, OSError) as error:
        raise StoreAway("The store does not answer, or refuses the request.") from error


@cache
def _open(url: str, silence_seconds: int, retries: int) -> obstore.store.S3Store:
    return obstore.store.S3Store.from_url(
        url,
        disable_bulk_delete=True,  # which some stores lack
        # HTTP is used only if AWS_ENDPOINT_URL says so. A download lasts as long as its slowest reader.
        client_options={"allow_http": True, "timeout": "6h", "read_timeout": timedelta(seconds=silence_seconds)},
        # The default is ten retries, while a client waits for its 503. No request is too old for one.
        retry_config={"max_retries": retries, "retry_timeout": timedelta(hours=6)},
    )


class S3Store(Store):
    on_disk = False

    def __init__(self, url: str, scratch: Path, min_free_bytes: float) -> None:
        super().__init__(url.rstrip("/"), scratch, min_free_bytes)
        self._url = url
        try:
            self._bucket = _open(url, SILENCE_SECONDS, retries=2)
            self._impatient = _open(url, silence_seconds=3, retries=0)
        except BaseError:
            raise ConfigurationError("HDANET_STORE_URL and the AWS_* variables do not describe an S3 store.") from None

    def check(self) -> None:
        super().check()
        with _s3_errors():
            self._impatient.put("probe", b"")

    def put(self, file: str, source: Path) -> None:
        # obstore's clock for silence runs while it is still sending, so it must allow for that. Sizes are rounded up
        # to a power of 16, since each limit needs a client of its own.
        with disk_errors():
            in_flight = min(16 ** max(4, -(-source.stat().st_size.bit_length() // 4)), _PART_BYTES * _PARTS_AT_ONCE)
        with _s3_errors():
            patient = _open(self._url, SILENCE_SECONDS + in_flight // SLOWEST_BYTES_A_SECOND, retries=2)
            patient.put(file, source, chunk_size=_PART_BYTES, max_concurrency=_PARTS_AT_ONCE)

    @contextmanager
    def fetch(self, file: str, size: int, scratch_name: str) -> Iterator[Path]:
        try:
            with disk_errors(), (self.scratch / scratch_name).open("wb") as copy:
                copy.writelines(self.read(file, size, 0, size))
            yield self.scratch / scratch_name
        finally:
            self.discard_scratch(scratch_name)

    def read(self, file: str, size: int, start: int, stop: int) -> Generator[bytes, None, None]:
        with _s3_errors():
            try:
                reply = self._bucket.get(file, options={} if stop - start == size else {"range": (start, stop)})
            except FileNotFoundError:
                self.check()  # If the bucket is gone too, the store is away rather than the file lost.
                require_whole(None, size)
            require_whole(reply.meta["size"], size)
            yield from map(bytes, reply.stream(CHUNK_BYTES))

    def delete(self, files: list[str]) -> None:
        with _s3_errors():
            self._bucket.delete(files)

    def touch(self, file: str) -> None:
        with _s3_errors():
            self._bucket.put(file, b"")

    def listing(self, shelf: str) -> Iterator[tuple[str, float]]:
        with _s3_errors():
            for page in self._bucket.list(shelf):
                yield from ((entry["path"], entry["last_modified"].timestamp()) for entry in page)
