"""Finds a regular texture that lies over a whole picture: ribbed paper, a weave, a printing screen or scan lines.

The estimator takes it for sharp detail, or for noise.
"""

import numpy as np
from numpy.typing import NDArray

from hdanet.auto.sampling import SIDE, Squares

FEWEST_SQUARES = 9  # fewer lie so close together that one fence can fill them all
FAINTEST = 2  # the amplitude, in levels
STEADY = 0.75  # the lower quartile of the squares' amplitudes, over the upper one
PROMINENT = 10  # times the amplitude of a typical frequency

_WINDOW = np.outer(*[np.hanning(SIDE) / np.hanning(SIDE).sum()] * 2).astype(np.float32)
_DOWN, _ACROSS = np.meshgrid(np.abs(np.fft.fftfreq(SIDE)), np.fft.rfftfreq(SIDE), indexing="ij")
_FINE = np.hypot(_DOWN, _ACROSS) > 1 / 5.5  # longer waves come to no harm, and soft scenes are full of them
_ALTERNATING = (np.maximum(_DOWN, _ACROSS) > 0.45)[_FINE]


def is_ribbed(squares: Squares) -> bool:
    """Whether one grey wave is about equally strong in most squares. A scene's stripes differ from place to place."""
    if len(squares) < FEWEST_SQUARES:
        return False
    green, quarter = squares[..., 1], len(squares) // 4
    amplitudes = np.sort(_amplitudes(green), 0)
    low, high = amplitudes[quarter], amplitudes[-1 - quarter]
    steady = low * ((low > max(FAINTEST, PROMINENT * np.median(low))) & (low > STEADY * high) & ~_ALTERNATING)
    # Where pixels alternate more strongly still, it is ordered dithering, which `restore` removes.
    if steady[wave := steady.argmax()] <= low[_ALTERNATING].max():
        return False
    # A coloured wave is the picture's own pattern, and the gentler models would fade it.
    return all(np.median(_amplitudes(squares[..., other] - green)[:, wave]) < low[wave] / 2 for other in (0, 2))


def _amplitudes(planes: NDArray[np.float32]) -> NDArray[np.float32]:
    """(squares, fine frequencies), in levels."""
    spectra = np.fft.rfft2((planes - planes.mean((1, 2), keepdims=True)) * _WINDOW)
    return np.asarray(2 * np.abs(spectra[:, _FINE]), np.float32)
