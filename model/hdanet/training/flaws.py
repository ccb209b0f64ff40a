"""What befalls the pictures that `auto`'s estimator learns from, and the traits that it leaves them with."""

import math
from dataclasses import dataclass
from random import Random

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from hdanet.auto.rule import Traits
from hdanet.training import degradations
from hdanet.training.crops import Colour, write_lines
from hdanet.training.degradations import Floats, Size

LUMA = np.array([0.299, 0.587, 0.114], np.float32)


@dataclass
class Example:
    image: Floats
    graphics: bool = False
    pristine: bool = False
    aliasing: bool = False
    noise: float = 0
    blur: float = 0
    compression: float = 0
    grain: float = 0

    @property
    def size(self) -> Size:
        return self.image.shape[1], self.image.shape[0]

    @property
    def traits(self) -> Traits:
        """Text that is soft or grainy, as on a scan, is for `restore`."""
        crisp = self.graphics and self.blur < 0.25 and self.noise < 4
        return Traits(crisp, self.pristine, self.aliasing, self.noise, self.blur, self.compression, self.grain)

    def spoil(self, image: Floats, trait: str) -> None:
        """Takes the new pixels, and adds their distance from the old to a trait."""
        error = image.clip(0, 255) - self.image.clip(0, 255)
        power = 0.75 * np.square(error @ LUMA).mean() + (0.25 * np.square(error).mean() if trait == "noise" else 0)
        setattr(self, trait, math.hypot(getattr(self, trait), math.sqrt(power)))
        if trait == "noise":
            self.grain = math.hypot(self.grain, _coarse_part(error))
        self.image, self.pristine = image, False

    def soften(self, sigma: float, rng: Random) -> None:
        self.image, self.blur = degradations.lens_blur(self.image, sigma, rng), math.hypot(self.blur, sigma)
        self.pristine = self.aliasing = False

    def add_noise(self, sigma: float, rng: Random) -> None:
        self.spoil(degradations.add_noise(self.image, sigma, rng), "noise")

    def compress(self, rng: Random, *, lowest: int) -> None:
        self.spoil(degradations.compress(self.image, rng, lowest=lowest), "compression")


def _coarse_part(noise: Floats) -> float:
    """The RMS of its waves that are longer than 4 pixels, less what white noise would have there."""
    power = np.square(np.abs(np.fft.fft2(noise, axes=(0, 1), norm="ortho")))
    coarse = np.hypot(np.fft.fftfreq(len(noise))[:, None], np.fft.fftfreq(noise.shape[1])) < 1 / 4
    return math.sqrt(max(0, power[coarse].mean() - power[~coarse].mean()) * coarse.mean())


def wear(example: Example, rng: Random) -> None:
    """A lens, a sensor and an editor, each by chance."""
    if rng.random() < 0.3:
        example.soften(rng.uniform(*rng.choice([(0.35, 0.7), (0.5, 1), (0.8, 2)])), rng)
    if rng.random() < 0.35:
        example.add_noise(rng.uniform(*rng.choices([(1, 4), (4, 10), (10, 26)], [35, 40, 25])[0]), rng)
    if rng.random() < 0.15:  # an earlier life, at a smaller size
        zoom, (width, height) = rng.uniform(1.05, 2.2), example.size
        example.compress(rng, lowest=30)
        example.image = degradations.resize_anyhow(example.image, (round(width * zoom), round(height * zoom)), rng)
        example.blur, example.aliasing = math.hypot(zoom * example.blur, 0.38 * math.sqrt(zoom**2 - 1)), False
        example.graphics, example.grain = False, max(example.grain, example.noise * math.sqrt(1 - zoom**-2))
    if rng.random() < 0.1:
        sharpened = degradations.sharpen(example.image, rng.uniform(0.3, 1.1), rng.uniform(0.7, 1.5))
        example.image, example.pristine, example.noise = sharpened, False, 1.4 * example.noise


