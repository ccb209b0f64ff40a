"""Trains the estimator behind `model=auto`: python -m hdanet.training.auto PHOTOGRAPHS SNAPSHOTS DRAWINGS OUTPUT"""

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from random import Random

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from safetensors.torch import load_file
from torch import Tensor

from hdanet.auto import sampling
from hdanet.auto.estimator import AMOUNTS
from hdanet.auto.rule import Traits
from hdanet.checkpoints import write_tensors
from hdanet.folders import list_pictures
from hdanet.training import screens
from hdanet.training.crops import detailed
from hdanet.training.degradations import to_image
from hdanet.training.estimator import Estimator
from hdanet.training.examples import Sources, make_example
from hdanet.training.interfaces import SIDE, interface

SQUARES, BATCH, RATE = 12, 64, 3e-3
WEIGHTS = Traits(graphics=1, pristine=1.5, aliasing=0.5, noise=1.5, blur=4, compression=0.7, grain=1.5)  # in the loss


def gather(photographs: Path, snapshots: Path, drawings: Path, pages: int, rng: Random) -> Sources:
    photos, snaps, art = (
        [Image.open(path).convert(mode) for path in list_pictures(folder).pictures]
        for folder, mode in ((photographs, "RGB"), (snapshots, "RGB"), (drawings, "RGBA"))
    )
    drawn = []
    for flags in (screens.FLAGS, ["--enable-lcd-text"]):  # the second has hinted text, as most desktops do
        with screens.browser(SIDE, SIDE, flags) as render:
            for _ in range(pages // 2):
                page = interface(rng, lambda: detailed(rng.choice(photos), SIDE, rng))
                page = page if flags is screens.FLAGS else page.replace("geometricPrecision", "auto")
                drawn.append(screens.Screen(render(page, 1), render(page, rng.choice([2, 2, 3]))))
    return Sources(photos, snaps, art, drawn)


def make_examples(sources: Sources, count: int, rng: Random) -> tuple[Tensor, Tensor]:
    """(count, SQUARES, 32, 32, 3) levels, and (count, traits)."""
    squares = np.empty((count, SQUARES, sampling.SIDE, sampling.SIDE, 3), np.uint8)
    traits: list[Traits] = []
    while len(traits) < count:
        example = make_example(sources, rng)
        if len(found := sampling.sample(np.asarray(to_image(example.image)), count=SQUARES)):
            squares[len(traits)] = found[np.arange(SQUARES) % len(found)]
            traits.append(example.traits)
    return torch.from_numpy(squares), torch.tensor(traits, dtype=torch.float32)


def fit(
    squares: Tensor,
    traits: Tensor,
    steps: int,
    rng: Random,
    say: Callable[[str], None] = print,
    start: Path | None = None,
) -> Estimator:
    torch.manual_seed(rng.getrandbits(63))
    estimator = Estimator().to(memory_format=torch.channels_last)
    if start:
        estimator.load_state_dict(load_file(start))
    optimiser = torch.optim.AdamW(estimator.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE / 2 if start else RATE, steps, pct_start=0.05)
    is_amount, weights = torch.tensor([name in AMOUNTS for name in Traits._fields]), torch.tensor(WEIGHTS)
    recent = []
    for step in range(1, steps + 1):
        chosen = torch.randint(len(squares), (BATCH,))
        batch = squares[chosen[:, None], torch.randperm(SQUARES)[: rng.choice([4, 6, 8, SQUARES])]]
        batch = batch.flip([axis for axis in (2, 3) if rng.random() < 0.5])
        outputs = estimator((batch.transpose(2, 3) if rng.random() < 0.5 else batch).contiguous().float())
        amounts = torch.where(traits[chosen] > 0, outputs, outputs.relu())  # less than none counts as none
        losses = torch.where(
            is_amount,
            F.smooth_l1_loss(amounts, traits[chosen].sqrt(), reduction="none", beta=0.2),
            F.binary_cross_entropy_with_logits(outputs, traits[chosen].clamp(0, 1), reduction="none"),
        ).mean(0)
        optimiser.zero_grad()
        (losses @ weights).backward()
        torch.nn.utils.clip_grad_norm_(estimator.parameters(), 2)
        optimiser.step()
        schedule.step()
        recent.append(losses.detach())
        if step % math.ceil(steps / 20) == 0:
            means = zip(Traits._fields, torch.stack(recent).mean(0), strict=True)
            say(f"step {step}  " + "  ".join(f"{name} {loss:.3f}" for name, loss in means))
            recent = []
    trained: Estimator = estimator.eval()
    return trained


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path, help="a folder of sharp, lossless photographs")
    parser.add_argument("snapshots", type=Path, help="a folder of ordinary photographs, with grass, sand and fur")
    parser.add_argument("drawings", type=Path, help="a folder of large cartoons and clip art")
    parser.add_argument("output", type=Path, help="the file to write, such as auto.safetensors")
    parser.add_argument("--examples", type=int, default=100_000)
    parser.add_argument("--steps", type=int, default=40_000)
    parser.add_argument("--from", dest="start", type=Path, help="an estimator to go on from, at half the rate")
    arguments, rng = parser.parse_args(), Random(0)
    sources = gather(arguments.photographs, arguments.snapshots, arguments.drawings, 2 + arguments.examples // 250, rng)
    estimator = fit(*make_examples(sources, arguments.examples, rng), arguments.steps, rng, start=arguments.start)
    write_tensors(arguments.output, {name: t.contiguous() for name, t in estimator.state_dict().items()})


if __name__ == "__main__":
    main()
