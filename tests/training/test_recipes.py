"""The recipes of `restore`, `grain`, `graphics` and `auto`'s estimator."""

from contextlib import closing
from random import Random

import numpy as np
import pytest
import torch
from PIL import Image

from hdanet import checkpoints
from hdanet.auto.estimator import Estimator
from hdanet.auto.rule import Traits
from hdanet.errors import ConfigurationError
from hdanet.models import Variant, shipped
from hdanet.training import auto, degradations, screens, train
from hdanet.training.corpus import Corpus
from hdanet.training.pairs import Pairs
from hdanet.training.pool import Pool
from tests.programs import program
from tests.training.samples import fill, hdanet, recipe, same_weights, scene


def misalignment(small, large):
    """How far the target must be moved, in its own pixels, to be most like the input."""
    scale = len(large) // len(small)

    def error(shift):
        moved = Image.fromarray(np.roll(large, shift, (0, 1))).reduce(scale)
        return np.abs(np.asarray(moved, float) - small)[2:-2, 2:-2].mean()

    return min(((y, x) for y in (0, -1, 1) for x in (0, -1, 1)), key=error)


@pytest.mark.parametrize("model", ["restore", "grain", "graphics"])
def test_inputs_line_up_with_their_targets(pictures, model):
    program("chromium")
    chosen, cpu = recipe(model=model, batch=24, pool=3), torch.device("cpu")
    drawn = screens.draw_screens(3, 2, Random(0), lambda: scene(0)) if model == "graphics" else ()
    with closing(Pool(Corpus(pictures, chosen, print), chosen, cpu, drawn)) as pool:
        small, large = ((x * 255).round().byte().permute(0, 2, 3, 1).numpy() for x in Pairs(chosen, pool, cpu).at(0))
    assert (small.shape, large.shape) == ((26, 32, 32, 3), (26, 64, 64, 3))
    assert [misalignment(*pair) for pair in zip(small[:24], large, strict=False)].count((0, 0)) >= 22


@pytest.mark.parametrize("seed", range(6))
def test_a_blur_keeps_the_light_where_it_was(seed):
    point = np.zeros((41, 47, 3), np.float32)
    point[20, 23] = 255
    blurred = degradations.lens_blur(point, 2, Random(seed))[..., 0]
    y, x = np.indices(blurred.shape)
    assert (blurred.sum(), (blurred * y).sum() / 255, (blurred * x).sum() / 255) == pytest.approx(
        (255, 20, 23), abs=0.01
    )
    assert blurred.max() < 30


@pytest.mark.parametrize("model", ["restore", "grain", "graphics"])
def test_a_run_learns_and_repeats(pictures, tmp_path, monkeypatch, model):
    program("chromium")
    monkeypatch.setattr("hdanet.training.run.HELD_OUT_SCREENS", 2)
    first, second = (train(pictures, tmp_path / name, recipe(model=model, steps=30, rate=0.01)) for name in "ab")
    assert first.checkpoint.name == f"{model}-x2.safetensors"
    assert first.scores[30] > first.scores[0] + 0.1
    assert same_weights(first.checkpoint, second.checkpoint)


def test_the_command_starts_restore_from_photo_so_that_strength_can_blend_them(pictures, tmp_path):
    words = "--model", "restore", "--scale", 2, "--steps", 2, "--patch", 32, "--batch", 2, "--rate", 1e-5
    done = hdanet("train", pictures, "-o", tmp_path / "out", *words)
    assert done.returncode == 0, done.stderr
    assert checkpoints.load(tmp_path / "out/restore-x2.safetensors").scale == 2
    assert isinstance(shipped.load(Variant("restore", 2, 0.5), tmp_path / "out"), checkpoints.Checkpoint)


def test_graphics_without_chromium_says_so(pictures, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ConfigurationError, match="needs Chromium"):
        train(pictures, tmp_path / "out", recipe(model="graphics"))


def test_the_estimator_learns(tmp_path, monkeypatch, seeded):
    program("chromium")
    monkeypatch.setattr(auto, "BATCH", 16)
    folder, rng = fill(tmp_path / "pictures", 0), Random(0)
    for seed in range(3):
        scene(seed, 400, 400).save(folder / f"{seed}.png")
    squares, traits = auto.make_examples(auto.gather(folder, folder, folder, 2, rng), 400, rng)
    estimator, noise = auto.fit(squares[:300], traits[:300], 300, rng), Traits._fields.index("noise")
    served = Estimator({name: tensor.numpy() for name, tensor in estimator.state_dict().items()})
    guesses = [served.traits(unseen.float().numpy()).noise for unseen in squares[300:]]
    roots = estimator(squares[300:].float())[:, noise].detach().clamp(min=0)
    assert guesses == pytest.approx(roots.square().tolist(), rel=1e-3, abs=1e-4)
    assert np.corrcoef(guesses, traits[300:, noise])[0, 1] > 0.4
