"""Reading and writing pictures. The names here need only a file's header."""

from hdanet.images.names import download_name
from hdanet.images.picture import Header
from hdanet.images.planning import Plan, plan
from hdanet.images.readers import probe

__all__ = ["Header", "Plan", "download_name", "plan", "probe"]
