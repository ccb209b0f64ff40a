"""Seeded pictures of any size: a photograph, a mostly blank document, and a cut-out."""

import random
from itertools import cycle
from pathlib import Path

from PIL import Image, ImageDraw, ImageFilter

from tests.known_pictures import photographs_in

THUMBNAIL, VGA, FULL_HD, TWELVE_MEGAPIXELS = (128, 128), (640, 480), (1920, 1080), (4000, 3000)


class Inputs:
    def __init__(self, photos: Path, camera: Path, folder: Path, seed: int, originals: list[Path]):
        self.photos, self.folder, self.seed = sorted(photos.iterdir()), folder, seed
        self._originals = originals
        self._camera = sorted(camera.glob("*/large/*"))

    @property
    def originals(self):
        """Listed on use, since most parts run without their folders."""
        return photographs_in(*self._originals)

    def random_sizes(self, count):
        rng = random.Random(self.seed)
        return [(rng.randint(100, 1100), rng.randint(100, 800)) for _ in range(count)]

    def camera_pictures(self):
        """At the sensor's own resolution, where a photograph is far smoother than after shrinking."""
        return [Image.open(path).convert("RGB") for path in self._camera]

    def photograph(self, size):
        """Photographs side by side at their own resolution: an enlarged one would be smoother than a real one."""
        canvas, photos = Image.new("RGB", size), cycle(random.Random(self.seed).sample(self.photos, len(self.photos)))
        for top in range(0, size[1], 512):
            for left in range(0, size[0], 512):
                with Image.open(next(p for p in photos if min(_size(p)) >= 512)) as photo:
                    canvas.paste(photo.convert("RGB").crop((0, 0, 512, 512)), (left, top))
        return canvas

    def document(self, size):
        """A letter: an address, one paragraph and a signature."""
        page, rng, unit = Image.new("RGB", size, "white"), random.Random(self.seed), size[1] // 54
        lines = [(5, 3), (6, 3), (7, 2), *((row, 16) for row in range(16, 22)), (28, 2), (31, 2)]
        for row, words in lines:
            text = " ".join("".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 9))) for _ in range(words))
            ImageDraw.Draw(page).text((size[0] // 8, row * unit), text, "black", font_size=unit * 0.8)
        return page

    def cutout(self, size):
        """A soft-edged subject on a third of a transparent frame."""
        mask, picture = Image.new("L", size), self.photograph(size)
        ImageDraw.Draw(mask).ellipse((size[0] * 0.22, size[1] * 0.12, size[0] * 0.78, size[1] * 0.88), 255)
        picture.putalpha(mask.filter(ImageFilter.GaussianBlur(1.5)))
        return picture

    def file(self, size, suffix="jpg", kind="photograph"):
        if not (path := self.folder / f"{kind}-{size[0]}x{size[1]}.{suffix}").exists():
            getattr(self, kind)(size).save(path, quality=90, compress_level=1)
        return path


def _size(path):
    with Image.open(path) as image:
        return image.size
