"""What a checkpoint must pass to be shipped. The model card is the record that it is held to."""

import hashlib
import re
from contextlib import closing

import pytest
import torch

from hdanet import checkpoints, scoring
from hdanet.engine import Engine
from hdanet.settings import EngineSettings
from hdanet.training import stability
from hdanet.types import DENOISERS, MODELS, SCALES

CARD = (checkpoints.SHIPPED / "README.md").read_text(encoding="utf-8")
SETS = ["Set5", "Set14"]
every_checkpoint = pytest.mark.parametrize(("model", "scale"), [(m, s) for m in MODELS for s in SCALES])


def assert_as_recorded(score, name, model, scale):
    cells = re.search(rf"^\| ×{scale} \| \**`{model}`\** \|(.*)", CARD, re.MULTILINE)[1].split("|")
    psnr, ssim = map(float, cells[SETS.index(name)].split("/"))
    # The card rounds, and the engine may differ from its scorer by 0.01 dB.
    assert score.psnr >= psnr - 0.015, "PSNR is lower than recorded"
    assert score.ssim >= ssim - 0.0003, "SSIM is lower than recorded"


def faults(network):
    return [fault for finding in stability.examine(network) for fault in finding.faults]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("name", "scale"),
    [
        pytest.param(name, scale, marks=[pytest.mark.thorough] * (name == "Set14" and scale < 4))
        for name in SETS
        for scale in SCALES
    ],
)
def test_scores_are_no_lower_than_recorded(benchmark, name, model, scale):
    assert_as_recorded(benchmark(name, model, scale).mean.hdanet, name, model, scale)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("scale", [pytest.param(scale, marks=[pytest.mark.thorough] * (scale < 4)) for scale in SCALES])
def test_pixel_sharp_input_gives_no_garbage_and_fits_fp16(model, scale):
    findings = stability.examine(checkpoints.load(checkpoints.locate(model, scale)))
    assert [fault for finding in findings for fault in finding.faults] == []
    assert max(finding.stray for finding in findings if finding.name.startswith("flat")) < 0.5


@every_checkpoint
def test_it_has_an_early_exit(model, scale):
    limit = checkpoints.read(checkpoints.locate(model, scale)).tensors["exit.limit"].item()
    assert limit == 0.5 if model in DENOISERS else limit >= 1


def test_the_card_holds_the_checksum_of_every_shipped_file():
    recorded = {name: digest for digest, name in re.findall(r"^([0-9a-f]{64})  (\S+)$", CARD, re.MULTILINE)}
    files = checkpoints.SHIPPED.glob("*.safetensors")
    assert recorded == {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in files}
    assert len(recorded) == 16


@pytest.mark.parametrize("scale", SCALES)
def test_the_card_holds_the_parameter_counts(scale):
    count = sum(
        p.numel() for p in checkpoints.read(checkpoints.locate("clean", scale)).without_exit().network().parameters()
    )
    assert f"| ×{scale} | {count / 1e6:.2f} M |" in CARD


@pytest.fixture
def spoilt():
    """A shipped network, for a test to damage."""
    return checkpoints.load(checkpoints.locate("clean", 4)).requires_grad_(False)


def test_a_slightly_worse_checkpoint_fails(spoilt, shared, tmp_path):
    spoilt.tail.weight *= 0.95
    checkpoints.save(spoilt, tmp_path / "clean-x4.safetensors")
    with closing(Engine(EngineSettings(precision="fp32", weights_dir=tmp_path))) as engine:
        score = scoring.evaluate(shared / "benchmarks/Set5", engine, "clean", 4).mean
    assert score.hdanet.psnr > score.bicubic.psnr + 3
    with pytest.raises(AssertionError, match="PSNR is lower than recorded"):
        assert_as_recorded(score.hdanet, "Set5", "clean", 4)


def test_a_checkpoint_that_makes_noise_fails(spoilt):
    for name, parameter in spoilt.trunk.named_parameters():
        parameter *= 1.5 if "conv" in name else 1
    named = {fault.partition(" comes out")[0] for fault in faults(spoilt)}
    assert {"text", "square code", "dithering", "checkerboard", "binary noise", "hard mask"} <= named


def test_a_checkpoint_that_tints_flat_colour_fails(spoilt):
    spoilt.tail.bias += 16 * 10 / 255
    assert any(fault.startswith("flat black comes out") for fault in faults(spoilt))


def test_large_activations_fail_even_where_the_picture_is_right(spoilt):
    block, width = spoilt.trunk.groups[0].blocks[0], spoilt.config.attention
    block.qkv.weight[3 * width : 5 * width] *= 200  # the channel attention's scores, which no module returns
    block.beta.zero_()
    found = faults(spoilt)
    assert found
    assert all("drives activations" in fault for fault in found)


def test_a_result_that_is_not_a_number_fails(spoilt):
    spoilt.tail.bias[0] = torch.nan
    assert all(len(finding.faults) == 2 for finding in stability.examine(spoilt))
