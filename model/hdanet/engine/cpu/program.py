"""The whole of HDANet as one kernel, from an image to finished levels.

The work is cut into phases, each of which ends where a cell needs its neighbours' features. Every thread runs `run`,
and takes the next cell of the current phase. Tasks are taken in order, so a thread only ever waits for one that
another is already running.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hdanet.checkpoints import Checkpoint, Config, Tensors
from hdanet.engine.corrections import BLOCK
from hdanet.engine.cpu import attention, finishing, layers, winograd
from hdanet.engine.cpu.attention import Attentions, attend
from hdanet.engine.cpu.cells import CHANNELS, GONE, HIDDEN, SIDE, fill_halo, neighbours
from hdanet.engine.cpu.finishing import Levels, Subpixels, assemble, by_colour, fade, finish
from hdanet.engine.cpu.layers import Head, Skips, add, shallow, skip
from hdanet.engine.cpu.simd import LANES, Floats, aligned, kernel, routine
from hdanet.engine.cpu.turns import increase, wait_for
from hdanet.engine.cpu.winograd import Convolutions, convolve
from hdanet.smoothness import CELL
from hdanet.types import Pixels

CONFIG = Config()
PER_GROUP = len(CONFIG.windows)
BLOCKS = CONFIG.groups * PER_GROUP
# Phase 0 is the head. Each block has two: its first convolution, and the rest. Then come these.
TAIL_PHASE, FINISH_PHASE = 2 * BLOCKS + 1, 2 * BLOCKS + 2
EXIT_PHASE = 3  # the second block's first
TAIL, EXIT = 2 * BLOCKS, 2 * BLOCKS + 1  # among the convolutions, after those of the blocks
TAKEN, OVERFLOWS = range(2)


def can_run(checkpoint: Checkpoint) -> bool:
    return checkpoint.config == CONFIG and checkpoint.scale**2 <= LANES


class Weights(NamedTuple):
    head: Head
    convolutions: Convolutions
    attentions: Attentions
    skips: Skips
    subpixels: Subpixels

    @classmethod
    def of(cls, checkpoint: Checkpoint, dtype: DTypeLike) -> "Weights":
        scale, _, tensors = checkpoint
        groups = [f"trunk.groups.{group}" for group in range(CONFIG.groups)]
        blocks = [(f"{group}.blocks.{n}.", window) for group in groups for n, window in enumerate(CONFIG.windows)]

        def layer(name: str) -> tuple[Floats, Floats]:
            return tensors[f"{name}.weight"], tensors[f"{name}.bias"]

        def within(prefix: str) -> Tensors:
            return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}

        convolutions = [layer(block + name) for block, _ in blocks for name in ("conv1", "conv2")]
        for weight, bias in (layer(name) for name in ("tail", "exit") if f"{name}.bias" in tensors):
            convolutions.append((by_colour(weight, scale), by_colour(bias, scale)))
        return cls(
            Head.of(*layer("head")),
            Convolutions.of(convolutions, dtype),
            Attentions.of([(window, within(block)) for block, window in blocks], dtype),
            Skips.of([layer(f"{owner}.fuse") for owner in (*groups, "trunk")], dtype),
            Subpixels.of(scale),
        )


class Features(NamedTuple):
    """Each is (cells, SIDE, SIDE, channels). What they hold beforehand does not matter."""

    shallow: Floats
    group: Floats
    """The early exit's input, and then each group's output."""
    block: Floats
    hidden: Floats
    """Between a block's convolutions, and then the tail's output."""
    early: Floats
    """The early exit's output."""

    @classmethod
    def of(cls, cells: int) -> "Features":
        return cls(*(aligned(cells, SIDE, SIDE, channels) for channels in (*[CHANNELS] * 3, HIDDEN, HIDDEN)))


class Scratch(NamedTuple):
    """A thread's own."""

    layers: layers.Scratch
    winograd: winograd.Scratch
    attention: attention.Scratch
    finishing: finishing.Scratch

    @classmethod
    def of(cls, dtype: DTypeLike) -> "Scratch":
        return cls(
            layers.Scratch.of(dtype), winograd.Scratch.of(dtype), attention.Scratch.of(dtype), finishing.Scratch.of()
        )


