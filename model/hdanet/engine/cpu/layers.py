"""Stand-ins that run the network's own layers patch by patch: for any precision and any configuration."""

from torch import Tensor, nn

from hdanet.engine.cpu.patches import POOL, Patch
from hdanet.network import HDABlock, Skip


class PatchedConv(nn.Module):
    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv, self.weight = conv, conv.weight

    def forward(self, x: Tensor) -> Tensor:
        y, reach = POOL.get().features(x, self.conv.out_channels), self.conv.kernel_size[0] // 2
        POOL.get().each_patch(x, lambda p: p.of(y).copy_(p.without(self.conv(p.of(x, reach)), reach)))
        return y


class PatchedBlock(nn.Module):
    def __init__(self, block: HDABlock) -> None:
        super().__init__()
        self.block = block

    def forward(self, x: Tensor) -> Tensor:
        y, reach = POOL.get().features(x), self.block.reach

        def work(patch: Patch) -> None:
            local = patch.without(self.block.convolve(patch.of(x, reach)), reach)
            patch.of(y).copy_(self.block.attend(local))

        POOL.get().each_patch(x, work)
        return y


class PatchedSkip(nn.Module):
    def __init__(self, skip: Skip) -> None:
        super().__init__()
        self.skip = skip

    def forward(self, deep: Tensor, shallow: Tensor) -> Tensor:
        y = POOL.get().features(deep)
        POOL.get().each_patch(deep, lambda p: p.of(y).copy_(self.skip(p.of(deep), p.of(shallow))))
        return y


def patched(layer: nn.Module) -> nn.Module | None:
    if isinstance(layer, HDABlock):
        return PatchedBlock(layer)
    if isinstance(layer, Skip):
        return PatchedSkip(layer)
    return PatchedConv(layer) if isinstance(layer, nn.Conv2d) else None
