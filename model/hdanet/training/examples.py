"""Pictures whose traits are known, because they were made here: what `auto`'s estimator learns from."""

import io
import math
from dataclasses import dataclass
from random import Random

import numpy as np
from PIL import Image, ImageDraw, ImageOps
from PIL.Image import Resampling

from hdanet.auto.rule import Traits
from hdanet.training import degradations, pixel_sharp
from hdanet.training.crops import write_lines
from hdanet.training.degradations import Floats, Size
from hdanet.training.screens import Screen, as_captured

LUMA = np.array([0.299, 0.587, 0.114], np.float32)
# The blur that each kernel leaves beyond bicubic's, in pixels, and whether `clean` is at home on its result.
KERNELS = {
    Resampling.BICUBIC: (0.0, True),
    Resampling.LANCZOS: (0.0, True),
    Resampling.BOX: (0.1, False),
    Resampling.BILINEAR: (0.28, False),
}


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


def _coarse_part(noise: Floats) -> float:
    """The RMS of its waves that are longer than 4 pixels, less what white noise would have there."""
    power = np.square(np.abs(np.fft.fft2(noise, axes=(0, 1), norm="ortho")))
    coarse = np.hypot(np.fft.fftfreq(len(noise))[:, None], np.fft.fftfreq(noise.shape[1])) < 1 / 4
    return math.sqrt(max(0, power[coarse].mean() - power[~coarse].mean()) * coarse.mean())


@dataclass(frozen=True)
class Sources:
    photographs: list[Image.Image]
    drawings: list[Image.Image]
    """RGBA."""
    screens: list[Screen]


def make_example(sources: Sources, rng: Random) -> Example:
    size = rng.randint(56, 176), rng.randint(56, 176)
    makers = {_photograph: 52, _scan: 11, _grainy: 17, _drawing: 20, _screenshot: 19, _pixel_sharp: 6, _plain: 3}
    makers[_smooth] = 4
    maker = rng.choices(list(makers), list(makers.values()))[0]
    example = maker(sources, size, rng)
    if maker not in (_smooth, _scan, _grainy) and rng.random() < (0.45 if example.graphics else 0.72):
        _harm(example, rng)
    if rng.random() < 0.12:
        example.image = np.dstack([example.image @ LUMA] * 3)
    return example


