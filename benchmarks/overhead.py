"""What the queue and HTTP cost a job that needs no network, beside another commit and with many jobs stored.

Usage, from the checkout: python -m benchmarks.overhead [--against COMMIT] [--stored 10000 100000]
"""

import argparse
import os
import secrets
import subprocess
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

import psutil

from benchmarks.measure import heading, load, row, timed
from hdanet.models import SHIPPED
from hdanet_jobs.fleet import Counts
from hdanet_jobs.keys import Key, digest_of
from hdanet_jobs.ledger import Submission, Terms
from tests.service.helpers import IMAGE, WAIT, ledger_of, picture, post, submit
from tests.stack import Stack

KEY = {"X-API-Key": "first"}
TINY = picture(8, 8)
PACKAGES = ("cli", "jobs", "model", "service", "worker")
COLUMNS = ("A job, ms", "Its CPU, ms", "Jobs a second, 8 clients", "Reading one, ms", "Listing 100, ms", "Redis, MB")


def unpack(commit, folder):
    """Gives the PYTHONPATH under which its code runs."""
    folder.mkdir()
    archive = subprocess.run(["git", "archive", commit], capture_output=True, check=True).stdout
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return os.pathsep.join(str(folder / package) for package in PACKAGES)


def fill(stack, count):
    """Stores copies of a finished job and of its file, by the steps that a gateway and a worker take."""
    key, job = Key(digest=digest_of(KEY["X-API-Key"]), name="env-1"), submit(stack, TINY, KEY | WAIT, model="pixel")
    stack.workers[0].stop()
    with ledger_of(stack) as ledger:
        done, queue = ledger.get(job[-32:], key.owner), ledger.queue("tiny")
        terms, store = Terms(1000, 1e15, 24 * 3600, 1, None), stack.data_dir / "store"
        for _ in range(count):
            job_id = secrets.token_hex(16)
            upload, file = (name.replace(done.id, job_id) for name in (done.upload, done.result.file))
            ledger.submit(Submission(job_id, key, upload, done.order), SHIPPED["pixel"], terms)
            ledger.claim(queue.take(1), "copy", queue)
            ledger.start(job_id, "copy")
            (store / file).touch()
            counts = Counts(input_megapixels=0, gpu_seconds=0)
            ledger.succeed(job_id, "copy", done.result.model_copy(update={"file": file}), done.choice, counts)
    stack.workers[0].start().wait_for(lambda: stack.client.get("/readyz").is_success)


def cpu_seconds(stack):
    return sum(sum(psutil.Process(process.pid).cpu_times()[:2]) for process in stack.processes)


def measure(stack, requests):
    def enlarge():
        post(stack, TINY, KEY | IMAGE, model="pixel").raise_for_status()

    def milliseconds(work, times=requests):
        return 1e3 * median(timed(work) for _ in range(times))

    def get(path):
        return stack.client.get(path, headers=KEY)

    before = cpu_seconds(stack)
    figures = [milliseconds(enlarge), 1e3 * (cpu_seconds(stack) - before) / requests, load(enlarge, 8, requests)[0]]
    figures.append(milliseconds(partial(get, submit(stack, TINY, KEY | WAIT, model="pixel"))))
    figures.append(milliseconds(partial(get, "/v1/jobs"), 5) if get("/v1/jobs").is_success else None)
    return [*figures, psutil.Process(stack.redis.pid).memory_info().rss / 1e6]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", metavar="COMMIT", help="also run this commit, with nothing stored")
    parser.add_argument("--stored", type=int, nargs="*", default=[10_000, 100_000], help="numbers of finished jobs")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--requests", type=int, default=100, help="of each kind in a round")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as running:

        def start(**env):
            stack = running.enter_context(Stack(tempfile.mkdtemp(dir=folder), api_keys="first,second"))
            stack.env |= env
            return stack.start()

        stacks = {"This checkout": start()}
        if args.against:
            stacks[f"Commit {args.against}"] = start(PYTHONPATH=unpack(args.against, Path(folder, "commit")))
        for count in args.stored:
            fill(stacks.setdefault(f"This checkout, {count:,} jobs stored", start()), count)
        rounds = defaultdict(list)
        for _ in range(1 + args.rounds):  # They take turns, so that a busy moment slows all alike. The first warms up.
            for name, stack in stacks.items():
                rounds[name].append(measure(stack, args.requests))
    heading(f"An 8×8 picture with model=pixel: medians of {args.rounds} rounds", "", *COLUMNS)
    for name, (_, *taken) in rounds.items():
        row(name, *("" if None in column else median(column) for column in zip(*taken, strict=True)))


if __name__ == "__main__":
    main()
