"""Webhooks and share links."""

import threading
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from standardwebhooks import Webhook

import hdanet
from hdanet.api import Event
from hdanet_service.views import JOB_EXAMPLE
from tests.service.helpers import IMAGE, WAIT, ending, enlarges, picture, post, refusal, submit
from tests.service.receiver import SECRET, receiver
from tests.stack import Stack, eventually

ANN, BOB = {"X-API-Key": "ann-secret"}, {"X-API-Key": "bob-secret"}
HOOKS = {"webhook_hosts": "127.0.0.1, Listed.invalid:8443", "webhook_secret": SECRET}


@pytest.fixture(scope="module")
def hooked(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("hooked"), api_keys="ann-secret,bob-secret", **HOOKS).start() as stack:
        yield stack


def test_each_kind_of_ending_is_told_at_the_url_as_it_was_spelt(hooked):
    with receiver() as hook, hdanet.Client(hooked.url, "ann-secret") as client:
        url = f"{hook.url}/Done/%2Fx?Token=AbC"
        good = client.submit(picture(), webhook=url, output_format="PNG")
        damaged = {"image": ("a.jpg", picture(200, 200, "JPEG", quality=95)[:3000])}
        bad = hooked.client.post("/v1/upscale", files=damaged, data={"webhook": url}, headers=ANN).json()
        deleted = client.submit(picture(1200, 900), webhook=url)
        client.delete(deleted.id)
        eventually(lambda: len(hook.heard) == 3)
        told = {delivery.event["data"]["id"]: delivery for delivery in hook.heard}
        types = [told[job].event["type"] for job in (good.id, bad["id"], deleted.id)]
        assert types == ["job.succeeded", "job.failed", "job.canceled"]
        assert {delivery.path for delivery in hook.heard} == {"/Done/%2Fx?Token=AbC"}
        event = hdanet.verify_webhook(told[good.id].body, told[good.id].headers, SECRET)
        assert (event.data, event.data.options["webhook"]) == (client.job(good.id), url)
        assert enlarges(hooked.client.get(event.data.urls.share).content, picture(), 4)
    assert "AbC" not in hooked.gateways[0].log + hooked.workers[0].log


def test_the_client_leaves_a_result_for_the_webhooks_receiver(hooked, tmp_path):
    (tmp_path / "small.png").write_bytes(picture())
    with receiver() as hook, hdanet.Client(hooked.url, "ann-secret") as client:
        client.upscale(tmp_path / "small.png", tmp_path / "large.png", webhook=hook.url)
        (told,) = eventually(lambda: hook.heard)
    event = hdanet.verify_webhook(told.body.decode(), told.headers, SECRET)
    assert hooked.client.get(event.data.urls.share).content == (tmp_path / "large.png").read_bytes()


def test_a_refusal_is_retried_ever_later_a_redirect_is_not_followed_and_410_ends_it(hooked):
    statuses = {"/flaky": [500, 307, 200], "/gone": [410]}
    before = hooked.metric("hdanet_webhooks_total", outcome="retried")
    with receiver(lambda delivery: statuses[delivery.path].pop(0)) as hook:
        for path in statuses:
            submit(hooked, headers=ANN, webhook=hook.url + path)
        eventually(lambda: not statuses["/flaky"])
    assert sorted(delivery.path for delivery in hook.heard) == ["/flaky"] * 3 + ["/gone"]
    first, second, third = (delivery for delivery in hook.heard if delivery.path == "/flaky")
    assert (second.at - first.at > 0.75, third.at - second.at > 2.3) == (True, True)
    assert (first.headers["webhook-id"], first.body) == (third.headers["webhook-id"], third.body)
    assert hooked.metric("hdanet_webhooks_total", outcome="retried") == before + 2
    assert hooked.metric("hdanet_webhooks_total", outcome="abandoned") == 1


def test_a_receiver_that_hangs_holds_up_no_job_and_no_other_receiver(hooked):
    released = threading.Event()
    with receiver(lambda _: released.wait(60) and 204) as hanging, receiver() as prompt:
        jobs = [submit(hooked, headers=ANN, webhook=hanging.url) for _ in range(12)]
        assert [ending(hooked, job, ANN)["status"] for job in jobs] == ["succeeded"] * 12
        submit(hooked, headers=ANN, webhook=prompt.url)
        eventually(lambda: prompt.heard and len(hanging.heard) == 8)
        released.set()
        eventually(lambda: {delivery.event["data"]["urls"]["get"] for delivery in hanging.heard} == set(jobs))


def test_an_ending_is_told_though_no_gateway_ran_then_and_redis_was_killed_since(stack):
    stack.settings |= HOOKS
    gateway = stack.add_gateway()
    with receiver() as hook:
        job = submit(stack, webhook=hook.url)
        gateway.kill()
        worker = stack.add_worker(wait=False)
        worker.wait_for(lambda: "job succeeded" in worker.log)
        for process in (worker, stack.redis):
            process.kill()
        assert not hook.heard
        stack.redis.start(), gateway.start()
        assert eventually(lambda: hook.heard)[0].event["data"]["urls"]["get"] == job
    with stack.connect_redis() as redis:
        eventually(lambda: not redis.keys("hdanet:letter:*") + redis.keys("hdanet:outbox:*"))