def _photograph(sources: Sources, size: Size, rng: Random) -> Example:
    large = _region(rng.choice(sources.photographs), size, rng)
    if (kind := rng.random()) < 0.14:  # a product on a plain ground, or a print with a border
        mask, (width, height) = Image.new("L", large.size), large.size
        left, top = rng.uniform(-0.1, 0.3) * width, rng.uniform(-0.1, 0.3) * height
        draw = ImageDraw.Draw(mask)
        rng.choice([draw.ellipse, draw.rectangle])((left, top, left + 0.7 * width, top + 0.8 * height), 255)
        large = Image.composite(large, Image.new("RGB", large.size, _ground(rng)), mask)
    elif kind < 0.19:  # a caption
        band = large.crop((0, 0, large.width, large.height // 4))
        write_lines(band, range(band.height // 3 + 4, band.height + 8), [rng.choice([(0, 0, 0), (255,) * 3])], rng)
        large.paste(band, (0, rng.randrange(large.height - band.height)))
    elif kind < 0.27:
        large = _on_sand(large, large.width / size[0], rng)
    return _shrunk(large, size, rng)


def _on_sand(subject: Image.Image, zoom: float, rng: Random) -> Image.Image:
    """Sand, gravel or cloth looks like grain, but the subject on it has none."""
    (width, height), draw = subject.size, np.random.default_rng(rng.getrandbits(32))
    cells = [max(2, round(side / zoom / rng.uniform(0.7, 2.5))) for side in (height, width)]
    grains = np.exp(draw.normal(0, rng.uniform(0.04, 0.2), (*cells, 1))) * (
        rng.uniform(70, 190) + draw.normal(0, 14, 3)
    )
    sand = degradations.to_image(grains.astype(np.float32)).resize(subject.size, Resampling.BICUBIC)
    ground, mask = Image.blend(sand, subject, rng.uniform(0, 0.3)), Image.new("L", subject.size)
    for _ in range(rng.randint(1, 3)):
        left, top = rng.uniform(0, 0.6) * width, rng.uniform(0, 0.6) * height
        right, bottom = left + rng.uniform(0.35, 0.6) * width, top + rng.uniform(0.35, 0.6) * height
        ImageDraw.Draw(mask).ellipse((left, top, right, bottom), 255)
    return Image.composite(subject, ground, mask)


def _scan(sources: Sources, size: Size, rng: Random) -> Example:
    """Grey grain, or the paper's texture, is often the only sign that it is not pristine."""
    example = _photograph(sources, size, rng)
    if rng.random() < 0.3:
        example.image = degradations.gaussian_blur(example.image, sigma := rng.uniform(0.35, 0.9))
        example.blur = math.hypot(example.blur, sigma)
    if rng.random() < 0.45:
        example.spoil(example.image + rng.uniform(5, 20) * degradations.paper_texture(size, rng), "noise")
    else:
        grey = example.image.mean(2, keepdims=True)
        grain = degradations.add_noise(grey, rng.uniform(4, 14), rng)[..., :1] - grey
        example.spoil(example.image + grain, "noise")
    if rng.random() < 0.25:
        example.spoil(degradations.compress(example.image, rng, lowest=50), "compression")
    return example


def _grainy(sources: Sources, size: Size, rng: Random) -> Example:
    example = rng.choices([_photograph, _drawing, _plain], [86, 8, 6])[0](sources, size, rng)
    if rng.random() < 0.65:
        example.image = degradations.gaussian_blur(example.image, sigma := rng.triangular(0.3, 1.5, 0.5))
        example.blur, example.aliasing = math.hypot(example.blur, sigma), False
    example.spoil(degradations.add_coarse_grain(example.image, rng.triangular(2, 20, 5), rng), "noise")
    if rng.random() < 0.3:
        example.spoil(degradations.add_noise(example.image, rng.triangular(0, 8, 0), rng), "noise")
    if rng.random() < 0.5:
        example.spoil(degradations.compress(example.image, rng, lowest=50), "compression")
    return example


def _drawing(sources: Sources, size: Size, rng: Random) -> Example:
    drawing = _region(rng.choice(sources.drawings), size, rng)
    large = Image.new("RGB", drawing.size, _ground(rng))
    large.paste(drawing, mask=drawing)
    if rng.random() < 0.15:  # as a vector program exports it
        return Example(np.asarray(large.resize(size, Resampling.BOX), np.float32), graphics=True)
    return _shrunk(large, size, rng)


def _screenshot(sources: Sources, size: Size, rng: Random) -> Example:
    small, large = (Image.open(io.BytesIO(file)).convert("RGB") for file in rng.choice(sources.screens))
    # The sharper drawing is a screenshot too, from a phone or a laptop.
    page = large if rng.random() < 0.3 else small if rng.random() < 0.6 else as_captured(small, large, rng)
    x, y = rng.randint(0, page.width - size[0]), rng.randint(0, page.height - size[1])
    image = np.array(page.crop((x, y, x + size[0], y + size[1])), np.float32)
    if rng.random() < 0.3:  # mostly a photograph
        photograph = _photograph(sources, size, rng).image
        if rng.random() < 0.5:
            photograph = degradations.compress(photograph, rng, lowest=60)
        top, left = rng.randint(20, max(20, size[1] // 3)), rng.choice([0, rng.randint(0, size[0] // 4)])
        image[top:, left:] = photograph[top:, left:]
    return Example(image, graphics=True)


def _pixel_sharp(sources: Sources, size: Size, rng: Random) -> Example:
    """Codes and sprites, bare rules and boxes, and text from a simple program."""
    page, kind = Image.new("RGB", size, ground := _ground(rng)), rng.random()
    if kind < 0.3:
        page = pixel_sharp.grid(size[0], rng)
    elif kind < 0.45:
        zoom = rng.choice([2, 3, 4, 6, 8])
        sprite = _drawing(sources, (size[0] // zoom + 1, size[1] // zoom + 1), rng).image
        page = degradations.to_image(sprite.repeat(zoom, 0).repeat(zoom, 1)).quantize(rng.randint(4, 32)).convert("RGB")
    else:
        inks = [tuple(abs(level - gap) for level in ground) for gap in (rng.randint(8, 60), rng.randint(60, 255))]
        if kind < 0.7:
            write_lines(page, range(9, rng.choice([16, 40])), inks[1:], rng, hard=rng.random() < 0.3)
        for _ in range(rng.randint(1, 4)):
            (left, right), (top, bottom) = (sorted(rng.sample(range(-side, 2 * side), 2)) for side in size)
            ImageDraw.Draw(page).rectangle((left, top, right, bottom), None, rng.choice(inks), rng.choice([1, 1, 2]))
    return Example(np.asarray(page, np.float32), graphics=True)


def _plain(sources: Sources, size: Size, rng: Random) -> Example:
    """Paper, a wall or the sky, with nothing on it but grain."""
    first = np.array(_ground(rng), np.float32)
    slope = np.linspace(0, rng.choice([0, rng.uniform(-60, 60)]), size[0], dtype=np.float32)[:, None]
    example = Example(np.broadcast_to(first + slope, (size[1], size[0], 3)))
    example.spoil(degradations.add_noise(example.image, rng.uniform(1, 16), rng), "noise")
    return example


def _smooth(sources: Sources, size: Size, rng: Random) -> Example:
    """A gradient, a glow or a height map. It never had edges, so it is not blurred and must gain none."""
    spacing, draw = rng.choice([3, 4, 8, 8, rng.uniform(2, 50)]), np.random.default_rng(rng.getrandbits(32))
    low, high = rng.choice([(0, 255), (rng.uniform(0, 100), rng.uniform(150, 255))])
    knots = draw.uniform(low, high, (int(size[1] / spacing) + 2, int(size[0] / spacing) + 2, 3)).astype(np.float32)
    kernel = rng.choice([Resampling.BICUBIC, Resampling.BICUBIC, Resampling.LANCZOS, Resampling.BILINEAR])
    image = degradations.resize(knots, (size[0] + 8, size[1] + 8), kernel)[: size[1], : size[0]]
    if rng.random() < 0.3:
        image = degradations.gaussian_blur(image, rng.uniform(0.5, 3))
    example = Example(image, pristine=True)
    if rng.random() < 0.3:
        example.spoil(degradations.compress(image, rng, lowest=50), "compression")
    return example


def _harm(example: Example, rng: Random) -> None:
    size = example.image.shape[1], example.image.shape[0]
    if rng.random() < 0.3:
        sigma = rng.uniform(*rng.choice([(0.35, 0.7), (0.5, 1), (0.8, 2)]))
        example.image, example.pristine = degradations.lens_blur(example.image, sigma, rng), False
        example.blur, example.aliasing = math.hypot(example.blur, sigma), False
    if rng.random() < 0.35:
        _add_noise(example, rng)
    if rng.random() < 0.15:  # an earlier life, at a smaller size
        zoom = rng.uniform(1.05, 2.2)
        example.spoil(degradations.compress(example.image, rng, lowest=30), "compression")
        example.image = degradations.resize_anyhow(example.image, (round(size[0] * zoom), round(size[1] * zoom)), rng)
        example.blur, example.aliasing = math.hypot(zoom * example.blur, 0.38 * math.sqrt(zoom**2 - 1)), False
        example.graphics, example.grain = False, max(example.grain, example.noise * math.sqrt(1 - zoom**-2))
    if rng.random() < 0.1:
        sharpened = degradations.sharpen(example.image, rng.uniform(0.3, 1.1), rng.uniform(0.7, 1.5))
        example.image, example.pristine, example.noise = sharpened, False, 1.4 * example.noise
    if (kind := rng.random()) < 0.62:
        example.spoil(degradations.compress(example.image, rng, lowest=15), "compression")
    elif kind < 0.68:  # a GIF
        example.spoil(degradations.dither(example.image, rng), "noise")
    top, left = rng.randrange(8), rng.randrange(8)  # JPEG's blocks need not start at the corner
    example.image = example.image[top:, left:] if rng.random() < 0.4 else example.image


def _add_noise(example: Example, rng: Random) -> None:
    sigma = rng.uniform(*rng.choices([(1, 4), (4, 10), (10, 26)], [35, 40, 25])[0])
    example.spoil(degradations.add_noise(example.image, sigma, rng), "noise")


def _region(picture: Image.Image, size: Size, rng: Random) -> Image.Image:
    """A part with the proportions of `size`, and up to six times as large."""
    room = min(picture.width / size[0], picture.height / size[1])
    zoom = min(room, rng.choice([2, 3, 4, 4, rng.uniform(1.5, 6)]))
    width, height = int(size[0] * zoom), int(size[1] * zoom)
    x, y = rng.randint(0, picture.width - width), rng.randint(0, picture.height - height)
    part = picture.crop((x, y, x + width, y + height))
    return ImageOps.mirror(part) if rng.random() < 0.5 else part


def _shrunk(large: Image.Image, size: Size, rng: Random) -> Example:
    if rng.random() < 0.06 and large.width > 2.5 * size[0]:
        return Example(degradations.resize_unfiltered(np.asarray(large, np.float32), size, rng), aliasing=True)
    kernel = rng.choices(list(KERNELS), [56, 24, 10, 10])[0]
    blur, pristine = KERNELS[kernel]
    example = Example(np.asarray(large.resize(size, kernel), np.float32), pristine=pristine, blur=blur)
    if rng.random() < 0.06:  # an earlier life, at a larger size
        zoom = rng.uniform(1.1, 1.7)
        earlier = np.asarray(large.resize((round(size[0] * zoom), round(size[1] * zoom)), kernel), np.float32)
        example.image = degradations.resize(earlier, size, kernel)
        example.spoil(degradations.resize(degradations.compress(earlier, rng, lowest=20), size, kernel), "compression")
    return example


def _ground(rng: Random) -> tuple[int, ...]:
    return rng.choice([(255,) * 3, (255,) * 3, (rng.randrange(256),) * 3, tuple(rng.randbytes(3))])
