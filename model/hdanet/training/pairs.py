"""Batches of training pairs, made on the device: crops are cut, turned, shrunk and, for `photo`, degraded.

Those of the `FINE_TUNED` models come ready from the pool.
"""

from random import Random

import numpy as np
import torch
from torch import Tensor

from hdanet.scoring.protocol import cubic
from hdanet.training.jpeg import QUALITIES, Jpeg
from hdanet.training.pool import Pool
from hdanet.training.recipe import FINE_TUNED, Recipe

MARGIN = 3  # input pixels of context that the shrinking kernels may read


class Pairs:
    def __init__(self, recipe: Recipe, pool: Pool, device: torch.device) -> None:
        self._recipe, self._pool, self._device = recipe, pool, device
        self._generator = torch.Generator(device)
        self._shrink = _shrink_matrices(recipe.patch, recipe.scale).to(device)
        self._jpeg = Jpeg(recipe.patch, device)

    def at(self, step: int) -> tuple[Tensor, Tensor]:
        """Inputs and targets, (B, 3, H, W) in 0..1: `recipe.batch` of the pictures, then the pixel-sharp pairs.

        They depend on the seed and the step alone, so a resumed run needs no generator's state.
        """
        recipe, pool, photo = self._recipe, self._pool, self._recipe.model == "photo"
        pool.advance(step)
        self._generator.manual_seed(Random(f"{recipe.seed} step {step}").getrandbits(63))

        small, large = self._picked() if recipe.model in FINE_TUNED else self._shrunk()
        chosen = self._integers(len(pool.sharp_inputs), recipe.sharp_pairs)
        small = torch.cat([small, pool.sharp_inputs[chosen].permute(0, 3, 1, 2).float()])
        large = torch.cat([large, pool.sharp_targets[chosen].permute(0, 3, 1, 2).float()])
        small = self._compress(_levels(small)) if photo else small
        return (_levels(small) / 255).contiguous(memory_format=torch.channels_last), large / 255

    def _shrunk(self) -> tuple[Tensor, Tensor]:
        recipe, photo = self._recipe, self._recipe.model == "photo"
        large, edge = self._cut(*self._pool.pictures), MARGIN * recipe.scale
        shrink = self._shrink[self._integers(len(self._shrink), recipe.batch), None] if photo else self._shrink[0]
        small = _levels(shrink @ large) @ shrink.mT  # MATLAB rounds after each axis
        return self._add_noise(small) if photo else small, large[..., edge:-edge, edge:-edge]

    def _picked(self) -> tuple[Tensor, Tensor]:
        batch = self._recipe.batch
        chosen = self._integers(len(self._pool.pictures[0]), batch)
        pair = [images[chosen].permute(0, 3, 1, 2).float() for images in self._pool.pictures]
        for axis in (2, 3) if self._recipe.model != "graphics" else ():  # text stays the right way round
            flip = self._uniform(batch, 1, 1, 1) < 0.5
            pair = [torch.where(flip, images.flip(axis), images) for images in pair]
        return pair[0], pair[1]

    def _cut(self, crops: Tensor) -> Tensor:
        """Random squares of (N, side, side, 3) crops, flipped, turned and with channels permuted, in one gather."""
        batch, side = self._recipe.batch, self._shrink.shape[-1]
        ramp = torch.arange(side, device=self._device)
        rows, columns = (
            self._integers(crops.shape[1] - side + 1, batch, 1)
            + torch.where(self._uniform(batch, 1) < 0.5, ramp, side - 1 - ramp)
            for _ in range(2)
        )
        turn = self._uniform(batch, 1, 1) < 0.5
        y = torch.where(turn, rows[:, None, :], rows[:, :, None])
        x = torch.where(turn, columns[:, :, None], columns[:, None, :])
        order = self._integers(6, batch, 1) * (self._uniform(batch, 1) < 0.4)
        channel = (order % 3 + ramp[:3] * (1 + order // 3)) % 3
        which = self._integers(len(crops), batch, 1, 1, 1)
        return crops[which, y[:, None], x[:, None], channel[:, :, None, None]].float()

    def _add_noise(self, small: Tensor) -> Tensor:
        """Light sensor noise, part coloured and part grey, on one patch in five."""
        batch, _, height, width = small.shape
        noise = torch.randn((batch, 4, height, width), generator=self._generator, device=self._device)
        sigma = 5 * self._uniform(batch, 1, 1, 1) * (self._uniform(batch, 1, 1, 1) < 0.2)
        return small + sigma * (0.6 * noise[:, :3] + 0.8 * noise[:, 3:])

    def _compress(self, small: Tensor) -> Tensor:
        batch = len(small)
        quality = QUALITIES.start + self._integers(len(QUALITIES), batch)
        compressed = self._jpeg(small, quality, self._uniform(batch) < 0.75, self._integers(16, 2))
        return torch.where(self._uniform(batch, 1, 1, 1) < 0.9, compressed, small)

    def _uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self._generator, device=self._device)

    def _integers(self, stop: int, *shape: int) -> Tensor:
        return torch.randint(stop, shape, generator=self._generator, device=self._device)


def _levels(image: Tensor) -> Tensor:
    return image.clamp(0, 255).round()


def _shrink_matrices(patch: int, scale: int) -> Tensor:
    """(kernels, patch, side): `m @ crop @ m.T` shrinks a crop with its margin. The first is the benchmarks' bicubic."""
    source = (np.arange((patch + 2 * MARGIN) * scale) + 0.5) / scale
    x = np.abs(source[None] - (np.arange(patch) + MARGIN + 0.5)[:, None])
    lanczos, box, triangle = np.sinc(x) * np.sinc(x / 3) * (x < 3), x < 0.5, (1 - x).clip(0)
    bells = [np.exp(-0.5 * (x / sigma) ** 2) * (x < 4) for sigma in (0.35, 0.45, 0.55)]
    weights = np.stack([cubic(x), cubic(x), lanczos, box, triangle, *bells])
    return torch.from_numpy(weights / weights.sum(-1, keepdims=True)).float()
