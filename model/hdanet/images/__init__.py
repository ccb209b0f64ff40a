"""Reading and writing pictures. The names here need only a file's header."""

from hdanet.images.names import download_name
from hdanet.images.picture import Header
from hdanet.images.planning import Plan, plan, plan_in_memory
from hdanet.images.readers import probe

__all__ = ["Header", "Plan", "download_name", "plan", "plan_in_memory", "probe"]
