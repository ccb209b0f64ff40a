"""The older kinds of metadata, PNG text and IPTC, as plain keywords and values."""

import re
import struct
from collections.abc import Mapping

from hdanet.options import MetadataPolicy

SAFE = frozenset({"Author", "Copyright", "Credit", "Creation Time", "Source", "Software"})
# In lower case: captions, keywords, and the settings that image generators record.
_CAPTIONS = re.compile(
    "title|headline|description|comment|keywords|parameters|postprocessing|extras|prompt|workflow|dream|sd-metadata"
    "|invokeai_(metadata|graph|workflow)|fooocus_scheme|generation_data"
)

# By keyword: the dataset of IPTC's record 2, and the XMP property.
_FIELDS = {
    "Title": (5, "dc:title"),
    "Keywords": (25, "dc:subject"),
    "Creation Time": (55, "photoshop:DateCreated"),
    "Author": (80, "dc:creator"),
    "City": (90, "photoshop:City"),
    "Sublocation": (92, "Iptc4xmpCore:Location"),
    "State": (95, "photoshop:State"),
    "Country": (101, "photoshop:Country"),
    "Headline": (105, "photoshop:Headline"),
    "Credit": (110, "photoshop:Credit"),
    "Copyright": (116, "dc:rights"),
    "Description": (120, "dc:description"),
    "Comment": (None, "exif:UserComment"),
    "Source": (None, "tiff:Model"),
    "Software": (None, "xmp:CreatorTool"),
}
_KEYWORDS = {dataset: keyword for keyword, (dataset, _) in _FIELDS.items()}
_DATE = re.compile(r"(\d{4})[-:]?(\d\d)[-:]?(\d\d)(?:[ T](\d\d:\d\d\S*))?")


def decode(value: bytes) -> str:
    """UTF-8 if it can be, since the older formats seldom say."""
    try:
        words = value.decode()
    except UnicodeDecodeError:
        words = value.decode("cp1252", "replace")
    return words.replace("\0", " ").strip()


def from_iptc(block: bytes) -> dict[str, str]:
    fields: dict[str, list[str]] = {}
    at = 0
    while block[at : at + 1] == b"\x1c" and at + 5 <= min(len(block), 1 << 17):
        record, dataset, length = struct.unpack_from(">BBH", block, at + 1)
        if record == 2 and dataset in _KEYWORDS:
            fields.setdefault(_KEYWORDS[dataset], []).append(decode(block[at + 5 : at + 5 + length]))
        at += 5 + length
    return {keyword: "; ".join(values) for keyword, values in fields.items()}


def from_photoshop(resources: bytes) -> dict[str, str]:
    """The IPTC fields among Photoshop's image resources."""
    _, found, rest = resources.partition(b"8BIM\x04\x04")
    return from_iptc(rest[(rest[0] + 2) // 2 * 2 + 4 :]) if found and rest else {}


def select(words: Mapping[str, str], policy: MetadataPolicy) -> dict[str, str]:
    def stays(keyword: str) -> bool:
        return (
            policy == "all"
            or keyword in SAFE
            or (policy == "no-location" and bool(_CAPTIONS.fullmatch(keyword.lower())))
        )

    return {} if policy == "none" else {keyword: value for keyword, value in words.items() if stays(keyword)}


def as_xmp(words: Mapping[str, str], *, others: bool) -> dict[str, str]:
    """With `others`, keywords that XMP has no property for go in a namespace of their own."""
    properties = {_FIELDS[keyword][1]: value for keyword, value in words.items() if keyword in _FIELDS}
    for keyword in sorted(words.keys() - _FIELDS.keys()) if others else ():
        properties["pngText:" + re.sub(r"^(?=[\d-])|[^A-Za-z0-9-]", "_", keyword)] = words[keyword]
    if date := _DATE.fullmatch(properties.get("photoshop:DateCreated", "")):
        properties["photoshop:DateCreated"] = "-".join(date.groups()[:3]) + (f"T{date[4]}" if date[4] else "")
    return properties
