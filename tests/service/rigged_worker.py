"""`hdanet worker`, but a job whose `output_quality` is one of the cues below meets that fate before its real work."""

import dataclasses
import errno
import os
import signal
import sys
import time
from pathlib import Path

HELD, KILLS, BREAKS_DEVICE, BUGGY, DEAF, FILLS_DISK = range(11, 17)
"""HELD and DEAF wait while the data folder has a file `hold`; DEAF does not look whether it should stop."""


def rig():
    from hdanet.errors import DeviceLost
    from hdanet_worker import job, worker

    real, hold = job.upscale_file, Path(os.environ["HDANET_DATA_DIR"], "hold")

    def upscale_file(source, target, plan, engine, tally):
        cue = plan.output_quality
        if cue == KILLS:
            os.kill(os.getpid(), signal.SIGKILL)
        if cue == BREAKS_DEVICE:
            raise DeviceLost("The GPU has stopped working.")
        if cue == FILLS_DISK:
            raise OSError(errno.ENOSPC, "No space left on device", str(target))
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
    worker.STUCK_SECONDS = 3


COMMAND = (sys.executable, __file__, "worker")

if __name__ == "__main__":
    from hdanet_cli.main import main

    rig()
    main()
