"""Stand-ins for CUDA's streams, events and pinned memory, with which the GPU's code runs on the CPU.

Run as a module, it is the `hdanet` command on such a GPU. `SPOILT` makes its results wrong, `OLD_DRIVER` makes it
unusable, and it hangs while the file `HANGS_WHILE` exists.
"""

import contextlib
import os
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch

from hdanet import gpu
from hdanet.engine import checking, cuda, engine, runner

COMMAND = (sys.executable, "-m", "tests.engine.pretend_gpu")


def pretend(patch):
    patch.setattr(gpu, "find_gpu", lambda name: torch.device("cpu"))
    patch.setattr(cuda, "pinned", lambda size: torch.empty(size, dtype=torch.uint8))
    patch.setattr(torch.cuda, "Event", lambda **_: Mock(elapsed_time=lambda end: 30.0))
    patch.setattr(torch.cuda, "stream", contextlib.nullcontext)
    patch.setattr(torch.cuda, "memory_reserved", lambda device: 0)
    patch.setattr(torch.cuda, "get_device_name", lambda device: "A pretend GPU")
    for name in ("Stream", "set_device", "synchronize"):
        patch.setattr(torch.cuda, name, Mock())


def one_model(patch):
    """Warms and checks `clean` alone. A CPU is slow at the GPU's work."""
    for module in (engine, checking):
        patch.setattr(module, "MODELS", ["clean"])


def have_card(patch, driver=(13, 0), card=(9, 0), built="13.0"):
    patch.setattr(gpu, "driver_cuda_version", lambda: driver)
    patch.setattr(torch.version, "cuda", built)
    patch.setattr(torch.cuda, "is_available", lambda: bool(built) and driver[0] >= 13)
    patch.setattr(torch.cuda, "device_count", lambda: 1)
    patch.setattr(torch.cuda, "get_device_capability", lambda index: card)
    patch.setattr(torch.cuda, "get_device_name", lambda index: "card")
    patch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80", "sm_86", "sm_90a", "sm_100", "sm_120"])


def _rig(patch):
    forward = cuda.CudaBackend.forward

    def rigged(backend, network, tiles):
        while os.environ.get("HANGS_WHILE") and Path(os.environ["HANGS_WHILE"]).exists():
            time.sleep(0.1)
        results = forward(backend, network, tiles)
        if os.environ.get("SPOILT") and tiles[0].itemsize == 2 and network.scale == 3:
            results[-1].pixels[5, 5] ^= 0x2000
        return results

    if os.environ.get("OLD_DRIVER"):
        return have_card(patch, driver=(12, 4))
    pretend(patch)
    one_model(patch)
    patch.setattr(checking, "_time", lambda engine: "a pretend GPU is not timed")
    patch.setattr(cuda.CudaBackend, "forward", rigged)
    if os.environ.get("HANGS_WHILE"):
        patch.setattr(runner, "HUNG_SECONDS", 8)


if __name__ == "__main__":
    from hdanet_cli.main import main

    _rig(pytest.MonkeyPatch())
    main()
