"""The gateway's listening socket. Cheap to import: `hdanet serve` opens it before it starts anything."""

import errno
import os
import socket
from ipaddress import ip_address

from hdanet.errors import ConfigurationError
from hdanet_service.settings import GatewaySettings


def listen(host: str, port: int, settings: GatewaySettings) -> socket.socket:
    try:
        found = socket.getaddrinfo(host.strip("[]") or "0.0.0.0", port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise ConfigurationError(f"--host {host} is neither an address nor a known name.") from None
    family, *_, address = min(found)  # IPv4 if the name has both.
    if not (ip_address(address[0]).is_loopback or settings.api_keys or settings.allow_anonymous):
        raise ConfigurationError(
            f"Other machines can reach {address[0]}. Set HDANET_API_KEYS, "
            "or HDANET_ALLOW_ANONYMOUS=true to let in anyone who reaches it."
        )
    try:
        return socket.create_server(address, family=family, backlog=2048, dualstack_ipv6=address[0] == "::")
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise ConfigurationError(f"Port {port} is in use. Choose another with --port.") from None
        raise ConfigurationError(f"Cannot listen on {host}:{port}: {os.strerror(error.errno or 0).lower()}.") from None


def local_url(listener: socket.socket) -> str:
    """Where this machine reaches the socket."""
    host, port = listener.getsockname()[:2]
    host = "127.0.0.1" if ip_address(host).is_unspecified else host
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
