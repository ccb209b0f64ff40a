"""Named keys and their roles, the list of jobs, and the operator's commands."""

import json
import re
import signal

import pytest

import hdanet
from tests.service import rigged_worker
from tests.service.helpers import (
    WAIT,
    add_key,
    ending,
    events,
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
from tests.stack import HDANET, Stack, eventually


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    """One slot for thumbnails, so that a held job keeps the others queued."""
    with Stack(tmp_path_factory.mktemp("team"), api_keys="old-secret", slots=1) as stack:
        stack.add_redis()
        worker = stack.add_worker(wait=False, command=rigged_worker.COMMAND)
        stack.add_gateway()
        stack.boss, stack.scraper = add_key(stack, "boss", "operator"), add_key(stack, "scraper", "metrics")
        worker.wait_for(lambda: stack.client.get("/readyz").is_success)
        yield stack
        assert not [event for event in events(stack.gateways[0]) if event["level"] == "error"]


def listed(team, key, path="/v1/jobs", **query):
    return [job["urls"]["get"] for job in team.client.get(path, params=query or None, headers=key).json()["results"]]


def jobs_command(team, key, *words):
    return team.hdanet("jobs", *words, "--server", team.url, api_key=key["X-API-Key"])


def test_a_key_works_once_it_is_made_and_revoking_it_stops_its_jobs(team):
    made = team.hdanet("keys", "add", "ann")
    secret = made.stdout.strip()
    ann, old = {"Authorization": f"Bearer {secret}"}, {"X-API-Key": "old-secret"}
    assert eventually(lambda: team.client.get("/v1/jobs", headers=ann).is_success, 5)
    with holding(team):
        jobs = [running(team, submit(team, headers=ann, output_quality=HELD), ann), submit(team, headers=ann)]
        others = submit(team, headers=old)
        assert "canceled 2 of its jobs" in team.hdanet("keys", "revoke", "ann").stderr
        refusal(post(team, headers=ann), 401, "unauthorized")
        assert [status(team, job, team.boss) for job in jobs] == ["canceled"] * 2
        assert ending(team, others, old)["key_name"] == "env-1"
    eventually(lambda: not files_of(team, jobs[0]) + files_of(team, jobs[1]))
    assert listed(team, add_key(team, "ann")) == []

    table, as_json = (team.hdanet("keys", "list", *words).stdout for words in ([], ["--json"]))
    assert re.findall(r"^ann +user +[-\d]+ [:\d]+ +(.*)", table, re.MULTILINE) == ["revoked", "in use"]
    assert [key["role"] for key in json.loads(as_json)["results"][:2]] == ["operator", "metrics"]
    journal = b"".join(path.read_bytes() for path in (team.folder / "redis").rglob("*.aof")).decode("latin-1")
    page = team.client.get("/metrics", headers=team.scraper).text
    assert secret not in journal + page + table + as_json + made.stderr + "".join(p.log for p in team.processes)
    for process in (team.gateways[0], team.workers[0]):
        assert "ann" in {event.get("key") for event in events(process) if event.get("job_id") == jobs[0][-32:]}


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["add", "boss"], "already a key"),
        (["add", 'a"\x1b[2J:b'], "cannot be a key's name"),
        (["revoke", "x"], "No key"),
    ],
)
def test_a_mistake_with_keys_is_named(team, words, reason):
    done = team.hdanet("keys", *words)
    assert (done.returncode, done.stdout) == (1, "")
    assert reason in done.stderr
    assert done.stderr.removesuffix("\n").isprintable()


