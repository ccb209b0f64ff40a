"""The page of recipes, run as it stands but for the port. The webhook receiver is in test_manual.py."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from tests.engine.samples import texture
from tests.manual import ROOT
from tests.models import samples
from tests.stack import Stack

SECTIONS = dict(re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", (ROOT / "docs/recipes.md").read_text(), re.M | re.S))


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Runs a recipe's blocks one by one, and gives what each printed."""
    monkeypatch.chdir(tmp_path)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"

    def follow(title, url="", **variables):
        env = os.environ | {"PATH": path, "NO_PROXY": "127.0.0.1"} | variables
        for block in re.findall(r"```sh\n(.*?)```", SECTIONS[title], re.S):
            script = block.replace("http://127.0.0.1:8000", url)
            done = subprocess.run(["sh", "-ec", script], env=env, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            yield done.stdout + done.stderr

    return follow


def save(name, pixels=None):
    Path(name).parent.mkdir(exist_ok=True)
    Image.fromarray(texture(20, 30) if pixels is None else pixels).save(name)


def opened(name):
    with Image.open(name) as image:
        image.load()
        return image


def test_a_shop(follow):
    save("products/wide.jpg", texture(10, 100))
    save("products/tall.png", texture(100, 10))
    list(follow("A fixed size for a shop"))
    sizes = {path.name: opened(path).size for path in Path("shop").glob("*.webp")}
    assert sizes == {"wide.webp": (1200, 120), "tall.webp": (120, 1200)}


def test_a_scan(follow):
    save("scan.tif", np.random.default_rng(0).normal(128, 12, (40, 450)).astype(np.uint8))
    assert "restore" in next(follow("An old scan for print"))
    assert (opened("print.tif").width, opened("print.tif").info["dpi"]) == (1800, (300, 300))


def test_screenshots(follow):
    save("screenshots/menu.png")
    list(follow("Screenshots"))
    assert opened("sharp/menu-x2.png").size == (60, 40)


def test_textures_and_sprites(follow):
    save("bricks.png", np.dstack([texture(20, 30), np.zeros((20, 30), np.uint8)]))
    save("sprite.png")
    list(follow("Textures and sprites"))
    assert np.asarray(opened("bricks-large.png"))[..., :3].std() > 30
    assert np.array_equal(opened("sprite-large.png"), texture(20, 30).repeat(4, 0).repeat(4, 1))


def test_another_model(follow):
    save("photo.jpg")
    Path("my-models").mkdir()
    torch.save({"params": samples.compact(layers=2).state_dict()}, "my-models/realesr-general-x4v3.pth")
    list(follow("Another model"))
    assert opened("invented.jpg").size == (120, 80)


def test_an_upgrade_and_then_a_team(follow, tmp_path):
    save("photo.jpg")
    with Stack(tmp_path / "stack") as stack:
        stack.serve()
        service = {"url": stack.url, "HDANET_DATA_DIR": str(stack.data_dir)}
        files = {"image": Path("photo.jpg").read_bytes()}
        answers = [stack.client.post("/v1/upscale", files=files).status_code for _ in follow("An upgrade", **service)]
        assert answers == [503, 202]
        list(follow("A team with keys", **service))
        assert opened("anns.jpg").size == (120, 80)
        assert stack.client.post("/v1/upscale", files=files).status_code == 401
