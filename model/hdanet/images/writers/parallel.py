"""Encodes a frame's bands on several cores, while the engine makes the next."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice

from hdanet.images.memory import ENCODING_THREADS
from hdanet.machine import usable_cores


def in_parallel[Band, Coded](code: Callable[[Band], Coded], bands: Iterable[Band]) -> Iterator[Coded]:
    """As `map`. Unlike `Executor.map`, it reads only a few bands ahead."""
    bands = iter(bands)
    if len(first := list(islice(bands, 2))) < 2:
        yield from map(code, first)
        return
    threads = min(usable_cores(), ENCODING_THREADS)
    coding: deque[Future[Coded]] = deque()
    with ThreadPoolExecutor(threads, "hdanet-encoder") as pool:
        for band in chain((first.pop(0) for _ in range(2)), bands):
            coding.append(pool.submit(code, band))
            while coding and (len(coding) > 2 * threads or coding[0].done()):
                yield coding.popleft().result()
        while coding:
            yield coding.popleft().result()
