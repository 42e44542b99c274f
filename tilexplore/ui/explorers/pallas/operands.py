"""Each operand of a Pallas call as a card: its blocks, and the one that a step has."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tilexplore.maps.arrays import Ints
from tilexplore.pallas.call import BlockAxis
from tilexplore.pallas.faults import OUT_OF_RANGE, UNWRITTEN, Fault
from tilexplore.pallas.schedule import Blocks, Flags
from tilexplore.ui import charts
from tilexplore.ui.charts import READ, WRITTEN
from tilexplore.ui.drawing import Boxes, Card, Heat, Lines, Point, Shape, Target
from tilexplore.ui.explorers.tiling.plane import CLOSEST_LINES, Plane, plane_of
from tilexplore.ui.explorers.tiling.reach import Box
from tilexplore.ui.explorers.tiling.tensors import OPERAND_SIDE, THINNEST, TINT

# A click names a place on a card in so many parts of its side.
PARTS = 2**16
# More blocks than this are drawn as pixels.
LISTED = 1024
MISSING = "#ffaabb"
_NO_AXIS = BlockAxis(1, 1)


def shown_axes(blocks: Blocks) -> tuple[int | None, int | None]:
    """The two most telling: those that a block spans, and of those, the ones that are cut."""
    axes = blocks.operand.axes
    ranked = sorted(range(len(axes)), key=lambda n: (axes[n].size > 1, axes[n].blocks > 1))
    down, across = (None, None, *sorted(ranked[-2:]))[-2:]
    return down, across


def nearest_step(blocks: Blocks, step: int, parts: Sequence[int]) -> int:
    """The first whose block is nearest to a click, in the same slice of the other axes."""
    clicked = dict(zip(shown_axes(blocks), parts, strict=True))
    distance = np.zeros(blocks.count)
    for n, (axis, starts) in enumerate(zip(blocks.operand.axes, blocks.starts, strict=True)):
        cell = clicked[n] * axis.extent // PARTS if n in clicked else starts[step]
        distance += np.maximum(np.maximum(starts - cell, cell - starts - axis.size + 1), 0)
    return int(np.argmin(distance))


@dataclass(frozen=True)
class Picture:
    """An operand at a `step`. `together` are the steps that make the same block of the output."""

    blocks: Blocks
    step: int
    together: Flags
    faults: Sequence[Fault]
    # The pixels for a cell.
    scale: float

    @cached_property
    def _sides(self) -> list[tuple[BlockAxis, Ints]]:
        blocks, flat = self.blocks, np.zeros(self.blocks.count, int)
        pairs = list(zip(blocks.operand.axes, blocks.starts, strict=True))
        return [(_NO_AXIS, flat) if n is None else pairs[n] for n in shown_axes(blocks)]

    @cached_property
    def _plane(self) -> Plane:
        height, width = (
            max(self.scale * axis.extent, THINNEST, min(12 * axis.blocks, 72))
            for axis, _ in self._sides
        )
        is_flat = len(self.blocks.operand.axes) <= 2
        down, across = (None if is_flat else f"axis {n}" for n in shown_axes(self.blocks))
        rows, columns = (range(axis.extent) for axis, _ in self._sides)
        return plane_of((down, across), (rows, columns), height, width)

    @cached_property
    def _in_slice(self) -> Flags:
        """The steps whose blocks lie, along the axes not shown, where the present one does."""
        inside, shown = np.ones(self.blocks.count, bool), shown_axes(self.blocks)
        for n, starts in enumerate(self.blocks.starts):
            inside &= n in shown or starts == starts[self.step]
        return inside

    def _distinct(self, steps: Flags | Ints) -> Ints:
        """A step for each block that these have."""
        is_first = np.zeros(self.blocks.count, bool)
        is_first[self.blocks.first_visits[steps]] = True
        return np.flatnonzero(is_first & self._in_slice)

    def _boxes(self, steps: Ints) -> list[Box]:
        """A block past an edge is drawn as a sliver along it."""
        ends = [
            (np.clip(at[steps], 0, axis.extent - 1), np.clip(at[steps] + axis.size, 1, axis.extent))
            for axis, at in self._sides
        ]
        return [Box(*each) for each in np.transpose([*ends[0], *ends[1]]).tolist()]

    def _filled(self, steps: Flags | Ints, color: str, opacity: float = 1) -> Shape:
        distinct, plane = self._distinct(steps), self._plane
        if len(distinct) <= LISTED:
            return Boxes(plane.rectangles(self._boxes(distinct), 3), color, opacity=opacity)
        counts = [min(axis.blocks, 64) for axis, _ in self._sides]
        cells = np.full(counts, ord(" "), np.uint8)
        pairs = zip(self._sides, counts, strict=True)
        cells[tuple(np.clip(at[distinct] * n // a.extent, 0, n - 1) for (a, at), n in pairs)] = ord(
            "a"
        )
        return Heat(plane.box, [bytes(row).decode() for row in cells], [color])

    def _edges(self) -> Lines:
        plane, lines = self._plane, list[list[Point]]()
        x, y, width, height = plane.box
        for side, (axis, _) in enumerate(self._sides):
            crowding = CLOSEST_LINES * axis.blocks / plane.box[3 - side]
            every = axis.size << math.ceil(math.log2(max(crowding, 1)))
            for edge in () if axis.counts_elements else range(every, axis.extent, every):
                at = plane.pixel(side, edge)
                lines.append([(at, y), (at, y + height)] if side else [(x, at), (x + width, at)])
        return Lines(lines, "faint", 0.7, 0.7)

    def _shapes(self, picks: tuple[str, str]) -> Iterator[Shape]:
        blocks, own, box = self.blocks, self.blocks.operand, self._plane.box
        color, kinds = WRITTEN if own.is_output else READ, {each.kind for each in self.faults}
        yield Boxes([box], MISSING if UNWRITTEN in kinds else "blank", "faint")
        if own.lacks_data or not blocks.count:
            yield from (self._edges(), Boxes([box], stroke=color, thickness=2, dashed=True))
            return
        if UNWRITTEN in kinds:
            yield self._filled(~blocks.is_outside, "blank")
        yield self._filled(self.together & ~blocks.is_outside, color, TINT)
        yield self._edges()
        if not blocks.is_outside[self.step]:
            now = self._plane.rectangles(self._boxes(np.array([self.step])))
            is_whole = not blocks.is_by_hand
            yield Boxes(now, color if is_whole else "none", "ink", 1.5, dashed=not is_whole)
        for fault in self.faults:
            if fault.kind == OUT_OF_RANGE:
                yield self._filled(fault._places, charts.FAULT)
            elif len(wrong := self._distinct(fault._places)[:LISTED]):
                yield Boxes(
                    self._plane.rectangles(self._boxes(wrong)), stroke=charts.FAULT, thickness=1.5
                )
        tip = "all that it reads" if own.is_output else "the first step that reads it"
        yield Target(box, f"Click a block to see {tip}", (picks[0], PARTS), (picks[1], PARTS))

    def _notes(self) -> Iterator[str]:
        blocks, own = self.blocks, self.blocks.operand
        if own.lacks_data:
            yield from ("chosen by data:", "give example arrays")
        elif blocks.count:
            yield f"index {blocks.index_at(self.step)}" + ": outside" * bool(
                blocks.is_outside[self.step]
            )
        if blocks.is_by_hand:
            yield "sliced by hand"
        elif any(axis.counts_elements for axis in own.axes):
            yield "indexed by element"
        elif any(axis.extent % axis.size for axis in own.axes):
            yield "ragged at the edge" + ", unmasked" * (not blocks.are_kept)

    def card(self, picks: tuple[str, str]) -> Card:
        own = self.blocks.operand
        title = f"{own.name}: {own.dtype} {'×'.join(map(str, own.shape)) or 'scalar'}"
        shapes, notes = list(self._shapes(picks)), list(self._notes())
        return self._plane.card(title, f"block {own.block_text}", shapes, notes)


def scale_for(every: Sequence[Blocks]) -> float:
    extents = (e.operand.shape[n] for e in every for n in shown_axes(e) if n is not None)
    return OPERAND_SIDE / max(max(extents, default=1), 1)
