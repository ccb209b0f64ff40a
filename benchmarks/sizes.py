"""Scales that the networks have no weights for: what they cost, and how good they are."""

import math
from functools import partial
from statistics import fmean

import numpy as np
from PIL import Image

import hdanet
from benchmarks.inputs import THUMBNAIL, VGA
from benchmarks.measure import heading, name, race, row
from hdanet import scoring


def sizes(inputs):
    """The time of a free scale, file to file, beside that of the native scale which it is made from."""
    heading("Free scales", "Input", "Scale", "Seconds", "Native scale", "To that")
    for size, pairs in ((THUMBNAIL, [(1.5, 2), (3.7, 4), (7.3, 8)]), (VGA, [(1.5, 2), (2.5, 3), (3.7, 4)])):
        job = partial(hdanet.upscale_file, inputs.file(size), inputs.folder / "result.jpg", overwrite=True)
        for pair in pairs:
            free, native = race({scale: partial(job, scale) for scale in pair}, 9).values()
            row(name(size), f"×{pair[0]}", free, f"×{pair[1]}", f"{free / native:.2f}×")


def scales(inputs):
    """Luma PSNR on Urban100 with default options, beside Lanczos's. The inputs are shrunk with Pillow's bicubic."""
    heading("Other scales, Urban100", "Scale", "Lanczos", "HDANet")
    for scale in (1.5, 2.5, 6, 8):
        scores, step = [], int(2 * scale)
        for path in inputs.photos:
            with Image.open(path) as photo:
                large = photo.convert("RGB").crop((0, 0, photo.width // step * step, photo.height // step * step))
            small = large.resize([round(side / scale) for side in large.size], Image.Resampling.BICUBIC)
            results = small.resize(large.size, Image.Resampling.LANCZOS), hdanet.upscale(small, scale)
            scores.append([scoring.compare(np.asarray(r), np.asarray(large), math.ceil(scale)).psnr for r in results])
        row(f"×{scale}", *(f"{fmean(column):.2f}" for column in zip(*scores, strict=True)))
