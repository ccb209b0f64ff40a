"""Models from the operator's folder, in this process."""

import os
import shutil
import sys

import numpy as np
import pytest
import torch
from PIL import Image

from hdanet import checkpoints, images, pipeline
from hdanet.engine import networks
from hdanet.errors import ConfigurationError, InvalidOption, UnusableModel
from hdanet.models import Variant
from hdanet.models.catalogue import Catalogue
from hdanet.options import Options
from hdanet.settings import EngineSettings, Limits
from hdanet.tally import Tally
from tests.engine.samples import enlarged, gap, texture
from tests.engine.test_cuda import pretend_gpu  # noqa: F401 (a fixture)
from tests.engine.test_recovery import limit_memory
from tests.images.support import SRGB, animation, distance, encode, frames_of, opened, pixels_of, scene
from tests.models.samples import compact, untiled


def catalogue(folder):
    return Catalogue(EngineSettings(models_dir=folder))


@pytest.fixture
def upscale(make_engine, models_dir, tmp_path):
    engine = make_engine(models_dir=models_dir)

    def run(data, **options):
        (source := tmp_path / "source").write_bytes(data)
        parsed, tally = Options.parse(options), Tally()
        plan = images.plan(images.probe(source), parsed, Limits(), engine.catalogue.find(parsed.model))
        pipeline.upscale_file(source, tmp_path / "result", plan, engine, tally)
        assert tally.done_pixels == tally.expected_pixels
        return (tmp_path / "result").read_bytes()

    return run


@pytest.mark.parametrize("name", ["4x-Compact.pth", "span.safetensors", "esrgan.pth"])
def test_tiled_it_matches_its_own_untiled_result(make_engine, models_dir, name):
    engine, pixels, tally = make_engine(models_dir=models_dir, tile=96), texture(203, 277).copy(), Tally()
    pixels[:100, :150] = 255  # which HDANet would skip
    spec = engine.catalogue.find(name.partition(".")[0])
    result = enlarged(engine, pixels, spec.id, *spec.scales, tally)
    assert tally.tiles >= 2
    assert gap(result, untiled(models_dir / name, pixels)).max() <= 1


def test_the_overlap_is_the_models_own(make_engine, models_dir):
    engine, pixels = make_engine(models_dir=models_dir, tile=96), texture(64, 300)
    spec = engine.catalogue.find("4x-compact")
    assert (spec.overlap, engine.catalogue.find("grey").overlap) == (64, 32)
    engine.catalogue.find = lambda name: spec.model_copy(update={"overlap": 32})
    assert gap(enlarged(engine, pixels, spec.id, 4), untiled(models_dir / "4x-Compact.pth", pixels)).max() > 1


def test_short_of_memory_it_runs_in_smaller_tiles(make_engine, models_dir):
    engine, pixels = make_engine(models_dir=models_dir), texture(250, 260)
    attempts = limit_memory(engine, 200 * 200, torch.OutOfMemoryError())
    assert gap(enlarged(engine, pixels, "4x-compact", 4), untiled(models_dir / "4x-Compact.pth", pixels)).max() <= 1
    assert len(attempts) > 2


@pytest.mark.usefixtures("pretend_gpu")
def test_it_runs_only_in_precisions_that_are_safe_for_it(make_engine, models_dir):
    gpu, pixels = make_engine(models_dir=models_dir, device="cuda", precision="auto"), texture(30, 41)
    spec = gpu.catalogue.find("4x-compact")
    assert gpu.runner.precision_of(spec) == "fp16"
    assert 0 < gap(enlarged(gpu, pixels, spec.id, 4), untiled(models_dir / "4x-Compact.pth", pixels)).max() <= 2
    assert gpu.runner.precision_of(spec.model_copy(update={"precisions": ("fp32", "bf16")})) == "fp32"
    assert (
        make_engine(models_dir=models_dir, precision="auto")
        .runner.run(Variant(spec.id, spec.scales[0]), [pixels])[0]
        .precision
        == "fp32"
    )


@pytest.mark.parametrize("scale", [2, 3, 4])
@pytest.mark.parametrize("model", ["4x-compact", "grey", "eight"])
def test_every_scale_is_reached_with_colour_alpha_and_rotation(upscale, model, scale):
    picture, exif = scene(40, 24).convert("RGBA"), Image.Exif()
    picture.putalpha(Image.fromarray(np.uint8(255) * (np.indices((24, 40))[1] < 25)))
    exif[274] = 6
    result = opened(upscale(encode(picture, "png", exif=exif, icc_profile=SRGB), model=model, scale=scale))
    assert (result.size, result.info["icc_profile"]) == ((24 * scale, 40 * scale), SRGB)
    large, small = np.asarray(result), np.asarray(picture.transpose(Image.Transpose.ROTATE_270))
    assert (large[: 22 * scale, :, 3] == 255).all()
    assert (large[28 * scale :, :, 3] == 0).all()
    assert distance(np.asarray(result.reduce(scale))[:22], small[:22]) < 15


