"""Bars, axes, keys, heat maps and listings, made of shapes."""

import math
import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tilexplore.maps.arrays import Array
from tilexplore.ui import palette
from tilexplore.ui.drawing import (
    ADVANCE,
    Boxes,
    Card,
    Code,
    Heat,
    Label,
    Lines,
    Point,
    Rectangle,
    Shape,
    text_width,
)

READ, WRITTEN, GOOD = "#3592c2", "#ee8866", "#44bb99"
# Ink for text on the light colours of a heat map, in either theme.
ON_LIGHT = "#1c1e21"
SHADES = [palette.mix(palette.RAMP[:3], place) for place in np.linspace(0, 1, 12).tolist()]
NOT_FINITE = "#ffaabb"
# Unlike the ink of warnings, this differs from WRITTEN in a dark theme too.
FAULT = "#d1202f"
RUNNING = "#eedd88"
# The pixels that a line of prose needs for each character.
PROSE_ADVANCE = 6.27
ROW, CODE_SIZE, GUTTER = 18, 11.5, 30
# An entry of a legend: how to draw it into a box, and what it means.
Key: TypeAlias = tuple[Callable[[Rectangle], Sequence[Shape]], str]


class Bar(NamedTuple):
    """One row of a bar chart. Its parts are (amount, colour), laid end to end."""

    label: str
    parts: Sequence[tuple[float, str]]
    text: str
    bold: bool = False


def bars(listed: Sequence[Bar], most: float, width: float, top: float = 0) -> list[Shape]:
    """`most` fills the track."""
    left = max(text_width(bar.label, bold=bar.bold) for bar in listed) + 8
    track = width - left - max(62, *(text_width(bar.text, bold=bar.bold) + 8 for bar in listed))
    shapes: list[Shape] = []
    for n, bar in enumerate(listed):
        x, y = left, top + (n + 0.5) * ROW
        if not (bar.label or bar.parts):  # a gap
            continue
        shapes += [
            Label((0, y), bar.label, bold=bar.bold),
            Boxes([(left, y - 6, track, 12)], "blank"),
        ]
        for amount, color in bar.parts:
            length = min(max(track * amount / (most or 1), 1.5 * bool(amount)), left + track - x)
            shapes.append(Boxes([(x, y - 6, length, 12)], color))
            x += length
        shapes.append(Label((width, y), bar.text, anchor="end", bold=bar.bold))
    return shapes


@dataclass(frozen=True)
class Scale:
    """A chart's axis: from values between `low` and `high` to pixels between `start` and `stop`."""

    low: float
    high: float
    start: float
    stop: float
    log: bool = False
    whole: bool = False

    def __call__(self, value: float) -> float:
        ends = (min(max(value, self.low), self.high), self.low, self.high)
        at, low, high = map(math.log, ends) if self.log else ends
        return self.start + (self.stop - self.start) * (at - low) / ((high - low) or 1)

    def ticks(self) -> list[float]:
        if self.log:
            decades = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
            for digits in ((1, 2, 5), (1, 3), (1,)):
                found = [
                    d * 10.0**n
                    for n in decades
                    for d in digits
                    if self.low <= d * 10.0**n <= self.high
                ]
                if len(found) <= 5:
                    break
            return found[:: math.ceil(len(found) / 6) or 1]
        rough = max((self.high - self.low) / 4, self.whole) or 1
        unit = 10 ** math.floor(math.log10(rough))
        step = next(each * unit for each in (1, 2, 5, 10) if each * unit >= rough)
        return [
            n * step for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        ]


def frame(
    x: Scale,
    y: Scale,
    across: str,
    spell_x: Callable[[float], str],
    spell_y: Callable[[float], str],
    *,
    horizontal: bool = True,
) -> list[Shape]:
    """Grid lines, ticks, and the name of the x axis."""
    grid: list[list[Point]] = [[(x(t), y.start), (x(t), y.stop)] for t in x.ticks()]
    grid += [[(x.start, y(t)), (x.stop, y(t))] for t in y.ticks() if horizontal]
    return [
        Lines(grid, "grey"),
        *(Label((x(t), y.start + 10), spell_x(t), "faint", "middle", 10) for t in x.ticks()),
        *(Label((x.start - 5, y(t)), spell_y(t), "faint", "end", 10) for t in y.ticks()),
        Label(((x.start + x.stop) / 2, y.start + 25), across, "faint", "middle"),
    ]


def number(value: Any, digits: int = 3) -> str:
    """
    >>> number(0.000012345), number(-np.inf), number(1234), number(-0.5)
    ('1.23e-05', '−∞', '1234', '−0.5')
    """
    whole = isinstance(value, int | np.integer | np.bool_)
    text = str(int(value)) if whole else f"{float(np.real(value)):.{digits}g}"
    return text.replace("inf", "∞").replace("nan", "NaN").replace("-", "−", text.startswith("-"))


