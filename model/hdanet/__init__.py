"""Image super-resolution: the same picture, larger.

The names load on first use, so that importing the package, as the gateway and the command do, never imports torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from hdanet.errors import HDANetError, InputError, InvalidWebhook

if TYPE_CHECKING:
    from hdanet.api import Event, Job
    from hdanet.client import AsyncClient, Client, ServiceError
    from hdanet.library import upscale, upscale_file
    from hdanet.models import Choice
    from hdanet.webhooks import verify_webhook

__all__ = [
    "AsyncClient",
    "Choice",
    "Client",
    "Event",
    "HDANetError",
    "InputError",
    "InvalidWebhook",
    "Job",
    "ServiceError",
    "upscale",
    "upscale_file",
    "verify_webhook",
]

_HOMES = {
    "AsyncClient": "client",
    "Choice": "models",
    "Client": "client",
    "Event": "api",
    "Job": "api",
    "ServiceError": "client",
    "upscale": "library",
    "upscale_file": "library",
    "verify_webhook": "webhooks",
}

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'hdanet' has no attribute {name!r}")
        return getattr(import_module(f"hdanet.{_HOMES[name]}"), name)
