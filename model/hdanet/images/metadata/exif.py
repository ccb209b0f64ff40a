"""EXIF, read as tolerantly as viewers read it and written afresh, so that nothing dropped lingers in its bytes."""

from fractions import Fraction

from PIL.ExifTags import IFD, Base

from hdanet.images.containers import Malformed, ifd
from hdanet.images.containers.ifd import Directory, Entry
from hdanet.images.metadata.text import decode
from hdanet.images.picture import Resolution
from hdanet.options import MetadataPolicy

PREFIX = b"Exif\0\0"
_MAX_BYTES = 65533 - len(PREFIX)  # One JPEG segment, to which the standard limits it.


def _tags(names: str) -> frozenset[int]:
    return frozenset(Base[name] for name in names.split())


# The first directory of a TIFF also lays out its pixels, so even `all` takes only what describes the picture.
_SAFE_MAIN = _tags("Make Model Software DateTime Artist Copyright Rating WhitePoint PrimaryChromaticities PageNumber")
_CAPTIONS = _tags("ImageDescription DocumentName PageName XPTitle XPComment XPKeywords XPSubject UserComment")
_OTHER_MAIN = _tags("HostComputer XPAuthor RatingPercent") | {IFD.GPSInfo}
_SAFE_PHOTO = _tags(
    """ExifVersion FlashPixVersion ColorSpace Gamma ExifInteroperabilityOffset DateTimeOriginal DateTimeDigitized
    OffsetTime OffsetTimeOriginal OffsetTimeDigitized SubsecTime SubsecTimeOriginal SubsecTimeDigitized ExposureTime
    FNumber ExposureProgram ISOSpeedRatings SensitivityType RecommendedExposureIndex ISOSpeed ShutterSpeedValue
    ApertureValue BrightnessValue ExposureBiasValue MaxApertureValue SubjectDistance MeteringMode LightSource Flash
    FocalLength SensingMethod FileSource SceneType CustomRendered ExposureMode WhiteBalance DigitalZoomRatio
    FocalLengthIn35mmFilm SceneCaptureType GainControl Contrast Saturation Sharpness SubjectDistanceRange
    LensSpecification LensMake LensModel"""
)
# These count the old pixels.
_STALE_PHOTO = _tags("FocalPlaneXResolution FocalPlaneYResolution CompressedBitsPerPixel Orientation") | {
    0x9214,
    0xA214,
}


def parse(block: bytes) -> Directory:
    """The first directory with its children, and so without the thumbnail."""
    while block.startswith(PREFIX):
        block = block[len(PREFIX) :]
    try:
        return next(ifd.Reader(block).pages(), {}) if block[:2] in (b"II", b"MM") else {}
    except Malformed:
        return {}


def serialise(tags: Directory) -> bytes:
    """Drops the largest values, in practice a maker's note with a preview in it, until the rest fits."""
    while len(block := ifd.HEADER + ifd.serialise(tags, len(ifd.HEADER))) > _MAX_BYTES:
        limit = _largest(tags) // 2
        tags = _without_values_over(tags, limit) if limit > 8 else {}
    return block if tags else b""


def _largest(tags: Directory) -> int:
    return max((_largest(entry) if isinstance(entry, dict) else len(entry.raw) for entry in tags.values()), default=0)


def _without_values_over(tags: Directory, limit: int) -> Directory:
    return {
        tag: _without_values_over(entry, limit) if isinstance(entry, dict) else entry
        for tag, entry in tags.items()
        if isinstance(entry, dict) or len(entry.raw) <= limit
    }


def select(tags: Directory, policy: MetadataPolicy) -> Directory:
    if policy == "none":
        return {}
    captions, photo = _CAPTIONS if policy != "safe" else frozenset(), ifd.child(tags, IFD.Exif)
    kept = _only(tags, _SAFE_MAIN | captions | (_OTHER_MAIN if policy == "all" else frozenset()))
    photo = _only(photo, frozenset(photo) - _STALE_PHOTO if policy == "all" else _SAFE_PHOTO | captions)
    if IFD.Interop in photo:  # Its index is how cameras say "Adobe RGB" without a profile.
        photo[IFD.Interop] = _only(ifd.child(photo, IFD.Interop), frozenset({1, 2}))
    return kept | {IFD.Exif: photo} if photo else kept


def _only(tags: Directory, allowed: frozenset[int]) -> Directory:
    return {tag: entry for tag, entry in tags.items() if tag in allowed and entry}


def set_size(tags: Directory, width: int, height: int) -> None:
    photo = ifd.child(tags, IFD.Exif)
    photo[Base.ExifImageWidth], photo[Base.ExifImageHeight] = Entry.of(ifd.LONG, width), Entry.of(ifd.LONG, height)


def set_comment(tags: Directory, words: str) -> None:
    comment = Entry(ifd.UNDEFINED, b"UNICODE\0" + words.encode("utf-16-be"))
    tags[IFD.Exif] = ifd.child(tags, IFD.Exif) | {Base.UserComment: comment}


def is_adobe_rgb(block: bytes) -> bool:
    """Cameras say so with the interoperability index R03, and some with a colour space of 2."""
    photo = ifd.child(parse(block), IFD.Exif)
    space = ifd.number(photo, Base.ColorSpace)
    return space == 2 or (space != 1 and ifd.raw(ifd.child(photo, IFD.Interop), 1).startswith(b"R03"))


def orientation(tags: Directory) -> int:
    value = ifd.number(tags, Base.Orientation)
    return value if 1 <= value <= 8 else 1


def resolution(tags: Directory) -> Resolution | None:
    x, y = (ifd.numbers(tags, tag).tolist() for tag in (Base.XResolution, Base.YResolution))
    if len(x) != 2 or len(y) != 2 or not (x[1] and y[1]):
        return None
    return Resolution.stated(x[0] / x[1], y[0] / y[1], {2: 1, 3: 2.54}.get(ifd.number(tags, Base.ResolutionUnit, 2)))


def resolution_tags(stated: Resolution) -> Directory:
    x, y = (Fraction(value).limit_denominator(1000).as_integer_ratio() for value in (stated.x, stated.y))
    return {
        Base.XResolution: Entry.of(ifd.RATIONAL, *x),
        Base.YResolution: Entry.of(ifd.RATIONAL, *y),
        Base.ResolutionUnit: Entry.of(ifd.SHORT, 2 if stated.per_inch else 1),
    }


def credits(tags: Directory) -> dict[str, str]:
    """Date, camera and copyright as text, for a format that has no EXIF."""
    found = {
        "Creation Time": ifd.raw(ifd.child(tags, IFD.Exif), Base.DateTimeOriginal) or ifd.raw(tags, Base.DateTime),
        "Source": ifd.raw(tags, Base.Model),
        "Author": ifd.raw(tags, Base.Artist),
        "Copyright": ifd.raw(tags, Base.Copyright),
    }
    return {key: words for key, value in found.items() if (words := decode(value))}
