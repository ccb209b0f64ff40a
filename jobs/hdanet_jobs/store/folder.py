"""A store in a folder. Files are renamed into place and read where they lie: none is ever copied."""

import os
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from hdanet_jobs.store.base import CHUNK_BYTES, Store, ages, disk_errors, require_whole


class FolderStore(Store):
    on_disk = True

    def __init__(self, root: Path, min_free_bytes: float) -> None:
        super().__init__(root, root / "scratch", min_free_bytes)
        self._root = root

    def put(self, file: str, source: Path) -> None:
        with disk_errors():
            (self._root / file).parent.mkdir(0o700, exist_ok=True)
            source.replace(self._root / file)

    @contextmanager
    def _open(self, file: str, size: int) -> Iterator[BinaryIO]:
        with disk_errors():
            try:
                opened = (self._root / file).open("rb")
            except FileNotFoundError:
                (self._root / file).parent.stat()  # If that is gone too, the store is away rather than the file lost.
                require_whole(None, size)
            with opened:
                require_whole(os.fstat(opened.fileno()).st_size, size)
                yield opened

    @contextmanager
    def fetch(self, file: str, size: int, scratch_name: str) -> Iterator[Path]:
        with self._open(file, size):
            yield self._root / file

    def read(self, file: str, size: int, start: int, stop: int) -> Generator[bytes, None, None]:
        with self._open(file, size) as opened:
            opened.seek(start)
            for position in range(start, stop, CHUNK_BYTES):
                yield opened.read(min(CHUNK_BYTES, stop - position))

    def delete(self, files: list[str]) -> None:
        with disk_errors():
            for file in files:
                (self._root / file).unlink(missing_ok=True)

    def touch(self, file: str) -> None:
        with disk_errors():
            (self._root / file).parent.mkdir(0o700, exist_ok=True)
            (self._root / file).touch()

    def listing(self, shelf: str) -> Iterator[tuple[str, float]]:
        return ((f"{shelf}/{name}", written) for name, written in ages(self._root / shelf))
