"""What `auto` chooses, and that it chooses alike everywhere."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import hdanet
from hdanet import scoring
from hdanet.auto import sampling
from hdanet.types import MODELS
from tests.images.support import animation, encode
from tests.known_pictures import KINDS


@pytest.fixture(scope="module")
def known(make_known):
    return make_known(6)


def grainy(sigma, channels=3, seed=0):
    grain = np.random.default_rng(seed).normal(128, sigma, (96, 96, channels))
    return Image.fromarray(grain.round().clip(0, 255).astype(np.uint8).squeeze())


def noise_in(image):
    """The median difference between neighbours, which edges do not move."""
    pixels = np.asarray(image.convert("RGB"), float)
    return np.median(np.abs(np.diff(pixels, 2, 0)[:, 1:-1]) + np.abs(np.diff(pixels, 2, 1)[1:-1]))


@pytest.mark.parametrize("kind", KINDS)
def test_auto_beats_lanczos_and_is_near_the_best_model(known, kind):
    scores = []
    for picture in known[kind]:
        results = [np.asarray(hdanet.upscale(picture.image, model=model)) for model in ("auto", *MODELS)]
        results.append(scoring.lanczos(np.asarray(picture.image), 4))
        scores.append([scoring.compare(result, picture.original, 4).psnr for result in results])
    auto, *each, lanczos = np.mean(scores, 0)
    assert auto > lanczos
    assert auto > max(each) - 0.3


def test_only_pristine_pictures_get_clean(known, engine):
    for kind in ("JPEG", "JPEG saved as PNG", "noisy", "blurred", "resized twice", "cartoon, once a JPEG"):
        assert "clean" not in [engine.chooser.choose([(np.asarray(p.image), None)]).model for p in known[kind]], kind


def test_no_picture_from_the_web_gains_noise(shared):
    for path in sorted((shared / "real/web").iterdir()):
        small = Image.open(io.BytesIO(path.read_bytes())).convert("RGB")
        large = hdanet.upscale(small)
        assert large.info["hdanet"].model != "clean", path.name
        assert noise_in(large.reduce(4)) <= max(2, noise_in(small)), path.name


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("sigma", [2, 4, 8, 16])
@pytest.mark.parametrize("scale", [2, 4])
def test_grain_in_a_flat_area_is_at_least_halved(sigma, channels, scale):
    large = np.asarray(hdanet.upscale(grainy(sigma, channels), scale))
    assert large.std() < sigma / 2
    assert large.mean() == pytest.approx(128, abs=1.5)


@pytest.mark.parametrize("row", [5, 23, 24, 32, 90])
@pytest.mark.parametrize("turned", [False, True])
def test_a_pale_line_keeps_its_width_and_level(row, turned):
    page = np.full((96, 200, 3), 255, np.uint8)
    page[row] = 221
    large = np.asarray(hdanet.upscale(Image.fromarray(page.swapaxes(0, 1) if turned else page)))
    across = (large.swapaxes(0, 1) if turned else large)[4 * row - 4 : 4 * row + 8, 16:-16].astype(int)
    assert np.abs(across - np.repeat([255, 221, 255], 4)[:, None, None]).max() <= 6


@pytest.mark.parametrize("level", [240, 245, 247, 248, 249, 250])
def test_a_line_that_is_nearly_white_does_not_fade(level):
    page = np.full((96, 128, 3), 255, np.uint8)
    page[23] = level
    for turn in (np.asarray, lambda pixels: np.swapaxes(pixels, 0, 1)):
        across = turn(np.asarray(hdanet.upscale(Image.fromarray(turn(page)), model="graphics")))[88:100, 16:-16]
        assert np.abs(across - np.repeat([255, level, 255], 4)[:, None, None]).max() <= 3


def test_a_soft_gradient_gains_no_edges():
    knots = np.random.default_rng(1).integers(0, 256, (9, 12, 3), np.uint8)
    glow = Image.fromarray(knots).resize((120, 90), Image.Resampling.BICUBIC)
    assert np.abs(np.asarray(hdanet.upscale(glow).reduce(4), float) - glow).mean() < 1


def test_the_container_has_no_say(known, tmp_path):
    for kind in ("pristine", "JPEG", "noisy", "screenshot"):
        image = known[kind][0].image
        expected = hdanet.upscale(Image.fromarray(np.asarray(image)), 2).info["hdanet"]
        files = [known[kind][0].file, encode(image, "webp", lossless=True), encode(image.convert("RGBA"), "tiff")]
        for file, suffix in zip(files, ("jpg", "png", "gif"), strict=True):
            (tmp_path / "source").write_bytes(file)
            assert hdanet.upscale_file(tmp_path / "source", tmp_path / f"{kind}.{suffix}", 2) == expected


def test_an_animation_gets_one_model_though_it_starts_blank(tmp_path):
    frames = [Image.new("RGB", (96, 96), (level,) * 3) for level in (0, 9)] + [grainy(10, seed=s) for s in range(3)]
    (tmp_path / "fade.png").write_bytes(animation("png", frames))
    choice = hdanet.upscale_file(tmp_path / "fade.png", tmp_path / "large.png", 2)
    assert (choice.model, choice.strength) == ("restore", 1)
    with Image.open(tmp_path / "large.png") as large:
        for index, frame in enumerate(frames):
            large.seek(index)
            assert np.array_equal(large, hdanet.upscale(frame, 2, model="restore"))


@given(st.integers(1, 400), st.integers(1, 400), st.floats(0, 0.999), st.floats(0, 0.999), st.booleans())
def test_sampling_finds_a_single_dot_anywhere(height, width, down, across, deep):
    page = np.full((height + 1, width, 1), 0, np.uint16 if deep else np.uint8)
    assert not len(sampling.sample(page))
    page[int(down * height), int(across * width)] = np.iinfo(page.dtype).max
    assert sampling.sample(page).max() == pytest.approx(255)


def test_colour_under_clear_pixels_has_no_say():
    alpha, colour = np.zeros((96, 96, 1), np.uint8), np.array(grainy(10))
    alpha[:30, :30] = 255
    other = np.where(alpha, colour, 0)
    assert np.array_equal(sampling.sample(colour, alpha), sampling.sample(other, alpha))


def test_sharp_gravel_keeps_its_texture(shared):
    garden = Image.open(io.BytesIO((shared / "benchmarks/B100/86016.jpg").read_bytes()))
    assert noise_in(hdanet.upscale(garden, 2).reduce(2)) > 0.8 * noise_in(garden)
