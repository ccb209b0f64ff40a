"""Scans and GIFs with default options: grain, paper texture and dithering go, and ribs gain no stripes."""

import numpy as np
import pytest
from PIL import Image

import hdanet
from hdanet import scoring
from hdanet.training.degradations import BAYER
from hdanet.types import DENOISERS
from tests.engine.samples import texture
from tests.known_pictures import clumps


def textured(pixels, levels, period=3.3):
    """Under the grey bumps of a print's paper: ripples of about one length, in every direction."""
    rng, (y, x) = np.random.default_rng(0), np.indices(pixels.shape[:2])
    waves = zip(*rng.uniform(0, 2 * np.pi, (2, 200)), period * rng.uniform(0.8, 1.25, 200), strict=True)
    bumps = sum(np.cos(2 * np.pi * (x * np.cos(a) + y * np.sin(a)) / length + phase) for a, phase, length in waves)
    return (pixels + levels / bumps.std() * bumps[..., None]).round().clip(0, 255).astype(np.uint8)


def roughest_cell(image):
    """The RMS of the finest detail, at the input's size, in the square of 16 pixels that has most."""
    pixels = np.asarray(image.reduce(4), float)
    detail = pixels[1:-1, 1:-1] - np.lib.stride_tricks.sliding_window_view(pixels, (3, 3), (0, 1)).mean((3, 4))
    return np.asarray(Image.fromarray(np.square(detail).mean(2).astype(np.float32)).reduce(16)).max() ** 0.5


@pytest.mark.parametrize("period", [2.8, 3.3, 4])
def test_a_papers_texture_leaves_no_ridges(period):
    small = textured(np.full((96, 96, 3), (170, 155, 120)), 14, period)
    assert roughest_cell(hdanet.upscale(Image.fromarray(small))) < 2


def test_a_real_prints_texture_leaves_no_ridges(shared):
    large = hdanet.upscale(Image.open(shared / "real/web/oldphoto2.png"))
    for wall in ((16, 400, 88, 472), (500, 410, 572, 482)):
        assert roughest_cell(large.crop(wall)) < 2


@pytest.mark.parametrize("scale", [2, 4])
@pytest.mark.parametrize(("kind", "size"), [("film", 2), ("film", 2.6), ("paper", 5), ("paper", 6.5)])
def test_coarse_grain_is_halved_all_over_a_sky_and_leaves_no_patches(shared, kind, size, scale):
    scene = 0.8 * np.asarray(Image.open(shared / "benchmarks/B100/126007.jpg").convert("RGB").reduce(2)) + 25
    film = (scene + 8 * clumps(scene.shape[1::-1], size)).round().astype(np.uint8)
    large = hdanet.upscale(Image.fromarray(film if kind == "film" else textured(scene, 8, size)), scale)
    left = (np.asarray(large.reduce(scale)) - scene)[8:56, 8:104, 1].reshape(3, 16, 6, 16)
    assert left.std((1, 3)).max() < 4


def test_no_sharp_photograph_is_taken_for_grainy(shared, engine):
    for path in sorted((shared / "benchmarks/B100").iterdir()):
        small = scoring.degrade(np.asarray(Image.open(path).convert("RGB"))[:320, :320], 4)
        assert engine.chooser.choose([(small, None)]).model != "grain", path.name


def test_dithering_goes_from_a_face(shared):
    original = Image.open(shared / "benchmarks/Set5/baby.png").convert("RGB")
    large = hdanet.upscale(original.reduce(4).convert("P").convert("RGB"))
    for cheek in ((100, 260, 172, 332), (324, 260, 396, 332)):
        assert roughest_cell(large.crop(cheek)) < 2.5


def test_a_lossless_scan_of_textured_paper_is_not_taken_for_pristine(shared, engine):
    for path in sorted((shared / "benchmarks/B100").iterdir())[::4]:
        small = scoring.degrade(np.asarray(Image.open(path).convert("RGB"))[:320, :320], 2)
        assert engine.chooser.choose([(textured(small, 8, period=5), None)]).model in DENOISERS, path.name


@pytest.mark.parametrize(("period", "angle", "grain"), [(3.3, 0, 0), (3.7, 90, 2), (4.3, 45, 4)])
def test_ribbed_paper_gains_no_stripes(shared, period, angle, grain):
    scene = Image.open(shared / "benchmarks/B100/102061.jpg").convert("L").resize((180, 270), Image.Resampling.LANCZOS)
    (y, x), turn = np.indices((270, 180)), np.radians(angle)
    ribs = np.random.default_rng(0).normal(
        8 * np.sin(2 * np.pi * (x * np.cos(turn) + y * np.sin(turn)) / period), grain
    )
    small = Image.fromarray((0.8 * np.asarray(scene) + 30 + ribs).astype(np.uint8))
    sky, plain = (
        np.asarray(large, float)[20:120, 560:]
        for large in (hdanet.upscale(small), small.resize((720, 1080), Image.Resampling.LANCZOS))
    )
    assert sky.std() < 1.1 * plain.std()


def test_ordered_dithering_is_not_taken_for_ribs(shared, engine):
    scene = np.asarray(Image.open(shared / "benchmarks/Set5/baby.png").convert("RGB").reduce(2))
    dithered = 17 * np.floor(scene / 17 + np.tile(BAYER, (64, 64))[..., None])
    choice = engine.chooser.choose([(dithered.astype(np.uint8), None)])
    assert (choice.model, choice.strength) == ("restore", 1)


def test_a_pattern_in_fine_colours_is_not_taken_for_ribs(engine):
    assert {engine.chooser.choose([(texture(160, 160, seed), None)]).model for seed in range(12)} == {"clean"}
