import time
from unittest.mock import Mock

import pytest
import torch

from hdanet import checkpoints
from hdanet.engine import runner
from hdanet.errors import HDANetError, OutOfMemory
from tests.engine.samples import enlarged, gap, texture


def limit_memory(engine, most_pixels, error):
    """Gives the list of attempts, as (tiles, pixels of each)."""
    attempts, forward = [], engine.runner.forward

    def limited(backend, network, tiles):
        attempts.append((len(tiles), tiles[0][..., 0].size))
        if len(tiles) * tiles[0][..., 0].size > most_pixels:
            raise error
        return forward(backend, network, tiles)

    engine.runner.forward = limited
    return attempts


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError(),
        MemoryError(),
        RuntimeError("CUBLAS_STATUS_ALLOC_FAILED"),
        RuntimeError("GET was unable to find an engine to execute this computation"),
    ],
)
def test_short_of_memory_the_batch_shrinks_and_then_the_tile(make_engine, error):
    engine, pixels = make_engine(tile=128), texture(128, 32 + 96 * 2)
    attempts = limit_memory(engine, 96 * 128, error)
    difference = gap(enlarged(engine, pixels), enlarged(make_engine(), pixels))
    assert attempts[:2] == [(2, 128 * 128), (1, 128 * 128)]
    assert attempts[2][1] < 128 * 128
    assert difference.mean((0, 2)).max() < 0.5


def test_a_size_that_did_not_fit_is_not_tried_again_for_a_while(make_engine, monkeypatch):
    attempts = limit_memory(engine := make_engine(), 128 * 128, MemoryError())
    enlarged(engine, pixels := texture(192, 192))
    attempts.clear()
    enlarged(engine, pixels)
    assert max(count * area for count, area in attempts) <= 128 * 128
    monkeypatch.setattr(runner, "time", Mock(monotonic=lambda: time.monotonic() + runner.SHORTAGE_SECONDS))
    attempts.clear()
    enlarged(engine, pixels)
    assert attempts[0] == (1, 192 * 192)


def test_without_memory_for_the_smallest_tile_the_job_fails_and_the_engine_goes_on(make_engine):
    limit_memory(engine := make_engine(), 32 * 32, torch.OutOfMemoryError())
    with pytest.raises(OutOfMemory, match="even for one tile"):
        enlarged(engine, texture(200, 200))
    assert enlarged(engine, texture(20, 20)).shape == (40, 40, 3)


def test_other_errors_are_not_taken_for_lack_of_memory(make_engine):
    attempts = limit_memory(engine := make_engine(), 0, RuntimeError("shapes differ"))
    with pytest.raises(RuntimeError, match="shapes differ"):
        enlarged(engine, texture(200, 200))
    assert len(attempts) == 1


@torch.no_grad()
def save_loud_checkpoint(folder, gain):
    network = checkpoints.load(checkpoints.locate("clean", 2))
    network.trunk.fuse.weight *= gain
    network.tail.weight /= 1e5
    network.tail.weight *= 1e5 if gain > 1e30 else 1
    checkpoints.save(network, folder / "clean-x2.safetensors")


def test_an_overflow_in_half_precision_is_run_again_in_fp32(make_engine, tmp_path):
    save_loud_checkpoint(tmp_path, 1e5)
    pixels = texture(32, 32)
    result = enlarged(make_engine(weights_dir=tmp_path, precision="fp16"), pixels)
    assert gap(result, enlarged(make_engine(weights_dir=tmp_path), pixels)).max() == 0
    assert result.mean() == pytest.approx(pixels.mean(), abs=10)


@pytest.mark.parametrize("precision", ["fp32", "int16"])
def test_an_overflow_in_fp32_fails_the_job(make_engine, tmp_path, precision):
    save_loud_checkpoint(tmp_path, 1e38)
    with pytest.raises(HDANetError, match="not finite"):
        enlarged(make_engine(weights_dir=tmp_path, precision=precision), texture(32, 32))
