"""Pictures whose traits are known, because they were made here: what `auto`'s estimator learns from."""

import io
from dataclasses import dataclass
from functools import partial
from random import Random

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageOps
from PIL.Image import Resampling

from hdanet.training import degradations, flaws, pixel_sharp
from hdanet.training.crops import write_lines
from hdanet.training.degradations import Size
from hdanet.training.flaws import LUMA, Example, ground
from hdanet.training.screens import Screen, as_captured

# The blur that each kernel leaves beyond bicubic's, in pixels, and whether `clean` is at home on its result.
KERNELS = {
    Resampling.BICUBIC: (0.0, True),
    Resampling.LANCZOS: (0.0, True),
    Resampling.BOX: (0.1, False),
    Resampling.BILINEAR: (0.28, False),
}


@dataclass(frozen=True)
class Sources:
    photographs: list[Image.Image]
    snapshots: list[Image.Image]
    """Ordinary photographs. Only their most textured parts are used, where their own flaws hardly show."""
    drawings: list[Image.Image]
    """RGBA."""
    screens: list[Screen]


def make_example(sources: Sources, rng: Random) -> Example:
    size = rng.randint(56, 176), rng.randint(56, 176)
    if scanned := rng.random() < 0.25:
        shares = {_photograph: 84, _textured: 7, _drawing: 5, _plain: 4}
    else:
        shares = {_photograph: 58, _textured: 12, _drawing: 20, _screenshot: 22, _pixel_sharp: 6, _plain: 3, _smooth: 4}
    subject = rng.choices(list(shares), list(shares.values()))[0]
    example = subject(sources, size, rng)
    worn = not scanned and subject is not _smooth and rng.random() < (0.45 if example.graphics else 0.72)
    if scanned:
        flaws.scan(example, rng)
    elif worn:
        flaws.wear(example, rng)
    photographed = subject in (_photograph, _textured)
    if photographed and not example.pristine and rng.random() < 0.12:
        flaws.clip(example, rng)
    last = [flaws.mount] if photographed and rng.random() < 0.22 else []
    if rng.random() < (0.42 if scanned else 0.68 if worn else 0):
        last.insert(rng.random() < 0.65, partial(flaws.save, lowest=50 if scanned else 15))
    for flaw in last:
        flaw(example, rng)
    if rng.random() < 0.12:
        sepia = (1, 0.9, 0.75) if rng.random() < 0.25 else (1, 1, 1)
        example.image = (example.image @ LUMA)[..., None] * np.array(sepia, np.float32)
    return example


