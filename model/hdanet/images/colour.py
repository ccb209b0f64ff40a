"""Keeps colours as they were: by carrying their description along or, where that cannot be, by going to sRGB."""

import io
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms

from hdanet.images import icc, vips
from hdanet.images.metadata import exif
from hdanet.images.picture import Frame
from hdanet.samples import peak, row_slices, with_bits
from hdanet.types import Pixels

_SIGNATURES = {1: b"GRAY", 3: b"RGB ", 4: b"CMYK"}
_MAX_PROFILE_BYTES = 255 * 65519  # What a JPEG can hold.


def to_grey_or_rgb(frame: Frame) -> Frame:
    """The network knows nothing else. A profile that is broken, or is for other pixels, is ignored, as by viewers."""
    description = frame.description
    if description.space == "lab":
        return _as_srgb(frame, _lab_to_srgb(frame.colour))
    profile = description.profile if _describes(description.profile, frame.colour) else None
    if description.space == "cmyk":
        return _as_srgb(frame, _cmyk_to_srgb(frame.colour, profile))
    if not (profile or description.png_colour) and frame.colour.shape[2] == 3 and exif.is_adobe_rgb(description.exif):
        profile = icc.adobe_rgb()
    return replace(frame, description=replace(description, profile=profile))


def describe_by_profile(frame: Frame, *, png: bool) -> Frame:
    """Only PNG has a place for gamma and primaries, and few of its readers know code points."""
    description, grey = frame.description, frame.colour.shape[2] == 1
    profile, chunks = description.profile, description.png_colour
    if b"cICP" in chunks:
        profile = profile or icc.from_code_points(chunks[b"cICP"][0], chunks[b"cICP"][1], grey=grey)
    elif not png:
        profile = profile or icc.from_png_chunks(chunks, grey=grey)
    return replace(frame, description=replace(description, profile=profile))


def to_srgb(frame: Frame) -> Frame:
    """Grey stays grey."""
    profile = frame.description.profile
    if profile is None:
        return frame
    if frame.colour.shape[2] == 3:
        if frame.colour.itemsize == 2:
            return _as_srgb(frame, _deep_transform(frame.colour, "rgb16", profile))
        return _as_srgb(frame, _transform(frame.colour, "RGB", _open(profile)))
    levels = _transform(np.arange(256, dtype=np.uint8).reshape(1, -1, 1), "L", _open(profile))[0, :, 1]
    if frame.colour.itemsize == 2:
        levels = np.rint(np.interp(np.arange(65536) / 257, np.arange(256), levels) * 257).astype(np.uint16)
    return _as_srgb(frame, levels[frame.colour])


def srgb_levels(linear: NDArray[Any]) -> NDArray[Any]:
    """Light -> sRGB's levels, both from 0 to 1."""
    linear = linear.clip(0, 1)
    return np.asarray(np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear))


def _as_srgb(frame: Frame, colour: Pixels) -> Frame:
    return Frame(colour, frame.alpha, replace(frame.description, space="rgb", profile=None, png_colour={}))


def _open(profile: bytes) -> ImageCms.ImageCmsProfile:
    return ImageCms.ImageCmsProfile(io.BytesIO(profile))


def _describes(profile: bytes | None, colour: Pixels) -> bool:
    if not profile or profile[16:20] != _SIGNATURES[colour.shape[2]] or len(profile) > _MAX_PROFILE_BYTES:
        return False
    try:
        opened = _open(profile).profile
    except OSError:
        return False
    return int.from_bytes(profile[:4]) <= len(profile) and (opened.is_matrix_shaper or b"A2B0" in profile)


def _transform(colour: Pixels, mode: str, profile: ImageCms.ImageCmsProfile) -> Pixels:
    """8-bit pixels to sRGB, with the intent that editors use by default."""
    try:
        transform = ImageCms.buildTransform(
            profile,
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
            ImageCms.Intent.RELATIVE_COLORIMETRIC,
            ImageCms.Flags.BLACKPOINTCOMPENSATION,
        )
    except ImageCms.PyCMSError:  # The profile opens, but its tables are broken.
        return _ink_to_light(colour) if mode == "CMYK" else np.broadcast_to(colour, (*colour.shape[:2], 3))
    result = np.empty((*colour.shape[:2], 3), np.uint8)
    for rows in row_slices(colour):
        band = colour[rows]
        result[rows] = np.asarray(transform.apply(Image.frombytes(mode, (band.shape[1], len(band)), band.tobytes())))
    return result


def _cmyk_to_srgb(ink: Pixels, profile: bytes | None) -> Pixels:
    if profile is None:
        return _ink_to_light(ink)
    if ink.itemsize == 1:
        return _transform(ink, "CMYK", _open(profile))
    return _deep_transform(ink, "cmyk", profile)


def _deep_transform(colour: Pixels, interpretation: str, profile: bytes) -> Pixels:
    """16-bit pixels to sRGB, which Pillow cannot do."""
    image = vips.images().new_from_array(np.ascontiguousarray(colour), interpretation=interpretation).copy()
    vips.attach(image, "icc-profile-data", profile)
    return vips.to_array(image.icc_transform("srgb", embedded=True, depth=16, black_point_compensation=True))


def _ink_to_light(ink: Pixels) -> Pixels:
    """What browsers show for CMYK that has no profile."""
    white = peak(ink)
    light = np.empty((*ink.shape[:2], 3), ink.dtype)
    for rows in row_slices(ink):
        paper = white - ink[rows].astype(np.uint32)
        light[rows] = (paper[..., :3] * paper[..., 3:] + white // 2) // white
    return light


def _lab_to_srgb(lab: Pixels) -> Pixels:
    """CIE Lab under D50, as TIFF has it."""
    to_linear = np.array([[3.1339, -1.6169, -0.4906], [-0.9788, 1.9161, 0.0335], [0.0719, -0.2290, 1.4052]])
    to_linear *= (0.9642, 1.0, 0.8249)
    to_linear /= to_linear.sum(1, keepdims=True)  # Neutral stays exactly neutral.
    white = peak(lab)
    rgb = np.empty(lab.shape, np.uint16)
    for rows in row_slices(lab):
        lightness = (lab[rows, :, :1] / white * 100 + 16) / 116
        chroma = lab[rows, :, 1:] / (white + 1) * 256 - 128
        root = lightness + chroma @ np.array([[1 / 500, 0, 0], [0, 0, -1 / 200]])
        linear = np.where(root > 6 / 29, root**3, (root - 4 / 29) * 108 / 841) @ to_linear.T
        rgb[rows] = np.rint(srgb_levels(linear) * 65535)
    return with_bits(rgb, lab.itemsize * 8)
