"""Samples, and decoders that share no code with the readers under test."""

import io
import struct
import subprocess
import zlib
from itertools import cycle

import numpy as np
import pyvips
from PIL import Image, ImageCms, ImageSequence

from hdanet.auto.chooser import Chooser
from hdanet.models.catalogue import Catalogue
from hdanet.settings import EngineSettings
from tests.programs import program

FORMATS = ["png", "jpeg", "webp", "avif", "tiff", "gif"]
CHOOSER = Chooser()
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


class Repeater:
    """An engine that repeats pixels, in uneven strips: whatever differs in its results is the pipeline's doing."""

    def __init__(self):
        self.calls = []
        self.running = 0
        self.catalogue, self.chooser = Catalogue(EngineSettings()), CHOOSER

    def enlarge(self, pixels, model, scale, tally, strength, wanted):
        self.calls.append((pixels, model))
        self.running += 1
        try:
            top, heights = 0, cycle((5, 1, 37) if pixels.shape[2] == 1 else (64, 3))
            while len(strip := pixels[top : top + next(heights)]):
                tally.check()
                tally.done_pixels += strip[..., 0].size
                yield repeated(strip, scale)
                top += len(strip)
        finally:
            self.running -= 1


def repeated(pixels, scale=2):
    return np.asarray(pixels).repeat(scale, 0).repeat(scale, 1)


def noise(height, width, channels, dtype=np.uint8, seed=0):
    return np.random.default_rng(seed).integers(1, np.iinfo(dtype).max, (height, width, channels), dtype, True)


def scene(width=48, height=32):
    """Smooth enough to survive any codec, and like none of its own mirror images."""
    y, x = np.mgrid[:height, :width] / np.reshape([height, width], (2, 1, 1))
    return Image.fromarray((np.dstack([40 + 180 * x, 60 + 150 * y, 200 - 160 * x * y])).astype(np.uint8))


def encode(image, kind, **options):
    if not isinstance(image, Image.Image):
        image = Image.fromarray(image[..., 0] if image.shape[2:] == (1,) else image)
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def animation(kind, frames, **options):
    return encode(frames[0], kind, save_all=True, append_images=frames[1:], **options)


def to_vips(pixels):
    kinds = {(1, False): "b-w", (1, True): "srgb", (2, False): "grey16", (2, True): "rgb16"}
    return pyvips.Image.new_from_array(pixels, interpretation=kinds[pixels.itemsize, pixels.shape[2] > 2]).copy()


def opened(data):
    return Image.open(io.BytesIO(data))


def pixels_of(data, **options):
    return np.atleast_3d(pyvips.Image.new_from_buffer(data, "", fail_on="error", **options).numpy())


def frames_of(data):
    return [(np.asarray(f.convert("RGBA")), f.info.get("duration")) for f in ImageSequence.Iterator(opened(data))]


def in_srgb(data):
    """What a colour-managed viewer shows."""
    image = pyvips.Image.new_from_buffer(data, "")
    managed = "icc-profile-data" in image.get_fields()
    return (image.icc_transform("srgb", depth=8) if managed else image.colourspace("srgb")).numpy()[..., :3]


def distance(a, b):
    assert np.shape(a) == np.shape(b)
    return np.abs(np.asarray(a, float) - np.asarray(b, float)).mean()


def chunk(kind, content):
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


def with_chunks(png, *chunks, late=False):
    at = len(png) - 12 if late else 33
    return png[:at] + b"".join(chunks) + png[at:]


def with_segment(jpeg, marker, content):
    return jpeg[:2] + bytes([0xFF, marker]) + struct.pack(">H", len(content) + 2) + content + jpeg[2:]


def magick(*arguments, data=None):
    return subprocess.run(
        [program("convert"), *map(str, arguments)], input=data, capture_output=True, check=True
    ).stdout
