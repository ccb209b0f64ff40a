import io

import numpy as np
import pytest
import pyvips
from PIL import Image, TiffImagePlugin

from hdanet.errors import UnsuitableFormat
from hdanet.tally import Tally
from tests.images.support import animation, distance, encode, frames_of, noise, opened, pixels_of, repeated, scene

ANIMATED = ["gif", "png", "webp", "avif"]


def moving_square(background=(0, 0, 0, 0)):
    frames = [Image.new("RGBA", (32, 16), background) for _ in range(3)]
    for index, frame in enumerate(frames):
        frame.paste((250, 120, 0, 255), (8 * index, 0, 8 * index + 8, 8))
    return frames


@pytest.mark.parametrize("target", ANIMATED)
@pytest.mark.parametrize("source", ANIMATED)
@pytest.mark.parametrize("background", [(0, 0, 0, 0), (0, 80, 160, 255)])
def test_frames_and_timing_are_kept(enlarged, source, target, background):
    frames = moving_square(background)
    data = animation(source, frames, duration=[50, 120, 1500], loop=0, disposal=2 if source == "gif" else 0)
    result = frames_of(enlarged(data, target))
    assert [duration for _, duration in result] == [50, 120, 1500]
    for (pixels, _), frame in zip(result, frames, strict=True):
        expected = repeated(frame)
        assert distance(pixels[..., 3], expected[..., 3]) < 1
        assert distance(pixels[expected[..., 3] > 0], expected[expected[..., 3] > 0]) < 8


@pytest.mark.parametrize("via", ANIMATED)
@pytest.mark.parametrize(("repeats", "plays"), [({}, 1), ({"loop": 0}, 0), ({"loop": 2}, 3)])
def test_a_gif_counts_repeats_where_the_others_count_plays(enlarged, via, repeats, plays):
    between = enlarged(animation("gif", moving_square(), duration=50, **repeats), via)
    assert opened(enlarged(between, "png")).info["loop"] == opened(enlarged(between, "webp")).info["loop"] == plays
    assert opened(enlarged(between, "gif")).info.get("loop") == repeats.get("loop")


@pytest.mark.parametrize("target", ANIMATED)
def test_a_gif_without_delays_plays_as_browsers_play_it(enlarged, target):
    result = enlarged(animation("gif", moving_square(), duration=0), target)
    assert [duration for _, duration in frames_of(result)] == [0 if target == "gif" else 100] * 3


@pytest.mark.parametrize(("milliseconds", "expected"), [(1000 / 30, [30, 40, 30]), (1000 / 60, [20, 20, 20])])
def test_rounding_to_hundredths_keeps_the_speed(enlarged, milliseconds, expected):
    result = enlarged(animation("png", moving_square(), duration=milliseconds), "gif")
    assert [duration for _, duration in frames_of(result)] == expected


@pytest.mark.parametrize("target", [*ANIMATED, "tiff"])
def test_equal_frames_are_not_merged(enlarged, target):
    result = frames_of(enlarged(animation("tiff", [scene()] * 3), target))
    assert len(result) == 3
    assert all(distance(pixels[..., :3], repeated(scene())) < 4 for pixels, _ in result)


def test_an_apngs_default_image_is_not_a_frame(enlarged):
    data = animation("png", [Image.new("RGBA", (32, 16), "red"), *moving_square()], default_image=True)
    result = frames_of(enlarged(data))
    assert [
        np.array_equal(p[..., 3], repeated(f)[..., 3]) for (p, _), f in zip(result, moving_square(), strict=True)
    ] == [True] * 3


def test_a_half_clear_patch_leaves_an_opaque_frame_opaque(enlarged):
    frames = [Image.new("RGBA", (4, 4), colour) for colour in ((200, 0, 0, 255), (0, 0, 200, 128))]
    assert (frames_of(enlarged(animation("png", frames, blend=1)))[1][0] == (100, 0, 100, 255)).all()


def test_pages_keep_their_own_size_mode_and_depth(enlarged):
    pages = [noise(5, 7, 3), noise(9, 4, 1, np.uint16), noise(3, 3, 4)]
    data = animation("tiff", [opened(encode(page, "png")) for page in pages])
    result = enlarged(data)
    for index, page in enumerate(pages):
        assert np.array_equal(pixels_of(result, page=index), repeated(page))
    with pytest.raises(UnsuitableFormat, match=r"differ in size.* tiff"):
        enlarged(data, "png")


@pytest.mark.parametrize("target", ANIMATED)
def test_pages_of_one_size_can_be_frames_whatever_their_modes(enlarged, target):
    pages = [scene().convert(mode) for mode in ("L", "RGBA", "CMYK")]
    for (pixels, _), page in zip(frames_of(enlarged(animation("tiff", pages), target)), pages, strict=True):
        assert distance(pixels, repeated(page.convert("RGBA"))) < 4


def test_thumbnail_pages_and_second_views_are_not_frames(planned, enlarged):
    with TiffImagePlugin.AppendingTiffWriter(file := io.BytesIO()) as writer:
        for image, kind in ((scene(12, 8), 1), (scene(), 0)):
            image.save(writer, "tiff", tiffinfo={254: kind})
            writer.newFrame()
    pyramid = pyvips.Image.black(300, 300).tiffsave_buffer(pyramid=True, tile=True)
    assert np.array_equal(pixels_of(enlarged(file.getvalue())), repeated(scene()))
    assert planned(pyramid).header.frames == planned(animation("mpo", [scene(), scene()])).header.frames == 1


@pytest.mark.parametrize("clear", [False, True])
@pytest.mark.parametrize("target", ["gif", "png", "webp"])
def test_only_what_moves_changes_and_meets_the_network(enlarged, engine, target, clear):
    frames = [scene(200, 64).convert("RGBA") for _ in range(4)]
    for index, frame in enumerate(frames):
        frame.paste((0, 0, 0, 0) if clear else (9, 9, 9, 255), (100, 0, 200, 64))
        frame.paste((200, 120, 100, 255), (170 + 5 * min(index, 2), 20, 178 + 5 * min(index, 2), 28))
    frames[3].putpixel((199, 63), (200, 120, 100, 255))
    frames = frames if clear else [frame.convert("RGB") for frame in frames]
    result = frames_of(enlarged(animation("png", frames), target, engine, tally := Tally(), model="clean"))
    for (pixels, _), frame in zip(result, frames, strict=True):
        alone = frames_of(enlarged(encode(frame, "png"), target, engine, model="clean"))[0][0]
        assert np.array_equal(pixels[:, :320], result[0][0][:, :320])
        assert distance(pixels[..., 3], alone[..., 3]) < 0.1
        assert distance(pixels[alone[..., 3] > 200], alone[alone[..., 3] > 200]) < 2
    assert tally.skipped_pixels > tally.done_pixels / 2
