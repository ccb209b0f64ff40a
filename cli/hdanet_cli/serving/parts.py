"""Child processes that are restarted when they die, and never outlive their supervisor."""

import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial

from hdanet_jobs.logs import log

_WATCHDOG = "trap '' HUP INT TERM; read _ && exit; kill -s INT 0; sleep 2; kill -s KILL 0"


@contextmanager
def process_group() -> Iterator[int]:
    """A group for the parts, which keeps the terminal's Ctrl-C from them, so that they can be stopped in order. Its
    leader waits on a pipe from this process. If that closes unannounced, as on SIGKILL, it ends the whole group."""
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG], stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, process_group=0
    ) as watchdog:
        try:
            yield watchdog.pid
        finally:
            watchdog.communicate(b"\n")


class Part:
    def __init__(self, name: str, command: list[str], group: int, env: Mapping[str, str], *inherited: int) -> None:
        self.name = name
        self._start = partial(
            subprocess.Popen, command, stdin=subprocess.DEVNULL, env=env, pass_fds=inherited, process_group=group
        )
        self._process = self._start()
        self._started_at = time.monotonic()
        self._restart_at: float | None = None
        self._pause = 0.0

    @property
    def exit_status(self) -> int | None:
        return self._process.poll()

    def revive(self) -> None:
        """Restarts the part if it has died: at once, or if it keeps dying young, after a growing pause."""
        now = time.monotonic()
        if self.exit_status is not None and self._restart_at is None:
            self._pause = min(2 * self._pause + 0.1, 10) if now - self._started_at < 30 else 0
            self._restart_at = now + self._pause
            log.warning("part died, restarting", name=self.name, exit_status=self.exit_status)
        if self._restart_at is not None and now >= self._restart_at:
            self._started_at, self._restart_at = now, None
            with suppress(OSError):  # Out of memory or processes: it is still dead, and is tried again.
                self._process = self._start()

    def signal(self, number: int) -> None:
        self._process.send_signal(number)

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
