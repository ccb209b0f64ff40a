"""An accepted job ends exactly once, whatever dies in between."""

import json
import resource
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.service.helpers import (
    IMAGE,
    WAIT,
    blank,
    ending,
    enlarges,
    events,
    files_of,
    holding,
    picture,
    post,
    record,
    refusal,
    running,
    status,
    submit,
    told,
)
from tests.service.rigged_worker import BREAKS_DEVICE, COMMAND, DEAF, FILLS_DISK, HELD, KILLS
from tests.stack import eventually


def rigged(stack, **settings):
    worker = stack.add_worker(wait=False, command=COMMAND, **settings)
    if not stack.gateways:
        stack.add_gateway()
    return worker


def counted(stack):
    """Jobs by ending and retries by reason, without the zeros."""
    counts = {name: stack.metric("hdanet_jobs_total", status=name) for name in ("succeeded", "failed", "canceled")}
    counts |= {name: stack.metric("hdanet_retries_total", reason=name) for name in ("crash", "drain", "store")}
    return {name: count for name, count in counts.items() if count}


def test_a_job_that_keeps_killing_workers_fails_and_its_neighbours_succeed(stack):
    worker = rigged(stack)
    with holding(stack):
        neighbours = [running(stack, submit(stack, output_quality=HELD)) for _ in range(2)]
        killer = submit(stack, output_quality=KILLS)
        assert worker.popen.wait(60) == -signal.SIGKILL
    deaths = 0

    def restart_until_all_have_ended():
        nonlocal deaths
        if not worker.alive:
            deaths += 1
            worker.start()
        return all(status(stack, job) in ("succeeded", "failed") for job in (killer, *neighbours))

    eventually(restart_until_all_have_ended, 180, 0.2)
    assert (deaths, ending(stack, killer)["error"]["code"]) == (3, "worker_crashed")
    assert all(enlarges(stack.client.get(f"{job}/result").content, picture(), 4) for job in neighbours)
    assert counted(stack) == {"succeeded": 2, "failed": 1, "crash": 4}
    eventually(lambda: not files_of(stack, killer))


def test_a_worker_that_was_given_up_for_dead_cannot_end_the_job_again(stack):
    sleeper = rigged(stack)
    with holding(stack):
        job = running(stack, submit(stack, output_quality=HELD))
        sleeper.popen.send_signal(signal.SIGSTOP)
    stack.add_worker(wait=False)
    ended = ending(stack, job)
    sleeper.popen.send_signal(signal.SIGCONT)
    eventually(lambda: not any("scratch" in path.parts for path in stack.files()))
    assert sleeper.stop() == 0
    assert ending(stack, job) == ended
    assert enlarges(stack.client.get(f"{job}/result").content, picture(), 4)
    assert counted(stack) == {"succeeded": 1, "crash": 1}
    assert len(stack.files()) == 1


def test_a_job_whose_worker_died_as_it_took_it_goes_back_without_losing_a_try(stack):
    stack.add_gateway()
    job = submit(stack)
    with stack.connect_redis() as redis:
        assert redis.lmove("rq:queue:hdanet-tiny", "rq:queue:hdanet-tiny:intermediate") == job[-32:]
        eventually(lambda: redis.lrange("rq:queue:hdanet-tiny", 0, -1) == [job[-32:]])
    assert counted(stack) == {}


def test_sigterm_drains_and_what_is_left_goes_back_without_losing_a_try(stack):
    worker = rigged(stack, drain_seconds=1)
    with holding(stack):
        job = running(stack, submit(stack, output_quality=HELD))
        assert worker.stop() == 0
        assert (status(stack, job), stack.metric("hdanet_workers")) == ("queued", 0)
        assert len(stack.files()) == 1

        worker = rigged(stack)
        running(stack, job)
        worker.popen.send_signal(signal.SIGTERM)
        eventually(lambda: "draining" in worker.log)
        late = submit(stack)
    assert worker.popen.wait(60) == 0
    assert [status(stack, job), status(stack, late)] == ["succeeded", "queued"]
    assert counted(stack) == {"succeeded": 1, "drain": 1}


