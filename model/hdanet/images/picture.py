"""The one kind of picture that every reader makes and every writer takes."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

from hdanet.types import Mask, Pixels


class Size(NamedTuple):
    width: int
    height: int

    @classmethod
    def of(cls, pixels: Pixels) -> Self:
        return cls(pixels.shape[1], pixels.shape[0])

    @property
    def pixels(self) -> int:
        return self.width * self.height


@dataclass(frozen=True)
class Header:
    """What a file says of itself. The flags cover all of its frames."""

    format: str
    width: int
    """Upright, as is the height; of the first page, where pages differ."""
    height: int
    file_bytes: int
    frames: int = 1
    plays: int = 0
    """How often an animation runs; 0 is for ever."""
    grey: bool = False
    alpha: bool = False
    deep: bool = False
    """More than 8 bits a sample."""
    lossy: bool = False
    unlike_pages: tuple[tuple[int, int], ...] = ()
    """Every page's size, if the pages differ in size or colour profile."""
    alpha_is_data: bool = False
    """The file says that its extra channel is not transparency."""
    beyond_srgb: bool = False
    """Known only of JPEG XL, whose writer cannot keep another colour space."""

    @property
    def size(self) -> Size:
        return Size(self.width, self.height)

    @property
    def frames_by_size(self) -> dict[Size, int]:
        return Counter(Size(*page) for page in self.unlike_pages) or {self.size: self.frames}

    @property
    def pixels(self) -> int:
        return sum(size.pixels * count for size, count in self.frames_by_size.items())

    @property
    def pixel_bytes(self) -> int:
        """Of one decoded pixel."""
        return ((1 if self.grey else 3) + self.alpha) * (1 + self.deep)


class Resolution(NamedTuple):
    x: float
    y: float
    per_inch: bool = True
    """If false, `x` and `y` only give the shape of a pixel."""

    @classmethod
    def stated(cls, x: float, y: float, units_per_inch: float | None) -> Self | None:
        """None for what files say when they mean nothing: zero, nonsense, or square pixels of no size."""
        if not (0 < x < 1e6 and 0 < y < 1e6) or (units_per_inch is None and x == y):
            return None
        return cls(x * (units_per_inch or 1), y * (units_per_inch or 1), units_per_inch is not None)


@dataclass(frozen=True)
class Description:
    """Everything about a frame but its pixels."""

    space: Literal["rgb", "cmyk", "lab"] = "rgb"
    """Grey counts as RGB. CMYK is 0 for no ink; Lab's a and b are offset to the middle of the range."""
    profile: bytes | None = None
    png_colour: Mapping[bytes, bytes] = field(default_factory=dict)
    """The gAMA, cHRM, sRGB and cICP chunks. The last also stands for the same code points in HEIC and AVIF."""
    gain_map: bytes = b""
    """A JPEG file that says how much brighter each part is on an HDR screen."""
    alpha_is_data: bool = False
    resolution: Resolution | None = None
    orientation: int = 1
    """The EXIF orientation that the pixels still await."""
    exif: bytes = b""
    """From the TIFF header on, without JPEG's prefix."""
    xmp: bytes = b""
    text: Mapping[str, str] = field(default_factory=dict)
    """PNG text, comments and IPTC fields, by PNG's keyword where it has one."""
    milliseconds: float = 1000
    """How long the frame shows in an animation; pages have no time of their own."""


@dataclass(frozen=True)
class Frame:
    colour: Pixels
    alpha: Pixels | None
    """One channel, not premultiplied."""
    description: Description

    @property
    def size(self) -> Size:
        return Size.of(self.colour)

    @classmethod
    def split(cls, pixels: Pixels, description: Description, *, alpha: bool) -> Self:
        return cls(pixels[..., :-1], pixels[..., -1:], description) if alpha else cls(pixels, None, description)


@dataclass(frozen=True)
class Picture:
    header: Header
    frames: Iterator[Frame]
    """Decoded one at a time, when asked for."""


@dataclass(frozen=True)
class LargeFrame:
    """An enlarged frame, whose pixels are computed as a writer asks for them."""

    width: int
    height: int
    colours: int
    """1 or 3."""
    alpha: bool
    bits: int
    bands: Iterator[Pixels]
    """Whole rows, top to bottom, with alpha as the last channel. All but the last have one height, a multiple of 8."""
    description: Description
    changed: Mask | None = None
    """In an animation, the pixels that may differ from the frame before. None for the first."""
    check: Callable[[], None] = lambda: None
    """For a writer that works long without asking for pixels. What it raises stops the job."""

    @property
    def channels(self) -> int:
        return self.colours + self.alpha
