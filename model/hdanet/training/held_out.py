"""Scores on crops that training never sees, by the protocol of `hdanet evaluate`."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle
from random import Random

import numpy as np
import torch
from PIL import Image

from hdanet.network import HDANet
from hdanet.scoring import bicubic, compare, degrade
from hdanet.training import degradations
from hdanet.training.recipe import Recipe
from hdanet.training.screens import Screen, screen_pairs
from hdanet.types import Pixels

QUALITIES = (75, 50, 90)  # of `photo`'s inputs, in turn
PAIRS_FROM_A_SCREEN = 8
MAX_PSNR = 60.0  # or a flat crop, restored exactly, would make the mean infinite


class HeldOut:
    def __init__(self, crops: list[Image.Image], recipe: Recipe, screens: Sequence[Screen] = ()) -> None:
        self._scale = recipe.scale
        self._inputs, self._originals = zip(*_pairs(crops, recipe, screens), strict=True)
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


def _pairs(crops: list[Image.Image], recipe: Recipe, screens: Sequence[Screen]) -> Iterator[tuple[Pixels, Pixels]]:
    """The same for every seed."""
    rng = Random(0)
    if recipe.model == "graphics":
        for screen in screens:
            for small, large in screen_pairs(screen, PAIRS_FROM_A_SCREEN, recipe.patch, rng):
                yield np.asarray(small), np.asarray(large)
        return
    for original, quality in zip(map(np.asarray, crops), cycle(QUALITIES)):
        if degradation := degradations.DEGRADATIONS.get(recipe.model):
            harmed = degradation.apply(original.astype(np.float32), (recipe.patch, recipe.patch), rng)
            yield np.asarray(degradations.to_image(harmed)), original
        else:
            yield degrade(original, recipe.scale, quality if recipe.model == "photo" else None), original
