"""Real Redis, gateway and worker processes on free loopback ports, for tests and benchmarks.

    with Stack(tmp_path, api_keys="a,b").start() as stack:
        stack.client.post("/v1/upscale", files={"image": data})

Keyword settings become `HDANET_*` variables. `with Stack(folder) as stack` starts nothing: add the parts one by one,
or all of them under their supervisor with `stack.serve()`.
"""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import redis
from prometheus_client.parser import text_string_to_metric_families

from hdanet_cli.serving.own_redis import redis_command

HDANET = (sys.executable, "-m", "hdanet_cli")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(condition, seconds=60, pause=0.05):
    """The condition's first true value. A connection that fails counts as false."""
    deadline = time.monotonic() + seconds
    while True:
        with suppress(httpx.TransportError, redis.ConnectionError):
            if value := condition():
                return value
        assert time.monotonic() < deadline, f"{condition} was not met in {seconds} s"
        time.sleep(pause)


class Process:
    """One program, which can be killed and started again. Its output gathers in `log`."""

    def __init__(self, command, env, log_path, port=None):
        self.command, self.env, self.log_path = [str(word) for word in command], env, log_path
        self.port, self.url = port, f"http://127.0.0.1:{port}"
        self.start()

    def start(self):
        with self.log_path.open("ab") as log:
            self.popen = subprocess.Popen(self.command, env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        return self

    @property
    def pid(self):
        return self.popen.pid

    @property
    def alive(self):
        return self.popen.poll() is None

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def wait_for(self, condition, seconds=180):
        """Fails at once, with the log, if the process ends first."""

        def met():
            assert self.alive, f"{self.command} ended:\n{self.log}"
            return condition()

        return eventually(met, seconds)

    def stop(self, number=signal.SIGTERM):
        """Gives the exit status."""
        self.popen.send_signal(number)
        return self.popen.wait(90)

    def kill(self):
        with suppress(psutil.NoSuchProcess):
            children = psutil.Process(self.pid).children(recursive=True) if self.alive else []
            self.popen.kill()
            for child in children:
                with suppress(psutil.NoSuchProcess):
                    child.kill()
        self.popen.wait()


class Stack:
    def __init__(self, folder, **settings):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.data_dir = self.folder / "data"
        self.settings = {"data_dir": self.data_dir, **settings}
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(("HDANET_", "AWS_"))}
        self.processes, self.gateways, self.workers = [], [], []
        self.redis = self.url = None
        # It follows the first gateway, and sends no key.
        self.client = httpx.Client(timeout=120, trust_env=False)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.client.close()
        for process in reversed(self.processes):
            process.kill()

    def start(self, gateways=1, workers=1):
        """Returns when every part is ready."""
        try:
            self.add_redis()
            for _ in range(workers):
                self.add_worker(wait=False)
            for _ in range(gateways):
                self.add_gateway()
            for worker in self.workers:
                worker.wait_for(lambda: self.client.get("/readyz").json().get("workers") == workers)
        except BaseException:
            self.close()
            raise
        return self

    def run(self, name, command, port=None, **settings):
        """Starts any program with the stack's settings, and ends it with the stack."""
        process = Process(command, self._variables(settings), self.folder / f"{name}-{len(self.processes)}.log", port)
        self.processes.append(process)
        return process

    def _variables(self, settings):
        return self.env | {f"HDANET_{key.upper()}": str(value) for key, value in (self.settings | settings).items()}

    def hdanet(self, *words, **settings):
        """Runs a command with the stack's settings, to its end."""
        how = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 120}
        return subprocess.run([*HDANET, *words], env=self._variables(settings), **how)

    def add_redis(self, command=redis_command):
        """The same server and persistence as under `hdanet serve`, but on a port."""
        port, folder = free_port(), self.folder / "redis"
        folder.mkdir(exist_ok=True)
        self.redis = self.run("redis", [*command(folder), "--bind", "127.0.0.1", "--port", port], port)
        self.settings["redis_url"] = f"redis://127.0.0.1:{port}"
        with self.connect_redis() as connection:
            self.redis.wait_for(connection.ping)
        return self.redis

    def connect_redis(self):
        return redis.Redis.from_url(self.settings["redis_url"], decode_responses=True, protocol=2)

    def add_s3(self):
        """Makes a moto server the store of the parts that start from now on."""
        port = free_port()
        moto = self.run("moto", [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port], port)
        moto.wait_for(lambda: self.client.put(f"{moto.url}/pictures").is_success)
        self.settings["store_url"] = "s3://pictures/hdanet"
        self.env |= {"AWS_ENDPOINT_URL": moto.url, "AWS_REGION": "us-east-1", "NO_PROXY": "127.0.0.1"}
        self.env |= {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test-secret"}
        return moto

    def _front(self, command, path, wait, settings):
        port = free_port()
        process = self.run(command, [*HDANET, command, "--port", port], port, **settings)
        if not self.url:
            self.url = self.client.base_url = process.url
        if wait:
            process.wait_for(lambda: self.client.get(process.url + path).is_success)
        return process

    def add_gateway(self, wait=True, **settings):
        self.gateways.append(self._front("gateway", "/livez", wait, settings))
        return self.gateways[-1]

    def add_worker(self, wait=True, command=(*HDANET, "worker"), **settings):
        worker = self.run("worker", command, **settings)
        self.workers.append(worker)
        if wait:
            worker.wait_for(lambda: "worker ready" in worker.log)
        return worker

    def serve(self, wait=True, **settings):
        """`hdanet serve`, with a Redis of its own."""
        return self._front("serve", "/readyz", wait, settings)

    def metric(self, name, headers=None, **labels):
        """The sum of the samples that have these labels."""
        families = text_string_to_metric_families(self.client.get("/metrics", headers=headers).text)
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        assert samples, f"there is no metric {name}"
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def files(self):
        """What lies in the default store, apart from the ledgers' markers."""
        paths = (self.data_dir / "store").rglob("*")
        return sorted(path for path in paths if path.is_file() and path.parent.name != "ledgers")
