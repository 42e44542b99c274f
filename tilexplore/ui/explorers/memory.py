"""A tile beside the memory that holds it: tensor memory, or the shared memory of a cluster."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tilexplore import dtypes
from tilexplore.lazy import DTypeLike
from tilexplore.maps import arrays, slots, tree
from tilexplore.maps.arrays import Extents, Ints
from tilexplore.maps.base import LIVE, Map
from tilexplore.maps.explain import coordinate_line
from tilexplore.maps.tensor_memory import COLUMN_BITS, COLUMNS, LANES, InTensorMemory
from tilexplore.maps.text import Line, Number
from tilexplore.notation.read import layout
from tilexplore.ui import board, palette, space
from tilexplore.ui.board import Board
from tilexplore.ui.controls import Control, Entries, color_choice
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.explorers.editing import Edited, text_of, values_text
from tilexplore.ui.facts import if_quick
from tilexplore.ui.scene import Axis, Mark, Panel, Rule, Scene
from tilexplore.ui.stages import spread

ITEMS = 2**15
WARP_LANES = 32
MEANINGS: dict[Mark | str, str] = {
    Mark.ALIAS: "held more than once",
    Mark.HOLE: "unused",
    "mode": "between the lanes of two warps",
    "tile": "between blocks or partitions",
}


def is_tensor_memory(m: object) -> bool:
    return isinstance(m, InTensorMemory) or (
        isinstance(m, Map) and slots.is_memory(m) and "row" in m.inputs
    )


def has_own_memory(m: object) -> bool:
    return is_tensor_memory(m) or (isinstance(m, Map) and slots.is_memory(m))


class Places(NamedTuple):
    """Where items are in memory: in which block or partition, and there in a row and a column.

    A row of tensor memory is a lane, and `parts` of these columns make one of the hardware's.
    """

    unit: Ints
    row: Ints
    column: Ints
    parts: int = 1

    def board(self, m: Map) -> Board:
        """The units stand side by side. Tensor memory has all of its lanes."""
        is_lanes, units = is_tensor_memory(m), np.unique(self.unit)
        rows = arrays.arange(LANES) if is_lanes else arrays.arange(0)
        rows = np.union1d(rows, self.row)
        own = np.unique(self.column)
        if own[-1] - own[0] < 4 * len(own):
            own = arrays.arange(
                own[0] // self.parts * self.parts, (own[-1] // self.parts + 1) * self.parts
            )
        unit, column = board.cross(units, own)
        row, across = board.cross(rows, arrays.arange(len(column)))
        rules = [
            Rule("mode", board.before_multiples(rows, WARP_LANES) if is_lanes else ()),
            Rule("tile", (), board.before_multiples(unit, 1)),
        ]
        width = _row_width(m)
        heads = (
            Axis("lane", board.ticks(rows))
            if is_lanes
            else Axis("offset", board.ticks(rows * width))
        )
        ticks = (
            board.ticks(column // self.parts)
            if is_lanes
            else [f"+{n}" for n in board.ticks(column)]
        )
        name = ", ".join(
            filter(None, ["column" * is_lanes, f"{_unit(m)} by {_unit(m)}" * (len(units) > 1)])
        )
        places = unit[across], row, column[across]
        return Board(heads, Axis(name, ticks), places, np.ones(len(row), bool), rules)

    def panel(self, m: Map, colors: Ints, label: Sequence[Ints], **options: Any) -> Panel:
        title = "Tensor memory" if is_tensor_memory(m) else "Shared memory"
        caption = "cell of the tile" + f"; {self.parts} share a column" * (self.parts > 1)
        return self.board(m).holding(
            title, caption, self[:3], colors, label, noun="slot", **options
        )


def _unit(m: Map) -> str:
    return "partition" if "partition" in m.inputs else "block"


def _row_width(m: Map) -> int:
    """A row of shared memory is 128 bytes."""
    return min(max(1024 // dtypes.bits_of(m.dtype or "f32"), 8), 128)


def located(m: Map, coords: Sequence[Ints]) -> tuple[tuple[Ints, ...], Places, Ints]:
    """For coordinates of the map, in either direction: the cell, its place, and the status."""
    outputs, status = m.apply(coords)
    status, *found = spread((status, *outputs), len(coords[0]))
    if isinstance(m, InTensorMemory):
        at = dict(zip(m.outputs, found, strict=True))
        column = at["column"] * m.parts + at.get("part", 0)
        return (
            tuple(coords),
            Places(at.get("block", 0 * column), at["lane"], column, m.parts),
            status,
        )
    at = dict(zip(m.inputs, coords, strict=True))
    unit = at.get("block", 0 * status) * m.inputs.get("partition", 1) + at.get("partition", 0)
    if "offset" in at:
        return tuple(found), Places(unit, *np.divmod(at["offset"], _row_width(m))), status
    parts = max(COLUMN_BITS // dtypes.bits_of(m.dtype or "f32"), 1)
    return tuple(found), Places(unit, at["row"], at["col"], parts), status


def held_in(places: Places) -> Line:
    """The place in tensor memory, as the hardware counts it."""
    block = ("block ", Number(places.unit), ", ") * bool(places.unit.any())
    part = (", part ", Number(places.column % places.parts)) * (places.parts > 1)
    lane, column = (
        Number(places.row, role="result"),
        Number(places.column // places.parts, role="result"),
    )
    return Line("tensor memory", (*block, "lane ", lane, ", column ", column, *part))


@dataclass(frozen=True)
class MemoryExplorer(Explorer):
    """A layout whose memory is more than one line. A large one is shown a `page` at a time."""

    edited: Edited
    color: str = "row"
    page: int = 0

    @classmethod
    def of(
        cls,
        obj: Any,
        *,
        shape: Extents | None = None,
        dtype: DTypeLike | None = None,
        values: Sequence[int] | Mapping[str, int] | None = None,
        color: str | None = None,
    ) -> "MemoryExplorer":
        m = layout(obj, shape, dtype, values=values)
        return cls(Edited.of(m, text_of(obj, m), values_text(values or ()), shape, dtype)).changed(
            {"color": color or ("row" if is_tensor_memory(m) else "column")}
        )

    @property
    def value(self) -> Map:
        assert self.edited.map is not None
        return self.edited.map

    def _extents(self) -> tuple[list[int], list[int]]:
        """The inputs from the fastest on a page to the slowest, and their extents.

        Blocks and lanes come first, so that every page has them all.
        """
        m = self.value
        names = sorted(m.inputs, key=lambda name: name in ("offset", "col"))
        order = [m.input_names.index(name) for name in names]
        return order, [m.extents[axis] for axis in order]

    def declared(self, pending: Entries) -> list[Control]:
        pages = -(-self.value.size // ITEMS)

        def edit(entries: Entries) -> Explorer:
            return dataclasses.replace(self, edited=self.edited.changed(entries))

        return [
            *self.edited.text_controls(pending, edit),
            color_choice(self.color, ("row", "column")),
            Control(
                "slider",
                "page",
                "",
                min(self.page, pages - 1),
                "page",
                high=pages - 1,
                clamps=True,
                hidden=pages < 2,
            ),
        ]

    def scene(self) -> Scene:
        m, (order, extents) = self.value, self._extents()
        if not m.size:
            return Scene(str(m), facts=["no cells: an extent is 0"])
        first = min(self.page, (m.size - 1) // ITEMS) * ITEMS
        digits = tree.split(arrays.arange(first, min(first + ITEMS, m.size)), extents)
        coords = tuple(digits[order.index(axis)] for axis in range(len(order)))
        cells, places, status = located(m, coords)
        names, tile, cells = as_matrix(m, cells)
        live, whole = status == LIVE, [(0, n - 1) for n in tile]
        touched = [axis[live] for axis in cells]
        if tile[1:]:
            grid = space.grid(names, touched, whole)
        else:
            grid = space.line(names[0], touched[0], whole[0], board.line_width(tile[0]))
        where = grid.locate(cells, live)
        marks = np.where(live & (grid.counts(where)[where] > 1), Mark.ALIAS, Mark.NONE)
        along = (
            cells[-1]
            if self.color == "column"
            else tree.join(cells[-2::-1] or cells, tile[-2::-1] or tile)
        )
        colors, legend = palette.by_value(f"{self.color} of the tile", along, live)
        is_lanes, is_paged = is_tensor_memory(m), m.size > ITEMS
        label = (
            [places.row, places.column // places.parts]
            if is_lanes
            else [places.unit, coords[m.input_names.index("offset")]]
        )
        caption = "lane, column" if is_lanes else f"{_unit(m)}, offset"
        panels = [
            grid.holding("Tile", caption, cells, colors, label, live=live, marks=marks),
            places.panel(
                m,
                np.where(live, colors, 0),
                cells,
                marks=np.where(live, Mark.NONE, Mark.PADDING),
                empty=Mark.ELSEWHERE if is_paged else Mark.HOLE,
            ),
        ]
        lines = [coordinate_line(m, coords), *m.steps(coords)]
        lines += [held_in(places)] * (is_lanes and not isinstance(m, InTensorMemory))
        facts = [
            f"{'×'.join(map(str, tile))} tile{f' of {m.dtype}' if m.dtype else ''}",
            *_facts(m, tile, places),
        ]
        title = self.edited.text if 0 < len(self.edited.text) < 200 else str(m)
        return Scene(title, panels, legend, lines, coords, facts, MEANINGS)


def as_matrix(
    m: Map, cells: Sequence[Ints]
) -> tuple[Sequence[str], tuple[int, ...], tuple[Ints, ...]]:
    """The names and extents of the tile's axes, and these cells along them.

    CuTe nests an accumulator's rows and columns in its first mode, as in ((128,256),1,1).
    """
    if not isinstance(m, InTensorMemory):
        return m.outputs, m.target, tuple(cells)
    first = tree.modes(m.shape)[0]
    if len(m.extents) < 3 or len(tree.modes(first)) != 2:
        return m.input_names, m.extents, tuple(cells)
    sides = [tree.size(mode) for mode in first]
    rest = tree.join(cells[1:], m.extents[1:])
    row, column = tree.split(cells[0], sides)
    tile = sides[0], sides[1] * math.prod(m.extents[1:])
    return (
        ("row", "column" + ", tile by tile" * (tile[1] > sides[1])),
        tile,
        (row, column + sides[1] * rest),
    )


def _facts(m: Map, tile: Sequence[int], places: Places) -> list[str]:
    copies = m.size // math.prod(tile)
    found = [f"{copies} slots for each cell"] * (copies > 1)
    if not is_tensor_memory(m):
        return [f"{m.inputs['offset']:,} slots in each {_unit(m)}", *found]
    if isinstance(m, InTensorMemory):
        ends = dict(
            zip(m.outputs, if_quick(lambda: m.bounds) or [(0, 0)] * len(m.outputs), strict=True)
        )
        (low, high), lane = ends["column"], ends["lane"][1]
    else:
        (low, high), lane = (0, (m.inputs["col"] - 1) // places.parts), 0
    past = [f"it reaches lane {lane}, and there are {LANES}"] * (lane >= LANES)
    return [f"columns {low} to {high} of {COLUMNS}", *found, *past]
