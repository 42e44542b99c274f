"""Operands and on-chip tiles as cards: their tiles at each level, and what is touched now."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from tilexplore import figures
from tilexplore.analysis.schedule import Moment
from tilexplore.backends.numpy.memory import Memory
from tilexplore.ir import program
from tilexplore.ir.access import Access, Index
from tilexplore.ir.expressions import evaluate, levels_in, variables_in
from tilexplore.ir.ops import Load, Store
from tilexplore.ir.program import Path, Program
from tilexplore.ir.values import Dim, Value
from tilexplore.ui import charts
from tilexplore.ui.charts import READ, WRITTEN, Key, swatch
from tilexplore.ui.drawing import Boxes, Card, Rectangle, Shape, Target
from tilexplore.ui.explorers.tiling.places import cells_per_stop, control_of
from tilexplore.ui.explorers.tiling.plane import CLOSEST_LINES, Cut, Plane, plane_of
from tilexplore.ui.explorers.tiling.reach import Axes, Reach, Tiles

OPERAND_SIDE, TILE_SIDE, THINNEST = 128, 84, 20
# An axis gets this much room, whatever its scale, if it has so few tiles or data chooses along it.
FEW_TILES, CHOSEN_SIDE = 8, 84
# The width of a scalar on chip, which shows its number, and the characters in a caption.
SCALAR_WIDTH, CAPTION = 44, 22
# The opacity of what is touched at some time, and of what only may be.
TINT, BOUND = 0.35, 0.14


class Use(NamedTuple):
    """A load or store, with the loops and tests around it, and the colour of its kind."""

    access: Access
    path: Path
    color: str


def _is_moved(index: Index) -> bool:
    """Whether a window takes its tiles off the grid."""
    return bool(index.window and index.window.shift != 0)


def _counted(counts: Sequence[int], noun: str) -> str:
    """
    >>> _counted([4, 1], "tile"), _counted([1], "cell")
    ('4×1 tiles', '1 cell')
    """
    return f"{'×'.join(map(str, counts))} {noun}{'s' * (list(counts) != [1])}"


def _least(access: Access) -> float:
    """Single rows lie closer together than tiles do."""
    return 1.5 if access.gathers else 5


@dataclass(frozen=True)
class Painter:
    """Draws values at a `moment`.

    `pinned` has the levels that choose an output tile. `memory` has values, if any are known.
    """

    reach: Reach
    moment: Moment | None
    pinned: Tiles
    memory: Memory | None

    @property
    def program(self) -> Program:
        return self.reach.parts.program

    @cached_property
    def _uses(self) -> dict[Value, list[Use]]:
        found: dict[Value, list[Use]] = {}
        for op, path in self.program.ops:
            if isinstance(op, Load | Store):
                use = (
                    Use(op.source, path, READ)
                    if isinstance(op, Load)
                    else Use(op.target, path, WRITTEN)
                )
                found.setdefault(use.access.value, []).append(use)
        return found

    def _indices(self, value: Value) -> Iterator[tuple[str, Index, Use]]:
        """Each index of each use, with the value's own name for its axis."""
        for use in self._uses.get(value, ()):
            for axis, index in zip(value.axes, use.access.indices, strict=True):
                yield axis, index, use

    def _now(self, value: Value) -> Iterator[tuple[Access, str]]:
        """The parts of a value that the running statement reads or writes."""
        if self.moment and self.moment.runs:
            op = self.moment.op
            streams = {
                each.result: each.source
                for each, _ in self.program.ops
                if isinstance(each, Load) and not each.held
            }
            for part in op.reads:
                yield from (
                    (each, READ)
                    for each in (part, streams.get(part.value))
                    if each and each.value == value
                )
            if op.writes.value == value:
                yield op.writes, WRITTEN

    def _cuts(self, value: Value) -> list[Cut]:
        """The levels whose tiles lie on a grid of the value."""
        cuts = (
            Cut(axis, level)
            for axis, index, _ in self._indices(value)
            for cut in [index.window.base if index.window and _is_moved(index) else index.dim.cut]
            for level in (cut.chain if cut else ())
        )
        return list(dict.fromkeys(cuts))

    def _chosen_by_data(self, value: Value) -> set[str]:
        """The axes along which positions, or the tests in a walk, pick what one block touches."""
        found = set()
        for axis, index, use in self._indices(value):
            tests = [each for each in program.tests_on(use.path) if variables_in(each)]
            cut = index.dim.cut
            is_tested = cut and not cut.parallel and cut in levels_in(*tests)
            if index.gather or is_tested or variables_in(*index.bounds):
                found.add(axis)
        return found

    def _axes(self, value: Value) -> Axes:
        """The two most telling: those that data chooses along, those in tiles, those kept whole,
        and then batch axes."""
        cuts, chosen = self._cuts(value), self._chosen_by_data(value)

        def rank(dim: Dim) -> tuple[bool, ...]:
            own = [level for axis, level in cuts if axis == dim.axis and not level.outer]
            return (
                dim.extent > 1 and dim.axis not in value.repeated,
                dim.axis in chosen,
                not any(each.single for each in own),
                bool(own),
            )

        best = sorted(value.dims, key=rank)[-2:]
        down, across = (None, None, *(dim.axis for dim in value.dims if dim in best))[-2:]
        return down, across

    def _plane(
        self,
        value: Value,
        ranges: Mapping[str, range],
        scale: float,
        least: Mapping[str, int] | None = None,
    ) -> Plane:
        """A cell is `scale` long, unless that leaves an axis less than its `least`."""
        axes = self._axes(value)
        down, across = (ranges[axis] if axis else range(1) for axis in axes)
        height, width = (
            max(scale * len(cells), THINNEST, (least or {}).get(axis, 0)) if axis else THINNEST
            for axis, cells in zip(axes, (down, across), strict=True)
        )
        return plane_of(axes, (down, across), height, width)

    def _marked(self, access: Access, plane: Plane, color: str, style: Boxes) -> Boxes:
        """Where an access lies now, in this style. If that is not known, where it may."""
        assert self.moment
        boxes, is_exact = self.reach.touched(access, plane.axes, self.moment.at)
        drawn = plane.rectangles(boxes, _least(access))
        if not is_exact:
            return Boxes(drawn, stroke=color, thickness=2, dashed=True)
        # An outline would hide thin rows.
        if any(min(each[2:]) < 5 for each in drawn):
            return Boxes(drawn, color)
        return Boxes(drawn, style.fill, style.stroke, style.thickness)

    def keys(self, operands: Sequence[Card], on_chip: Sequence[Card]) -> list[Key]:
        """What the colours in these cards mean."""
        values = (charts.shades, "values, low to high")
        held = (swatch("grey", "faint"), "held; small arrays show values")
        stores = (use for uses in self._uses.values() for use in uses if use.color == WRITTEN)
        is_tile = all(each.access.is_aligned for each in stores)
        bounds = {
            each.fill
            for card in operands
            for each in card.shapes
            if isinstance(each, Boxes) and each.opacity == BOUND and each.boxes
        }
        return [
            (swatch(READ), "read"),
            (swatch(WRITTEN), "written"),
            (swatch(WRITTEN, opacity=TINT), "chosen output tile" if is_tile else "chosen output"),
            (swatch(READ, opacity=TINT), "all that it reads"),
            *(
                (partial(_bound_key, color), f"may be {done}")
                for color, done in ((READ, "read"), (WRITTEN, "written"))
                if color in bounds
            ),
            (swatch(stroke="faint", dashed=True), "not held now"),
            values if self.memory else held,
            *[(swatch(charts.NOT_FINITE), "∞, −∞ or NaN")]
            * any(map(charts.has_non_finite, on_chip)),
        ]

    def operands(self) -> list[Card]:
        values = self.program.values
        shown = [dim for value in values for dim in value.dims if dim.axis in self._axes(value)]
        scale = OPERAND_SIDE / max([1, *(dim.extent for dim in shown)])
        return [card for value in values for card in self._operand(value, scale)]

    def _operand(self, value: Value, scale: float) -> Iterator[Card]:
        cuts = [cut for cut in self._cuts(value) if cut.axis in self._axes(value)]
        least = {
            axis: (CLOSEST_LINES + 1) * level.count
            for axis, level in cuts
            if not level.outer and level.count <= FEW_TILES
        } | dict.fromkeys(self._chosen_by_data(value), CHOSEN_SIDE)
        extents = {dim.axis: dim.extent for dim in value.dims}
        plane = self._plane(value, {axis: range(n) for axis, n in extents.items()}, scale, least)
        name, shown = self.program.name_of(value), [axis for axis in plane.axes if axis]
        size = "×".join(str(extents[axis]) for axis in shown) or "scalar"
        shapes = [*self._tiled(value, plane, cuts), *self._target(value, plane, cuts)]
        caption, notes = self._words(value, plane, cuts)
        yield plane.card(f"{name}: {value.dtype} {size}", caption, shapes, notes)
        # Inner levels that are too fine to see get a picture of one tile.
        outer = {axis: level.chain[0] for axis, level in cuts}
        inner = [cut for cut in cuts if cut.level.outer]
        if (
            self.moment
            and any(plane.tiles_per_line(each) > 1 for each in inner)
            and all(each in self.moment.at for each in outer.values())
        ):
            ranges = {
                axis: Dim(axis, extent, outer.get(axis)).cells(self.moment.at)
                for axis, extent in extents.items()
            }
            longest = max(len(ranges[axis]) for axis in shown)
            plane = self._plane(value, ranges, TILE_SIDE / max(longest, 1))
            yield plane.card(f"in {name}", "this tile", list(self._tiled(value, plane, inner)))

    def _words(self, value: Value, plane: Plane, cuts: Sequence[Cut]) -> tuple[str, list[str]]:
        """An operand's caption, and the notes under its picture."""
        shown = [axis for axis in plane.axes if axis]
        outer = {cut.axis: cut for cut in cuts if not cut.level.outer}
        counts = [outer[axis].level.count if axis in outer else 1 for axis in shown]
        each = [plane.tiles_per_line(outer[axis]) if axis in outer else 1 for axis in shown]
        ways = dict.fromkeys(
            f"{'gathered' if use.color == READ else 'scattered'} on {axis}"
            if index.gather
            else f"window on {axis}"
            for axis, index, use in self._indices(value)
            if not index.is_aligned
        )
        others = [dim.axis for dim in value.dims if dim.axis not in shown and dim.extent > 1]
        operand = self.program.operands[self.program.values.index(value)]
        words = [
            *([_counted(counts, "tile")] if outer else [] if ways else ["not cut"]),
            *ways,
            *[f"for each {' '.join(others)}"] * bool(others),
            *[f"one box = {_counted(each, 'tile')}"] * (max(each, default=1) > 1),
            *["updated in place"] * operand.is_updated,
        ]
        joined = 2 if len(", ".join(words[:2])) <= CAPTION else 1
        return ", ".join(words[:joined]), words[joined:]

    def _target(self, value: Value, plane: Plane, cuts: Sequence[Cut]) -> Iterator[Shape]:
        """A click chooses a tile of an output, or of an input that is scattered to one."""
        picks = {axis: level for axis, level in cuts if level in self.pinned and not level.outer}
        of_outputs = {
            control_of(cut.level)
            for each in self.program.values
            if each.mutable
            for cut in self._cuts(each)
        }
        if picks and (value.mutable or not of_outputs >= set(map(control_of, picks.values()))):
            down, across = (
                (name, level.extent / cells_per_stop(self.program, name))
                if (level := picks.get(axis or "")) and (name := control_of(level))
                else None
                for axis in plane.axes
            )
            what = "all that it reads" if value.mutable else "where it goes"
            yield Target(plane.box, f"Click a tile to see {what}", down, across)

    def _tiled(self, value: Value, plane: Plane, cuts: Sequence[Cut]) -> Iterator[Shape]:
        yield Boxes([plane.box], "blank", "faint")
        uses = self._uses.get(value, ())
        for color in (READ, WRITTEN):
            exact, bound = set[Rectangle](), set[Rectangle]()
            for access, path, _ in (use for use in uses if use.color == color):
                boxes, is_exact = self.reach.touched(access, plane.axes, self.pinned, path)
                (exact if is_exact else bound).update(plane.rectangles(boxes, _least(access)))
            yield from _bound(sorted(bound - exact), color) if bound - exact else ()
            yield Boxes(sorted(exact), color, opacity=TINT)
            if color == WRITTEN and len(exact) == 1:
                yield Boxes(sorted(exact), stroke=color, thickness=2)
        yield from plane.rules(cuts)
        if self.moment and self.moment.runs:
            for access, path, color in uses:
                if (
                    color == READ
                    and path == self.moment.path[: len(path)]
                    and self._has_run(access)
                ):
                    yield self._marked(access, plane, color, Boxes([], color))
            for access, color in self._now(value):
                yield self._marked(access, plane, color, Boxes([], color, "ink", 1.5))

    def _has_run(self, part: Access) -> bool:
        assert self.moment
        for op, _ in self.program.ops:
            if isinstance(op, Load) and op.source is part:
                return True
            if op is self.moment.op:
                break
        return False

    def on_chip(self, value: Value, *, is_held: bool, longest: int) -> Card:
        """A tile that is not held now keeps its place, as an empty outline."""
        at = self.moment.at if self.moment and is_held else {}
        first = {dim.axis: evaluate(dim.start, at) if is_held else 0 for dim in value.dims}
        ranges = {
            dim.axis: range(first[dim.axis], first[dim.axis] + dim.length) for dim in value.dims
        }
        plane = self._plane(value, ranges, TILE_SIDE / longest if longest > 6 else 28)
        plane = plane if value.dims else plane_of(plane.axes, plane.ranges, THINNEST, SCALAR_WIDTH)
        is_full = is_held and all(len(dim.cells(at)) == dim.length for dim in value.dims)
        shapes: list[Shape] = [] if is_full else [Boxes([plane.box], stroke="faint", dashed=True)]
        whole = Access.whole(value)
        for real in plane.rectangles(
            self.reach.touched(whole, plane.axes, at).boxes if is_held else []
        ):
            shapes.append(Boxes([real], "grey", "faint"))
            if (
                self.memory
                and value in self.memory.cells
                and (tile := self.memory.tile(whole)).size
            ):
                flat = tile[tuple(slice(None) if axis in plane.axes else 0 for axis in value.axes)]
                shapes += charts.heat(np.atleast_2d(flat), real)
            own = {level for dim in value.dims if dim.cut for level in dim.cut.chain}
            shapes += plane.rules([cut for cut in self._cuts(value) if cut.level not in own])
            shapes += [
                self._marked(access, plane, color, Boxes([], stroke=color, thickness=2.5))
                for access, color in self._now(value)
            ]
        size = "×".join(str(dim.allotted) for dim in value.dims) or "scalar"
        size = _counted([value.dims[0].allotted], "cell") if len(value.dims) == 1 else size
        depth = value.stage.depth if value.stage else 1
        amount = f"{depth} × " * (depth > 1) + figures.capacity(value.allotted_bytes / depth)
        return plane.card(self._name(value), f"{size}, {amount}", shapes)

    def _name(self, value: Value) -> str:
        """A tile with no name of its own is called after what made it."""
        if value.number in self.program.names:
            return self.program.name_of(value)
        op = next(op for op, _ in self.program.ops if op.writes.value == value)
        return self._name(op.source.value) if isinstance(op, Load) else op.word


def _bound(boxes: Sequence[Rectangle], color: str) -> list[Shape]:
    """Cells that may be touched, with one dashed edge round them all."""
    left, top = (min(box[n] for box in boxes) for n in (0, 1))
    right, bottom = (max(box[n] + box[n + 2] for box in boxes) for n in (0, 1))
    edge = Boxes([(left, top, right - left, bottom - top)], stroke=color, dashed=True)
    return [Boxes(boxes, color, opacity=BOUND), edge]


def _bound_key(color: str, box: Rectangle) -> list[Shape]:
    return _bound([box], color)
