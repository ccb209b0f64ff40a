"""What the worker relies on."""

import errno
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from PIL import Image

from hdanet.pipeline import upscale_file
from hdanet.tally import Tally
from tests.images.support import FORMATS, Repeater, animation, encode, noise, scene

CUT_OUT = encode(noise(700, 400, 4), "tiff")


@pytest.mark.parametrize("target", FORMATS)
@pytest.mark.parametrize("calls", [0, 3, 14])
def test_cancelling_passes_through_and_frees_the_engine(enlarged, target, calls):
    stop, left, engine = OSError("cancelled"), iter(range(calls)), Repeater()

    def check():
        if next(left, None) is None:
            raise stop

    with pytest.raises(OSError, match="cancelled") as caught:
        enlarged(CUT_OUT, target, engine=engine, tally=Tally(check))
    assert caught.value is stop
    assert engine.running == 0


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's always full device")
@pytest.mark.parametrize("target", FORMATS)
def test_a_full_disk_is_not_a_damaged_image(saved, planned, target, tmp_path):
    (full := tmp_path / "result").symlink_to("/dev/full")
    data = encode(noise(60, 60, 3), "png")
    with pytest.raises(OSError, match="No space") as caught:
        upscale_file(saved(data), full, planned(data, output_format=target), Repeater(), Tally())
    assert caught.value.errno == errno.ENOSPC


@pytest.mark.parametrize("target", ["png", "jpeg", "tiff"])
def test_progress_ends_at_exactly_one(enlarged, target):
    pages = [scene().convert("RGBA"), scene(), Image.fromarray(noise(32, 48, 4))]
    for data in [encode(page.copy(), "png") for page in pages] + [animation("tiff", pages)] * (target != "jpeg"):
        enlarged(data, target, tally=(tally := Tally()))
        assert tally.done_pixels == tally.expected_pixels > 0
        assert min(tally.decode_seconds, tally.encode_seconds) > 0


def test_threads_give_the_same_bytes_as_one(saved, planned):
    sources = [encode(noise(30, 30, 3, seed=seed), kind) for seed, kind in enumerate(FORMATS)]
    jobs = [(saved(data), planned(data, output_format=target)) for data in sources for target in FORMATS]

    def run(job):
        target = job[0].with_suffix(job[1].suffix)
        upscale_file(job[0], target, job[1], Repeater(), Tally())
        return target.read_bytes()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(run, jobs)) == list(map(run, jobs))


def encoders():
    children = psutil.Process().children()
    return [child for child in children if "apart.py" in str(child.as_dict(["cmdline"]))]


@pytest.mark.parametrize("fate", ["canceled", "killed"])
def test_an_animated_avif_stops_in_the_midst_of_its_encoder(enlarged, fate):
    data, tally, busy = animation("png", [Image.fromarray(noise(300, 300, 3, seed=n)) for n in range(12)]), Tally(), []

    def check():
        busy.extend(child for child in encoders() if child.cpu_times().user > 0.4)
        if busy and fate == "canceled":
            raise InterruptedError
        if busy:
            busy.pop().kill()  # as the kernel does when memory runs out

    tally.check = check
    with pytest.raises(InterruptedError if fate == "canceled" else MemoryError):
        enlarged(data, "avif", tally=tally)
    assert (tally.progress, encoders()) == (1, [])
