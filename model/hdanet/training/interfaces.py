"""Random user interfaces as SVG: prose, tables, forms, charts and photographs, in light and dark themes.

They are SVG with whole-pixel baselines. In HTML, a line of text lands up to half a pixel apart at two densities, which
would teach the network to blur.
"""

import argparse
import base64
import html
import inspect
import io
from collections.abc import Callable, Iterator
from functools import cache
from random import Random

from PIL import Image

SIDE, ROW = 384, 96
FONTS = (  # the browser puts another in the place of each that is not installed
    *("Liberation Sans", "Inter", "DejaVu Sans", "Carlito", "Lato", "Cantarell") * 2,
    *("Liberation Serif", "Liberation Mono", "DejaVu Sans Mono", "DejaVu Serif", "JetBrains Mono", "Caladea"),
    "Comic Neue",
)
SIZES = (9, 10, 11, 11, 12, 12, 13, 13, 13, 14, 14, 14, 15, 16, 16, 18, 22, 30)
SCRIPTS = ((0x4E00, 0x6000), (0x3041, 0x3090), (0x410, 0x44F))  # Chinese, Japanese and Russian letters


def interface(rng: Random, photograph: Callable[[], Image.Image]) -> str:
    """A square of `SIDE` pixels, in eight panels."""
    cut = rng.randint(120, 264)
    panels = "".join(
        f'<svg x="{left}" y="{top}" width="{width}" height="{ROW}">{_Panel(rng, width, photograph).draw()}</svg>'
        for top in range(0, SIDE, ROW)
        for left, width in ((0, cut), (cut, SIDE - cut))
    )
    return f'<svg width="{SIDE}" height="{SIDE}" text-rendering="geometricPrecision">{panels}</svg>'