@pytest.mark.parametrize(
    ("url", "reason"),
    [
        ("http://unlisted.invalid/", "'unlisted.invalid:80': it is not in HDANET_WEBHOOK_HOSTS"),
        ("https://listed.invalid/", "'listed.invalid:443'"),
        ("https://sub.listed.invalid:8443/", "'sub.listed.invalid:8443'"),
        ("http://127.0.0.1.unlisted.invalid/", "not in HDANET_WEBHOOK_HOSTS"),
        ("http://unlisted.invalid/?127.0.0.1#@127.0.0.1", "'unlisted.invalid:80'"),
        ("http://127.0.0.1@unlisted.invalid/", "no user or password"),
        ("ftp://listed.invalid:8443/", "http or https"),
        ("listed.invalid:8443", "http or https"),
        ("https://listed.invalid:8443/a\r\nb", "http or https"),
        ("https://listed.invalid:8443/" + "a" * 1000, "1,000 characters"),
        ("http://xn--.invalid/", "ebhook"),
        ("http://127.0.0.1:99999/", "http or https"),
        ("http://127.0.0.1:0/", "http or https"),
    ],
    ids=lambda text: text[:40],
)
def test_a_url_that_is_not_listed_makes_no_job(hooked, url, reason):
    assert reason in refusal(post(hooked, headers=BOB, webhook=url), 422, "invalid_option")
    assert hooked.client.get("/v1/jobs", headers=BOB).json()["results"] == []


def test_without_listed_hosts_there_are_no_webhooks(service):
    assert "has not set" in refusal(post(service, webhook="http://unlisted.invalid/"), 422, "invalid_option")


def test_an_idempotency_key_covers_the_webhook(hooked):
    once = ANN | {"Idempotency-Key": "1"}
    with receiver() as hook:
        assert submit(hooked, headers=once, webhook=hook.url) == submit(hooked, headers=once, webhook=hook.url)
        refusal(post(hooked, headers=once, webhook=f"{hook.url}/other"), 422, "idempotency_key_reused")
        eventually(lambda: hook.heard)


def test_a_share_link_needs_no_key_opens_only_its_result_and_ends_with_the_job(hooked):
    job, other = (post(hooked, picture(seed=seed), ANN | WAIT).json() for seed in (0, 1))
    with hdanet.Client(hooked.url, "ann-secret") as client:
        link = client.share_url(job["id"])
    assert link == hooked.url + job["urls"]["share"]
    result = hooked.client.get(link, headers=IMAGE).content
    assert enlarges(result, picture(), 4)
    assert hooked.client.get(link, headers={"Range": "bytes=2-5"}).content == result[2:6]
    for wrong in (link.replace(job["id"], other["id"]), link[:-1], link + "é"):
        refusal(hooked.client.get(wrong), 404, "job_not_found")
    refusal(hooked.client.delete(link), 405, "method_not_allowed")
    refusal(hooked.client.get(job["urls"]["result"], headers={"X-API-Key": link[-32:]}), 401, "unauthorized")
    hooked.client.delete(job["urls"]["get"], headers=ANN)
    refusal(hooked.client.get(link), 404, "job_not_found")
    assert link[-32:] not in hooked.gateways[0].log


BODY = Event(type="job.succeeded", timestamp=datetime.now(UTC), data=JOB_EXAMPLE).model_dump_json().encode()


def signed(body=BODY, age=0, secret=SECRET):
    then = datetime.now(UTC) - timedelta(seconds=age)
    signature = Webhook(secret).sign("msg_1", then, body.decode())
    return {"Webhook-Id": "msg_1", "Webhook-Timestamp": str(int(then.timestamp())), "Webhook-Signature": signature}


def test_the_verifier_takes_what_the_standards_library_signs_and_nothing_stale_or_foreign():
    rotating = signed()
    rotating["Webhook-Signature"] = f"v1a,other v1,é {rotating['Webhook-Signature']}"
    assert hdanet.verify_webhook(BODY, rotating, SECRET).data.id == JOB_EXAMPLE["id"]
    for body, headers, reason in [
        (BODY, signed(age=400), "dated"),
        (BODY, signed(age=-400), "dated"),
        (BODY, signed(secret="whsec_" + "A" * 44), "does not match"),
        (BODY, {}, "lacks"),
        (b"{}", signed(b"{}"), "not an event"),
    ]:
        with pytest.raises(hdanet.InvalidWebhook, match=reason):
            hdanet.verify_webhook(body, headers, SECRET)
    with pytest.raises(hdanet.HDANetError, match="whsec_"):
        hdanet.verify_webhook(BODY, signed(), "")


@given(st.integers(0, len(BODY) - 1), st.sampled_from(list(signed())), st.text())
def test_the_verifier_refuses_any_change(place, header, text):
    changed = BODY[:place] + bytes([BODY[place] ^ 1]) + BODY[place + 1 :]
    for body, headers in [(changed, signed()), (BODY, signed() | {header: text})]:
        with pytest.raises(hdanet.InvalidWebhook):
            hdanet.verify_webhook(body, headers, SECRET)
