"""Scores by the literature's protocol.

The original is cropped to a multiple of the scale and shrunk as MATLAB's `imresize` does it. The result is compared
with it on BT.601 luma, with `scale` pixels shaved from each side, and the pictures' scores are averaged.
"""

import io
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hdanet.errors import InputError
from hdanet.folders import list_pictures, printable
from hdanet.images.alpha import flatten_on_white
from hdanet.images.colour import to_grey_or_rgb
from hdanet.images.orientation import turn_upright
from hdanet.images.readers import probe, read
from hdanet.images.samples import with_bits, with_colours
from hdanet.settings import Limits
from hdanet.types import Model, Pixels

if TYPE_CHECKING:
    from hdanet.engine import Engine

WINDOW = 11  # of SSIM's Gaussian, whose sigma is 1.5
BAND = 128  # rows compared at a time: whole float64 planes of a large photograph would take gigabytes
Floats = NDArray[np.float64]


class Score(NamedTuple):
    psnr: float
    """In dB; infinite for an exact result."""
    ssim: float

    @classmethod
    def mean(cls, scores: Iterable[Self]) -> Self:
        return cls(*np.mean(list(scores), 0).tolist())


@dataclass(frozen=True)
class Row:
    name: str
    hdanet: Score
    bicubic: Score


@dataclass(frozen=True)
class Evaluation:
    pictures: list[Row]
    skipped: dict[str, str]
    """The folder's entries that are not pictures, with the reason."""

    @property
    def mean(self) -> Row:
        rows = self.pictures
        return Row("mean", Score.mean(row.hdanet for row in rows), Score.mean(row.bicubic for row in rows))


def evaluate(
    folder: Path,
    engine: "Engine",
    model: Model,
    scale: int,
    *,
    jpeg: int | None = None,
    recursive: bool = False,
    on_row: Callable[[Row], None] = lambda row: None,
) -> Evaluation:
    """Score every picture in a folder of originals. `jpeg` is a quality at which to compress the inputs.

    Raises `InputError` if any picture cannot be scored, since a mean over the rest would pass for the folder's.
    """
    listing = list_pictures(folder, recursive=recursive)
    skipped = {str(path.relative_to(folder)): reason for path, reason in listing.skipped.items()}
    if not listing.pictures:
        entries = "".join(f"; {printable(name)} is {reason}" for name, reason in list(skipped.items())[:3])
        raise InputError(f"{printable(folder)} holds no pictures{entries}")
    smallest, limits = math.ceil((WINDOW + 2 * scale) / scale) * scale, Limits.load()
    if faults := {path: fault for path in listing.pictures if (fault := unusable(path, smallest, limits))}:
        raise _unscorable(faults)

    rows = []
    for path in listing.pictures:
        try:
            original = np.asarray(read_rgb(path))
        except InputError as error:
            raise _unscorable({path: str(error)}) from None
        original = original[: original.shape[0] // scale * scale, : original.shape[1] // scale * scale]
        small = degrade(original, scale, jpeg)
        ours = compare(np.concatenate(list(engine.enlarge(small, model, scale))), original, scale)
        rows.append(Row(str(path.relative_to(folder)), ours, compare(bicubic(small, scale), original, scale)))
        on_row(rows[-1])
    return Evaluation(rows, skipped)


def unusable(path: Path, smallest: int, limits: Limits) -> str | None:
    """Why a picture whose sides must be at least `smallest` will not do, as far as its header tells."""
    most_megapixels = limits.max_output_megapixels  # an original is the size of a result
    try:
        header = probe(path)
    except InputError as error:
        return str(error)
    except OSError as error:
        return f"The file cannot be read: {error.strerror}."
    if min(header.width, header.height) < smallest:
        return f"It is {header.width}×{header.height}, and each side must be at least {smallest}."
    if header.width * header.height > most_megapixels * 1e6:
        return f"It is {header.width}×{header.height}, and HDANET_MAX_OUTPUT_MEGAPIXELS is {most_megapixels:g}."
    return None


def read_rgb(path: Path) -> Image.Image:
    """The first frame as upright 8-bit RGB, with any transparency flattened on white."""
    frame = next(read(path.read_bytes()).frames)
    frame = flatten_on_white(to_grey_or_rgb(turn_upright(frame)))
    return Image.fromarray(with_colours(with_bits(frame.colour, 8), 3))


def degrade(original: Pixels, scale: int, jpeg: int | None = None) -> Pixels:
    """The input for an 8-bit RGB original whose sides `scale` divides: bit for bit MATLAB's bicubic `imresize`."""
    reach, image = 2 * scale, original
    weights = cubic((np.arange(5 * scale) - reach + 0.5) / scale - 0.5) / scale
    for _ in range(2):
        padded = np.pad(image, ((reach, reach), (0, 0), (0, 0)), "symmetric")
        rows = sum(weight * padded[i : i + len(image) : scale] for i, weight in enumerate(weights))
        image = np.floor(rows + 0.5).clip(0, 255).astype(np.uint8).swapaxes(0, 1)
    if jpeg is None:
        return np.ascontiguousarray(image)
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=jpeg)
    with Image.open(file) as compressed:
        return np.array(compressed)


def cubic(x: Floats) -> Floats:
    """MATLAB's bicubic kernel."""
    x = np.abs(x)
    near, far = 1.5 * x**3 - 2.5 * x**2 + 1, -0.5 * x**3 + 2.5 * x**2 - 4 * x + 2
    return np.where(x <= 1, near, np.where(x < 2, far, 0))


def bicubic(small: Pixels, scale: int) -> Pixels:
    """The baseline. Pillow's kernel is MATLAB's."""
    size = small.shape[1] * scale, small.shape[0] * scale
    return np.asarray(Image.fromarray(small).resize(size, Image.Resampling.BICUBIC))


def compare(result: Pixels, original: Pixels, scale: int) -> Score:
    """Two 8-bit RGB pictures of one size."""
    a, b = (image[scale:-scale, scale:-scale] for image in (result, original))
    height, width = a.shape[:2]
    squared = similar = 0.0
    for top in range(0, height, BAND):
        x, y = (image[top : top + BAND + WINDOW - 1] @ [65.481, 128.553, 24.966] / 255 + 16 for image in (a, b))
        squared += float(np.square(x - y)[:BAND].sum())
        similar += float(_ssim_map(x, y).sum()) if len(x) >= WINDOW else 0
    psnr = 10 * math.log10(255**2 * height * width / squared) if squared else math.inf
    return Score(psnr, similar / ((height - WINDOW + 1) * (width - WINDOW + 1)))


def _ssim_map(x: Floats, y: Floats) -> Floats:
    bell = np.exp(-((np.arange(WINDOW) - WINDOW // 2) ** 2) / (2 * 1.5**2))
    maps = np.stack([x, y, x * x + y * y, x * y])
    for _ in range(2):
        windows = np.lib.stride_tricks.sliding_window_view(maps, WINDOW, axis=1)
        maps = np.einsum("mhwk,k->mhw", windows, bell / bell.sum()).swapaxes(1, 2).copy()
    mean_x, mean_y, power, product = maps
    c1, c2, means = (0.01 * 255) ** 2, (0.03 * 255) ** 2, mean_x**2 + mean_y**2
    ssim: Floats = (2 * mean_x * mean_y + c1) * (2 * (product - mean_x * mean_y) + c2)
    ssim /= (means + c1) * (power - means + c2)
    return ssim


def _unscorable(faults: dict[Path, str]) -> InputError:
    named = " ".join(f"{printable(path)}: {fault}" for path, fault in faults.items())
    return InputError(f"No mean is given unless every picture can be scored. {named}")
