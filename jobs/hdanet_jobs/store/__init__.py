"""Where uploads and results lie: a folder, or S3 for several machines."""

from pathlib import Path
from urllib.parse import unquote, urlsplit

from hdanet_jobs.settings import ServiceSettings
from hdanet_jobs.store.base import Store, disk_errors
from hdanet_jobs.store.folder import FolderStore

__all__ = ["Store", "disk_errors", "open_store"]


def open_store(settings: ServiceSettings) -> Store:
    url, min_free = settings.store_url or str(settings.data_dir / "store"), settings.min_free_mb * 1e6
    if urlsplit(url).scheme == "s3":
        from hdanet_jobs.store.s3 import S3Store

        return S3Store(url, settings.data_dir / "scratch", min_free)
    return FolderStore(Path(unquote(urlsplit(url).path) if "://" in url else url).expanduser().absolute(), min_free)