def test_no_job_outlasts_its_deadline_even_if_that_takes_the_worker(stack):
    worker = rigged(stack, job_timeout_seconds=0.5)
    with holding(stack):
        error = ending(stack, submit(stack, output_quality=HELD))["error"]
        assert (error["code"], "0.5 seconds" in error["detail"]) == ("deadline_exceeded", True)
        error = ending(stack, submit(stack, output_quality=FILLS_DISK))["error"]
        assert error == {"code": "store_unavailable", "detail": "The disk is full."}
        assert worker.alive
        assert ending(stack, submit(stack, output_quality=DEAF))["error"]["code"] == "deadline_exceeded"
        assert worker.popen.wait(60) == 1


def test_a_job_that_cannot_run_fails_with_its_cause_but_a_broken_device_ends_the_worker(stack):
    stack.add_gateway()
    lost, vast = (submit(stack) for _ in range(2))
    files_of(stack, lost)[0].write_bytes(b"")
    with stack.connect_redis() as redis:
        order = json.loads(redis.hget(record(vast), "order"))
        redis.hset(record(vast), "order", json.dumps(order | {"plan": order["plan"] | {"memory_bytes": 10**15}}))
        worker = rigged(stack)
        assert [ending(stack, job)["error"]["code"] for job in (lost, vast)] == ["file_lost", "out_of_memory"]
    job = submit(stack, output_quality=BREAKS_DEVICE)
    assert worker.popen.wait(60) == 1
    assert status(stack, job) == "queued"
    assert counted(stack) == {"failed": 2, "crash": 1}


def test_after_a_crash_only_a_jobs_last_try_has_the_worker_to_itself(stack):
    def crashed(times, **options):
        worker.popen.send_signal(signal.SIGSTOP)
        job = submit(stack, blank(2600, 2000), scale=2, **options)
        with stack.connect_redis() as redis:
            redis.hset(record(job), "crashes", times)
        worker.popen.send_signal(signal.SIGCONT)
        return job

    worker = rigged(stack)
    with holding(stack):
        second = running(stack, crashed(1, output_quality=HELD))
        assert post(stack, headers=WAIT).json()["status"] == "succeeded"
        assert (status(stack, second), stack.client.get("/readyz").json()["warnings"]) == ("processing", [])

        last = crashed(2, output_quality=HELD)
        assert stack.client.get(last, headers={"Prefer": "wait=1"}).json()["status"] == "queued"
        stack.client.post(f"{second}/cancel")
        running(stack, last)
        eventually(lambda: "running one job alone" in stack.client.get("/readyz").text)
        thumbnail = post(stack, headers={"Prefer": "wait=1"}).json()
        assert thumbnail["status"] == "queued"
    assert [ending(stack, job)["status"] for job in (last, thumbnail["urls"]["get"])] == ["succeeded"] * 2


def test_an_outage_of_redis_longer_than_a_lease_costs_no_job_and_no_try(stack):
    worker = rigged(stack, slots=2)
    with ThreadPoolExecutor() as pool:
        with holding(stack):
            jobs = [submit(stack, output_quality=HELD) for _ in range(3)]
            running(stack, jobs[1])
            waiter = pool.submit(stack.client.get, f"{jobs[2]}/result", headers=IMAGE)
            time.sleep(1)
            stack.redis.kill()
            before = stack.files()
            for reply in (post(stack), stack.client.get(jobs[0]), stack.client.get("/readyz")):
                assert "Redis" in refusal(reply, 503, "redis_unavailable")
            assert stack.files() == before
            assert stack.client.get("/livez").is_success
            assert stack.metric("hdanet_redis_up") == 0
        eventually(lambda: "job waits for Redis" in told(worker, jobs[0]))
        time.sleep(stack.settings["lease_seconds"])
        worker.popen.send_signal(signal.SIGSTOP)  # So the gateway is back first, and sees leases that have run out.
        stack.redis.start()
        eventually(lambda: status(stack, jobs[0]) == "processing")
        time.sleep(1)
        worker.popen.send_signal(signal.SIGCONT)
        assert enlarges(waiter.result(50).content, picture(), 4)
    assert [ending(stack, job)["status"] for job in jobs] == ["succeeded"] * 3
    assert counted(stack) == {"succeeded": 3}
    eventually(lambda: stack.client.get("/readyz").is_success)


