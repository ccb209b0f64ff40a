import io
import json
import socket
from contextlib import contextmanager

import numpy as np
from PIL import Image

from hdanet_jobs.keys import Keys
from hdanet_jobs.ledger import Ledger
from hdanet_jobs.settings import ServiceSettings
from tests.stack import eventually

WAIT = {"Prefer": "wait=60"}
IMAGE = {"Accept": "image/*"}
LASTING_KEYS = tuple(
    f"hdanet:{name}" for name in ("counters", "keys", "rewritten", "state", "stored", "turns", "workers")
)
"""What Redis holds when there is no job."""


def picture(width=20, height=12, format="PNG", seed=0, **save):
    """Smooth, so that its enlargement shrinks back to it, and different for each seed."""
    knots = np.random.default_rng(seed).integers(30, 225, (height // 8 + 2, width // 8 + 2, 3), dtype=np.uint8)
    Image.fromarray(knots).resize((width, height), Image.Resampling.BICUBIC).save(file := io.BytesIO(), format, **save)
    return file.getvalue()


def blank(width, height):
    Image.new("RGB", (width, height), "white").save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()


def enlarges(result, original, scale):
    large, small = (Image.open(io.BytesIO(data)).convert("RGB") for data in (result, original))
    if large.size != (small.width * scale, small.height * scale):
        return False
    return np.abs(np.asarray(large.reduce(scale), float) - np.asarray(small)).mean() < 4


def post(stack, data=None, headers=None, gateway=None, **options):
    url = f"{gateway.url if gateway else ''}/v1/upscale"
    return stack.client.post(url, content=data or picture(), params=options, headers=headers)


def submit(stack, data=None, headers=None, gateway=None, **options):
    """Gives the job's path."""
    reply = post(stack, data, headers, gateway, **options)
    assert reply.status_code in (200, 202), reply.text
    return reply.headers["location"]


def status(stack, job, headers=None):
    return stack.client.get(job, headers=headers).json().get("status")


def running(stack, job, headers=None):
    eventually(lambda: status(stack, job, headers) == "processing")
    return job


def ending(stack, job, headers=None):
    headers = WAIT | (headers or {})
    return eventually(lambda: (now := stack.client.get(job, headers=headers).json()).get("completed_at") and now, 180)


@contextmanager
def ledger_of(stack):
    ledger = Ledger(ServiceSettings(redis_url=stack.settings["redis_url"]))
    with ledger.steps.redis:
        yield ledger


def add_key(stack, name, role="user"):
    """Gives the headers that send it, once the gateway knows it."""
    with ledger_of(stack) as ledger:
        headers = {"X-API-Key": Keys(ledger.steps).add(name, role)}
    eventually(lambda: stack.client.get("/v1/jobs", headers=headers).status_code != 401)
    return headers


def refusal(reply, status, code):
    """Gives the detail, having checked the whole form of the problem."""
    assert (reply.status_code, reply.headers["content-type"]) == (status, "application/problem+json"), reply.text
    problem = reply.json()
    assert (problem["status"], problem["code"]) == (status, code)
    assert ("retry-after" in reply.headers) == (status in (429, 503))
    assert "Traceback" not in reply.text
    assert "/tmp" not in reply.text
    return problem["detail"]


def record(job):
    """The job's key in Redis."""
    return f"hdanet:job:{job[-32:]}"


def files_of(stack, job):
    return [path for path in stack.files() if job[-32:] in path.name]


def events(process):
    """Every whole line of the log must be JSON."""
    return [json.loads(line) for line in process.log.split("\n")[:-1]]


def told(process, job):
    return [event["event"] for event in events(process) if event.get("job_id") == job[-32:]]


@contextmanager
def holding(stack):
    """Meanwhile, a rigged worker's HELD and DEAF jobs do not end."""
    stack.data_dir.mkdir(exist_ok=True)
    (stack.data_dir / "hold").touch()
    try:
        yield
    finally:
        (stack.data_dir / "hold").unlink()


@contextmanager
def raw_post(gateway, *headers, body=b"", query=""):
    """A connection on which a request has begun."""
    with socket.create_connection(("127.0.0.1", gateway.port), timeout=30) as connection:
        lines = [f"POST /v1/upscale{query} HTTP/1.1", "Host: 127.0.0.1", *headers, "", ""]
        connection.sendall("\r\n".join(lines).encode() + body)
        yield connection
