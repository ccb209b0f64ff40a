"""Reading and writing pictures. The names here need only a file's header."""

from hdanet.images.header import Header, probe
from hdanet.images.names import download_name
from hdanet.images.planning import Plan, plan

__all__ = ["Header", "Plan", "download_name", "plan", "probe"]
