"""Each Triton kernel against its plain layer: on a GPU where there is one, and otherwise in Triton's interpreter."""

import copy
import logging

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from hdanet import checkpoints
from hdanet.engine import finish
from hdanet.engine.cuda import attention, convolutions, finishing
from hdanet.engine.cuda.convolutions import Convolution
from hdanet.models import SHIPPED
from hdanet.network import HDANet
from tests.engine.pretend_gpu import pretend
from tests.engine.samples import enlarged, gap, texture

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
PLAIN = checkpoints.load(checkpoints.locate("restore", 4)).requires_grad_(False)
NETWORK = copy.deepcopy(PLAIN).to(DEVICE)


def block(network, index=0):
    return network.trunk.groups[1].blocks[index]


def features(*shape, seed=0):
    """As the kernels take them, and as the layers do."""
    x = torch.randn(shape, generator=torch.Generator().manual_seed(seed)).half()
    return x.to(DEVICE), x.float().permute(0, 3, 1, 2)


def features_before(index):
    """Those of a picture. Random ones would give attention scores far larger than any that it meets."""
    image = finish.to_image(torch.tensor(np.stack([texture(32, 64, seed) for seed in range(2)])))
    first, second = PLAIN.trunk.groups
    x = block(PLAIN, index).convolve(second.blocks[:index](first(PLAIN.shallow(image)))).half()
    return x.permute(0, 2, 3, 1).contiguous().to(DEVICE), x.float()


def assert_same(result, expected):
    error = result.cpu().permute(0, 3, 1, 2) - expected
    assert error.abs().max() < 0.003 * expected.abs().max()


def assert_as_near_as_torch(result, layers):
    """Softmax magnifies the rounding of large scores, so torch's own layers in fp16 set the standard."""
    expected, half = layers(PLAIN, torch.float32), layers(copy.deepcopy(PLAIN).half(), torch.float16)
    assert (result.cpu().permute(0, 3, 1, 2) - expected).abs().max() < 2 * (half - expected).abs().max()


@pytest.fixture
def recent_gpu(monkeypatch):
    if DEVICE == "cpu":
        pretend(monkeypatch, card=(9, 0))


def test_the_head():
    image = finish.to_image(torch.tensor(np.stack([texture(32, 64, seed) for seed in range(2)])))
    assert_same(convolutions.head(image.to(DEVICE), Convolution.of(NETWORK.head, 3)), PLAIN.shallow(image))


def test_a_blocks_convolutions():
    (x, plain), layer = features(2, 32, 96, 64), block(NETWORK)
    hidden = convolutions.convolve(x, Convolution.of(layer.conv1), 48, silu=True)
    assert_same(hidden, F.silu(block(PLAIN).conv1(plain)))
    assert_same(
        convolutions.convolve(hidden, Convolution.of(layer.conv2), 64, residual=x), block(PLAIN).convolve(plain)
    )


@pytest.mark.parametrize("index", range(3))
def test_attention_in_each_shape_of_window(index):
    x, plain = features_before(index)
    result = attention.attend(x, attention.Attention.of(block(NETWORK, index)))
    assert_as_near_as_torch(result, lambda network, kind: block(network, index).attend(plain.to(kind)))


def test_the_skips_follow_attention_in_order():
    x, plain = features_before(2)
    (near, plain_near), (far, plain_far) = (features(*x.shape, seed=seed) for seed in range(2))
    skips = [(attention.Linear.of(NETWORK.trunk.groups[1].fuse), near), (attention.Linear.of(NETWORK.trunk.fuse), far)]

    def layers(network, kind):
        grouped = network.trunk.groups[1].fuse(block(network, 2).attend(plain.to(kind)), plain_near.to(kind))
        return network.trunk.fuse(grouped, plain_far.to(kind))

    assert_as_near_as_torch(attention.attend(x, attention.Attention.of(block(NETWORK, 2)), skips), layers)


@pytest.mark.parametrize(
    ("scale", "channels", "unit"), [(2, 3, np.uint16(257)), (3, 1, np.uint8(1)), (4, 3, np.uint8(1))]
)
def test_finishing_with_flat_parts_and_drift(scale, channels, unit):
    pixels = np.stack([texture(32, 64, seed, channels) for seed in range(2)]) * unit
    pixels[1, 10:, 20:50] = 200 * unit
    small, (detail, _) = torch.tensor(pixels), features(2, 32, 64, 48)
    detail += torch.linspace(-2.5, 2.5, 64, device=DEVICE)[:, None]
    image, made = finish.to_image(small), detail.cpu().permute(0, 3, 1, 2)[:, : 3 * scale**2]
    expected, _ = finish.to_levels(HDANet(scale).assemble(made, image), image, small, SHIPPED["photo"])
    levels, finite = finishing.to_levels(detail, image.to(DEVICE), small.to(DEVICE), scale)
    assert finite
    assert gap(levels.cpu().numpy(), expected.numpy()).max() <= 1


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan])
def test_one_value_that_overflowed_is_noticed(value):
    small, (detail, _) = torch.tensor(texture(32, 32))[None].to(DEVICE), features(1, 32, 32, 48)
    detail[0, 31, 5, 11] = value
    assert not finishing.to_levels(detail, finish.to_image(small), small, 2)[1]


@pytest.mark.usefixtures("recent_gpu")
def test_the_engine_runs_the_kernels_and_agrees_with_the_cpu(make_engine):
    engine, pixels = make_engine(device="cuda", precision="auto"), texture(30, 50)
    assert gap(enlarged(engine, pixels, "photo", 3), enlarged(make_engine(), pixels, "photo", 3)).max() <= 1
    assert "Triton" in engine.runner.backend.describe()["attention"]


@pytest.mark.usefixtures("recent_gpu")
def test_a_machine_that_cannot_compile_them_still_serves(make_engine, monkeypatch, caplog):
    def no_compiler(*_):
        raise RuntimeError("Failed to find C compiler")

    monkeypatch.setattr(convolutions, "head", no_compiler)
    engine, pixels = make_engine(device="cuda", precision="auto"), texture(64, 64)
    with caplog.at_level(logging.WARNING):
        assert gap(enlarged(engine, pixels), enlarged(make_engine(), pixels)).max() <= 1
    assert "Failed to find C compiler" in caplog.text
    assert "Triton" not in engine.runner.backend.describe()["attention"]
