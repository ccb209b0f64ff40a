"""What this process may use of the machine, within a container's limits."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil


@cache
def usable_cores() -> int:
    """What `OMP_NUM_THREADS` says, or else the physical cores that this process may run on."""
    cores = psutil.cpu_count(logical=False) or os.cpu_count() or 1
    with suppress(AttributeError):  # macOS
        cores = min(cores, len(os.sched_getaffinity(0)))
    with suppress(KeyError, ValueError):
        cores = max(1, int(os.environ["OMP_NUM_THREADS"]))
    with suppress(OSError, ValueError):  # no cgroup, or a quota of "max"
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, math.ceil(int(quota) / int(period)))
    return cores


def memory_limit(root: Path = Path("/")) -> int:
    """The machine's memory, or the tightest limit of a control group (version 1 or 2) around this process."""
    limits = [psutil.virtual_memory().total]
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            path = Path(group.lstrip("/"))
            for folder in (path, *path.parents):
                with suppress(OSError, ValueError):  # No limit reads "max".
                    limits.append(int((root / "sys/fs/cgroup" / controllers / folder / name).read_text()))
    return int(min(limits))
