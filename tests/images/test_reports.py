"""Ordinary files that once went wrong, made for this project after public bug reports on other tools."""

import io
import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import pyvips
import tifffile
from PIL import Image, ImageOps, ImageSequence

from hdanet.errors import UnsuitableFormat
from hdanet.samples import dilated
from hdanet.tally import Tally
from tests.images.support import (
    FORMATS,
    distance,
    encode,
    frames_of,
    in_srgb,
    magick,
    opened,
    pixels_of,
    repeated,
    with_segment,
)
from tests.programs import program

FOLDER = Path(__file__).with_name("reports")


def report(name):
    return (FOLDER / name).read_bytes()


def tags_of(data):
    return json.loads(subprocess.run([program("exiftool"), "-j", "-n", "-"], input=data, capture_output=True).stdout)[0]


@pytest.mark.parametrize(
    "name", ["samsung_panorama.jpg", "restart_padding.jpg", "tiled_planar.tif", "argb4444.bmp", "texture.dds"]
)
def test_it_is_read_as_imagemagick_reads_it(enlarged, name):
    result = np.asarray(opened(enlarged(report(name), "png", alpha="data")).convert("RGBA"))
    expected = np.frombuffer(magick(FOLDER / name, "-quiet", "-depth", 8, "rgba:-"), np.uint8)
    if name == "argb4444.bmp":  # ImageMagick leaves white at 240.
        expected = expected // 16 * 17
    assert distance(result, repeated(expected.reshape(len(result) // 2, -1, 4))) < 1


def test_alpha_turns_with_the_colour(enlarged):
    shown = np.asarray(ImageOps.exif_transpose(opened(report("turned_alpha.avif"))))
    result, expected = pixels_of(enlarged(report("turned_alpha.avif"), "png")), repeated(shown)
    assert distance(result[..., 3], expected[..., 3]) < 0.5
    assert distance(result[expected[..., 3] == 255], expected[expected[..., 3] == 255]) < 3


def test_an_extra_channel_stays_what_it_is(enlarged):
    data = report("extra_channel.tif")
    original = repeated(tifffile.imread(io.BytesIO(data)))
    with tifffile.TiffFile(io.BytesIO(enlarged(data))) as result:
        assert result.pages[0].extrasamples == (0,)
        assert np.array_equal(result.asarray(), original)
    assert np.array_equal(pixels_of(enlarged(data, "png", alpha="data")), original)
    assert distance(pixels_of(enlarged(data, "jpeg")), original[..., :3]) < 2
    with pytest.raises(UnsuitableFormat, match="extra channel into transparency"):
        enlarged(data, "png")


def test_a_bmp_whose_alpha_is_all_zero_is_opaque(enlarged):
    result = np.asarray(opened(enlarged(report("zero_alpha.bmp"))).convert("RGBA"))
    assert (result[..., 3] == 255).all()
    assert np.array_equal(result[..., :3], repeated(opened(report("zero_alpha.bmp")))[..., :3])


@pytest.mark.parametrize("target", ["gif", "png", "webp"])
def test_a_still_background_stays_still(enlarged, engine, target):
    data, tally = report("still_background.gif"), Tally()
    result = enlarged(data, target, engine, tally, scale=2, output_quality=80)
    small, large = (np.array([pixels for pixels, _ in frames_of(file)]) for file in (data, result))
    near = (small != small[0]).any((0, 3))
    assert not (large != large[0]).any((0, 3))[~repeated(dilated(near, 3))].any()
    assert distance(large.reshape(12, 120, 2, 160, 2, 4).mean((2, 4)), small) < 4
    assert tally.network_pixels < 0.7 * 12 * 160 * 128
    assert target != "gif" or len(result) < 5 * len(data)


@pytest.mark.parametrize("policy", ["safe", "none"])
@pytest.mark.parametrize("target", [*FORMATS, "tga"])
def test_a_cameras_adobe_rgb_is_shown_right(enlarged, target, policy):
    data = report("camera_adobe_rgb.jpg")
    light = (np.asarray(opened(data)) / 255) ** (563 / 256) @ np.array(
        [[1.3984, 0, 0], [-0.3984, 1, -0.0429], [0, 0, 1.0429]]
    )
    light = light.clip(0, 1)
    expected = repeated(255 * np.where(light > 0.0031308, 1.055 * light ** (1 / 2.4) - 0.055, 12.92 * light))
    result = enlarged(data, target, metadata=policy)
    shown = np.asarray(opened(result)) if target == "tga" else in_srgb(result)
    assert distance(shown, expected) < (3.5 if target == "gif" else 2.5) < distance(repeated(opened(data)), expected)


@pytest.mark.parametrize("policy", ["safe", "no-location", "none"])
def test_a_panorama_keeps_its_pose(enlarged, policy):
    tags = tags_of(enlarged(report("tilted_panorama.jpg"), width=250, metadata=policy))
    assert (tags["PosePitchDegrees"], tags["PoseRollDegrees"], tags["InitialViewPitchDegrees"]) == (17, -121, 10)
    assert (tags["FullPanoWidthPixels"], tags["FullPanoHeightPixels"]) == (250, 125)


@pytest.mark.parametrize("policy", ["safe", "none"])
@pytest.mark.parametrize("orientation", [1, 6, 2])
def test_a_gain_map_is_kept_and_turned_with_the_picture(enlarged, orientation, policy):
    (exif := Image.Exif())[274] = orientation
    data = with_segment(report("gain_map.jpg"), 0xE1, exif.tobytes())
    result = enlarged(data, scale=2.5, metadata=policy)
    before, after = (pyvips.Image.uhdrload_buffer(file) for file in (data, result))
    expected = opened(before.get("gainmap-data"))
    expected.getexif()[274] = orientation
    assert distance(opened(after.get("gainmap-data")), ImageOps.exif_transpose(expected)) < 1
    assert after.get("gainmap-max-content-boost") == before.get("gainmap-max-content-boost") == [4, 4, 4]
    tags = tags_of(result)
    assert tags["MPImageStart"] + tags["MPImageLength"] == len(result)
    assert tags["DirectoryItemLength"] == tags["MPImageLength"]
    assert b"hdrgm" not in enlarged(data, "png", metadata="all")


@pytest.mark.parametrize("target", ["png", "jpeg", "webp"])
def test_a_prompt_survives_no_location_and_all(enlarged, target):
    data = report("ai_parameters.png")
    text = opened(data).text
    for policy in ("no-location", "all"):
        tags = tags_of(enlarged(data, target, metadata=policy))
        assert (tags.get("UserComment") or tags["Parameters"], tags["Workflow"]) == (
            text["parameters"],
            text["workflow"],
        )
    assert not {"UserComment", "Parameters", "Workflow"} & set(tags_of(enlarged(data, target)))


@pytest.mark.parametrize("target", ["png", "webp", "tiff", "tga"])
def test_data_under_clear_pixels_stays(enlarged, engine, target):
    small = np.asarray(opened(report("gloss_in_alpha.png")))
    large = np.asarray(opened(enlarged(report("gloss_in_alpha.png"), target, engine, alpha="data")))
    clear = small[..., 3] == 0
    assert clear.any()
    assert distance(large.reshape(128, 2, 128, 2, 4).mean((1, 3))[clear], small[clear]) < 5


@pytest.mark.parametrize("size", [{"scale": 4}, {"scale": 2.5}, {"scale": 6}, {"width": 40}])
def test_a_repeating_texture_gains_no_step_at_the_join(enlarged, engine, size):
    def result(data):
        return pixels_of(enlarged(data, engine=engine, model="photo", edges="wrap", **size)).astype(float)

    texture = opened(report("repeating_texture.png"))
    Image.fromarray(np.roll(texture, (64, 64), (0, 1))).save(shifted := io.BytesIO(), "PNG")
    joined, inside = result(report("repeating_texture.png")), result(shifted.getvalue())
    for axis in (0, 1):  # the same place, once at the join and once in the middle
        half = joined.shape[axis] // 2
        step, expected = (
            np.abs(x.take(i, axis) - x.take(i - 1, axis)).mean() for x, i in ((joined, 0), (inside, half))
        )
        assert step == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("scale", [4, 2.5, 16])
def test_a_sprite_keeps_its_colours(enlarged, engine, scale):
    sprite = opened(report("sprite.png"))
    result = opened(enlarged(report("sprite.png"), engine=engine, model="pixel", scale=scale))
    assert {colour for _, colour in result.getcolors()} == {colour for _, colour in sprite.getcolors()}
    assert len(result.getcolors()) == 7
    assert scale % 1 or np.array_equal(result, repeated(sprite, scale))


def test_a_gif_stays_still_where_an_opaque_rgba_animation_does_though_its_palette_is_full(enlarged):
    frames = []
    for tint in range(3):
        pixels = np.random.default_rng(0).integers(0, 128, (40, 60, 4), np.uint8)
        pixels[..., 3] = 255
        pixels[24:, :, tint] += 127
        frames.append(Image.fromarray(pixels))
    result = opened(enlarged(encode(frames[0], "png", save_all=True, append_images=frames[1:]), "gif"))
    shown = [np.asarray(frame.convert("RGB")).astype(int) for frame in ImageSequence.Iterator(result)]
    for tint, frame in enumerate(shown):
        assert np.array_equal(frame[:30], shown[0][:30])
        assert frame[60:, :, tint].mean() > 180
    assert len(shown) == 3
