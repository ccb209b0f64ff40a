import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from hdanet.tally import Tally
from tests.engine.samples import enlarged, gap, texture


class Gate:
    """Holds an engine's batches until opened, and notes the shapes of their tiles."""

    def __init__(self, engine):
        self.batches, self.opened, forward = [], threading.Event(), engine.runner.forward

        def held(backend, network, tiles):
            self.batches.append([tile.shape[:2] for tile in tiles])
            assert self.opened.wait(60)
            return forward(backend, network, tiles)

        engine.runner.forward = held


def start(pool, engine, pixels, **options):
    """Returns once the job's first tiles are with the batcher."""
    checks = threading.Semaphore(0)
    future = pool.submit(enlarged, engine, pixels, tally=Tally(check=checks.release), **options)
    assert checks.acquire(timeout=60)  # before its first band
    assert checks.acquire(timeout=60)  # while it waits
    return future


def test_jobs_share_a_batch_and_keep_their_own_results(make_engine):
    sizes, images = [], [texture(50, 60, seed) for seed in range(6)]
    gate = Gate(engine := make_engine(on_batch=sizes.append))
    with ThreadPoolExecutor(7) as pool:
        futures = [start(pool, engine, pixels) for pixels in images]
        other_model = start(pool, engine, images[0], model="photo")
        gate.opened.set()
    assert sorted(sizes) == [1, 1, 1, 4]
    for pixels, future in zip(images, futures, strict=True):
        assert gap(future.result(), enlarged(engine, pixels)).max() <= 1
    assert gap(other_model.result(), enlarged(engine, images[0], "photo")).max() <= 1


def test_jobs_take_turns(make_engine):
    gate = Gate(engine := make_engine(tile=96, batch_megapixels=0.001))  # one feeder, a tile at a time
    with ThreadPoolExecutor(2) as pool:
        start(pool, engine, texture(96, 32 + 64 * 6))
        start(pool, engine, texture(64, 64))
        gate.opened.set()
    assert gate.batches == [[(96, 96)]] * 2 + [[(64, 64)]] + [[(96, 96)]] * 4


def test_a_thumbnail_does_not_wait_for_a_large_tile(make_engine):
    engine, release = make_engine(), threading.Event()
    forward = engine.runner.forward
    engine.runner.forward = lambda *batch: (len(batch[-1][0]) < 100 or release.wait(60)) and forward(*batch)
    with ThreadPoolExecutor(1) as pool:
        large = start(pool, engine, texture(288, 288))
        enlarged(engine, texture(64, 64))
        assert not large.done()
        release.set()


def test_a_stopped_job_withdraws_its_tiles(make_engine):
    gate = Gate(engine := make_engine(tile=96, batch_megapixels=0.001))

    def check():
        if gate.batches:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        enlarged(engine, texture(96, 32 + 64 * 15), tally=Tally(check=check))
    gate.opened.set()
    enlarged(engine, texture(64, 64))
    assert gate.batches == [[(96, 96)], [(64, 64)]]


def test_results_do_not_pile_up_behind_a_slow_encoder(make_engine):
    sizes = []
    strips = make_engine(on_batch=sizes.append, tile=96, batch_megapixels=0.001).enlarge(texture(2000, 96), "clean", 2)
    next(strips)
    time.sleep(1)
    assert sum(sizes) <= 3
    strips.close()
