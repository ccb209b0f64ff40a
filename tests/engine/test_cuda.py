"""The CUDA runner: on a GPU where there is one, and everywhere on the CPU with stand-ins for streams and events."""

import contextlib
import logging
import threading
import time
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from hdanet import checkpoints
from hdanet.engine import cuda
from hdanet.engine.compiling import Compiler, compile_blocks
from hdanet.errors import ConfigurationError, DeviceLost
from hdanet.network import HDABlock
from hdanet.tally import Tally
from tests.engine.samples import enlarged, gap, texture
from tests.programs import program

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
ignore_torch_warnings = pytest.mark.filterwarnings("ignore:::torch")


@pytest.fixture
def pretend_gpu(monkeypatch):
    monkeypatch.setattr(cuda, "find_gpu", lambda name: torch.device("cpu"))
    monkeypatch.setattr(cuda, "pinned", lambda shape, dtype: torch.empty(shape, dtype=dtype))
    monkeypatch.setattr(torch.cuda, "Event", lambda **_: Mock(elapsed_time=lambda end: 30.0))
    monkeypatch.setattr(torch.cuda, "stream", contextlib.nullcontext)
    for name in ("Stream", "set_device", "synchronize"):
        monkeypatch.setattr(torch.cuda, name, Mock())


@pytest.fixture(params=["pretend", pytest.param("real", marks=needs_gpu)])
def any_gpu(request):
    if request.param == "pretend":
        request.getfixturevalue("pretend_gpu")


def test_asking_for_a_missing_gpu_is_an_error(make_engine):
    with pytest.raises(ConfigurationError, match="HDANET_DEVICE is cuda:99, but"):
        make_engine(device="cuda:99")


@pytest.mark.usefixtures("any_gpu")
@pytest.mark.parametrize(("channels", "unit"), [(3, np.uint8(1)), (1, np.uint16(257))])
def test_fp16_on_a_gpu_agrees_with_the_cpu(make_engine, channels, unit):
    engine, tally = make_engine(device="cuda", precision="auto"), Tally()
    pixels = texture(30, 45, channels=channels) * unit
    assert gap(enlarged(engine, pixels, tally=tally), enlarged(make_engine(), pixels)).max() <= 2 * int(unit)
    assert (engine.device, engine.runner.precision) == ("cuda", "fp16")
    assert tally.gpu_seconds > 0


@pytest.mark.usefixtures("pretend_gpu")
def test_gpu_time_is_shared_among_the_tiles_of_a_batch(make_engine):
    sizes, tally = [], Tally()
    enlarged(make_engine(sizes.append, device="cuda", tile=96), texture(96, 32 + 64 * 3), tally=tally)
    assert sizes == [3]
    assert tally.gpu_seconds == pytest.approx(0.03)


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


@pytest.mark.usefixtures("pretend_gpu")
def test_a_machine_without_a_compiler_still_serves(make_engine, monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("CXX", str(tmp_path / "absent"))
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    engine = make_engine(device="cuda")
    with caplog.at_level(logging.WARNING):
        engine.warm()
        for _ in range(1200):
            if "stays uncompiled" in caplog.text:
                break
            time.sleep(0.1)
    assert "C++ compiler" in caplog.text
    assert gap(enlarged(engine, texture(30, 30)), enlarged(make_engine(), texture(30, 30))).max() <= 1


@ignore_torch_warnings
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@torch.inference_mode()
def test_one_compilation_serves_every_checkpoint_and_tile_size(device):
    def first_block(model, scale):
        network = checkpoints.load(checkpoints.locate(model, scale)).requires_grad_(False)
        compiler.attach(network.to(device, memory_format=torch.channels_last))
        return network.trunk.groups[0].blocks[0]

    program("g++")
    compiler = Compiler(torch.device(device), torch.float32, threading.Lock())
    compiled = compile_blocks([first_block("photo", 4)])
    compiler.compiled = Mock(wraps=compiled)
    block = first_block("clean", 2)
    for shape in [(1, 64, 224, 64), (2, 128, 64, 64), (1, 64, 64, 64)]:
        x = torch.randn(shape, device=device).permute(0, 3, 1, 2)
        with torch.compiler.set_stance("fail_on_recompile"):
            expected = compiled(block, x)
        torch.testing.assert_close(expected, HDABlock.forward(block, x), atol=0.02, rtol=0.02)
        torch.testing.assert_close(block(x), expected)
    assert compiler.compiled.call_count == 3
