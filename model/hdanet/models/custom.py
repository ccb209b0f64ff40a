"""A model in a file of the operator's: one of HDANet's checkpoints, or any that spandrel reads."""

import math
import pickle
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
import torch.nn.functional as F
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from hdanet import checkpoints, pth
from hdanet.checkpoints import Checkpoint
from hdanet.errors import ConfigurationError, printable
from hdanet.models.spec import ModelSpec
from hdanet.types import Precision

if TYPE_CHECKING:
    from spandrel import ImageModelDescriptor

GRID = 32
HDANET_FLOPS = 2 * 582_000  # for each input pixel
MAX_REACH = 64  # networks that look further, or at the whole picture, take little from there
UNSEEN = 0.1 / 255  # a change in the output that does not count
CHANNELS_LAST = ("Compact", "ESRGAN", "SPAN")  # plain convolutions, which gain from it; others may fail on it


class BadFile(Exception):
    """The message completes "cannot be used: "."""


class Foreign(nn.Module):
    """A spandrel model with HDANet's interface: (B, 3, H, W) fp32 in and out, whatever its weights' precision."""

    def __init__(self, descriptor: "ImageModelDescriptor[Any]") -> None:
        super().__init__()
        self.descriptor, self.model, self.scale = descriptor, descriptor.model, descriptor.scale
        self._layout = torch.channels_last if descriptor.architecture.id in CHANNELS_LAST else torch.contiguous_format
        self._running = threading.Lock()  # some networks, such as SPAN, rewrite their own weights in every call

    def forward(self, image: Tensor) -> Tensor:
        batch, _, height, width = image.shape
        if self.descriptor.input_channels == 1:  # a model for grey enlarges each colour apart
            image = image.reshape(-1, 1, height, width)
        elif self.descriptor.input_channels == 4:  # and one for RGBA gets an opaque picture
            image = F.pad(image, (0, 0, 0, 0, 0, 1), value=1)
        with self._running:
            large: Tensor = self.descriptor(image.to(self.descriptor.dtype).contiguous(memory_format=self._layout))
        return large.reshape(batch, -1, *large.shape[2:])[:, :3].float()


def load(path: Path, scale: int) -> Checkpoint | Foreign:
    network = _read(path)
    if network.scale != scale:
        raise BadFile("it has been replaced by a model of another scale")
    return network


def inspect(path: Path, model_id: str) -> ModelSpec:
    """Runs a model of spandrel's on a small strip, to see that it works and to measure what it needs."""
    network = _read(path)
    if isinstance(network, Checkpoint):
        return ModelSpec(id=model_id, suits="HDANet network", scales=(network.scale,))
    descriptor = network.descriptor
    multiple = math.lcm(GRID, descriptor.size_requirements.multiple_of)
    with _failing_as("it fails on a test picture"), torch.inference_mode():
        flops, largest_tensor, reach = _measure(network)
    safe: dict[Precision, bool] = {"fp32": True, "fp16": descriptor.supports_half, "bf16": descriptor.supports_bfloat16}
    return ModelSpec(
        id=model_id,
        suits=", ".join([f"{descriptor.architecture.name} network", *descriptor.tags]),
        scales=(network.scale,),
        multiple=multiple,
        overlap=multiple * math.ceil(2 * reach / multiple),
        precisions=tuple(precision for precision in safe if safe[precision]),
        finish="none",
        cost=round(flops / HDANET_FLOPS, 2),
        bytes_per_pixel=math.ceil(4 * largest_tensor),  # a layer's input and output, and what skips past it
    )


def _read(path: Path) -> Checkpoint | Foreign:
    with _failing_as("it is damaged, or is not a checkpoint"):
        if path.suffix.lower() == ".pth":
            state = pth.load(path)
        else:
            with safe_open(path, "pt") as file:
                if "windows" in (file.metadata() or {}).get("config", ""):
                    return _hdanet(path)
            state = load_file(path)
    return _foreign(state)


