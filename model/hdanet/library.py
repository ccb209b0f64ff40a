"""Enlarging in this process."""

import os
import threading
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image

from hdanet import images, pipeline
from hdanet.files import new_file, options_for
from hdanet.images import in_memory
from hdanet.models import Choice
from hdanet.models.catalogue import Catalogue
from hdanet.options import Options
from hdanet.settings import EngineSettings, Limits
from hdanet.tally import Tally

if TYPE_CHECKING:
    from hdanet.engine import Engine


def upscale(
    image: Image.Image,
    scale: float | None = None,
    *,
    width: int | None = None,
    height: int | None = None,
    dpi: float | None = None,
    model: str = "auto",
    strength: float | None = None,
    edges: str = "plain",
    alpha: str = "coverage",
    metadata: str = "safe",
) -> Image.Image:
    """A new, upright image with the alpha and colour profile of the old: ×4, unless a scale or a size is given.

    Its `info["hdanet"]` is the `Choice` of model. Threads may call this at once: their tiles are batched together.
    """
    if not isinstance(image, Image.Image):
        raise TypeError(f"upscale takes a PIL image, not {type(image).__name__}; upscale_file takes a path")
    size = {"scale": scale, "width": width, "height": height, "dpi": dpi}
    how = {"model": model, "strength": strength, "edges": edges, "alpha": alpha, "metadata": metadata}
    options = Options.parse(size | how)
    spec = shared_catalogue().find(options.model)
    plan = images.plan_in_memory(in_memory.header_of(image), options, Limits.load(), spec)
    return pipeline.upscale_image(image, plan, shared_engine())


def upscale_file(
    source: str | os.PathLike[str],
    target: str | os.PathLike[str],
    scale: float | None = None,
    *,
    overwrite: bool = False,
    **options: str | float,
) -> Choice:
    """File to file, as the service does it: unlike a PIL image, this keeps every frame and 16-bit colour.

    The target's suffix chooses the format. `options` are those of `upscale`, and output_quality.
    Gives the model that ran, and why.
    """
    source, target = Path(source), Path(target)
    parsed = options_for(source, target, Options.parse({"scale": scale, **options}))
    plan = images.plan(images.probe(source), parsed, Limits.load(), shared_catalogue().find(parsed.model))
    with new_file(target, overwrite=overwrite) as unfinished:
        return pipeline.upscale_file(source, unfinished, plan, shared_engine(), Tally())


@cache
def shared_catalogue() -> Catalogue:
    """The models of `shared_engine`, which can be listed and planned for without starting it."""
    return Catalogue(EngineSettings.load())


def shared_engine() -> "Engine":
    """The process's one engine, set up by the `HDANET_*` variables when it is first needed."""
    with _starting:
        return _engine(os.getpid())


_starting = threading.Lock()


@cache
def _engine(process: int) -> "Engine":  # a forked child has none of its parent's threads, and needs its own
    from hdanet.engine import Engine

    return Engine(catalogue=shared_catalogue())