class Batch(NamedTuple):
    """What the threads share of one run."""

    images: Floats
    around: NDArray[np.int64]
    """Each cell's `Neighbours`."""
    deep_around: NDArray[np.int64]
    """The same after the early exit."""
    any_leaves: bool
    means: Floats
    levels: Levels
    phases_done: NDArray[np.int64]
    counters: NDArray[np.int64]

    @classmethod
    def of(cls, tiles: Pixels, leaving: NDArray[np.bool_], result: Pixels) -> "Batch":
        """`tiles` and `result` are (tiles, height, width, 1 or 3). `leaving` has an element for each cell."""
        count, height, width, _ = tiles.shape
        images = np.empty((count, height, width, 3), np.float32)
        np.divide(tiles, np.iinfo(tiles.dtype).max, out=images, dtype=np.float32)
        levels = (result if result.dtype == dtype else np.empty((0, 0, 0, 0), dtype) for dtype in (np.uint8, np.uint16))
        return cls(
            images,
            neighbours(np.zeros_like(leaving)),
            neighbours(leaving),
            bool(leaving.any()),
            np.empty((count, height // BLOCK, width // BLOCK, 2, 3), np.float32),
            Levels(*levels),
            np.zeros(leaving.size, np.int64),
            np.zeros(2, np.int64),
        )


@routine
def _gone(batch: Batch, cell: int) -> int:
    """How many of the cell and its neighbours have left."""
    count = 0
    for n in range(9):
        count += batch.deep_around[cell, n // 3, n % 3] == GONE
    return count


@routine
def _step(phase: int, cell: int, weights: Weights, batch: Batch, features: Features, scratch: Scratch) -> None:
    _, height, width, _ = batch.images.shape
    tile, place = divmod(cell, height // CELL * (width // CELL))
    image, top, left = batch.images[tile], place // (width // CELL) * CELL, place % (width // CELL) * CELL
    stays = batch.deep_around[cell, 1, 1] != GONE
    around = batch.around[cell] if phase < EXIT_PHASE else batch.deep_around[cell]
    x, hidden, early = features.block[cell], features.hidden[cell], features.early[cell]
    block, second = divmod(phase - 1, 2)
    group, place = divmod(block, PER_GROUP)
    group_input = features.group if group else features.shallow
    block_input = features.block if place or phase == TAIL_PHASE else group_input

    if phase == EXIT_PHASE and _gone(batch, cell):
        fill_halo(features.group, batch.around[cell])
        convolve(features.group[cell], weights.convolutions, EXIT, False, early, early, scratch.winograd)

    if phase == 0:
        shallow(image, top, left, weights.head, features.shallow[cell], scratch.layers)
    elif phase <= TAIL_PHASE and (stays or phase < EXIT_PHASE):
        source, target = (features.hidden, x) if second else (block_input, hidden)
        silu = not second and phase < TAIL_PHASE
        fill_halo(source, around)
        convolve(source[cell], weights.convolutions, phase - 1, silu, block_input[cell], target, scratch.winograd)
        if phase == EXIT_PHASE - 1 and batch.any_leaves:
            add(features.shallow[cell], x, features.group[cell])
        if second and stays:
            attend(x, weights.attentions, block, scratch.attention)
        if second and place == PER_GROUP - 1:
            skip(x, weights.skips, group, group_input[cell], features.group[cell], scratch.layers)
        if phase == TAIL_PHASE - 1:
            skip(features.group[cell], weights.skips, group + 1, features.shallow[cell], x, scratch.layers)

    large = hidden if stays else early
    if phase == TAIL_PHASE and stays and _gone(batch, cell):
        fade(early, around, large)
    if phase == (TAIL_PHASE if stays else EXIT_PHASE):
        if not assemble(image, top, left, weights.subpixels, large, batch.means[tile]):
            increase(batch.counters, OVERFLOWS)
    elif phase == FINISH_PHASE:
        finish(image, top, left, weights.subpixels, large, batch.means[tile], batch.levels, tile, scratch.finishing)


@kernel
def run(weights: Weights, batch: Batch, features: Features, scratch: Scratch) -> None:
    cells = len(batch.phases_done)
    while True:
        phase, cell = divmod(increase(batch.counters, TAKEN), cells)
        if phase > FINISH_PHASE:
            return
        wait_for(batch.around[cell], batch.phases_done, phase)
        _step(phase, cell, weights, batch, features, scratch)
        increase(batch.phases_done, cell)
