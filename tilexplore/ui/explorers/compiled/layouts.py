"""The layouts that Triton chose: a list of them, and each one opened in its own explorer."""

import dataclasses
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tilexplore.api.compiled import Compiled
from tilexplore.api.inside import origin
from tilexplore.backends.triton.ttgir import Chosen
from tilexplore.errors import Error, brief, integer
from tilexplore.maps.threads import is_held
from tilexplore.notation.read import layout
from tilexplore.ui import charts
from tilexplore.ui.charts import READ, ROW
from tilexplore.ui.controls import Control, Entries, one_of
from tilexplore.ui.drawing import Card, Code, Label, Lines, Section, Shape, Target, text_width
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.explorers.compiled.cards import text_card
from tilexplore.ui.explorers.editing import SWIZZLE
from tilexplore.ui.explorers.fragment import FragmentExplorer
from tilexplore.ui.explorers.layout import LayoutExplorer
from tilexplore.ui.scene import Scene

CONTROL, CLOSED = "triton_layout", "choose a tile"
# What is on show stays Triton's own choice, so the controls that edit a map are left out.
EDITING = ("text", "values", "dtype", *SWIZZLE)
NAME_COLUMNS, TEXT_WIDTH = 26, 620


class Row(NamedTuple):
    """The tiles that have one type, and so one layout. No two rows have the same `label`."""

    label: str
    tiles: Sequence[Chosen]

    @property
    def first(self) -> Chosen:
        return self.tiles[0]

    @property
    def names(self) -> str:
        return ", ".join(dict.fromkeys(each.name for each in self.tiles))

    @property
    def places(self) -> str:
        return ", ".join(dict.fromkeys(f"{each.name} (line {each.line})" for each in self.tiles))

    @property
    def size(self) -> str:
        return f"{'×'.join(map(str, self.first.shape))} {self.first.dtype}"

    @property
    def tier(self) -> str:
        return self.first.tier + f" ×{self.first.buffers}" * (self.first.buffers > 1)


def rows_of(built: Compiled) -> list[Row]:
    alike: dict[tuple[str, int], list[Chosen]] = {}
    for each in built.layouts:
        alike.setdefault((each.text, each.buffers), []).append(each)
    rows: list[Row] = []
    for tiles in alike.values():
        label = f"{tiles[0].name} in {tiles[0].tier}"
        earlier = sum(each.label.partition(" (")[0] == label for each in rows)
        rows.append(Row(label + f" ({earlier + 1})" * bool(earlier), tiles))
    return rows


def card(built: Compiled) -> Card:
    if not (rows := rows_of(built)):
        return text_card("Layouts", "", [("Triton kept no tile that has axes.", "faint")], 260)
    table = [
        (textwrap.shorten(e.names, NAME_COLUMNS, placeholder=" …"), e.size, e.tier, e.first.kind)
        for e in rows
    ]
    shapes: list[Shape] = []
    left = 0.0
    for number, column in enumerate(zip(*table, strict=True)):
        color = ("ink", "faint", "faint", READ)[number]
        for n, text in enumerate(column):
            suffix = " →" * (color == READ)
            shapes.append(Label((left, (n + 0.5) * ROW), text + suffix, color, bold=not number))
        left += max(text_width(text, bold=not number) for text in column) + 14
    rules = [[(0.0, n * ROW), (left, n * ROW)] for n in range(1, len(rows))]
    box = (0, 0, left, ROW * len(rows))
    target = Target(box, "Open this layout", down=(CONTROL, len(rows)))
    caption = "click one to explore it"
    return Card("Layouts", caption, left, box[3], [Lines(rules, "blank"), *shapes, target])


def _explorer_of(text: str) -> Explorer | Error:
    try:
        shown = (FragmentExplorer if is_held(layout(text)) else LayoutExplorer).of(text)
        shown.scene()
    except Error as error:
        return error
    return shown


def menu(built: Compiled, before: Explorer, now: str = CLOSED) -> Control:
    """It takes a row's label or its number. `before` is the explorer to go back to."""
    rows = {each.label: each for each in rows_of(built)}

    def read(entry: object) -> str:
        if entry is None or isinstance(entry, str):
            return one_of(CLOSED if entry is None else entry, [CLOSED, *rows], CONTROL)
        if (number := integer(entry, CONTROL, least=0)) >= len(rows):
            raise Error(f"There are {len(rows)} layouts, counted from 0, so not {brief(number)}.")
        return list(rows)[number]

    def change(entries: Entries) -> Explorer:
        row = rows.get(entries[CONTROL])
        return Opened(built, row, _explorer_of(row.first.text), before) if row else before

    options = [CLOSED, *rows]
    return Control(
        "menu", CONTROL, "layout", now, "Triton", options, change=change, read=read, hidden=not rows
    )


@dataclass(frozen=True)
class Opened(Explorer):
    """One of Triton's layouts, in place of the explorer from `before`, whose value it keeps.

    `shown` is the layout's own explorer, or why it has none.
    """

    built: Compiled
    row: Row
    shown: Explorer | Error
    before: Explorer

    @property
    def value(self) -> Any:
        return self.before.value

    def declared(self, pending: Entries) -> list[Control]:
        inner = (
            []
            if isinstance(self.shown, Error)
            else self.shown.declared_within(self._showing, pending)
        )
        return [
            Control("button", "back", "Back to the kernel", False, change=self._back),
            menu(self.built, self.before, self.row.label),
            *(each for each in inner if each.name not in EDITING),
        ]

    def _back(self, entries: Entries) -> Explorer:
        return self.before if entries["back"] else self

    def _showing(self, shown: Explorer) -> "Opened":
        return dataclasses.replace(self, shown=shown)

    def scene(self) -> Scene:
        row, shared = self.row, origin(self.built).module.shared
        title = f"{row.names} in {row.tier}, {row.size}"
        whose = f"Triton chose {row.first.kind} for {row.places} on {shared.target.name}"
        if not isinstance(self.shown, Error):
            own = self.shown.scene()
            return dataclasses.replace(own, title=title, facts=[whose, *own.facts])
        lines = row.first.text.splitlines()
        why = [
            (f"tx.layout does not take this {row.first.kind} layout. It says:", "warning"),
            (str(self.shown).partition("\n")[0], "faint"),
        ]
        cards = [
            text_card("It has no picture", "", why, TEXT_WIDTH),
            charts.listing("As Triton prints it", "", Code(lines, 1, (), len(lines)), 120),
        ]
        sections = [Section("", [each], first=True) for each in cards]
        return Scene(title, facts=[whose], sections=sections)
