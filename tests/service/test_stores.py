"""A store that another deployment uses too, and an S3 that is slow or lacks a call."""

import os
import time
from contextlib import suppress

import pytest

from hdanet_jobs.errors import StoreAway
from hdanet_jobs.store import s3
from tests.service.helpers import files_of, submit
from tests.service.receiver import Quiet, serving
from tests.stack import Stack, eventually

HOUR, DAY = 3600, 24 * 3600


def age(paths, seconds):
    for path in paths:
        os.utime(path, (time.time() - seconds,) * 2)


def sweep(stack):
    """Returns when two sweeps by this stack's ledger have each found an orphan of its own."""
    job = submit(stack)
    (upload,) = files_of(stack, job)
    stack.client.delete(job)
    for _ in range(2):
        upload.touch()
        with suppress(FileNotFoundError):
            age([upload], DAY)
        eventually(lambda: not upload.exists())


@pytest.mark.parametrize("other", ["another Redis", "the same Redis, come back empty"])
def test_another_ledgers_files_stay_until_its_retention_has_passed(stack, other):
    stack.settings |= {"sweep_seconds": 0.1}
    gateway, store = stack.add_gateway(retention_hours=48), stack.data_dir / "store"
    (upload,) = files_of(stack, submit(stack))
    (marker,) = eventually(lambda: list(store.glob("ledgers/*")))
    (store / "results").mkdir()
    theirs, unnamed = [upload, store / "results" / f"{upload.name}.0f"], store / "results" / f"{'a' * 32}.0f"
    for path in (*theirs, unnamed):  # The last is named as in release 0.2.
        path.touch()
    gateway.kill()
    age([*theirs, unnamed], 20 * DAY)
    age([marker], 47 * HOUR)

    with Stack(stack.folder / "second", **stack.settings, retention_hours=1) as second:
        second.data_dir = stack.data_dir
        if other == "another Redis":
            second.add_redis()
        else:
            with stack.connect_redis() as redis:
                redis.flushall()
        second.add_gateway()
        sweep(second)
        assert stack.files() == sorted([*theirs, unnamed])
        age([marker], 49 * HOUR)
        eventually(lambda: stack.files() == [unnamed] and not marker.exists())
        age([unnamed], 31 * DAY)
        eventually(lambda: not stack.files())


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    """An S3 store on a server that the test gives as a request handler."""
    monkeypatch.setattr(s3, "SILENCE_SECONDS", 1)
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)

    def store(server):
        variables = {"AWS_ENDPOINT_URL": server.url, "AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}
        for name, value in (variables | {"AWS_REGION": "us-east-1", "NO_PROXY": "127.0.0.1"}).items():
            monkeypatch.setenv(name, value)
        return s3.S3Store(f"s3://pictures/{server.server_port}", tmp_path, 0)

    return store


def test_a_put_that_makes_slow_progress_is_not_cut_off_and_is_retried_however_old(bucket, tmp_path):
    bodies = []

    class Slow(Quiet):
        def do_PUT(self):
            body = b""
            while len(body) < int(self.headers["Content-Length"]):
                body += self.rfile.read(10_000)
                time.sleep(0 if bodies else 0.055)
            bodies.append(body)
            self.answer(503 if len(bodies) == 1 else 200, ETag='"1"')

    (source := tmp_path / "result").write_bytes(data := bytes(range(250)) * 4000)
    with serving(Slow) as server:
        began = time.monotonic()
        bucket(server).put("results/a", source)
    assert (bodies, time.monotonic() - began > 5.5) == ([data, data], True)


def test_deleting_needs_no_bulk_call(bucket):
    deleted = []

    class Plain(Quiet):  # Any other method gets 501.
        def do_DELETE(self):
            deleted.append(self.path.rpartition("/")[2])
            self.answer(403 if deleted[-1] == "locked" else 204)

    with serving(Plain) as server:
        bucket(server).delete(["uploads/a", "results/b"])
        assert sorted(deleted) == ["a", "b"]
        with pytest.raises(StoreAway, match="credentials"):
            bucket(server).delete(["results/locked"])
