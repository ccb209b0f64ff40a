"""A run from start to end: gather the pictures, learn, judge the result and write it."""

import hashlib
import itertools
import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

import torch
from filelock import FileLock, Timeout

from hdanet import checkpoints
from hdanet.errors import HDANetError, InvalidOption, OutOfMemory, printable
from hdanet.gpu import choose_device
from hdanet.settings import EngineSettings
from hdanet.training import exits, stability, state
from hdanet.training.corpus import Corpus
from hdanet.training.crops import detailed
from hdanet.training.held_out import HeldOut
from hdanet.training.learner import Learner
from hdanet.training.pairs import Pairs
from hdanet.training.pool import Pool
from hdanet.training.recipe import Recipe
from hdanet.training.screens import Screen, draw_screens

SCORES = 10  # held-out scores in a run, after the first
REPORT_SECONDS, SAVE_SECONDS = 10, 60
SCREENS, HELD_OUT_SCREENS = 210, 5
SAME_PSNR = 0.01  # dB


@dataclass(frozen=True)
class Outcome:
    checkpoint: Path
    """If there are faults, its name is one that the service does not load."""
    scores: dict[int, float]
    """Held-out PSNR by step, from step 0 to the last."""
    bicubic: float
    faults: list[str]


def train(
    folder: Path,
    output: Path,
    recipe: Recipe,
    *,
    overwrite: bool = False,
    restart: bool = False,
    say: Callable[[str], None] = print,
) -> Outcome:
    """Train one checkpoint into the folder `output`, or resume the unfinished run that is there."""
    settings = EngineSettings.load()
    gpu, passed_over = choose_device(settings.device)
    device = gpu or torch.device("cpu")
    if passed_over:
        say(passed_over)
    recipe = recipe.with_default_start(checkpoints.locate("photo", 4))
    start = checkpoints.load(recipe.start) if recipe.start else None
    recipe = recipe.settled(start, cuda=device.type == "cuda")
    target = output / checkpoints.file_name(recipe.model, recipe.scale)
    saved = target.with_suffix(".resume")
    _refuse_to_replace(target, overwrite)
    corpus = Corpus(folder, recipe, say)

    with _claimed(target):
        learner, options = (
            Learner(recipe, start, device, compiled=bool(gpu) and settings.compile),
            _identity(recipe, corpus),
        )
        screens, held_out_screens = _screens(recipe, corpus, say) if recipe.model == "graphics" else ([], [])
        held_out = HeldOut(corpus.held_out_crops, recipe, held_out_screens)
        if saved.exists() and not restart:
            journal = state.resume(saved, options, learner)
            say(f"Resuming at step {journal.step}")
        else:
            journal = state.Journal(options=options, scores={0: held_out.score(learner.network)})
        say(f"Training {target.stem} on {device}. Pictures: {len(corpus.training)}, and held out: {_names(corpus)}")
        say(f"Held out: {journal.scores[0]:.2f} dB at the start, bicubic {held_out.bicubic:.2f} dB")
        with closing(Pool(corpus, recipe, device, screens)) as pool:
            _learn(recipe, learner, Pairs(recipe, pool, device), held_out, journal, saved, say)

        faults = [fault for finding in stability.examine(learner.network) for fault in finding.faults]
        first, last = journal.scores[0], journal.scores[journal.step]
        if last < first - SAME_PSNR and not recipe.perceptual:  # that loss is meant to give PSNR up
            faults.insert(0, f"it is worse than it began, with {last:.2f} dB on held-out pictures against {first:.2f}")
        if faults:
            target = _unused(target)
        crops = min(exits.CROPS, journal.step * recipe.batch // 8)  # so that it stays a small part of a short run
        say(exits.describe(result := exits.with_exit(learner.network, recipe.model, corpus.picture, crops)))
        _refuse_to_replace(target, overwrite)  # one may have come meanwhile; the state is kept for another try
        checkpoints.save(result.network(), target)
        saved.unlink()
    return Outcome(target, journal.scores, held_out.bicubic, faults)


def _learn(
    recipe: Recipe,
    learner: Learner,
    pairs: Pairs,
    held_out: HeldOut,
    journal: state.Journal,
    saved: Path,
    say: Callable[[str], None],
) -> None:
    """Step until the budget is spent, keeping the journal and the saved state."""
    began: float | None = None
    reported = kept = journal.seconds
    losses: list[torch.Tensor] = []
    progress = recipe.progress(journal.step, journal.seconds)
    while progress < 1:
        losses.append(learner.step(*pairs.at(journal.step), journal.step, progress))
        began = began or time.monotonic() - journal.seconds  # after the first step, which fills the pool and compiles
        journal.step, journal.seconds = journal.step + 1, time.monotonic() - began
        before, progress = progress, recipe.progress(journal.step, journal.seconds)
        scoring = int(SCORES * progress) > int(SCORES * before)
        if not scoring and journal.seconds < reported + REPORT_SECONDS:
            continue

        loss, losses, reported = float(torch.stack(losses).mean()), [], journal.seconds
        if not math.isfinite(loss):
            raise HDANetError(f"Training diverged by step {journal.step}: try again with --restart and a lower --rate")
        line = f"{progress:4.0%}  step {journal.step}  {journal.seconds / 60:.1f} min  loss {loss:.4f}"
        if scoring:
            score = journal.scores[journal.step] = held_out.score(learner.network)
            line += f"  held out {score:.2f} dB ({score - held_out.bicubic:+.2f} on bicubic)"
        if scoring or journal.seconds >= kept + SAVE_SECONDS:
            state.save(saved, journal, learner)
            kept = journal.seconds
        say(line)


def _screens(recipe: Recipe, corpus: Corpus, say: Callable[[str], None]) -> tuple[list[Screen], list[Screen]]:
    """Interfaces to train on, with the folder's pictures in them, and others to hold out."""
    count = min(SCREENS, 1 + recipe.steps * recipe.batch // 16) if recipe.steps else SCREENS
    say(f"Drawing {count + HELD_OUT_SCREENS} interfaces in Chromium")
    rng, fixed, turns = Random(f"{recipe.seed} screens"), Random(0), itertools.count()
    return (
        draw_screens(count, recipe.scale, rng, lambda: detailed(corpus.picture(next(turns)), recipe.crop, rng)),
        draw_screens(HELD_OUT_SCREENS, recipe.scale, fixed, lambda: fixed.choice(corpus.held_out_crops)),
    )


@contextmanager
def _claimed(target: Path) -> Iterator[None]:
    """One run at a time for a checkpoint. The lock ends with the process, however that ends."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_name(f".{target.stem}.lock"), blocking=False):
            yield
    except Timeout:
        raise InvalidOption(f"Another run is training {printable(target)}") from None
    except OSError as error:
        raise HDANetError(f"Training into {printable(target.parent)} failed: {error}") from None
    except torch.OutOfMemoryError:
        raise OutOfMemory("The device ran out of memory: lower --batch or --pool") from None


def _identity(recipe: Recipe, corpus: Corpus) -> dict[str, Any]:
    """Files count by what they hold, so that a run survives a move to another disk or working directory."""
    start = recipe.start and hashlib.sha256(recipe.start.read_bytes()).hexdigest()
    options = recipe.model_dump(mode="json", exclude={"start", "held_out", "recursive"})
    return options | {"start": start, "pictures": corpus.fingerprint}


def _names(corpus: Corpus) -> str:
    return ", ".join(printable(path.name) for path in corpus.held_out)


def _refuse_to_replace(target: Path, overwrite: bool) -> None:
    if target.exists() and not overwrite:
        raise InvalidOption(f"{printable(target)} exists: choose another --output, or add --overwrite to replace it")


def _unused(target: Path) -> Path:
    number = 1
    while (path := target.with_suffix(f".rejected-{number}.safetensors")).exists():
        number += 1
    return path
