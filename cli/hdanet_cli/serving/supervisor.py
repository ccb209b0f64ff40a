"""Starts Redis, a gateway and a worker side by side, keeps them running, and stops them in order."""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

import httpx

from hdanet.errors import HDANetError
from hdanet_cli.serving.own_redis import own_redis
from hdanet_cli.serving.parts import Part, process_group
from hdanet_jobs.logs import log
from hdanet_service.listen import has_keys, local_url
from hdanet_service.settings import GatewaySettings

_HDANET = [sys.executable, "-P", "-m", "hdanet_cli"]  # -P: nothing is imported from the current folder.


def _announce(url: str, settings: GatewaySettings, ready: threading.Event, stop: threading.Event) -> None:
    told, tell_from = "", time.monotonic() + 10
    with httpx.Client(trust_env=False, verify=False, timeout=15) as client:  # Plain HTTP: no certificates to load.
        while not stop.wait(0.1):
            with suppress(httpx.TransportError):
                reply = client.get(f"{url}/readyz")
                if reply.is_success:
                    ready.set()
                    key = ' -H "Authorization: Bearer $KEY"' if has_keys(settings) else ""
                    example = f"curl -fL{key} -H 'Accept: image/*' -F image=@photo.jpg {url}/v1/upscale -o photo-x4.jpg"
                    return print(f"\nHDANet is ready at {url}\n\n  {example}\n", flush=True)
                if time.monotonic() > tell_from and told != (told := reply.json()["detail"]):
                    log.warning("not ready yet", detail=told)


def supervise(settings: GatewaySettings, drain_seconds: float, listener: socket.socket) -> None:
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, lambda number, _: signals.append(number))
    ready, stop = threading.Event(), threading.Event()
    env, parts = dict(os.environ), list[Part]()

    def background(task: Callable[[], None]) -> None:
        threading.Thread(target=task, daemon=True).start()

    with ExitStack() as stack:
        redis = None if settings.redis_url else stack.enter_context(own_redis(settings.data_dir))
        group = stack.enter_context(process_group())
        stack.callback(_stop, parts, signals, drain_seconds)
        stack.callback(stop.set)
        if redis:

            def sync_every_second() -> None:
                while not stop.wait(1):
                    redis.sync()

            env["HDANET_REDIS_URL"] = redis.url
            parts.append(Part("redis", redis.command, group, env, redis.lock))
            background(sync_every_second)
        parts.append(Part("worker", [*_HDANET, "worker"], group, env))
        descriptor = listener.fileno()  # It stays open here, so requests queue up while the gateway restarts.
        parts.append(Part("gateway", [*_HDANET, "gateway", "--socket-fd", str(descriptor)], group, env, descriptor))
        log.info("starting", data_dir=str(settings.data_dir))
        background(lambda: _announce(local_url(listener), settings, ready, stop))

        while not signals:
            for part in parts:
                # A part that was killed, as by a job from before the restart, may do better next time.
                if not ready.is_set() and (part.exit_status or 0) > 0:
                    where = f"see {redis.folder / 'redis.log'}" if redis and part.name == "redis" else "see above"
                    raise HDANetError(f"The {part.name} could not start: {where}.")
                part.revive()
            time.sleep(0.1)
        log.info("stopping")
        listener.close()


def _stop(parts: list[Part], signals: list[int], drain_seconds: float) -> None:
    """SIGTERM lets running jobs finish, while the gateway still hands out their results. Anything else, or a second
    signal, puts them back in the queue at once. Redis goes last."""
    users = [part for part in parts if part.name != "redis"]
    if signals == [signal.SIGTERM]:
        workers = [part for part in parts if part.name == "worker"]
        for worker in workers:
            worker.signal(signal.SIGTERM)
        _await(workers, drain_seconds + 3, until=lambda: len(signals) > 1)
    for part in users:
        part.signal(signal.SIGINT if part.name == "worker" else signal.SIGTERM)
    _await(users, 5)
    for part in parts:
        part.kill() if part in users else part.signal(signal.SIGTERM)
    _await(parts, 10)
    for part in parts:
        part.kill()


def _await(parts: list[Part], seconds: float, until: Callable[[], bool] = lambda: False) -> None:
    deadline = time.monotonic() + seconds
    while any(part.exit_status is None for part in parts) and time.monotonic() < deadline and not until():
        time.sleep(0.02)