def _hdanet(path: Path) -> Checkpoint:
    try:
        network = checkpoints.read(path)
    except ConfigurationError as error:
        raise BadFile(str(error).replace(f"The checkpoint {path}", "it")) from None
    if GRID % network.config.multiple:
        raise BadFile(f"it has windows that do not divide {GRID}")
    if network.scale < 2:
        raise BadFile("it does not enlarge")
    return network


def _foreign(state: Any) -> Foreign:
    try:
        import spandrel
    except ModuleNotFoundError:
        raise BadFile(
            "it is not one of HDANet's, and others need the extra hdanet[models]: "
            "run pip install -c constraints.txt -e '.[models]' in the checkout"
        ) from None
    except Exception as error:
        raise BadFile(
            f"spandrel does not import ({_summary(error)}); torch and torchvision must come from the same index: "
            "run pip install --force-reinstall -c constraints.txt torch torchvision in the checkout"
        ) from None
    # Building a network draws random numbers, which must not disturb the caller's seed.
    with _failing_as("its weights do not fit its architecture"), torch.random.fork_rng(devices=[]):
        try:
            descriptor = spandrel.MAIN_REGISTRY.load(state)
        except spandrel.UnsupportedModelError:
            raise BadFile("spandrel does not know its architecture") from None
    name = descriptor.architecture.name
    if not isinstance(descriptor, spandrel.ImageModelDescriptor) or descriptor.purpose != "SR" or descriptor.scale < 2:
        raise BadFile(
            f"it is a {name} model for another task than enlarging ({descriptor.purpose}, ×{descriptor.scale})"
        )
    if descriptor.input_channels != descriptor.output_channels or descriptor.input_channels not in (1, 3, 4):
        raise BadFile(f"it turns {descriptor.input_channels} channels into {descriptor.output_channels}")
    return Foreign(descriptor).float().eval().requires_grad_(False)


def _measure(network: Foreign) -> tuple[float, float, int]:
    """Operations, and bytes of the largest tensor, for each input pixel; and how many pixels away a change shows."""
    noise = torch.rand(1, 3, GRID // 4, (GRID + MAX_REACH) // 4, generator=torch.Generator().manual_seed(0))
    strip, sizes = F.interpolate(noise, scale_factor=4, mode="bilinear"), [0]
    for layer in network.modules():  # the hooks go with the network, which is not kept
        layer.register_forward_hook(lambda _, __, out: sizes.append(out.nbytes if isinstance(out, Tensor) else 0))
    with FlopCounterMode(display=False) as counter:
        before = network(strip)
    if before.shape[2:] != tuple(side * network.scale for side in strip.shape[2:]) or not before.isfinite().all():
        raise BadFile("its result on a test picture has the wrong size, or is not finite")
    strip[..., :GRID] = 0  # as a tile's edge would cut it off
    moved = (network(strip) - before)[..., GRID * network.scale :].abs().amax((0, 1, 2)) > UNSEEN
    reach = max(moved.nonzero().flatten().tolist(), default=0) // network.scale + 1
    pixels = strip[0, 0].numel()
    return counter.get_total_flops() / pixels, max(sizes) / pixels, reach


@contextmanager
def _failing_as(reason: str) -> Iterator[None]:
    """Other people's code on other people's files may raise anything, and warns of what no user can change."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (BadFile, MemoryError):
        raise
    except OSError as error:
        raise BadFile(f"it cannot be read: {error.strerror}" if error.strerror else reason) from None
    except pickle.UnpicklingError:  # torch's own message advises loading it unsafely
        raise BadFile("it is not a checkpoint, or holds more than weights, and loading that could run code") from None
    except Exception as error:
        raise BadFile(f"{reason} ({_summary(error)})") from None


def _summary(error: Exception) -> str:
    return printable(str(error).strip().partition("\n")[0].partition(". ")[0][:150] or type(error).__name__)
