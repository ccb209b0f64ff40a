"""Bounds on the queue, the store and a worker's memory; retention."""

import io
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from hdanet.budget import SIZE_CLASSES, Budget, Share
from hdanet.images import plan, probe
from hdanet.machine import memory_limit
from hdanet.options import Options
from hdanet.settings import Limits
from tests.service import rigged_worker
from tests.service.helpers import (
    LASTING_KEYS,
    WAIT,
    blank,
    ending,
    files_of,
    holding,
    picture,
    post,
    refusal,
    running,
    status,
    submit,
    told,
)
from tests.service.rigged_worker import HELD, TOO_LARGE
from tests.stack import eventually


def test_the_queue_is_bounded_under_concurrent_submits(stack):
    gateways = [stack.add_gateway(max_queued=5) for _ in range(2)]
    first = submit(stack, headers={"Idempotency-Key": "1"})
    with ThreadPoolExecutor(20) as pool:
        replies = list(pool.map(lambda number: post(stack, gateway=gateways[number % 2]), range(20)))
    assert sorted(reply.status_code for reply in replies) == [202] * 4 + [429] * 16
    assert "limit is 5" in refusal(post(stack), 429, "queue_full")
    assert len(stack.files()) == 5
    assert submit(stack, headers={"Idempotency-Key": "1"}) == first
    assert stack.client.post(f"{first}/cancel").json()["status"] == "canceled"
    assert len(stack.files()) == 4
    submit(stack)


def test_stored_bytes_are_bounded(stack):
    stack.add_gateway(max_stored_mb=2.5 * len(picture()) / 1e6)
    jobs = [submit(stack), submit(stack)]
    refusal(post(stack), 429, "store_full")
    assert stack.metric("hdanet_stored_bytes") == 2 * len(picture())
    stack.client.delete(jobs[0])
    submit(stack)


def test_results_and_records_expire_and_orphans_are_swept(stack):
    stack.settings |= {"retention_hours": 3 / 3600, "sweep_seconds": 0.2}
    stack.add_gateway()
    job = submit(stack, headers={"Idempotency-Key": "1"})
    store = stack.data_dir / "store"
    (store / "results").mkdir()
    a, b, c, d = (files_of(stack, job)[0].name.replace(job[-32:], letter * 32) for letter in "abcd")
    orphans = [store / "uploads" / a, store / "results" / f"{b}.0f", store / "scratch" / c]
    strangers, arriving = [store / "uploads" / "wedding.jpg"], store / "scratch" / d
    for path in (*orphans, *strangers):
        path.touch()
    for path in stack.files():
        os.utime(path, (0, 0))
    arriving.touch()
    eventually(lambda: not any(path.exists() for path in orphans))
    arriving.unlink()  # It was still there.

    stack.add_worker(wait=False)
    assert ending(stack, job)["status"] == "succeeded"
    eventually(lambda: stack.files() == strangers)
    eventually(lambda: stack.metric("hdanet_stored_bytes") == 0)
    refusal(stack.client.get(job), 404, "job_not_found")
    with stack.connect_redis() as redis:
        eventually(lambda: set(redis.keys("hdanet:*")) <= set(LASTING_KEYS))
        assert not redis.keys(f"*{job[-32:]}*")


def test_large_jobs_take_turns_at_memory_while_small_ones_pass(stack):
    (path := stack.folder / "large.png").write_bytes(large := blank(2600, 2000))
    needed = plan(probe(path), Options(scale=4), Limits()).memory_bytes
    stack.add_worker(wait=False, command=rigged_worker.COMMAND, memory_budget_mb=2 * needed / 1e6, slots=4)
    stack.add_gateway()
    with holding(stack):
        jobs = [submit(stack, large, output_quality=HELD) for _ in range(3)]
        running(stack, jobs[0])
        assert post(stack, headers=WAIT).json()["status"] == "succeeded"
        assert [status(stack, job) for job in jobs] == ["processing", "queued", "queued"]
        stack.client.post(f"{jobs[1]}/cancel")
        stack.client.post(f"{jobs[0]}/cancel")
        running(stack, jobs[2])
    assert ending(stack, jobs[2])["status"] == "succeeded"


class WouldWait(Exception):
    pass


def admitted(budget, share):
    def refuse():
        raise WouldWait

    try:
        budget.acquire(share, refuse)
    except WouldWait:
        return False
    return True


