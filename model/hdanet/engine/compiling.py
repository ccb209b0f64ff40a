"""`torch.compile` for the HDA blocks. A GPU worker tries it once, before it reports ready, so no job waits for it.

Weights are inputs to the compiled code, so all checkpoints share it.
"""

import logging
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn

from hdanet.network import HDABlock, ResidualGroup

Forward = Callable[[HDABlock, Tensor], Tensor]

log = logging.getLogger(__name__)


class CompiledBlock(nn.Module):
    def __init__(self, block: HDABlock, compiled: Forward) -> None:
        super().__init__()
        self.block, self._compiled = block, compiled

    def forward(self, x: Tensor) -> Tensor:
        with torch.compiler.set_stance("eager_on_recompile"):  # an odd shape must not stall the queue
            return self._compiled(self.block, x)


def use_compiled(network: nn.Module, compiled: Forward) -> None:
    for group in [module for module in network.modules() if isinstance(module, ResidualGroup)]:
        group.blocks = nn.Sequential(*(CompiledBlock(block, compiled) for block in _blocks(group)))


def try_compiling(network: nn.Module) -> Forward | None:
    """None, with the cause in the log, unless the result agrees with the eager blocks and is faster."""
    blocks = list({block.window: block for block in _blocks(network)}.values())
    try:
        compiled = compile_blocks(blocks)
        if (slowness := _seconds(compiled, blocks) / _seconds(HDABlock.forward, blocks)) >= 1:
            raise RuntimeError(f"compiled, it takes {slowness:.2f} times as long")
    except Exception as error:
        log.warning("The network stays uncompiled: %s", str(error).strip()[:500])
        return None
    log.info("The network is compiled")
    return compiled


def compile_blocks(blocks: list[HDABlock]) -> Forward:
    """For tiles of any size. Raises unless the result agrees with the eager blocks."""
    from torch._inductor import config

    with config.patch(compile_threads=1):  # or up to 32 processes start, and stay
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


def _blocks(network: nn.Module) -> list[HDABlock]:
    return [module for module in network.modules() if isinstance(module, HDABlock)]


def _sample_features(block: HDABlock, batch: int, height: int, width: int) -> Tensor:
    weight = block.conv1.weight
    return torch.randn(batch, height, width, weight.shape[1]).to(weight).permute(0, 3, 1, 2)


def _seconds(forward: Forward, blocks: list[HDABlock]) -> float:
    side = 512 if blocks[0].conv1.weight.is_cuda else 64
    x, times = _sample_features(blocks[0], 1, side, side), []
    for _ in range(10):
        start = time.perf_counter()
        float(sum(forward(block, x)[0, 0, 0, 0] for block in blocks))  # waits for the device
        times.append(time.perf_counter() - start)
    return min(times)
