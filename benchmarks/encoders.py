"""The codecs on their own. `python -m benchmarks.encoders INPUT FORMAT QUALITY` measures one job in a fresh process."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.inputs import FULL_HD, TWELVE_MEGAPIXELS, VGA
from benchmarks.measure import PeakMemory, heading, name, row
from hdanet import images, pipeline
from hdanet.models.catalogue import Catalogue
from hdanet.options import Options
from hdanet.settings import EngineSettings, Limits
from hdanet.tally import Tally


class Bicubic:
    """Stands in for the engine. Repeated pixels would be easier to compress than a real result."""

    seconds, catalogue = 0.0, Catalogue(EngineSettings())

    def enlarge(self, pixels, model, scale, tally, strength, wanted):
        for top in range(0, len(pixels), 64):
            start, strip = time.thread_time(), Image.fromarray(pixels[top : top + 64])
            large = np.array(strip.resize((strip.width * scale, strip.height * scale), Image.Resampling.BICUBIC))
            self.seconds += time.thread_time() - start
            yield large


def encoders(inputs):
    """Each output format's CPU time and memory, beside the estimate by which a worker admits the job."""
    heading(
        "Codecs, ×4, without the network", "Input", "Output", "CPU s", "Peak MB", "Bytes a pixel", "Estimate to peak"
    )
    animation, frame = inputs.folder / "animation.png", inputs.photograph(VGA)
    frame.save(animation, save_all=True, append_images=[frame.rotate(angle) for angle in range(1, 6)])
    streamed = [(inputs.file(TWELVE_MEGAPIXELS), output, "") for output in ("jpeg", "png", "tiff")]
    whole = [(inputs.file(FULL_HD), *output) for output in (("gif", ""), ("webp", ""), ("webp", "100"), ("avif", ""))]
    for case in (*streamed, *whole, *((animation, output, "") for output in ("gif", "webp", "avif"))):
        subprocess.run([sys.executable, "-m", __name__, *case], check=True)


if __name__ == "__main__":
    source, options = (
        Path(sys.argv[1]),
        Options.parse({"model": "photo", "output_format": sys.argv[2], "output_quality": sys.argv[3]}),
    )
    plan, engine, began = images.plan(images.probe(source), options, Limits()), Bicubic(), time.process_time()
    with PeakMemory(os.getpid()) as memory:
        pipeline.upscale_file(source, source.with_name("result"), plan, engine, Tally())
    header, rise = plan.header, memory.peak - memory.start
    label = name((header.width, header.height)) + f", {header.frames} frames" * (header.frames > 1)
    output, seconds = (
        plan.format + " lossless" * (plan.quality == 100 and plan.format == "webp"),
        time.process_time() - began - engine.seconds,
    )
    row(
        label,
        output,
        seconds,
        round(rise),
        rise * 1e6 / plan.width / plan.height,
        f"{plan.memory_bytes / rise / 1e6:.1f}×",
    )
