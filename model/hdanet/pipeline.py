"""One job, top to bottom. Any number of threads may run these at once."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image

from hdanet.images import in_memory
from hdanet.images.alpha import flatten_hidden_colour, replace_hidden_colour
from hdanet.images.colour import to_grey_or_rgb
from hdanet.images.enlarging import Enlarger
from hdanet.images.fitting import fit_to_format
from hdanet.images.metadata.selecting import select_metadata
from hdanet.images.orientation import turn_upright
from hdanet.images.picture import Frame, LargeFrame, Picture
from hdanet.images.planning import Plan
from hdanet.images.readers import read
from hdanet.images.writers import WRITERS
from hdanet.models import Choice
from hdanet.tally import Tally

if TYPE_CHECKING:
    from hdanet.engine import Engine

SAMPLED_FRAMES = 6  # of an animation or a TIFF, for `auto`


def upscale_file(source: Path, target: Path, plan: Plan, engine: "Engine", tally: Tally) -> Choice:
    """Frames are decoded and enlarged as the writer asks for them. On an error, `target` may be left half written."""
    start, accounted = time.perf_counter(), tally.decode_seconds + tally.inference_seconds
    tally.check()
    with tally.decoding():
        picture = read(data := source.read_bytes())
        plan = plan.confirmed(picture.header)
        tally.choice = plan.choice
        if not tally.choice and plan.header.frames > 1:
            tally.choice = _choose(_some_frames(read(data), plan, tally), engine, tally)
    with closing(Enlarger(engine, plan, tally)) as enlarger, target.open("wb") as file:
        WRITERS[plan.format](file, _steps(picture.frames, plan, engine, enlarger, tally), plan)
    tally.encode_seconds += time.perf_counter() - start - (tally.decode_seconds + tally.inference_seconds - accounted)
    assert tally.choice
    return tally.choice


def upscale_image(image: Image.Image, plan: Plan, engine: "Engine") -> Image.Image:
    """The image's current frame, enlarged: L, LA, RGB, RGBA, I;16, I or F, with its profile and metadata in `info`."""
    tally = Tally(choice=plan.choice)
    with closing(Enlarger(engine, plan, tally)) as enlarger:
        frames = _steps(map(in_memory.frame_of, [image]), plan, engine, enlarger, tally)
        large = in_memory.image_of(next(frames), image)
    large.info["hdanet"] = tally.choice
    return large


def _steps(
    frames: Iterator[Frame], plan: Plan, engine: "Engine", enlarger: Enlarger, tally: Tally
) -> Iterator[LargeFrame]:
    for _ in range(plan.header.frames):
        tally.check()
        with tally.decoding():
            frame = _as_shown(next(frames), plan)
            tally.choice = tally.choice or _choose([frame], engine, tally)
            frame = fit_to_format(frame, plan)
            frame = _hide(frame, plan)
            frame = select_metadata(frame, plan)
        yield replace(enlarger.enlarge(frame, tally.choice), check=tally.check)


def _as_shown(frame: Frame, plan: Plan) -> Frame:
    """What `auto` looks at. The output's format has no part in it."""
    if plan.alpha == "data":
        frame = replace(frame, description=replace(frame.description, alpha_is_data=True))
    return to_grey_or_rgb(turn_upright(frame))


def _hide(frame: Frame, plan: Plan) -> Frame:
    if plan.model == "pixel":
        return flatten_hidden_colour(frame)
    return replace_hidden_colour(frame, wrap=plan.edges == "wrap")


def _choose(frames: Iterable[Frame], engine: "Engine", tally: Tally) -> Choice:
    start = time.perf_counter()
    choice = engine.chooser.choose(
        (frame.colour, None if frame.description.alpha_is_data else frame.alpha) for frame in frames
    )
    tally.auto_seconds += time.perf_counter() - start
    return choice


def _some_frames(picture: Picture, plan: Plan, tally: Tally) -> Iterator[Frame]:
    """From all over, since the first may be a title or the start of a fade."""
    wanted = {int((index + 0.5) * picture.header.frames / SAMPLED_FRAMES) for index in range(SAMPLED_FRAMES)}
    for index, frame in zip(range(max(wanted) + 1), picture.frames, strict=False):
        tally.check()
        if index in wanted:
            yield _as_shown(frame, plan)
