"""The start of a JPEG XL codestream (ISO 18181-1), for what its decoder does not tell."""

from typing import NamedTuple

from hdanet.images.containers import boxes


class Layout(NamedTuple):
    animated: bool = False
    extra_channels: int = 0
    """Alpha, black ink, depth and so on."""
    premultiplied: bool = False
    lossy: bool = True


class _Bits:
    def __init__(self, data: bytes) -> None:
        self._left = int.from_bytes(data, "little")

    def take(self, count: int) -> int:
        self._left, value = divmod(self._left, 1 << count)
        return value

    def choice(self, *counts: int) -> tuple[int, int]:
        """Two bits choose how many more make a number. Gives both."""
        which = self.take(2)
        return which, self.take(counts[which])

    def skip_size(self, small: tuple[int, ...] | None = None, large: tuple[int, ...] = (9, 13, 18, 30)) -> None:
        """A height, then a ratio or a width."""
        counts = small if self.take(1) else large
        for is_height in (True, False):
            self.choice(*counts) if counts else self.take(5)
            if is_height and self.take(3):
                return

    def skip_depth(self) -> None:
        floating = self.take(1)
        self.choice(0, 0, 0, 6)
        self.take(4 * floating)


def layout(file: bytes) -> Layout:
    start = 0
    if file[:2] != b"\xff\x0a":
        box = next(box for box in boxes.children(file) if box.kind in (b"jxlc", b"jxlp"))
        start = box.start + 4 * (box.kind == b"jxlp")
    bits = _Bits(file[start + 2 : start + 2048])
    bits.skip_size()
    if bits.take(1):  # All else is as the defaults.
        return Layout()
    if bits.take(1):  # an orientation, an intended size, a preview and animation
        bits.take(3)
        if bits.take(1):
            bits.skip_size()
        if bits.take(1):
            bits.skip_size((0, 0, 5, 9), (6, 8, 10, 12))
        if bits.take(1):
            return Layout(animated=True)
    bits.skip_depth()
    bits.take(1)
    extra, premultiplied = bits.choice(0, 0, 4, 12)[0], False
    if extra == 1 and not bits.take(1):  # its kind, depth, subsampling and name
        bits.choice(0, 0, 4, 6)
        bits.skip_depth()
        bits.choice(0, 0, 0, 3)
        which, length = bits.choice(0, 4, 5, 10)
        bits.take(8 * (length + (0, 0, 16, 48)[which]))
        premultiplied = bool(bits.take(1))
    in_xyb = bool(bits.take(1))  # the colour space of its lossy mode; a repacked JPEG has a box that says so
    return Layout(False, extra, premultiplied, in_xyb or bool(start and boxes.find(file, "jbrd")))
