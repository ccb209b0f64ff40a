"""The networks of the shipped models, `restore` at any strength among them."""

from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hdanet import checkpoints
from hdanet.errors import ConfigurationError
from hdanet.models.spec import SHIPPED, Variant
from hdanet.network import HDANet, with_scale

RELATED = 0.9
"""Weights can be blended if their cosine is above this. The shipped pair has 0.97; at 0.78 a blend loses over 3 dB."""


def load(variant: Variant, folder: Path | None) -> nn.Module:
    """`folder` holds checkpoints that replace the shipped ones."""
    model, scale, strength = variant
    if strength == 0:
        return _checkpoint("photo", scale, folder)
    network = _checkpoint(model, scale, folder)
    if strength is None or strength == 1:
        return network
    # The shipped `restore` of every scale was made from photo-x4, and is a stranger to photo-x2 and photo-x3.
    photo = _checkpoint("photo", scale, folder)
    for start in (photo, with_scale(_checkpoint("photo", 4, folder), scale)):
        if _are_related(start, network):
            ends = network.state_dict()
            start.load_state_dict({name: w.lerp(ends[name], strength) for name, w in start.state_dict().items()})
            return start
    return Mixture(photo, network, strength)


class Mixture(nn.Module):
    """Blends the results of two networks whose weights cannot be blended, at the cost of running both."""

    def __init__(self, start: HDANet, end: HDANet, weight: float) -> None:
        super().__init__()
        self.start, self.end, self.weight = start, end, weight

    def forward(self, image: Tensor) -> Tensor:
        return torch.lerp(self.start(image), self.end(image), self.weight)


def _checkpoint(model: str, scale: int, folder: Path | None) -> HDANet:
    network = checkpoints.load(path := checkpoints.locate(model, scale, folder))
    if network.scale != scale:
        raise ConfigurationError(f"The checkpoint {path} enlarges ×{network.scale}, despite its name")
    if (grid := SHIPPED[model].multiple) % network.config.multiple:
        raise ConfigurationError(f"The checkpoint {path} has windows that do not divide {grid}")
    return network


def _are_related(a: HDANet, b: HDANet) -> bool:
    if a.config != b.config:
        return False
    first, second = (torch.cat([w.detach().flatten() for w in n.trunk.parameters() if w.dim() > 1]) for n in (a, b))
    return bool(F.cosine_similarity(first, second, 0) > RELATED)