def _photograph(sources: Sources, size: Size, rng: Random) -> Example:
    large = _region(rng.choice(sources.photographs), size, rng)
    if (kind := rng.random()) < 0.1:  # a product on a plain ground
        mask, (width, height) = Image.new("L", large.size), large.size
        left, top = rng.uniform(-0.1, 0.3) * width, rng.uniform(-0.1, 0.3) * height
        draw = ImageDraw.Draw(mask)
        rng.choice([draw.ellipse, draw.rectangle])((left, top, left + 0.7 * width, top + 0.8 * height), 255)
        large = Image.composite(large, Image.new("RGB", large.size, ground(rng)), mask)
    elif kind < 0.15:  # a caption
        band = large.crop((0, 0, large.width, large.height // 4))
        write_lines(band, range(band.height // 3 + 4, band.height + 8), [rng.choice([(0, 0, 0), (255,) * 3])], rng)
        large.paste(band, (0, rng.randrange(large.height - band.height)))
    elif kind < 0.22:
        large = _on_sand(large, large.width / size[0], rng)
    return _shrunk(large, size, rng)


def _on_sand(subject: Image.Image, zoom: float, rng: Random) -> Image.Image:
    """Sand, gravel or cloth looks like grain, but the subject on it has none."""
    width, height = subject.size
    level = rng.uniform(70, 190) + np.random.default_rng(rng.getrandbits(32)).normal(0, 14, 3)
    grains = level * np.exp(rng.uniform(0.04, 0.2) * flaws.clumps(subject.size, zoom * rng.uniform(0.7, 2.5), rng))
    sand = degradations.to_image(grains.astype(np.float32))
    back, mask = Image.blend(sand, subject, rng.uniform(0, 0.3)), Image.new("L", subject.size)
    for _ in range(rng.randint(1, 3)):
        left, top = rng.uniform(0, 0.6) * width, rng.uniform(0, 0.6) * height
        right, bottom = left + rng.uniform(0.35, 0.6) * width, top + rng.uniform(0.35, 0.6) * height
        ImageDraw.Draw(mask).ellipse((left, top, right, bottom), 255)
    return Image.composite(subject, back, mask)


def _textured(sources: Sources, size: Size, rng: Random) -> Example:
    """Grass, gravel or fur, as crisp as on the web. Without these, only noise would have much of the finest detail."""
    parts = (_region(rng.choice(sources.snapshots), size, rng, rng.uniform(1.1, 2.4)) for _ in range(6))
    large, kernel = max(parts, key=_least_detail), rng.choice([Resampling.LANCZOS, Resampling.BOX])
    if rng.random() < 0.15:
        large = _on_sand(large, large.width / size[0], rng)
    image = np.asarray(large.resize(size, kernel), np.float32)
    return Example(degradations.sharpen(image, rng.triangular(0, 1.5, 0.2), rng.uniform(0.5, 1.2)))


def _least_detail(picture: Image.Image) -> float:
    """The mean difference between neighbours, in one of its calmer parts."""
    grey = picture.convert("L")
    detail = ImageChops.difference(grey, ImageChops.offset(grey, 1)).resize((5, 5), Resampling.BOX)
    return float(np.quantile(np.asarray(detail), 0.25))


def _drawing(sources: Sources, size: Size, rng: Random) -> Example:
    drawing = _region(rng.choice(sources.drawings), size, rng)
    large = Image.new("RGB", drawing.size, ground(rng))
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
    if rng.random() < 0.4:  # mostly a photograph
        photograph = _photograph(sources, size, rng).image
        if rng.random() < 0.5:
            photograph = degradations.compress(photograph, rng, lowest=60)
        top, left = rng.randint(20, max(20, size[1] // 3)), rng.choice([0, rng.randint(0, size[0] // 4)])
        part = np.s_[
            top : rng.choice([None, rng.randint(size[1] * 2 // 3, size[1])]), left : rng.choice([None, -left - 1])
        ]
        image[part] = photograph[part]
        if np.abs(np.diff(image[:top], axis=1)).mean() < 0.5:  # a photograph with a blank border is no screenshot
            return _screenshot(sources, size, rng)
    return Example(image, graphics=True)


def _pixel_sharp(sources: Sources, size: Size, rng: Random) -> Example:
    """Codes and sprites, bare rules and boxes, and text from a simple program."""
    page, kind = Image.new("RGB", size, paper := ground(rng)), rng.random()
    if kind < 0.3:
        page = pixel_sharp.grid(size[0], rng)
    elif kind < 0.45:
        zoom = rng.choice([2, 3, 4, 6, 8])
        sprite = _drawing(sources, (size[0] // zoom + 1, size[1] // zoom + 1), rng).image
        page = degradations.to_image(sprite.repeat(zoom, 0).repeat(zoom, 1)).quantize(rng.randint(4, 32)).convert("RGB")
    else:
        inks = [tuple(abs(level - gap) for level in paper) for gap in (rng.randint(8, 60), rng.randint(60, 255))]
        if kind < 0.7:
            write_lines(page, range(9, rng.choice([16, 40])), inks[1:], rng, hard=rng.random() < 0.3)
        for _ in range(rng.randint(1, 4)):
            (left, right), (top, bottom) = (sorted(rng.sample(range(-side, 2 * side), 2)) for side in size)
            ImageDraw.Draw(page).rectangle((left, top, right, bottom), None, rng.choice(inks), rng.choice([1, 1, 2]))
    return Example(np.asarray(page, np.float32), graphics=True)


def _plain(sources: Sources, size: Size, rng: Random) -> Example:
    """Paper, a wall or the sky, with nothing on it but grain."""
    first = np.array(ground(rng), np.float32)
    slope = np.linspace(0, rng.choice([0, rng.uniform(-60, 60)]), size[0], dtype=np.float32)[:, None]
    example = Example(np.broadcast_to(first + slope, (size[1], size[0], 3)))
    example.add_noise(rng.uniform(1, 16), rng)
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
        example.compress(rng, lowest=50)
    return example


def _region(picture: Image.Image, size: Size, rng: Random, zoom: float | None = None) -> Image.Image:
    """A part with the proportions of `size`, and `zoom` times as large if there is room: by default, up to six."""
    zoom = zoom or rng.choice([2, 3, 4, 4, rng.uniform(1.5, 6)])
    zoom = min(zoom, picture.width / size[0], picture.height / size[1])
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
