"""An unfinished run on disk: tensors in safetensors and the rest as JSON, so that reading it runs no code."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel
from safetensors import SafetensorError, safe_open

from hdanet.checkpoints import write_tensors
from hdanet.errors import ConfigurationError, InvalidOption
from hdanet.training.learner import Learner

FORMAT_VERSION = 1
FLAGS = {"start": "--from", "network": "the network", "pictures": "the pictures"}


class Journal(BaseModel):
    options: dict[str, Any]
    """What a resumed run must have in common with the one that was stopped."""
    step: int = 0
    seconds: float = 0
    scores: dict[int, float] = {}
    """Held-out PSNR by step."""


def save(path: Path, journal: Journal, learner: Learner) -> None:
    parts = {"network": learner.network.state_dict(), "optimiser": learner.optimiser.tensors()}
    tensors = {f"{part}/{name}": t.cpu().contiguous() for part, named in parts.items() for name, t in named.items()}
    write_tensors(path, tensors, {"format_version": str(FORMAT_VERSION), "journal": journal.model_dump_json()})


def resume(path: Path, options: dict[str, Any], learner: Learner) -> Journal:
    """Put the learner back as it was saved, if the run had these options."""
    try:
        with safe_open(path, "pt") as file:
            notes, names = file.metadata() or {}, file.keys()
            if (version := notes.get("format_version")) != str(FORMAT_VERSION):
                raise ValueError(f"it has format version {version}, and this release reads {FORMAT_VERSION}")
            journal = Journal.model_validate_json(notes["journal"])
            _check_same(path, journal.options, options)
            network, optimiser = (
                {name.removeprefix(part): file.get_tensor(name).clone() for name in names if name.startswith(part)}
                for part in ("network/", "optimiser/")
            )
        learner.network.load_state_dict(network)
        learner.optimiser.restore(optimiser)
    except (OSError, SafetensorError, KeyError, ValueError, RuntimeError) as error:
        raise ConfigurationError(f"The run in {path} cannot be resumed: {error}. --restart discards it") from None
    return journal


def _check_same(path: Path, then: dict[str, Any], now: dict[str, Any]) -> None:
    changes = [
        f"{FLAGS[name]} changed" if name in FLAGS else f"--{name} was {_shown(then.get(name))} and is {_shown(value)}"
        for name, value in now.items()
        if then.get(name) != value
    ]
    if changes:
        raise InvalidOption(
            f"{path} holds an unfinished run that differs from this one: {'; '.join(changes)}. "
            "Repeat its command to resume it, choose another --output, or add --restart to discard it"
        )


def _shown(value: object) -> str:
    return "not given" if value is None else f"{value:g}" if isinstance(value, float) else str(value)
