"""From a folder to a batch."""

import io
import shutil
from contextlib import closing
from random import Random

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from hdanet import scoring
from hdanet.errors import InputError
from hdanet.folders import read_rgb
from hdanet.training import corpus as corpus_module
from hdanet.training.corpus import Corpus
from hdanet.training.crops import training_crop
from hdanet.training.jpeg import Jpeg
from hdanet.training.pairs import Pairs
from hdanet.training.pixel_sharp import pixel_sharp_pair
from hdanet.training.pool import Pool
from tests.training.samples import fill, recipe, scene, truncate

CPU = torch.device("cpu")


def batches(folder, steps, **changes):
    chosen = recipe(steps=1000, **changes)
    with closing(Pool(Corpus(folder, chosen, print), chosen, CPU)) as pool:
        pairs = Pairs(chosen, pool, CPU)
        return [pairs.at(step) for step in steps]


def pixels(image):
    return (image * 255).round().byte().permute(1, 2, 0).numpy()


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_clean_inputs_are_the_targets_shrunk_as_for_scoring(tmp_path, scale):
    scene(0, 400, 170).save(tmp_path / "wide.png")
    [(small, large)] = batches(tmp_path, [0], scale=scale, batch=8)
    for given_input, target in zip(small[:8], large[:8], strict=True):
        error = np.abs(scoring.degrade(pixels(target), scale).astype(int) - pixels(given_input))[2:-2, 2:-2]
        assert error.max() <= 1
        assert error.mean() < 0.05


def test_photo_inputs_are_degraded_and_still_aligned(pictures):
    [(small, large)] = batches(pictures, [0], model="photo", batch=16)
    shrunk = F.avg_pool2d(large[:16], 2)
    error, shifted = ((small[:16] - shrunk.roll(shift, -1)).abs().mean() * 255 for shift in (0, 1))
    assert 3 < error < 0.8 * shifted


@pytest.mark.parametrize("model", ["clean", "photo"])
def test_every_batch_holds_pixel_sharp_pairs_from_the_first(pictures, model):
    chosen = recipe(batch=20, model=model)
    with closing(Pool(Corpus(pictures, chosen, print), chosen, CPU)) as pool:
        pairs = Pairs(chosen, pool, CPU)
        for step in range(3):
            small, large = pairs.at(step)
            assert len(small) == len(large) == 22
            for target in large[20:]:
                assert any(np.array_equal(pixels(target), stored) for stored in pool.sharp_targets)


def test_graphics_hold_the_contrast_that_photographs_lack():
    inputs = [np.asarray(pixel_sharp_pair(scene(0), 32, 2, Random(seed))[0], int) for seed in range(60)]
    assert sum(np.abs(np.diff(small, axis=0)).max() == 255 for small in inputs) > 15


@given(st.integers(0, 10**6), st.sampled_from([2, 3, 4]))
def test_a_graphics_target_shrinks_to_about_its_input(seed, scale):
    small, large = pixel_sharp_pair(scene(0), 32, scale, Random(seed))
    assert (small.mode, small.size, large.mode, large.size) == ("RGB", (32, 32), "RGB", (32 * scale,) * 2)
    assert np.abs(np.asarray(large.reduce(scale), int) - np.asarray(small)).mean() < 45


@given(st.integers(80, 400), st.integers(80, 400))
def test_crops_stay_inside_a_picture_of_any_shape(width, height):
    white, rng = Image.new("RGB", (width, height), "white"), Random(width)
    crops = [training_crop(white, 80, rng) for _ in range(8)]
    assert {crop.size for crop in crops} == {(80, 80)}
    assert sum(np.asarray(crop).min() == 255 for crop in crops) >= 7  # but for lettering


@pytest.mark.parametrize(("quality", "subsampled"), [(30, True), (75, True), (90, False)])
def test_jpeg_on_the_device_is_close_to_libjpeg(quality, subsampled):
    picture = scene(0, 64, 64)
    picture.save(file := io.BytesIO(), "JPEG", quality=quality, subsampling=2 if subsampled else 0)
    original, real = (torch.tensor(np.array(image)).permute(2, 0, 1).float() for image in (picture, Image.open(file)))
    ours = Jpeg(64, CPU)(original[None], torch.tensor([quality]), torch.tensor([subsampled]), torch.tensor([0, 0]))
    assert (ours[0].clamp(0, 255) - real).abs().mean() < 0.4 * (original - real).abs().mean()


