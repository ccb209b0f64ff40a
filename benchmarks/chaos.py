"""Runs mixed jobs through two gateways and two workers while they and Redis are killed at random, then checks that no
job is lost or wrong, that every ending reached its webhook, that each key's counters and list add up, and that memory
and disk are back where they began.

Usage, from the checkout: python -m benchmarks.chaos [--jobs 500] [--seed 1] [--s3]. Exits with 1 if a check fails.
"""

import argparse
import io
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product

import httpx
import numpy as np
import psutil
from PIL import Image

from tests.service.helpers import LASTING_KEYS, add_key, enlarges, events, picture
from tests.service.receiver import SECRET, receiver
from tests.stack import Stack, eventually

FORMATS = {"PNG": {}, "BMP": {}, "TIFF": {}, "JPEG": {"quality": 95, "subsampling": 0}, "WEBP": {"lossless": True}}
SETTINGS = {"lease_seconds": 4, "sweep_seconds": 2, "upload_timeout_seconds": 10, "threads": 1}
WEBHOOKS = {"webhook_hosts": "127.0.0.1", "webhook_secret": SECRET}
OPTIONS = [
    *({"scale": scale} for scale in (2, 3, 4, 2, 3, 4, 2.5, 5)),
    {"width": 300, "dpi": 300},
    {"scale": 2, "model": "restore", "strength": 0.5},
    {"scale": 2, "model": "graphics", "edges": "wrap"},
    {"scale": 3, "model": "pixel", "metadata": "no-location", "alpha": "data"},
]
PATIENCE_SECONDS = 300
"""A job that has not ended after this long is lost."""


@dataclass
class Case:
    number: int
    data: bytes
    options: dict
    key: str
    fate: str
    """`sound`, `damaged`, or `canceled`: sound, but canceled right after its acceptance."""
    job: dict | None = None
    result: bytes = b""


def make_case(number, chance):
    fate = chance.choices(["sound", "damaged", "canceled"], [88, 5, 7])[0]
    low, high = chance.choices([(8, 64), (64, 160), (270, 320)], [75, 20, 5])[0]
    if fate == "damaged":
        data = picture(200, 200, "JPEG", number, quality=95)[:3000]
    else:
        name = chance.choice(list(FORMATS))
        data = picture(chance.randint(low, high), chance.randint(low, high), name, number, **FORMATS[name])
    return Case(number, data, chance.choice(OPTIONS), chance.choices(["ann", "bob"], [3, 1])[0], fate)


