"""Checkpoints: safetensors files whose metadata holds the format's version, the scale, the shape and a checksum.

Reading one needs no torch, which takes longer to import than a small picture takes to enlarge.
"""

import hashlib
import json
import math
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import TypeAdapter
from safetensors import SafetensorError, safe_open

from hdanet.errors import ConfigurationError
from hdanet.files import new_file

if TYPE_CHECKING:
    from torch import Tensor

    from hdanet.network import HDANet

FORMAT_VERSION = 2  # version 1 is the same, but never has the `exit.*` tensors
SHIPPED = Path(__file__).with_name("weights")

type Tensors = dict[str, NDArray[np.float32]]


@dataclass(frozen=True)
class Config:
    channels: int = 64
    hidden: int = 48  # between a block's two convolutions
    second_kernel: int = 3
    attention: int = 32  # width of query, key and value in each domain
    groups: int = 2
    windows: tuple[tuple[int, int], ...] = ((16, 16), (8, 32), (32, 8))  # one block each
    spatial: bool = True  # this and the next are the switches of the paper's Table 2
    channel: bool = True

    @property
    def multiple(self) -> int:
        """What an input's sides must be a multiple of."""
        return math.lcm(*(side for window in self.windows for side in window))


class Checkpoint(NamedTuple):
    scale: int
    config: Config
    tensors: Tensors
    """By their names in `HDANet.state_dict`."""

    @classmethod
    def of(cls, network: "HDANet") -> "Checkpoint":
        tensors = {name: tensor.detach().float().cpu().numpy().copy() for name, tensor in network.state_dict().items()}
        return cls(network.scale, network.config, tensors)

    def network(self) -> "HDANet":
        """In fp32 on the CPU, ready for inference."""
        import torch

        from hdanet.network import HDANet

        with torch.random.fork_rng(devices=[]):  # initialising the layers must not disturb the caller's seed
            network = HDANet(self.scale, self.config, early_exit="exit.limit" in self.tensors)
        network.load_state_dict({name: torch.tensor(tensor) for name, tensor in self.tensors.items()})
        return network.eval()

    def with_scale(self, scale: int) -> "Checkpoint":
        """For a scale that is no larger: each new pixel is the mean of the old pixels that it covers."""
        share = np.eye(self.scale, dtype=np.float32).repeat(scale, 0).reshape(scale, self.scale, self.scale).mean(1)
        mix = np.kron(np.eye(3, dtype=np.float32), np.kron(share, share))
        tails = {"tail.weight", "tail.bias", "exit.weight", "exit.bias"} & self.tensors.keys()
        mixed = {name: np.tensordot(mix, self.tensors[name], 1).astype(np.float32) for name in tails}
        return Checkpoint(scale, self.config, self.tensors | mixed)

    def without_exit(self) -> "Checkpoint":
        return self._replace(tensors={name: t for name, t in self.tensors.items() if not name.startswith("exit.")})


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


def save(network: "HDANet", path: Path) -> None:
    scale, config, tensors = Checkpoint.of(network)
    notes = {
        "format_version": str(FORMAT_VERSION),
        "scale": str(scale),
        "config": json.dumps(asdict(config)),
        "sha256": _checksum(tensors),
    }
    _write(path, safetensors.numpy.save(tensors, notes))


def write_tensors(path: Path, tensors: dict[str, "Tensor"], notes: dict[str, str] | None = None) -> None:
    import safetensors.torch

    _write(path, safetensors.torch.save(tensors, notes))


def load(path: Path) -> "HDANet":
    return read(path).network()


def read(path: Path) -> Checkpoint:
    try:
        with safe_open(path, "np") as file:
            notes = file.metadata() or {}
            tensors = {name: file.get_tensor(name).astype(np.float32) for name in file.keys()}  # noqa: SIM118 (not a dict)
        # Files from the reference trainer have the layout of version 1, without its number or a checksum.
        if (version := int(notes.get("format_version", 1))) > FORMAT_VERSION:
            raise ValueError(f"it has format version {version}, and this release reads up to {FORMAT_VERSION}")
        if "sha256" in notes and notes["sha256"] != _checksum(tensors):
            raise ValueError("its weights do not match its checksum")
        if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
            raise ValueError("some of its weights are not finite")
        checkpoint = Checkpoint(int(notes["scale"]), TypeAdapter(Config).validate_json(notes["config"]), tensors)
        if {name: t.shape for name, t in tensors.items()} != _shapes(*checkpoint[:2], "exit.limit" in tensors):
            raise ValueError("its weights do not fit the network that its metadata describes")
    except FileNotFoundError:
        raise ConfigurationError(f"The checkpoint {path} is missing") from None
    except KeyError as error:
        raise ConfigurationError(f"The checkpoint {path} is not HDANet's: its metadata lacks {error}") from None
    except (OSError, SafetensorError, TypeError, ValueError) as error:
        raise ConfigurationError(f"The checkpoint {path} is damaged or unreadable: {error}") from None
    return checkpoint


def _shapes(scale: int, config: Config, early_exit: bool) -> dict[str, tuple[int, ...]]:
    """The tensors that a checkpoint holds."""
    channels, gains = config.channels, ["alpha"] * config.spatial + ["beta"] * config.channel
    width, fuse, tail = len(gains) * config.attention, (channels, channels, 1, 1), (3 * scale**2, channels, 3, 3)
    biased: dict[str, tuple[int, ...]] = {"head": (channels, 3, 3, 3), "trunk.fuse": fuse, "tail": tail}
    others: dict[str, tuple[int, ...]] = {}
    if early_exit:
        biased["exit"], others["exit.limit"] = tail, (1,)
    for group in range(config.groups):
        biased[f"trunk.groups.{group}.fuse"] = fuse
        for block in (f"trunk.groups.{group}.blocks.{index}" for index in range(len(config.windows))):
            biased[f"{block}.conv1"] = (config.hidden, channels, 3, 3)
            biased[f"{block}.conv2"] = (channels, config.hidden, config.second_kernel, config.second_kernel)
            if gains:
                biased |= {f"{block}.norm": (channels,), f"{block}.qkv": (3 * width, channels)}
                others |= {f"{block}.project.weight": (channels, width)} | {f"{block}.{gain}": (1,) for gain in gains}
    for name, shape in biased.items():
        others |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    return others


def _write(path: Path, content: bytes) -> None:
    """Whole or not at all, even if the power fails. safetensors' own `save_file` would let no other user read it."""
    with new_file(path, overwrite=True) as unfinished, unfinished.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _checksum(tensors: Tensors) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(tensors[name].tobytes())
    return digest.hexdigest()