def heat(
    values: Array, box: Rectangle, *, most: int = 32, otherwise: str = NOT_FINITE
) -> list[Shape]:
    """A matrix, from its lowest value to its highest, with numbers where they fit.

    It is sampled down to `most` cells a side. What is not finite has the colour `otherwise`.
    """
    x, y, width, height = box
    picks = [np.linspace(0, n - 1, min(n, most)).astype(int) for n in values.shape]
    sample = np.real(values[np.ix_(*picks)]).astype(float)
    finite = np.isfinite(sample)
    low, high = (
        sample.min(where=finite, initial=np.inf),
        sample.max(where=finite, initial=-np.inf),
    )
    with np.errstate(all="ignore"):
        place = np.clip(np.nan_to_num((sample - low) / (high - low)), 0, 1)
    codes = ord("a") + np.where(finite, np.rint(place * (len(SHADES) - 1)), len(SHADES))
    shapes: list[Shape] = [
        Heat(box, [bytes(row).decode() for row in codes.astype(np.uint8)], [*SHADES, otherwise])
    ]
    wide, high_cell = width / values.shape[1], height / values.shape[0]
    if high_cell >= 13 and wide >= 26:
        for (row, column), value in np.ndenumerate(values):
            text, ink = (
                _fitted(value, wide),
                ON_LIGHT if np.isfinite(value) or otherwise[0] == "#" else "ink",
            )
            shapes.append(
                Label(
                    (x + (column + 0.5) * wide, y + (row + 0.5) * high_cell),
                    text,
                    ink,
                    "middle",
                    10,
                )
            )
    return shapes


def has_non_finite(card: Card) -> bool:
    """Whether a `heat` map in it uses its last colour."""
    rows = (row for shape in card.shapes if isinstance(shape, Heat) for row in shape.rows)
    return any(chr(ord("a") + len(SHADES)) in row for row in rows)


def _fitted(value: Any, room: float) -> str:
    """The most digits that leave a gap to the next cell's. A narrow cell has a narrow minus.

    >>> [_fitted(value, 26) for value in (-3.14, 0.514, -0.82, 10.4, -0.001, -12, 123456.0)]
    ['-3.1', '.51', '-.82', '10', '0.0', '-12', '']
    """
    real = float(np.real(value))
    fraction = f"{real:.2f}".replace("0.", ".") if 0.005 <= abs(real) < 0.995 else number(value)
    options = [number(value), number(value, 2), fraction, f"{real:z.1f}", f"{real:z.0f}"]
    minus = "−" if room >= 34 else "-"
    spelt = (re.sub("^[-−]", minus, text) for text in [*options, number(value, 1), ""])
    return next(text for text in spelt if text_width(text, 10) <= room - 6)


def keys(listed: Sequence[Key]) -> list[Card]:
    """A legend: each key is drawn into a small box, beside its meaning."""
    return [
        Card("", "", 26 + text_width(text), 16, [*draw((1, 2, 16, 12)), Label((22, 8), text)])
        for draw, text in listed
    ]


def swatch(
    fill: str = "none", stroke: str = "none", **style: Any
) -> Callable[[Rectangle], list[Shape]]:
    return lambda box: [Boxes([box], fill, stroke, **style)]


def dashes(color: str) -> Callable[[Rectangle], list[Shape]]:
    return lambda box: [Lines([[(box[0], 8), (box[0] + box[2], 8)]], color, 1.5, dashed=True)]


def shades(box: Rectangle) -> list[Shape]:
    return [Heat(box, ["adgjl"], SHADES)]


def paragraphs(
    texts: Sequence[tuple[str, str]], width: float, top: float = 0, left: float = 0
) -> list[Label]:
    """Wrapped lines, each text in its own colour."""
    columns = int(width / PROSE_ADVANCE)
    lines = [
        (line, color)
        for text, color in texts
        for part in text.split("\n")
        for line in textwrap.wrap(part, columns)
    ]
    return [Label((left, top + 8 + 16 * n), line, color) for n, (line, color) in enumerate(lines)]


def text_card(
    title: str, caption: str, texts: Sequence[tuple[str, str]], width: float = 350
) -> Card:
    """Paragraphs, each in its own colour."""
    lines = paragraphs(texts, width)
    return Card(title, caption, width, 16 * len(lines) + 2, lines)


def code(lines: Sequence[str], top: float = 0, left: float = 0, color: str = "ink") -> list[Shape]:
    return [
        Label((left, top + (n + 0.5) * ROW), line, color, size=CODE_SIZE, mono=True)
        for n, line in enumerate(lines)
    ]


def code_width(characters: int) -> float:
    return characters * CODE_SIZE * ADVANCE


def listing(title: str, caption: str, listed: Code, columns: int) -> Card:
    """A card of code, with room for this many `columns`. Paper is taller than a screen."""
    height = ROW * min(2 * listed.rows, len(listed.lines))
    return Card(title, caption, listed.gutter + code_width(columns) + 6, height, [listed])
