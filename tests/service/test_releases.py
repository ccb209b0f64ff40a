"""Records of other releases. Each JSON file holds Redis and the store as the commit in its name left them."""

import base64
import io
import json
import subprocess
from pathlib import Path

import pytest
from PIL import Image, ImageSequence

from tests.service.helpers import IMAGE, LASTING_KEYS, ending, record, status, submit, told
from tests.stack import HDANET, eventually

STORED = json.loads(Path(__file__).with_name("stored_by_47cf3ae.json").read_text())
SECOND = json.loads(Path(__file__).with_name("stored_by_a5c8327.json").read_text())
JOBS = {name: job["urls"]["get"] for name, job in STORED["jobs"].items()}


def unpack(files, folder):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(base64.b64decode(content))


def restore(stack, stored, **settings):
    unpack(stored["store"], stack.data_dir / "store")
    with stack.connect_redis() as redis:
        for key, (kind, value) in stored["redis"].items():
            match kind:
                case "hash":
                    redis.hset(key, mapping={name: text.encode("latin-1") for name, text in value.items()})
                case "zset":
                    redis.zadd(key, value)
                case "string":
                    redis.set(key, value)
                case _:
                    (redis.rpush if kind == "list" else redis.sadd)(key, *value)
    stack.add_gateway(**settings)
    return stack


@pytest.fixture
def upgraded(stack):
    return restore(stack, STORED)


def holds(new, old):
    return all(holds(new[key], old[key]) for key in old) if isinstance(old, dict) else new == old


def test_jobs_of_version_1_open_and_run(upgraded):
    def frames(name):
        assert ending(upgraded, JOBS[name])["status"] == "succeeded"
        image = Image.open(io.BytesIO(upgraded.client.get(f"{JOBS[name]}/result").content))
        return [frame.copy() for frame in ImageSequence.Iterator(image)]

    for name, job in STORED["jobs"].items():
        assert holds(upgraded.client.get(JOBS[name]).json(), job), name
    result = next(content for name, content in STORED["store"].items() if name.startswith("results/"))
    assert upgraded.client.get(f"{JOBS['succeeded']}/result").content == base64.b64decode(result)
    upload = base64.b64decode(STORED["store"][f"uploads/{JOBS['idempotent'][-32:]}"])
    assert submit(upgraded, upload, {"Idempotency-Key": "order-1"}, scale=3, model="photo") == JOBS["idempotent"]
    assert upgraded.client.post(f"{JOBS['to cancel']}/cancel").json()["status"] == "canceled"

    upgraded.add_worker()
    assert [frame.size for frame in frames("idempotent")] == [(24, 24)]
    assert [frame.size for frame in frames("pages")] == [(16, 16), (40, 24)]
    assert [(frame.getpixel((8, 8))[3], frame.info["loop"]) for frame in frames("animation")] == [(128, 3), (255, 3)]
    assert [ending(upgraded, JOBS[name])["model"] for name in ("idempotent", "pages")] == ["photo", "clean"]
    for job in JOBS.values():
        assert upgraded.client.delete(job).status_code == 204
    with upgraded.connect_redis() as redis:
        assert redis.keys("rq:job:*") + redis.keys("hdanet:once:*") == []


def test_jobs_of_version_2_open_are_listed_and_shared_and_run_in_their_turn(stack):
    restore(stack, SECOND, api_keys="bob-secret,ann-secret")
    stack.client.headers["X-API-Key"] = "ann-secret"
    done, first, second = SECOND["jobs"].values()
    listed = stack.client.get("/v1/jobs").json()["results"]
    assert all(holds(new, old) for new, old in zip(listed, (second, first, done), strict=True))
    assert [job["queue_position"] for job in listed] == [2, 1, None]
    result = next(content for name, content in SECOND["store"].items() if name.startswith("results/"))
    assert stack.client.get(listed[2]["urls"]["share"]).content == base64.b64decode(result)
    upload, options = base64.b64decode(SECOND["store"][f"uploads/{first['id']}"]), {"width": 20, "strength": 0.5}
    assert submit(stack, upload, {"Idempotency-Key": "order-1"}, model="restore", **options) == first["urls"]["get"]

    stack.add_worker(wait=False)
    results = [stack.client.get(job["urls"]["result"], headers=IMAGE).content for job in (first, second)]
    assert [Image.open(io.BytesIO(result)).size for result in results] == [(20, 20), (24, 24)]
    for job in listed:
        stack.client.delete(job["urls"]["get"])
    with stack.connect_redis() as redis:
        eventually(lambda: set(redis.keys("hdanet:*")) <= set(LASTING_KEYS) and not stack.files())


def test_results_of_the_first_command_still_count_as_done(tmp_path):
    unpack(STORED["folders"], tmp_path)
    done = subprocess.run(
        [*HDANET, "upscale", "in", "-o", "out", "-s", "2"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, "")
    assert "2 already there" in done.stderr


def test_a_newer_record_is_left_to_a_newer_worker(stack):
    stack.add_gateway()
    newer, behind = submit(stack), submit(stack)
    with stack.connect_redis() as redis:
        redis.hincrby(record(newer), "version")
        worker = stack.add_worker()
        assert ending(stack, behind)["status"] == "succeeded"
        eventually(lambda: "job left to a newer worker" in told(worker, newer))
        assert redis.hmget(record(newer), "status", "crashes", "attempt") == ["queued", None, None]
        redis.hincrby(record(newer), "version", -1)  # as if this worker were the newer one
    eventually(lambda: status(stack, newer) == "succeeded")