def test_an_operator_sees_and_cancels_others_jobs_but_gets_no_picture(team):
    cat, dan = add_key(team, "cat"), add_key(team, "dan")
    done = submit(team, headers=cat | WAIT)
    seen = team.client.get(done, headers=team.boss).json()
    assert (seen["status"], seen["key_name"], seen["urls"]["share"]) == ("succeeded", "cat", None)
    token = team.client.get(done, headers=cat).json()["urls"]["share"][-32:]
    assert token not in team.client.get("/v1/jobs", headers=team.boss).text
    for method, path in [("GET", f"{done}/result"), ("DELETE", done)]:
        refusal(team.client.request(method, path, headers=team.boss), 403, "forbidden")
    with hdanet.Client(team.url, team.boss["X-API-Key"]) as client, pytest.raises(hdanet.ServiceError, match="Only"):
        client.share_url(seen["id"])
    assert (listed(team, team.boss, key_name="cat"), listed(team, dan)) == ([done], [])
    refusal(team.client.get("/v1/jobs?key_name=cat", headers=dan), 403, "forbidden")
    with holding(team):
        job = submit(team, headers=cat, output_quality=HELD)
        assert team.client.post(f"{job}/cancel", headers=team.boss).json()["status"] == "canceled"


def test_usage_is_counted_by_name_and_shown_to_a_metrics_key_which_can_do_nothing_else(team):
    eve = add_key(team, "eve")
    submit(team, picture(40, 25), eve | WAIT)
    submit(team, picture(200, 200, "JPEG", quality=95)[:3000], eve | WAIT)
    assert team.metric("hdanet_key_input_megapixels_total", team.scraper, key="eve") == pytest.approx(0.001)
    assert team.metric("hdanet_key_jobs_total", team.scraper, key="eve", status="failed") == 1
    assert team.metric("hdanet_key_stored_bytes", team.boss, key="eve") > 0
    assert team.metric("hdanet_failures_total", cause="damaged_image") == 1
    assert min(team.metric("hdanet_free_disk_bytes", part=part) for part in ("gateway", "worker")) > 1e8
    for headers in (None, eve):
        assert "hdanet_key_" not in team.client.get("/metrics", headers=headers).text
    for reply in (post(team, headers=team.scraper), team.client.get("/v1/jobs", headers=team.scraper)):
        refusal(reply, 403, "forbidden")


def test_jobs_are_listed_newest_first_by_status_and_in_pages(team, monkeypatch):
    fay = add_key(team, "fay")
    done = [submit(team, headers=fay | WAIT) for _ in range(2)]
    with holding(team):
        held = running(team, submit(team, headers=fay, output_quality=HELD), fay)
        queued = [submit(team, headers=fay) for _ in range(3)]
        assert listed(team, fay) == [*done, held, *queued][::-1]
        assert listed(team, fay, status="Succeeded,processing") == [held, *done[::-1]]
        first = team.client.get("/v1/jobs?status=queued&limit=2", headers=fay).json()
        assert [job["queue_position"] for job in first["results"]] == [3, 2]
        late = submit(team, headers=fay)  # It shifts no page.
        assert listed(team, fay, first["next"]) == queued[:1]
        assert team.client.get(first["next"], headers=fay).json()["next"] is None
        team.client.delete(done[0], headers=fay)

        monkeypatch.setattr("hdanet.client.calls._LARGEST_PAGE", 2)
        with hdanet.Client(team.url, fay["X-API-Key"]) as client:
            assert [job.urls.get for job in client.jobs()] == [done[1], held, *queued, late][::-1]
            assert [job.urls.get for job in client.jobs("queued", limit=3)] == [late, queued[2], queued[1]]
    for query in ("status=done", "limit=0", "before=x", "order=old"):
        refusal(team.client.get(f"/v1/jobs?{query}", headers=fay), 422, "invalid_option")
    ending(team, late, fay)


def test_without_keys_nobody_can_list_jobs(service):
    assert "hdanet keys add" in refusal(service.client.get("/v1/jobs"), 401, "unauthorized")


