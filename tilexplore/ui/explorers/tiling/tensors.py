"""Operands and on-chip tiles as cards: their tiles at each level, and what is touched now."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilexplore import figures
from tilexplore.analysis import scalars
from tilexplore.analysis.schedule import Moment
from tilexplore.backends.numpy.memory import Memory
from tilexplore.ir import program
from tilexplore.ir.access import Access, Index
from tilexplore.ir.expressions import Level, evaluate
from tilexplore.ir.ops import Load, Store
from tilexplore.ir.program import Path, Program
from tilexplore.ir.values import Dim, Value
from tilexplore.maps import arrays
from tilexplore.ui import charts
from tilexplore.ui.charts import READ, WRITTEN, Key, swatch
from tilexplore.ui.drawing import (
    Boxes,
    Card,
    Label,
    Lines,
    Point,
    Rectangle,
    Shape,
    Target,
    text_width,
)

OPERAND_SIDE, TILE_SIDE, THINNEST = 128, 84, 20
# Lines closer than this would only grey the picture.
CLOSEST_LINES = 5
LISTED_TILES = 2**14
TINT = 0.35


def control_of(level: Level) -> str:
    depth = len(level.chain)
    return f"at_{level.axis}" + (f"_{depth}" if depth > 1 else "")


def cells_per_stop(traced: Program, control: str) -> int:
    """Passes that tile an axis differently share its control, which must reach every tile."""
    return math.gcd(
        *(each.span for each in traced.levels if each.parallel and control_of(each) == control)
    )


@dataclass(frozen=True)
class Plane:
    """Two axes of a tensor on the page, down and across. Either may be missing."""

    axes: tuple[str | None, str | None]
    ranges: tuple[range, range]
    box: Rectangle

    def pixel(self, side: int, position: float) -> float:
        cells = self.ranges[side]
        fraction = (min(max(position, cells.start), cells.stop) - cells.start) / max(len(cells), 1)
        return self.box[1 - side] + self.box[3 - side] * fraction

    def rectangle(self, ends: Mapping[str, tuple[int, int]], least: float = 5) -> Rectangle:
        spans = []
        for side, (axis, cells) in enumerate(zip(self.axes, self.ranges, strict=True)):
            low, high = (
                self.pixel(side, end) for end in ends.get(axis or "", (cells.start, cells.stop))
            )
            length = max(high - low, least)
            spans.append((min(low, self.pixel(side, cells.stop) - length), length))
        (y, height), (x, width) = spans
        return x, y, width, height

    def rules(self, levels: Sequence[Level]) -> Iterator[Shape]:
        """The edges of tiles. Those of inner levels are dashed, and left out if too close."""
        x, y, width, height = self.box
        for is_inner in (True, False):
            lines: list[list[Point]] = []
            for level in levels:
                every = self.tiles_per_line(level)
                if bool(level.outer) == is_inner and every and (every == 1 or not is_inner):
                    side, step = self.axes.index(level.axis), level.span * every
                    for at in (self.pixel(side, edge) for edge in self.ranges[side][step::step]):
                        lines.append(
                            [(at, y), (at, y + height)] if side else [(x, at), (x + width, at)]
                        )
            is_dense = is_inner or len(lines) > (width + height) / 14
            yield Lines(lines, "faint", 0.7 if is_dense else 1, 0.55 if is_dense else 0.9, is_inner)

    def tiles_per_line(self, level: Level) -> int:
        """0 if the level cuts neither axis."""
        if level.axis not in self.axes:
            return 0
        side = self.axes.index(level.axis)
        crowding = CLOSEST_LINES * len(self.ranges[side]) / (self.box[3 - side] * level.span)
        return 1 << math.ceil(math.log2(max(crowding, 1)))

    def names(self) -> Iterator[Shape]:
        x, y, width, height = self.box
        down, across = self.axes
        yield Label((x - 5, y + height / 2), down or "", "faint", "end")
        yield Label((x + width / 2, y - 8), across or "", "faint", "middle")


def _uses(traced: Program, value: Value) -> Iterator[tuple[Access, Path, str]]:
    for op, path in traced.ops:
        if isinstance(op, Load) and op.source.value == value:
            yield op.source, path, READ
        elif isinstance(op, Store) and op.target.value == value:
            yield op.target, path, WRITTEN


def _ends(part: Access, at: Mapping[Level, Any]) -> dict[str, tuple[Any, Any]]:
    return {
        axis: (evaluate(index.bounds[0], at), evaluate(index.bounds[1], at))
        for axis, index in zip(part.value.axes, part.indices, strict=True)
    }


def _reached(
    part: Access, path: Path, pinned: Mapping[Level, int], axes: Sequence[str | None]
) -> list[dict[str, tuple[int, int]]]:
    """The boxes of a part that are touched while the pinned levels stay as they are."""
    free = [level for level in program.levels_on(path) if level not in pinned]
    tests = program.tests_on(path)
    if not all(level.count for level in free):
        return []
    if (part.is_aligned and not tests) or math.prod(level.count for level in free) > LISTED_TILES:
        held = [
            Dim(
                d.axis,
                d.extent,
                next((e for e in (d.cut.chain if d.cut else ())[::-1] if e in pinned), None),
            )
            for d in part.box
        ]
        return [_ends(Access(part.value, tuple(map(Index, held))), pinned)]
    at = {
        **pinned,
        **dict(zip(free, arrays.open_grid([level.count for level in free]), strict=True)),
    }
    ends, shown = _ends(part, at), [axis for axis in axes if axis]
    touched = scalars.may_pass(tests, at, {})
    for low, high in ends.values():
        touched = touched & (low < high)
    mask, *columns = np.broadcast_arrays(touched, 0, *(end for axis in shown for end in ends[axis]))
    rows = np.unique(np.stack([column[mask] for column in columns], axis=1), axis=0)[:, 1:].tolist()
    return [{axis: (row[2 * n], row[2 * n + 1]) for n, axis in enumerate(shown)} for row in rows]


@dataclass(frozen=True)
class Painter:
    """`pinned` has the levels that choose an output tile. `memory` has values, if any are known."""

    program: Program
    moment: Moment | None
    pinned: Mapping[Level, int]
    memory: Memory | None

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

    def _levels(self, value: Value) -> list[Level]:
        cuts = (dim.cut for part, _, _ in _uses(self.program, value) for dim in part.box if dim.cut)
        return list(dict.fromkeys(level for cut in cuts for level in cut.chain))

    def _axes(self, value: Value) -> tuple[str | None, str | None]:
        """The two most telling axes: those in tiles, then those kept whole, then batch axes."""
        levels = self._levels(value)

        def rank(dim: Dim) -> tuple[bool, bool, bool]:
            own = [level for level in levels if level.axis == dim.axis and not level.outer]
            return (
                dim.extent > 1 and dim.axis not in value.repeated,
                not any(each.single for each in own),
                bool(own),
            )

        best = sorted(value.dims, key=rank)[-2:]
        down, across = (None, None, *(dim.axis for dim in value.dims if dim in best))[-2:]
        return down, across

    def _plane(
        self, value: Value, ranges: Mapping[str, range], longest: float, side: float
    ) -> Plane:
        axes = self._axes(value)
        down, across = (ranges[axis] if axis else range(1) for axis in axes)
        height, width = (
            max(side * len(cells) / max(longest, 1), THINNEST) if axis else THINNEST
            for axis, cells in zip(axes, (down, across), strict=True)
        )
        return Plane(
            axes, (down, across), (text_width(axes[0] or "") + 11, 16, round(width), round(height))
        )

    def _outlines(self, value: Value, plane: Plane) -> Iterator[Shape]:
        for part, color in self._now(value):
            assert self.moment
            yield Boxes([plane.rectangle(_ends(part, self.moment.at))], stroke=color, thickness=2.5)

    def keys(self, cards: Sequence[Card]) -> list[Key]:
        """What the colours of the operands, and of these `cards` of tiles on chip, mean."""
        values = (charts.shades, "values, low to high")
        held = (swatch("grey", "faint"), "held; small arrays show values")
        return [
            (swatch(READ), "read"),
            (swatch(WRITTEN), "written"),
            (swatch(WRITTEN, opacity=TINT), "chosen output tile"),
            (swatch(READ, opacity=TINT), "all that it reads"),
            (swatch(stroke="faint", dashed=True), "not held now"),
            values if self.memory else held,
            *[(swatch(charts.NOT_FINITE), "∞, −∞ or NaN")] * any(map(charts.has_non_finite, cards)),
        ]

    def operands(self) -> list[Card]:
        extents = [
            self.program.sizes[axis]
            for value in self.program.values
            for axis in self._axes(value)
            if axis
        ]
        return [
            card
            for value in self.program.values
            for card in self._operand(value, max(extents, default=1))
        ]

    def _operand(self, value: Value, longest: int) -> Iterator[Card]:
        plane = self._plane(
            value, {dim.axis: range(dim.extent) for dim in value.dims}, longest, OPERAND_SIDE
        )
        levels = [level for level in self._levels(value) if level.axis in plane.axes]
        shapes = list(self._tiled(value, plane, levels))
        picks = {
            level.axis: (name, level.extent / cells_per_stop(self.program, name))
            for level in levels
            if level in self.pinned and not level.outer
            for name in [control_of(level)]
        }
        if value.mutable and picks:
            down, across = (picks.get(axis or "") for axis in plane.axes)
            shapes.append(Target(plane.box, "Click a tile to see all that it reads", down, across))
        name, shown = self.program.name_of(value), [axis for axis in plane.axes if axis]
        size = "×".join(str(self.program.sizes[axis]) for axis in shown) or "scalar"
        counts = {level.axis: level.count for level in levels if not level.outer}
        caption = (
            "×".join(str(counts.get(axis, 1)) for axis in shown) + " tiles" if counts else "not cut"
        )
        if any(plane.tiles_per_line(each) > 1 for each in levels if not each.outer):
            caption += ", not all drawn"
        others = [dim.axis for dim in value.dims if dim.axis not in shown and dim.extent > 1]
        yield _card(
            f"{name}: {value.dtype} {size}",
            caption + f", for each {' '.join(others)}" * bool(others),
            plane,
            shapes,
        )
        # Inner levels that are too fine to see get a picture of one tile.
        outer = {each.axis: each.chain[0] for each in levels}
        if (
            self.moment
            and any(each.outer and plane.tiles_per_line(each) > 1 for each in levels)
            and all(each in self.moment.at for each in outer.values())
        ):
            ranges = {
                dim.axis: Dim(dim.axis, dim.extent, outer.get(dim.axis)).cells(self.moment.at)
                for dim in value.dims
            }
            plane = self._plane(value, ranges, max(len(ranges[axis]) for axis in shown), TILE_SIDE)
            yield _card(
                f"in {name}",
                "this tile",
                plane,
                list(self._tiled(value, plane, [each for each in levels if each.outer])),
            )

    def _tiled(self, value: Value, plane: Plane, levels: Sequence[Level]) -> Iterator[Shape]:
        yield Boxes([plane.box], "blank", "faint")
        for color in (READ, WRITTEN):
            uses = [(part, path) for part, path, how in _uses(self.program, value) if how == color]
            boxes = {
                plane.rectangle(ends)
                for use in uses
                for ends in _reached(*use, self.pinned, plane.axes)
            }
            yield Boxes(sorted(boxes), color, opacity=TINT)
            if color == WRITTEN and len(boxes) == 1:
                yield Boxes(sorted(boxes), stroke=color, thickness=2)
        yield from plane.rules(levels)
        if self.moment and self.moment.runs:
            for part, path, color in _uses(self.program, value):
                if color == READ and path == self.moment.path[: len(path)] and self._has_run(part):
                    yield Boxes([plane.rectangle(_ends(part, self.moment.at))], color)
            for part, color in self._now(value):
                yield Boxes([plane.rectangle(_ends(part, self.moment.at))], color, "ink", 1.5)

    def _has_run(self, part: Access) -> bool:
        assert self.moment
        for op, _ in self.program.ops:
            if isinstance(op, Load) and op.source is part:
                return True
            if op is self.moment.op:
                break
        return False

    def on_chip(self, value: Value, *, is_held: bool, longest: int, title: str = "") -> Card:
        """A tile that is not held now keeps its place, as an empty outline."""
        at = self.moment.at if self.moment and is_held else {}
        first = {dim.axis: evaluate(dim.start, at) if is_held else 0 for dim in value.dims}
        ranges = {
            dim.axis: range(first[dim.axis], first[dim.axis] + dim.length) for dim in value.dims
        }
        plane = self._plane(value, ranges, longest, TILE_SIDE if longest > 6 else 28 * longest)
        real = plane.rectangle(_ends(Access.whole(value), at)) if is_held else None
        is_full = is_held and all(len(dim.cells(at)) == dim.length for dim in value.dims)
        shapes: list[Shape] = [] if is_full else [Boxes([plane.box], stroke="faint", dashed=True)]
        if real:
            shapes.append(Boxes([real], "grey", "faint"))
            if (
                self.memory
                and value in self.memory.cells
                and (tile := self.memory.tile(Access.whole(value))).size
            ):
                flat = tile[tuple(slice(None) if axis in plane.axes else 0 for axis in value.axes)]
                shapes += charts.heat(np.atleast_2d(flat), real)
            own = {dim.cut for dim in value.dims}
            inner = [
                level
                for level in self._levels(value)
                if not any(cut and level in cut.chain for cut in own)
            ]
            shapes += [*plane.rules(inner), *self._outlines(value, plane)]
        size = "×".join(str(dim.allotted) for dim in value.dims) or "scalar"
        size += " cells" * (len(value.dims) == 1)
        depth = value.stage.depth if value.stage else 1
        amount = f"{depth} × " * (depth > 1) + figures.capacity(value.allotted_bytes / depth)
        return _card(title or self._name(value), f"{size}, {amount}", plane, shapes)

    def _name(self, value: Value) -> str:
        """A tile with no name of its own is called after what made it."""
        op = next(op for op, _ in self.program.ops if op.writes.value == value)
        if value.number in self.program.names:
            return self.program.name_of(value)
        if isinstance(op, Load):
            source = op.source.value
            return (
                self.program.name_of(source)
                if source in self.program.values
                else self._name(source)
            )
        return op.word


def _card(title: str, caption: str, plane: Plane, shapes: list[Shape]) -> Card:
    x, y, width, height = plane.box
    wide = max(x + width + 3, min(max(text_width(title, 12.5), text_width(caption)), 200))
    return Card(title, caption, wide, y + height + 3, [*shapes, *plane.names()])
