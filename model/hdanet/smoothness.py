"""Which cells of a tile are smooth enough to leave the network early. The input alone decides."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdanet.samples import peak
from hdanet.types import Pixels

CELL = 32  # the side of a cell: no attention window crosses its border
FADE = 8  # beside a cell that left, the early result gives way to the whole network's over this many pixels


def roughness(tile: Pixels) -> NDArray[np.float32]:
    """For each cell, in 8-bit levels: the RMS of the pixels less their 3×3 mean, in its roughest square of `FADE`.

    So one star or thin line keeps a cell in the network. The squares around it count too, since the fade covers them.
    """
    height, width, channels = tile.shape
    padded: NDArray[np.signedinteger[Any]] = np.pad(tile, ((1, 1), (1, 1), (0, 0)), "edge").astype(
        np.int16 if tile.itemsize == 1 else np.int32
    )
    rows = padded[:-2] + padded[1:-1] + padded[2:]
    detail = (9 * padded[1:-1, 1:-1] - rows[:, :-2] - rows[:, 1:-1] - rows[:, 2:]).astype(np.float32)
    strips = detail.reshape(height // FADE, FADE, -1)
    energy = np.einsum("ijk,ijk->ik", strips, strips).reshape(height // FADE, width // FADE, -1).sum(2)
    across = CELL // FADE
    near = np.lib.stride_tricks.sliding_window_view(np.pad(energy, 1), (across + 2, across + 2))[::across, ::across]
    levels: NDArray[np.float32] = np.sqrt(near.max((2, 3)) / (FADE * FADE * channels)) * (255 / 9 / peak(tile))
    return levels
