"""The settings that gateways and workers share."""

import os
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat, SecretStr, field_validator
from redis import ConnectionPool

from hdanet.settings import EnvironmentSettings

Seconds = Annotated[PositiveFloat, Field(le=1e9)]


def _default_data_dir() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share") / "hdanet"


class ServiceSettings(EnvironmentSettings):
    redis_url: SecretStr | None = None
    """`redis://`, `rediss://` or `unix://`. A gateway and a worker need it; without it `hdanet serve` runs its own."""
    store_url: str | None = None
    """Where uploads and results lie: a folder, or `s3://bucket/prefix` with the usual `AWS_*` variables.
    By default, `store` in the data folder."""
    data_dir: Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())] = Field(
        default_factory=_default_data_dir
    )
    """Holds the default store, files in transit and the Redis of `hdanet serve`. By default, `hdanet` in
    `$XDG_DATA_HOME` or `~/.local/share`."""
    min_free_mb: NonNegativeFloat = 100
    """With less free disk space than this, no job is accepted or started, so that those under way can end."""
    lease_seconds: Annotated[Seconds, Field(ge=2)] = 10
    """How long a worker may be silent before its jobs go to another."""
    upload_timeout_seconds: Seconds = 30
    """An upload that brings less than 1 kB in this time is cut off."""
    sweep_seconds: Seconds = 600
    """How often the store is searched for files that belong to no job."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """`debug` adds the requests for health, metrics and the web page's files."""
    log_format: Literal["auto", "text", "json"] = "auto"
    """`auto` is text on a terminal and otherwise JSON, one object a line."""

    @field_validator("log_level", "log_format", mode="before")
    @classmethod
    def _ignore_case(cls, value: str) -> str:
        return value.strip().lower()

    @field_validator("redis_url")
    @classmethod
    def _check_redis_url(cls, url: SecretStr | None) -> SecretStr | None:
        try:
            if url:
                ConnectionPool.from_url(url.get_secret_value())
        except ValueError:  # Its message may quote the password.
            raise ValueError("must be like redis://host:6379/0, rediss://… or unix:///path") from None
        return url

    @field_validator("store_url")
    @classmethod
    def _check_store_url(cls, url: str | None) -> str | None:
        if url and "://" in url:
            parts = urlsplit(url)
            if (parts.scheme, bool(parts.netloc)) not in (("s3", True), ("file", False)) or "@" in parts.netloc:
                raise ValueError("must be a folder or s3://bucket/prefix, with credentials in AWS_* variables")
        return url
