"""Signs and verifies webhooks, by Standard Webhooks (standardwebhooks.com)."""

import base64
import hmac
import re
import time
from collections.abc import Mapping
from contextlib import suppress

from pydantic import ValidationError

from hdanet.api import Event
from hdanet.errors import ConfigurationError, InvalidWebhook

_TOLERANCE_SECONDS = 300


def signing_key(secret: str) -> bytes:
    """Empty if the secret is not `whsec_` and at least 24 bytes in base64."""
    with suppress(ValueError):
        if secret.startswith("whsec_") and len(key := base64.b64decode(secret[6:], validate=True)) >= 24:
            return key
    return b""


def _signature(key: bytes, message_id: str, timestamp: str, body: bytes) -> str:
    content = f"{message_id}.{timestamp}.".encode(errors="replace") + body
    return f"v1,{base64.b64encode(hmac.digest(key, content, 'sha256')).decode()}"


def signed_headers(key: bytes, message_id: str, body: bytes) -> dict[str, str]:
    now = str(int(time.time()))
    signature = _signature(key, message_id, now, body)
    return {"webhook-id": message_id, "webhook-timestamp": now, "webhook-signature": signature}


def verify_webhook(body: bytes | str, headers: Mapping[str, str], secret: str) -> Event:
    """The event in a request's unparsed body, if it was signed with this secret within five minutes of now.

    Raises `InvalidWebhook` otherwise. An event may come more than once, with the same `data.id`.
    """
    if not (key := signing_key(secret or "")):
        raise ConfigurationError("The secret must be the gateway's HDANET_WEBHOOK_SECRET, which starts with whsec_.")
    body = body.encode() if isinstance(body, str) else body
    if not isinstance(body, bytes | bytearray):
        raise InvalidWebhook("The signature covers the body as it came, so give its bytes and not the parsed JSON.")
    given = {name.lower(): value for name, value in headers.items()}
    message_id, timestamp, signatures = (given.get(f"webhook-{name}", "") for name in ("id", "timestamp", "signature"))
    if not (message_id and signatures and re.fullmatch("[0-9]{1,12}", timestamp)):
        raise InvalidWebhook("The request lacks the header webhook-id, webhook-timestamp or webhook-signature.")
    expected = _signature(key, message_id, timestamp, body)
    if not any(one.isascii() and hmac.compare_digest(one, expected) for one in signatures.split()):
        raise InvalidWebhook("The signature does not match: the secret is another, or the body is not as it was sent.")
    if (age := abs(time.time() - int(timestamp))) > _TOLERANCE_SECONDS:
        raise InvalidWebhook(f"The webhook is dated {age:.0f} seconds from now, and the limit is {_TOLERANCE_SECONDS}.")
    try:
        return Event.model_validate_json(body)
    except ValidationError:
        raise InvalidWebhook("The body is signed, but is not an event of HDANet's.") from None
