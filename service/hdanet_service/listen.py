"""The gateway's listening socket. Cheap to import: `hdanet serve` opens it before it starts anything."""

import errno
import os
import socket
from contextlib import suppress
from ipaddress import ip_address

from hdanet.errors import ConfigurationError, HDANetError
from hdanet_service.settings import GatewaySettings


def has_keys(settings: GatewaySettings) -> bool:
    from hdanet_jobs.keys import Keys, keys_marker
    from hdanet_jobs.steps import Steps

    if settings.api_keys or keys_marker(settings.data_dir).exists():
        return True
    with suppress(HDANetError):  # No Redis is named, or it is away.
        return bool(Keys(Steps(settings)).all())
    return False


def _check_that_nothing_is_open_by_mistake(address: str | int, settings: GatewaySettings) -> None:
    keys = "HDANET_API_KEYS, or a key from `hdanet keys add`"
    if not (ip_address(address).is_loopback or settings.allow_anonymous):
        fault = (
            f"Other machines can reach {address}. That needs {keys}, or HDANET_ALLOW_ANONYMOUS=true to let in anyone."
        )
    elif settings.private_metrics:
        fault = f"HDANET_PRIVATE_METRICS needs {keys}."
    elif settings.allow_anonymous and os.environ.get("HDANET_API_KEY"):
        fault = "HDANET_API_KEY is the client's, and would leave this gateway open: set HDANET_API_KEYS."
    else:
        return
    if not has_keys(settings):
        raise ConfigurationError(fault)


def listen(host: str, port: int, settings: GatewaySettings) -> socket.socket:
    try:
        found = socket.getaddrinfo(host.strip("[]") or "0.0.0.0", port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise ConfigurationError(f"--host {host} is neither an address nor a known name.") from None
    family, *_, address = min(found)  # IPv4 if the name has both.
    _check_that_nothing_is_open_by_mistake(address[0], settings)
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
