"""XMP, rebuilt from the properties that are kept. They are known by namespace, as any prefix may stand for one."""

import re
from collections.abc import Iterator, Mapping
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.sax.saxutils import escape, quoteattr

_NAMESPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "xml": "http://www.w3.org/XML/1998/namespace",
    "dc": "http://purl.org/dc/elements/1.1/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "xmpRights": "http://ns.adobe.com/xap/1.0/rights/",
    "xmpNote": "http://ns.adobe.com/xmp/note/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "exifEX": "http://cipa.jp/exif/1.0/",
    "aux": "http://ns.adobe.com/exif/1.0/aux/",
    "cc": "http://creativecommons.org/ns#",
    "Iptc4xmpCore": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
    "Iptc4xmpExt": "http://iptc.org/std/Iptc4xmpExt/2008-02-29/",
    "GPano": "http://ns.google.com/photos/1.0/panorama/",
    "GCamera": "http://ns.google.com/photos/1.0/camera/",
    "GImage": "http://ns.google.com/photos/1.0/image/",
    "GDepth": "http://ns.google.com/photos/1.0/depthmap/",
    "Container": "http://ns.google.com/photos/1.0/container/",
    "hdrgm": "http://ns.adobe.com/hdr-gain-map/1.0/",
}
_PREFIXES = {uri: prefix for prefix, uri in _NAMESPACES.items()}
_RDF = "{" + _NAMESPACES["rdf"] + "}"

_SAFE = re.compile(
    r"""dc:(creator|rights|date) | xmp:(CreateDate|ModifyDate|CreatorTool|Rating) | xmpRights:\w+ | cc:\w+
    | photoshop:(DateCreated|Credit) | tiff:(Make|Model|Artist|Copyright|DateTime) | Iptc4xmpExt:DigitalSourceType
    | exif:(DateTime\w+|ExposureTime|FNumber|FocalLength|ISOSpeedRatings) | exifEX:Lens(Make|Model) | aux:Lens
    | GPano:(ProjectionType|UsePanoramaViewer|\w+Pixels)""",
    re.VERBOSE,
)
# These tell of the old pixels, or of a gain map, video or preview that the result does not have.
_STALE = re.compile(
    r"""tiff:(Orientation|Image(Width|Length)|BitsPerSample|Compression|PhotometricInterpretation|SamplesPerPixel)
    | exif:Pixel[XY]Dimension | xmp:(Thumbnails|PageInfo) | photoshop:(ColorMode|ICCProfile|DocumentAncestors)
    | (xmpNote|GCamera|GImage|GDepth|Container|hdrgm):\w+""",
    re.VERBOSE,
)
_ARRAYS = {"dc:creator": "Seq", "dc:subject": "Bag"} | dict.fromkeys(
    ("dc:title", "dc:rights", "dc:description", "exif:UserComment"), "Alt"
)
_ROOT = re.compile(rb"<(\w+:)?(xmpmeta|xapmeta|RDF)\b")
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_MAX_READ = 4 << 20
_MAX_WRITTEN = 65_000  # What fits in one JPEG segment.


def rewrite(packet: bytes, defaults: Mapping[str, str], *, safe: bool, scale: int) -> bytes:
    """`defaults` are added where the packet lacks them. A packet that cannot be parsed is dropped."""
    if not packet and not defaults:
        return b""
    names = _Names()
    kept: dict[str, str] = {}
    try:
        for element in _properties(packet, names):
            name = names.qualify(element.tag)
            if _STALE.fullmatch(name) or (safe and not _SAFE.fullmatch(name)):
                continue
            if re.fullmatch(r"GPano:\w+Pixels", name) and re.fullmatch(r"[0-9]{1,9}", element.text or ""):
                element.text = str(int(element.text or 0) * scale)
            kept[name] = _serialise(element, names)
    except (ElementTree.ParseError, RecursionError):
        kept = {}
    for name, value in defaults.items():
        kept.setdefault(name, _serialise(_property(name, _NOT_XML.sub(" ", value)), names))
    return _packet(list(kept.values()), names)


class _Names:
    """A prefix for each namespace: the usual one, else the packet's own, else a made-up one."""

    def __init__(self) -> None:
        self.uris = dict(_NAMESPACES)
        self._prefixes = dict(_PREFIXES)

    def declare(self, prefix: str, uri: str) -> None:
        if uri not in self._prefixes:
            while not prefix or prefix in self.uris:
                prefix += f"ns{len(self.uris)}"
            self._prefixes[uri], self.uris[prefix] = prefix, uri

    def qualify(self, tag: str) -> str:
        uri, _, name = tag.removeprefix("{").rpartition("}")
        return f"{self._prefixes[uri]}:{name}" if uri else name


def _properties(packet: bytes, names: _Names) -> Iterator[Element]:
    # From the root element to its end: padding goes, and so does a DOCTYPE, with any entities that it defines.
    start = _ROOT.search(packet[:_MAX_READ])
    end = packet.rfind(closing := b"</" + start[0][1:] + b">", 0, _MAX_READ) if start else -1
    if not start or end < 0:
        return
    parser: ElementTree.XMLPullParser[Element] = ElementTree.XMLPullParser(["start-ns", "end"])
    parser.feed(_NOT_XML.sub("", packet[start.start() : end + len(closing)].decode(errors="replace")))
    parser.close()
    for event in parser.read_events():
        item = event[-1]
        if isinstance(item, tuple):
            names.declare(*item)
        elif isinstance(item, Element) and item.tag == _RDF + "RDF":
            for description in item:
                for tag, value in description.attrib.items():
                    if tag.startswith("{") and not names.qualify(tag).startswith(("rdf:", "xml:")):
                        element = Element(tag)
                        element.text = value
                        yield element
                yield from description


def _property(name: str, value: str) -> Element:
    prefix, local = name.split(":")
    element = Element(f"{{{_NAMESPACES[prefix]}}}{local}")
    if kind := _ARRAYS.get(name):
        array = ElementTree.SubElement(element, _RDF + kind)
        language = {f"{{{_NAMESPACES['xml']}}}lang": "x-default"} if kind == "Alt" else {}
        for item in [value] if kind == "Alt" else value.split("; "):
            ElementTree.SubElement(array, _RDF + "li", language).text = item
    else:
        element.text = value
    return element


def _serialise(element: Element, names: _Names) -> str:
    # ElementTree's own serialiser takes its prefixes from a table that the whole process shares.
    name = names.qualify(element.tag)
    attributes = "".join(f" {names.qualify(key)}={quoteattr(value)}" for key, value in element.attrib.items())
    content = "".join(_serialise(item, names) for item in element) or escape(element.text or "")
    return f"<{name}{attributes}>{content}</{name}>"


def _packet(properties: list[str], names: _Names) -> bytes:
    """Halves the longest property allowed until the rest fits: the long ones are edit histories and previews."""
    longest = _MAX_WRITTEN
    while body := "".join(text for text in properties if len(text) <= longest):
        used = sorted(({"rdf", *re.findall(r"[< ]([\w.-]+):", body)} - {"xml"}) & names.uris.keys())
        declarations = "".join(f" xmlns:{prefix}={quoteattr(names.uris[prefix])}" for prefix in used)
        packet = (
            '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?><x:xmpmeta xmlns:x="adobe:ns:meta/">'
            f'<rdf:RDF{declarations}><rdf:Description rdf:about="">{body}</rdf:Description></rdf:RDF>'
            '</x:xmpmeta><?xpacket end="w"?>'
        ).encode()
        if len(packet) <= _MAX_WRITTEN:
            return packet
        longest //= 2
    return b""
