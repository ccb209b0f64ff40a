"""Inputs for the engine, and the network run plainly on a whole picture, to hold its results against."""

import numpy as np
import torch
from PIL import Image

from hdanet import checkpoints
from hdanet.engine import finish
from hdanet.models import SHIPPED


def texture(height, width, seed=0, channels=3):
    """Busy everywhere, and about as smooth as a photograph."""
    coarse = np.random.default_rng(seed).integers(0, 256, (height // 3 + 2, width // 3 + 2, 3), np.uint8)
    return np.array(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))[..., :channels]


def enlarged(engine, pixels, model="clean", scale=2, tally=None):
    return np.concatenate(list(engine.enlarge(pixels, model, scale, tally)))


@torch.inference_mode()
def untiled(pixels, model="clean", scale=2, network=None):
    network = network or checkpoints.load(checkpoints.locate(model, scale))
    height, width, _ = pixels.shape
    padded = np.pad(pixels, ((0, -height % 32), (0, -width % 32), (0, 0)), "symmetric")
    small = torch.from_numpy(padded)[None]
    levels, _ = finish.to_levels(network(image := finish.to_image(small)), image, small, SHIPPED[model])
    return levels[0, :, : height * scale, : width * scale].permute(1, 2, 0).numpy()


def gap(a, b, margin=0):
    """The differences in levels, less `margin` pixels of the edge."""
    assert a.shape == b.shape
    difference = np.abs(a.astype(int) - b)
    return difference[margin : len(a) - margin, margin : a.shape[1] - margin]
