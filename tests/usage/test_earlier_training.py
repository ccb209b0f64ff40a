"""What commit 47cf3ae trained: a tiny checkpoint, its result for one picture, and a run from it stopped at step 2."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from hdanet import checkpoints
from hdanet.training import Recipe, train

STORED = Path(__file__).with_name("trained_by_47cf3ae")


@pytest.fixture(autouse=True)
def on_cpu(monkeypatch):
    monkeypatch.setenv("HDANET_DEVICE", "cpu")


def test_its_checkpoint_gives_the_same_pixels(hdanet, monkeypatch):
    with Image.open(STORED / "pictures/0.png") as picture:
        picture.crop((0, 0, 32, 32)).save("small.png")
    monkeypatch.setenv("HDANET_WEIGHTS_DIR", str(STORED / "weights"))
    assert hdanet("upscale", "small.png", "-o", "large.png", "-s", "2", "--model", "clean").returncode == 0
    with Image.open("large.png") as now, Image.open(STORED / "enlarged.png") as then:
        assert np.abs(np.asarray(now, int) - np.asarray(then)).max() <= 1


def test_its_unfinished_run_resumes(tmp_path):
    output, said = shutil.copytree(STORED / "unfinished", tmp_path / "output"), []
    recipe = Recipe(start=STORED / "weights/clean-x2.safetensors", patch=32, batch=2, pool=2, steps=4)
    outcome = train(STORED / "pictures", output, recipe, say=said.append)
    assert "Resuming at step 2" in said
    assert (list(outcome.scores), checkpoints.read(outcome.checkpoint).scale) == ([0, 1, 2, 3, 4], 2)
    assert outcome.scores[4] == pytest.approx(outcome.scores[2], abs=0.1)
