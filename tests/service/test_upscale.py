"""The main job, as each kind of client asks for it."""

import io
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import numpy as np
import pytest
from PIL import Image

from hdanet.types import MODELS
from hdanet_jobs.record import FORMAT_VERSION
from tests.programs import program
from tests.service.helpers import (
    IMAGE,
    WAIT,
    ending,
    enlarges,
    files_of,
    holding,
    picture,
    post,
    raw_post,
    record,
    refusal,
    running,
    status,
    submit,
    told,
)
from tests.service.rigged_worker import BUGGY, DEAF, HELD
from tests.stack import eventually


def test_a_job_from_upload_to_result(service):
    data = picture(33, 21, "JPEG", quality=95, subsampling=0)
    reply = service.client.post("/v1/upscale", files={"image": ("holiday.jpeg", data)}, data={"scale": "3"})
    accepted = reply.json()
    assert (reply.status_code, accepted["status"], accepted["metrics"]) == (202, "queued", None)
    assert reply.headers["location"] == accepted["urls"]["get"]
    assert re.fullmatch("[0-9a-f]{32}", accepted["id"])

    job = ending(service, reply.headers["location"])
    result = service.client.get(job["urls"]["result"])
    assert enlarges(result.content, data, 3)
    assert result.headers["content-type"] == "image/jpeg"
    assert result.headers["content-disposition"] == 'inline; filename="holiday-x3.jpg"'
    assert (job["status"], job["progress"], job["error"]) == ("succeeded", 1, None)
    assert (accepted["model"], accepted["model_reason"], job["model"] in MODELS) == ("auto", None, True)
    assert job["input"] == {"width": 33, "height": 21, "format": "jpeg", "frames": 1}
    assert job["output"] == {"width": 99, "height": 63, "format": "jpeg", "bytes": len(result.content)}
    metrics = job["metrics"]
    assert min(metrics[name] for name in ("tiles", "inference_seconds", "megapixels_per_second")) > 0
    assert (metrics["gpu_seconds"] > 0) == (metrics["device"] == "cuda")
    times = [datetime.fromisoformat(job[f"{name}_at"]) for name in ("created", "started", "completed", "expires")]
    assert times == sorted(times)
    assert abs(times[3] - times[2] - timedelta(hours=24)) < timedelta(seconds=0.01)
    eventually(lambda: [path.parent.name for path in files_of(service, job["id"])] == ["results"])


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_set5_scores_as_the_reference_does(service, shared, monkeypatch, scale):
    monkeypatch.syspath_prepend(shared / "reference")
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    import score

    network = score.load(shared / "weights" / f"clean-x{scale}.safetensors")
    ours, theirs = [], []
    for small, large in score.pairs(shared / "benchmarks" / "Set5", scale):
        Image.fromarray(small).save(file := io.BytesIO(), "PNG")
        result = Image.open(io.BytesIO(post(service, file.getvalue(), IMAGE, scale=scale, model="clean").content))
        ours.append(score.compare(np.asarray(result), large, scale)[0])
        theirs.append(score.compare(score.enlarge(network, small, scale), large, scale)[0])
    assert len(ours) == 5
    assert np.mean(ours) == pytest.approx(np.mean(theirs), abs=0.03)


@pytest.mark.parametrize(
    "arguments",
    [
        ["-F", "image=@in.png", "-F", "scale= 2X "],
        ["-F", "scale=2.0", "-F", "image=<in.png", "-F", "model="],
        ["-F", "image=@in.png;type=text/plain;filename=a.txt", "-F", "scale=2", "-H", "Expect: 100-continue"],
        ["--data-binary", "@in.png", "--url-query", "scale=x2"],
        ["--data-binary", "@in.png", "--url-query", "scale=2", "-H", "Transfer-Encoding: chunked"],
        ["--data-binary", "@in.png", "--url-query", "scale=2", "--http1.0"],
        ["--data-binary", "@in.png", "--url-query", "scale=2", "--http2"],
    ],
)
def test_curl(service, tmp_path, arguments):
    (tmp_path / "in.png").write_bytes(picture())
    command = [
        program("curl"),
        "-sSL",
        "--noproxy",
        "*",
        "-H",
        "Accept: image/*",
        *arguments,
        f"{service.url}/v1/upscale",
    ]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=90, check=True).stdout
    assert result.startswith(b"\x89PNG"), result
    assert enlarges(result, picture(), 2)


@pytest.mark.parametrize(
    ("accept", "answer"),
    [
        ("*/*", "application/json"),
        ("text/html,application/xml;q=0.9,image/avif,image/webp,image/apng,*/*;q=0.8", "application/json"),
        ("application/json, image/*", "application/json"),
        ("image/*;q=0", "application/json"),
        ("application/json;q=0.5, IMAGE/*", "image/png"),
        ("*/*, image/*", "image/png"),
        ("image/avif,image/webp,image/apng,image/*,*/*;q=0.8", "image/png"),
        ("image/webp", "image/webp"),
    ],
)
def test_accept_chooses_the_answer(service, accept, answer):
    assert post(service, headers={"Accept": accept}).headers["content-type"] == answer


