"""One job, top to bottom. Any number of threads may run these at once."""

import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image

from hdanet.errors import DamagedImage
from hdanet.images import in_memory
from hdanet.images.alpha import replace_hidden_colour
from hdanet.images.colour import describe_by_profile, to_grey_or_rgb
from hdanet.images.enlarging import Enlarger
from hdanet.images.fitting import fit_to_format
from hdanet.images.metadata import select_metadata
from hdanet.images.orientation import turn_upright
from hdanet.images.picture import Frame
from hdanet.images.planning import Plan, check_pixels, choose_model
from hdanet.images.readers import read
from hdanet.images.writers import WRITERS
from hdanet.options import Options
from hdanet.settings import Limits
from hdanet.tally import Tally

if TYPE_CHECKING:
    from hdanet.engine import Engine


def upscale_file(source: Path, target: Path, plan: Plan, engine: "Engine", tally: Tally) -> None:
    """Frames are decoded and enlarged as the writer asks for them. On an error, `target` may be left half written."""
    start, accounted = time.perf_counter(), tally.decode_seconds + tally.inference_seconds
    tally.expected_pixels = plan.header.pixels * (2 if plan.header.alpha else 1)
    with closing(Enlarger(engine, plan.model, plan.scale, tally)) as enlarger, target.open("wb") as file:
        small = _decode(source, plan, tally)
        large = map(enlarger.enlarge, small)
        WRITERS[plan.format](file, large, plan)
    tally.encode_seconds += time.perf_counter() - start - (tally.decode_seconds + tally.inference_seconds - accounted)


def upscale_image(image: Image.Image, options: Options, engine: "Engine") -> Image.Image:
    """The image's current frame, enlarged: L, LA, RGB, RGBA, I;16, I or F, with its profile and metadata in `info`."""
    header = in_memory.header_of(image)
    check_pixels(header, options.scale, Limits.load())
    frame = in_memory.frame_of(image)
    frame = turn_upright(frame)
    frame = to_grey_or_rgb(frame)
    frame = describe_by_profile(frame, png=False)
    frame = replace_hidden_colour(frame)
    frame = select_metadata(frame, options.metadata, options.scale, None)
    with closing(Enlarger(engine, choose_model(header, options), options.scale, Tally())) as enlarger:
        return in_memory.image_of(enlarger.enlarge(frame), image)


def _decode(source: Path, plan: Plan, tally: Tally) -> Iterator[Frame]:
    tally.check()
    start = time.perf_counter()
    picture = read(source.read_bytes())
    if picture.header != plan.header:
        raise DamagedImage("The file changed after its header was read.")
    for frame in picture.frames:
        frame = turn_upright(frame)
        frame = to_grey_or_rgb(frame)
        frame = fit_to_format(frame, plan)
        frame = replace_hidden_colour(frame)
        frame = select_metadata(frame, plan.options.metadata, plan.scale, plan.format)
        if plan.header.alpha and frame.alpha is None:
            tally.expected_pixels -= frame.colour[..., 0].size
        tally.decode_seconds += time.perf_counter() - start
        yield frame
        tally.check()
        start = time.perf_counter()
