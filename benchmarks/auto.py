"""`model=auto`: how well it chooses, and what choosing costs."""

from collections import Counter
from statistics import fmean, median

import numpy as np

import hdanet
from benchmarks.inputs import FULL_HD, THUMBNAIL, VGA
from benchmarks.measure import heading, name, row, timed
from hdanet import images, pipeline, scoring
from hdanet.library import shared_engine
from hdanet.options import Options
from hdanet.settings import Limits
from hdanet.tally import Tally
from hdanet.types import MODELS
from tests.known_pictures import known_pictures


def auto(inputs):
    """PSNR of `auto` beside each model and Lanczos, on 25 pictures of each kind at each of two scales."""
    for scale in (4, 2):
        heading(f"Auto, ×{scale}", "Kind", "Lanczos", *(f"`{m}`" for m in (*MODELS, "auto")), "To the best", "Chosen")
        for kind, pictures in known_pictures(inputs.originals, 25, scale, inputs.seed).items():
            scores, chosen = [], Counter()
            for picture in pictures:
                small = picture.image
                results = [hdanet.upscale(small, scale, model=model) for model in (*MODELS, "auto")]
                chosen[results[-1].info["hdanet"].model] += 1
                larges = (scoring.lanczos(np.asarray(small), scale), *map(np.asarray, results))
                scores.append([scoring.compare(large, picture.original, scale).psnr for large in larges])
            means = [fmean(column) for column in zip(*scores, strict=True)]
            counts = ", ".join(f"{count} `{model}`" for model, count in chosen.most_common())
            row(kind, *(f"{mean:.2f}" for mean in means), f"{means[-1] - max(means[1:-1]):+.2f}", counts)


def choosing(inputs):
    """The share of a job's time that `auto` takes."""
    heading("Choosing, ×4", "Input", "Job, ms", "Choosing, ms", "Share")
    animation, frame = inputs.folder / "moving.gif", inputs.photograph((200, 150))
    frame.save(animation, save_all=True, append_images=[frame.rotate(angle) for angle in range(1, 20)])
    cases = {f"{name(size)} photograph": inputs.file(size) for size in ((64, 64), THUMBNAIL, VGA)}
    cases |= {"1920×1080 document": inputs.file(FULL_HD, "png", "document"), "200×150 GIF of 20 frames": animation}
    for label, source in cases.items():
        plan, runs = images.plan(images.probe(source), Options(), Limits()), []
        while len(runs) < 3 or (sum(seconds for seconds, _ in runs) < 3 and len(runs) < 50):
            job = source, inputs.folder / "result", plan, shared_engine(), (tally := Tally())
            runs.append((timed(lambda job=job: pipeline.upscale_file(*job)), tally.auto_seconds))
        whole, part = (median(column) for column in zip(*runs, strict=True))
        row(label, round(whole * 1e3), part * 1e3, f"{part / whole:.1%}")
