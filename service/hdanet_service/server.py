"""Runs the gateway under uvicorn."""

import math
import resource
import socket
from ipaddress import ip_address

import uvicorn

from hdanet.settings import Limits
from hdanet_jobs.logs import log
from hdanet_service.app import create_app
from hdanet_service.connections import WatchedProtocol
from hdanet_service.gateway import Gateway
from hdanet_service.listen import local_url
from hdanet_service.settings import GatewaySettings


def _allow_many_clients() -> None:
    """Each client is an open file, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY:
        most = max(soft, 10240) if hard == resource.RLIM_INFINITY else hard  # macOS takes no infinity here.
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))
        if most < 4096:
            log.warning("few clients can connect at once", hard_limit_of_open_files=most)


def run(settings: GatewaySettings, listener: socket.socket) -> None:
    _allow_many_clients()
    gateway = Gateway(settings, Limits.load(), exposed=not ip_address(listener.getsockname()[0]).is_loopback)

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            gateway.events.close()
            await super().shutdown(sockets)

    config = uvicorn.Config(
        create_app(gateway),
        root_path=settings.root_path,
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        http=WatchedProtocol,
        ws="none",
        timeout_keep_alive=math.ceil(settings.idle_timeout_seconds),
        timeout_graceful_shutdown=8,
    )
    log.info("gateway listening", url=local_url(listener))
    Server(config).run([listener])
