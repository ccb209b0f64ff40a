"""Scores a folder: of originals, which are shrunk here, or of real pairs."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image

from hdanet import images, pipeline
from hdanet.errors import InputError, printable
from hdanet.folders import list_pictures, read_rgb, unusable
from hdanet.images import in_memory
from hdanet.models import Choice
from hdanet.options import Options
from hdanet.scoring.protocol import WINDOW, Score, bicubic, compare, degrade, lanczos
from hdanet.settings import Limits
from hdanet.types import SCALES, Pixels

if TYPE_CHECKING:
    from hdanet.engine import Engine

Distance = Callable[[Sequence[Pixels], Pixels], list[float]]


@dataclass(frozen=True)
class Row:
    name: str
    hdanet: Score
    bicubic: Score
    lanczos: Score
    choice: Choice | None = None
    """None for a mean."""


@dataclass(frozen=True)
class Evaluation:
    scale: int
    pictures: list[Row]
    skipped: dict[str, str]
    """The folder's entries that are not pictures, with the reason."""

    @property
    def mean(self) -> Row:
        columns = zip(*((row.hdanet, row.bicubic, row.lanczos) for row in self.pictures), strict=True)
        ours, cubic, windowed = map(Score.mean, columns)
        return Row(f"mean of {len(self.pictures)}", ours, cubic, windowed)


class Pair(NamedTuple):
    name: str
    small: Pixels
    original: Pixels


def evaluate(
    folder: Path,
    engine: "Engine",
    model: str,
    scale: int,
    *,
    strength: float | None = None,
    jpeg: int | None = None,
    recursive: bool = False,
    dists: Distance | None = None,
    on_row: Callable[[Row], None] = lambda row: None,
) -> Evaluation:
    """Score every picture in a folder of originals. `jpeg` is a quality at which to compress the inputs.

    Raises `InputError` if any picture cannot be scored, since a mean over the rest would pass for the folder's.
    """
    paths, skipped = _pictures(folder, recursive, smallest=math.ceil((WINDOW + 2 * scale) / scale) * scale)

    def pairs() -> Iterator[Pair]:
        for path in paths:
            original = _read(path)
            original = original[: original.shape[0] // scale * scale, : original.shape[1] // scale * scale]
            yield Pair(str(path.relative_to(folder)), degrade(original, scale, jpeg), original)

    options = Options.parse({"scale": scale, "model": model, "strength": strength})
    return Evaluation(scale, _rows(pairs(), engine, options, dists, on_row), skipped)


def evaluate_pairs(
    inputs: Path,
    originals: Path,
    engine: "Engine",
    model: str,
    scale: int | None = None,
    *,
    strength: float | None = None,
    recursive: bool = False,
    dists: Distance | None = None,
    on_row: Callable[[Row], None] = lambda row: None,
) -> Evaluation:
    """Score real inputs against the originals of the same names, suffixes aside. The scale is that of their sizes."""
    small, skipped = _pictures(inputs, recursive, smallest=1)
    large, more = _pictures(originals, recursive, smallest=WINDOW + 2 * max(SCALES))
    matches = _matched(_by_name(small, inputs), _by_name(large, originals))
    sizes = [(images.probe(a).size, images.probe(b).size) for a, b in matches]
    scale = scale or round(sizes[0][1].width / sizes[0][0].width)
    faults = {
        path: f"It is {a.width}×{a.height} and its original {b.width}×{b.height}: all pairs need one scale, 2, 3 or 4."
        for (path, _), (a, b) in zip(matches, sizes, strict=True)
        if scale not in SCALES or (a.width * scale, a.height * scale) != b
    }
    if faults:
        raise _unscorable(faults)
    pairs = (Pair(str(a.relative_to(inputs)), _read(a), _read(b)) for a, b in matches)
    options = Options.parse({"scale": scale, "model": model, "strength": strength})
    return Evaluation(scale, _rows(pairs, engine, options, dists, on_row), skipped | more)


def _rows(
    pairs: Iterable[Pair], engine: "Engine", options: Options, dists: Distance | None, on_row: Callable[[Row], None]
) -> list[Row]:
    rows, scale, spec = [], int(options.scale), engine.catalogue.find(options.model)
    for name, small, original in pairs:
        image = Image.fromarray(small)
        plan = images.plan_in_memory(in_memory.header_of(image), options, Limits.load(), spec)
        large = pipeline.upscale_image(image, plan, engine)
        results = np.asarray(large), bicubic(small, scale), lanczos(small, scale)
        distances = dists(results, original) if dists else [None] * len(results)
        ours, cubic, windowed = (
            compare(result, original, scale)._replace(dists=distance)
            for result, distance in zip(results, distances, strict=True)
        )
        rows.append(Row(name, ours, cubic, windowed, large.info["hdanet"]))
        on_row(rows[-1])
    return rows


def _pictures(folder: Path, recursive: bool, smallest: int) -> tuple[list[Path], dict[str, str]]:
    listing, limits = list_pictures(folder, recursive=recursive), Limits.load()
    skipped = {str(path.relative_to(folder)): reason for path, reason in listing.skipped.items()}
    if not listing.pictures:
        entries = "".join(f"; {printable(name)} is {reason}" for name, reason in list(skipped.items())[:3])
        raise InputError(f"{printable(folder)} holds no pictures{entries}")
    if faults := {path: fault for path in listing.pictures if (fault := unusable(path, smallest, limits))}:
        raise _unscorable(faults)
    return listing.pictures, skipped


def _by_name(paths: list[Path], folder: Path) -> dict[Path, Path]:
    named: dict[Path, Path] = {}
    for path in paths:
        if (first := named.setdefault(path.relative_to(folder).with_suffix(""), path)) != path:
            raise _unscorable({path: f"Only its suffix tells it from {printable(first.name)}."})
    return named


def _matched(small: dict[Path, Path], large: dict[Path, Path]) -> list[tuple[Path, Path]]:
    if alone := sorted(small.keys() ^ large.keys()):
        raise _unscorable({(small | large)[name]: "The other folder has no picture of this name." for name in alone})
    return [(path, large[name]) for name, path in small.items()]


def _read(path: Path) -> Pixels:
    try:
        return np.asarray(read_rgb(path))
    except InputError as error:
        raise _unscorable({path: str(error)}) from None


def _unscorable(faults: dict[Path, str]) -> InputError:
    named = " ".join(f"{printable(path)}: {fault}" for path, fault in list(faults.items())[:10])
    more = f" And {len(faults) - 10} more." if len(faults) > 10 else ""
    return InputError(f"No mean is given unless every picture can be scored. {named}{more}")
