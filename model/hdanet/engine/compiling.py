"""`torch.compile` for the HDA blocks, never required and never in a job's way.

A child process compiles them, which fills torch's cache on disk, and tries the result against the eager blocks. Only
if it agrees and is faster does the worker load it from that cache, between two batches. It cannot be a thread: tracing
patches `nn.Module` for the whole process. Weights are inputs to the compiled code, so all checkpoints share it.
"""

import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from hdanet import checkpoints
from hdanet.network import HDABlock, HDANet

Forward = Callable[[HDABlock, Tensor], Tensor]

log = logging.getLogger(__name__)


class Compiler:
    def __init__(self, device: torch.device, dtype: torch.dtype, pause: threading.Lock) -> None:
        """While `pause` is held, no other thread runs a network."""
        self._device, self._dtype, self._pause = device, dtype, pause
        self.compiled: Forward | None = None
        self._child: subprocess.Popen[str] | None = None

    def attach(self, network: HDANet) -> None:
        for block in _blocks(network):
            block.forward = partial(self._forward, block)  # type: ignore[method-assign]

    def _forward(self, block: HDABlock, x: Tensor) -> Tensor:
        if self.compiled is None:
            return HDABlock.forward(block, x)
        with torch.compiler.set_stance("eager_on_recompile"):  # an odd shape must not stall the queue
            return self.compiled(block, x)

    def start(self) -> None:
        command = [sys.executable, "-P", "-m", __name__, str(self._device), str(self._dtype).removeprefix("torch.")]
        self._child = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        threading.Thread(target=self._follow, args=(self._child,), daemon=True).start()

    def _follow(self, child: subprocess.Popen[str]) -> None:
        assert child.stderr
        with child:
            complaints = child.stderr.read()
            child.wait()
        try:
            if child.returncode:
                raise RuntimeError(complaints.strip()[-500:])
            self.adopt()
            log.info("The compiled network has taken over")
        except Exception as error:
            log.warning("The network stays uncompiled: %s", error)

    def adopt(self) -> None:
        with self._pause:
            self.compiled = compile_blocks(_sample_blocks(self._device, self._dtype))

    def close(self) -> None:
        if self._child:
            self._child.kill()


@torch.inference_mode()
def compile_blocks(blocks: list[HDABlock]) -> Forward:
    """For tiles of any size. Raises unless the result agrees with the eager blocks."""
    compiled = torch.compile(HDABlock.forward, fullgraph=True)
    for block in blocks:
        for batch in (1, 3):  # torch treats a size of 1 as a case of its own
            x = _sample_features(block, batch, 96, 160)
            for axis in (2, 3) if batch == 1 else (0, 2, 3):
                torch._dynamo.maybe_mark_dynamic(x, axis)
            result, expected = compiled(block, x).float(), HDABlock.forward(block, x).float()
            if not (result - expected).norm() <= 0.02 * expected.norm():
                raise RuntimeError("compiled, it gives another result")
    return compiled


def _blocks(network: HDANet) -> list[HDABlock]:
    return [module for module in network.modules() if isinstance(module, HDABlock)]


@torch.inference_mode()  # as the backend loads them: compiled code is specific to that
def _sample_blocks(device: torch.device, dtype: torch.dtype) -> list[HDABlock]:
    """One block for each shape of window."""
    network = checkpoints.load(checkpoints.locate("photo", 4)).requires_grad_(False)
    network.to(device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return list({block.window: block for block in _blocks(network)}.values())


def _sample_features(block: HDABlock, batch: int, height: int, width: int) -> Tensor:
    weight = block.conv1.weight
    return torch.randn(batch, height, width, weight.shape[1]).to(weight).permute(0, 3, 1, 2)


@torch.inference_mode()
def _trial(device: torch.device, dtype: torch.dtype) -> None:
    blocks = _sample_blocks(device, dtype)
    compiled, x = compile_blocks(blocks), _sample_features(blocks[0], 1, 512, 512)

    def seconds(forward: Forward) -> float:
        start = time.perf_counter()
        float(sum(forward(block, x)[0, 0, 0, 0] for block in blocks))  # waits for the device
        return time.perf_counter() - start

    fast, plain = (min(seconds(forward) for _ in range(10)) for forward in (compiled, HDABlock.forward))
    if fast >= plain:
        sys.exit(f"compiled, it takes {fast / plain:.2f} times as long")


if __name__ == "__main__":
    os.nice(10)
    threading.Thread(target=lambda: (os.read(0, 1), os._exit(1)), daemon=True).start()  # ends with its parent
    _trial(torch.device(sys.argv[1]), getattr(torch, sys.argv[2]))
