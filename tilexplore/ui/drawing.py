"""Pictures that are no grid of cells: charts, listings and whole tensors, as lists of shapes.

Lengths are in pixels, with y running down. A colour is "#rrggbb", "none", or one of the theme's:
"ink", "faint", "grey", "blank", "paper" and "warning".
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

Rectangle: TypeAlias = tuple[float, float, float, float]
Point: TypeAlias = tuple[float, float]
Stretch: TypeAlias = tuple[int, int, int, str]
# How wide a character of monospaced text is set, for each pixel of its size.
ADVANCE = 0.602
_ADVANCES = {
    character: advance
    for characters, advance in {
        "ijlIJ'": 0.29,
        " .,:;/|": 0.33,
        "-f": 0.36,
        "rt()[]!": 0.41,
        "cksz": 0.56,
        "aeovxy": 0.61,
        "ABCDGHKNOQRUVXZ": 0.75,
        "wM×−+=<>#∞→": 0.84,
        "mW%…": 0.98,
    }.items()
    for character in characters
}
WIDEST_HEADING = 320


@dataclass(frozen=True)
class Boxes:
    """Rectangles in one style. Each is (x, y, width, height)."""

    boxes: Sequence[Rectangle]
    fill: str = "none"
    stroke: str = "none"
    thickness: float = 1
    opacity: float = 1
    dashed: bool = False


@dataclass(frozen=True)
class Lines:
    """Polylines in one style."""

    lines: Sequence[Sequence[Point]]
    stroke: str = "ink"
    thickness: float = 1
    opacity: float = 1
    dashed: bool = False


@dataclass(frozen=True)
class Dot:
    """A point of a chart, with a `tip` to show under the pointer. A click on it `sets` controls."""

    at: Point
    radius: float
    fill: str
    stroke: str = "none"
    tip: str = ""
    sets: Mapping[str, Any] = field(default_factory=dict)
    square: bool = False


@dataclass(frozen=True)
class Label:
    """One line of text, centred on the y of `at`."""

    at: Point
    text: str
    color: str = "ink"
    anchor: Literal["start", "middle", "end"] = "start"
    size: float = 11
    mono: bool = False
    bold: bool = False


@dataclass(frozen=True)
class Heat:
    """A grid of colours. Each row is a word, in which "a" is the first colour and " " is none."""

    box: Rectangle
    rows: Sequence[str]
    colors: Sequence[str]


@dataclass(frozen=True)
class Target:
    """An unseen box that takes clicks.

    A click sets the control `down` or `across` to its fraction of the box times that count.
    """

    box: Rectangle
    tip: str
    down: tuple[str, float] | None = None
    across: tuple[str, float] | None = None


@dataclass(frozen=True)
class Code:
    """A listing, numbered from `first`. It scrolls past `rows` lines; a still fills its card.

    Each of `running` is a stretch to mark: an index into `lines`, and two columns. Those in `marks`
    have a colour too, and are not followed. A click sets the control `picks` to a line's number.
    """

    lines: Sequence[str]
    first: int
    running: Sequence[tuple[int, int, int]]
    rows: int
    marks: Sequence[Stretch] = ()
    picks: str = ""
    is_numbered: bool = True

    @property
    def gutter(self) -> int:
        """The pixels before the text."""
        digits = len(str(self.first + len(self.lines)))
        return 9 + 7 * max(digits, 3) if self.is_numbered else 6


Shape: TypeAlias = Boxes | Lines | Dot | Label | Heat | Target | Code


@dataclass(frozen=True)
class Card:
    """One drawing under a title and a caption. It is widened to hold those, within reason."""

    title: str
    caption: str
    width: float
    height: float
    shapes: Sequence[Shape]

    def __post_init__(self) -> None:
        heading = max(text_width(self.title, 12), text_width(self.caption))
        object.__setattr__(self, "width", max(self.width, min(math.ceil(heading), WIDEST_HEADING)))


@dataclass(frozen=True)
class Section:
    """Cards that stand together. Sections fill rows, and one that is `first` starts a new row."""

    title: str
    cards: Sequence[Card]
    first: bool = False


def text_width(text: str, size: float = 11, *, bold: bool = False) -> float:
    """About what DejaVu Sans needs. Stills use it, and few fonts of a screen are wider."""
    return (1.15 if bold else 1) * size * sum(_ADVANCES.get(character, 0.64) for character in text)
