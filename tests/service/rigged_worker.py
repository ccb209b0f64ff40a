"""`hdanet worker`, but a job whose `output_quality` is one of the cues below meets that fate before its real work."""

import dataclasses
import errno
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

HELD, KILLS, BREAKS_DEVICE, BUGGY, DEAF, FILLS_DISK, TOO_LARGE = range(11, 18)
"""HELD and DEAF wait while the data folder has a file `hold`; DEAF does not look whether it should stop.
TOO_LARGE writes 4 MB at a time. A file `disk` there holds the size of the store's disk, and `memory` the machine's."""


def rig():
    from hdanet.errors import DeviceLost
    from hdanet_jobs.store import Store
    from hdanet_worker import admission, job, worker

    real, hold = job.upscale_file, Path(os.environ["HDANET_DATA_DIR"], "hold")
    disk, memory, free_disk_bytes = hold.with_name("disk"), hold.with_name("memory"), Store.free_disk_bytes

    def free_on_small_disk(store):
        with suppress(FileNotFoundError, ValueError):
            return int(disk.read_text()) - sum(path.stat().st_size for path in store.scratch.iterdir())
        return free_disk_bytes(store)

    def upscale_file(source, target, plan, engine, tally):
        cue = plan.output_quality
        if cue == KILLS:
            os.kill(os.getpid(), signal.SIGKILL)
        if cue == BREAKS_DEVICE:
            raise DeviceLost("The GPU has stopped working.")
        if cue == FILLS_DISK:
            raise OSError(errno.ENOSPC, "No space left on device", str(target))
        if cue == TOO_LARGE:
            for megabytes in range(4, 24, 4):
                target.write_bytes(bytes(megabytes * 10**6))
                time.sleep(0.06)
                tally.check()
        if cue == BUGGY:
            raise KeyError(f"a bug that quotes {source}")
        if cue in (HELD, DEAF):
            target.write_bytes(b"half a result")
            while hold.exists():
                time.sleep(0.02)
                if cue == HELD:
                    tally.check()
            target.unlink(missing_ok=True)
        return real(
            source, target, plan, engine, dataclasses.replace(tally, check=lambda: None) if cue == DEAF else tally
        )

    job.upscale_file = upscale_file
    Store.free_disk_bytes = free_on_small_disk
    if memory.exists():
        admission.memory_limit = lambda: int(memory.read_text())
    worker.STUCK_SECONDS = 3


COMMAND = (sys.executable, __file__, "worker")

if __name__ == "__main__":
    from hdanet_cli.main import main

    rig()
    main()
