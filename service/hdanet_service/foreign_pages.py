"""Without keys, any page that the user visits could post to a gateway, or point its own name at it (DNS rebinding) and
read the answers too."""

from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers

from hdanet_service.problems import Refusal
from hdanet_service.settings import GatewaySettings

# Nobody can register these, so no page on the internet is served under one.
_PRIVATE_SUFFIXES = (".localhost", ".local", ".internal", ".lan", ".home.arpa")


def _host_name(address: str) -> str:
    try:
        return (urlsplit(address if "//" in address else f"//{address}").hostname or "").rstrip(".")
    except ValueError:
        return "malformed.invalid"


class ForeignPages:
    def __init__(self, settings: GatewaySettings) -> None:
        self._any_host = settings.allow_anonymous
        self._named_hosts = {_host_name(host) for host in settings.allowed_hosts}
        self._origins = settings.allowed_origins

    def refuse(self, method: str, headers: Headers) -> None:
        host, origin = headers.get("host", ""), headers.get("origin")
        if not self._any_host:
            self._require_own_name(host)
        if method in ("GET", "HEAD") or origin in self._origins:
            return
        # Browsers send Sec-Fetch-Site only to HTTPS and loopback addresses, where no name can be rebound.
        if site := headers.get("sec-fetch-site"):
            foreign = site not in ("same-origin", "none")
        elif origin and _host_name(origin) not in self._named_hosts:
            foreign = origin.partition("://")[2] != host
            if not foreign:
                self._require_own_name(host)
        else:
            foreign = False
        if foreign:
            raise Refusal("foreign_site", "A page of another site needs its origin in HDANET_ALLOWED_ORIGINS.")

    def _require_own_name(self, host: str) -> None:
        name = _host_name(host)
        if "." not in name or name.endswith(_PRIVATE_SUFFIXES) or name in self._named_hosts:
            return
        try:
            ip_address(name)
        except ValueError:
            detail = f"This gateway is not known as {name[:100]!r}. Add that to HDANET_ALLOWED_HOSTS, or set API keys."
            raise Refusal("foreign_site", detail) from None
