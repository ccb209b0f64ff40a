"""HDANet, from "Hybrid Domain Attention Network for Efficient Super-Resolution".

The one definition of the network: training, scoring and serving all run these modules. Equation numbers are the
paper's; weights/README.md lists the departures from it.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hdanet.checkpoints import Config


def conv(inputs: int, outputs: int, kernel: int = 3) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2)


def to_windows(x: Tensor, height: int, width: int) -> Tensor:
    """(B, C, H, W) -> (windows, height * width, C)."""
    b, c, h, w = x.shape
    x = x.permute(0, 2, 3, 1).reshape(b, h // height, height, w // width, width, c)
    return x.transpose(2, 3).reshape(-1, height * width, c)


def from_windows(x: Tensor, height: int, width: int, shape: torch.Size) -> Tensor:
    b, c, h, w = shape
    x = x.reshape(b, h // height, w // width, height, width, c)
    return x.transpose(2, 3).reshape(b, h, w, c).permute(0, 3, 1, 2)


def spatial_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Each pixel of a window attends to every other (equations 5 to 12)."""
    return F.scaled_dot_product_attention(q[:, None], k[:, None], v[:, None])[:, 0]


def channel_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Each channel attends to every other, within a window (equations 13 to 20)."""
    scores = (q / q.shape[1]).mT @ k  # dividing first keeps the sum inside fp16's range
    return v @ scores.softmax(-1).mT


class HDABlock(nn.Module):
    """Two convolutions, then attention in both domains side by side."""

    def __init__(self, config: Config, window: tuple[int, int]) -> None:
        super().__init__()
        self.window, self.folded = window, False
        self.conv1 = conv(config.channels, config.hidden)
        self.conv2 = conv(config.hidden, config.channels, config.second_kernel)
        self.domains = [(spatial_attention, "alpha")] * config.spatial + [(channel_attention, "beta")] * config.channel
        if self.domains:
            width = len(self.domains) * config.attention
            self.norm = nn.LayerNorm(config.channels)
            self.qkv = nn.Linear(config.channels, 3 * width)
            self.project = nn.Linear(width, config.channels, bias=False)
        for _, gain in self.domains:
            self.register_parameter(gain, nn.Parameter(torch.zeros(1)))

    def forward(self, x: Tensor) -> Tensor:
        return self.attend(self.convolve(x))

    def convolve(self, x: Tensor) -> Tensor:
        local: Tensor = self.conv2(F.silu(self.conv1(x)))
        return x + local

    def attend(self, x: Tensor) -> Tensor:
        """No pixel looks beyond its own window."""
        if not self.domains:
            return x
        parts = self.qkv(self.norm(to_windows(x, *self.window))).chunk(3 * len(self.domains), -1)
        attended = torch.cat([attend(*parts[3 * i : 3 * i + 3]) for i, (attend, _) in enumerate(self.domains)], -1)
        return x + from_windows(F.linear(attended, self.projection()), *self.window, x.shape)

    def projection(self) -> Tensor:
        """α P_s(spatial) + β P_c(channel), as the weights of one product."""
        if self.folded:
            return self.project.weight
        width = self.project.in_features // len(self.domains)
        return self.project.weight * torch.cat([getattr(self, gain).expand(width) for _, gain in self.domains])

    def fold(self) -> None:
        """For inference: works `projection` out once. The block can then no longer be trained or saved."""
        if self.domains:
            self.project.weight.copy_(self.projection())
            self.folded = True


class Skip(nn.Conv2d):
    """Fuses deep features with a 1×1 convolution, and adds those that they were made from."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, channels, 1)

    def forward(self, deep: Tensor, shallow: Tensor) -> Tensor:  # type: ignore[override]
        return shallow + super().forward(deep)


class ResidualGroup(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.blocks = nn.Sequential(*(HDABlock(config, window) for window in config.windows))
        self.fuse = Skip(config.channels)

    def forward(self, x: Tensor) -> Tensor:
        fused: Tensor = self.fuse(self.blocks(x), x)
        return fused


class Trunk(nn.Module):
    """Deep features and the long skip (equations 2 and 3)."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.groups = nn.Sequential(*(ResidualGroup(config) for _ in range(config.groups)))
        self.fuse = Skip(config.channels)

    def forward(self, x: Tensor) -> Tensor:
        fused: Tensor = self.fuse(self.groups(x), x)
        return fused


class EarlyExit(nn.Conv2d):
    """A linear tail for smooth cells, on `HDANet.early_features`."""

    limit: Tensor
    """Cells with less `smoothness.roughness` than this take it."""

    def __init__(self, channels: int, scale: int) -> None:
        super().__init__(channels, 3 * scale**2, 3, padding=1)
        self.register_buffer("limit", torch.zeros(1))


class HDANet(nn.Module):
    """(B, 3, H, W) fp32 RGB in 0..1, sides a multiple of `config.multiple` -> `scale` times as large, not clamped.

    The weights may be in half precision: the input is scaled, and the residual added, in fp32.
    """

    def __init__(self, scale: int, config: Config | None = None, early_exit: bool = False) -> None:
        super().__init__()
        self.scale = scale
        self.config = config = config or Config()
        self.head = conv(3, config.channels)
        self.trunk = Trunk(config)
        self.tail = conv(config.channels, 3 * scale**2)
        self.exit = EarlyExit(config.channels, scale) if early_exit else None

    def shallow(self, image: Tensor) -> Tensor:
        """Equation 1."""
        centred = (image * 255 - 128) / 64  # 8-bit levels stay exact in bfloat16
        features: Tensor = self.head(centred.to(self.head.weight.dtype))
        return features

    def early_features(self, shallow: Tensor) -> Tensor:
        """Those after the first block's two convolutions, plus the shallow ones."""
        return shallow + next(layer for layer in self.modules() if isinstance(layer, HDABlock)).convolve(shallow)

    def assemble(self, detail: Tensor, image: Tensor) -> Tensor:
        """Add the tail's output to the repeated input pixels."""
        return F.pixel_shuffle(detail.to(image.dtype) / 16 + image.repeat_interleave(self.scale**2, 1), self.scale)

    def forward(self, image: Tensor) -> Tensor:
        return self.assemble(self.tail(self.trunk(self.shallow(image))), image)
