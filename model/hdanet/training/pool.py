"""The crops on the device: a window that slides along the folder, so memory does not grow with the folder.

What it holds at a step depends only on the seed and that step, however the threads that fill it are timed.
"""

from concurrent.futures import Future, ThreadPoolExecutor
from random import Random

import numpy as np
import torch

from hdanet.training.corpus import Corpus
from hdanet.training.crops import training_crop
from hdanet.training.graphics import graphics_pair
from hdanet.training.recipe import Recipe

CROPS, GRAPHICS = 16, 4  # from each turn of a picture


class Pool:
    """`crops`, `graphics_inputs` and `graphics_targets` are (N, side, side, 3) uint8."""

    def __init__(self, corpus: Corpus, recipe: Recipe, device: torch.device) -> None:
        self._corpus, self._recipe = corpus, recipe
        # A short run does not wait for more pictures than it has patches.
        self._size = min(recipe.pool, recipe.steps * recipe.batch) if recipe.steps else recipe.pool
        self._stores = [
            torch.empty((self._size, count, side, side, 3), dtype=torch.uint8, device=device)
            for count, side in [(CROPS, recipe.crop), (GRAPHICS, recipe.patch), (GRAPHICS, recipe.patch * recipe.scale)]
        ]
        self.crops, self.graphics_inputs, self.graphics_targets = (store.flatten(0, 1) for store in self._stores)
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
        crops = [training_crop(picture, recipe.crop, rng) for _ in range(CROPS)]
        pairs = [graphics_pair(crop, recipe.patch, recipe.scale, rng) for crop in crops[:GRAPHICS]]
        return [torch.from_numpy(np.stack(images)) for images in (crops, *zip(*pairs, strict=True))]
