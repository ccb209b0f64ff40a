"""Other people's models, from HDANET_MODELS_DIR."""

from functools import partial

import numpy as np
import torch

from benchmarks.measure import heading, megapixels, race, row
from hdanet.library import shared_engine
from hdanet.tally import Tally
from tests.models.samples import spandrel

SIZE = 480, 400


def custom(inputs):
    """Each spandrel model in HDANET_MODELS_DIR, beside spandrel on the whole picture. HDANET_TILE=96 forces tiles."""
    columns = ("Overlap", "Tiles", "Mean difference", "Share over 1 level", "Largest", "MP/s", "Untiled MP/s")
    heading("Other models, 480×400", "Model", *columns)
    engine, pixels = shared_engine(), np.array(inputs.photograph(SIZE))
    for spec in (spec for spec in engine.catalogue.all() if spec.finish == "none" and spec.scales):
        model, results = spandrel.ModelLoader().load_from_file(engine.catalogue.file(spec.id)).eval(), {}
        contenders = {
            "ours": partial(_tiled, engine, spec, pixels, results),
            "whole": partial(_whole, model, pixels, results),
        }
        speeds = [megapixels(SIZE) / seconds for seconds in race(contenders).values()]
        gap = np.abs(results["tiled"].astype(int) - results["whole"])
        row(spec.id, spec.overlap, results["tiles"], f"{gap.mean():.4f}", f"{(gap > 1).mean():.3%}", gap.max(), *speeds)


def _tiled(engine, spec, pixels, results):
    results["tiled"] = np.concatenate(list(engine.enlarge(pixels, spec.id, *spec.scales, tally := Tally())))
    results["tiles"] = tally.tiles


def _whole(model, pixels, results):
    large = model((torch.from_numpy(pixels)[None].permute(0, 3, 1, 2) / 255).contiguous())
    results["whole"] = (large[0] * 255).round().byte().permute(1, 2, 0).numpy()