def test_frames_and_16_bits_are_kept(upscale):
    frames = frames_of(upscale(animation("png", [scene(), scene().rotate(180)]), model="grey", scale=3))
    assert [pixels.shape[:2] for pixels, _ in frames] == [(96, 144)] * 2
    ramp = np.tile(np.arange(20_000, 20_400, 4, dtype=np.uint16), (40, 1))
    deep = pixels_of(upscale(encode(ramp, "png"), model="4x-compact", scale=2))
    assert (deep.dtype, deep.shape) == (np.uint16, (80, 200, 1))
    assert len(np.unique(deep[40, 60:140])) > 30  # where 8 bits would have two levels


def test_a_checkpoint_of_hdanets_is_served_as_a_shipped_one_is(make_engine, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "spandrel", None)
    shutil.copy(checkpoints.locate("photo", 3), tmp_path / "Mine.safetensors")
    engine, pixels = make_engine(models_dir=tmp_path), texture(40, 50)
    assert np.array_equal(enlarged(engine, pixels, "mine", 3), enlarged(engine, pixels, "photo", 3))


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_a_bad_file_is_named_and_passed_over(models_dir, tmp_path):
    good = (models_dir / "grey.pth").read_bytes()
    files = {
        "fine.pth": (good, None),
        "notes.txt": (b"notes", None),
        "fine.safetensors": (good, "same id"),
        "empty.safetensors": (b"", "damaged"),
        "photo.pth": (good, "name of a shipped model"),
        "cut.pth": (good[:900], "damaged"),
        "page.pth": (b"<html>Not found", "not a checkpoint"),
        "script.pt": (good, "rename it to .pth"),
        "line\nbreak.pth": (good, "printable"),
        "cut-hdanet.safetensors": (checkpoints.locate("clean", 2).read_bytes()[:-9], "damaged"),
    }
    for name, (content, _) in files.items():
        (tmp_path / name).write_bytes(content)
    broken = compact().state_dict()
    broken["body.0.bias"] *= torch.nan
    saved = {
        "trap.pth": ({"params": Trap(tmp_path / "ran")}, "could run code"),
        "other.pth": ({"fc.weight": torch.zeros(2)}, "does not know its architecture"),
        "list.pth": ([1, 2], "architecture"),
        "denoiser.pth": (compact(1, 1).state_dict(), "another task"),
        "nan.pth": (broken, "not finite"),
    }
    for name, (content, _) in saved.items():
        torch.save(content, tmp_path / name)
    found = catalogue(tmp_path)
    assert [spec.id for spec in found.all()] == ["clean", "photo", "restore", "grain", "graphics", "pixel", "fine"]
    expected = {name: words for name, (_, words) in (files | saved).items() if words}
    assert {path.name for path in found.passed_over} == set(expected)
    for path, reason in found.passed_over.items():
        assert expected[path.name] in reason
        assert str(tmp_path) not in reason
    assert not (tmp_path / "ran").exists()
    with pytest.raises(UnusableModel, match=r"cut\.pth cannot be used: it is damaged"):
        found.find("cut")


def test_a_missing_extra_is_explained(models_dir, monkeypatch):
    monkeypatch.setitem(sys.modules, "spandrel", None)
    with pytest.raises(UnusableModel, match=r"need the extra hdanet\[models\]"):
        catalogue(models_dir).find("grey")


def test_a_name_is_never_a_path(models_dir, tmp_path):
    with pytest.raises(InvalidOption, match="one of auto, clean, photo, restore, grain, graphics, pixel, not"):
        catalogue(tmp_path).find(str(models_dir / "grey"))
    with pytest.raises(ConfigurationError, match=r"HDANET_MODELS_DIR: .* cannot be read"):
        catalogue(tmp_path / "mistyped")


def test_networks_load_on_first_use_and_the_least_recently_used_are_dropped(make_engine, monkeypatch):
    monkeypatch.setattr(networks, "MOST_NETWORKS", 2)
    engine, loaded = make_engine(), []
    load = engine.catalogue.load
    engine.catalogue.load = lambda variant: loaded.append(variant) or load(variant)
    for model in ("clean", "photo", "clean", "graphics", "clean", "photo"):
        enlarged(engine, texture(8, 8), model)
    assert loaded == [Variant(model, 2) for model in ("clean", "photo", "graphics", "photo")]
