"""Exact sums over all the runs of a statement, without running it.

Such a sum is a product of sums along one axis each. Only the axes that a test or a window depends
on are listed tile by tile, together, as one grid.
"""

import math
from collections import Counter as Tally
from collections.abc import Collection, Sequence

import numpy as np

from tilexplore import limits
from tilexplore.analysis.scalars import Scalars, innermost, length_of, may_pass
from tilexplore.errors import TooLarge
from tilexplore.ir import program
from tilexplore.ir.access import Span
from tilexplore.ir.expressions import Expression, Level, levels_in
from tilexplore.ir.program import Path
from tilexplore.ir.values import Dim
from tilexplore.maps import arrays
from tilexplore.maps.arrays import Index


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
    """Sums over the runs of statements. With data that `scalars` lacks, a sum is an upper bound."""

    def __init__(self, scalars: Scalars | None = None) -> None:
        self.scalars = scalars or {}
        # The grid of each set of tests, which many statements share.
        self._passing: dict[tuple[tuple[Expression, ...], tuple[Level, ...]], np.ndarray] = {}

    def total(self, path: Path, spans: Sequence[Span] = ()) -> int:
        """The product of the spans, summed over all the runs of a statement at this path."""
        deepest, tests = innermost(program.levels_on(path)), program.tests_on(path)
        if not all(level.extent for level in deepest.values()):
            return 0
        involved = [*tests, *(span.length for span in spans if span.length is not None)]
        # After a rename, one level may cut two dims, whose lengths then go together.
        cuts = Tally(span.dim.kernel_axis for span in spans if span.dim.cut)
        listed = {level.axis for level in levels_in(*involved)}
        listed |= {axis for axis, count in cuts.items() if count > 1}
        uneven = [
            span
            for span in spans
            if span.length is not None or (span.dim.cut and span.dim.kernel_axis in listed)
        ]
        plain = [span.dim for span in spans if not any(span is each for each in uneven)]
        cut = {dim.kernel_axis: dim for dim in plain if dim.cut}
        total = math.prod(dim.extent for dim in plain if not dim.cut) * math.prod(
            _along(level, cut.get(axis)) for axis, level in deepest.items() if axis not in listed
        )
        if not involved and not uneven:
            return total
        levels = tuple(deepest[axis] for axis in sorted(listed))
        at = grid_of(levels)
        lengths = [length_of(span, at, self.scalars) for span in uneven]
        return total * _sum_of_products(self._passes(tests, levels), lengths)

    def _passes(self, tests: tuple[Expression, ...], levels: tuple[Level, ...]) -> np.ndarray:
        if (tests, levels) not in self._passing:
            passing = may_pass(tests, grid_of(levels), self.scalars)
            self._passing[tests, levels] = np.broadcast_to(passing, [e.tiles for e in levels])
        return self._passing[tests, levels]

    def skew(self, path: Path, grid: Collection[Level]) -> float:
        """The runs of a statement in the block that has the most, over those in the mean block."""
        deepest, tests = innermost(program.levels_on(path)), program.tests_on(path)
        levels = tuple(deepest[axis] for axis in sorted({e.axis for e in levels_in(*tests)}))
        if not levels or not all(level.extent for level in deepest.values()):
            return 1.0
        runs = self._passes(tests, levels)
        for axis, level in enumerate(levels):
            span = min((e.span for e in level.chain if e in grid), default=level.extent)
            if span == level.extent:
                runs = runs.sum(axis, keepdims=True)
            elif span > level.span:
                starts = np.arange(0, level.extent, span) // level.span
                runs = np.add.reduceat(runs, starts, axis, np.int64)
        return float(runs.max() / runs.mean()) if runs.any() else 1.0


def _sum_of_products(mask: np.ndarray, factors: Sequence[Index]) -> int:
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
