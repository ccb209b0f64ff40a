"""A tiny network that estimates a picture's traits from a few squares of it.

This is `training.estimator.Estimator` in NumPy, so that choosing needs no torch.
"""

import math

import numpy as np
from numpy.typing import NDArray

from hdanet.auto.rule import Traits
from hdanet.auto.sampling import Squares
from hdanet.checkpoints import Tensors

AMOUNTS = ("noise", "blur", "compression", "grain")
"""The traits that are learnt as square roots, so that small amounts count most. The others are probabilities."""

Floats = NDArray[np.float32]

BRIGHTNESS = np.full((2, 3, 4, 4), 1 / 48 / 16, np.float32)
OFFSETS = np.array([0] * 22 + [0, -255 / 16], np.float32)
"""Two fixed filters follow the 22 learnt ones: the distances from black and from white, where no noise can show."""


class Estimator:
    """For a thumbnail, the number of calls into NumPy counts for more than the arithmetic."""

    def __init__(self, tensors: Tensors) -> None:
        filters = np.concatenate([tensors["filters"] - tensors["filters"].mean((2, 3), keepdims=True), BRIGHTNESS])
        self._weights = {
            name.removesuffix(".weight"): np.moveaxis(weight, (0, 1), (-1, -2)).copy()
            for name, weight in (tensors | {"filters": filters}).items()
            if weight.ndim > 1
        }
        self._biases = {name: tensors[f"{name}.bias"] for name in self._weights.keys() - {"filters"}}

    def traits(self, squares: Squares) -> Traits:
        """Of one picture."""
        x = self._convolve(squares, "filters", 2)
        x += OFFSETS
        np.abs(x, out=x)
        x += 1  # NumPy's log1p has no vector code before AVX-512
        np.log(x, out=x)
        x -= 1.5
        for name, stride in (("features.0", 2), ("features.2", 1)):
            x = self._convolve(x, name, stride)
            x += self._biases[name]
            np.maximum(x, 0, out=x)
        x = x.reshape(len(x), -1, x.shape[-1])
        each = np.maximum(self._linear(np.concatenate([x.sum(1) / x.shape[1], x.max(1)], 1), "square.0"), 0)
        strongest = np.logaddexp.reduce(each) - math.log(len(each))
        hidden = np.maximum(self._linear(np.concatenate([each.sum(0) / len(each), strongest]), "picture.0"), 0)
        outputs = zip(Traits._fields, self._linear(hidden, "picture.2").tolist(), strict=True)
        return Traits(*(max(0, y) ** 2 if name in AMOUNTS else 0.5 + math.tanh(y / 2) / 2 for name, y in outputs))

    def _linear(self, x: Floats, name: str) -> Floats:
        return x @ self._weights[name] + self._biases[name]

    def _convolve(self, x: Floats, name: str, stride: int) -> Floats:
        """Channels last, on contiguous squares, without padding or bias."""
        weight, (count, side, _, channels), (square, row, pixel, sample) = self._weights[name], x.shape, x.strides
        kernel = len(weight)
        places = (side - kernel) // stride + 1
        patches = np.ndarray(
            (count, places, places, kernel, kernel * channels),
            x.dtype,
            x,
            strides=(square, stride * row, stride * pixel, row, sample),
        )
        # One small product for each square: BLAS would wake its threads for a large one, and they spin on our cores.
        rows = patches.reshape(count, places**2, -1)
        products: Floats = rows @ weight.reshape(rows.shape[2], -1)
        return products.reshape(count, places, places, -1)
