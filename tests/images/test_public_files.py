"""Every file of ../shared/formats, through the real network, against ImageMagick's reading of it."""

import os

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from tests.images.support import distance, frames_of, magick, opened, pixels_of, repeated

COUNTS = {"apng": 3, "avif": 4, "bmp": 6, "gif": 5, "heic": 5, "jpeg": 17, "orientation": 16, "png": 7}
COUNTS |= {"pngsuite": 93, "tiff": 9, "webp": 6}


def as_seen(pixels):
    """Premultiplied RGBA from 0 to 255."""
    pixels = np.atleast_3d(pixels) / np.float32(np.iinfo(pixels.dtype).max)
    has_alpha = pixels.shape[2] % 2 == 0
    alpha = pixels[..., -1:] if has_alpha else np.ones_like(pixels[..., :1])
    colour = np.broadcast_to(pixels[..., : pixels.shape[2] - has_alpha], (*pixels.shape[:2], 3))
    return np.dstack([colour * alpha, alpha]) * 255


def reference(path, header):
    if header.format == "heic":
        return [np.array(pillow_heif.open_heif(path))]
    if path.name == "dispose_previous.png":  # The APNG suite's answer. Pillow ends on red.
        return [np.full((64, 128, 3), rgb, np.uint8) for rgb in ((0, 255, 0), (255, 0, 0), (0, 255, 0))]
    if header.format == "avif" or (header.frames > 1 and header.format in ("png", "webp")):
        with Image.open(path) as image:
            skipped, turned = int(image.info.get("default_image", 0)), image.getexif().get(274, 1) > 1
        return [pixels_of(path.read_bytes())] if turned else [f for f, _ in frames_of(path.read_bytes())[skipped:]]
    if header.format == "png":  # ImageMagick would apply gAMA, which we carry along instead.
        return [pixels_of(path.read_bytes())]
    steps = ["-coalesce"] if header.format == "gif" else ["-auto-orient", "-colorspace", "sRGB"]
    raw = np.frombuffer(magick(path, *steps, "-depth", 8, "rgba:-"), np.uint8)
    sizes = header.unlike_pages or (header.size,) * header.frames
    pages = np.split(raw, np.cumsum([4 * w * h for w, h in sizes]))
    return [page.reshape(h, w, 4) for page, (w, h) in zip(pages, sizes, strict=False)]


def result_frames(result, job):
    return [f for f, _ in frames_of(result)] if job.header.frames > 1 else [pixels_of(result)]


def files(shared, folder):
    paths = sorted((shared / "formats" / folder).iterdir())
    assert len(paths) == COUNTS[folder]
    return paths


@pytest.mark.parametrize("folder", COUNTS)
def test_each_file_is_read_as_another_decoder_reads_it(shared, folder, planned, enlarged):
    for path in files(shared, folder):
        job = planned(path.read_bytes(), output_format="tiff")
        result = enlarged(path.read_bytes(), "tiff")
        for page, expected in enumerate(reference(path, job.header)):
            # Pillow blends APNG's soft edges wrongly, ImageMagick's Lab has another white, and AVIF's decoders
            # interpolate chroma differently.
            limit = 2.5 if path.name in ("ball.png", "lab.tif") or job.header.format == "avif" else 0.6
            assert distance(as_seen(pixels_of(result, page=page)), repeated(as_seen(expected))) < limit, path.name


@pytest.mark.parametrize("folder", COUNTS)
def test_each_result_shrinks_back_to_its_input(shared, folder, planned, enlarged, engine):
    for path in files(shared, folder):
        job = planned(path.read_bytes())
        # To keep CI short, there the largest files have their pixels repeated.
        hurry = os.environ.get("CI") and job.header.pixels > 100_000
        result = enlarged(path.read_bytes(), engine=None if hurry else engine)
        for large, small in zip(result_frames(result, job), reference(path, job.header), strict=True):
            height, width = small.shape[:2]
            assert large.shape[:2] == (2 * height, 2 * width), path.name
            shrunk = as_seen(large).reshape(height, 2, width, 2, 4).mean((1, 3))
            # `restore` takes noise away. The smallest are hard-edged test patterns, in which every pixel is an edge.
            assert distance(shrunk, as_seen(small)) < (7 if height > 64 else 13), path.name
            assert distance(shrunk.mean((0, 1)), as_seen(small).mean((0, 1))) < (2 if height > 9 else 6), path.name
        if job.format in ("png", "tiff") and job.header.format in ("png", "tiff") and path.name != "lab.tif":
            before, after = pixels_of(path.read_bytes()), pixels_of(result)
            assert after.dtype == before.dtype, path.name
            assert after.shape[2] == before.shape[2] or path.name in ("cmyk.tif",), path.name
        if job.header.format != "heic" and job.format != "png":
            original = opened(path.read_bytes())
            assert opened(result).info.get("icc_profile") == original.info.get("icc_profile"), path.name
