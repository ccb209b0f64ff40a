from typing import Annotated

import typer

from hdanet_cli.serving import Host, Port, begin


def gateway(
    host: Host = "127.0.0.1",
    port: Port = 8000,
    socket_fd: Annotated[int | None, typer.Option(hidden=True, help="The socket that `serve` has opened.")] = None,
) -> None:
    """Run the HTTP gateway alone. It needs HDANET_REDIS_URL, and the same store as the workers."""
    import socket
    from contextlib import suppress

    from hdanet_service import server
    from hdanet_service.listen import listen
    from hdanet_service.settings import GatewaySettings

    settings = GatewaySettings.load()
    listener = listen(host, port, settings) if socket_fd is None else socket.socket(fileno=socket_fd)
    begin(settings, "gateway")
    with listener, suppress(KeyboardInterrupt):
        server.run(settings, listener)
