"""The pairs that `graphics` learns from: one interface, drawn by Chromium for a plain screen and for a sharper one."""

import io
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from random import Random
from typing import NamedTuple

import numpy as np
from PIL import Image
from PIL.Image import Resampling

from hdanet.errors import ConfigurationError
from hdanet.training import degradations
from hdanet.training.degradations import Floats
from hdanet.training.interfaces import SIDE, interface

# Without hinting, a letter has the same shape and place at every density.
FLAGS = ["--font-render-hinting=none", "--enable-font-subpixel-positioning", "--disable-lcd-text"]
LCD_FILTER = np.array([8, 77, 86, 77, 8], np.float32) / 256  # FreeType's default

Render = Callable[[str, int], bytes]
"""The body of a page, and a pixel density -> its screenshot as PNG."""


class Screen(NamedTuple):
    """Two PNG files, which take a tenth of the memory of their pixels."""

    small: bytes
    large: bytes


@contextmanager
def browser(width: int, height: int, flags: list[str] = FLAGS) -> Iterator[Render]:
    """Chromium, off the network, with a window of this size."""
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        raise ConfigurationError("Drawing interfaces needs the graphics extra: pip install -e '.[graphics]'") from None
    if not (program := shutil.which("chromium")):
        raise ConfigurationError("Drawing interfaces needs Chromium, as `chromium` on PATH")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program, args=flags)
        tabs = {}

        def render(body: str, density: int) -> bytes:
            if density not in tabs:
                tabs[density] = chromium.new_page(
                    viewport={"width": width, "height": height}, device_scale_factor=density, offline=True
                )
            tabs[density].set_content(f'<body style="margin:0">{body}')
            return tabs[density].screenshot()

        yield render


def draw_screens(count: int, scale: int, rng: Random, photograph: Callable[[], Image.Image]) -> list[Screen]:
    with browser(SIDE, SIDE) as render:
        pages = (interface(rng, photograph) for _ in range(count))
        return [Screen(render(page, 1), render(page, scale)) for page in pages]


def screen_pairs(screen: Screen, count: int, side: int, rng: Random) -> Iterator[tuple[Image.Image, Image.Image]]:
    """Inputs of `side` pixels, and their targets."""
    plain, sharp = (Image.open(io.BytesIO(file)).convert("RGB") for file in screen)
    for _ in range(count):
        for _ in range(8):  # blank paper teaches little
            small, large = degradations.cut_pair(plain, sharp, side + 8, rng)
            if np.asarray(small).std((0, 1)).max() > 3:
                break
        yield degradations.cut_pair(as_captured(small, large, rng), large, side, rng)


def as_captured(small: Image.Image, large: Image.Image, rng: Random) -> Image.Image:
    """Screenshots also come from other renderers, from LCD screens, shrunk, and compressed."""
    kind, image = rng.random(), np.asarray(small, np.float32)
    if kind < 0.22:
        kernel = rng.choice([Resampling.BOX, Resampling.BOX, Resampling.BICUBIC, Resampling.LANCZOS])
        image = np.asarray(large.resize(small.size, kernel), np.float32)
    elif kind < 0.34:
        image = _with_lcd_fringes(large, small.size)
    return degradations.to_image(degradations.compress(image, rng, lowest=50) if rng.random() < 0.2 else image)


def _with_lcd_fringes(large: Image.Image, size: tuple[int, int]) -> Floats:
    """Each colour is sampled a third of a pixel from the next."""
    thirds = np.asarray(large.resize((3 * size[0], size[1]), Resampling.BOX), np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(thirds, ((0, 0), (2, 2), (0, 0)), "edge"), 5, 1)
    return np.dstack([windows[:, channel::3, channel] @ LCD_FILTER for channel in range(3)])
