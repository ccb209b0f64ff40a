"""Square crops of a picture. They favour detail and come at several sizes and angles; a few are synthetic."""

import math
import string
from random import Random

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from PIL.Image import Resampling

LETTERS = string.ascii_lowercase * 3 + string.ascii_uppercase + string.digits * 2 + " " * 14 + ".,:-/()|_=#"
Colour = tuple[int, ...]


def training_crop(picture: Image.Image, side: int, rng: Random) -> Image.Image:
    maker = rng.choices([detailed, _lattice, _lettering], [93, 5, 2])[0]
    return maker(picture, side, rng)


def detailed(picture: Image.Image, side: int, rng: Random) -> Image.Image:
    """Sky and blur teach little, so a plain crop is usually drawn again."""
    for _ in range(8):
        crop = anywhere(picture, side, rng)
        if rng.random() < 0.08 + _detail(crop) / 9:
            break
    return crop


def write_lines(page: Image.Image, sizes: range, inks: list[Colour], rng: Random, *, hard: bool = False) -> None:
    """Fill the page with text. `hard` allows bitmap type and no antialiasing.

    Only Pillow's own two faces are used, in several weights, so that a seed gives the same page on any machine.
    """
    draw, y = ImageDraw.Draw(page), -rng.randrange(sizes.start)
    draw.fontmode = "1" if hard and rng.random() < 0.6 else "L"
    while y < page.height:
        size = rng.choice(sizes)
        bitmap = hard and rng.random() < 0.25
        font = ImageFont.load_default_imagefont() if bitmap else ImageFont.load_default(size)
        bold = 0 if bitmap else size * rng.choice([0, 0, 0.015, 0.04])
        text = "".join(rng.choices(LETTERS, k=2 * page.width // size + 4))
        draw.text((rng.randint(-size, size), y), text, rng.choice(inks), font, stroke_width=bold)
        y += int(size * rng.uniform(1, 1.6))


def _detail(crop: Image.Image) -> float:
    """RMS of the octave below the finest: structure rather than noise."""
    half = crop.convert("L").reduce(2)
    blurred = half.resize((half.width // 2,) * 2, Resampling.BICUBIC).resize(half.size, Resampling.BICUBIC)
    return float(np.sqrt(np.mean((np.asarray(half, np.float32) - np.asarray(blurred)) ** 2)))


def _square(picture: Image.Image, side: int, rng: Random) -> Image.Image:
    x, y = rng.randint(0, picture.width - side), rng.randint(0, picture.height - side)
    return picture.crop((x, y, x + side, y + side))


def anywhere(picture: Image.Image, side: int, rng: Random) -> Image.Image:
    room = min(picture.size) / side
    if room < 1.3 or rng.random() < (0.5 if room > 4 else 0.7):
        return _square(picture, side, rng)
    zoom, angle = rng.uniform(1.3, min(room, 2.6)), rng.uniform(-45, 45)
    wide = int(side * zoom)
    turned = int(wide * (math.cos(math.radians(angle)) + abs(math.sin(math.radians(angle))))) + 6
    # Turning blurs, so it needs enough shrinking afterwards to be sharp again.
    if zoom > 1.5 and turned <= min(picture.size) and rng.random() < 0.5:
        edge = (turned - wide) // 2
        crop = _square(picture, turned, rng).rotate(angle, Resampling.BICUBIC)
        crop = crop.crop((edge, edge, edge + wide, edge + wide))
    else:
        crop = _square(picture, wide, rng)
    return crop.resize((side, side), Resampling.LANCZOS)


def _colour_in(picture: Image.Image, rng: Random) -> Colour:
    return tuple(_square(picture, 1, rng).tobytes())


def _lattice(picture: Image.Image, side: int, rng: Random) -> Image.Image:
    """A repeating motif seen in perspective, like a facade or a fence, over part of the picture."""
    w, h = (int(math.exp(rng.uniform(math.log(10), math.log(160)))) for _ in range(2))
    motif = _square(picture, side // 2, rng).resize((w, h), Resampling.LANCZOS)
    if rng.random() < 0.6:
        motif.paste(_colour_in(picture, rng), (0, 0, w, h))
    for _ in range(rng.randint(1, 4)):
        x, y, thick = rng.randrange(w), rng.randrange(h), rng.randint(2, 9)
        box = rng.choice([(x, 0, x + thick, h), (0, y, w, y + thick), (x // 2, y // 2, x + 2, y + 2)])
        motif.paste(_colour_in(picture, rng), box)

    big, centre = 2 * side, 3 * side
    sheet = Image.fromarray(np.tile(np.asarray(motif), (2 * centre // h + 1, 2 * centre // w + 1, 1)))
    angle = rng.gauss(0, 0.12) if rng.random() < 0.5 else rng.uniform(0, math.pi)
    cos, sin = math.cos(angle), math.sin(angle)
    tilt_x, tilt_y = (rng.uniform(-0.09, 0.14) / side for _ in range(2))
    warp: list[float] = []
    for a, b in (cos, rng.gauss(-sin, 0.2)), (rng.gauss(sin, 0.2), cos):
        warp += [a + centre * tilt_x, b + centre * tilt_y, centre - side * (a + b)]
    front = sheet.transform((big, big), Image.Transform.PERSPECTIVE, [*warp, tilt_x, tilt_y], Resampling.BICUBIC)

    back, mask = anywhere(picture, side, rng), Image.new("L", (big, big), 255)
    if rng.random() < 0.6:
        ImageDraw.Draw(mask).polygon([(rng.uniform(-big, 2 * big), rng.uniform(-big, 2 * big)) for _ in range(3)], 0)
    front = Image.blend(front.resize(back.size, Resampling.LANCZOS), back, rng.uniform(0.05, 0.35))
    return Image.composite(front, back, mask.reduce(2))


def _lettering(picture: Image.Image, side: int, rng: Random) -> Image.Image:
    white, other = (255, 255, 255), _colour_in(picture, rng)
    paper, ink = rng.choice([(white, (0, 0, 0)), (white, other), (other, white)])
    page = anywhere(picture, side, rng) if rng.random() < 0.25 else Image.new("RGB", (side, side), paper)
    write_lines(page, range(16, 57), [ink], rng)
    return page
