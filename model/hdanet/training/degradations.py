"""What happens to a picture on its way to us: a lens, a sensor, resizing and compression.

Images here are (H, W, 3) float32, in 8-bit levels.
"""

import io
import math
from collections.abc import Callable
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.Image import Resampling

type Floats = NDArray[np.float32]
Size = tuple[int, int]
BAYER = np.array([[0, 8, 2, 10], [12, 4, 14, 6], [3, 11, 1, 9], [15, 7, 13, 5]], np.float32) / 16 + 1 / 32
KERNELS = (Resampling.BOX, Resampling.BILINEAR, *[Resampling.BICUBIC, Resampling.LANCZOS] * 2)


class Degradation(NamedTuple):
    apply: Callable[[Floats, Size, Random], Floats]
    monochrome: float
    """The share of the pictures that are made grey or sepia, as old prints are."""
    plain: float = 0
    """The share of the crops that are cut anywhere, and not where there is detail: grain shows most in the sky."""


def degraded_pair(
    crop: Image.Image, degradation: Degradation, side: int, scale: int, rng: Random
) -> tuple[Image.Image, Image.Image]:
    """An input of `side` pixels and its target, from a crop with a margin, which also shifts JPEG's grid."""
    large = np.asarray(crop, np.float32)
    if rng.random() < degradation.monochrome:
        large = large.mean(2, keepdims=True) * np.array(rng.choice([(1, 1, 1)] * 2 + [(1, 0.9, 0.75)]), np.float32)
    small = degradation.apply(large, (crop.width // scale, crop.height // scale), rng)
    return cut_pair(to_image(small), to_image(sharpen(large, 0.2, 1.5)), side, rng)  # originals are a little soft


def cut_pair(small: Image.Image, large: Image.Image, side: int, rng: Random) -> tuple[Image.Image, Image.Image]:
    """The same square of both, clear of their edges."""
    x, y = (rng.randint(2, length - side - 2) for length in small.size)
    scale = large.width // small.width
    return small.crop((x, y, x + side, y + side)), large.crop(
        (x * scale, y * scale, (x + side) * scale, (y + side) * scale)
    )


def any_harm(large: Floats, size: Size, rng: Random) -> Floats:
    """Without the sharp ones, a network that learns to remove grain removes texture too."""
    return rng.choices([_merely_compressed, _scanned_print, _worn], [22, 10, 68])[0](large, size, rng)


def _merely_compressed(large: Floats, size: Size, rng: Random) -> Floats:
    image = resize(large, size, rng.choice([Resampling.BICUBIC, Resampling.LANCZOS]))
    return compress(image, rng, lowest=50) if rng.random() < 0.85 else image


def _scanned_print(large: Floats, size: Size, rng: Random) -> Floats:
    image = gaussian_blur(resize_anyhow(large, size, rng), rng.uniform(0.3, 0.9))
    image = add_noise(image + rng.uniform(6, 20) * paper_texture(size, rng), rng.uniform(0, 12), rng)
    return compress(image, rng, lowest=50) if rng.random() < 0.7 else image


def grainy(large: Floats, size: Size, rng: Random) -> Floats:
    """Every one has coarse grain, so a network need not judge, window by window, whether it sees grain or texture."""
    image = gaussian_blur(resize_anyhow(large, size, rng), rng.triangular(0.2, 1.3, 0.5))
    image = add_coarse_grain(image, rng.triangular(2, 20, 5), rng)
    if rng.random() < 0.4:
        image = add_noise(image, rng.triangular(0, 10, 0), rng)
    return compress(image, rng, lowest=50) if rng.random() < 0.55 else image


def add_coarse_grain(image: Floats, sigma: float, rng: Random) -> Floats:
    """Film's clumps or paper's bumps, several pixels wide."""
    size = image.shape[1], image.shape[0]
    if rng.random() < 0.4:
        return image + sigma * paper_texture(size, rng, (0.13, 0.3))
    colour = rng.choice([0, 0, 0, 0.3, 0.6, 0.9])
    grain = gaussian_blur(_white_noise(image, colour, rng), width := rng.triangular(0.55, 1.7, 0.7))
    if rng.random() < 0.3:  # the scanner sharpened it
        grain -= rng.uniform(0.4, 1) * gaussian_blur(grain, width * rng.uniform(1, 2))
    grain /= grain.std()
    if rng.random() < 0.4:  # strongest in the middle tones
        grain *= 1.1 - 0.7 * (image.mean(2, keepdims=True).clip(0, 255) / 128 - 1) ** 2
    return image + sigma * grain


def paper_texture(size: Size, rng: Random, frequencies: tuple[float, float] = (0.2, 0.42)) -> Floats:
    """Grey bumps of nearly one size, with an RMS of 1. They line up by chance, and a network takes them for hair."""
    down, across, centre = np.fft.fftfreq(size[1])[:, None], np.fft.rfftfreq(size[0]), rng.uniform(*frequencies)
    ring = np.exp(-0.5 * ((np.hypot(down, across) - centre) / (centre * rng.uniform(0.13, 0.39))) ** 2)
    direction = 1 + rng.uniform(0, 0.6) * np.cos(2 * np.arctan2(down, across) + rng.uniform(0, math.tau))
    draw = np.random.default_rng(rng.getrandbits(32)).standard_normal(size[::-1])
    bumps = np.fft.irfft2(np.fft.rfft2(draw) * ring * direction, draw.shape)
    return np.asarray(bumps[..., None] / bumps.std(), np.float32)


def _worn(large: Floats, size: Size, rng: Random) -> Floats:
    """Most uploads are only a little harmed, and so are most of these."""
    sigma = rng.uniform(*rng.choices([(0, 0.3), (0.3, 0.7), (0.7, 1.15)], [36, 44, 20])[0])  # in input pixels
    image = resize(large, (2 * size[0], 2 * size[1]), Resampling.BOX) if sigma > 0.4 else large
    if sigma > 0.1:
        image = lens_blur(image, sigma * image.shape[1] / size[0], rng)
    if rng.random() < 0.3:  # an earlier life, at another size
        zoom = rng.uniform(0.6, 1.6)
        image = resize_anyhow(image, (round(size[0] * zoom), round(size[1] * zoom)), rng)
        if rng.random() < 0.1:
            image = dither(image, rng)
        else:
            image = compress(add_noise(image, rng.uniform(0, 8) * (rng.random() < 0.5), rng), rng, lowest=40)
    aliased = sigma < 0.3 and rng.random() < 0.2
    image = resize_unfiltered(image, size, rng) if aliased else resize_anyhow(image, size, rng)
    if rng.random() < 0.6:
        levels = rng.choices([(0, 2.5), (2.5, 7), (7, 16), (16, 28)], [41, 34, 16, 9])[0]
        image = add_noise(image, rng.uniform(*levels), rng)
    if rng.random() < 0.15:  # as a camera does
        image = sharpen(image, rng.uniform(0.3, 1.1), rng.uniform(0.7, 1.5))
    if (kind := rng.random()) < 0.09:
        return dither(image, rng)
    return compress(image, rng, lowest=25) if kind < 0.75 else image


def lens_blur(image: Floats, sigma: float, rng: Random) -> Floats:
    """Round, stretched, or with a sharp core and a wide skirt."""
    kind = rng.random()
    if kind < 0.45:
        return gaussian_blur(image, sigma)
    if kind < 0.75:
        skirt = rng.uniform(0.15, 0.5)
        return (1 - skirt) * gaussian_blur(image, 0.75 * sigma) + skirt * gaussian_blur(image, 1.7 * sigma)
    (y, x), angle, stretch = _offsets(sigma), rng.uniform(0, math.pi), rng.uniform(1, 1.35)
    along, across = x * math.cos(angle) + y * math.sin(angle), y * math.cos(angle) - x * math.sin(angle)
    distance = ((along / stretch) ** 2 + (across * stretch) ** 2) / sigma**2
    return _convolve(image, np.exp(-0.5 * distance ** rng.uniform(0.9, 1.6)))


def gaussian_blur(image: Floats, sigma: float) -> Floats:
    y, x = _offsets(sigma)
    return _convolve(image, np.exp(-0.5 * (x**2 + y**2) / sigma**2))


def sharpen(image: Floats, amount: float, sigma: float) -> Floats:
    return image + amount * (image - gaussian_blur(image, sigma))


def resize(image: Floats, size: Size, kernel: Resampling) -> Floats:
    return np.dstack([np.asarray(Image.fromarray(image[..., channel]).resize(size, kernel)) for channel in range(3)])


def resize_anyhow(image: Floats, size: Size, rng: Random) -> Floats:
    """With one of the kernels that programs use. None of them enlarges with a box."""
    return resize(image, size, rng.choice(KERNELS[size[0] > image.shape[1] :]))


def resize_unfiltered(image: Floats, size: Size, rng: Random) -> Floats:
    """Interpolates without smoothing first, which leaves steps on edges."""
    kernel, whole = rng.choice([Resampling.BILINEAR, Resampling.BICUBIC]), (0, 0, image.shape[1], image.shape[0])
    planes = (Image.fromarray(image[..., channel]) for channel in range(3))
    return np.dstack([np.asarray(plane.transform(size, Image.Transform.EXTENT, whole, kernel)) for plane in planes])


def add_noise(image: Floats, sigma: float, rng: Random) -> Floats:
    """A sensor or film: grey or coloured, fine, clumped or sharpened, even or stronger in the light."""
    grain = _white_noise(image, rng.choice([0, 0.3, 0.6, 1]), rng)
    if (kind := rng.random()) < 0.55:
        grain = gaussian_blur(grain, rng.uniform(0.4, 0.9))
        if kind < 0.2:  # a scanner's sharpening leaves clumps of one size, which look like a weave
            grain -= rng.uniform(0.6, 1) * gaussian_blur(grain, rng.uniform(0.7, 1.5))
        grain *= 0.7 / grain.std()
    if rng.random() < 0.3:
        grain *= np.sqrt(image.clip(4, 255) / 128)
    return np.asarray(image + sigma * grain, np.float32)


def compress(image: Floats, rng: Random, *, lowest: int) -> Floats:
    """As JPEG or WebP, most often of a quality near 85."""
    quality, kind = round(rng.triangular(lowest, 98, 85)), "WEBP" if rng.random() < 0.12 else "JPEG"
    to_image(image).save(file := io.BytesIO(), kind, quality=quality, subsampling=rng.choice(["4:2:0"] * 3 + ["4:4:4"]))
    with Image.open(file) as compressed:
        return np.asarray(compressed, np.float32)


def dither(image: Floats, rng: Random) -> Floats:
    """As a GIF: errors diffused over the web's palette or the picture's own, or an ordered pattern."""
    picture, kind = to_image(image), rng.random()
    if kind < 0.2:
        step, (rows, columns) = 255 / rng.choice([5, 5, 7, 15]), np.indices(image.shape[:2]) % 4
        return np.asarray(step * np.floor(image / step + BAYER[rows, columns, None]), np.float32)
    own = picture.quantize(rng.choice([8, 16, 32, 64, 256]))
    return np.asarray(
        (picture.convert("P") if kind < 0.6 else picture.quantize(palette=own)).convert("RGB"), np.float32
    )


def to_image(image: Floats) -> Image.Image:
    return Image.fromarray(image.clip(0, 255).round().astype(np.uint8))


def _white_noise(image: Floats, colour: float, rng: Random) -> Floats:
    """With an RMS of 1. It is grey at a `colour` of 0, and at 1 each channel has its own."""
    draw = np.random.default_rng(rng.getrandbits(32)).standard_normal((*image.shape[:2], 4), np.float32)
    return colour * draw[..., :3] + math.sqrt(1 - colour**2) * draw[..., 3:]


def _offsets(sigma: float) -> NDArray[np.int64]:
    reach = math.ceil(3 * sigma)
    return np.mgrid[-reach : reach + 1, -reach : reach + 1]


def _convolve(image: Floats, kernel: NDArray[np.float64]) -> Floats:
    """By FFT, on the image mirrored out to sides that it is quick for."""
    (height, width, _), reach = image.shape, len(kernel) // 2
    margins = [(reach, reach + -(side + 2 * reach) % 16) for side in (height, width)]
    planes = np.pad(image.transpose(2, 0, 1), [(0, 0), *margins], "symmetric")
    response = np.fft.rfft2((kernel / kernel.sum()).astype(np.float32), planes.shape[1:])
    blurred = np.fft.irfft2(np.fft.rfft2(planes) * response)[:, 2 * reach :, 2 * reach :]
    return blurred[:, :height, :width].transpose(1, 2, 0).astype(np.float32)


DEGRADATIONS = {
    "restore": Degradation(any_harm, monochrome=0.07),
    "grain": Degradation(grainy, monochrome=0.3, plain=0.5),
}
"""What each of these models learns to undo."""
