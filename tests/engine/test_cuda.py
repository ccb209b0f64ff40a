"""The CUDA runner: on a GPU where there is one, and everywhere on the CPU with stand-ins for streams and events."""

import logging
import threading
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from hdanet import checkpoints, gpu
from hdanet.engine import checking, compiling, cuda, finish, runner
from hdanet.engine.backend import Enlarged
from hdanet.engine.modules import as_module
from hdanet.errors import ConfigurationError, DeviceLost, UnusableGpu
from hdanet.models import Variant
from hdanet.network import HDABlock
from hdanet.tally import Tally
from tests.engine.pretend_gpu import have_card, one_model, pretend
from tests.engine.samples import enlarged, gap, texture
from tests.programs import program

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
ignore_torch_warnings = pytest.mark.filterwarnings("ignore:::torch")


@pytest.fixture
def pretend_gpu(monkeypatch):
    pretend(monkeypatch)
    one_model(monkeypatch)


@pytest.fixture(params=["pretend", pytest.param("real", marks=needs_gpu)])
def any_gpu(request):
    if request.param == "pretend":
        request.getfixturevalue("pretend_gpu")


def test_asking_for_a_missing_gpu_is_an_error(make_engine):
    with pytest.raises(ConfigurationError, match="HDANET_DEVICE is cuda:99, but"):
        make_engine(device="cuda:99")


@pytest.mark.parametrize(
    ("machine", "cause", "cure"),
    [
        ({"driver": (12, 4)}, "driver runs CUDA 12.4", "driver to 580 or later, or .*TORCH_CUDA_BACKEND"),
        ({"card": (7, 0)}, "compute capability 7.0", "older CUDA"),
        ({"card": (13, 0)}, "compute capability 13.0", "newer build"),
        ({"built": None}, "built without CUDA", "Install a build with CUDA"),
    ],
)
def test_a_gpu_that_torch_cannot_use_is_named_with_the_cure(make_engine, monkeypatch, caplog, machine, cause, cure):
    have_card(monkeypatch, **machine)
    with pytest.raises(UnusableGpu, match=f"{cause}.*{cure}"):
        make_engine(device="cuda")
    assert make_engine(device="auto").device == "cpu"
    assert cause in caplog.text


@pytest.mark.parametrize("card", [(7, 5), (8, 9), (9, 0), (12, 1)])
def test_a_card_runs_the_code_of_an_earlier_one_of_its_generation(monkeypatch, card):
    have_card(monkeypatch, card=card)
    assert gpu.choose_device("auto") == (torch.device("cuda", 0), "")


def test_a_forked_child_is_told_what_to_do(make_engine, monkeypatch):
    have_card(monkeypatch)
    monkeypatch.setattr(torch.cuda, "_is_in_bad_fork", lambda: True)
    with pytest.raises(ConfigurationError, match=r"forked.*spawn"):
        make_engine(device="auto")
    assert make_engine(device="cpu").device == "cpu"


@pytest.mark.usefixtures("any_gpu")
@pytest.mark.parametrize(("channels", "unit"), [(3, np.uint8(1)), (1, np.uint16(257))])
def test_fp16_on_a_gpu_agrees_with_the_cpu(make_engine, channels, unit):
    engine, tally = make_engine(device="cuda", precision="auto"), Tally()
    pixels = texture(64, 64, channels=channels) * unit
    assert gap(enlarged(engine, pixels, tally=tally), enlarged(make_engine(), pixels)).max() <= 2 * int(unit)
    assert (engine.device, engine.runner.precision) == ("cuda", "fp16")
    assert tally.gpu_seconds > 0


@pytest.mark.usefixtures("pretend_gpu")
def test_the_rounding_of_a_sound_h100_does_not_stop_a_worker(make_engine, monkeypatch):
    monkeypatch.setattr(checking, "SAMPLES", [(20, 30, 1, "uint16")])
    monkeypatch.setattr(checking, "SCALES", [2])
    engine = make_engine(device="cuda", precision="auto")
    forward = engine.runner.forward

    def rounded(*batch):
        results = forward(*batch)
        if results[0].pixels.itemsize == 2:
            results[0].pixels[5, 5] += round(levels * 257)
        return results

    engine.runner.forward, levels = rounded, 4.5
    checking.vouch_for(engine)
    levels = 9
    with pytest.raises(UnusableGpu, match="wrong results"):
        checking.vouch_for(engine)


@pytest.mark.usefixtures("pretend_gpu")
def test_gpu_time_is_shared_among_the_tiles_of_a_batch(make_engine):
    sizes, tally = [], Tally()
    enlarged(make_engine(sizes.append, device="cuda", tile=96), texture(96, 32 + 64 * 3), tally=tally)
    assert sizes == [3]
    assert tally.gpu_seconds == pytest.approx(2 * 2 * 0.03)  # two launches, of two tiles and one, and their copies back


@pytest.mark.usefixtures("any_gpu")
def test_cudnns_attention_is_off_for_our_batches_alone(make_engine, monkeypatch):
    seen, to_image = [], finish.to_image
    monkeypatch.setattr(
        finish, "to_image", lambda x: seen.append(torch.backends.cuda.cudnn_sdp_enabled()) or to_image(x)
    )
    enlarged(make_engine(device="cuda"), texture(8, 8))
    assert seen == [False]
    assert torch.backends.cuda.cudnn_sdp_enabled()


