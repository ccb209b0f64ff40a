"""The name under which a result is saved."""

import re
import unicodedata

from hdanet.images.planning import Plan

_STEM_BYTES = 200  # File systems allow 255, and browsers add " (1)" or ".crdownload".
_EXTENSION = re.compile(r"\.[A-Za-z][A-Za-z0-9]{1,4}$")
_RESERVED_ON_WINDOWS = re.compile(r'[<>:"|?*]')
_DEVICE_ON_WINDOWS = re.compile(r"^(con|prn|aux|nul|com\d|lpt\d) *\.", re.IGNORECASE)
_JOINERS = "\u200c\u200d"  # Invisible, but part of the spelling of Persian, Indic scripts and emoji.


def download_name(upload_name: str | None, plan: Plan, *, marked: bool = True) -> str:
    """`holiday.jpeg` -> `holiday-x4.jpg`: one harmless path component, in the script it came in.

    A size that was asked for in pixels gives `holiday-2000x1500.jpg`.
    """
    name = re.sub(r"\s+", " ", re.split(r"[/\\]", upload_name or "")[-1])
    name = "".join(c for c in name if c in _JOINERS or unicodedata.category(c) not in ("Cc", "Cf", "Cs"))
    stem = _EXTENSION.sub("", unicodedata.normalize("NFC", name).strip())
    # A leading dot hides a file, and a leading dash makes it an option of the next command.
    stem = _RESERVED_ON_WINDOWS.sub("_", stem).lstrip(".- ")
    stem = _DEVICE_ON_WINDOWS.sub(r"\1_", stem).encode()[:_STEM_BYTES].decode(errors="ignore").rstrip(". ")
    mark = f"-{plan.width}x{plan.height}" if any(plan.box) else f"-x{plan.scale:g}"
    return f"{stem or 'image'}{mark * marked}{plan.suffix}"
