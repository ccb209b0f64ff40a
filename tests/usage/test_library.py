import asyncio
import inspect
import multiprocessing
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

import hdanet
from hdanet.errors import InvalidOption
from tests.stack import Stack


def test_the_library_and_the_server_give_the_same_pixels(picture, stack):
    source = picture("a.png", (45, 30))
    hdanet.upscale_file(source, "file.png", 3)
    with hdanet.Client(stack.url, stack.key) as client:
        job = client.upscale(source, "served.png", 3)
    assert (job.status, job.output.width, job.output.bytes) == ("succeeded", 135, Path("served.png").stat().st_size)
    with Image.open(source) as small, Image.open("file.png") as file, Image.open("served.png") as served:
        assert hdanet.upscale(small, scale=3).tobytes() == file.tobytes() == served.tobytes()


def test_mistakes_raise(picture):
    source = picture("a.png")
    with pytest.raises(TypeError, match="upscale_file takes a path"):
        hdanet.upscale("a.png")
    with pytest.raises(InvalidOption, match="scale"):
        hdanet.upscale(Image.new("RGB", (4, 4)), scale=17)
    with pytest.raises(hdanet.InputError, match="never overwritten"):
        hdanet.upscale_file(source, source, overwrite=True)
    with Image.open(source) as unread:
        pass
    with pytest.raises(hdanet.InputError, match="was closed before"):
        hdanet.upscale(unread)
    with pytest.raises(FileExistsError):
        hdanet.upscale_file(source, picture("b.png"))


def enlarge_noise():
    assert hdanet.upscale(Image.effect_noise((40, 40), 30), 2).size == (80, 80)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_enlarge_too(monkeypatch):
    enlarge_noise()
    monkeypatch.setenv("HDANET_DEVICE", "cpu")  # CUDA does not survive a fork
    child = multiprocessing.get_context("fork").Process(target=enlarge_noise, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_the_client_needs_no_torch():
    script = "import sys, hdanet; hdanet.Client().close(); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_the_client_step_by_step(picture, stack):
    with hdanet.Client(stack.url, stack.key) as client:
        job = client.submit(picture("a.png").read_bytes(), scale=2, output_format="webp")
        assert client.wait(job.id).metrics.tiles == 1
        client.download(job.id, "new/a.webp")
        assert client.result(job.id) == Path("new/a.webp").read_bytes()
        with pytest.raises(InvalidOption, match="format is webp"):
            client.download(job.id, "a.png")
        client.delete(job.id)
        with pytest.raises(hdanet.ServiceError) as caught:
            client.job(job.id)
        error = pickle.loads(pickle.dumps(caught.value))  # as a process pool hands it back
        assert (error.status, error.code, str(error)) == (404, "job_not_found", str(caught.value))

        slow = client.submit(picture("b.png", (1200, 900)))
        client.cancel(slow.id)
        with pytest.raises(hdanet.ServiceError, match="canceled"):
            client.wait(slow.id)
        client.delete(slow.id)
    with Image.open("new/a.webp") as result:
        assert (result.format, result.size) == ("WEBP", (48, 32))


def test_the_client_outlasts_a_restart_of_the_gateway(picture, tmp_path):
    with Stack(tmp_path / "stack").start(workers=0) as stack:
        gateway, pauses = stack.gateways[0], []

        def pause(seconds):
            pauses.append(seconds)
            gateway.start().wait_for(lambda: stack.client.get("/livez"))

        with hdanet.Client(stack.url, pause=pause) as client:
            first = client.submit(picture("a.png"))
            gateway.kill()
            second = client.submit(picture("b.png"))
            assert (client.job(first.id).status, second.status, pauses) == ("queued", "queued", [1])


def test_the_async_client_does_the_same_side_by_side_and_canceling_it_stops_the_job(picture, stack):
    sources, started = [picture(f"{number}.png") for number in range(6)], asyncio.Event()

    async def on_progress(job):
        started.set()

    async def work():
        async with hdanet.AsyncClient(stack.url, stack.key) as client:
            # The queue holds two, so some have to wait.
            jobs = await asyncio.gather(*(client.upscale(path, f"large/{path.name}", 2) for path in sources))
            slow = asyncio.create_task(client.upscale(picture("b.png", (1600, 1200)), "c.png", on_progress=on_progress))
            await started.wait()
            assert len(await client.jobs(["queued", "processing"])) == 1
            slow.cancel()
            await asyncio.wait([slow])
            assert await client.jobs(["queued", "processing"]) == []
            with pytest.raises(hdanet.ServiceError, match="no such job"):
                await client.result(jobs[0].id)

    asyncio.run(work())
    assert not list(Path().glob("c.png")) + list(Path().glob(".*.part"))
    for path in sources:
        with Image.open(path) as small, Image.open(f"large/{path.name}") as served:
            assert hdanet.upscale(small, scale=2).tobytes() == served.tobytes()


def test_both_clients_have_the_same_methods():
    blocking, awaited = (
        {name: inspect.signature(getattr(kind, name)) for name in dir(kind) if name[0] != "_" and "close" not in name}
        for kind in (hdanet.Client, hdanet.AsyncClient)
    )
    assert blocking == awaited
