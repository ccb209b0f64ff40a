"""Many clients, silent ones, and downloads that stall or break off."""

import json
import socket
import time
from contextlib import ExitStack

import psutil
import pytest

from tests.service.helpers import WAIT, files_of, record, submit
from tests.stack import HDANET, eventually, free_port

LARGE = 40_000_000


def asking(gateway, path, *headers):
    connection = socket.create_connection(("127.0.0.1", gateway.port), timeout=30)
    connection.sendall("\r\n".join([f"GET {path} HTTP/1.1", "Host: 127.0.0.1", *headers, "", ""]).encode())
    return connection


def test_more_clients_can_wait_than_the_soft_limit_of_open_files_allows(stack):
    port = free_port()
    command = ["sh", "-c", 'ulimit -Sn 256 && exec "$@"', "sh", *HDANET, "gateway", "--port", port]
    gateway = stack.run("gateway", command, port)
    stack.client.base_url = gateway.url
    gateway.wait_for(lambda: stack.client.get("/livez").is_success)
    job = submit(stack)
    with ExitStack() as connections:
        waiting = [connections.enter_context(asking(gateway, job, "Prefer: wait=60")) for _ in range(400)]
        eventually(lambda: psutil.Process(gateway.pid).num_fds() > 400, 20)
        with asking(gateway, "/livez") as probe:
            assert probe.recv(12) == b"HTTP/1.1 200"
        submit(stack)
        stack.client.post(f"{job}/cancel")
        assert {connection.recv(12) for connection in waiting} == {b"HTTP/1.1 200"}


def test_a_silent_connection_is_closed_but_not_one_that_waits_for_its_job(stack):
    gateway = stack.add_gateway(idle_timeout_seconds=1)
    address = ("127.0.0.1", gateway.port)
    with (
        asking(gateway, submit(stack), "Prefer: wait=3") as waiting,
        socket.create_connection(address, timeout=30) as silent,
        socket.create_connection(address, timeout=30) as halting,
    ):
        halting.sendall(b"GET /livez HTTP/1.1\r\nHo")
        assert (silent.recv(1), halting.recv(1), waiting.recv(12)) == (b"", b"", b"HTTP/1.1 200")


@pytest.fixture(scope="module")
def large_result(service):
    """Its address. It is far larger than a socket's buffers."""
    job = submit(service, headers=WAIT)
    (file,) = eventually(lambda: len(files := files_of(service, job)) == 1 and files)
    file.write_bytes(bytes(LARGE))
    with service.connect_redis() as redis:
        redis.hset(record(job), "result", json.dumps(json.loads(redis.hget(record(job), "result")) | {"bytes": LARGE}))
    yield f"{job}/result"
    service.client.delete(job)


def open_results(gateway):
    return sum("/results/" in file.path for file in psutil.Process(gateway.pid).open_files())


def test_downloads_that_break_off_give_back_their_files_and_memory(service, large_result):
    gateway, memory = service.gateways[0], []
    for _ in range(4):
        with ExitStack() as connections:
            for _ in range(30):
                assert connections.enter_context(asking(gateway, large_result)).recv(12) == b"HTTP/1.1 200"
            assert open_results(gateway) == 30
        eventually(lambda: not open_results(gateway), 10)
        memory.append(psutil.Process(gateway.pid).memory_info().rss)
    assert memory[-1] - memory[0] < 90e6  # What three rounds would keep is 270 MB.


def test_a_stalled_download_is_cut_off_and_a_slow_one_is_not(service, large_result):
    gateway = service.add_gateway(idle_timeout_seconds=1)
    with asking(gateway, large_result), asking(gateway, large_result, "Connection: close") as slow:
        eventually(lambda: open_results(gateway) == 2)
        received = 0
        with slow.makefile("rb") as answer:
            while chunk := answer.read(1_000_000):
                received += len(chunk)
                time.sleep(0.08)
        assert received > LARGE
        eventually(lambda: not open_results(gateway), 10)
    gateway.stop()