class _Panel:
    """One region, with a theme and a font of its own. Each kind of content yields its elements."""

    def __init__(self, rng: Random, width: int, photograph: Callable[[], Image.Image]) -> None:
        self.rng, self.width, self.photograph = rng, width, photograph
        if rng.random() < 0.3:
            self.paper = "#000000" if rng.random() < 0.2 else self.colour(10, 60, rng.choice([0, 8, 25]))
            self.inks = [self.colour(210, 255, 6), self.colour(130, 190, 6), self.colour(140, 210, 110)]
            rule, fill = self.colour(55, 110, 6), self.colour(30, 75, 15)
        else:
            self.paper = rng.choice(["#ffffff", "#ffffff", self.colour(225, 255, 10)])
            self.inks = [self.colour(0, 60, 6), self.colour(90, 170, 6), self.colour(60, 150, 110)]
            rule, fill = self.colour(180, 240, 6), self.colour(225, 250, 14)
        if rng.random() < 0.25:
            rule, fill = self.near(self.paper), self.near(self.paper)
        self.rule, self.fill = rng.choice([rule] * 3 + self.inks), rng.choice([fill, self.paper, self.paper])
        self.font, self.size = rng.choice(FONTS), rng.choice(SIZES)
        self.leading = round(self.size * rng.uniform(1.2, 1.7))

    def draw(self) -> str:
        content = self.rng.choices([self.prose, self.table, self.form, self.chart, self.photos], [30, 22, 24, 17, 7])[0]
        return _element("rect", width=self.width, height=ROW, fill=self.paper) + "".join(content())

    def prose(self) -> Iterator[str]:
        for base in range(self.leading, ROW, self.leading):
            yield self.text(self.rng.choice([4, 4, 16]), base)
            if self.rng.random() < 0.1:
                yield _element("rect", x=4, y=base + 2, width=self.rng.randint(20, 90), height=1, fill=self.inks[2])

    def table(self) -> Iterator[str]:
        column, row = self.rng.randint(40, 110), self.leading + self.rng.randint(2, 8)
        for top in range(0, ROW, row):
            for left in range(0, self.width, column):
                fill = self.rng.choice([self.paper, self.paper, self.fill])
                yield self.box(left, top, column + 300 * (self.size % 2), row, 0, fill)
                yield self.text(left + 5, top + (row + self.size) // 2 - 1)

    def form(self) -> Iterator[str]:
        rng = self.rng
        for top in range(3, ROW, self.leading + 12):
            left = 3
            while left < self.width:
                width, solid = rng.choice([13, 13, 40, 70, 110]), rng.random() < 0.25
                height, radius = min(width, self.leading + 5), rng.choice([0, 2, 4, 6, 12])
                yield self.box(left, top, width, height, radius, self.inks[2] if solid else self.fill)
                label = _words(rng)[: max(0, 2 * width // self.size - 2)] or rng.choice(" ✓×")
                base = top + min(width - 2, self.size + 3)
                yield self.text(left + 3 + 3 * (width > 13), base, self.paper if solid else None, label)
                left += width + rng.randint(4, 12)

    def chart(self) -> Iterator[str]:
        rng = self.rng
        for top in range(6, ROW, rng.randint(12, 30)):
            dashes = rng.choice(["none", "none", "3 3"])
            yield _element("path", d=f"M26 {top + 0.5}h{self.width}", stroke=self.rule, stroke_dasharray=dashes)
            yield self.text(2, top + 4, self.inks[1], str(rng.randrange(500)))
        for _ in range(rng.randint(1, 3)):
            ink, kind = self.colour(80, 170, 120), rng.choice(["line", "scatter", "bars"])
            points = [(x, ROW * rng.random()) for x in range(26, self.width + 30, rng.randint(8, 40))]
            if kind == "line":
                path, thick = " ".join(f"{x},{y}" for x, y in points), rng.choice([1, 1.5, 2, 3])
                yield _element("polyline", points=path, fill="none", stroke=ink, stroke_width=thick)
            for x, y in points:
                if kind == "scatter":
                    fill = rng.choice([ink, "none"])
                    yield _element("circle", cx=x, cy=y, r=rng.uniform(2, 14), fill=fill, stroke=ink)
                elif kind == "bars":
                    yield _element("rect", x=x, y=round(y), width=7, height=ROW, fill=ink)

    def photos(self) -> Iterator[str]:
        for left in range(0, self.width, ROW):
            self.photograph().save(file := io.BytesIO(), "JPEG", quality=98, subsampling=0)
            address = f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
            yield _element("image", x=left, width=ROW, height=ROW, href=address)
        yield self.text(4, ROW // 2, self.rng.choice(["#fff", "#000"]))

    def text(self, left: int, base: int, ink: str | None = None, words: str | None = None) -> str:
        rng, icons = self.rng, self.rng.random() < 0.08
        return _element(
            "text",
            " ".join(chr(rng.randint(0xF000, 0xF0AE)) for _ in range(9)) if icons else words or _words(rng),
            x=left + rng.choice([0, 0, rng.random()]),
            y=base,
            font_size=self.size,
            font_family="FontAwesome" if icons else self.font,
            font_weight=rng.choice([400, 400, 400, 400, 300, 500, 700]),
            font_style=rng.choice(["normal"] * 12 + ["italic"]),
            fill=ink or rng.choice([self.inks[0], *self.inks]),
        )

    def box(self, left: int, top: int, width: int, height: int, radius: int, fill: str) -> str:
        thick = self.rng.choice([1, 1, 1, 1, 2, 0])
        shadow = "filter:drop-shadow(0 1px 3px #0005)" if self.rng.random() < 0.12 else ""
        place = {"x": left + thick / 2, "y": top + thick / 2, "width": width, "height": height, "rx": radius}
        return _element("rect", "", **place, fill=fill, stroke=self.rule, stroke_width=thick, style=shadow)

    def colour(self, darkest: int, lightest: int, tint: int) -> str:
        grey = self.rng.uniform(darkest, lightest)
        return "#" + bytes(round(min(255, max(0, grey + self.rng.uniform(-tint, tint)))) for _ in range(3)).hex()

    def near(self, colour: str) -> str:
        """A few levels away: a border that can only just be seen."""
        levels, gap = bytes.fromhex(colour[1:]), self.rng.randint(3, 12)
        return "#" + bytes(level + (gap if levels[0] < 128 else -gap) for level in levels).hex()


def _element(name: str, text: str = "", **attributes: object) -> str:
    listed = " ".join(f'{key.replace("_", "-")}="{value}"' for key, value in attributes.items())
    return f"<{name} {listed}>{html.escape(text)}</{name}>"


def _words(rng: Random) -> str:
    (code, prose), kind = _sample_text(), rng.random()
    if kind < 0.15:
        return rng.choice(code)
    if kind < 0.27:
        forms = rng.choices(["{:,}", "${}.99", "{}%", "#{}", "12:{}"], k=6)
        return "  ".join(form.format(rng.randrange(10 ** rng.randint(1, 6))) for form in forms)
    if kind < 0.32:
        return "".join(chr(rng.randint(*rng.choice(SCRIPTS))) for _ in range(20))
    first = rng.randrange(len(prose) - 20)
    text = " ".join(prose[first : first + rng.randint(2, 14)])
    return text.title() if kind < 0.5 else text


@cache
def _sample_text() -> tuple[list[str], list[str]]:
    """Lines of code and words of English, which every Python has."""
    from pydoc_data.topics import topics

    lines = (line.strip() for line in inspect.getsource(argparse).splitlines())
    return [line for line in lines if len(line) > 8], " ".join(topics.values()).split()
