"""Gateways and workers that share nothing but Redis and an S3 store."""

import re

import pytest

from tests.service.helpers import IMAGE, ending, enlarges, events, picture, post, refusal, submit
from tests.stack import Stack, eventually


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("fleet")) as stack:
        stack.add_redis()
        stack.moto = stack.add_s3()
        stack.add_worker(wait=False)
        stack.add_worker(wait=False, data_dir=stack.folder / "second")
        for name in ("third", "fourth"):
            stack.add_gateway(data_dir=stack.folder / name)
        eventually(lambda: stack.metric("hdanet_workers") == 2, 180)
        yield stack


def objects(fleet):
    # moto lists a bucket to anyone.
    return re.findall(
        r"<Key>hdanet/((?:uploads|results)/.*?)</Key>", fleet.client.get(f"{fleet.moto.url}/pictures").text
    )


def test_each_serves_the_others_jobs(fleet):
    jobs = []
    for number in range(8):
        here, there = fleet.gateways[:: 1 if number % 2 else -1]
        data = picture(seed=number)
        job = submit(fleet, data, gateway=here, scale=2)
        result = fleet.client.get(f"{there.url}{job}/result", headers=IMAGE)
        assert enlarges(result.content, data, 2)
        part = fleet.client.get(f"{here.url}{job}/result", headers={"Range": "bytes=10-19"})
        assert part.content == result.content[10:20]
        jobs.append(there.url + job)
    for worker in fleet.workers:
        assert any(event["event"] == "job succeeded" for event in events(worker))
    for gateway in fleet.gateways:
        assert 'hdanet_jobs_total{scale="2",status="succeeded"} 8.0' in fleet.client.get(f"{gateway.url}/metrics").text
    eventually(lambda: len(objects(fleet)) == 8)
    for job in jobs:
        fleet.client.delete(job)
    assert not objects(fleet)
    assert not list(fleet.folder.glob("*/scratch/*"))


def test_files_of_several_parts_go_through_whole(fleet):
    data = picture(40, 30) + bytes(11_000_000)
    assert enlarges(post(fleet, data, IMAGE).content, data, 4)


def test_a_store_that_is_away_gives_503_and_recovers(fleet):
    done = ending(fleet, submit(fleet))["urls"]["result"]
    fleet.moto.kill()
    for reply in (post(fleet), fleet.client.get(done)):
        refusal(reply, 503, "store_unavailable")
    eventually(lambda: fleet.client.get("/readyz").json().get("code") == "store_unavailable")

    fleet.moto.start().wait_for(lambda: fleet.client.get(fleet.moto.url).is_success)  # It comes back empty.
    assert "bucket" in refusal(fleet.client.get(done), 503, "store_unavailable")
    fleet.client.put(f"{fleet.moto.url}/pictures")
    refusal(fleet.client.get(done), 410, "file_lost")
    assert enlarges(post(fleet, headers=IMAGE).content, picture(), 4)
    eventually(lambda: fleet.client.get("/readyz").is_success)
    assert not any("test-secret" in process.log for process in fleet.processes)