def batch_shapes(engine, sizes):
    shapes = []

    def instant(backend, network, tiles):
        shapes.append((len(tiles), *tiles[0].shape[:2]))
        return [Enlarged(np.empty((2 * len(tile), 2 * tile.shape[1], 1), np.uint8), "fp16") for tile in tiles]

    engine.runner.forward = instant
    for height, width in sizes:
        enlarged(engine, np.broadcast_to(np.arange(width, dtype=np.uint8)[:, None], (height, width, 1)))
    return shapes


@pytest.mark.usefixtures("pretend_gpu")
def test_a_hundred_photographs_make_few_shapes_of_batch(make_engine):
    sizes = np.random.default_rng(0).integers(400, 2500, (100, 2))
    shapes = batch_shapes(make_engine(device="cuda"), sizes)
    assert len(set(shapes)) <= 30
    assert np.prod(shapes, 1).sum() < 1.3 * sizes.prod(1).sum()


@pytest.mark.usefixtures("pretend_gpu")
def test_no_batch_passes_attentions_grid_limit(make_engine):
    shapes = batch_shapes(make_engine(device="cuda", tile=2048, batch_megapixels=100), [(6080, 6080)])
    assert 2048**2 < np.prod(shapes, 1).max() <= 65535 * 256


@pytest.mark.usefixtures("any_gpu")
def test_pinned_memory_does_not_grow_with_the_results_that_are_held(make_engine, monkeypatch):
    sizes, pinned = [], cuda.pinned
    monkeypatch.setattr(cuda, "pinned", lambda size: sizes.append(size) or pinned(size))
    engine, pictures = make_engine(device="cuda"), [texture(64, 64, seed) for seed in range(8)]
    held = [engine.runner.run(Variant("clean", 2), [pixels])[0].pixels for pixels in pictures]
    assert len(sizes) == 1
    assert all(
        gap(large, enlarged(make_engine(), small)).max() <= 1 for large, small in zip(held, pictures, strict=True)
    )


@pytest.mark.usefixtures("pretend_gpu")
def test_a_batch_that_never_ends_means_a_lost_device(make_engine, monkeypatch):
    monkeypatch.setattr(runner, "HUNG_SECONDS", 0.3)
    engine, release = make_engine(device="cuda"), threading.Event()
    engine.runner.forward = lambda *_: release.wait(60)
    try:
        with pytest.raises(DeviceLost, match="has not ended a batch"):
            enlarged(engine, texture(8, 8))
        with pytest.raises(DeviceLost):
            engine.check_alive()
    finally:
        release.set()


@pytest.mark.usefixtures("pretend_gpu")
@pytest.mark.parametrize("sticks", [True, False])
def test_an_error_that_sticks_means_a_lost_device(make_engine, monkeypatch, sticks):
    enlarged(engine := make_engine(device="cuda"), texture(8, 8))
    fault = Mock(side_effect=RuntimeError("CUDA error: an illegal memory access was encountered"))
    monkeypatch.setattr(torch.cuda, "Event", fault)
    if sticks:
        monkeypatch.setattr(torch.cuda, "synchronize", fault)
    with pytest.raises(DeviceLost if sticks else RuntimeError):
        enlarged(engine, texture(8, 8))


@ignore_torch_warnings
@pytest.mark.usefixtures("pretend_gpu")
def test_a_machine_without_a_compiler_still_serves(make_engine, monkeypatch, tmp_path, caplog):
    from torch._inductor import config

    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    torch.compiler.reset()
    engine = make_engine(device="cuda")
    with caplog.at_level(logging.WARNING), config.patch({"cpp.cxx": (str(tmp_path / "absent"),)}):
        engine.warm()
    assert "stays uncompiled" in caplog.text
    assert gap(enlarged(engine, texture(64, 64)), enlarged(make_engine(), texture(64, 64))).max() <= 1


@ignore_torch_warnings
@pytest.mark.usefixtures("any_gpu")
def test_after_warming_every_block_runs_compiled_and_nothing_is_traced_again(make_engine, monkeypatch):
    graphs, calls = [], []

    def counting(graph, _):
        graphs.append(graph)
        return lambda *inputs: calls.append(1) or graph(*inputs)

    torch.compiler.reset()
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=counting))
    monkeypatch.setattr(compiling, "_seconds", lambda forward, _: 2 if forward is HDABlock.forward else 1)
    engine = make_engine(device="cuda", tile=128)
    engine.warm()
    traced, pixels = len(graphs), texture(128, 32 + 96 * 3)
    calls.clear()
    result = enlarged(engine, pixels, "restore", 3)
    assert (len(graphs), len(calls)) == (traced, 2 * 6)  # two launches, of two tiles and one
    assert gap(result, enlarged(make_engine(tile=128), pixels, "restore", 3)).max() <= 1


@ignore_torch_warnings
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@torch.inference_mode()
def test_one_compilation_serves_every_checkpoint_and_tile_size(device):
    def first_block(model, scale):
        network = as_module(checkpoints.read(checkpoints.locate(model, scale)))
        return network.to(device, memory_format=torch.channels_last).trunk.groups[0].blocks[0]

    program("g++")
    torch.compiler.reset()
    compiled, block = compiling.compile_blocks([first_block("photo", 4)]), first_block("clean", 2)
    for shape in [(1, 64, 224, 64), (2, 128, 64, 64), (1, 64, 64, 64)]:
        x = torch.randn(shape, device=device).permute(0, 3, 1, 2)
        with torch.compiler.set_stance("fail_on_recompile"):
            torch.testing.assert_close(compiled(block, x), block(x), atol=0.02, rtol=0.02)
