"""The layouts that Triton chose: a list of them, each of which leads to its line of the TTGIR."""

import dataclasses
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tilexplore.api.compiled import Compiled
from tilexplore.api.inside import origin
from tilexplore.backends.triton.ttgir import Chosen
from tilexplore.dumps.read import dump_of
from tilexplore.errors import Error, brief, integer
from tilexplore.ui import charts
from tilexplore.ui.charts import READ, ROW
from tilexplore.ui.controls import Control, Entries, one_of
from tilexplore.ui.drawing import Card, Label, Lines, Shape, Target, text_width
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.explorers.dump.explorer import DumpExplorer
from tilexplore.ui.scene import Scene

CONTROL, CLOSED = "triton_layout", "choose a tile"
NAME_COLUMNS = 26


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
        return charts.text_card(
            "Layouts", "", [("Triton kept no tile that has axes.", "faint")], 260
        )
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


def text_of(built: Compiled) -> DumpExplorer:
    return DumpExplorer.of(dump_of(built.ttgir, "TTGIR"))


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
        if row is None:
            return before
        text, line = text_of(built), row.first.ttgir_line
        return Opened(built, row, text.at(line, len(text.dump.statements[line].uses) - 1), before)

    options = [CLOSED, *rows]
    return Control(
        "menu", CONTROL, "layout", now, "Triton", options, change=change, read=read, hidden=not rows
    )


@dataclass(frozen=True)
class Opened(Explorer):
    """The TTGIR at one of its layouts. It keeps the value of the explorer from `before`."""

    built: Compiled
    row: Row
    shown: DumpExplorer
    before: Explorer

    @property
    def value(self) -> Any:
        return self.before.value

    def declared(self, pending: Entries) -> list[Control]:
        return [
            Control("button", "back", "Back to the kernel", False, change=self._back),
            menu(self.built, self.before, self.row.label),
            *self.shown.declared_within(self._showing, pending),
        ]

    def _back(self, entries: Entries) -> Explorer:
        return self.before if entries["back"] else self

    def _showing(self, shown: DumpExplorer) -> "Opened":
        return dataclasses.replace(self, shown=shown)

    def scene(self) -> Scene:
        row, shared = self.row, origin(self.built).module.shared
        own, is_its_own = self.shown.scene(), self.shown.line == row.first.ttgir_line
        whose = f"Triton chose {row.first.kind} for {row.places} on {shared.target.name}"
        return dataclasses.replace(own, facts=[*[whose] * is_its_own, *own.facts])