def ask(stack, key, method, path, headers=None, **request):
    """As a client should: any gateway, and again after a broken connection, 429 or 503."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            url = random.choice(stack.gateways).url + path
            reply = stack.client.request(method, url, headers=stack.keys.get(key, {}) | (headers or {}), **request)
            if reply.status_code not in (429, 503):
                return reply.raise_for_status()
        time.sleep(0.3)
    raise TimeoutError(f"{method} {path}")


def play(stack, case, name):
    """Leaves `case.job` None if the job is lost."""
    options = case.options | {"webhook": f"{stack.receiver.url}/{name}"}
    request = {"content": case.data, "params": options, "headers": {"Idempotency-Key": name}}
    try:
        job, deadline = (
            ask(stack, case.key, "POST", "/v1/upscale", **request).json(),
            time.monotonic() + PATIENCE_SECONDS,
        )
        if case.fate == "canceled":
            ask(stack, case.key, "POST", job["urls"]["cancel"])
        while not job["completed_at"]:
            if time.monotonic() > deadline:
                raise TimeoutError(job["id"])
            job = ask(stack, case.key, "GET", job["urls"]["get"], headers={"Prefer": "wait=20"}).json()
        if job["status"] == "succeeded":
            case.result = ask(stack, None, "GET", job["urls"]["share"]).content
        case.job = job
    except (httpx.HTTPStatusError, TimeoutError) as error:
        print(f"job {case.number} is lost: {error}", file=sys.stderr)


def outcome(case):
    return case.job["error"]["code"] if case.job["error"] else case.job["status"]


def is_right(case, calm):
    """`calm` is the same job with nothing killed. Batches differ, so results may by rounding."""
    allowed = {"sound": ["succeeded"], "damaged": ["damaged_image"], "canceled": ["canceled", "succeeded"]}[case.fate]
    if outcome(case) not in allowed:
        return outcome(case) == "worker_crashed"  # Hit three times: that is the promised cause.
    if not case.result:
        return True
    ours, theirs = (np.asarray(Image.open(io.BytesIO(run.result)), float) for run in (case, calm))
    # Only `clean` keeps to its input closely enough to be judged by it: the others also smooth or redraw.
    judged = case.job["model"] == "clean" and isinstance(scale := case.options.get("scale"), int)
    faithful = not judged or enlarges(case.result, case.data, scale)
    return faithful and ours.shape == theirs.shape and np.abs(ours - theirs).mean() < 0.5


def wreak_havoc(stack, chance, pause, stop, kills):
    roles = {"worker": stack.workers, "gateway": stack.gateways, "Redis": [stack.redis]}
    while not stop.wait(chance.uniform(0.5, 1.5) * pause):
        role = chance.choice(list(roles))
        victim = chance.choice(roles[role])
        if role == "worker" and starting(victim, kills):
            continue  # One that is still loading holds nothing.
        victim.kill()
        kills[role] += 1
        kills[victim] += 1
        time.sleep(chance.uniform(0, 1.5))
        victim.start()


def starting(worker, kills):
    return worker.log.count("worker ready") <= kills[worker]


def play_all(stack, cases, round_name, pace=0.0):
    with ThreadPoolExecutor(48) as pool:
        plays = []
        for case in cases:
            plays.append(pool.submit(play, stack, case, f"{round_name}-{case.number}"))
            time.sleep(pace if case.number % 10 == 9 else 0)
        for played in plays:
            played.result()


def clear(stack, cases):
    for case in cases:
        if case.job:
            ask(stack, case.key, "DELETE", case.job["urls"]["get"])


def counters(stack):
    totals = {name: stack.metric("hdanet_jobs_total", status=name) for name in ("succeeded", "failed", "canceled")}
    for key, status in product(("ann", "bob"), totals.copy()):
        totals[f"{key} {status}"] = stack.metric("hdanet_key_jobs_total", stack.keys["metrics"], key=key, status=status)
    return Counter(totals | {"pixels": round(stack.metric("hdanet_input_megapixels_total") * 1e6)})


def listed(stack, key):
    ids, path = set(), "/v1/jobs"
    while path:
        page = ask(stack, key, "GET", path).json()
        ids, path = ids | {job["id"] for job in page["results"]}, page["next"]
    return ids


def untold(stack, cases):
    """The jobs whose webhook has not taken their ending, as the client saw it."""
    taken = {delivery.path: delivery.event["data"] for delivery in stack.taken.copy()}
    return [case.number for case in cases if taken.get(f"/chaos-{case.number}") != case.job]


def leftovers(stack):
    """Files, bytes on the books, and Redis keys that belong to jobs."""
    files = sum(path.is_file() for path in stack.data_dir.glob("scratch/*")) + len(stack.files())
    if "AWS_ENDPOINT_URL" in stack.env:
        listing = stack.client.get(f"{stack.env['AWS_ENDPOINT_URL']}/pictures").text
        files += listing.count("<Key>") - listing.count("/probe</Key>") - listing.count("/ledgers/")
    with stack.connect_redis() as redis:
        lasting = (*LASTING_KEYS, "rq:worker", "rq:queues")
        keys = [key for key in redis.scan_iter() if not key.startswith(lasting)]
    return files, int(stack.metric("hdanet_stored_bytes")), len(keys)


def memory_mb(stack):
    roles = {"workers": stack.workers, "gateways": stack.gateways, "Redis": [stack.redis]}
    return {role: round(sum(psutil.Process(p.pid).memory_info().rss for p in of) / 1e6) for role, of in roles.items()}


def run(stack, jobs, seed, pause):
    chance = random.Random(seed)
    cases = [make_case(number, chance) for number in range(jobs)]
    calm = [replace(case, fate=case.fate.replace("canceled", "sound")) for case in cases]

    def calm_round(name):
        """Ends with nothing stored. A restarted process is fresh, so only this shows what jobs leave in memory."""
        play_all(stack, calm, name)
        clear(stack, calm)
        time.sleep(2)  # A worker gives back freed memory after a second's rest.
        return memory_mb(stack)

    first, second = calm_round("warm"), calm_round("calm")
    before, kills, stop, began = counters(stack), Counter(), threading.Event(), time.monotonic()
    havoc = threading.Thread(target=wreak_havoc, args=(stack, chance, pause, stop, kills))
    havoc.start()
    try:
        play_all(stack, cases, "chaos", pace=pause / 2)
    finally:
        stop.set()
        havoc.join()
    seconds = time.monotonic() - began
    eventually(lambda: not any(starting(worker, kills) for worker in stack.workers), 180)
    eventually(lambda: all(stack.client.get(f"{gateway.url}/readyz").is_success for gateway in stack.gateways), 180)

    ended = [case for case in cases if case.job]
    expected = Counter(case.job["status"] for case in ended)
    expected.update(f"{case.key} {case.job['status']}" for case in ended)
    expected["pixels"] = sum(c.job["input"]["width"] * c.job["input"]["height"] for c in ended if c.result)
    counted = counters(stack)
    counted.subtract(before)
    wrong = [case.number for case in ended if not is_right(case, calm[case.number])]
    retries = stack.metric("hdanet_retries_total")
    mislisted = [key for key in ("ann", "bob") if listed(stack, key) != {c.job["id"] for c in ended if c.key == key}]
    clear(stack, cases)
    with suppress(AssertionError):
        eventually(lambda: not untold(stack, ended), PATIENCE_SECONDS, 1)
        eventually(lambda: not any(leftovers(stack)), PATIENCE_SECONDS, 1)
    left, last = leftovers(stack), memory_mb(stack)
    faults = [e for part in stack.workers + stack.gateways for e in events(part) if e["level"] == "error"]

    print(f"{jobs} jobs in {seconds:.0f} s: {dict(Counter(map(outcome, ended)))}; {retries:.0f} retries")
    print("killed:", ", ".join(f"{role} {kills[role]} times" for role in ("worker", "gateway", "Redis")))
    tries, taken = (sum("chaos" in one.path for one in some) for some in (stack.receiver.heard, stack.taken))
    print(f"webhooks: {tries} came, and {taken} were taken")
    return {
        f"lost: {jobs - len(ended)}": len(ended) == jobs,
        f"wrong: {len(wrong)} {wrong or ''}": not wrong,
        f"endings not delivered: {untold(stack, ended) or 0}": not untold(stack, ended),
        f"keys whose list is wrong: {mislisted or 0}": not mislisted,
        f"counted {dict(counted)}, seen {dict(expected)}": counted == expected,
        f"files, stored bytes and Redis keys left: {left}": not any(left),
        f"resident MB warm {first}, after a calm round {second}, after the chaos {last}": all(
            max(second[role], last[role]) <= 1.1 * first[role] + 10 for role in first
        ),
        f"errors logged: {len(faults)} {faults[:3] or ''}": not faults,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--pause", type=float, default=3, help="mean seconds between kills")
    parser.add_argument("--s3", action="store_true", help="use a moto server as the store")
    args = parser.parse_args()
    taken, tried = [], set()

    def answer(delivery):
        """A tenth of the endings are refused the first time."""
        if delivery.path.endswith("7") and delivery.path not in tried:
            tried.add(delivery.path)
            return 503
        taken.append(delivery)
        return 204

    with (
        tempfile.TemporaryDirectory() as folder,
        Stack(folder, **SETTINGS, **WEBHOOKS) as stack,
        receiver(answer) as hook,
    ):
        if args.s3:
            stack.add_s3()
        stack.start(gateways=2, workers=2)
        stack.keys = {"ann": add_key(stack, "ann"), "bob": add_key(stack, "bob")}
        stack.keys["metrics"] = add_key(stack, "prometheus", "metrics")
        stack.receiver, stack.taken = hook, taken
        time.sleep(1)  # for the second gateway to read the keys
        checks = run(stack, args.jobs, args.seed, args.pause)
    for text, passed in checks.items():
        print("ok  " if passed else "FAIL", text)
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    main()
