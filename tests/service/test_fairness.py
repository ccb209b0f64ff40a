"""Keys take turns by work done, and none can take the queue or the store from the others."""

import secrets
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hdanet import images
from hdanet.images.picture import Header
from hdanet.models import SHIPPED
from hdanet.options import Options
from hdanet.settings import Limits
from hdanet_jobs.errors import QueueFull
from hdanet_jobs.keys import Key
from hdanet_jobs.ledger import Submission, Terms
from hdanet_jobs.record import Order
from tests.service import rigged_worker
from tests.service.helpers import ending, holding, ledger_of, picture, post, refusal, running, status, submit
from tests.service.rigged_worker import HELD
from tests.stack import Stack

ANN, BOB = {"X-API-Key": "ann-secret"}, {"X-API-Key": "bob-secret"}
TERMS = Terms(max_queued=1000, max_stored_bytes=1e12, retention_seconds=60, keys=3, free_bytes=None)
KEYS, SIDES = st.sampled_from("abc"), st.sampled_from([32, 64, 128, 256])


def test_past_a_flood_another_keys_job_is_accepted_and_takes_the_first_free_slot(stack):
    stack.settings |= {"api_keys": "ann-secret,bob-secret", "max_queued": 40, "slots": 1}
    stack.add_worker(wait=False, command=rigged_worker.COMMAND)
    stack.add_gateway()
    with holding(stack):
        first = running(stack, submit(stack, headers=ANN, output_quality=HELD), ANN)
        flood = [submit(stack, headers=ANN, output_quality=HELD) for _ in range(38)]
        assert "kept for other keys" in refusal(post(stack, headers=ANN), 429, "queue_full")
        bobs = post(stack, headers=BOB).json()
        assert bobs["queue_position"] == 1
        stack.client.post(f"{first}/cancel", headers=ANN)
        assert ending(stack, bobs["urls"]["get"], BOB)["status"] == "succeeded"
        running(stack, flood[0], ANN)
        assert {status(stack, job, ANN) for job in flood[1:]} == {"queued"}


def test_a_key_cannot_fill_the_store_even_with_results_that_are_yet_to_come(stack):
    expected = 17 * len(picture())  # The upload, and 16 times its pixels.
    stack.add_gateway(api_keys="ann-secret,bob-secret", max_stored_mb=40.5 * expected / 1e6)
    jobs = [submit(stack, headers=ANN) for _ in range(39)]
    assert "kept for other keys" in refusal(post(stack, headers=ANN), 429, "store_full")
    stack.client.delete(jobs[0], headers=ANN)
    submit(stack, headers=ANN)
    submit(stack, headers=BOB), submit(stack, headers=BOB)
    refusal(post(stack, headers=BOB), 429, "store_full")


@pytest.fixture(scope="module")
def ledger(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("turns")) as stack:
        stack.add_redis()
        with ledger_of(stack) as ledger:
            yield ledger


def enqueue(ledger, name, side=32, terms=TERMS):
    plan = images.plan(Header("png", side, side, 100), Options(model="photo"), Limits())
    order, job_id = Order(request_id="", options={}, plan=plan, store="", download_name=""), secrets.token_hex(16)
    return ledger.submit(Submission(job_id, Key(digest=name, name=name), job_id, order), SHIPPED["photo"], terms)


def take(ledger):
    queue = ledger.queue("tiny")
    record = ledger.claim(queue.take(1), "attempt", queue)
    ledger.start(record.id, "attempt")
    return record


@given(st.lists(st.tuples(KEYS, SIDES), min_size=10, max_size=50))
def test_keys_that_wait_get_equal_work_to_within_one_job_and_each_its_own_in_order(ledger, arrivals):
    ledger.steps.redis.flushall()
    waiting, work = [enqueue(ledger, *arrival) for arrival in arrivals], Counter()
    largest = max(record.order.plan.cost for record in waiting)
    while waiting:
        record = take(ledger)
        assert record.id == next(other.id for other in waiting if other.owner == record.owner)
        assert work[record.owner] == min(work[other.owner] for other in waiting)
        work[record.owner] += record.order.plan.cost
        assert work[record.owner] - min(work[other.owner] for other in waiting) <= largest
        waiting = [other for other in waiting if other.id != record.id]


def test_a_key_saves_nothing_up_while_it_is_idle(ledger):
    ledger.steps.redis.flushall()
    for _ in range(20):
        enqueue(ledger, "a")
    assert [take(ledger).owner for _ in range(10)] == ["a"] * 10
    for _ in range(10):
        enqueue(ledger, "b")
    assert "".join(take(ledger).owner for _ in range(8)) == "babababa"


@given(st.lists(st.tuples(KEYS, st.integers(1, 70)), max_size=5))
def test_the_queue_keeps_its_bound_and_each_keys_reserve_and_little_of_it_lies_idle(ledger, bursts):
    ledger.steps.redis.flushall()
    terms, queued = replace(TERMS, max_queued=60), Counter()
    for name, count in bursts:
        for _ in range(count):
            try:
                enqueue(ledger, name, terms=terms)
            except QueueFull:
                break
            queued[name] += 1
        else:
            continue
        assert (queued[name] >= 2, queued.total() >= 54) == (True, True)
    assert ledger.fleet().queue_depth == queued.total() <= 60


def test_the_installed_rq_reads_what_the_script_writes_and_nothing_of_it_stays(ledger):
    ledger.steps.redis.flushall()
    queue, (first, second, third) = ledger.queue("tiny").rq, (enqueue(ledger, "a") for _ in range(3))
    assert type(queue).all(queue.connection) == [queue]
    assert [(job.id, job.get_status(), job.origin) for job in queue.jobs] == [
        (record.id, "queued", "hdanet-tiny") for record in (first, second, third)
    ]
    with pytest.raises(RuntimeError, match="hdanet worker"):
        queue.jobs[0].func()

    assert ledger.queue("tiny").take(1) == first.id
    assert queue.intermediate_queue.get_job_ids() == [first.id]
    ledger.claim(first.id, "attempt", ledger.queue("tiny"))
    assert queue.intermediate_queue.get_job_ids() == []
    ledger.release(first.id, "attempt", "drain")
    ledger.cancel(second.id, "a")
    assert queue.job_ids == [first.id, third.id]
    for record in (first, third):
        ledger.cancel(record.id, "a")
    assert queue.connection.keys("rq:*") == [b"rq:queues"]
