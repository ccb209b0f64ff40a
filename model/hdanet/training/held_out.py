"""Scores on crops that training never sees, by the protocol of `hdanet evaluate`."""

from collections.abc import Iterable
from itertools import cycle

import numpy as np
import torch
from PIL import Image

from hdanet.network import HDANet
from hdanet.scoring import bicubic, compare, degrade
from hdanet.training.recipe import Recipe
from hdanet.types import Pixels

QUALITIES = (75, 50, 90)  # of `photo`'s inputs, in turn
MAX_PSNR = 60.0  # or a flat crop, restored exactly, would make the mean infinite


class HeldOut:
    def __init__(self, crops: list[Image.Image], recipe: Recipe) -> None:
        self._scale, self._originals = recipe.scale, [np.asarray(crop) for crop in crops]
        qualities = cycle(QUALITIES if recipe.model == "photo" else [None])
        self._inputs = [degrade(original, recipe.scale, next(qualities)) for original in self._originals]
        self.bicubic = self._psnr(bicubic(small, recipe.scale) for small in self._inputs)

    @torch.inference_mode()
    def score(self, network: HDANet) -> float:
        """Mean luma PSNR in dB."""
        results: list[Pixels] = []
        for small in torch.split(torch.from_numpy(np.stack(self._inputs)), 4):
            large = network(small.to(network.head.weight.device).permute(0, 3, 1, 2) / 255)
            results.extend((large.clamp(0, 1) * 255).round().byte().permute(0, 2, 3, 1).cpu().numpy())
        return self._psnr(results)

    def _psnr(self, results: Iterable[Pixels]) -> float:
        pairs = zip(results, self._originals, strict=True)
        return float(np.mean([min(MAX_PSNR, compare(*pair, self._scale).psnr) for pair in pairs]))
