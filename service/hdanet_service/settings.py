"""A gateway's own settings."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, SecretStr, field_validator, model_validator
from pydantic_settings import NoDecode

from hdanet.webhooks import signing_key
from hdanet_jobs.settings import Seconds, ServiceSettings

Origin = Annotated[str, Field(pattern=r"^[a-z-]+://[^/*A-Z]+$")]
"""As a browser sends it: in lower case, and with no path."""


def _check_receiver(entry: str) -> str:
    if not re.fullmatch(r"([A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?", entry):
        raise ValueError("each entry must be a host or host:port, with no scheme or path")
    return entry.lower()


Receiver = Annotated[str, AfterValidator(_check_receiver)]


class GatewaySettings(ServiceSettings):
    api_keys: Annotated[tuple[SecretStr, ...], NoDecode] = ()
    """Comma-separated keys of users, beside those of `hdanet keys`."""
    allow_anonymous: bool = False
    """Lets a gateway without keys listen beyond loopback: anyone who reaches it may use it."""
    allowed_hosts: Annotated[tuple[str, ...], NoDecode] = ()
    """Comma-separated public names under which a gateway without keys is reached, as through a reverse proxy."""
    allowed_origins: Annotated[tuple[Origin, ...], NoDecode] = ()
    """Comma-separated origins, such as `https://app.example.com`, whose pages may call the API from a browser."""
    root_path: Annotated[str, Field(pattern=r"^(/[A-Za-z0-9._~-]+)*$")] = ""
    """The path under which a reverse proxy shows the gateway and which it strips, such as `/upscaler`."""
    private_metrics: bool = False
    """Makes `/metrics` ask for a key too."""
    max_queued: PositiveInt = 1000
    """With this many jobs waiting, a new one gets 429."""
    max_stored_mb: PositiveFloat = 50_000
    """With this much of uploads and unexpired results in the store, a new job gets 429."""
    retention_hours: Annotated[PositiveFloat, Field(le=1e6)] = 24
    """How long a job's record and result are kept after it has ended."""

    idle_timeout_seconds: Seconds = 75
    """A client that sends no request, or takes nothing of its download, for one to two times this is cut off. The
    default is longer than proxies keep an idle connection, so that none is closed under a request."""
    webhook_hosts: Annotated[tuple[Receiver, ...], NoDecode] = ()
    """Comma-separated `host` or `host:port` entries that webhooks may go to. Unset, `webhook` is refused."""
    webhook_secret: SecretStr | None = None
    """`whsec_` and at least 24 bytes in base64. It signs the webhooks."""

    @property
    def webhook_key(self) -> bytes:
        """Empty if the secret is missing or malformed."""
        return signing_key(self.webhook_secret.get_secret_value()) if self.webhook_secret else b""

    @field_validator("api_keys", "allowed_hosts", "allowed_origins", "webhook_hosts", mode="before")
    @classmethod
    def _split(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if not (items := [item.strip() for item in value.split(",") if item.strip()]):
            raise ValueError("holds only commas and spaces")
        if not all(item.isascii() and item.isprintable() for item in items):
            raise ValueError("must be printable ASCII, as HTTP headers are")
        return items

    @model_validator(mode="after")
    def _check_webhook_secret(self) -> Self:
        if (self.webhook_hosts or self.webhook_secret) and not self.webhook_key:
            raise ValueError("HDANET_WEBHOOK_SECRET must be whsec_ and then what `openssl rand -base64 32` prints")
        return self
