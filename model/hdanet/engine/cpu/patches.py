"""Run a layer over a tile in patches that fit the processor's cache, a patch to a thread.

The result is that of the whole tile, since each patch is given the pixels around it. Threads that take patches from a
queue, unlike OpenMP's, do not stall when a codec borrows one of the cores.
"""

import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hdanet.threads import use_one_core

HEIGHT, WIDTH = 64, 128  # multiples of every window


class Patch(NamedTuple):
    item: int
    top: int
    bottom: int
    left: int
    right: int

    def of(self, x: Tensor, margin: int = 0, scale: int = 1) -> Tensor:
        """This patch of a (B, C, H, W) tensor, with as much of the margin as the tile has."""
        rows = slice(max(0, self.top - margin) * scale, (self.bottom + margin) * scale)
        columns = slice(max(0, self.left - margin) * scale, (self.right + margin) * scale)
        return x[self.item : self.item + 1, :, rows, columns]

    def without(self, x: Tensor, margin: int, scale: int = 1) -> Tensor:
        """Drop the margin from what was made from `of(..., margin)`."""
        top, left = min(self.top, margin), min(self.left, margin)
        return Patch(0, top, top + self.bottom - self.top, left, left + self.right - self.left).of(x, 0, scale)


class PatchPool:
    """The threads and the memory that serve one batch at a time."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._threads = ThreadPoolExecutor(size, "hdanet-patch", use_one_core)
        self._spare: list[NDArray[np.uint8]] = []

    def each_patch(self, x: Tensor, work: Callable[[Patch], object]) -> None:
        batch, _, height, width = x.shape
        tall, wide = HEIGHT, WIDTH
        while batch * -(-height // tall) * -(-width // wide) < 2 * self._size and wide > 32:  # work for every thread
            tall, wide = (tall, wide // 2) if wide > tall else (tall // 2, wide)
        patches = [
            Patch(item, top, min(top + tall, height), left, min(left + wide, width))
            for item in range(batch)
            for top in range(0, height, tall)
            for left in range(0, width, wide)
        ]
        queue = iter(patches)

        def take() -> None:
            with torch.inference_mode():
                for patch in queue:
                    work(patch)

        for share in wait([self._threads.submit(take) for _ in patches[: self._size]]).done:
            share.result()

    def features(self, like: Tensor, channels: int | None = None) -> Tensor:
        """An empty channels-last tensor. Its memory is used again once it is dropped: fresh pages cost 10% of a run."""
        batch, own_channels, height, width = like.shape
        size = batch * height * width * (channels or own_channels) * like.itemsize
        raw = self._spare.pop() if self._spare else None
        if raw is None or len(raw) < size + 64:
            raw = np.empty(max(size, like.nbytes) + 64, np.uint8)  # NumPy asks for huge pages, and torch does not
        lent = raw[-raw.ctypes.data % 64 :][:size]
        weakref.finalize(lent, self._spare.append, raw)
        return torch.from_numpy(lent).view(like.dtype).view(batch, height, width, -1).permute(0, 3, 1, 2)

    def rest(self) -> None:
        self._spare.clear()

    def close(self) -> None:
        self._threads.shutdown()


POOL: ContextVar[PatchPool] = ContextVar("pool")
"""The pool of the batch that this thread is running."""
