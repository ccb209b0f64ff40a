"""The codecs on their own. `python -m benchmarks.encoders INPUT FORMAT QUALITY` measures one job in a fresh process."""

import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pyjpegxl
from PIL import Image

from benchmarks.inputs import FULL_HD, THUMBNAIL, TWELVE_MEGAPIXELS, VGA
from benchmarks.measure import PeakMemory, heading, name, race, row
from hdanet import images, pipeline
from hdanet.images.readers import read
from hdanet.models.catalogue import Catalogue
from hdanet.options import Options
from hdanet.settings import EngineSettings, Limits
from hdanet.tally import Tally
from tests.images.support import animation, encode, magick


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
    moving, frame = inputs.folder / "animation.png", inputs.photograph(VGA)
    frame.save(moving, save_all=True, append_images=[frame.rotate(angle) for angle in range(1, 6)])
    streamed = [(inputs.file(TWELVE_MEGAPIXELS), output, "") for output in ("jpeg", "png", "tiff")]
    added = [
        (inputs.file(size), *output)
        for output in (("jxl", ""), ("jxl", "100"), ("tga", ""))
        for size in (THUMBNAIL, FULL_HD)
    ]
    whole = [(inputs.file(FULL_HD), *output) for output in (("gif", ""), ("webp", ""), ("webp", "100"), ("avif", ""))]
    for case in (*streamed, *whole, *added, *((moving, output, "") for output in ("gif", "webp", "avif"))):
        subprocess.run([sys.executable, "-m", __name__, *case], check=True)


def readers(inputs):
    """The time to decode each format, beside PNG's, and how it grows with a TIFF's pages."""

    def decode(data):
        return sum(1 for _ in read(data).frames)

    heading("Decoding", "Format", "128×128, ms", "To PNG", "4000×3000, ms", "To PNG")
    times = {}
    for size in (THUMBNAIL, TWELVE_MEGAPIXELS):
        picture = inputs.photograph(size)
        files = {kind: encode(picture, kind, compress_level=1) for kind in ("png", "tga", "jpeg2000")}
        files["dds"] = encode(picture, "dds", pixel_format="DXT1")
        files["psd"] = magick("tga:-", "-compress", "rle", "psd:-", data=files["tga"])
        files["jxl"] = pyjpegxl.encode_from_numpy(np.array(picture), speed=pyjpegxl.EncoderSpeed.Falcon)
        files["ico (at most 256×256)"] = encode(picture, "ico", bitmap_format="bmp")
        for kind, seconds in race({kind: partial(decode, data) for kind, data in files.items()}, 1).items():
            times.setdefault(kind, []).append(seconds)
    for kind, pair in times.items():
        row(
            kind,
            *(
                cell
                for t, png in zip(pair, times["png"], strict=True)
                for cell in (f"{t * 1e3:.1f}", f"{t / png:.2f}×")
            ),
        )
    heading("A TIFF's pages, 64×64", "Pages", "Decoding, s", "For each page, to 100's")
    page = inputs.photograph((64, 64))
    files = {count: animation("tiff", [page] * count) for count in (100, 300, 1000)}
    seconds = race({count: partial(decode, data) for count, data in files.items()}, 1)
    for count, taken in seconds.items():
        row(count, taken, f"{taken / count / (seconds[100] / 100):.2f}×")


if __name__ == "__main__":
    source, options = (
        Path(sys.argv[1]),
        Options.parse({"model": "photo", "output_format": sys.argv[2], "output_quality": sys.argv[3]}),
    )
    plan, engine, began = images.plan(images.probe(source), options, Limits()), Bicubic(), sum(os.times()[:4])
    with PeakMemory(os.getpid(), later_children=plan.header.frames > 1 and plan.format == "avif") as memory:
        pipeline.upscale_file(source, source.with_name("result"), plan, engine, Tally())
    header, rise = plan.header, memory.peak - memory.start
    label = name((header.width, header.height)) + f", {header.frames} frames" * (header.frames > 1)
    output, seconds = (
        plan.format + " lossless" * (plan.quality == 100 and plan.format in ("webp", "jxl")),
        sum(os.times()[:4]) - began - engine.seconds,
    )
    row(
        label,
        output,
        seconds,
        round(rise),
        rise * 1e6 / plan.width / plan.height,
        f"{plan.memory_bytes / max(1, rise) / 1e6:.1f}×",
    )
