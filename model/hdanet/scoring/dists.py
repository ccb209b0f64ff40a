"""DISTS, from Ding, Ma, Wang and Simoncelli, "Image Quality Assessment: Unifying Structure and Texture Similarity".

It compares the means and covariances of two pictures' VGG16 features. Unlike PSNR, it prefers the right kind of texture
in slightly the wrong place to none at all. 0 is for equal pictures.
"""

import math
from collections.abc import Iterator, Sequence
from importlib.metadata import PackageNotFoundError, distribution
from itertools import product
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hdanet import pth, vgg
from hdanet.errors import ConfigurationError
from hdanet.types import Pixels

VGG16 = "timm/vgg16.tv_in1k"
PIECE = 768  # a larger picture's statistics are gathered in pieces, so that memory does not grow with it
EPSILON = 1e-6


class Dists:
    def __init__(self) -> None:
        try:  # The authors' package is read for its weights only: importing it needs torchvision.
            path = distribution("dists-pytorch").locate_file("DISTS_pytorch/weights.pt")
        except PackageNotFoundError:
            raise ConfigurationError("DISTS needs the perceptual extra: pip install -e '.[perceptual]'") from None
        weights = pth.load(Path(str(path)))
        self._alpha, self._beta = (weights[name].detach().flatten().double() for name in ("alpha", "beta"))
        self._vgg = vgg.Features(VGG16)
        taps = torch.tensor([0.25, 0.5, 0.25])
        self._window = taps.outer(taps)

    @torch.inference_mode()
    def __call__(self, results: Sequence[Pixels], original: Pixels) -> list[float]:
        """How far each result is from the original. All are 8-bit RGB of one size."""
        pictures = torch.from_numpy(np.stack([*results, original])).permute(0, 3, 1, 2)
        counts = [math.ceil(side / PIECE) for side in pictures.shape[2:]]
        moments = torch.zeros(4, len(results), len(self._alpha), dtype=torch.float64)
        for row, column in product(*map(range, counts)):
            piece = pictures.tensor_split(counts[0], 2)[row].tensor_split(counts[1], 3)[column]
            moments += torch.cat([_moments(stage) for stage in self._stages(piece / 255)], 2) / math.prod(counts)
        mean_x, mean_y, power, cross = moments
        means = mean_x**2 + mean_y**2
        texture = (2 * mean_x * mean_y + EPSILON) / (means + EPSILON)
        structure = (2 * (cross - mean_x * mean_y) + EPSILON) / (power - means + EPSILON)
        likeness = (texture @ self._alpha + structure @ self._beta) / (self._alpha.sum() + self._beta.sum())
        return [1 - float(value) for value in likeness]

    def _stages(self, image: Tensor) -> Iterator[Tensor]:
        """The picture, and the features before each pooling. That takes a weighted RMS in the maximum's place."""
        yield image
        x = self._vgg.normalised(image)
        for layer in self._vgg.layers:
            if isinstance(layer, nn.MaxPool2d):
                yield x
                window = self._window.expand(x.shape[1], 1, 3, 3)
                x = (F.conv2d(x.square(), window, stride=2, padding=1, groups=x.shape[1]) + 1e-12).sqrt()
            else:
                x = x.relu_() if isinstance(layer, nn.ReLU) else layer(x)
        yield x.relu()


def _moments(features: Tensor) -> Tensor:
    """(4, results, channels). The original's features come last."""
    *results, y = features.permute(0, 2, 3, 1).flatten(1, 2)
    mean, power = y.mean(0), y.square().mean(0)
    return torch.stack(
        [torch.stack([x.mean(0), mean, x.square().mean(0) + power, (x * y).mean(0)]) for x in results], 1
    )
