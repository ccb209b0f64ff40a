"""Models from the operator's folder, through the service and the command."""

import io
import json
import shutil
import subprocess
import time

import numpy as np
import pytest
from PIL import Image

import hdanet
from hdanet_jobs.ledger import UNSERVED_SECONDS
from tests.engine.samples import gap
from tests.models.samples import untiled
from tests.service.helpers import IMAGE, WAIT, ending, events, picture, post, refusal, status, submit
from tests.stack import HDANET, Stack, eventually

SHIPPED = ["clean", "photo", "restore", "grain", "graphics", "pixel"]


@pytest.fixture
def folder(models_dir, tmp_path):
    (folder := tmp_path / "models").mkdir()
    shutil.copy(models_dir / "4x-Compact.pth", folder)
    (folder / "broken.pth").write_bytes(b"")
    return folder


def command(*words, **options):
    return subprocess.run([*HDANET, *map(str, words)], capture_output=True, text=True, **options)


def matches(result, folder):
    expected = untiled(folder / "4x-Compact.pth", Image.open(io.BytesIO(picture())))
    return gap(np.asarray(Image.open(io.BytesIO(result))), expected).max() <= 1


def test_a_job_goes_only_to_a_worker_that_has_its_model(folder, tmp_path):
    with Stack(tmp_path / "stack", lease_seconds=3).start(workers=0) as stack:

        def listed():
            return {model["id"]: model for model in stack.client.get("/v1/models").json()["results"]}

        assert listed() == {}
        refusal(post(stack, model="4x-compact"), 503, "no_worker")
        stack.add_worker()
        assert list(eventually(listed)) == SHIPPED
        assert "pixel, not '4x-compact'" in refusal(post(stack, model="4x-compact"), 422, "invalid_option")

        owner = stack.add_worker(models_dir=folder)
        eventually(lambda: "4x-Compact" in listed())
        assert listed()["4x-Compact"]["scales"] == [4]
        assert [event["file"] for event in events(owner) if event["event"] == "model passed over"] == ["broken.pth"]
        for _ in range(6):
            assert matches(post(stack, headers=IMAGE, model="4X-COMPACT").content, folder)
        assert post(stack, headers=WAIT, model="4x-compact").json()["model"] == "4x-Compact"
        for name in ("broken", str(folder / "4x-Compact.pth"), "../models/4x-Compact"):
            assert post(stack, model=name).status_code == 422
        with hdanet.Client(stack.url) as client:
            assert [model.id for model in client.models()] == [*SHIPPED, "4x-Compact"]
        assert "4x-Compact  ×4" in command("models", "--server", stack.url).stdout
        (tmp_path / "a.png").write_bytes(picture())
        command(
            "upscale", "a.png", "-o", "b.png", "--model", "4x-compact", "--server", stack.url, cwd=tmp_path, check=True
        )
        assert matches((tmp_path / "b.png").read_bytes(), folder)

        # While its worker is away the job waits, and holds up no other.
        owner.kill()
        waiting = submit(stack, model="4x-compact")
        assert ending(stack, submit(stack))["status"] == "succeeded"
        assert status(stack, waiting) == "queued"
        owner.start()
        ending(stack, waiting)
        assert matches(stack.client.get(f"{waiting}/result").content, folder)

        # If it never comes back, the job ends all the same.
        owner.kill()
        stranded = submit(stack, model="4x-compact")
        eventually(lambda: "4x-Compact" not in listed())  # Until its lease ends, the worker still counts as there.
        with stack.connect_redis() as redis:
            (queue,) = eventually(lambda: redis.hkeys("hdanet:unserved"))
            assert status(stack, stranded) == "queued"
            redis.hset("hdanet:unserved", queue, time.time() - UNSERVED_SECONDS)
        assert ending(stack, stranded)["error"] == {
            "code": "model_unavailable",
            "detail": "No worker has had the model 4x-Compact for 600 seconds.",
        }


def test_the_command_lists_the_folder_and_names_bad_files(folder, monkeypatch):
    monkeypatch.setenv("HDANET_MODELS_DIR", str(folder))
    done = command("models", "--json")
    assert [model["id"] for model in json.loads(done.stdout)["results"]] == [*SHIPPED, "4x-Compact"]
    assert (done.returncode, done.stderr.partition(": it ")[0]) == (0, "hdanet: passed over broken.pth")


def test_the_command_takes_a_file_and_notices_when_it_changes(folder, models_dir, tmp_path):
    (tmp_path / "a.png").write_bytes(picture())
    words = "upscale", "a.png", "-o", "out", "--model", "models/4x-Compact.pth"
    assert "a.png: 4x-Compact. It was asked for." in command(*words, "-v", cwd=tmp_path).stderr
    assert matches((tmp_path / "out/a-x4.png").read_bytes(), folder)
    assert "only its own models" in command(*words, "--server", "http://127.0.0.1:1", cwd=tmp_path).stderr
    shutil.copy(models_dir / "eight.pth", folder / "4x-Compact.pth")
    assert "was not made from this picture with these options" in command(*words, cwd=tmp_path).stderr
