"""A board is a panel before it is painted: which coordinate or address each cell stands for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilexplore.maps import tables, tree
from tilexplore.maps.arrays import Index, Ints, Mask
from tilexplore.maps.text import Number, Text, joined, point
from tilexplore.maps.tree import Tree
from tilexplore.ui.scene import Axis, Bools, Mark, Panel, Rule

# A board holds this many cells at most. A larger map shows through a window.
CELLS = 2**16
SIDE = 512
WINDOW = 128


@dataclass(frozen=True, eq=False)
class Board:
    """The empty grid of a panel: its axes, and what each cell stands for.

    `places` has an array per component, each with an entry per cell, row by row.
    """

    rows: Axis
    cols: Axis
    places: tuple[Ints, ...]
    exists: Bools
    rules: Sequence[Rule] = ()
    packed: bool = False

    def locate(self, values: Sequence[Index], live: Mask) -> Ints:
        """The cell of each item, or -1."""
        live, *columns = np.broadcast_arrays(np.atleast_1d(live), *values)
        real = np.flatnonzero(self.exists)
        if not columns:
            return np.where(live, 0, -1)
        which, found = tables.match([axis[real] for axis in self.places], columns)
        cells = np.full(len(live), -1)
        cells[which] = real[found]
        return np.where(live, cells, -1)

    def first_items(self, cells: Ints) -> Ints:
        """For each cell, the first item in it, or -1."""
        taken, first = np.unique(cells, return_index=True)
        owners = np.full(len(self.exists), -1)
        owners[taken[taken >= 0]] = first[taken >= 0]
        return owners

    def counts(self, cells: Ints) -> Ints:
        return np.bincount(cells[cells >= 0], minlength=len(self.exists))

    def paint(
        self,
        title: str,
        caption: str,
        *,
        cells: Ints,
        colors: Index,
        marks: Index = 0,
        label: Sequence[Index] = (),
        labelled: Mask = True,
        address: str = "",
        rules: Sequence[Rule] = (),
        noun: str = "",
    ) -> Panel:
        """A cell is called by its `noun`, or else by the word before its `address`."""

        def per_cell(values: Any) -> Any:
            return np.where(self.exists, values, np.zeros((), np.asarray(values).dtype))

        text: Text = joined(",", [(Number(per_cell(part)),) for part in label])
        return Panel(
            title,
            caption,
            self.rows,
            self.cols,
            self.exists,
            per_cell(colors),
            per_cell(marks),
            text,
            per_cell(labelled),
            (address, *point(self.places)),
            cells,
            [*self.rules, *rules],
            noun=noun or address.strip() or "cell",
        )

    def holding(
        self,
        title: str,
        caption: str,
        places: Sequence[Index],
        colors: Ints,
        label: Sequence[Index],
        *,
        live: Mask = True,
        marks: Index = Mark.NONE,
        empty: Index = Mark.ELSEWHERE,
        address: str = "",
        noun: str = "",
    ) -> Panel:
        """Each cell takes the colour, mark and label of the first item at its place."""
        cells = self.locate(places, np.broadcast_to(live, colors.shape))
        owners = self.first_items(cells)

        def owned(values: Index) -> Any:
            return np.broadcast_to(values, colors.shape)[owners]

        return self.paint(
            title,
            caption,
            cells=cells,
            colors=np.where(owners >= 0, owned(colors), 0),
            marks=np.where(owners >= 0, owned(marks), empty),
            label=list(map(owned, label)),
            labelled=(owners >= 0) & ~np.isin(owned(marks), (Mark.OVERHANG, Mark.PADDING)),
            address=address,
            noun=noun,
        )


def plain(down: str, rows: Ints, across: str, cols: Ints, rules: Sequence[Rule] = ()) -> Board:
    """Every cell of these rows and columns."""
    exists = np.ones(len(rows) * len(cols), bool)
    heads = ticks(rows) if down else [""] * len(rows)
    return Board(Axis(down, heads), Axis(across, ticks(cols)), cross(rows, cols), exists, rules)


def ticks(values: Ints) -> list[str]:
    return list(map(str, values.tolist()))


def cross(rows: Ints, cols: Ints) -> tuple[Ints, Ints]:
    """The row and the column of each cell."""
    return np.repeat(rows, len(cols)), np.tile(cols, len(rows))


def before_multiples(positions: Ints, period: int) -> list[int]:
    """Where to rule off each run of `period` positions."""
    return (np.flatnonzero(np.diff(positions // period)) + 1).tolist()


def nesting(mode: Tree, positions: Ints) -> dict[str, list[int]]:
    """A nested mode is blocks of blocks: its last part counts the largest."""
    extents = [extent for extent in tree.leaves(mode) if extent > 1]
    periods = tree.weights(extents)[1:]
    found = {"mode": periods[-1:], "submode": periods[-3:-1]}
    return {
        kind: sorted({at for period in own for at in before_multiples(positions, period)})
        for kind, own in found.items()
    }


def nesting_rules(down: dict[str, list[int]], across: dict[str, list[int]]) -> list[Rule]:
    return [
        Rule("submode", down.get("submode", ()), across.get("submode", ())),
        Rule("mode", down.get("mode", ()), across.get("mode", ())),
    ]


def line_width(extent: int, periods: Sequence[int] = ()) -> int:
    """Where to wrap a line: at a period of the layout's own if one gives a fair shape."""
    if extent <= 16:
        return max(extent, 1)
    ideal = min(max(1.2 * math.sqrt(extent), 8), 256)
    fair = [period for period in periods if ideal / 2 <= period <= 2 * ideal]
    powers = [1 << bits for bits in range(3, 9)]
    return min(fair or powers, key=lambda width: abs(math.log(width / ideal)))