def test_waits_end_with_the_job_or_with_their_time(service):
    assert post(service, headers={"Prefer": "respond-async, wait=9999"}).status_code == 200
    assert post(service, headers={"Prefer": "wait=soon"}).status_code == 202
    brief = {"Prefer": "wait=0.2"}
    with ThreadPoolExecutor() as pool:
        with holding(service):
            reply = post(service, headers=brief, output_quality=HELD)
            assert reply.status_code == 202
            job = running(service, reply.headers["location"])
            assert "processing" in refusal(service.client.get(f"{job}/result"), 409, "job_not_finished")
            again = service.client.get(f"{job}/result", headers=IMAGE | brief)
            assert (again.status_code, again.headers["location"]) == (303, f"{job}/result")
            moved = post(service, headers=IMAGE | brief, output_quality=HELD)
            assert moved.status_code == 303
            image = pool.submit(service.client.get, moved.headers["location"], headers=IMAGE)
            state = pool.submit(service.client.get, job, headers=WAIT)
            assert service.client.get(job, headers=brief).json()["status"] == "processing"
            assert not image.done()
        assert enlarges(image.result(30).content, picture(), 4)
        assert state.result(30).json()["status"] == "succeeded"


def test_many_waits_at_once_each_get_their_own_picture(service):
    pictures = [picture(8 + seed % 5, 8, seed=seed) for seed in range(60)]
    with ThreadPoolExecutor(60) as pool:
        replies = pool.map(lambda data: post(service, data, IMAGE, scale=2), pictures)
    assert all(enlarges(reply.content, data, 2) for reply, data in zip(replies, pictures, strict=True))


def test_results_take_head_ranges_and_etags(service):
    url = f"{submit(service, picture(180, 170), WAIT, output_format='tiff')}/result"
    whole = service.client.get(url)
    size, etag = len(whole.content), whole.headers["etag"]
    head = service.client.head(url)
    assert (head.content, head.headers["content-length"], head.headers["etag"]) == (b"", str(size), etag)
    for asked, part in {"0-0": slice(0, 1), "5-": slice(5, size), "-7": slice(size - 7, size)}.items():
        reply = service.client.get(url, headers={"Range": f"bytes={asked}", "If-Range": etag})
        assert (reply.status_code, reply.content) == (206, whole.content[part])
        assert reply.headers["content-range"] == f"bytes {part.start}-{part.stop - 1}/{size}"
    for ignored in ({"Range": "bytes=0-1,5-6"}, {"Range": "bytes=9-3"}, {"Range": "bytes=0-1", "If-Range": '"old"'}):
        assert service.client.get(url, headers=ignored).content == whole.content
    beyond = service.client.get(url, headers={"Range": f"bytes={size}-"})
    refusal(beyond, 416, "range_not_satisfiable")
    assert beyond.headers["content-range"] == f"bytes */{size}"
    assert service.client.get(url, headers={"If-None-Match": f'"old", W/{etag}'}).status_code == 304


def test_a_download_name_stays_one_harmless_name(service):
    reply = service.client.post("/v1/upscale", files={"image": ("../海 100%;.png", picture())}, headers=IMAGE)
    encoded = "%E6%B5%B7%20100%25%3B-x4.png"
    assert reply.headers["content-disposition"] == f"inline; filename=\"_ 100__-x4.png\"; filename*=UTF-8''{encoded}"


def test_an_idempotency_key_makes_one_job_of_concurrent_repeats(service):
    key = {"Idempotency-Key": "order-1"}
    before = set(service.files())
    with ThreadPoolExecutor(12) as pool:
        (job,) = set(pool.map(lambda _: submit(service, headers=key | WAIT, scale=2), range(12)))
    respelt = service.client.post("/v1/upscale", files={"image": picture()}, data={"scale": "x2"}, headers=key)
    assert respelt.headers["location"] == job
    refusal(post(service, headers=key, scale=3), 422, "idempotency_key_reused")
    refusal(post(service, picture(seed=1), key, scale=2), 422, "idempotency_key_reused")
    eventually(lambda: len(set(service.files()) - before) == 1)
    service.client.delete(job)
    assert submit(service, headers=key | WAIT, scale=3) != job


def test_cancel_stops_the_network_in_mid_picture(service):
    job = submit(service, picture(2600, 2000, "JPEG"), scale=2)
    eventually(lambda: 0 < service.client.get(job).json()["progress"] < 1)
    canceled = service.client.post(f"{job}/cancel").json()
    assert canceled["status"] == "canceled"
    eventually(lambda: "job withdrawn" in told(service.workers[0], job), 15)
    assert not files_of(service, job)
    assert service.client.post(f"{job}/cancel").json() == canceled
    refusal(service.client.get(f"{job}/result"), 409, "job_canceled")


