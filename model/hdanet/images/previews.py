"""Upright PNG copies of an input or a result, for browsers that cannot show the file itself, or not as we read it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

from hdanet.images.colour import to_grey_or_rgb
from hdanet.images.fitting import fit_to_format
from hdanet.images.formats import SHOWN_FORMATS
from hdanet.images.metadata.selecting import select_metadata
from hdanet.images.orientation import turn_upright
from hdanet.images.picture import Frame, LargeFrame, Size
from hdanet.images.planning import Plan
from hdanet.images.readers import read
from hdanet.images.writers import png
from hdanet.samples import band_height, stack


def preview_result(result: Path, file: BinaryIO, plan: Plan, check: Callable[[], None]) -> Iterator[Size]:
    """Adds a PNG to the file for each page, or one for a whole animation, and gives each one's size in turn."""
    if plan.previewed_pixels:
        yield from _write(result, file, plan, check)


def preview_input(source: Path, file: BinaryIO, plan: Plan, check: Callable[[], None]) -> Iterator[Size]:
    """Likewise, and in pages if the result has pages."""
    header = plan.header
    if header.format == "jpeg":  # Every browser turns these upright. They differ on other formats.
        return
    shown = header.format in SHOWN_FORMATS and (header.frames == 1 or plan.animated)
    if not shown or next(read(source.read_bytes()).frames).description.orientation != 1:
        yield from _write(source, file, plan, check)


def _write(source: Path, file: BinaryIO, job: Plan, check: Callable[[], None]) -> Iterator[Size]:
    picture = read(source.read_bytes())
    together = picture.header.frames if job.animated else 1
    header = replace(picture.header, frames=together, deep=False)
    plan = Plan(header=header, scale=1, model="pixel", format="png", metadata="none")
    opaque = job.header.alpha_is_data or job.alpha == "data"

    def banded(frame: Frame) -> LargeFrame:
        check()
        frame = select_metadata(fit_to_format(to_grey_or_rgb(turn_upright(frame)), plan), plan)
        planes = [frame.colour] if opaque or frame.alpha is None else [frame.colour, frame.alpha]
        step = band_height(frame.size.width)
        bands = (stack(*(plane[top : top + step] for plane in planes)) for top in range(0, frame.size.height, step))
        return LargeFrame(*frame.size, frame.colour.shape[2], len(planes) > 1, 8, bands, frame.description)

    frames = map(banded, picture.frames)
    for first in frames:
        png.write(file, chain([first], islice(frames, together - 1)), plan)
        yield Size(first.width, first.height)
