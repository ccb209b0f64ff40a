"""The crops on the device: a window that slides along the folder, so memory does not grow with the folder.

What it holds at a step depends only on the seed and that step, however the threads that fill it are timed.
"""

from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from random import Random

import numpy as np
import torch
from PIL import Image

from hdanet.training.corpus import Corpus
from hdanet.training.crops import anywhere, training_crop
from hdanet.training.degradations import DEGRADATIONS, degraded_pair
from hdanet.training.pixel_sharp import pixel_sharp_pair
from hdanet.training.recipe import FINE_TUNED, Recipe
from hdanet.training.screens import Screen, screen_pairs

CROPS, SHARP_PAIRS = 16, 4  # from each turn of a picture


class Pool:
    """(N, side, side, 3) uint8 tensors: `sharp_inputs` and `sharp_targets`, and `pictures`.

    That holds crops, which are degraded on the device; or for the `FINE_TUNED` models, inputs and then their targets.
    """

    def __init__(self, corpus: Corpus, recipe: Recipe, device: torch.device, screens: Sequence[Screen] = ()) -> None:
        self._corpus, self._recipe, self._screens = corpus, recipe, screens
        # A short run does not wait for more pictures than it has patches.
        self._size = min(recipe.pool, recipe.steps * recipe.batch) if recipe.steps else recipe.pool
        pair = recipe.patch, recipe.patch * recipe.scale
        sides = pair if recipe.model in FINE_TUNED else (recipe.crop,)
        self._stores = [
            torch.empty((self._size, count, side, side, 3), dtype=torch.uint8, device=device)
            for count, each in ((CROPS, sides), (SHARP_PAIRS, pair))
            for side in each
        ]
        *self.pictures, self.sharp_inputs, self.sharp_targets = (store.flatten(0, 1) for store in self._stores)
        self._threads = min(8, torch.get_num_threads())
        self._executor = ThreadPoolExecutor(self._threads, "crops")
        self._coming: dict[int, Future[list[torch.Tensor]]] = {}
        self._next = 0

    def advance(self, step: int) -> None:
        """Steps come in order, starting from any."""
        first = step * self._recipe.batch // self._recipe.refresh
        for turn in range(max(first, self._next), first + self._size):
            for ahead in range(turn, turn + 2 * self._threads):
                if ahead not in self._coming:
                    self._coming[ahead] = self._executor.submit(self._make, ahead)
            for store, made in zip(self._stores, self._coming[turn].result(), strict=True):
                store[turn % self._size] = made
            self._coming = {later: future for later, future in self._coming.items() if later > turn}
        self._next = first + self._size

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)

    def _make(self, turn: int) -> list[torch.Tensor]:
        recipe, picture = self._recipe, self._corpus.picture(turn)
        rng = Random(f"{recipe.seed} turn {turn}")
        degradation = DEGRADATIONS.get(recipe.model)
        plain = round(CROPS * degradation.plain) if degradation else 0
        crops = [make(picture, recipe.crop, rng) for make in [training_crop] * (CROPS - plain) + [anywhere] * plain]
        sharp = [pixel_sharp_pair(crop, recipe.patch, recipe.scale, rng) for crop in crops[:SHARP_PAIRS]]
        made: Iterable[tuple[Image.Image, ...]] = zip(crops)
        if degradation:
            made = (degraded_pair(crop, degradation, recipe.patch, recipe.scale, rng) for crop in crops)
        elif recipe.model == "graphics":
            made = screen_pairs(self._screens[turn % len(self._screens)], CROPS, recipe.patch, rng)
        return [torch.from_numpy(np.stack(images)) for pairs in (made, sharp) for images in zip(*pairs, strict=True)]
