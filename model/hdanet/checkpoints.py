"""Checkpoints: safetensors files whose metadata holds the format's version, the scale, the shape and a checksum."""

import hashlib
import json
import os
from dataclasses import asdict
from pathlib import Path

import safetensors.torch
import torch
from pydantic import TypeAdapter
from safetensors import SafetensorError, safe_open

from hdanet.errors import ConfigurationError
from hdanet.files import new_file
from hdanet.network import Config, HDANet

FORMAT_VERSION = 1
SHIPPED = Path(__file__).with_name("weights")


def file_name(model: str, scale: int) -> str:
    return f"{model}-x{scale}.safetensors"


def locate(model: str, scale: int, folder: Path | None = None) -> Path:
    """The checkpoint in the user's folder, which need not hold them all, or else the shipped one."""
    name = file_name(model, scale)
    if folder is None:
        return SHIPPED / name
    own = {path.name for path in SHIPPED.glob("*-x?.safetensors")} & {path.name for path in folder.glob("*")}
    if not own:
        raise ConfigurationError(f"HDANET_WEIGHTS_DIR: {folder} holds no checkpoint with a name like {name}")
    return (folder if name in own else SHIPPED) / name


def save(network: HDANet, path: Path) -> None:
    tensors = {name: tensor.detach().float().cpu().contiguous() for name, tensor in network.state_dict().items()}
    notes = {
        "format_version": str(FORMAT_VERSION),
        "scale": str(network.scale),
        "config": json.dumps(asdict(network.config)),
        "sha256": _checksum(tensors),
    }
    write_tensors(path, tensors, notes)


def write_tensors(path: Path, tensors: dict[str, torch.Tensor], notes: dict[str, str] | None = None) -> None:
    """Whole or not at all, even if the power fails."""
    with new_file(path, overwrite=True) as unfinished, unfinished.open("wb") as file:
        file.write(safetensors.torch.save(tensors, notes))  # `save_file` would let no other user read it
        file.flush()
        os.fsync(file.fileno())


def load(path: Path) -> HDANet:
    """The network in fp32 on the CPU, ready for inference."""
    try:
        with safe_open(path, "pt") as file:
            notes = file.metadata() or {}
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118 (not a dict)
        # Files from the reference trainer have the layout of version 1, without its number or a checksum.
        if (version := int(notes.get("format_version", 1))) > FORMAT_VERSION:
            raise ValueError(f"it has format version {version}, and this release reads up to {FORMAT_VERSION}")
        if "sha256" in notes and notes["sha256"] != _checksum(tensors):
            raise ValueError("its weights do not match its checksum")
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise ValueError("some of its weights are not finite")
        with torch.random.fork_rng(devices=[]):  # initialising the layers must not disturb the caller's seed
            network = HDANet(int(notes["scale"]), TypeAdapter(Config).validate_json(notes["config"]))
        network.load_state_dict(tensors)
    except FileNotFoundError:
        raise ConfigurationError(f"The checkpoint {path} is missing") from None
    except KeyError as error:
        raise ConfigurationError(f"The checkpoint {path} is not HDANet's: its metadata lacks {error}") from None
    except (OSError, SafetensorError, ValueError, RuntimeError) as error:
        raise ConfigurationError(f"The checkpoint {path} is damaged or unreadable: {error}") from None
    return network.eval()


def _checksum(tensors: dict[str, torch.Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(tensors[name].float().numpy().tobytes())
    return digest.hexdigest()
