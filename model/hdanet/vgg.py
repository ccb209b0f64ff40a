"""A trained VGG's convolutions, for the perceptual loss and for DISTS."""

import pickle
import re
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from hdanet import pth
from hdanet.errors import ConfigurationError
from hdanet.network import conv


class Features(nn.Module):
    """`source` is a file or a name on the Hugging Face hub.

    Any VGG without batch normalisation will do, with its weights named as torchvision and timm name them; the layers
    are worked out from those names. They end with the last convolution, before its activation.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, source: str) -> None:
        super().__init__()
        try:
            self.layers = _layers(_read(_locate(source)))
        except (OSError, EOFError, SafetensorError, pickle.UnpicklingError, ValueError, RuntimeError) as error:
            reason = str(error).partition("\n")[0]
            raise ConfigurationError(f"{source} gave no usable VGG weights: {reason}") from None
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1))  # ImageNet's
        self.register_buffer("deviation", torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1))
        self.requires_grad_(False)

    def normalised(self, image: Tensor) -> Tensor:
        """(B, 3, H, W) in 0..1 -> what the layers take."""
        return (image - self.mean) / self.deviation


def _locate(source: str) -> Path:
    path = Path(source).expanduser()
    if path.exists() or path.suffix in (".safetensors", ".pth", ".pt", ".bin"):
        return path
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        raise ConfigurationError(
            f"Fetching {source} needs the perceptual extra: pip install -e '.[perceptual]'"
        ) from None
    return Path(hf_hub_download(source, "model.safetensors"))


def _read(path: Path) -> dict[str, Tensor]:
    """The convolutions alone: the classifier is six times their size."""
    if path.suffix == ".safetensors":
        with safe_open(path, "pt") as file:
            names = file.keys()
            return {name: file.get_tensor(name) for name in names if name.startswith("features.")}
    tensors = pth.load(path)
    if not isinstance(tensors, dict):
        raise ValueError("it is not a dictionary of tensors")
    return {name: tensor for name, tensor in tensors.items() if name.startswith("features.")}


def _layers(tensors: dict[str, Tensor]) -> nn.Sequential:
    weights = {
        int(m[1]): tensor for name, tensor in tensors.items() if (m := re.match(r"features\.(\d+)\.weight", name))
    }
    if 0 not in weights or any(tensor.dim() != 4 for tensor in weights.values()):
        raise ValueError("expected only convolutions, named features.0.weight and so on")
    layers = nn.Sequential()
    for index in range(max(weights) + 1):
        if index in weights:
            layers.append(conv(weights[index].shape[1], weights[index].shape[0]))
        else:
            layers.append(nn.ReLU() if index - 1 in weights else nn.MaxPool2d(2))
    layers.load_state_dict({name.removeprefix("features."): tensor for name, tensor in tensors.items()})
    return layers
