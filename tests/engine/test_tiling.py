import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hdanet.engine import tiling
from hdanet.models import SHIPPED, ModelSpec
from hdanet.settings import EngineSettings


@settings(max_examples=200)
@given(
    size=st.tuples(st.integers(1, 700), st.integers(1, 700)),
    blots=st.lists(st.tuples(*[st.integers(0, 700)] * 4, st.booleans()), max_size=6),
    side=st.sampled_from([96, 128, 256, 640]),
    channels=st.sampled_from([1, 3]),
    scale=st.sampled_from([2, 3]),
)
def test_tiles_and_flat_colour_make_up_the_whole_picture(size, blots, side, channels, scale):
    pixels, rng = np.full((*size, channels), 200, np.uint8), np.random.default_rng(0)
    for top, left, height, width, noisy in blots:
        blot = pixels[top % size[0] :, left % size[1] :, -1][: height + 1, : width + 1]
        blot[:] = rng.integers(0, 256, blot.shape if noisy else ())

    def repeat(x):
        return x.repeat(scale, 0).repeat(scale, 1)

    strips, covered = [], np.zeros(size, int)
    for band in tiling.plan(pixels, SHIPPED["clean"], side**2):
        strips += band.strips(pixels, [repeat(tile.cut(pixels)) for tile in band.tiles], scale)
        for tile in band.tiles:
            assert tile.area <= side**2
            assert all(edge % 32 == 0 for span in (tile.rows, tile.columns) for edge in span[:2])
            covered[tile.rows.first : tile.rows.last, tile.columns.first : tile.columns.last] += 1
    assert np.array_equal(np.concatenate(strips), repeat(pixels))
    assert covered.max() <= 1
    for axis in (0, 1):  # both sides of every edge in the picture meet the network
        edges = np.diff(pixels, axis=axis).any(2)
        assert np.delete(covered, 0, axis)[edges].all()
        assert np.delete(covered, -1, axis)[edges].all()


@given(st.integers(1, 900), st.integers(1, 900), st.sampled_from([(32, 32), (32, 96), (64, 128), (96, 96)]))
def test_another_models_tiles_keep_its_grid_and_overlap(height, width, grid):
    spec = ModelSpec(id="other", suits="", multiple=grid[0], overlap=grid[1], finish="none")
    covered, most = np.zeros((height, width), int), spec.largest_tile(256)
    for tile in (
        tile for band in tiling.plan(np.zeros((height, width, 1), np.uint8), spec, most) for tile in band.tiles
    ):
        covered[tile.rows.first : tile.rows.last, tile.columns.first : tile.columns.last] += 1
        assert tile.area <= most
        for span, length in ((tile.rows, height), (tile.columns, width)):
            assert span.start % spec.multiple == 0
            assert span.first == 0 or span.first - span.start == spec.overlap // 2
            assert span.last == span.stop == length or span.stop - span.last == spec.overlap // 2
    assert (covered == 1).all()


def waste(height, width):
    stripes = np.broadcast_to(np.arange(width, dtype=np.uint8)[:, None], (height, width, 1))
    bands = tiling.plan(stripes, SHIPPED["clean"], EngineSettings().tile ** 2)
    return 1 - height * width / sum(tile.area for band in bands for tile in band.tiles)


@pytest.mark.parametrize("size", [(480, 640), (481, 641), (1080, 1920), (3000, 4000), (4032, 3024), (609, 673)])
def test_usual_sizes_waste_under_15_percent(size):
    assert waste(*size) < 0.15


@settings(max_examples=60)
@given(st.integers(480, 3000), st.integers(640, 4000))
def test_any_size_from_vga_up_wastes_under_15_percent(height, width):
    assert waste(height, width) < 0.15


def test_a_thumbnail_pays_for_its_own_pixels_only():
    assert waste(128, 128) == 0
