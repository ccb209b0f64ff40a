"""Small operations on arrays of samples."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdanet.errors import InputError
from hdanet.types import Mask, Pixels

BAND_PIXELS = 1 << 19


def peak(pixels: Pixels) -> int:
    return int(np.iinfo(pixels.dtype).max)


def band_height(width: int) -> int:
    """Rows to handle at a time: few enough that temporary copies stay small, and whole JPEG blocks."""
    return max(8, BAND_PIXELS // width // 8 * 8)


def row_slices(pixels: Pixels) -> Iterator[slice]:
    step = band_height(pixels.shape[1])
    return (slice(top, top + step) for top in range(0, len(pixels), step))


def regroup(strips: Iterable[Pixels], rows: int) -> Iterator[Pixels]:
    """Strips of any heights -> bands of `rows` rows, and then what is left."""
    held: list[Pixels] = []
    missing = rows
    for strip in strips:
        while len(strip):
            held.append(strip[:missing])
            strip = strip[missing:]
            missing -= len(held[-1])
            if not missing:
                yield held[0] if len(held) == 1 else np.concatenate(held)
                held, missing = [], rows
    if held:
        yield np.concatenate(held)


def stack(*planes: Pixels) -> Pixels:
    """Joins channels. Copying them one by one is several times faster than NumPy's way, a pixel at a time."""
    channels = [plane[..., index] for plane in planes for index in range(plane.shape[2])]
    result = np.empty((*channels[0].shape, len(channels)), channels[0].dtype)
    for index, channel in enumerate(channels):
        result[..., index] = channel
    return result


def with_bits(pixels: Pixels, bits: int) -> Pixels:
    if pixels.itemsize * 8 == bits:
        return pixels
    if bits == 16:
        return pixels.astype(np.uint16) * np.uint16(257)
    nearest = ((np.arange(65536) + 128) // 257).astype(np.uint8)
    return np.concatenate([nearest[pixels[rows]] for rows in row_slices(pixels)])


def with_colours(pixels: Pixels, colours: int) -> Pixels:
    """Repeats grey as RGB, if that is asked for."""
    return stack(pixels, pixels, pixels) if pixels.shape[2] < colours else pixels


def is_grey(colour: Pixels) -> bool:
    """Also true of RGB whose channels are equal. A few rows settle it for most pictures."""
    return colour.shape[2] == 1 or all(
        np.array_equal(part[..., 0], part[..., 1]) and np.array_equal(part[..., 0], part[..., 2])
        for part in (colour[::16], colour)
    )


def wrapped[Array: NDArray[Any]](plane: Array, margin: int) -> Array:
    """With a margin from the opposite edges, as when a texture repeats. The result is contiguous."""
    margins = [(margin, margin)] * 2 + [(0, 0)] * (plane.ndim - 2)
    return np.pad(plane, margins, "wrap") if margin else np.ascontiguousarray(plane)  # type: ignore[return-value]


def dilated(mask: Mask, reach: int, *, wrap: bool = False) -> Mask:
    """True within `reach` pixels of any that was."""
    grown = np.pad(mask, reach, "wrap" if wrap else "constant")
    for _ in range(2):
        covered = 1
        while step := min(covered, 2 * reach + 1 - covered):
            grown, covered = grown[step:] | grown[:-step], covered + step
        grown = grown.T
    return grown


def to_full_range(samples: NDArray[Any], bits: int) -> Pixels:
    """Whole numbers of so many bits -> 8 or 16 bits, with white at the top."""
    if bits in (8, 16):
        return samples
    white, kind = (255, np.uint8) if bits < 8 else (65535, np.uint16)
    table: Pixels = np.rint(np.linspace(0, white, 1 << bits)).astype(kind)
    return table[samples.view(np.uint8) if samples.dtype == bool else samples]


def from_floats(samples: NDArray[Any], white: float = 1, *, overshoot: float = 0.05) -> Pixels:
    """To 16 bits. Raises `InputError` if much of the picture lies beyond black or white."""
    pixels, beyond = np.empty(samples.shape, np.uint16), 0
    for rows in row_slices(pixels):
        band = np.nan_to_num(samples[rows].astype(np.float32) / white)
        beyond += int(np.count_nonzero((band < -overshoot) | (band > 1 + overshoot)))
        pixels[rows] = np.rint(band.clip(0, 1) * 65535)
    if beyond > samples.size / 100:
        raise InputError(
            f"The file's floating-point samples run from {np.nanmin(samples):g} to {np.nanmax(samples):g}, "
            "and those outside 0 to 1 would be lost. Scale or tone-map it to 16 bits first."
        )
    return pixels
