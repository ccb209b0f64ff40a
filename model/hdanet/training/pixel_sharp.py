"""Pairs of pixel-sharp content: text, interfaces, codes, masks, dithering, noise.

A shrunk photograph never holds full contrast between neighbouring pixels. A network that has seen only
photographs turns such input into noise, so every batch holds some of these.
"""

from random import Random

import numpy as np
from PIL import Image, ImageDraw, ImageFilter
from PIL.Image import Resampling

from hdanet.training.crops import Colour, write_lines

UNIT = 12  # drawings are rendered this many times too large, which every scale divides
Pair = tuple[Image.Image, Image.Image]


def pixel_sharp_pair(photo: Image.Image, side: int, scale: int, rng: Random) -> Pair:
    """An RGB input of `side` pixels and its target. Dithering and grain are made from `photo`."""
    kind = rng.random()
    if kind < 0.36:
        return _drawing(side, scale, rng)
    size = (side * scale,) * 2
    if kind < 0.66:
        small = grid(side, rng)
        return small, small.resize(size, Resampling.NEAREST)
    # Speckle has no larger original, so its target is a plain, safe interpolation.
    small = _speckle(photo.resize((side, side), Resampling.LANCZOS), rng)
    return small, Image.blend(small.resize(size, Resampling.BICUBIC), small.resize(size, Resampling.NEAREST), 0.3)


def _colour(rng: Random) -> Colour:
    draw = rng.random()
    if draw < 0.5:
        return (rng.choice([0, 255, 255, rng.randrange(256)]),) * 3
    return tuple(rng.choice([0, 255]) if draw < 0.7 else rng.randrange(256) for _ in range(3))


def _palette(rng: Random) -> list[Colour]:
    """A background, then three inks."""
    if rng.random() < 0.35:
        paper = rng.choice([0, 255, 255])
        return [(paper,) * 3, *[(255 - paper,) * 3] * 3]
    return [_colour(rng) for _ in range(4)]


def _drawing(side: int, scale: int, rng: Random) -> Pair:
    """Shapes and text as a renderer shows them, with or without antialiasing."""
    paper, *inks = _palette(rng)
    page = Image.new("RGB", (side * UNIT,) * 2, paper)
    draw = ImageDraw.Draw(page)
    for _ in range(rng.randint(0, 7)):
        x, y = (rng.randint(-side // 3, side - 4) * UNIT for _ in range(2))
        w, h = (rng.randint(4, side + 6) * UNIT for _ in range(2))
        box, ink, width = (x, y, x + w - 1, y + h - 1), rng.choice(inks), rng.randint(1, 3) * UNIT
        fill = rng.choice([None, ink, paper])
        points = [rng.randint(-10, side + 10) * UNIT for _ in range(6)]
        match rng.randrange(4):
            case 0:
                draw.ellipse(box, fill, ink, width)
            case 1:
                draw.rounded_rectangle(box, rng.randint(0, 6) * UNIT, fill, ink, width)
            case 2:
                draw.line(points, ink, width)
            case _:
                draw.polygon(points, ink)
    if rng.random() < 0.6:
        write_lines(page, range(8 * UNIT, 18 * UNIT), inks, rng)
    small = page.reduce(UNIT) if rng.random() < 0.65 else page.resize((side, side), Resampling.NEAREST)
    return small, page.reduce(UNIT // scale)


def grid(side: int, rng: Random) -> Image.Image:
    """Codes, rules and sprites, which lie on the pixel grid and stay crisp. With none of them, flat colour."""
    palette, noise = np.array(_palette(rng), np.uint8), np.random.default_rng(rng.getrandbits(32))
    y, x = np.indices((side, side))
    cells = np.zeros((side, side), int)
    for _ in range(rng.randint(0, 4)):
        size, period = rng.choice([1, 1, 2, 2, 3, 4]), rng.choice([2, 2, 3, 4, 9])
        bits = noise.integers(0, rng.choice([2, 2, 4]), (side, side))
        code, bars, checks = bits[y // size, x // size], bits[0, x // size], (x // size + y // size) % period == 0
        pattern = rng.choice([code, code, bars, checks, x % period == 0, (x % period) * (y % period) == 0])
        left, top = (rng.uniform(-0.5, 0.6) * side for _ in range(2))
        right, bottom = (rng.uniform(0.7, 1.6) * side for _ in range(2))
        cells = np.where((x >= left) & (x < right) & (y >= top) & (y < bottom), pattern, cells)
    return Image.fromarray(palette[cells.T if rng.random() < 0.5 else cells])


def _speckle(photo: Image.Image, rng: Random) -> Image.Image:
    match rng.choices(["text", "dither", "sharpen", "grain"], [3, 2, 1, 2])[0]:
        case "text":
            paper, *inks = _palette(rng)
            page = photo if rng.random() < 0.2 else Image.new("RGB", photo.size, paper)
            write_lines(page, range(8, 19), inks, rng, hard=True)
            return page
        case "dither":
            planes = [photo] * 3 if rng.random() < 0.6 else photo.split()
            return Image.merge("RGB", [plane.convert("1").convert("L") for plane in planes])
        case "sharpen":
            return photo.filter(ImageFilter.UnsharpMask(rng.uniform(0.6, 1.5), rng.randint(700, 1500), 0))
        case _:
            noise = np.random.default_rng(rng.getrandbits(32))
            grain = noise.normal(0, rng.choice([40, 80, 500]), (*photo.size, rng.choice([1, 3])))
            grain *= noise.random((*photo.size, 1)) < rng.choice([1, 1, 0.05])
            return Image.fromarray((np.asarray(photo) + grain).clip(0, 255).astype(np.uint8))