def test_a_redis_that_is_full_gives_503_until_it_has_room(stack):
    stack.add_gateway()
    with stack.connect_redis() as redis:
        redis.config_set("maxmemory", 1)
        for reply in (post(stack), stack.client.get("/readyz")):
            assert "full" in refusal(reply, 503, "redis_unavailable")
        redis.config_set("maxmemory", 0)
    assert not stack.files()
    submit(stack)


def test_a_wrong_password_is_named_but_not_logged(stack):
    with stack.connect_redis() as redis:
        redis.config_set("requirepass", "right")
    gateway = stack.add_gateway(redis_url=stack.settings["redis_url"].replace("//", "//:wrong-secret@"))
    assert "credentials" in refusal(stack.client.get("/readyz"), 503, "redis_unavailable")
    eventually(lambda: "credentials" in gateway.log)
    assert "secret" not in gateway.log


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="limits another process's files as Linux can")
def test_a_disk_that_takes_no_more_gives_503_and_recovers(stack):
    worker = rigged(stack)
    worker.wait_for(lambda: stack.client.get("/readyz").is_success)
    data = picture(100, 80)

    def limit_files(process, size):
        psutil.Process(process.pid).rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    limit_files(stack.gateways[0], 1000)
    refusal(post(stack, data), 503, "store_unavailable")
    eventually(lambda: stack.client.get("/readyz").json().get("code") == "store_unavailable")
    assert not stack.files()
    limit_files(stack.gateways[0], resource.RLIM_INFINITY)

    limit_files(worker, 20_000)
    job = submit(stack, data)
    eventually(lambda: "No worker can work" in stack.client.get("/readyz").text)
    refusal(stack.client.get(f"{job}/result"), 409, "job_not_finished")
    assert [path.parent.name for path in stack.files()] == ["uploads"]
    limit_files(worker, resource.RLIM_INFINITY)
    assert enlarges(stack.client.get(f"{job}/result", headers=IMAGE).content, data, 4)
    assert counted(stack) == {"succeeded": 1, "store": 1}
    eventually(lambda: stack.client.get("/readyz").is_success)


@pytest.mark.parametrize("used", [False, True])
def test_a_worker_on_the_wrong_store_stands_back_and_says_so(stack, used):
    (stack.folder / "elsewhere/store" / ("uploads" if used else "")).mkdir(parents=True)
    stack.add_worker(wait=False, data_dir=stack.folder / "elsewhere")
    stack.add_gateway()
    job = submit(stack)
    eventually(lambda: "same HDANET_STORE_URL" in stack.client.get("/readyz").text)
    assert stack.client.get(job, headers={"Prefer": "wait=2"}).json()["status"] == "queued"
    assert (stack.metric("hdanet_workers"), counted(stack)) == (0, {"store": 1})


def test_a_forgetful_redis_and_a_misspelt_setting_are_warned_of(stack):
    with stack.connect_redis() as redis:
        redis.config_set("appendonly", "no", "maxmemory", "1gb", "maxmemory-policy", "allkeys-lru")
    gateway = stack.add_gateway(max_queue=5)
    eventually(lambda: "Redis may forget jobs" in gateway.log)
    warned = {event["event"]: event for event in events(gateway)}
    assert warned["Redis may forget jobs"]["settings"] == ["appendonly no", "maxmemory-policy allkeys-lru"]
    assert warned["unknown setting"]["nearest"] == "HDANET_MAX_QUEUED"


def test_a_nearly_full_disk_takes_no_upload(stack):
    stack.add_gateway(min_free_mb=1e12)
    for reply in (post(stack), stack.client.get("/readyz")):
        assert "The disk is full" in refusal(reply, 503, "store_unavailable")


def test_a_gateway_that_stops_answers_those_who_wait(stack):
    gateway = stack.add_gateway()
    with ThreadPoolExecutor() as pool:
        replies = [pool.submit(post, stack, headers=headers) for headers in (WAIT, IMAGE)]
        eventually(lambda: stack.metric("hdanet_queue_depth") == 2)
        gateway.stop()
    assert [reply.result().status_code for reply in replies] == [202, 303]
