"""Image super-resolution: the same picture, larger.

The names load on first use, so that importing the package, as the gateway and the command do, never imports torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from hdanet.errors import HDANetError, InputError

if TYPE_CHECKING:
    from hdanet.api import Job
    from hdanet.client import Client, ServiceError
    from hdanet.library import upscale, upscale_file
    from hdanet.models import Choice

__all__ = ["Choice", "Client", "HDANetError", "InputError", "Job", "ServiceError", "upscale", "upscale_file"]

_HOMES = {
    "Choice": "models",
    "Client": "client",
    "Job": "api",
    "ServiceError": "client",
    "upscale": "library",
    "upscale_file": "library",
}

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'hdanet' has no attribute {name!r}")
        return getattr(import_module(f"hdanet.{_HOMES[name]}"), name)
