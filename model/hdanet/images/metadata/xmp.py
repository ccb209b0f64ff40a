"""XMP, rebuilt from the properties that are kept. They are known by namespace, as any prefix may stand for one."""

import re
from collections.abc import Iterator, Mapping
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.sax.saxutils import escape, quoteattr

from hdanet.options import MetadataPolicy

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
    "Item": "http://ns.google.com/photos/1.0/container/item/",
    "pngText": "urn:hdanet:png-text:",
    "hdrgm": "http://ns.adobe.com/hdr-gain-map/1.0/",
}
_PREFIXES = {uri: prefix for prefix, uri in _NAMESPACES.items()}
_RDF = "{" + _NAMESPACES["rdf"] + "}"

_SHOWING = r"GPano:(ProjectionType|UsePanoramaViewer|\w+Pixels|Pose\w+Degrees|Initial\w+)"
_CREDITS = r"""dc:(creator|rights|date) | xmp:(CreateDate|ModifyDate|CreatorTool|Rating) | xmpRights:\w+ | cc:\w+
    | photoshop:(DateCreated|Credit) | tiff:(Make|Model|Artist|Copyright|DateTime) | Iptc4xmpExt:DigitalSourceType
    | exif:(DateTime\w+|ExposureTime|FNumber|FocalLength|ISOSpeedRatings) | exifEX:Lens(Make|Model) | aux:Lens"""
_CAPTIONS = r"""dc:(title|description|subject) | photoshop:Headline | tiff:ImageDescription | exif:UserComment
    | Iptc4xmpCore:(AltText|ExtDescr)Accessibility | Iptc4xmpExt:AI\w+ | pngText:(parameters|prompt|workflow)"""
_KEPT: dict[MetadataPolicy, tuple[str, ...]] = {
    "none": (_SHOWING,),
    "safe": (_SHOWING, _CREDITS),
    "no-location": (_SHOWING, _CREDITS, _CAPTIONS),
    "all": (".+",),
}
# These tell of the old pixels, or of a gain map, video or preview that the result does not have.
_STALE = re.compile(
    r"""tiff:(Orientation|Image(Width|Length)|BitsPerSample|Compression|PhotometricInterpretation|SamplesPerPixel)
    | tiff:([XY]Resolution|ResolutionUnit)
    | exif:Pixel[XY]Dimension | xmp:(Thumbnails|PageInfo) | photoshop:(ColorMode|ICCProfile|DocumentAncestors)
    | (xmpNote|GCamera|GImage|GDepth|Container|hdrgm):\w+""",
    re.VERBOSE,
)
_ARRAYS = {"dc:creator": "Seq", "dc:subject": "Bag"} | dict.fromkeys(
    ("dc:title", "dc:rights", "dc:description", "exif:UserComment"), "Alt"
)
_DIRECTORY = (
    '<Container:Directory><rdf:Seq><rdf:li rdf:parseType="Resource">'
    '<Container:Item Item:Semantic="Primary" Item:Mime="image/jpeg"/></rdf:li><rdf:li rdf:parseType="Resource">'
    '<Container:Item Item:Semantic="GainMap" Item:Mime="image/jpeg" Item:Length="{}"/></rdf:li>'
    "</rdf:Seq></Container:Directory>"
)
_ROOT = re.compile(rb"<(\w+:)?(xmpmeta|xapmeta|RDF)\b")
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_MAX_READ = 4 << 20
_MAX_WRITTEN = 65_000  # What fits in one JPEG segment.


def rewrite(
    packet: bytes, defaults: Mapping[str, str], policy: MetadataPolicy, scales: tuple[float, float], gain_map: bytes
) -> bytes:
    """`defaults` are added where the packet lacks them. `scales` are across and down."""
    if not (packet or defaults or gain_map):
        return b""
    names, kept = _Names(), {}
    for name, element in _named(packet, names):
        if _STALE.fullmatch(name) or not re.fullmatch("|".join(_KEPT[policy]), name, re.VERBOSE):
            continue
        if re.fullmatch(r"GPano:\w+Pixels", name) and re.fullmatch(r"-?[0-9]{1,9}", element.text or ""):
            element.text = str(int(int(element.text or 0) * scales[bool(re.search("Height|Top", name))] + 0.5))
        kept[name] = _serialise(element, names)
    for name, value in defaults.items():
        kept.setdefault(name, _serialise(_property(name, _NOT_XML.sub(" ", value)), names))
    if _NAMESPACES["hdrgm"].encode() in gain_map:
        return _packet([_DIRECTORY.format(len(gain_map)), *kept.values()], names, ' hdrgm:Version="1.0"')
    return _packet(list(kept.values()), names)


def gain_map_parameters(packet: bytes) -> bytes:
    """Those alone. Android reads single values only as attributes."""
    names = _Names()
    own = [(name, element) for name, element in _named(packet, names) if name.startswith("hdrgm:")]
    attributes = "".join(f" {name}={quoteattr(element.text or '')}" for name, element in own if not len(element))
    return _packet([_serialise(element, names) for _, element in own if len(element)], names, attributes)


def _named(packet: bytes, names: "_Names") -> list[tuple[str, Element]]:
    """A packet that cannot be parsed has no properties."""
    try:
        elements = [(names.qualify(element.tag), element) for element in _properties(packet, names)]
        return elements if all(_serialise(element, names) for _, element in elements) else []
    except (ElementTree.ParseError, RecursionError):
        return []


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


def _packet(properties: list[str], names: _Names, attributes: str = "") -> bytes:
    """Halves the longest property allowed until the rest fits: the long ones are edit histories and previews."""
    longest = _MAX_WRITTEN
    while longest and ((body := "".join(text for text in properties if len(text) <= longest)) or attributes):
        used = sorted(({"rdf", *re.findall(r"[< ]([\w.-]+):", attributes + body)} - {"xml"}) & names.uris.keys())
        declarations = "".join(f" xmlns:{prefix}={quoteattr(names.uris[prefix])}" for prefix in used)
        packet = (
            '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?><x:xmpmeta xmlns:x="adobe:ns:meta/">'
            f'<rdf:RDF{declarations}><rdf:Description rdf:about=""{attributes}>{body}</rdf:Description></rdf:RDF>'
            '</x:xmpmeta><?xpacket end="w"?>'
        ).encode()
        if len(packet) <= _MAX_WRITTEN:
            return packet
        longest //= 2
    return b""
