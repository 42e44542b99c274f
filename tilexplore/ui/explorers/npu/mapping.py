"""A mapping's buffer beside its tensor."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from tilexplore.errors import Error, brief, integer
from tilexplore.maps import arrays
from tilexplore.maps import digits as forms
from tilexplore.maps.arrays import Ints
from tilexplore.maps.base import LIVE
from tilexplore.maps.digits import BOTTOM, TOP, ZERO
from tilexplore.maps.mapping import PADDINGS, Mapping, Sliding
from tilexplore.maps.text import Line, Number
from tilexplore.notation.mapping import mapping
from tilexplore.ui import board, palette
from tilexplore.ui.board import Board
from tilexplore.ui.controls import Control, Entries
from tilexplore.ui.copies import copyables
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.scene import Axis, Mark, Panel, Scene

WINDOW, TENSOR_CELLS = 1024, 2**13
MARKS = {TOP: Mark.PADDING, ZERO: Mark.HOLE, BOTTOM: Mark.OVERHANG}
MEANINGS: dict[Mark | str, str] = {
    **{MARKS[kind]: text for kind, text in PADDINGS.items()},
    Mark.ALIAS: "shared by several",
    Mark.ELSEWHERE: "not held by the positions on show",
}


def _tensor_board(names: tuple[str, ...], coords: list[Ints]) -> Board:
    """The last axis runs across, and all others down. Only the rows and columns in use show."""
    *leading, last = coords or [np.zeros(1, np.int64)]
    rows = np.unique(np.column_stack([*leading, 0 * last]), axis=0)[:, :-1]
    cols = np.unique(last)
    down, across = board.cross(np.arange(len(rows)), cols)
    heads = Axis(", ".join(names[:-1]), [",".join(map(str, row)) for row in rows.tolist()])
    places = (*rows[down].T, across)[: len(names)]
    return Board(
        heads, Axis("".join(names[-1:]), board.ticks(cols)), places, np.ones(len(down), bool)
    )


@dataclass(frozen=True)
class MappingExplorer(Explorer):
    """An NPU mapping: its buffer beside its tensor.

    A sliding window's items are choices of a place in each term; other items are positions.

    `axes` has the size of every axis met so far, so that text may drop one and bring it back.
    """

    value: Mapping | Sliding
    text: str
    axes: dict[str, int]
    start: int = 0

    @classmethod
    def of(cls, m: Mapping | Sliding, *, start: int = 0) -> "MappingExplorer":
        return cls(m, str(m), {}).changed({"start": start})

    @property
    def cells(self) -> Mapping:
        return self.value if isinstance(self.value, Mapping) else self.value.choices

    def _edit(self, entries: Entries) -> "MappingExplorer":
        text, axes = entries["text"], self.axes | dict(self.cells.axes)
        return MappingExplorer(mapping(text, **({} if "axes" in text else axes)), text, axes)

    def _start(self, entry: object) -> int:
        if (start := integer(entry, "start", least=0)) >= self.cells.size:
            raise Error(
                f"start={brief(start)} is past the {self.cells.size:,} positions of {self.value}."
            )
        return start

    def _count(self) -> int:
        """How many items show: fewer, if they would spread over too many rows and columns."""
        count = min(WINDOW, self.cells.size - self.start)
        while count > 64 and len(self._items(count)[3].exists) > TENSOR_CELLS:
            count //= 2
        return count

    def _items(self, count: int) -> tuple[Ints, list[Ints], Ints, Board]:
        items = arrays.arange(self.start, self.start + count)
        outputs, status = self.cells.apply([items])
        *coords, status = (np.broadcast_to(each, items.shape) for each in (*outputs, status))
        live = status == LIVE
        shown = [each[live] if live.any() else np.zeros(1, np.int64) for each in coords]
        return items, coords, status, _tensor_board(self.cells.outputs, shown)

    def declared(self, pending: Entries) -> list[Control]:
        size = self.cells.size
        step = max(64, size >> 50)
        return [
            Control("text", "text", "mapping", self.text, change=self._edit, restates=["start"]),
            Control(
                "slider",
                "start",
                "from",
                self.start,
                "window",
                high=(size - 1) // step * step,
                step=step,
                read=self._start,
                hidden=not self.start and self._count() == size,
            ),
        ]

    def _buffer(self, positions: Ints, colors: Ints, status: Ints, coords: list[Ints]) -> Panel:
        low, high = int(positions.min()), int(positions.max())
        periods = [weight for _, weight in forms.weighted(self.cells.digits)]
        width = board.line_width(min(high - low + 1, WINDOW), periods)
        rows = np.unique(positions // width) * width
        plain = board.plain("position", rows, "+", arrays.arange(width))
        every = plain.places[0] + plain.places[1]
        held = dataclasses.replace(plain, places=(every,), exists=every < self.value.size)
        marks = np.select([status == kind for kind in MARKS], list(MARKS.values()), Mark.NONE)
        shared = held.counts(cells := held.locate([positions], True))[cells] > 1
        caption = (
            f"each position, with its ({', '.join(self.cells.outputs)})"
            if coords
            else "copies of one cell"
        )
        panel = held.holding(
            "Buffer",
            caption,
            [positions],
            colors,
            coords,
            marks=np.where(shared, Mark.ALIAS, marks),
            address="position ",
        )
        return dataclasses.replace(panel, labelled=panel.labelled & (panel.marks != Mark.HOLE))

    def scene(self) -> Scene:
        m, (items, coords, status, tensor) = self.value, self._items(self._count())
        live, positions = status == LIVE, items
        if isinstance(m, Sliding):
            (positions,), _ = m.placement.apply(np.unravel_index(items, m.placement.extents))
        colors, legend = palette.by_value("position", positions, live)
        colors = np.where(live, colors, 0)
        places = coords or [0 * items]
        tensor = tensor if coords else dataclasses.replace(tensor, places=(np.zeros(1, np.int64),))
        cells = tensor.locate(places, live)
        copies = np.where(tensor.counts(cells)[cells] > 1, Mark.ALIAS, Mark.NONE)
        panels = [
            self._buffer(positions, colors, status, coords),
            tensor.holding(
                "Tensor",
                "each cell, with its position",
                places,
                colors,
                [positions],
                live=live,
                marks=copies,
            ),
        ]
        lines = [Line("position", (Number(positions),)), *self.cells.steps([items])]
        facts = [
            f"{m.size:,} positions",
            *([f"{live.sum():,} live"] * (len(items) == m.size and m is self.cells)),
        ]
        if isinstance(m, Mapping):
            normal = m.normalized().body
            facts += [f"normalised: {normal}"] * (normal != m.body) + (
                [] if m.may_pad else [f"in CuTe: {m.as_layout()}"]
            )
        return Scene(str(m), panels, legend, lines, [items], facts, MEANINGS, copies=copyables(m))
