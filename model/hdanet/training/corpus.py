"""The pictures of a run: which are trained on, which are held out, and which are passed over."""

import filecmp
import hashlib
import os
import threading
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from random import Random

from PIL import Image

from hdanet.errors import InputError, printable
from hdanet.folders import list_pictures, read_rgb, unusable
from hdanet.settings import Limits
from hdanet.training.crops import detailed
from hdanet.training.recipe import Recipe

MOST_HELD_OUT = 10  # pictures taken from the training folder, and at most a tenth of it
HELD_OUT_CROPS = 40


class Corpus:
    """Holds names and the held-out crops, never the folder's pixels. Any thread may call `picture`."""

    def __init__(self, folder: Path, recipe: Recipe, say: Callable[[str], None]) -> None:
        self._recipe, self._say, self._lock = recipe, say, threading.Lock()
        self._limits = Limits.load()
        self._skipped: set[Path] = set()
        self._only: Image.Image | None = None
        self.held_out: list[Path] = []
        self.held_out_crops: list[Image.Image] = []

        usable = self._usable(folder)
        if recipe.held_out:
            self._hold_out(self._usable(recipe.held_out), HELD_OUT_CROPS)
        else:
            self._hold_out(usable, max(1, min(MOST_HELD_OUT, len(usable) // 10)))
        if not self.held_out:
            raise InputError(f"None of the pictures in {printable(recipe.held_out or folder)} can be decoded")
        self.training = [path for path in usable if not self._is_held_out(path) and path not in self._skipped]
        if not self.training and recipe.held_out:
            raise InputError(f"Every picture in {printable(folder)} is also in --held-out: none is left to train on")
        if not self.training:
            self._split(self.held_out[0])

    @property
    def fingerprint(self) -> str:
        """Changes when a picture comes, goes or changes its length, but not when the folder moves."""
        files = [[(path.name, path.stat().st_size) for path in paths] for paths in (self.training, self.held_out)]
        return hashlib.sha256(ascii(files).encode()).hexdigest()

    def picture(self, turn: int) -> Image.Image:
        """Each has one turn in every pass through the folder. A damaged one gives its turn to the next."""
        if self._only:
            return self._only
        passes, place = divmod(turn, count := len(self.training))
        order = _shuffled(count, f"{self._recipe.seed} pass {passes}")
        for ahead in range(count):
            if picture := self._read(self.training[order[(place + ahead) % count]]):
                return picture
        raise InputError("None of the pictures that are left to train on can be decoded")

    def _usable(self, folder: Path) -> list[Path]:
        """In an order that depends on the names alone, so that every seed holds the same ones out."""
        listing, side = list_pictures(folder, recursive=self._recipe.recursive), self._recipe.crop
        faults = {path: fault for path in listing.pictures if (fault := unusable(path, side, self._limits))}
        for path, reason in (listing.skipped | faults).items():
            self._skip(path, reason)
        if not (usable := [path for path in listing.pictures if path not in faults]):
            hint = "; a smaller --patch takes smaller ones" if faults and self._recipe.patch > 32 else ""
            raise InputError(f"{printable(folder)} holds no readable picture of at least {side}×{side} pixels{hint}")
        return sorted(usable, key=lambda path: hashlib.sha256(os.fsencode(path.relative_to(folder))).digest())

    def _hold_out(self, candidates: list[Path], count: int) -> None:
        count = min(count, len(candidates))
        for path in candidates:
            if len(self.held_out) < count and (picture := self._read(path)):
                self.held_out.append(path)
                self.held_out_crops += self._crops(picture, HELD_OUT_CROPS // count)

    def _is_held_out(self, path: Path) -> bool:
        """Copies under other names are too. Files are read only where their lengths are equal."""
        if path in self.held_out:
            return True
        if copy := any(filecmp.cmp(path, held, shallow=False) for held in self.held_out):
            self._skip(path, "a copy of a held-out picture")
        return copy

    def _split(self, path: Path) -> None:
        """With a single picture, one end of it is held out."""
        picture, side = read_rgb(path), self._recipe.crop
        if picture.height > picture.width:
            picture = picture.transpose(Image.Transpose.TRANSPOSE)
        if picture.width < 2 * side:
            raise InputError(
                f"{printable(path)} is the only usable picture, and under {2 * side} pixels long it is too small "
                "to hold a part out: add another, or give --held-out"
            )
        cut = max(side, picture.width // 10)
        self.held_out_crops = self._crops(picture.crop((0, 0, cut, picture.height)), HELD_OUT_CROPS)
        self._only, self.training = picture.crop((cut, 0, *picture.size)), [path]
        self._say(f"{printable(path)} is the only usable picture: {cut} pixels at one end of it are held out")

    def _crops(self, picture: Image.Image, most: int) -> list[Image.Image]:
        side = self._recipe.patch * self._recipe.scale
        count = min(most, 2 * picture.width * picture.height // side**2)
        return [detailed(picture, side, Random(index)) for index in range(count)]

    def _read(self, path: Path) -> Image.Image | None:
        if path in self._skipped:
            return None
        # The folder may have changed since it was listed.
        if not (fault := unusable(path, self._recipe.crop, self._limits)):
            try:
                return read_rgb(path)
            except InputError as error:
                fault = str(error)
        self._skip(path, fault)
        return None

    def _skip(self, path: Path, reason: str) -> None:
        with self._lock:
            if path not in self._skipped:
                self._skipped.add(path)
                self._say(f"Skipped {printable(path)}: {reason}")


@lru_cache(2)
def _shuffled(count: int, seed: str) -> list[int]:
    return Random(seed).sample(range(count), count)
