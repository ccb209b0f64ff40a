"""TGA, DDS, ICO and a Photoshop document's merged picture, which Pillow decodes."""

import io
import struct
from collections.abc import Callable
from dataclasses import replace

from PIL import Image
from PIL.DdsImagePlugin import DdsImageFile
from PIL.IcoImagePlugin import IcoFile
from PIL.PsdImagePlugin import PsdImageFile
from PIL.TgaImagePlugin import TgaImageFile

from hdanet.errors import UnreadFormat
from hdanet.images.alpha import unpremultiply, without_empty_alpha
from hdanet.images.containers import Data, Malformed
from hdanet.images.metadata import text
from hdanet.images.picture import Description, Frame, Header, Picture, Resolution
from hdanet.images.readers import png
from hdanet.images.readers.pillow import to_frame

_PSD_COLOURS = {0: 1, 1: 1, 2: 1, 3: 3, 4: 4, 9: 3}  # by mode: bitmap, grey, palette, RGB, CMYK and Lab


def _still(kind: str, data: Data, image: Image.Image, decode: Callable[[], Frame]) -> Picture:
    grey, alpha = image.mode in ("1", "L", "LA"), image.has_transparency_data
    return Picture(Header(kind, *image.size, len(data), grey=grey, alpha=alpha), (decode() for _ in range(1)))


def read_tga(data: Data) -> Picture:
    image = TgaImageFile(io.BytesIO(data))
    return _still("tga", data, image, lambda: without_empty_alpha(to_frame(image, Description())))


def read_dds(data: Data) -> Picture:
    """The largest mipmap."""
    extended = data[84:88] == b"DX10"
    if int.from_bytes(data[112:116], "little") & 0x200200 or (extended and data[140:144] > b"\1\0\0\0"):
        raise UnreadFormat("a DDS cube map, volume or array", "Export each of its faces or slices.")
    try:
        image = DdsImageFile(io.BytesIO(data))
    except NotImplementedError:
        raise UnreadFormat("a DDS with a rare pixel format", "Export it as PNG or TGA.") from None
    if getattr(image, "pixel_format", "").startswith("BC6H"):
        raise UnreadFormat("an HDR DDS (BC6H)", "Tone-map it, and export it as PNG or TIFF.")
    return _still("dds", data, image, lambda: to_frame(image, Description()))


def read_ico(data: Data) -> Picture:
    """The largest of its pictures, and of those the one with the most colours."""
    icon = IcoFile(io.BytesIO(data))
    index, entry = max(enumerate(icon.entry), key=lambda item: (item[1].square, item[1].color_depth))
    if len(inner := data[entry.offset : entry.offset + entry.size]) < entry.size:
        raise Malformed("it ends before its picture does")
    if inner.startswith(b"\x89PNG"):
        picture = png.read(inner)
        return Picture(replace(picture.header, format="ico", file_bytes=len(data)), picture.frames)
    width, height = struct.unpack_from("<II", inner, 4)  # The height includes a mask's.
    frames = (without_empty_alpha(to_frame(icon.frame(index), Description())) for _ in range(1))
    return Picture(Header("ico", width, height // 2, len(data), alpha=True), frames)


def read_psd(data: Data) -> Picture:
    version, channels, bits, mode = struct.unpack_from(">H6xH8xHH", data, 4)
    extra = channels - _PSD_COLOURS.get(mode, 0)
    if version != 1 or bits > 8 or mode not in _PSD_COLOURS or extra > (mode == 3):
        kind = (
            "a Photoshop document that is large (PSB), has over 8 bits, or has channels beyond colour and RGB's alpha"
        )
        raise UnreadFormat(kind, "Save a copy as TIFF or PNG.")
    image = PsdImageFile(io.BytesIO(data))
    resources = {number: content for number, _, content in image.resources}
    if resources.get(1057, b"")[4:5] == b"\0":
        raise UnreadFormat("a Photoshop document without a merged picture", "Save it with Maximize Compatibility.")
    x, y = struct.unpack_from(">I4xI", resources.get(1005, bytes(12)))
    # A negative count of layers says that the first extra channel is transparency, and not a saved selection.
    at = 30 + int.from_bytes(data[26:30])
    at += 4 + int.from_bytes(data[at : at + 4])
    selection = bool(extra) and not (int.from_bytes(data[at : at + 4]) >= 6 and data[at + 8] >= 128)
    description = Description(
        profile=resources.get(1039),
        alpha_is_data=selection,
        resolution=Resolution.stated(x / 65536, y / 65536, 1),
        exif=resources.get(1058, b""),
        xmp=resources.get(1060, b""),
        text=text.from_iptc(resources.get(1028, b"")),
    )
    picture = _still("psd", data, image, lambda: _off_white(to_frame(image, description)))
    return Picture(replace(picture.header, alpha_is_data=selection), picture.frames)


def _off_white(frame: Frame) -> Frame:
    """The merged colours were blended with white where the document is transparent."""
    if frame.alpha is None or frame.description.alpha_is_data:
        return frame
    return replace(frame, colour=~unpremultiply(replace(frame, colour=~frame.colour)).colour)
