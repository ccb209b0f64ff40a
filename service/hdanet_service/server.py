"""Runs the gateway under uvicorn."""

import socket

import uvicorn

from hdanet.settings import Limits
from hdanet_jobs.logs import log
from hdanet_service.app import create_app
from hdanet_service.gateway import Gateway
from hdanet_service.listen import local_url
from hdanet_service.settings import GatewaySettings


def run(settings: GatewaySettings, listener: socket.socket) -> None:
    gateway = Gateway(settings, Limits.load())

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
        # httptools drops the body of a request that offers `Upgrade: h2c`, as Java's client and `curl --http2` do.
        http="h11",
        ws="none",
        timeout_keep_alive=75,  # Longer than proxies keep an idle connection, so none is closed under a request.
        timeout_graceful_shutdown=8,
    )
    log.info("gateway listening", url=local_url(listener), keys=len(settings.api_keys))
    Server(config).run([listener])
