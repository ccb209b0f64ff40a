"""Fitting the early exit."""

import shutil
import subprocess
import sys

import numpy as np
import torch
from PIL import Image

from hdanet import checkpoints
from hdanet.training import exits


def hazy(seed):
    """Broad patches of colour, with grain of up to two levels."""
    rng = np.random.default_rng(seed)
    patches = Image.fromarray(rng.integers(0, 256, (3, 3, 3), np.uint8)).resize((300, 300))
    return Image.fromarray(rng.normal(patches, rng.uniform(0, 2)).clip(0, 255).astype(np.uint8))


def test_a_checkpoint_of_version_1_gains_an_exit_and_keeps_its_weights(shared, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    for seed in range(10):
        hazy(seed).save(photos / f"{seed}.png")
    before = checkpoints.read(path := shutil.copy(shared / "weights/clean-x2.safetensors", tmp_path))
    command = [sys.executable, "-m", "hdanet.training.add_exit", photos, path, "--crops", "32"]
    assert "will take the early exit" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
    after = checkpoints.read(path)
    np.testing.assert_equal(after.without_exit().tensors, before.tensors)

    network, unseen = after.network(), torch.tensor(np.asarray(hazy(11))[:64, :64]).permute(2, 0, 1)[None] / 255
    with torch.inference_mode():
        early = network.assemble(network.exit(network.early_features(network.shallow(unseen))), unseen)
        error = (early - network(unseen))[..., 8:-8, 8:-8] * 255
    assert error.square().mean().sqrt() < exits.TOLERANCE


def test_no_exit_is_kept_that_is_far_from_the_whole_network(monkeypatch):
    monkeypatch.setattr(exits, "TOLERANCE", 0.001)
    fitted = exits.with_exit(checkpoints.load(checkpoints.locate("clean", 2)), "clean", hazy, 16)
    assert "exit.limit" not in fitted.tensors
