"""How the kernels hold a tile: cell by cell, each with a halo of one pixel for its neighbours' features.

So every kernel works on one small array of a fixed shape, and a cell that has left the network is simply passed over.
"""

import numpy as np
from numpy.typing import NDArray

from hdanet.engine.cpu.simd import LANES, Floats, full, load, routine, store
from hdanet.smoothness import CELL

SIDE = CELL + 2
CHANNELS, HIDDEN = 64, 48
ABSENT, GONE = -1, -2  # past the edge of the tile, and having taken the early exit

type Neighbours = NDArray[np.int64]
"""(3, 3): the numbers of a cell and of those around it, or `ABSENT` or `GONE`."""


def neighbours(gone: NDArray[np.bool_]) -> NDArray[np.int64]:
    """(tiles, rows, columns) -> the `Neighbours` of each cell, in that order."""
    numbers = np.full((len(gone), gone.shape[1] + 2, gone.shape[2] + 2), ABSENT)
    numbers[:, 1:-1, 1:-1] = np.where(gone, GONE, np.arange(gone.size).reshape(gone.shape))
    return np.lib.stride_tricks.sliding_window_view(numbers, (3, 3), (1, 2)).copy().reshape(-1, 3, 3)


@routine
def pixel(y: int, x: int) -> int:
    """Where a pixel of the cell lies among its `SIDE` × `SIDE`."""
    return (y + 1) * SIDE + x + 1


@routine
def fill_halo(features: Floats, around: Neighbours) -> None:
    """features: (cells, SIDE, SIDE, channels).

    Past the tile's edge it gets zeros. A neighbour that is gone was smooth, so the cell's own edge stands in for it.
    """
    channels = features.shape[3]
    for y in range(-1, CELL + 1):
        for x in range(-1, CELL + 1, CELL + 1 if 0 <= y < CELL else 1):
            other = around[y // CELL + 1, x // CELL + 1]
            source = (other * SIDE * SIDE + pixel(y % CELL, x % CELL)) * channels
            if other == GONE:
                source = (
                    around[1, 1] * SIDE * SIDE + pixel(min(max(y, 0), CELL - 1), min(max(x, 0), CELL - 1))
                ) * channels
            target = (around[1, 1] * SIDE * SIDE + pixel(y, x)) * channels
            for c in range(0, channels, LANES):
                store(features, target + c, full(0.0) if other == ABSENT else load(features, source + c))
