"""What the engine's shortcuts, int16 and the early exit, cost beside the exact network."""

from contextlib import closing

import numpy as np
from PIL import Image

from benchmarks.measure import heading, row
from hdanet import scoring
from hdanet.engine import Engine
from hdanet.library import shared_engine
from hdanet.settings import EngineSettings
from hdanet.tally import Tally
from hdanet.types import SCALES
from tests.known_pictures import known_pictures

SETS = ("Set5", "Set14", "B100", "Urban100")
KINDS = {
    "photo": ("JPEG",),
    "restore": ("noisy", "blurred"),
    "grain": ("coarse grain",),
    "graphics": ("screenshot", "screenshot with a photograph"),
}


def quality(inputs):
    """PSNR with default settings, less that with `HDANET_PRECISION=fp32`."""
    sets = inputs.photos[0].parents[1]
    heading("Quality: dB gained, and the share skipped", "Model", "Pictures", *(f"×{scale}" for scale in SCALES))
    with closing(Engine(EngineSettings(precision="fp32"))) as exact:
        for label in SETS:
            row("`clean`", label, *(_cost(exact, "clean", scale, _shrunk(sets / label, scale)) for scale in SCALES))
        known = {scale: known_pictures(inputs.originals, 25, scale, inputs.seed) for scale in SCALES}
        for model, kinds in KINDS.items():
            for kind in kinds:
                pairs = {scale: [(np.asarray(p.image), p.original) for p in known[scale][kind]] for scale in SCALES}
                row(f"`{model}`", kind, *(_cost(exact, model, scale, pairs[scale]) for scale in SCALES))


def _shrunk(folder, scale):
    for path in sorted(folder.iterdir()):
        with Image.open(path) as image:
            large = np.asarray(image.convert("RGB"))[: image.height // scale * scale, : image.width // scale * scale]
        yield scoring.degrade(large, scale), large


def _cost(exact, model, scale, pairs):
    tally, gains = Tally(), []
    for small, large in pairs:
        results = shared_engine().enlarge(small, model, scale, tally), exact.enlarge(small, model, scale)
        fast, whole = (scoring.compare(np.concatenate(list(strips)), large, scale).psnr for strips in results)
        gains.append(fast - whole)
    return f"{np.mean(gains):+.3f} ({tally.skipped_pixels / tally.done_pixels:.0%})"