def test_the_command_lists_watches_and_stops_a_flood(team):
    gus, key = add_key(team, "gus"), team.boss["X-API-Key"]
    with holding(team):
        flood = [submit(team, headers=gus, output_quality=HELD)[-32:] for _ in range(3)]
        running(team, f"/v1/jobs/{flood[0]}", gus)
        own = submit(team, headers=team.boss)[-32:]
        watch = [*HDANET, "jobs", "watch", "--server", team.url]
        everything, one = team.run("all", watch, api_key=key), team.run("one", [*watch, flood[2]], api_key=key)
        shown = jobs_command(team, team.boss, "list", "--of", "gus", "--limit", "2")
        rows = re.findall(r"^(\w+) +gus .* 80×48 +queued, place \d", shown.stdout, re.MULTILINE)
        assert (rows, "raise --limit" in shown.stderr) == ([flood[2], flood[1]], True)
        everything.wait_for(lambda: own in everything.log), one.wait_for(lambda: "queued" in one.log)

        assert jobs_command(team, team.boss, "cancel", "--all").stdout == f"{own}  boss  canceled\n"
        canceled = jobs_command(team, team.boss, "cancel", "--all", "--of", "gus")
        assert (canceled.returncode, canceled.stdout) == (0, "".join(f"{job}  gus  canceled\n" for job in flood[::-1]))
    brief = submit(team, headers=gus | WAIT)[-32:]
    everything.wait_for(lambda: everything.log.count("canceled") == 4 and f"{brief}  gus  succeeded" in everything.log)
    assert (everything.stop(signal.SIGINT), one.popen.wait(60)) == (130, 1)
    assert one.log.endswith(f"{flood[2]}  gus  canceled\n")
    assert jobs_command(team, gus, "watch", brief).returncode == 0
    partly = jobs_command(team, gus, "cancel", own, brief)
    assert (partly.returncode, partly.stdout, own in partly.stderr) == (1, f"{brief}  gus  succeeded\n", True)
    as_json = jobs_command(team, gus, "list", "--status", "succeeded", "--json").stdout
    assert [job["id"] for job in json.loads(as_json)["results"]] == [brief]


def test_a_pause_refuses_new_jobs_lets_the_others_end_and_is_waited_out_by_the_client(team, caplog):
    once = team.boss | {"Idempotency-Key": "1"}
    with holding(team):
        job = submit(team, headers=once, output_quality=HELD)
        pause = team.run("pause", [*HDANET, "pause", "--wait"])
        pause.wait_for(lambda: "queued or running: 1" in pause.log)
        for reply in (post(team, headers=team.boss), team.client.get("/readyz")):
            refusal(reply, 503, "intake_paused")
        assert submit(team, headers=once, output_quality=HELD) == job
        assert (team.metric("hdanet_intake_paused"), pause.alive) == (1, True)
    assert (pause.popen.wait(60), status(team, job, team.boss)) == (0, "succeeded")
    with hdanet.Client(team.url, team.boss["X-API-Key"], patience=0, pause=lambda _: team.hdanet("resume")) as client:
        assert client.wait(client.submit(picture()).id).status == "succeeded"
    assert team.metric("hdanet_intake_paused") == 0
    assert caplog.text.count("is paused by its operator") == 1


def test_only_clearing_the_keys_opens_a_service_again(stack):
    stack.add_gateway()
    submit(stack)
    ann = add_key(stack, "ann")
    refusal(post(stack), 401, "unauthorized")
    assert stack.hdanet("keys", "revoke", "ann").returncode == 0
    refusal(post(stack), 401, "unauthorized")
    with stack.connect_redis() as redis:
        redis.flushall()
    assert stack.hdanet("keys", "clear").returncode == 1  # Nobody has said yes.
    for headers in (None, ann):
        refusal(post(stack, headers=headers), 401, "unauthorized")
    assert stack.hdanet("keys", "clear", "--yes").returncode == 0
    eventually(lambda: post(stack).is_success, 5)


def test_a_pause_on_the_wrong_data_folder_is_an_error(tmp_path):
    with Stack(tmp_path) as stack:
        done = stack.hdanet("pause")
    assert (done.returncode, "HDANET_DATA_DIR" in done.stderr) == (1, True)
