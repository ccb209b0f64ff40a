"""Reads the weights in a PyTorch file without running any code that it holds.

torch does that only for its ZIP format. Many published models are in the format that came before it, which is five
pickles (a magic number, a version, notes on the machine, the content, and the names of its storages), and then each
storage's length and values.
"""

import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any, BinaryIO

import torch
from torch import Tensor

MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
STORAGES = {
    "DoubleStorage": torch.float64,
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}


def load(path: Path) -> Any:
    """Raises `pickle.UnpicklingError` for a file that holds more than tensors in plain containers."""
    with path.open("rb") as file:
        if file.read(2) == b"PK":
            return torch.load(path, "cpu", weights_only=True)
        file.seek(0)
        storages: dict[str, Tensor] = {}

        def next_pickle() -> Any:
            return _Unpickler(file, storages, path.stat().st_size).load()

        if next_pickle() != MAGIC_NUMBER:
            raise pickle.UnpicklingError("it is not a PyTorch file")
        _, _, content, names = (next_pickle() for _ in range(4))
        for name in names:
            values = (storage := storages.pop(name)).view(torch.uint8).numpy()
            if int.from_bytes(file.read(8), "little") != len(storage) or file.readinto(values) != len(values):
                raise EOFError("it is cut short")
        if storages:
            raise EOFError("some of its tensors have no values")
        return content


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: BinaryIO, storages: dict[str, Tensor], file_bytes: int) -> None:
        super().__init__(file, encoding="utf-8")
        self._storages, self._room = storages, file_bytes

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda storage, offset, size, stride, *_: Tensor.as_strided(storage, size, stride, offset)
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
            case "torch" | "torch.cuda", _ if name in STORAGES:
                return STORAGES[name]
        raise pickle.UnpicklingError(f"it refers to {module}.{name}")

    def persistent_load(self, reference: Any) -> Tensor:
        """An empty storage, which tensors can share before its values are read."""
        _, dtype, name, _, length, view = reference
        if name not in self._storages:
            self._room -= length * dtype.itemsize
            if self._room < 0:
                raise EOFError("it is cut short")
            self._storages[name] = torch.empty(length, dtype=dtype)
        if view:
            raise pickle.UnpicklingError("its storages are parts of others")
        return self._storages[name]
