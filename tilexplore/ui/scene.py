"""A picture as plain data.

A scene follows *items*: one per coordinate on show. Each panel says which of its cells holds each
item, and that is all the linking there is: two cells light together if they share an item.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilexplore.maps.arrays import Ints
from tilexplore.maps.text import Line, Text
from tilexplore.ui.controls import Control
from tilexplore.ui.drawing import Card, Section

Bools = NDArray[np.bool_]


class Mark(IntEnum):
    """What is drawn over a cell's colour. `widgets/marks.js` has the same numbers."""

    NONE = 0
    ELSEWHERE = 1
    HOLE = 2
    ALIAS = 3
    OVERHANG = 4
    PADDING = 5
    FLAG = 6


MEANINGS = {
    Mark.ELSEWHERE: "outside the cells on show",
    Mark.HOLE: "hole: nothing lands here",
    Mark.ALIAS: "alias: shared by several cells",
    Mark.OVERHANG: "overhang: past the edge",
    Mark.PADDING: "padding: no element",
    Mark.FLAG: "the two differ",
}
RULES = {
    "tile": "tile",
    "mode": "nested mode",
    "submode": "inner mode",
    "gap": "rows left out",
    "box": "the box",
}


@dataclass(frozen=True, eq=False)
class Axis:
    """The rows or the columns of a panel.

    The ticks may be a window from cell `start` of `extent`. If it has a `control`, panning sets
    that to `step` times the new start. A `step` over 1 is a line that wraps into rows.
    """

    name: str
    ticks: Sequence[str]
    start: int = 0
    extent: int = 0
    control: str = ""
    step: int = 1

    @property
    def heading(self) -> str:
        """
        >>> Axis("row", ["0", "1"], extent=4096).heading
        'row (2 of 4,096 shown)'
        """
        part = f" ({len(self.ticks):,} of {self.extent:,} {'rows' if self.step > 1 else 'shown'})"
        return (self.name + part * (len(self.ticks) < self.extent)).strip()


@dataclass(frozen=True, eq=False)
class Rule:
    """Lines right across a panel, before these rows and columns."""

    kind: Literal["tile", "mode", "submode", "gap"]
    rows: Sequence[int] = ()
    cols: Sequence[int] = ()


@dataclass(frozen=True, eq=False)
class Handle:
    """An outlined box of cells. Dragging it sets two sliders; each pair is down, then across."""

    corner: tuple[int, int]
    size: tuple[int, int]
    sliders: tuple[Control | None, Control | None]


@dataclass(frozen=True, eq=False)
class Panel:
    """A grid of coloured cells, linked to a scene's other panels by the items in them.

    Arrays have an entry per cell, row by row, except `cells`, which has one per item.

    Colour 0 is no colour, and cell -1 is nowhere in this panel. `noun` is what a cell stands for.
    """

    title: str
    caption: str
    rows: Axis
    cols: Axis
    exists: Bools
    colors: Ints
    marks: Ints
    label: Text
    labelled: Bools
    address: Text
    cells: Ints
    rules: Sequence[Rule] = ()
    handle: Handle | None = None
    noun: str = "cell"
    # A label stands for this many cells, from its own rightwards, and is centred on them.
    span: int = 1

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows.ticks), len(self.cols.ticks)


@dataclass(frozen=True, eq=False)
class Legend:
    """What the panels' colours mean.

    Colour n of the panels is `colors[n - 1]`. The bar is labelled at fractions of its length.

    Colours that have `names` get a key each, and no bar.
    """

    title: str
    colors: Sequence[str]
    ticks: Sequence[tuple[float, str]] = ()
    names: Sequence[str] = ()


class Headline(NamedTuple):
    """A figure that answers the controls, and so stays in view beside them."""

    label: str
    text: str
    is_bad: bool = False


class Copyable(NamedTuple):
    """Text to copy; or, if none `exists`, the reason."""

    label: str
    text: str
    exists: bool = True


@dataclass(frozen=True, eq=False)
class Scene:
    """A whole picture as plain data, which the widget, the still and the saved page all draw.

    `lines` explain an item, and `coords` name it. `meanings` reword the keys of marks and rules.
    """

    title: str
    panels: Sequence[Panel] = ()
    legend: Legend = Legend("", ())
    lines: Sequence[Line] = ()
    coords: Sequence[Ints] = ()
    facts: Sequence[str] = ()
    meanings: Mapping[Mark | str, str] = field(default_factory=dict)
    # What to call an item in a list of them, if not its coordinate.
    name: Text = ()
    sections: Sequence[Section] = ()
    # The panels are to be compared, so they stay side by side even if that makes them small.
    in_a_row: bool = False
    # The sections choose what the panels show, so in a widget they stand above them.
    cards_first: bool = False
    headline: Sequence[Headline] = ()
    # The legend of the sections.
    keys: Sequence[Card] = ()
    copies: Sequence[Copyable] = ()

    def mark_keys(self) -> dict[Mark, str]:
        """The marks in use, each with what it means here."""
        meanings = {mark: self.meanings.get(mark, text) for mark, text in MEANINGS.items()}
        return {
            m: text
            for m, text in meanings.items()
            if any((p.marks == m).any() for p in self.panels)
        }

    def rule_keys(self) -> dict[str, str]:
        used = {r.kind for panel in self.panels for r in panel.rules if len(r.rows) + len(r.cols)}
        kinds = {*used, *("box" for panel in self.panels if panel.handle)}
        return {
            kind: self.meanings.get(kind, text) for kind, text in RULES.items() if kind in kinds
        }

    def item_at(self, coordinate: Sequence[int]) -> int | None:
        if not self.panels or len(coordinate) != len(self.coords):
            return None
        found: Any = np.ones(len(self.panels[0].cells), bool)
        for axis, at in zip(self.coords, coordinate, strict=True):
            found &= axis == at
        return int(np.argmax(found)) if found.any() else None
