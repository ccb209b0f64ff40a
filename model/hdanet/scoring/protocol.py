"""Scores by the literature's protocol.

The original is cropped to a multiple of the scale and shrunk as MATLAB's `imresize` does it. The result is compared
with it on BT.601 luma, with `scale` pixels shaved from each side, and the pictures' scores are averaged.
"""

import io
import math
from collections.abc import Iterable
from statistics import fmean
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hdanet.types import Pixels

WINDOW = 11  # of SSIM's Gaussian, whose sigma is 1.5
BAND = 128  # rows compared at a time: whole float64 planes of a large photograph would take gigabytes
Floats = NDArray[np.float64]


class Score(NamedTuple):
    psnr: float
    """In dB; infinite for an exact result."""
    ssim: float
    dists: float | None = None

    @classmethod
    def mean(cls, scores: Iterable[Self]) -> Self:
        psnr, ssim, dists = zip(*scores, strict=True)
        return cls(fmean(psnr), fmean(ssim), None if None in dists else fmean(dists))


def degrade(original: Pixels, scale: int, jpeg: int | None = None) -> Pixels:
    """The input for an 8-bit RGB original whose sides `scale` divides: bit for bit MATLAB's bicubic `imresize`."""
    reach, image = 2 * scale, original
    weights = cubic((np.arange(5 * scale) - reach + 0.5) / scale - 0.5) / scale
    for _ in range(2):
        padded = np.pad(image, ((reach, reach), (0, 0), (0, 0)), "symmetric")
        rows = sum(weight * padded[i : i + len(image) : scale] for i, weight in enumerate(weights))
        image = np.floor(rows + 0.5).clip(0, 255).astype(np.uint8).swapaxes(0, 1)
    if jpeg is None:
        return np.ascontiguousarray(image)
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=jpeg)
    with Image.open(file) as compressed:
        return np.array(compressed)


def cubic(x: Floats) -> Floats:
    """MATLAB's bicubic kernel."""
    x = np.abs(x)
    near, far = 1.5 * x**3 - 2.5 * x**2 + 1, -0.5 * x**3 + 2.5 * x**2 - 4 * x + 2
    return np.where(x <= 1, near, np.where(x < 2, far, 0))


def bicubic(small: Pixels, scale: int) -> Pixels:
    """The baseline. Pillow's kernel is MATLAB's."""
    size = small.shape[1] * scale, small.shape[0] * scale
    return np.asarray(Image.fromarray(small).resize(size, Image.Resampling.BICUBIC))


def lanczos(small: Pixels, scale: int) -> Pixels:
    """The sharpest of the usual interpolations."""
    size = small.shape[1] * scale, small.shape[0] * scale
    return np.asarray(Image.fromarray(small).resize(size, Image.Resampling.LANCZOS))


def compare(result: Pixels, original: Pixels, scale: int) -> Score:
    """Two 8-bit RGB pictures of one size."""
    a, b = (image[scale:-scale, scale:-scale] for image in (result, original))
    height, width = a.shape[:2]
    squared = similar = 0.0
    for top in range(0, height, BAND):
        x, y = (image[top : top + BAND + WINDOW - 1] @ [65.481, 128.553, 24.966] / 255 + 16 for image in (a, b))
        squared += float(np.square(x - y)[:BAND].sum())
        similar += float(_ssim_map(x, y).sum()) if len(x) >= WINDOW else 0
    psnr = 10 * math.log10(255**2 * height * width / squared) if squared else math.inf
    return Score(psnr, similar / ((height - WINDOW + 1) * (width - WINDOW + 1)))


def _ssim_map(x: Floats, y: Floats) -> Floats:
    bell = np.exp(-((np.arange(WINDOW) - WINDOW // 2) ** 2) / (2 * 1.5**2))
    maps = np.stack([x, y, x * x + y * y, x * y])
    for _ in range(2):
        windows = np.lib.stride_tricks.sliding_window_view(maps, WINDOW, axis=1)
        maps = np.einsum("mhwk,k->mhw", windows, bell / bell.sum()).swapaxes(1, 2).copy()
    mean_x, mean_y, power, product = maps
    c1, c2, means = (0.01 * 255) ** 2, (0.03 * 255) ** 2, mean_x**2 + mean_y**2
    ssim: Floats = (2 * mean_x * mean_y + c1) * (2 * (product - mean_x * mean_y) + c2)
    ssim /= (means + c1) * (power - means + c2)
    return ssim
