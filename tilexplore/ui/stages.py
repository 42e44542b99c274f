"""The panels of a map: its own coordinates, then wherever each stage lands."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tilexplore.maps import tables
from tilexplore.maps.arrays import Index, Ints
from tilexplore.maps.base import LIVE, Image, Map
from tilexplore.maps.chain import Chain, domain
from tilexplore.maps.slicing import front
from tilexplore.maps.strides import scale_of
from tilexplore.maps.tables import Preimage
from tilexplore.maps.xla import XlaLayout
from tilexplore.ui import board, space
from tilexplore.ui.board import Board
from tilexplore.ui.facts import if_quick
from tilexplore.ui.scene import Bools, Mark, Panel


def spread(values: Sequence[Index], count: int) -> tuple[Ints, ...]:
    return tuple(np.broadcast_to(value, count) for value in values)


def images(m: Map, coords: Sequence[Ints], count: int) -> list[Image]:
    """Where each item is after each stage. One that the next stage lacks is already padding."""
    if not isinstance(m, Chain):
        found = [m.apply(coords)]
    else:
        hops = m.walk(coords)
        statuses = [entry.status for entry, _ in hops[1:]] + [hops[-1][1].status]
        found = [
            Image(out.outputs, status) for (_, out), status in zip(hops, statuses, strict=True)
        ]
    return [
        Image(spread(outputs, count), np.broadcast_to(status, count)) for outputs, status in found
    ]


@dataclass(frozen=True, eq=False)
class Landing:
    """Where `prefix`, the map up to some stage, lands. `reached` is None if slow to find."""

    prefix: Map
    board: Board
    reached: Preimage | None

    @classmethod
    def of(
        cls, prefix: Map, after: Map | None, image: Image, row: tuple[int, int] | None
    ) -> "Landing":
        """`row` fixes the width of a row of memory, and the place of offset 0 in it."""
        values = [axis[image.status == LIVE] for axis in image.outputs]
        whole = _ranges(prefix, after, values)
        if len(values) > 1:
            names = after.input_names if after else prefix.outputs
            shown = space.grid(names, values, whole)
        else:
            span, touched = whole[0][1] - whole[0][0] + 1, tables.count_distinct(values)
            slots = span if span <= 8 * touched else touched
            width, phase = row or (board.line_width(slots, _periods(prefix)), 0)
            shown = space.line(
                "index" if after and not after.unbounded else "offset",
                values[0],
                whole[0],
                width,
                phase,
            )
        return cls(prefix, shown, if_quick(lambda: prefix.preimage(shown.places, enough=2)))

    def strangers(self, image: Image) -> tuple[Ints, ...] | None:
        """One coordinate for each cell that only coordinates outside the window reach."""
        if self.reached is None:
            return None
        taken = self.board.counts(self.board.locate(image.outputs, image.status == LIVE)) > 0
        cells, first = np.unique(self.reached.which, return_index=True)
        return self.reached.keep(first[~taken[cells] & self.board.exists[cells]]).coords

    def panel(
        self, title: str, image: Image, coords: Sequence[Ints], colors: Ints, in_view: Bools
    ) -> Panel:
        cells = self.board.locate(image.outputs, image.status == LIVE)
        owners, counts = self.board.first_items(cells), self.board.counts(cells)
        lit = (owners >= 0) & in_view[owners]
        if self.reached is not None:
            counts = np.maximum(counts, self.board.counts(self.reached.which))
        unlit = np.where((counts > 0) | (self.reached is None), Mark.ELSEWHERE, Mark.HOLE)
        return self.board.paint(
            title,
            "only the places reached, in order"
            if self.board.packed
            else "coordinate that lands here",
            cells=cells,
            colors=np.where(lit, colors[owners], 0),
            marks=np.where(lit, np.where(counts > 1, Mark.ALIAS, Mark.NONE), unlit),
            label=[axis[owners] for axis in coords],
            labelled=owners >= 0,
            address="slot " if len(image.outputs) == 1 else "",
        )

    def aliased(self, image: Image) -> Bools:
        """For each item, whether another coordinate lands where it does."""
        cells = self.board.locate(image.outputs, image.status == LIVE)
        counts = self.board.counts(cells if self.reached is None else self.reached.which)
        return (cells >= 0) & (counts[cells] > 1)


def _ranges(prefix: Map, after: Map | None, values: Sequence[Ints]) -> list[space.Range]:
    if after is not None and not after.unbounded:
        return [(0, extent - 1) for extent in domain(after, len(values))]
    if isinstance(prefix, XlaLayout):
        return [(0, prefix.allocated - 1)]
    seen = [(int(axis.min()), int(axis.max())) if axis.size else (0, 0) for axis in values]
    return [(min(low, 0), max(high, 0)) for low, high in if_quick(lambda: prefix.bounds) or seen]


def _periods(m: Map) -> list[int]:
    """Strides at which the picture of memory is likely to repeat."""
    last = m.stages[-1] if isinstance(m, Chain) else m
    return [abs(scale_of(stride)) for extent, stride in front(last)[0].leaves if extent > 1]


def landings(m: Map, found: Sequence[Image], row: tuple[int, int] | None) -> list[Landing]:
    if not isinstance(m, Chain):
        return [Landing.of(m, None, found[0], row)]
    afters = [*m.stages[1:], None]
    return [
        Landing.of(m.prefix(place), after, image, row if after is None or after.unbounded else None)
        for place, (after, image) in enumerate(zip(afters, found, strict=True))
    ]


def titles(m: Map) -> list[str]:
    """A title for the map's own coordinates, and for where each stage lands."""
    last = "Memory" if len(m.outputs) == 1 else "Result"
    if not isinstance(m, Chain):
        return ["Logical", last]
    if m.titles:
        return [*(title.capitalize() if title != "buffer" else "Base" for title in m.titles), last]
    return ["Logical", *(f"After stage {n}" for n in range(1, len(m.stages))), last]
