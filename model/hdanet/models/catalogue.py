"""The models that this process can run: the shipped ones, and the files in `HDANET_MODELS_DIR`."""

import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from hdanet.errors import ConfigurationError, UnusableModel, printable
from hdanet.models.spec import SHIPPED, ModelSpec, Variant, unknown_model
from hdanet.settings import EngineSettings

if TYPE_CHECKING:
    from torch import nn

    from hdanet.checkpoints import Checkpoint

type Source = Checkpoint | nn.Module
"""A network as it was loaded. A module is in fp32 on the CPU: (B, 3, H, W) in 0..1 -> `scale` times as large."""

SUFFIXES = (".safetensors", ".pth")
# Models, but in formats that are not read. Loading the first three can run code.
OTHER_SUFFIXES = (".pt", ".ckpt", ".pkl", ".onnx", ".bin", ".param", ".engine", ".zip")
MAX_ID_LENGTH = 200


class Catalogue:
    """A file is opened only when its model is first asked for. Threads may share one catalogue."""

    def __init__(self, settings: EngineSettings) -> None:
        self._weights_dir = settings.weights_dir
        self._files: dict[str, Path] = {}  # by id in lower case, as are the specs
        self._specs = dict(SHIPPED)
        self._inspecting = threading.Lock()
        self.passed_over: dict[Path, str] = {}
        """The files that are known not to work, each with the reason."""
        for path in _model_files(settings.models_dir) if settings.models_dir else ():
            if reason := _obstacle(path) or self._clash(path):
                self.passed_over[path] = reason
            else:
                self._files[path.stem.lower()] = path

    def add(self, path: Path) -> ModelSpec:
        """Takes a file from anywhere, in the place of the folder's model of that name."""
        if reason := _obstacle(path):
            raise _unusable(path, reason)
        name = path.name if _is_reserved(path.stem) else path.stem
        self._files[name.lower()] = path
        self._specs.pop(name.lower(), None)
        return self.find(name)

    def find(self, name: str) -> ModelSpec:
        """For `auto`, one of the shipped models, which tile alike. Raises `InvalidOption` or `UnusableModel`."""
        key = "restore" if name == "auto" else name.lower()
        if key not in self._specs:
            with self._inspecting:
                if key not in self._specs:
                    self._specs[key] = self._inspect(key)
        return self._specs[key]

    def all(self) -> list[ModelSpec]:
        """Tries every file, which takes up to a few seconds each. Those that fail are in `passed_over` afterwards."""
        for key in self._files:
            with suppress(UnusableModel):
                self.find(key)
        return [self._specs[key] for key in (*SHIPPED, *self._files) if key in self._specs]

    def file(self, name: str) -> Path | None:
        """None for a shipped model."""
        return self._files.get(name.lower())

    def load(self, variant: Variant) -> Source:
        if not (path := self.file(variant.model)):
            from hdanet.models import shipped

            return shipped.load(variant, self._weights_dir)
        from hdanet.models import custom

        try:
            return custom.load(path, variant.scale)
        except custom.BadFile as error:
            raise _unusable(path, str(error)) from None

    def _inspect(self, key: str) -> ModelSpec:
        path = self._files.get(key) or next((path for path in self.passed_over if path.stem.lower() == key), None)
        if not path:
            raise unknown_model(key, [*SHIPPED, *(p.stem for p in self._files.values() if p not in self.passed_over)])
        if path not in self.passed_over:
            from hdanet.models import custom

            try:
                return custom.inspect(path, path.stem if key == path.stem.lower() else path.name)
            except custom.BadFile as error:
                self.passed_over[path] = str(error)
        raise _unusable(path, self.passed_over[path])

    def _clash(self, path: Path) -> str | None:
        if _is_reserved(path.stem):
            return f"{path.stem} is the name of a shipped model: rename the file"
        other = self._files.get(path.stem.lower())
        return f"{printable(other.name)} has the same id: rename one of them" if other else None


def names_a_file(model: str) -> bool:
    return os.sep in model or model.lower().endswith(SUFFIXES + OTHER_SUFFIXES)


def _model_files(folder: Path) -> Iterator[Path]:
    """Notes and sample pictures may lie beside the models."""
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        raise ConfigurationError(f"HDANET_MODELS_DIR: {printable(folder)} cannot be read: {error.strerror}") from None
    for path in paths:
        if not path.name.startswith(".") and (path.is_dir() or path.suffix.lower() in SUFFIXES + OTHER_SUFFIXES):
            yield path


def _obstacle(path: Path) -> str | None:
    """What shows without opening the file."""
    if path.is_dir():
        return "it is a folder, and only the files that lie directly in HDANET_MODELS_DIR are read"
    if not path.is_file():
        return "there is no such file"
    if path.suffix.lower() not in SUFFIXES:
        hint = "; if this one holds only weights, rename it to .pth" if path.suffix.lower() in (".pt", ".ckpt") else ""
        return f"only .safetensors and .pth files are read{hint}"
    if not (path.stem.isprintable() and path.stem == path.stem.strip() and len(path.stem) <= MAX_ID_LENGTH):
        return f"an id is at most {MAX_ID_LENGTH} printable characters, with no space at either end: rename the file"
    return None


def _is_reserved(name: str) -> bool:
    return name.lower() in ("auto", *SHIPPED)


def _unusable(path: Path, reason: str) -> UnusableModel:
    return UnusableModel(f"The model {printable(path.name)} cannot be used: {reason}.")
