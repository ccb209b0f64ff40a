"""Other networks, run as a careful user would. spandrel builds them; random weights take as long as trained ones."""

from functools import partial
from itertools import product

import numpy as np
import torch
from PIL import Image

import hdanet
from benchmarks import plain
from benchmarks.inputs import THUMBNAIL, VGA
from benchmarks.measure import heading, megapixels, race, row

TILE = 256
HALF = torch.float16 if plain.DEVICE == "cuda" else torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else None


def networks(scale):
    from spandrel.architectures.Compact import Compact
    from spandrel.architectures.SPAN import SPAN

    return {
        "SPAN (48 channels)": SPAN(num_in_ch=3, num_out_ch=3, upscale=scale),
        "Real-ESRGAN compact (anime, 16 layers)": Compact(num_conv=16, upscale=scale),
        "Real-ESRGAN compact (general, 32 layers)": Compact(num_conv=32, upscale=scale),
    }


def tuned(network):
    """SPAN's branches are folded once, where spandrel does it in every call."""
    for parent in list(network.modules()):
        for name, layer in parent.named_children():
            if hasattr(layer, "update_params"):
                layer.update_params()
                setattr(parent, name, layer.eval_conv)
    return network.eval().to(plain.DEVICE, HALF or torch.float32, memory_format=torch.channels_last)


def upscale(network, image, scale):
    return Image.fromarray(enlarge(network, np.asarray(image), scale))


def enlarge(network, pixels, scale):
    """The tiles do not overlap, which flatters the rival: a user would have to hide their seams."""
    if plain.DEVICE == "cuda":
        return _on_a_gpu(network, pixels)
    (height, width, _), side = pixels.shape, TILE
    large = np.empty((height * scale, width * scale, 3), np.uint8)
    for y, x in product(range(0, height, side), range(0, width, side)):
        tile = plain.enlarge(network, pixels[y : y + side, x : x + side], scale, 1, HALF or torch.float32)
        large[y * scale : (y + side) * scale, x * scale : (x + side) * scale] = tile
    return large


@torch.inference_mode()
def _on_a_gpu(network, pixels):
    """The whole picture at once, and its levels back through pinned memory."""
    image = torch.from_numpy(pixels.copy()).cuda()[None].permute(0, 3, 1, 2).to(HALF) / 255
    levels = network(image)[0].mul_(255).add_(0.5).clamp_(0, 255).permute(1, 2, 0)
    levels = levels.to(torch.uint8, memory_format=torch.contiguous_format)
    return torch.empty_like(levels, device="cpu", pin_memory=True).copy_(levels).numpy()


def rivals(inputs):
    """`hdanet.upscale` with default options, against other networks at their best."""
    contenders = {"HDANet": hdanet.upscale} | {label: partial(upscale, tuned(n)) for label, n in networks(4).items()}
    heading("Rivals, ×4: MP/s, and how many times as fast HDANet is", "Input", *contenders)
    cases = {
        "Camera photographs, 512×512": inputs.camera_pictures(),
        "Dense photograph, 640×480": [inputs.photograph(VGA)],
        "Thumbnail, 128×128": [inputs.photograph(THUMBNAIL)],
    }
    for label, images in cases.items():
        seconds = 4 / len(images)
        races = [race({k: partial(work, image, 4) for k, work in contenders.items()}, seconds) for image in images]
        ours, *theirs = (sum(times[k] for times in races) for k in contenders)
        total = sum(megapixels(image.size) for image in images)
        row(label, total / ours, *(f"{total / t:.3g} ({t / ours:.2f}×)" for t in theirs))
