"""Redis fails over, has its clock set back, fills its disk, and keeps a journal."""

import json
import resource
import time
from concurrent.futures import ThreadPoolExecutor
from tempfile import TemporaryDirectory

import psutil
import pytest

from hdanet_cli.serving.own_redis import redis_command
from tests.service import rigged_worker
from tests.service.helpers import (
    IMAGE,
    WAIT,
    ending,
    enlarges,
    files_of,
    holding,
    picture,
    post,
    refusal,
    running,
    status,
    submit,
)
from tests.service.rigged_worker import HELD
from tests.stack import Stack, eventually


def test_after_a_failover_every_part_follows_the_address_to_the_new_primary():
    def on_socket(folder):
        return [*redis_command(folder), "--unixsocket", folder / "socket", "--repl-diskless-sync-delay", 0]

    # A socket's path must be short. The link to it stands for a name in DNS.
    with TemporaryDirectory(dir="/tmp") as folder, Stack(f"{folder}/a") as stack, Stack(f"{folder}/b") as standby:
        stack.add_redis(on_socket), standby.add_redis(on_socket)
        (address := stack.folder / "primary").symlink_to(stack.folder / "redis/socket")
        stack.add_worker(wait=False, command=rigged_worker.COMMAND, redis_url=f"unix://{address}")
        stack.add_gateway(redis_url=f"unix://{address}")
        with stack.connect_redis() as old, standby.connect_redis() as new, holding(stack):
            new.replicaof("127.0.0.1", stack.redis.port)
            job = running(stack, submit(stack, output_quality=HELD))
            old.set("caught up", 1)
            eventually(lambda: new.get("caught up"))
            new.replicaof("no", "one")
            old.replicaof("127.0.0.1", standby.redis.port)
            eventually(lambda: "read-only replica" in refusal(post(stack), 503, "redis_unavailable"))
            (moved := stack.folder / "moved").symlink_to(standby.folder / "redis/socket")
            moved.replace(address)
            eventually(lambda: stack.client.get("/readyz").is_success, 10)
        assert ending(stack, job)["status"] == "succeeded"
        assert enlarges(post(stack, headers=IMAGE).content, picture(), 4)


def test_a_clock_set_back_neither_strands_a_dead_workers_job_nor_counts_the_worker(stack):
    worker = stack.add_worker(wait=False, command=rigged_worker.COMMAND)
    stack.add_gateway()
    with holding(stack), stack.connect_redis() as redis:
        job = running(stack, submit(stack, output_quality=HELD))
        ((name, report),) = eventually(lambda: redis.hgetall("hdanet:workers")).items()
        worker.kill()
        # All that the worker has dated now lies an hour ahead.
        report = json.loads(report)
        redis.hset("hdanet:workers", name, json.dumps(report | {key: report[key] + 3600 for key in ("at", "expires")}))
        redis.zincrby("hdanet:leases", 3600, job[-32:])
        refusal(stack.client.get("/readyz"), 503, "no_worker")
        eventually(lambda: status(stack, job) == "queued", 30)


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="limits another process's files as Linux can")
def test_on_a_full_disk_delete_makes_room(tmp_path):
    with Stack(tmp_path) as stack:
        # Without the signal, a write past the limit fails as one to a full disk does.
        server = stack.add_redis(lambda folder: ["sh", "-c", 'trap "" XFSZ; exec "$@"', "sh", *redis_command(folder)])
        stack.add_gateway()
        job = submit(stack)

        def limit_files(size):
            psutil.Process(server.pid).rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

        limit_files(1)
        eventually(lambda: post(stack).status_code == 503)
        with ThreadPoolExecutor() as pool:
            reply = pool.submit(stack.client.delete, job)
            eventually(lambda: not files_of(stack, job), 10)
            limit_files(resource.RLIM_INFINITY)
        assert reply.result().status_code == 204
        refusal(stack.client.get(job), 404, "job_not_found")


def test_a_redis_out_of_memory_still_deletes(stack):
    stack.add_gateway()
    job = submit(stack)
    with stack.connect_redis() as redis:
        redis.config_set("maxmemory", 1)
    assert stack.client.delete(job).status_code == 204
    assert not stack.files()


def test_a_download_that_races_a_delete_is_told_that_the_job_is_gone(service):
    def fetch(job):
        while (reply := service.client.get(f"{job}/result")).is_success:
            pass
        return reply.status_code

    with ThreadPoolExecutor(8) as pool:
        for _ in range(15):
            job = submit(service, headers=WAIT)
            endings = pool.map(fetch, [job] * 8)
            time.sleep(0.03)
            service.client.delete(job)
            assert set(endings) == {404}


def test_a_deleted_uploads_name_leaves_the_journal(stack):
    def journal():
        try:
            return b"".join(path.read_bytes() for path in (stack.folder / "redis").rglob("*.aof"))
        except FileNotFoundError:  # It is being rewritten.
            return journal()

    stack.add_gateway(sweep_seconds=0.1)
    for name in ("first-private", "second-private"):
        job = submit(stack, headers={"Content-Disposition": f'inline; filename="{name}.png"'})
        assert name.encode() in journal()
        stack.client.delete(job)
        eventually(lambda name=name: name.encode() not in journal(), 20)
