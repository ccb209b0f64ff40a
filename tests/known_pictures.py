"""Pictures as users bring them, each with its original, for judging `auto` in tests and benchmarks.

Nothing here was used to train it. The cartoons are the animals of Open Clip Art (Debian's openclipart-svg),
and the screenshots are HTML pages. The harm is done by this file's own code.
"""

import base64
import io
import keyword
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFilter
from PIL.Image import Resampling

from hdanet import scoring
from hdanet.training.screens import browser

CLIP_ART = Path("/usr/share/openclipart/svg/animals")
WIDTH, HEIGHT = 160, 120  # of an input, where the original is large enough
KINDS = ("pristine", "JPEG", "JPEG saved as PNG", "noisy", "blurred", "resized twice", "screenshot", "cartoon")
KINDS += ("cartoon, once a JPEG", "screenshot with a photograph", "coarse grain")


class Known(NamedTuple):
    file: bytes
    original: np.ndarray

    @property
    def image(self):
        return Image.open(io.BytesIO(self.file)).convert("RGB")


def photographs_in(*folders):
    return [path for folder in folders for path in sorted(folder.iterdir())]


def known_pictures(photographs, count, scale=4, seed=0, kinds=KINDS):
    """`count` of each kind, by kind."""
    drawings = [path for path in sorted(CLIP_ART.rglob("*.svg")) if not path.is_symlink()]
    drawings = [path for path in drawings if 8_000 < path.stat().st_size < 300_000]
    made = {}
    with browser(WIDTH, HEIGHT, flags=[]) as render:
        for kind in kinds:
            rng, made[kind] = Random(f"{kind} {seed}"), []
            for path in rng.sample(drawings if "cartoon" in kind else photographs, count):
                if "screenshot" in kind:
                    page = _page(rng, path if "photograph" in kind else None)
                    made[kind].append(Known(render(page, 1), np.asarray(_opened(render(page, scale)))))
                else:
                    large = _cartoon(path, render, scale, rng) if "cartoon" in kind else _photograph(path, scale)
                    made[kind].append(Known(_harmed(kind, large, scale, rng), np.asarray(large)))
    return made


def _harmed(kind, large, scale, rng):
    def shrunk(image):
        return Image.fromarray(scoring.degrade(np.asarray(image), scale))

    small = shrunk(large)
    if kind == "JPEG":
        return _saved(small, "JPEG", quality=rng.randint(50, 95))
    if kind in ("JPEG saved as PNG", "cartoon, once a JPEG"):
        small = _opened(_saved(small, "JPEG", quality=rng.randint(40, 90)))
    if kind == "noisy":
        shape = (small.height, small.width, rng.choice([1, 3]))
        grain = np.random.default_rng(rng.getrandbits(32)).normal(0, rng.uniform(4, 18), shape)
        return _saved(Image.fromarray((small + grain).round().clip(0, 255).astype(np.uint8)), "TIFF")
    if kind == "coarse grain":
        soft = np.asarray(shrunk(large.filter(ImageFilter.GaussianBlur(scale * rng.uniform(0, 0.7)))))
        grain = rng.uniform(5, 14) * clumps(small.size, rng.uniform(1.6, 3), rng.getrandbits(32))
        scan = Image.fromarray((soft + grain).round().clip(0, 255).astype(np.uint8))
        return _saved(scan, "JPEG", quality=88) if rng.random() < 0.5 else _saved(scan, "TIFF")
    if kind == "blurred":
        small = shrunk(large.filter(ImageFilter.GaussianBlur(scale * rng.uniform(0.45, 1.2))))
        return _saved(small, rng.choice(["PNG", "JPEG"]), quality=90)
    if kind == "resized twice":
        zoom = rng.uniform(0.7, 1.5)
        between = large.resize((round(small.width * zoom), round(small.height * zoom)), Resampling.LANCZOS)
        between = _opened(_saved(between, "JPEG", quality=rng.randint(60, 90)))
        return _saved(between.resize(small.size, Resampling.BILINEAR), "JPEG", quality=rng.randint(70, 92))
    return _saved(small, "PNG")


def clumps(size, zoom, seed=0):
    """Grey noise that was enlarged, as a scanner enlarges a film's grain: (height, width, 1), with an RMS of 1."""
    fine = np.random.default_rng(seed).standard_normal((round(size[1] / zoom), round(size[0] / zoom)), np.float32)
    coarse = np.asarray(Image.fromarray(fine).resize(size, Resampling.BICUBIC))
    return coarse[..., None] / coarse.std()


def _photograph(path, scale):
    whole = _opened(path.read_bytes())
    width, height = (
        min(most * scale, side // scale * scale) for most, side in zip((WIDTH, HEIGHT), whole.size, strict=True)
    )
    left, top = (whole.width - width) // 2, (whole.height - height) // 2
    return whole.crop((left, top, left + width, top + height))


def _cartoon(path, render, scale, rng):
    ground = rng.choice(["#fff", f"hsl({rng.randrange(360)} 60% 80%)"])
    style = f"display:block;width:100vw;height:100vh;object-fit:contain;background:{ground}"
    return _opened(render(f'<img style="{style}" src="{_address(path, "svg+xml")}">', scale))


def _page(rng, photograph):
    def words(count):
        return " ".join(rng.choice([rng.choice(keyword.kwlist), f"{rng.randrange(9999):,}"]) for _ in range(count))

    def table():
        cells = (f'<td style="border:1px solid {rule}">{words(1)}' for _ in range(99))
        rows = "".join("<tr>" + "".join(next(cells) for _ in range(4)) for _ in range(3))
        return f'<table style="border-collapse:collapse;font:inherit;color:inherit">{rows}</table>'

    paper, ink, rule = rng.choice(
        [("#fff", "#222", "#ddd"), ("#f6f8fa", "#0969da", "#d0d7de"), ("#1e1e1e", "#ddd", "#444")]
    )
    blocks = [
        table(),
        f'<div style="border:1px solid {rule};border-radius:6px;padding:4px;margin:3px">{words(6)}</div>',
        f"<button>{words(1)}</button> <input size=6 value='{words(2)}'> <input type=checkbox checked>",
        f"<div><b>{words(2)}</b> <u>{words(2)}</u> {words(5)}</div><hr>",
        f"<progress value={rng.random()}></progress>",
    ]
    rng.shuffle(blocks)
    if photograph:
        style = f"display:block;width:{rng.randint(90, 150)}px;height:{rng.randint(50, 80)}px;object-fit:cover"
        blocks[:0] = [f"<div>{words(3)}</div>", f'<img style="{style}" src="{_address(photograph, "jpeg")}">']
    font = f"{rng.randint(11, 14)}px/17px 'DejaVu {rng.choice(['Sans', 'Serif', 'Sans Mono'])}'"
    style = f"height:100vh;overflow:hidden;padding:0 4px;background:{paper};color:{ink};font:{font}"
    return f'<div style="{style}">{"".join(blocks)}</div>'


def _address(path, kind):
    return f"data:image/{kind};base64,{base64.b64encode(path.read_bytes()).decode()}"


def _saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def _opened(file):
    return Image.open(io.BytesIO(file)).convert("RGB")
