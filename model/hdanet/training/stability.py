"""The gate's checks that need no test set: pixel-sharp input gives no garbage, and activations fit fp16.

The inputs are drawn here, apart from the training pairs, so that a fault in those cannot hide itself.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor
from torch.overrides import TorchFunctionMode

from hdanet.network import HDANet
from hdanet.types import Pixels

SIDE = 64
BORDER = 4  # not judged: the network's zero padding shows there, which the engine sees to
MAX_ACTIVATION = torch.finfo(torch.float16).max / 16
MAX_STRAY = 30  # sharpened text strays by up to 19 levels, and garbage by more than 100
MAX_FLAT_STRAY = 6


@dataclass(frozen=True)
class Finding:
    name: str
    stray: float
    """RMS, in 8-bit levels, of how far the result lies outside the span from nearest-neighbour to bicubic."""
    activation: float
    """The largest magnitude in any tensor that the network computed."""

    @property
    def faults(self) -> list[str]:
        limit, faults = MAX_FLAT_STRAY if self.name.startswith("flat") else MAX_STRAY, []
        if not self.stray <= limit:  # NaN fails too
            faults.append(f"{self.name} comes out {self.stray:.1f} levels wrong (the limit is {limit})")
        if not self.activation <= MAX_ACTIVATION:
            faults.append(
                f"{self.name} drives activations to {self.activation:.0f} (the limit is {MAX_ACTIVATION:.0f})"
            )
        return faults


@torch.inference_mode()
def examine(network: HDANet) -> list[Finding]:
    """Run the network, which must be in fp32, on each of the inputs."""
    findings = []
    for name, pixels in inputs().items():
        small = torch.tensor(pixels, device=network.head.weight.device)[None].permute(0, 3, 1, 2) / 255
        with _Peak() as peak:
            large = network(small)
        findings.append(Finding(name, _stray(small, large, network.scale), float(torch.stack(peak.seen).max())))
    return findings


def inputs() -> dict[str, Pixels]:
    """(SIDE, SIDE, 3) uint8 pictures by name."""
    rng = np.random.default_rng(0)
    y, x = np.indices((SIDE, SIDE))
    ramp = Image.linear_gradient("L").resize((SIDE, SIDE))
    found: dict[str, Any] = {
        "text": _text(ImageFont.load_default(11)),
        "bitmap text": 255 - _text(ImageFont.load_default_imagefont()),
        "square code": 255 * rng.integers(0, 2, (SIDE, SIDE))[y // 2, x // 2],
        "bar code": 255 * rng.integers(0, 2, SIDE)[x],
        "dithering": ramp.convert("1").convert("L"),
        "fine checkerboard": 255 * ((x + y) % 2),
        "checkerboard": 255 * ((x // 3 + y // 3) % 2),
        "binary noise": 255 * rng.integers(0, 2, (SIDE, SIDE)),
        "colour noise": rng.integers(0, 256, (SIDE, SIDE, 3)),
        "hard mask": 255 * ((np.hypot(x - 30, y - 34) < 22) ^ (x > y)),
        "flat white": 255,
        "flat black": 0,
        "flat red": [[[255, 0, 0]]],
        "flat azure": [[[0, 128, 255]]],
    }
    return {name: np.broadcast_to(np.atleast_3d(np.array(a, np.uint8)), (SIDE, SIDE, 3)) for name, a in found.items()}


def _stray(small: Tensor, large: Tensor, scale: int) -> float:
    plain = torch.stack([F.interpolate(small, scale_factor=scale, mode=mode) for mode in ("nearest", "bicubic")])
    large, edge = large.clamp(0, 1), BORDER * scale
    outside = large - large.clamp(*plain.clamp(0, 1).aminmax(dim=0))
    return 255 * float(outside[..., edge:-edge, edge:-edge].square().mean().sqrt())


def _text(font: ImageFont.BaseImageFont) -> Pixels:
    page = Image.new("L", (SIDE, SIDE), 255)
    ImageDraw.Draw(page).multiline_text(
        (1, 0), "Invoice #418\nif (x != 0) {\nWill|mill 1Il\nwww.@&%\n3.14, 2.72", 0, font, spacing=2
    )
    return np.asarray(page)


class _Peak(TorchFunctionMode):
    """Sees the result of every operation. Hooks on modules would miss the channel attention's scores."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: list[Tensor] = []

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if isinstance(result, Tensor):
            self.seen.append(result.abs().max())
        return result
