"""Fits a trained network's early exit: a linear tail that copies the whole network's output on smooth cells."""

from collections.abc import Callable, Iterator
from itertools import takewhile
from random import Random
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from hdanet.checkpoints import Checkpoint
from hdanet.network import HDANet
from hdanet.smoothness import CELL, roughness
from hdanet.training import degradations
from hdanet.types import DENOISERS, Pixels

CROPS, CROPS_FROM_A_PICTURE = 400, 4
SIDE = 2 * CELL
ROUGHEST = 4.0  # no rougher cell is fitted to, or takes the exit
ROUGHEST_TO_DENOISE = 0.5  # a denoiser must remove even faint grain, and a linear tail leaves half of it or more
LIMITS = np.arange(0.5, ROUGHEST + 0.01, 0.25)
TOLERANCE = 0.75  # levels, RMS, by which the roughest cells that take the exit may differ from the whole network
RIDGE = 2e-3  # of the features' mean square: small weights keep the tail right in int16, and when models are blended
FEWEST_CELLS = 8  # to judge a limit by


class Sample(NamedTuple):
    image: Tensor
    detail: Tensor
    """The whole network's."""
    roughness: Tensor


@torch.inference_mode()
def with_exit(network: HDANet, model: str, picture: Callable[[int], Image.Image], crops: int = CROPS) -> Checkpoint:
    """`picture` gives the nth. If the tail is never near enough, or no crop is smooth, the result has no exit."""
    samples = [_sample(network, crop) for crop in _crops(picture, model, crops) if roughness(crop).min() < ROUGHEST]
    checkpoint = Checkpoint.of(network).without_exit()
    if not samples:
        return checkpoint
    weight, bias = _least_squares(network, samples)
    if not (limit := _limit(*_errors(network, samples, weight, bias))):
        return checkpoint
    limit = min(limit, ROUGHEST_TO_DENOISE) if model in DENOISERS else limit
    tensors = {"exit.weight": weight, "exit.bias": bias, "exit.limit": torch.tensor([limit])}
    return checkpoint._replace(tensors=checkpoint.tensors | {name: t.cpu().numpy() for name, t in tensors.items()})


def _crops(picture: Callable[[int], Image.Image], model: str, count: int) -> Iterator[Pixels]:
    """Mostly smooth ones, at several sizes, in all colours, and as harmed as the model's inputs are."""
    rng = Random(0)
    for index in range(count):
        if index % CROPS_FROM_A_PICTURE == 0:
            whole = picture(index // CROPS_FROM_A_PICTURE)
        side = min(SIDE * rng.choice([1, 1, 2, 4]), *whole.size)
        corners = [[rng.randint(0, length - side) for length in whole.size] for _ in range(rng.randint(2, 12))]
        choices = [np.asarray(whole.crop((x, y, x + side, y + side)).resize((SIDE, SIDE))) for x, y in corners]
        crop = min(choices, key=lambda pixels: roughness(pixels).mean())[..., rng.sample(range(3), 3)].astype(
            np.float32
        )
        if rng.random() < 0.4:
            crop += np.array([rng.uniform(0, 255) for _ in range(3)], np.float32) - crop.mean((0, 1))
        if rng.random() < 0.3:
            crop = degradations.add_noise(crop, rng.uniform(0, 2.5), rng)
        if model != "clean" and rng.random() < 0.7:
            crop = degradations.compress(crop, rng, lowest=50)
        yield np.asarray(degradations.to_image(crop))


def _sample(network: HDANet, crop: Pixels) -> Sample:
    image = torch.tensor(crop, device=network.head.weight.device)[None].permute(0, 3, 1, 2) / 255
    return Sample(image, network.tail(network.trunk(network.shallow(image))), torch.tensor(roughness(crop)).to(image))


def _least_squares(network: HDANet, samples: list[Sample]) -> tuple[Tensor, Tensor]:
    """Smoother cells count for more, since an error shows more in them."""
    inputs = network.tail.weight[0].numel() + 1
    moments = torch.zeros(inputs, inputs + network.tail.out_channels, dtype=torch.float64)
    for image, detail, rough in samples:
        taps = F.pad(F.unfold(network.early_features(network.shallow(image)), 3, padding=1)[0], (0, 0, 0, 1), value=1)
        shares = ((rough < ROUGHEST) / (1 + rough)).repeat_interleave(CELL, 0).repeat_interleave(CELL, 1).flatten()
        moments += ((taps * shares).double() @ torch.cat([taps, detail[0].flatten(1)]).double().T).cpu()
    gram, targets = moments.tensor_split([inputs], 1)
    solution = torch.linalg.solve(gram + RIDGE * gram.diagonal().mean() * torch.eye(inputs), targets).T.to(image)
    return solution[:, :-1].reshape(network.tail.weight.shape).contiguous(), solution[:, -1].contiguous()


def _errors(network: HDANet, samples: list[Sample], weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    """Each cell's roughness, and its mean squared error in levels, less the crops' edges."""
    errors = []
    for image, detail, _ in samples:
        early = F.conv2d(network.early_features(network.shallow(image)), weight, bias, padding=1)
        squares = ((early - detail) * (255 / 16)).square().mean(1)[:, 4:-4, 4:-4]
        errors.append(F.adaptive_avg_pool2d(squares, SIDE // CELL).flatten())
    return torch.cat([sample.roughness.flatten() for sample in samples]), torch.cat(errors)


def _limit(rough: Tensor, errors: Tensor) -> float:
    def holds(limit: float) -> bool:
        band = errors[(rough < limit) & (rough >= limit - 0.5)]
        return len(band) >= FEWEST_CELLS and bool(band.mean().sqrt() <= TOLERANCE)

    return float(max(takewhile(holds, LIMITS), default=0))


def describe(checkpoint: Checkpoint) -> str:
    if (limit := checkpoint.tensors.get("exit.limit")) is None:
        return "No early exit was found that is near enough, so every cell will run the whole network"
    return f"Cells with a roughness under {limit.item():g} levels will take the early exit"
