import importlib.util
import shutil

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from hdanet import checkpoints
from hdanet.checkpoints import Config
from hdanet.errors import ConfigurationError
from hdanet.network import HDANet
from hdanet.types import MODELS, SCALES
from tests.engine.samples import enlarged, gap, texture

SHIPPED = checkpoints.locate("clean", 2)


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("model", MODELS)
def test_each_shipped_checkpoint_computes_what_the_reference_does(shared, model, scale):
    spec = importlib.util.spec_from_file_location("reference_network", shared / "reference/network.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    reference = module.HDANet(scale)
    path, image = checkpoints.locate(model, scale), torch.from_numpy(texture(32, 64))[None].permute(0, 3, 1, 2) / 255
    reference.load_state_dict({name: t for name, t in load_file(path).items() if not name.startswith("exit.")})
    torch.testing.assert_close(checkpoints.load(path)(image), reference(image))
    assert safe_open(path, "pt").metadata()["format_version"] == "2"


def test_a_checkpoint_of_the_reference_trainer_loads(shared):
    assert checkpoints.load(shared / "weights/photo-x3.safetensors").scale == 3


def rewrite(path, **notes):
    save_file(load_file(SHIPPED), path, safe_open(SHIPPED, "pt").metadata() | notes)


def flip_a_bit(path):
    content = bytearray(SHIPPED.read_bytes())
    content[-1000] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(SHIPPED.read_bytes()[:-100]), "damaged"),
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: torch.save({"a": torch.zeros(1)}, path), "damaged"),
        (lambda path: path.symlink_to("nowhere"), "missing"),
        (flip_a_bit, "checksum"),
        (lambda path: rewrite(path, format_version="3"), "format version 3"),
        (lambda path: rewrite(path, config='{"channels": 32}'), "damaged"),
        (lambda path: save_file({"a": torch.zeros(1)}, path), "not HDANet's"),
        (lambda path: shutil.copy(checkpoints.locate("clean", 3), path), "×3, despite its name"),
    ],
)
def test_a_bad_checkpoint_stops_start_up(make_engine, tmp_path, spoil, message):
    spoil(tmp_path / SHIPPED.name)
    with pytest.raises(ConfigurationError, match=message) as caught:
        make_engine(weights_dir=tmp_path).warm()
    assert SHIPPED.name in str(caught.value)


def test_a_weights_folder_without_checkpoints_is_an_error(make_engine, tmp_path):
    with pytest.raises(ConfigurationError, match="HDANET_WEIGHTS_DIR"):
        make_engine(weights_dir=tmp_path / "mistyped").warm()


def test_a_weights_folder_replaces_only_the_checkpoints_that_it_holds(make_engine, tmp_path):
    repeater = HDANet(2, Config(groups=1))
    torch.nn.init.zeros_(repeater.tail.weight)
    torch.nn.init.zeros_(repeater.tail.bias)
    checkpoints.save(repeater, tmp_path / SHIPPED.name)
    own, pixels = make_engine(weights_dir=tmp_path), texture(40, 40)
    assert gap(enlarged(own, pixels), pixels.repeat(2, 0).repeat(2, 1), 4).max() == 0
    assert gap(enlarged(own, pixels, "photo"), enlarged(make_engine(), pixels, "photo")).max() == 0


def test_a_saved_checkpoint_is_as_readable_as_any_new_file(tmp_path):
    checkpoints.save(checkpoints.load(SHIPPED), saved := tmp_path / SHIPPED.name)
    (other := tmp_path / "other").touch()
    assert saved.stat().st_mode == other.stat().st_mode
