"""Bad requests get a clear 4xx, leave nothing behind, and the service carries on."""

import http.client
import json
import time

import pytest
from PIL import Image

from tests.service.helpers import IMAGE, blank, ending, picture, post, raw_post, refusal, submit
from tests.stack import Stack, eventually

FORM = {"Content-Type": "multipart/form-data; boundary=b"}
OPENING = b'--b\r\nContent-Disposition: form-data; name="image"; filename="a.png"\r\n\r\n'


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    limits = {"max_upload_mb": 0.1, "max_output_megapixels": 1, "max_frames": 2, "upload_timeout_seconds": 1.5}
    with Stack(tmp_path_factory.mktemp("strict"), **limits).start(workers=0) as stack:
        yield stack


@pytest.fixture
def untouched(strict):
    yield strict
    eventually(lambda: not strict.files(), 10)
    assert strict.metric("hdanet_queue_depth") == 0
    assert '"level": "error"' not in strict.gateways[0].log


def answer(connection):
    with http.client.HTTPResponse(connection) as reply:
        reply.begin()
        return reply.status, json.loads(reply.read())["code"]


def animation(frames):
    more = [Image.new("RGB", (20, 12), (60 * number, 0, 0)) for number in range(frames - 1)]
    return picture(format="GIF", save_all=True, append_images=more)


@pytest.mark.parametrize(
    ("sent", "status", "code", "named"),
    [
        ({"content": b"Dear diary"}, 415, "not_an_image", "text"),
        ({"json": {"image": "http://127.0.0.1/a.png"}}, 415, "not_an_image", "URLs are not fetched"),
        ({}, 422, "missing_image", "empty"),
        ({"files": {"image": ("a.png", b"")}}, 422, "missing_image", "empty"),
        ({"files": {"scale": (None, "2")}}, 422, "missing_image", "'image'"),
        ({"files": {"file": ("a.png", picture())}}, 422, "invalid_option", "'file'"),
        ({"files": [("image", picture()), ("image", picture())]}, 422, "invalid_option", "twice"),
        ({"content": picture(), "params": {"scale": 17}}, 422, "invalid_option", "'17'"),
        ({"content": picture(), "params": {"sacle": 2}}, 422, "invalid_option", "sacle"),
        ({"files": {"image": picture(), "scale": (None, "17")}}, 422, "invalid_option", "1 to 16"),
        ({"files": {"image": picture(), "scale": (None, "2" * 2000)}}, 422, "invalid_option", "1000 bytes"),
        ({"files": {"image": picture(), "scale": (None, "3")}, "params": {"scale": 2}}, 422, "invalid_option", "twice"),
        ({"content": blank(300, 300)}, 422, "too_many_pixels", "1.44"),
        ({"content": animation(3)}, 422, "too_many_pixels", "3 frames"),
        ({"content": animation(2), "params": {"output_format": "jpg"}}, 422, "unsuitable_format", "frame"),
        ({"content": bytes(100_001)}, 413, "too_many_bytes", "100,001 bytes; the limit is 100,000"),
        ({"files": {"image": bytes(100_001)}}, 413, "too_many_bytes", "100,000"),
        ({"content": b"x", "headers": {"Content-Type": "multipart/form-data"}}, 400, "malformed_request", "boundary"),
        ({"content": picture(), "headers": FORM}, 400, "malformed_request", "multipart"),
        ({"content": OPENING + picture(), "headers": FORM}, 400, "malformed_request", "closing boundary"),
    ],
)
def test_bad_uploads(untouched, sent, status, code, named):
    assert named in refusal(untouched.client.post("/v1/upscale", **sent), status, code)


@pytest.mark.parametrize("job", ["0" * 32, "x", "%00", "..%2e", "hdanet:stored", "海"])
def test_unknown_jobs(untouched, job):
    for method, suffix in [("GET", ""), ("GET", "/result"), ("POST", "/cancel"), ("DELETE", "")]:
        refusal(untouched.client.request(method, f"/v1/jobs/{job}{suffix}"), 404, "job_not_found")


def test_unknown_addresses_and_methods(untouched):
    refusal(untouched.client.get("/v2/upscale"), 404, "not_found")
    refusal(untouched.client.get("/static/%2e%2e/app.py"), 404, "not_found")
    reply = untouched.client.put("/v1/jobs/x")
    refusal(reply, 405, "method_not_allowed")
    assert reply.headers["allow"] == "DELETE, GET, HEAD"


def test_the_byte_limit_holds_without_a_content_length(untouched):
    for start, headers in [(b"", {}), (OPENING, FORM)]:
        body = iter([start, *[bytes(50_000)] * 100])
        refusal(untouched.client.post("/v1/upscale", content=body, headers=headers), 413, "too_many_bytes")


@pytest.mark.parametrize(("query", "status"), [("", 413), ("?scale=17", 422)])
def test_a_client_that_asks_first_is_refused_before_it_sends(untouched, query, status):
    with raw_post(untouched.gateways[0], "Content-Length: 900000", "Expect: 100-continue", query=query) as connection:
        assert connection.recv(12) == b"HTTP/1.1 %d" % status


def test_a_client_that_reads_only_after_sending_everything_still_sees_the_refusal(untouched):
    with raw_post(untouched.gateways[0], "Content-Length: 40000000", "Connection: close") as connection:
        connection.sendall(bytes(40_000_000))
        assert answer(connection) == (413, "too_many_bytes")


@pytest.mark.parametrize("drops", [0, 4])
def test_a_stalled_or_trickling_upload_is_cut_off(untouched, drops):
    with raw_post(untouched.gateways[0], "Content-Length: 9000", body=bytes(2000)) as connection:
        for _ in range(drops):
            time.sleep(0.2)
            connection.sendall(b"x")
        assert answer(connection) == (408, "upload_stalled")
        assert connection.recv(1) == b""


def test_a_client_that_hangs_up_in_mid_upload_leaves_nothing(untouched):
    with raw_post(untouched.gateways[0], "Content-Length: 90000", body=bytes(2000)) as connection:
        eventually(lambda: connection.sendall(bytes(1000)) or untouched.files())
    eventually(lambda: untouched.metric("hdanet_http_requests_total", status="499") == 1)


def test_damage_behind_a_sound_header_fails_the_job(service):
    cut = picture(200, 200, "JPEG", quality=95)[:3000]
    assert ending(service, submit(service, cut))["error"]["code"] == "damaged_image"
    refusal(post(service, cut, IMAGE), 422, "damaged_image")
    assert post(service, headers=IMAGE).is_success
