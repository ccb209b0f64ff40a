"""API keys with names and roles. Redis holds only their hashes."""

import re
import secrets
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from hdanet.errors import ConfigurationError, InvalidOption
from hdanet.options import quoted
from hdanet_jobs.steps import Steps
from hdanet_jobs.store import disk_errors

Role = Literal["user", "operator", "metrics"]
REFRESH_SECONDS = 0.25
"""How often a gateway reads the keys."""


def digest_of(secret: str) -> str:
    """A key is long and random, so a fast hash is enough."""
    return sha256(secret.encode()).hexdigest()


def keys_marker(data_dir: Path) -> Path:
    """While this file exists, a key is required, even if Redis has come back empty."""
    return data_dir / "keys-required"


def require_keys(data_dir: Path) -> None:
    with disk_errors():
        data_dir.mkdir(0o700, parents=True, exist_ok=True)
        keys_marker(data_dir).touch()


def stop_requiring_keys(data_dir: Path) -> None:
    with disk_errors():
        keys_marker(data_dir).unlink(missing_ok=True)


class Key(BaseModel):
    digest: str
    name: str | None = None
    """None stands for everyone, where there are no keys."""
    role: Role = "user"
    created_at: datetime | None = None
    """None for one of `HDANET_API_KEYS`."""
    revoked: bool = False

    @property
    def owner(self) -> str:
        """What a job's record holds. A later key of the same name is another owner."""
        return self.digest[:32]


ANYONE = Key(digest="anyone")


class Keys:
    def __init__(self, steps: Steps) -> None:
        self._step = steps

    def all(self) -> list[Key]:
        """Oldest first, the revoked ones included."""
        return sorted(map(Key.model_validate_json, self._step("keys")), key=lambda key: str(key.created_at))

    def add(self, name: str, role: Role) -> str:
        """Gives the secret, which is stored nowhere."""
        if not re.fullmatch(r"\w[\w.@-]{0,63}", name) or re.fullmatch(r"env-\d+", name):
            rule = "up to 64 letters, digits and . _ @ -, and is not like env-1"
            raise InvalidOption(f"{quoted(name)} cannot be a key's name, which has {rule}.")
        secret = f"hdanet_{secrets.token_hex(24)}"
        key = Key(digest=digest_of(secret), name=name, role=role, created_at=datetime.now(UTC))
        if not self._step("add_key", name=name, owner=key.owner, key=key.model_dump_json()):
            raise ConfigurationError(f"There is already a key named {name}. Revoke it first, or take another name.")
        return secret

    def revoke(self, name: str) -> int:
        """Gives how many of its jobs were stopped."""
        if not (key := next((key for key in self.all() if key.name == name and not key.revoked), None)):
            raise ConfigurationError(f"No key in use is named {quoted(name)}. `hdanet keys list` shows them.")
        key.revoked = True
        return int(self._step("revoke_key", owner=key.owner, key=key.model_dump_json()))

    def clear(self) -> None:
        self._step("clear_keys")
