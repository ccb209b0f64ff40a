"""/metrics, and the other ways of looking at a running service."""

import subprocess
import sys

import pytest

from tests.programs import program
from tests.service.helpers import WAIT, blank, ending, holding, picture, running, submit
from tests.service.rigged_worker import HELD
from tests.stack import eventually


def settle(service):
    eventually(lambda: service.metric("hdanet_queue_depth") == service.metric("hdanet_jobs_running") == 0)


def test_the_counters_grow_by_what_the_jobs_report(service):
    series = {
        "jobs": ("hdanet_jobs_total", {"status": "succeeded", "scale": "3"}),
        "megapixels": ("hdanet_input_megapixels_total", {}),
        "skipped": ("hdanet_skipped_megapixels_total", {}),
        "inference": ("hdanet_inference_seconds_total", {}),
        "encodings": ("hdanet_stage_seconds_bucket", {"stage": "encode", "le": "+Inf"}),
        "queue": ("hdanet_stage_seconds_sum", {"stage": "queue"}),
        "tiles": ("hdanet_batch_tiles_sum", {}),
    }

    def read():
        settle(service)
        return {key: service.metric(name, **labels) for key, (name, labels) in series.items()}

    before = read()
    jobs = [ending(service, submit(service, data, scale=3))["metrics"] for data in (picture(40, 25), blank(400, 300))]
    assert [job["skipped_share"] for job in jobs] == [0, 1]
    assert {key: value - before[key] for key, value in read().items()} == pytest.approx(
        {
            "jobs": 2,
            "megapixels": 0.121,
            "skipped": 0.12,
            "inference": sum(job["inference_seconds"] for job in jobs),
            "encodings": 2,
            "queue": sum(job["queue_seconds"] for job in jobs),
            "tiles": sum(job["tiles"] for job in jobs),
        },
        abs=1e-5,
    )


def test_the_gauges_show_the_queue(service):
    settle(service)
    with holding(service):
        jobs = [submit(service, blank(300, 300), output_quality=HELD, scale=2) for _ in range(17)]
        running(service, jobs[0])
        eventually(lambda: service.metric("hdanet_queue_depth") + service.metric("hdanet_jobs_running") == 17)
        assert service.metric("hdanet_queue_depth") > 0
        assert service.metric("hdanet_queue_oldest_seconds") > 0
        assert service.metric("hdanet_workers") == 1
        for job in reversed(jobs):
            service.client.delete(job)
        settle(service)
    assert service.metric("hdanet_queue_oldest_seconds") == 0


def test_requests_are_counted_by_route_template(service):
    job = submit(service, headers=WAIT)
    service.client.get(f"{job}/result")
    service.client.request("PROPFIND", "/made-up-path")
    assert eventually(lambda: service.metric("hdanet_http_requests_total", method="other", route="other", status="404"))
    assert service.metric("hdanet_http_requests_total", route="/v1/jobs/{id}/result", status="200") >= 1
    assert job[-32:] not in service.client.get("/metrics").text


def test_promtool_has_no_complaint(service):
    submit(service, headers=WAIT)
    page = service.client.get("/metrics").content
    checked = subprocess.run([program("promtool"), "check", "metrics"], input=page, capture_output=True)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, b"")


def test_rq_info_shows_the_queues_and_the_worker(service):
    submit(service, headers=WAIT)
    command = [sys.executable, "-m", "rq.cli", "info", "--url", service.settings["redis_url"]]
    shown = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert shown.startswith("hdanet-")
    assert f"{service.workers[0].pid}): started hdanet-tiny" in shown


def test_a_healthy_worker_keeps_touching_its_file(service):
    (service.folder / "healthy").unlink()
    eventually((service.folder / "healthy").exists)
