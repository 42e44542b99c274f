"""Exact sums over all the runs of a statement, without running it.

Such a sum is a product of sums along one axis each. Only the axes that a test or a window depends
on are listed tile by tile, together, as one grid.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tilexplore import limits
from tilexplore.errors import TooLarge
from tilexplore.ir import expressions, program
from tilexplore.ir.expressions import Expression, Level, evaluate
from tilexplore.ir.program import Dim, Load, Path, When
from tilexplore.maps import arrays
from tilexplore.maps.arrays import Index


def innermost(levels: Iterable[Level]) -> dict[str, Level]:
    return {level.axis: level for level in sorted(levels, key=lambda level: level.number)}


def tests_on(path: Path) -> tuple[Expression, ...]:
    return tuple(each.test for each in path if isinstance(each, When))


def grid_of(deepest: Sequence[Level]) -> dict[Level, Index]:
    """The index of every level, in each tile that has cells: one grid axis for each level given."""
    if (cells := math.prod(level.tiles for level in deepest)) > limits.table_cells():
        raise TooLarge(
            f"Which tiles pass a tx.when is worked out for each of them, and axes "
            f"{' and '.join(level.axis for level in deepest)} make {cells:,}. The limit is "
            f"{limits.table_cells():,}: use larger tiles."
        )
    numbers = arrays.open_grid([level.tiles for level in deepest])
    return {
        level: level.index_at(number * inner.span)
        for inner, number in zip(deepest, numbers, strict=True)
        for level in inner.chain
    }


def passing(tests: Sequence[Expression], at: Mapping[Level, Index]) -> Any:
    passed: Any = np.True_
    for test in tests:
        passed = passed & evaluate(test, at)
    return passed


def _along(level: Level, dim: Dim | None) -> int:
    """The sum of a dim's real length over the tiles of a level that lies inside it."""
    if dim is None:
        return level.tiles
    whole, rest = divmod(level.extent, max(dim.length, 1))
    return sum(
        count * length * -(-length // level.span)
        for count, length in [(whole, dim.length), (1, rest)]
    )


class Counter:
    """Remembers the grid of each set of tests, which many statements share."""

    def __init__(self) -> None:
        self._passing: dict[Any, Any] = {}

    def bits(self, path: Path, load: Load) -> Any:
        """All that a load takes from memory."""
        part, total = load.source, 0
        for read in filter(lambda each: each.bits, load.reads()):
            spans = read.spans(part)
            uneven = {
                axis: ends
                for axis, ends in spans.items()
                if part.window(axis) or axis in read.sides
            }
            total += read.bits * self.cells(path, read.dims, uneven)
        return total

    def cells(
        self, path: Path, dims: Sequence[Dim], uneven: Mapping[str, Any] | None = None
    ) -> int:
        """The real cells of `dims`, over all runs; on `uneven` axes, those between two ends."""
        deepest, tests = innermost(program.levels_on(path)), tests_on(path)
        if not all(level.extent for level in deepest.values()):
            return 0
        uneven = uneven or {}
        bounds = {dim.axis: (dim.start, dim.stop) for dim in dims} | dict(uneven)
        involved = [*tests, *(end for ends in uneven.values() for end in ends)]
        listed = {level.axis for each in involved for level in expressions.levels_in(each)}
        plain = {dim.axis: dim for dim in dims if dim.axis not in listed | uneven.keys()}
        total = math.prod(
            _along(level, plain.get(axis)) for axis, level in deepest.items() if axis not in listed
        )
        total *= math.prod(dim.extent for axis, dim in plain.items() if axis not in deepest)
        if not involved:
            return total
        levels = tuple(deepest[axis] for axis in sorted(listed))
        at = grid_of(levels)
        if (tests, levels) not in self._passing:
            self._passing[tests, levels] = np.broadcast_to(
                passing(tests, at), [each.tiles for each in levels]
            )
        lengths = [
            np.maximum(evaluate(high, at) - evaluate(low, at), 0)
            for axis, (low, high) in bounds.items()
            if axis not in plain
        ]
        return total * _sum_of_products(self._passing[tests, levels], lengths)


def _sum_of_products(mask: Any, factors: Sequence[Any]) -> int:
    """Each factor broadcasts to the mask. No product of the grid's size is made."""
    if mask.size * math.prod(int(np.max(each)) for each in factors) > limits.MAGNITUDE:
        return int(
            np.sum(
                math.prod((np.asarray(each, object) for each in factors), start=mask.astype(object))
            )
        )
    axes = list(range(mask.ndim))
    terms = [(np.broadcast_to(each, mask.shape), axes) for each in (mask, *factors)]
    return int(np.einsum(*(item for term in terms for item in term), [], dtype=np.int64))