def test_cancel_leaves_an_ended_job_alone_and_delete_removes_it(service):
    job = submit(service, headers=WAIT)
    assert service.client.post(f"{job}/cancel").json()["status"] == "succeeded"
    assert service.client.get(f"{job}/result").is_success
    assert service.client.delete(job).status_code == 204
    assert not files_of(service, job)
    refusal(service.client.get(job), 404, "job_not_found")
    refusal(service.client.delete(job), 404, "job_not_found")


@pytest.mark.parametrize(("method", "suffix", "after"), [("POST", "/cancel", "canceled"), ("DELETE", "", 404)])
def test_a_result_that_comes_after_the_cancel_is_thrown_away(service, method, suffix, after):
    with holding(service):
        job = running(service, submit(service, output_quality=DEAF))
        eventually(lambda: len(files_of(service, job)) == 2)
        upload = next(path for path in files_of(service, job) if path.parent.name == "uploads")
        data = upload.read_bytes()
        succeeded = service.metric("hdanet_jobs_total", status="succeeded")
        assert service.client.request(method, job + suffix).is_success
        upload.write_bytes(data)  # As if the worker had decoded it already.
    eventually(lambda: "job withdrawn" in told(service.workers[0], job))
    eventually(lambda: files_of(service, job) == [upload])
    upload.unlink()
    assert status(service, job) == after
    assert service.metric("hdanet_jobs_total", status="succeeded") == succeeded


def test_a_client_that_hangs_up_before_it_knows_its_job_stops_it(service):
    data, query = picture(), f"?output_quality={HELD}"
    headers = f"Content-Length: {len(data)}", "Accept: image/*"
    eventually(lambda: service.metric("hdanet_jobs_running") == 0)
    with holding(service):
        with raw_post(service.gateways[0], *headers, body=data, query=query):
            eventually(lambda: service.metric("hdanet_jobs_running") == 1)
        eventually(lambda: service.metric("hdanet_jobs_running") == 0)
        canceled = service.metric("hdanet_jobs_total", status="canceled")
        with raw_post(service.gateways[0], *headers, "Idempotency-Key: back soon", body=data, query=query):
            eventually(lambda: service.metric("hdanet_jobs_running") == 1)
    assert post(service, data, IMAGE | {"Idempotency-Key": "back soon"}, output_quality=HELD).is_success
    assert service.metric("hdanet_jobs_total", status="canceled") == canceled


def test_a_bug_fails_the_job_once_and_shows_nothing_of_itself(service):
    job = ending(service, submit(service, output_quality=BUGGY))
    assert (job["status"], job["error"]["code"]) == ("failed", "internal_error")
    assert "bug" not in refusal(service.client.get(job["urls"]["result"]), 409, "job_failed")
    assert told(service.workers[0], job["id"]).count("job met a fault") == 1
    eventually(lambda: not files_of(service, job["id"]))


@pytest.mark.parametrize("harm", [lambda path: path.write_bytes(path.read_bytes()[:-1]), lambda path: path.unlink()])
def test_a_result_that_a_power_cut_took_is_not_served(service, harm):
    job = submit(service, headers=WAIT)
    harm(next(path for path in files_of(service, job) if path.parent.name == "results"))
    refusal(service.client.get(f"{job}/result"), 410, "file_lost")


def test_a_record_of_another_format_is_not_misread(service):
    job = submit(service, headers=WAIT)
    with service.connect_redis() as redis:
        assert redis.hincrby(record(job), "version") == FORMAT_VERSION + 1
    assert f"format {FORMAT_VERSION + 1}" in refusal(service.client.get(job), 409, "incompatible_job")
    assert service.client.delete(job).status_code == 204


def test_a_size_in_pixels_shows_in_the_job_the_name_and_the_metrics(service):
    before = service.metric("hdanet_jobs_total", status="succeeded", scale="other")
    files = {"image": ("shop.png", picture(200, 120)), "width": (None, "500"), "scale": (None, "")}
    job = service.client.post("/v1/upscale?height=500&dpi=300", files=files, headers=WAIT).json()
    assert (job["scale"], job["output"]["width"], job["output"]["height"]) == (2.5, 500, 300)
    assert (job["options"]["scale"], job["options"]["width"]) == (None, 500)
    assert "shop-500x300.png" in service.client.get(job["urls"]["result"]).headers["content-disposition"]
    assert service.metric("hdanet_jobs_total", status="succeeded", scale="other") == before + 1
    assert "place of scale" in refusal(post(service, scale=4, width=500), 422, "invalid_option")


def test_a_job_says_which_model_auto_chose_and_why(service):
    grain = np.random.default_rng(0).normal(128, 10, (64, 64)).round().astype(np.uint8)
    Image.fromarray(grain).save(scan := io.BytesIO(), "TIFF")
    job = ending(service, submit(service, scan.getvalue()))
    assert (job["options"]["model"], job["model"], job["strength"]) == ("auto", "restore", 1)
    assert job["model_reason"].startswith("It has noise")
    assert 0 < job["metrics"]["auto_seconds"] <= job["metrics"]["decode_seconds"]
