"""An operation of the algebra: its operands beside its result, in shared colours."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tilexplore import algebra
from tilexplore.algebra.derivation import Derivation
from tilexplore.algebra.operations import read_parts
from tilexplore.errors import Error
from tilexplore.maps import tree
from tilexplore.maps.algebra import tiling
from tilexplore.maps.algebra.tiling import Tiler
from tilexplore.maps.arrays import Extents, Index, Ints, Mask
from tilexplore.maps.base import Map
from tilexplore.maps.layout import Layout
from tilexplore.maps.strides import Basis, scale_of
from tilexplore.maps.text import Line, point
from tilexplore.notation.read import as_map
from tilexplore.ui import operands, palette
from tilexplore.ui.controls import Control, Entries, as_given, color_choice
from tilexplore.ui.copies import copyables
from tilexplore.ui.explorers.base import Explorer, hidden_unless, noting
from tilexplore.ui.explorers.editing import text_of
from tilexplore.ui.facts import facts
from tilexplore.ui.palette import Coloring
from tilexplore.ui.scene import Mark, Scene
from tilexplore.ui.window import Window

SECOND_OPERAND = {
    "coalesce": "profile",
    "complement": "size",
    "divide": "tiler",
    "inverse": "",
    "upcast": "factor",
    "downcast": "factor",
    "layout": "dtype",
    "tile": "tiler",
    "partition": "threads",
}
# These have more operands than two boxes hold, so they are shown, but not offered in the menu.
LOCAL = ("local_tile", "local_partition")
RECASTS = ("upcast", "downcast", "recast_layout")
OPERATIONS = [name for name in algebra.__all__ if not re.match("local_|make_|tile_to_", name)]
COLORS = {"divide": ("tile", "place in tile"), "product": ("copy", "cell of A")}


class Part(NamedTuple):
    """A map on show, and the flat index in it of each item that it has."""

    name: str
    map: Map
    flat: Index
    has: Mask = True
    caption: str | None = None


@dataclass(frozen=True)
class OperationExplorer(Explorer):
    """A result of the algebra beside its operands, in shared colours."""

    value: Map
    texts: tuple[str, str]
    window: Window
    color: str

    @classmethod
    def of(
        cls,
        result: Map,
        *,
        color: str | None = None,
        axes: Extents | None = None,
        at: Extents | None = None,
    ) -> "OperationExplorer":
        how: Derivation = result.derivation
        texts = text_of(how.first, how.first), _second_text(how)
        explorer = cls(result, texts, Window.given(_leader(result), axes, at), _colors(how)[0])
        return explorer.changed({} if color is None else {"color": color})

    @property
    def how(self) -> Derivation:
        derivation: Derivation = self.value.derivation
        return derivation

    def declared(self, pending: Entries) -> list[Control]:
        name, colors = self.how.operation, _colors(self.how)
        second = _second_name(str(pending.get("operation", name)))
        box = functools.partial(Control, "text", change=self._edit)
        offered = [name] if name in LOCAL else OPERATIONS
        return [
            box("a", "A", self.texts[0], read=as_given, hidden=not self.texts[0]),
            box("b", second, self.texts[1], read=str, hidden=not second),
            box(
                "place",
                "coord" if name == LOCAL[0] else "thread",
                _place_text(self.how),
                read=str if name in LOCAL else None,
                hidden=name not in LOCAL,
            ),
            Control("menu", "operation", "", name, "operation", offered, change=self._edit),
            *hidden_unless(len(colors) > 1, [color_choice(self.color, colors)]),
            *self.window.controls(
                _leader(self.value), lambda window: dataclasses.replace(self, window=window)
            ),
        ]

    def _edit(self, entries: Entries) -> "OperationExplorer":
        first = as_map(entries.get("a", self.how.first))
        texts = text_of(entries.get("a", self.texts[0]), first), entries.get("b", self.texts[1])
        with noting():
            place = entries.get("place", _place_text(self.how))
            result = _applied(entries.get("operation", self.how.operation), first, texts[1], place)
        if result.derivation is None:
            raise Error(f"That gives {result}, which has no operands to show. Explore it alone.")
        colors = _colors(result.derivation)
        window = self.window.kept_for(_leader(self.value), _leader(result))
        return OperationExplorer(
            result, texts, window, self.color if self.color in colors else colors[0]
        )

    @cached_property
    def _warnings(self) -> list[str]:
        with noting() as notes, contextlib.suppress(Error):
            _applied(
                self.how.operation, self.how.first, _second_text(self.how), _place_text(self.how)
            )
        return notes

    def scene(self) -> Scene:
        leader = _leader(self.value)
        grid = self.window.board(leader)
        count = int(grid.exists.sum())
        coords = tuple(axis[grid.exists] for axis in grid.places)
        flat = np.broadcast_to(tree.join(coords, leader.extents), count)
        parts, (colors, legend) = self._parts(flat)
        overhang = np.broadcast_to(np.logical_not(parts[0].has), count)
        colors = np.where(overhang, 0, colors)
        panels, lines = [], []
        for part in parts:
            at = operands.unflatten(part.map, part.flat, part.has, count)
            shown = (
                grid
                if part.flat is flat and part.map.extents == leader.extents
                else operands.board_around(part.map, at, part.has)
            )
            marks = np.where(overhang & (part.name == "Result"), Mark.OVERHANG, Mark.NONE)
            panels.append(
                operands.operand_panel(
                    part.name, part.map, shown, at, part.has, colors, marks, part.caption
                )
            )
            lines.append(
                Line(
                    part.name,
                    (*point(at), " → ", *point(part.map.apply(at).outputs, "result")),
                    part.has,
                )
            )
        lines.insert(1, Line("A", ("has no such cell: this one overhangs it",), overhang))
        lines += operands.named_steps(
            parts[-1].name,
            parts[-1].map,
            operands.unflatten(parts[-1].map, parts[-1].flat, True, count),
        )
        notes = [f"{overhang.sum():,} cells on show overhang A"] * bool(overhang.any())
        operands_text = ", ".join(
            filter(None, [str(self.how.first), _second_text(self.how), _place_text(self.how)])
        )
        title = f"{self.how.operation}({operands_text})"
        meanings: dict[Mark | str, str] = {Mark.ELSEWHERE: "not used by the cells on show"}
        return Scene(
            title,
            panels,
            legend,
            lines,
            coords,
            [f"result: {self.value}", *facts(self.value), *notes, *self._warnings],
            meanings,
            copies=copyables(self.value),
        )

    def _parts(self, flat: Ints) -> tuple[list[Part], Coloring]:
        """`flat` counts the cells of the leader. A comes first."""
        how, result = self.how, self.value
        a, kind = how.first, _kind(how.operation)
        by_index = palette.by_value("flat index", flat)
        if how.operation == "coalesce":
            return [Part("A", a, flat), Part("Result", result, flat)], by_index
        if how.operation == "complement":
            copy = flat // a.size
            both = Part("A + Result", _leader(result), flat)
            parts = [Part("A", a, flat % a.size), Part("Result", result, copy), both]
            return parts, palette.by_category("copy of A", copy, result.size)
        if how.operation == "right_inverse":
            return [Part("A", a, result(flat)), Part("Result", result, flat)], by_index
        if how.operation == "left_inverse":
            return [Part("A", a, flat), Part("Result", result, a(flat))], by_index
        if how.operation in RECASTS:
            return _recast_parts(result, flat)
        index, exists, within, which = how.source(flat)
        if how.operation in LOCAL:
            return [Part("A", a, index, exists), Part("Result", result, flat)], by_index
        b = _as_one(how.second, how.plain, skipped=kind != "product")
        text = tiling.show(how.second)
        second = Part(
            "Tile" if kind == "divide" else "B",
            b,
            which % b.size if kind == "product" else within,
            True,
            text,
        )
        parts = [Part("A", a, index, exists), second, Part("Result", result, flat)]
        if kind == "composition":
            return parts, by_index
        if self.color == COLORS[kind][1]:
            return parts, palette.by_value(self.color, np.broadcast_to(within, flat.shape))
        groups = result.size // (b.size if kind == "divide" else max(result.size // b.size, 1))
        return parts, palette.by_category(
            self.color, np.broadcast_to(which, flat.shape), max(groups, int(np.max(which)) + 1)
        )


def _kind(operation: str) -> str:
    return operation.rpartition("_")[2]


def _colors(how: Derivation) -> tuple[str, ...]:
    return COLORS.get(_kind(how.operation), ("index",))


def _second_name(operation: str) -> str:
    """Empty if the operation has one operand."""
    return SECOND_OPERAND.get(_kind(operation), "B")


def _second_text(how: Derivation) -> str:
    if how.second is None:
        return ""
    return tiling.show(how.second) if isinstance(how.second, list) else tree.show(how.second)


def _place_text(how: Derivation) -> str:
    if how.operation == "local_partition":
        return str(how.second(*how.at))
    return tree.show(how.at).replace("None", "_") if how.operation in LOCAL else ""


def _recast_parts(result: Map, flat: Ints) -> tuple[list[Part], Coloring]:
    """The narrower elements lead, and each takes the colour of the wider one that it is part of."""
    how: Derivation = result.derivation
    narrow, (new, old) = _leader(result), how.at
    wide = result if narrow is how.first else how.first
    which, coords = wide.preimage([narrow(flat) * min(new, old) // max(new, old)], enough=1)
    found, has = np.zeros_like(flat), np.isin(np.arange(len(flat)), which)
    found[which] = tree.join(coords, wide.extents)
    parts = [Part("A", how.first, flat), Part("Result", result, found, has)]
    if wide is how.first:
        parts = [Part("A", wide, found, has), Part("Result", result, flat)]
    return parts, palette.by_category("wider element", found, wide.size, wide.extents[0])


def _applied(operation: str, first: Map, second: str, place: str) -> Map:
    is_left_out = operation in ("coalesce", "complement") and not second.strip()
    rest = [second] if _second_name(operation) and not is_left_out else []
    where = [read_parts(place)] if operation in LOCAL else []
    result: Map = getattr(algebra, operation)(first, *rest, *where)
    return result


def _leader(result: Map) -> Map:
    """The map whose cells are the items: the one that every other cell follows from."""
    how: Derivation = result.derivation
    if how.operation == "complement":
        assert isinstance(result, Layout)
        return Layout.of_modes([how.plain, result])
    is_widened = how.operation in RECASTS and how.at[0] > how.at[1]
    return how.first if how.operation == "left_inverse" or is_widened else result


def _as_one(tiler: Tiler, a: Layout, *, skipped: bool) -> Layout:
    """A by-mode tiler as one layout, with an output per part. `skipped` keeps its `_` parts."""

    def parts(part: Tiler, mode: Layout) -> Sequence[Layout]:
        if isinstance(part, list):
            return [each for pair in zip(part, mode.modes, strict=False) for each in parts(*pair)]
        return [Layout(mode.size)] * skipped if part is None else [part]

    if isinstance(tiler, Layout):
        return tiler
    return Layout.of_modes(
        Layout(
            part.shape, tree.refill(part.shape, [Basis(scale_of(d), (n,)) for _, d in part.leaves])
        )
        for n, part in enumerate(parts(tiler, a))
    )
