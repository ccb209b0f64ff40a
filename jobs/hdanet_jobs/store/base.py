"""What every store does, and the local folder for files in transit that each has."""

import errno
import os
import shutil
import tempfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from hdanet_jobs.errors import FileLost, StoreAway

CHUNK_BYTES = 1 << 20


@contextmanager
def disk_errors() -> Iterator[None]:
    """The system's own message may hold a path, so only the text of its number is passed on."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise StoreAway("The disk is full.") from error
        raise StoreAway(f"The store cannot be used: {os.strerror(error.errno or errno.EIO).lower()}.") from error


def ages(folder: Path) -> Iterator[tuple[str, float]]:
    """Each file's name, and when it was last written."""
    with disk_errors(), suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                yield entry.name, entry.stat().st_mtime


def require_whole(actual_bytes: int | None, expected_bytes: int) -> None:
    """A power cut can leave a file short, or missing, after Redis has recorded it."""
    if actual_bytes != expected_bytes:
        raise FileLost("The job's file is missing from the store, or incomplete. Submit the image again.")


class Store(ABC):
    """Thread-safe and blocking. A file is stored whole or not at all. Every method raises `StoreAway`."""

    on_disk: bool
    """Whether the stored files lie on the disk that holds `scratch`."""

    def __init__(self, place: str | Path, scratch: Path, min_free_bytes: float) -> None:
        self.place = f"{zlib.crc32(os.fsencode(place)):08x}"
        """The same wherever the store has the same address."""
        self.scratch = scratch
        self.min_free_bytes = min_free_bytes

    def free_disk_bytes(self) -> int:
        with disk_errors():
            if not self.scratch.is_dir():
                self.scratch.mkdir(0o700, parents=True, exist_ok=True)
            return shutil.disk_usage(self.scratch).free

    def check_disk(self, needed_bytes: float = 0) -> float:
        """Gives the bytes that may still be written."""
        if (room := (free := self.free_disk_bytes()) - self.min_free_bytes) < needed_bytes:
            needs = f", and the result needs over {needed_bytes / 1e6:.3g} MB" if needed_bytes else ""
            raise StoreAway(
                f"The disk is full: {free / 1e6:.0f} MB are free, {self.min_free_bytes / 1e6:g} MB must stay so{needs}."
            )
        return room

    def check(self) -> None:
        """Proves that a file can be stored now."""
        self.check_disk()
        with disk_errors(), tempfile.TemporaryFile(dir=self.scratch) as file:
            file.write(bytes(1 << 16))

    def discard_scratch(self, name: str) -> None:
        with suppress(OSError):
            (self.scratch / name).unlink()

    @abstractmethod
    def put(self, file: str, source: Path) -> None:
        """Stores a file that lies in `scratch`, from where it may vanish."""

    @abstractmethod
    def fetch(self, file: str, size: int, scratch_name: str) -> AbstractContextManager[Path]:
        """The file as a local path, for reading. Raises `FileLost` unless it has this size."""

    @abstractmethod
    def read(self, file: str, size: int, start: int, stop: int) -> Generator[bytes, None, None]:
        """Chunks of a range of the file. The first raises `FileLost` unless the file has this size."""

    @abstractmethod
    def delete(self, files: list[str]) -> None:
        """Those that do not exist are passed over."""

    @abstractmethod
    def touch(self, file: str) -> None:
        """Stores an empty file, or renews its date."""

    @abstractmethod
    def listing(self, shelf: str) -> Iterator[tuple[str, float]]:
        """Every file in that folder of the store, and when it was written."""