@given(
    st.lists(
        st.tuples(
            st.sampled_from(list(SIZE_CLASSES)), st.integers(1, 750), st.sampled_from([0, 0, 0, 1]), st.booleans()
        )
    )
)
def test_running_jobs_never_exceed_the_budget(steps):
    budget, inside = Budget(1000), []
    for size_class, size, alone, release in steps:
        if release and inside:
            budget.release(inside.pop(0))
        share = Share(size_class, size, bool(alone))
        if admitted(budget, share):
            inside.append(share)
        assert inside, "an empty worker takes any job"
        assert sum(share.bytes for share in inside) <= 1000
        assert len(inside) == 1 or not any(share.alone for share in inside)


@pytest.mark.parametrize("waiter", [Share("large", 5000), Share("large", 10, alone=True)])
def test_a_stream_of_small_jobs_neither_waits_for_a_large_one_nor_starves_it(waiter):
    budget, waiting = Budget(1000), threading.Event()
    first, small = Share("large", 700), Share("tiny", 10)
    assert admitted(budget, first)
    thread = threading.Thread(target=budget.acquire, args=(waiter, waiting.set), daemon=True)
    thread.start()
    waiting.wait()
    assert admitted(budget, small)
    budget.release(first)
    for _ in range(100):  # Each arrives before the last has left.
        passed = admitted(budget, later := Share("tiny", 10))
        budget.release(small)
        small = later
        if not passed:
            break
        time.sleep(0.001)
    thread.join(10)
    assert not thread.is_alive()


@pytest.mark.parametrize(
    ("groups", "files", "limit"),
    [
        ("0::/", {"memory.max": "5000\n"}, 5000),
        ("0::/a/b", {"a/b/memory.max": "max\n", "a/memory.max": "7000\n"}, 7000),
        ("4:cpu:/x\n3:memory:/docker/1", {"memory/memory.limit_in_bytes": "9000\n"}, 9000),
        ("0::/", {"memory.max": "max\n"}, psutil.virtual_memory().total),
    ],
)
def test_the_default_budget_respects_control_groups(tmp_path, groups, files, limit):
    for name, text in (
        {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {"proc/self/cgroup": groups}
    ).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert memory_limit(tmp_path) == limit


def test_time_spent_on_other_jobs_does_not_count_toward_a_deadline(stack):
    stack.add_worker(wait=False, command=rigged_worker.COMMAND, slots=8, job_timeout_seconds=2)
    stack.add_gateway()
    with holding(stack):
        jobs = [submit(stack, output_quality=HELD) for _ in range(8)]
        running(stack, jobs[-1])
        time.sleep(3)
    assert [ending(stack, job)["status"] for job in jobs] == ["succeeded"] * 8


def test_a_result_too_large_for_the_disk_is_computed_once_blocks_nobody_and_runs_when_there_is_room(stack):
    stack.data_dir.mkdir()
    (disk := stack.data_dir / "disk").write_text("15000000")
    worker = stack.add_worker(wait=False, command=rigged_worker.COMMAND, slots=1, min_free_mb=4)
    stack.add_gateway()
    large, behind = submit(stack, output_quality=TOO_LARGE), submit(stack)
    assert ending(stack, behind)["status"] == "succeeded"
    eventually(lambda: told(worker, large).count("job put back") >= 3)
    assert (told(worker, large).count("job started"), "the result needs over 20 MB" in worker.log) == (1, True)
    assert stack.client.get("/readyz").is_success
    disk.unlink()
    assert ending(stack, large)["status"] == "succeeded"


def test_a_job_that_fits_the_limit_but_not_beside_the_worker_itself_fails_without_a_crash(stack):
    frames = [Image.open(io.BytesIO(picture(560, 520, seed=seed))) for seed in range(2)]
    frames[0].save(path := stack.folder / "small.gif", save_all=True, append_images=frames[1:])
    assert 1.15e9 < plan(probe(path), Options(output_format="avif"), Limits()).memory_bytes < 1.3e9
    stack.data_dir.mkdir()
    (stack.data_dir / "memory").write_text("1300000000")
    stack.add_worker(wait=False, command=rigged_worker.COMMAND)
    stack.add_gateway()
    error = ending(stack, submit(stack, path.read_bytes(), output_format="avif"))["error"]
    assert (error["code"], "the service itself takes" in error["detail"]) == ("out_of_memory", True)
    assert post(stack, headers=WAIT).json()["status"] == "succeeded"
