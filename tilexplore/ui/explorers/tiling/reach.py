"""Which cells of a value an access touches: exactly where the data is given, and else at most."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

from tilexplore.analysis import scalars, slicing
from tilexplore.api.inside import Inside
from tilexplore.backends.numpy import probes
from tilexplore.backends.numpy.runner import statements_in
from tilexplore.errors import Error
from tilexplore.ir import program
from tilexplore.ir.access import Access, Index
from tilexplore.ir.expressions import (
    OPERATORS,
    Expression,
    Indices,
    Level,
    Operation,
    levels_in,
    variables_in,
)
from tilexplore.ir.program import Path
from tilexplore.ir.values import Dim
from tilexplore.maps import arrays
from tilexplore.maps.arrays import Ints

# Past these a picture shows a bound, so that it keeps up with the sliders.
LISTED_TILES, FOLLOWED_STATEMENTS, FOLLOWED_CELLS = 2**16, 5000, 2**23

# Two axes of a value, down and across the page. Either may be missing.
Axes: TypeAlias = tuple[str | None, str | None]
Tiles: TypeAlias = Mapping[Level, int]


class Box(NamedTuple):
    """Cells on two axes, up to but not including `bottom` and `right`."""

    top: int
    bottom: int
    left: int
    right: int


class Touched(NamedTuple):
    """The cells that are touched, or unless it `is_exact`, all that may be."""

    boxes: Sequence[Box]
    is_exact: bool


def hull(index: Index, fixed: Tiles) -> range:
    """The positions that an index cannot leave, while these loops stay at their tiles."""
    cut = index.window.base if index.window else index.dim.cut
    level = next((each for each in reversed(cut.chain if cut else ()) if each in fixed), None)
    return Dim(index.dim.axis, index.dim.extent, level).cells(fixed)


def _merged(rows: Ints, columns: Ints) -> Iterator[Box]:
    """Cells, as runs along a row. Rows that follow with the same run share its box.

    >>> sorted(_merged(np.array([0, 0, 1, 1, 3]), np.array([4, 5, 5, 4, 4])))
    [Box(top=0, bottom=2, left=4, right=6), Box(top=3, bottom=4, left=4, right=5)]
    """
    width = int(columns.max(initial=0)) + 2  # with a gap, so that no run goes on in the next row
    cells = np.sort(rows * width + columns)
    firsts, lasts = cells[np.diff(cells, prepend=-2) > 1], cells[np.diff(cells, append=2**62) > 1]
    parts = (firsts % width, lasts % width + 1, firsts // width)
    box = None
    for left, right, row in sorted(zip(*(each.tolist() for each in parts), strict=True)):
        if box and box[1:] == (row, left, right):
            box = box._replace(bottom=row + 1)
        else:
            yield from [box] if box else []
            box = Box(row, row + 1, left, right)
    yield from [box] if box else []


class Run(NamedTuple):
    """What a gather or scatter touched `at` one iteration of its loops."""

    at: Tiles
    boxes: list[Box]


@dataclass(frozen=True, eq=False)
class Reach:
    """The accesses of a traced kernel, on its data. Each gather is followed once for a block."""

    parts: Inside
    _runs: dict[object, list[Run] | None] = field(default_factory=dict)

    def touched(self, access: Access, axes: Axes, fixed: Tiles, path: Path = ()) -> Touched:
        """While the `fixed` levels stay as they are, and the other loops on `path` run."""
        numbers = [access.value.axes.index(axis) if axis else None for axis in axes]
        if access.gathers and (runs := self._followed(access, numbers, fixed)) is not None:
            own = (run for run in runs if all(run.at.get(k, n) == n for k, n in fixed.items()))
            return Touched(sorted({box for run in own for box in run.boxes}), is_exact=True)
        free = [level for level in program.levels_on(path) if level not in fixed]
        if not all(level.count for level in free):
            return Touched([], is_exact=True)
        tests = program.tests_on(path)
        telling = [e for n, e in enumerate(access.indices) if n in numbers or e.window]
        deciding = [*tests, *(end for index in telling for end in index.bounds)]
        listed = [level for level in free if level in levels_in(*deciding)]
        is_plain = access.is_aligned and not tests
        if is_plain or math.prod(level.count for level in listed) > LISTED_TILES:
            down, across = (
                range(1) if n is None else hull(access.indices[n], fixed) for n in numbers
            )
            box = Box(down.start, down.stop, across.start, across.stop)
            return Touched([box] if down and across else [], is_plain)
        grid = arrays.open_grid([level.count for level in listed])
        at = {**dict.fromkeys(free, 0), **fixed, **dict(zip(listed, grid, strict=True))}
        is_known = variables_in(*deciding) <= self.parts.scalars.keys()
        return Touched(self._listed(access, numbers, tests, at), is_known and not access.gathers)

    def _listed(
        self,
        access: Access,
        numbers: Sequence[int | None],
        tests: Sequence[Expression],
        at: Indices,
    ) -> list[Box]:
        ends = [
            (self._limit(low, "max", 0, at), self._limit(high, "min", index.dim.extent, at))
            for index in access.indices
            for low, high in [index.bounds]
        ]
        runs = scalars.may_pass(tests, at, self.parts.scalars)
        for low, high in ends:
            runs = runs & (low < high)
        sides = (end for n in numbers for end in ((0, 1) if n is None else ends[n]))
        mask, *columns = np.broadcast_arrays(runs, *sides)
        rows = np.unique(np.stack([column[mask] for column in columns], axis=1), axis=0)
        return [Box(*row) for row in rows.tolist()]

    def _limit(self, end: Expression, symbol: str, edge: int, at: Indices) -> arrays.Index:
        """An end that is a "max" or "min" of terms. One that needs missing data is the `edge`."""
        if (known := scalars.value_of(end, at, self.parts.scalars)) is not None:
            return known
        if isinstance(end, Operation) and end.symbol == symbol:
            return OPERATORS[symbol](*(self._limit(each, symbol, edge, at) for each in end[1:]))
        return edge

    def _followed(
        self, access: Access, numbers: Sequence[int | None], fixed: Tiles
    ) -> list[Run] | None:
        block = {level: n for level, n in fixed.items() if level.parallel}
        key = id(access), tuple(numbers), frozenset(block.items())
        if key not in self._runs:
            self._runs[key] = None
            with contextlib.suppress(Error):  # a stray position, which Run reports
                self._runs[key] = self._follow(access, numbers, block)
        return self._runs[key]

    def _follow(
        self, access: Access, numbers: Sequence[int | None], block: Tiles
    ) -> list[Run] | None:
        """None if the positions need data that is missing, or are too many."""

        def is_wanted(other: Access) -> bool:
            return other is access

        whole = self.parts.program
        op, path = next(e for e in whole.ops if any(map(is_wanted, (*e[0].reads, e[0].writes))))
        needed = slicing.needed_for(whole, slicing.placing(whole, op, path))
        count = statements_in(slicing.only(whole, {id(op)}), block)
        if (
            count * math.prod(dim.length for dim in access.dims) > FOLLOWED_CELLS
            or count + statements_in(slicing.only(whole, needed), block) > FOLLOWED_STATEMENTS
            or (touches := probes.touches(whole, self.parts.data, block, is_wanted)) is None
        ):
            return None
        runs = []
        for touch in touches:
            flat = np.zeros(len(touch.positions[0]), np.int64)
            rows, columns = (flat if n is None else flat + touch.positions[n] for n in numbers)
            runs.append(Run(dict(touch.at), list(_merged(rows, columns))))
        return runs
