"""The networks of the shipped models, `restore` at any strength among them."""

from pathlib import Path

import numpy as np

from hdanet import checkpoints
from hdanet.checkpoints import Checkpoint
from hdanet.errors import ConfigurationError
from hdanet.models.catalogue import Source
from hdanet.models.spec import SHIPPED, Variant

RELATED = 0.9
"""Weights can be blended if their cosine is above this. The shipped pair has 0.97; at 0.78 a blend loses over 3 dB."""


def load(variant: Variant, folder: Path | None) -> Source:
    """`folder` holds checkpoints that replace the shipped ones."""
    model, scale, strength = variant
    if strength == 0:
        return _checkpoint("photo", scale, folder)
    network = _checkpoint(model, scale, folder)
    if strength is None or strength == 1:
        return network
    # The shipped `restore` of every scale was made from photo-x4, and is a stranger to photo-x2 and photo-x3.
    photo = _checkpoint("photo", scale, folder)
    for start in (photo, _checkpoint("photo", 4, folder).with_scale(scale)):
        if _are_related(start, network):
            return _blend(start, network, strength)
    from hdanet.models.mixture import Mixture

    return Mixture(photo, network, strength)


def _blend(start: Checkpoint, end: Checkpoint, weight: float) -> Checkpoint:
    """It has an early exit if both have, for the cells that both would let leave."""
    shared = start.tensors.keys() & end.tensors.keys()
    tensors = {name: (1 - weight) * start.tensors[name] + weight * end.tensors[name] for name in shared}
    if "exit.limit" in shared:
        tensors["exit.limit"] = np.minimum(start.tensors["exit.limit"], end.tensors["exit.limit"])
    return end._replace(tensors=tensors)


def _checkpoint(model: str, scale: int, folder: Path | None) -> Checkpoint:
    network = checkpoints.read(path := checkpoints.locate(model, scale, folder))
    if network.scale != scale:
        raise ConfigurationError(f"The checkpoint {path} enlarges ×{network.scale}, despite its name")
    if (grid := SHIPPED[model].multiple) % network.config.multiple:
        raise ConfigurationError(f"The checkpoint {path} has windows that do not divide {grid}")
    return network


def _are_related(a: Checkpoint, b: Checkpoint) -> bool:
    if a.config != b.config:
        return False
    names = [name for name, tensor in a.tensors.items() if name.startswith("trunk.") and tensor.ndim > 1]
    first, second = (np.concatenate([network.tensors[name] for name in names], None) for network in (a, b))
    return bool(first @ second > RELATED * np.linalg.norm(first) * np.linalg.norm(second))
