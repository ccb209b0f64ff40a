"""Who is asking, and what their role allows."""

from starlette.datastructures import Headers

from hdanet.errors import InvalidOption
from hdanet.options import quoted
from hdanet_jobs.errors import RedisAway
from hdanet_jobs.keys import ANYONE, Key, Keys, digest_of, keys_marker, require_keys
from hdanet_service.problems import Refusal
from hdanet_service.settings import GatewaySettings


class Auth:
    """Knows the keys of `HDANET_API_KEYS`, and a copy of those in Redis that `refresh` renews."""

    def __init__(self, settings: GatewaySettings, keys: Keys, exposed: bool) -> None:
        """An `exposed` gateway is reached from other machines, and so never goes without keys unless it is told to."""
        self._keys, self._data_dir = keys, settings.data_dir
        secrets = (secret.get_secret_value() for secret in settings.api_keys)
        self._fixed = [Key(digest=digest_of(secret), name=f"env-{n}") for n, secret in enumerate(secrets, 1)]
        self._always_required = self.required = bool(self._fixed) or (exposed and not settings.allow_anonymous)
        self.known = {key.digest: key for key in self._fixed}
        self._read = False

    def refresh(self) -> None:
        named, marked = self._keys.all(), keys_marker(self._data_dir).exists()
        self.known = {key.digest: key for key in (*self._fixed, *named)}
        self.required, self._read = self._always_required or bool(named) or marked, True
        if named and not marked:
            require_keys(self._data_dir)

    @property
    def users(self) -> list[Key]:
        """The keys that may make jobs."""
        return [key for key in self.known.values() if key.role != "metrics" and not key.revoked]

    def find(self, headers: Headers) -> Key | None:
        """It is the hash that is looked up, so the time taken tells nothing of a key."""
        key = self.known.get(digest_of(_secret(headers)))
        return key if key and not key.revoked else None

    def identify(self, headers: Headers) -> Key:
        if key := self.find(headers):
            return key
        if not self._read and (_secret(headers) or not self.required):
            raise RedisAway("Redis has not answered since this gateway started.")
        if not self.required:
            return ANYONE
        detail = (
            "The API key is not valid." if _secret(headers) else "Send an API key, as a Bearer token or in X-API-Key."
        )
        raise Refusal("unauthorized", detail)

    def user(self, headers: Headers) -> Key:
        if (key := self.identify(headers)).role == "metrics":
            raise Refusal("forbidden", "This key may only read /metrics.")
        return key

    def owner_named(self, name: str, asking: Key) -> str:
        """Of the newest key of that name."""
        if name == asking.name:
            return asking.owner
        if asking.role != "operator":
            raise Refusal("forbidden", "Only an operator may list another key's jobs.")
        if not (owner := {key.name: key.owner for key in self.known.values()}.get(name)):
            raise InvalidOption(f"There is no key named {quoted(name)}.")
        return owner


def _secret(headers: Headers) -> str:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    # A proxy in front may put a token of its own into Authorization.
    return (headers.get("x-api-key") or (token if scheme.lower() == "bearer" else "")).strip()
