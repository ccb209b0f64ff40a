"""One job, top to bottom."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageOps, ImageSequence

from hdanet.errors import DamagedImage
from hdanet.images import Plan
from hdanet.options import Options
from hdanet.tally import Tally

if TYPE_CHECKING:
    from hdanet.engine import Engine


def upscale_file(source: Path, target: Path, plan: Plan, engine: "Engine", tally: Tally) -> None:
    try:
        with Image.open(source) as image:
            frames = [ImageOps.exif_transpose(f).convert("RGB") for f in ImageSequence.Iterator(image)]
    except OSError:
        raise DamagedImage("The file is damaged or truncated.") from None
    tally.expected_pixels = plan.header.width * plan.header.height * plan.header.frames
    first, *rest = (
        Image.fromarray(np.concatenate(list(engine.enlarge(np.array(f), plan.model, plan.scale, tally))))
        for f in frames[: plan.header.frames]
    )
    first.save(target, plan.format, save_all=bool(rest), append_images=rest)


def upscale_image(image: Image.Image, options: Options, engine: "Engine") -> Image.Image:
    return Image.fromarray(np.concatenate(list(engine.enlarge(np.array(image.convert("RGB")), "clean", options.scale))))
