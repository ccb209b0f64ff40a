"""A gateway's own settings."""

import os
from typing import Annotated, Any, Self

from pydantic import Field, PositiveFloat, PositiveInt, SecretStr, field_validator, model_validator
from pydantic_settings import NoDecode

from hdanet_jobs.settings import ServiceSettings

Origin = Annotated[str, Field(pattern=r"^[a-z-]+://[^/*A-Z]+$")]
"""As a browser sends it: in lower case, and with no path."""


class GatewaySettings(ServiceSettings):
    api_keys: Annotated[tuple[SecretStr, ...], NoDecode] = ()
    """Comma-separated. With any set, every request under `/v1` needs one, and a key sees only its own jobs."""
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

    @field_validator("api_keys", "allowed_hosts", "allowed_origins", mode="before")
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
    def _check_that_nothing_is_open_by_mistake(self) -> Self:
        if not self.api_keys and self.private_metrics:
            raise ValueError("HDANET_PRIVATE_METRICS needs HDANET_API_KEYS")
        if not self.api_keys and self.allow_anonymous and os.environ.get("HDANET_API_KEY"):
            raise ValueError("HDANET_API_KEY is the client's, and would leave this gateway open: set HDANET_API_KEYS")
        return self