def scan(example: Example, rng: Random) -> None:
    """Film's grain or paper's texture, which is often the only sign that a picture is not pristine."""
    coarse = rng.random() < 0.6
    if rng.random() < (0.65 if coarse else 0.3):
        example.soften(rng.triangular(0.3, 1.5 if coarse else 0.9, 0.5), rng)
    if coarse and rng.random() < 0.3:  # made as sand is, so that only its lying on everything tells them apart
        grain = rng.triangular(2, 20, 5) * clumps(example.size, rng.uniform(1.2, 3.5), rng)
        example.spoil(example.image + grain, "noise")
    elif coarse:
        example.spoil(degradations.add_coarse_grain(example.image, rng.triangular(2, 20, 5), rng), "noise")
    elif rng.random() < 0.45:
        example.spoil(example.image + rng.uniform(5, 20) * degradations.paper_texture(example.size, rng), "noise")
    else:
        grey = example.image.mean(2, keepdims=True)
        example.spoil(example.image + degradations.add_noise(grey, rng.uniform(4, 14), rng)[..., :1] - grey, "noise")
    if coarse and rng.random() < 0.3:
        example.add_noise(rng.triangular(0, 8, 0), rng)


def clumps(size: Size, zoom: float, rng: Random) -> Floats:
    """Grey noise of about 1, RMS, enlarged `zoom` times: (height, width, 1)."""
    cells = [max(2, round(side / zoom)) for side in size[::-1]]
    noise = np.random.default_rng(rng.getrandbits(32)).standard_normal(cells, np.float32)
    return np.asarray(Image.fromarray(noise).resize(size, Image.Resampling.BICUBIC))[..., None]


def mount(example: Example, rng: Random) -> None:
    """Covers part of it with a border, a mat, a vignette or a caption.

    That part is clean and sharp whatever the picture is, so the traits stay those of the picture.
    """
    (width, height), kind = example.size, rng.random()
    window = Image.new("L", (2 * width, 2 * height))
    reach = rng.choice([0.1, 0.2, 0.3])
    left, top, right, bottom = (max(0, rng.uniform(-reach / 2, reach)) * side for side in window.size * 2)
    draw = ImageDraw.Draw(window)
    (draw.ellipse if kind < 0.25 else draw.rectangle)((left, top, window.width - right, window.height - bottom), 255)
    window = window.rotate(rng.gauss(0, 2) if 0.25 < kind < 0.4 else 0, Image.Resampling.BILINEAR)
    window = window.resize(example.size, Image.Resampling.BOX if kind < 0.5 else Image.Resampling.NEAREST)
    if rng.random() < 0.3:
        window = window.filter(ImageFilter.GaussianBlur(rng.choice([0.6, 1.5, rng.uniform(2, 14)])))
    colour = rng.choice([(rng.choice([0, 0, 4, 16]),) * 3, ground(rng), ground(rng)])
    mat = np.broadcast_to(np.array(colour, np.float32), example.image.shape)
    if not example.pristine and rng.random() < 0.25:  # the scanner's lid
        mat = degradations.add_noise(mat, rng.uniform(0.3, 2), rng)
    shown = np.asarray(window)[..., None] / 255
    example.image = (mat + (example.image - mat) * shown).astype(np.float32)
    if (example.noise > 3 or example.blur > 0.5) and rng.random() < 0.35:  # else it might be a screenshot
        _caption(example, rng)


def _caption(example: Example, rng: Random) -> None:
    size = rng.randint(9, 20)
    letters = Image.new("RGB", (rng.randint(30, example.size[0]), size + 4))
    write_lines(letters, range(size, size + 1), [(255,) * 3], rng)
    under = example.image[-letters.height - 2 : -2, : letters.width]
    under += (255 * (under.mean() < 128) - under) * np.asarray(letters, np.float32) / 255


def clip(example: Example, rng: Random) -> None:
    """Crushes its shadows or blows its highlights, where no noise is left."""
    levels = example.image @ LUMA
    shift = -np.quantile(levels, rng.uniform(0.1, 0.4)) if rng.random() < 0.6 else 255 - np.quantile(levels, 0.75)
    example.image = (example.image + shift.clip(-90, 90)).astype(np.float32)


def save(example: Example, rng: Random, *, lowest: int) -> None:
    """With loss: as a JPEG or WebP of at least that quality, or now and then as a GIF."""
    if rng.random() < 0.92:
        example.compress(rng, lowest=lowest)
    else:
        example.spoil(degradations.dither(example.image, rng), "noise")
    if rng.random() < 0.4:  # JPEG's blocks need not start at the corner
        example.image = example.image[rng.randrange(8) :, rng.randrange(8) :]


def ground(rng: Random) -> Colour:
    return rng.choice([(255,) * 3, (255,) * 3, (rng.randrange(256),) * 3, tuple(rng.randbytes(3))])
