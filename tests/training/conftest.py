import sys
from functools import cache
from importlib import import_module
from types import SimpleNamespace

import pytest
import torch

from hdanet import scoring
from hdanet.engine import Engine
from hdanet.settings import EngineSettings
from hdanet.training import train
from tests.training.samples import fill, recipe


@pytest.fixture(autouse=True)
def on_cpu(monkeypatch):
    """Runs repeat bit for bit only there."""
    monkeypatch.setenv("HDANET_DEVICE", "cpu")


@pytest.fixture
def pictures(tmp_path):
    return fill(tmp_path / "pictures")


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """The outcome of a tiny ×2 run that is long enough to learn."""
    folder = tmp_path_factory.mktemp("trained")
    learning = recipe(steps=200, batch=4, pool=4, rate=0.01)
    return train(fill(folder / "pictures", 6), folder / "weights", learning)


@pytest.fixture(scope="session")
def reference(shared):
    """The scripts that made and scored the shipped checkpoints."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(shared / "reference")
        patch.setattr(sys, "dont_write_bytecode", True)
        return SimpleNamespace(score=import_module("score"), optimiser=import_module("optimiser"))


@pytest.fixture(scope="session")
def benchmark(shared):
    """Scores a shipped checkpoint in fp32, once for all tests: all but `clean` on JPEG input of quality 75."""
    engine = Engine(EngineSettings(precision="fp32"))

    @cache
    def evaluate(name, model, scale):
        return scoring.evaluate(
            shared / "benchmarks" / name, engine, model, scale, jpeg=None if model == "clean" else 75
        )

    yield evaluate
    engine.close()


@pytest.fixture
def seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield
