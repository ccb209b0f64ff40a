"""A PNG's ancillary chunks, before or after its pixels. A broken one is skipped, as by viewers."""

import struct
import zlib
from collections.abc import Mapping
from contextlib import suppress

from hdanet.images.containers import Data
from hdanet.images.containers.chunks import PNG_XMP_KEYWORD, Chunk, png_checksum_holds
from hdanet.images.metadata import exif, text
from hdanet.images.picture import Description, Resolution

_COLOUR_LENGTHS = {b"gAMA": 4, b"cHRM": 32, b"sRGB": 1, b"cICP": 4}
_KINDS = {b"iCCP", b"eXIf", b"pHYs", b"tEXt", b"zTXt", b"iTXt", *_COLOUR_LENGTHS}
_MAX_CHUNKS, _MAX_BYTES = 1000, 1 << 24
_RAW = "raw profile type "


def describe(data: Data, chunks: list[Chunk]) -> Description:
    blocks: dict[bytes, bytes] = {}
    words: dict[str, str] = {}
    room = _MAX_BYTES
    for chunk in [chunk for chunk in chunks if chunk.kind in _KINDS][:_MAX_CHUNKS]:
        if chunk.end - chunk.start >= room or not png_checksum_holds(data, chunk):
            continue
        with suppress(ValueError, IndexError, zlib.error):
            keyword, value = _unpack(chunk.kind, chunk.of(data), room)
            room -= len(value)
            if chunk.kind.endswith(b"Xt"):
                words[keyword] = text.decode(value)
            else:
                blocks.setdefault(chunk.kind, value)
    profiles = raw_profiles(words)
    block = blocks.get(b"eXIf") or profiles.get("exif") or profiles.get("app1", b"")
    tags = exif.parse(block)
    resolution = exif.resolution(tags)
    if len(blocks.get(b"pHYs", b"")) == 9:
        x, y, metric = struct.unpack(">IIB", blocks[b"pHYs"])
        resolution = Resolution.stated(x, y, 0.0254 if metric else None)
    iptc = profiles.get("iptc") or profiles.get("8bim", b"")
    return Description(
        profile=blocks.get(b"iCCP") or profiles.get("icc") or profiles.get("icm"),
        png_colour={kind: blocks[kind] for kind, size in _COLOUR_LENGTHS.items() if len(blocks.get(kind, b"")) == size},
        resolution=resolution,
        orientation=exif.orientation(tags),
        exif=block,
        xmp=words.get(PNG_XMP_KEYWORD, "").encode() or profiles.get("xmp", b""),
        text=(text.from_iptc(iptc) or text.from_photoshop(iptc)) | {k: v for k, v in words.items() if _is_plain(k)},
    )


def raw_profiles(words: Mapping[str, str]) -> dict[str, bytes]:
    """ImageMagick and GIMP keep EXIF, XMP and IPTC in text chunks: a name, a length, and hexadecimal digits."""
    profiles = {}
    for keyword, value in words.items():
        if keyword.lower().startswith(_RAW):
            with suppress(ValueError, IndexError):
                profiles[keyword[len(_RAW) :].lower()] = bytes.fromhex(value.split(None, 2)[2])
    return profiles


def _is_plain(keyword: str) -> bool:
    """ImageMagick also copies EXIF's fields into text, orientation and all."""
    copied = keyword.lower().startswith((_RAW, "exif:", "tiff:", "xml:", "thumb::"))
    return 0 < len(keyword) < 80 and not copied


def _unpack(kind: bytes, content: bytes, room: int) -> tuple[str, bytes]:
    if kind not in (b"iCCP", b"tEXt", b"zTXt", b"iTXt"):
        return "", content
    keyword, value = content.split(b"\0", 1)
    compressed = kind != b"tEXt"
    if kind == b"iTXt":
        compressed, value = bool(value[0]), value[2:].split(b"\0", 2)[2]
    elif compressed:
        value = value[1:]
    return keyword.decode("latin-1"), zlib.decompressobj().decompress(value, room) if compressed else value
