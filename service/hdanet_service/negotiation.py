"""What a request's `Prefer`, `Accept` and `Range` headers ask for."""

import re

from starlette.datastructures import Headers

from hdanet_service.problems import Refusal

MAX_WAIT_SECONDS = 60
_WAIT = re.compile(r'(?:^|[,;])\s*wait\s*(?:=\s*"?([0-9]+(?:\.[0-9]+)?)"?\s*)?(?:$|[,;])', re.IGNORECASE)
_QUALITY = re.compile(r";\s*q\s*=\s*([01](?:\.[0-9]*)?)")
_RANGE = re.compile(r"bytes=\s*([0-9]{0,30})-([0-9]{0,30})\s*", re.IGNORECASE)


def image_types(headers: Headers) -> list[str]:
    """The image types in Accept, best first, if the client would rather have an image than anything else that it
    names. A browser that opens a page names images too, but HTML first."""
    ranked = []
    for item in ",".join(headers.getlist("accept")).lower().split(","):
        quality = float(match[1]) if (match := _QUALITY.search(item)) else 1
        if quality and (media_type := item.partition(";")[0].strip()):
            ranked.append((quality, media_type != "*/*", media_type))
    types = [media_type for *_, media_type in sorted(ranked, key=lambda item: item[:2], reverse=True)]
    return [name for name in types if name.startswith(("image/", "*/"))] if types and types[0][:6] == "image/" else []


def wait_seconds(headers: Headers, default: float = 0) -> float:
    """A preference that cannot be read is ignored (RFC 7240)."""
    match = _WAIT.search(",".join(headers.getlist("prefer")))
    return min(float(match[1] or MAX_WAIT_SECONDS), MAX_WAIT_SECONDS) if match else default


def byte_range(headers: Headers, size: int, etag: str) -> tuple[int, int] | None:
    """Start and stop, or None for the whole file, which is also the answer to several ranges (RFC 9110, 14.2)."""
    match = _RANGE.fullmatch(headers.get("range", ""))
    if not match or not any(match.groups()) or headers.get("if-range", etag) != etag:
        return None
    first, last = match.groups()
    if first and last and int(last) < int(first):
        return None
    start = int(first) if first else max(0, size - int(last))
    if start >= size:
        detail = f"The range starts at byte {start}, and the result has {size} bytes."
        raise Refusal("range_not_satisfiable", detail, {"Content-Range": f"bytes */{size}"})
    return start, min(size, int(last) + 1) if first and last else size
