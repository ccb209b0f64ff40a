"""A tiny network that estimates a picture's traits from a few squares of it.

This is `training.estimator.Estimator` in NumPy, so that choosing needs no torch.
"""

import math

import numpy as np
from numpy.typing import NDArray

from hdanet.auto.rule import Traits
from hdanet.auto.sampling import Squares
from hdanet.checkpoints import Tensors

AMOUNTS = ("noise", "blur", "compression")
"""The traits that are learnt as square roots, so that small amounts count most. The others are probabilities."""

Floats = NDArray[np.float32]


class Estimator:
    def __init__(self, tensors: Tensors) -> None:
        filters = tensors["filters"] - tensors["filters"].mean((2, 3), keepdims=True)
        self._weights = {
            name.removesuffix(".weight"): np.moveaxis(weight, (0, 1), (-1, -2)).copy()
            for name, weight in (tensors | {"filters": filters}).items()
            if weight.ndim > 1
        }
        self._biases = {name: tensors[f"{name}.bias"] for name in self._weights.keys() - {"filters"}}

    def traits(self, squares: Squares) -> Traits:
        """Of one picture."""
        x: Floats = np.log1p(np.abs(self._convolve(squares - 128, "filters", 2))) - np.float32(1.5)
        for name, stride in (("features.0", 2), ("features.2", 1)):
            x = np.maximum(self._convolve(x, name, stride) + self._biases[name], 0, dtype=np.float32)
        each = np.maximum(self._linear(np.concatenate([x.mean((1, 2)), x.max((1, 2))], 1), "square.0"), 0)
        strongest = each.max(0) + np.log(np.exp(each - each.max(0)).mean(0))
        hidden = np.maximum(self._linear(np.concatenate([each.mean(0), strongest]), "picture.0"), 0)
        outputs = zip(Traits._fields, self._linear(hidden, "picture.2").tolist(), strict=True)
        return Traits(*(max(0, y) ** 2 if name in AMOUNTS else 0.5 + math.tanh(y / 2) / 2 for name, y in outputs))

    def _linear(self, x: Floats, name: str) -> Floats:
        return x @ self._weights[name] + self._biases[name]

    def _convolve(self, x: Floats, name: str, stride: int) -> Floats:
        """Channels last, without padding or bias."""
        weight = self._weights[name]
        patches = np.lib.stride_tricks.sliding_window_view(x, weight.shape[:3], (1, 2, 3))[:, ::stride, ::stride, 0]
        # One small product for each square: BLAS would wake its threads for a large one, and they spin on our cores.
        rows = patches.reshape(len(x), -1, weight[..., 0].size)
        return (rows @ weight.reshape(rows.shape[2], -1)).reshape(*patches.shape[:3], -1)
