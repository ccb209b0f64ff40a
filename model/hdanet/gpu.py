"""Finds a GPU that this build of torch can use, or says why there is none and what would cure it."""

import ctypes
import warnings
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from hdanet.errors import ConfigurationError, UnusableGpu

if TYPE_CHECKING:
    import torch

OTHER_BUILD = "install a build of torch for an older CUDA (under Compose: TORCH_CUDA_BACKEND=cu126 in .env)"
DRIVER_FOR_CUDA = {12: 525, 13: 580}


def driver_cuda_version() -> tuple[int, int] | None:
    """The newest CUDA that NVIDIA's driver runs. None without a driver."""
    with suppress(OSError):
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version := ctypes.c_int()))
        return version.value // 1000, version.value % 1000 // 10
    return None


def choose_device(name: str) -> tuple["torch.device | None", str]:
    """For `HDANET_DEVICE`: the GPU, or None for the CPU; and why `auto` has passed a GPU over, if it has."""
    # Without a driver, NVIDIA's or AMD's, this saves the seconds that torch takes to import.
    if name == "cpu" or (name == "auto" and not driver_cuda_version() and not Path("/dev/kfd").exists()):
        return None, ""
    import torch

    if torch.cuda._is_in_bad_fork():
        raise ConfigurationError(
            "CUDA cannot be used in a process that was forked after its parent had used it. Start child processes "
            'with multiprocessing.get_context("spawn"), use threads, or set HDANET_DEVICE=cpu in the child'
        )
    try:
        return find_gpu(name), ""
    except ConfigurationError as error:
        if name != "auto":
            raise
        return None, f"{error} The CPU is used instead." if isinstance(error, UnusableGpu) else ""


def find_gpu(name: str) -> "torch.device":
    import torch

    index, driver, built = int(name.partition(":")[2] or 0), driver_cuda_version(), torch.version.cuda
    if driver and built and driver[0] < (major := int(built.partition(".")[0])):
        newer = f"to {DRIVER_FOR_CUDA[major]} or later" if major in DRIVER_FOR_CUDA else "to one that does"
        raise UnusableGpu(
            f"The NVIDIA driver runs CUDA {driver[0]}.{driver[1]}, and torch {torch.__version__} needs {major}. "
            f"Upgrade the driver {newer}, or {OTHER_BUILD}."
        )
    if driver and not built and not torch.version.hip:
        raise UnusableGpu(
            f"There is an NVIDIA driver, but torch {torch.__version__} is built without CUDA. "
            "Install a build with CUDA (under Compose: add docker-compose.nvidia.yml)."
        )
    if index >= (found := torch.cuda.device_count() if torch.cuda.is_available() else 0):
        build = "" if built else f" (torch {torch.__version__} is built without CUDA)"
        cure = "" if driver else ". There is no NVIDIA driver: install one, or give the container the GPU"
        raise ConfigurationError(f"HDANET_DEVICE is {name}, but PyTorch finds {found} CUDA devices{build}{cure}")
    with warnings.catch_warnings(action="ignore"):  # torch's own, of the same thing
        card, architectures = torch.cuda.get_device_capability(index), torch.cuda.get_arch_list()
    if built and architectures and not any(_runs(card, architecture) for architecture in architectures):
        cure = OTHER_BUILD if card < min(map(_capability, architectures)) else "install a newer build of torch"
        raise UnusableGpu(
            f"The {torch.cuda.get_device_name(index)} has compute capability {card[0]}.{card[1]}, for which torch "
            f"{torch.__version__} has no code. To use it, {cure}."
        )
    return torch.device("cuda", index)


def _capability(architecture: str) -> tuple[int, int]:
    """Of a name such as `sm_90a` or `compute_120`."""
    return divmod(int(architecture.partition("_")[2].rstrip("af")), 10)


def _runs(card: tuple[int, int], architecture: str) -> bool:
    """Machine code (`sm_`) runs on later cards of its own generation, and PTX (`compute_`) on any later card."""
    needed = _capability(architecture)
    return card >= needed and (architecture.startswith("compute_") or card[0] == needed[0])