def test_a_batch_does_not_depend_on_the_steps_before_it(pictures):
    *_, unbroken = batches(pictures, range(6), model="photo", refresh=3)
    [resumed] = batches(pictures, [5], model="photo", refresh=3)
    assert all(map(torch.equal, unbroken, resumed))


def test_a_large_folder_passes_through_a_pool_of_fixed_size(tmp_path, monkeypatch):
    read = []
    monkeypatch.setattr(corpus_module, "read_rgb", lambda path: read.append(path) or read_rgb(path))
    chosen = recipe(steps=1000, refresh=2)
    corpus = Corpus(fill(tmp_path, 30), chosen, print)
    assert read == corpus.held_out
    read.clear()
    with closing(Pool(corpus, chosen, CPU)) as pool:
        pool.advance(0)
        assert len(read) <= 2 + 16  # the pool, and what its threads make ahead
        for step in range(27):
            pool.advance(step)
        assert len(pool.pictures[0]) == 2 * 16
    assert set(read) == set(corpus.training)
    assert len(corpus.training) == 27


def test_held_out_pictures_and_their_copies_never_enter_training(pictures):
    [held] = Corpus(pictures, recipe(), print).held_out
    assert Corpus(pictures, recipe(seed=1), print).held_out == [held]
    before = batches(pictures, range(4), refresh=1)
    scene(99).save(held)
    after = batches(pictures, range(4), refresh=1)
    assert all(torch.equal(a[1], b[1]) for a, b in zip(before, after, strict=True))

    for path in list(pictures.iterdir()):
        shutil.copy(path, path.with_stem(f"{path.stem} copy"))
    corpus = Corpus(pictures, recipe(), print)
    assert len(corpus.training) == 6
    assert corpus.held_out[0].read_bytes() not in [path.read_bytes() for path in corpus.training]


def test_a_held_out_folder_inside_the_training_folder_is_kept_apart(pictures):
    (pictures / "check").mkdir()
    scene(9).save(pictures / "check/own.png")
    corpus = Corpus(pictures, recipe(recursive=True, held_out=pictures / "check"), print)
    assert corpus.held_out == [pictures / "check/own.png"]
    assert sorted(corpus.training) == sorted(pictures.glob("*.png"))
    with pytest.raises(InputError, match="none is left to train on"):
        Corpus(pictures, recipe(held_out=pictures), print)


def test_a_single_picture_is_split(tmp_path):
    picture = Image.new("RGB", (90, 200), "blue")
    picture.paste("red", (0, 0, 90, 80))
    picture.save(tmp_path / "only.png")
    corpus = Corpus(tmp_path, recipe(), print)
    assert {colour for crop in corpus.held_out_crops for _, colour in crop.getcolors()} == {(255, 0, 0)}
    assert corpus.picture(0).getcolors() == [(90 * 120, (0, 0, 255))]

    scene(0).save(tmp_path / "only.png")
    with pytest.raises(InputError, match="add another, or give --held-out"):
        Corpus(tmp_path, recipe(), print)


def test_what_cannot_be_trained_on_is_named_once_and_skipped(pictures):
    (pictures / "notes.txt").write_text("notes")
    (pictures / "empty.jpg").touch()
    (pictures / "more").mkdir()
    scene(5).save(pictures / ".hidden.png")
    scene(6, 79, 200).save(pictures / "narrow.png")
    for name in ("scene0.png", "scene1.png"):
        truncate(pictures / name)
    said = []
    corpus = Corpus(pictures, recipe(), said.append)
    assert len({corpus.picture(turn).tobytes() for turn in range(8)}) == 1
    for name in ["notes.txt", "empty.jpg", "more", ".hidden.png", "narrow.png", "scene0.png", "scene1.png"]:
        assert sum(line.startswith(f"Skipped {pictures / name}: ") for line in said) == 1


def test_a_folder_with_nothing_to_train_on_says_what_is_needed(pictures):
    with pytest.raises(InputError, match="at least 288×288 pixels; a smaller --patch"):
        Corpus(pictures, recipe(scale=4, patch=64), print)
    for path in pictures.iterdir():
        truncate(path)
    with pytest.raises(InputError, match=r"can be decoded|no readable picture"):
        Corpus(pictures, recipe(), print)
