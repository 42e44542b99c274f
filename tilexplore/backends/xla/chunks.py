"""How many tiles of a parallel loop XLA takes at once."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from tilexplore import limits
from tilexplore.analysis import counting, scalars
from tilexplore.ir import expressions, program
from tilexplore.ir.access import Access
from tilexplore.ir.expressions import Level
from tilexplore.ir.ops import Contract, Store
from tilexplore.ir.program import Loop, Program, Statement, When
from tilexplore.ir.values import Dim, Value

# A batch this size stays in cache, and is large enough to keep the threads of a matmul busy.
BUDGET_BYTES = 4 * 2**20
# XLA's CPU matmul uses one thread on fewer rows than about this, however many matrices there are.
THREADED_ROWS = 1024
# To get that many rows, up to this many times the tiles that pass a test may be computed.
WASTE = 1.5


def _bytes(dims: Sequence[Dim]) -> int:
    return 4 * math.prod(dim.length for dim in dims)


def _largest_divisor(count: int, most: int) -> int:
    candidates = np.arange(1, max(min(count, most), 1) + 1)
    return int(candidates[count % candidates == 0][-1])


def _chunk(count: int, most: int) -> int:
    """A divisor of the count if one is near the most, and else the evenest that leaves a rest."""
    divisor, most = _largest_divisor(count, most), max(min(count, most), 1)
    return divisor if 4 * divisor >= most else -(-count // -(-count // most))


def scattered(traced: Program) -> frozenset[Value]:
    """The buffers that some store reaches other than by the loops' own tiles."""
    targets = (op.target for op, _ in traced.ops if isinstance(op, Store))
    return frozenset(each.value for each in targets if not each.is_aligned or each.is_renamed)


def _tested_chunk(traced: Program, level: Level) -> int:
    """A batch runs a test's body for all its tiles if one passes. That pays only for a product."""
    guarded = [
        (op, program.tests_on(path))
        for op, path in traced.ops
        if any(level in expressions.levels_in(test) for test in program.tests_on(path))
    ]
    chunk = _largest_divisor(level.count, THREADED_ROWS // level.span)
    if level.outer or chunk * level.span <= THREADED_ROWS // 2 or level.single:
        return 1
    if any(expressions.variables_in(*tests) for _, tests in guarded):
        return 1
    products = {tests for op, tests in guarded if isinstance(op, Contract)}
    for tests in products:
        deepest = scalars.innermost(each for test in tests for each in expressions.levels_in(test))
        others = [each for each in deepest.values() if each.axis != level.axis]
        tiles = [level.count, *(each.tiles for each in others)]
        if deepest[level.axis] != level or math.prod(tiles) > limits.table_cells():
            return 1
        passed = np.broadcast_to(
            scalars.may_pass(tests, counting.grid_of([level, *others]), {}), tiles
        )
        batches = passed.reshape(level.count // chunk, chunk, *tiles[1:]).any(axis=1)
        if chunk * np.count_nonzero(batches) > WASTE * np.count_nonzero(passed):
            return 1
    return chunk if products else 1


def tested_levels(traced: Program) -> set[Level]:
    tests = (test for _, path in traced.ops for test in program.tests_on(path))
    return {level for test in tests for level in expressions.levels_in(test) if level.parallel}


def plan(traced: Program, *, speculates: bool) -> dict[Level, int]:
    """From the innermost loop out, as many tiles as keep within budget.

    A loop whose index feeds a test goes one by one, unless it `speculates`. So does one that
    scatters into a buffer from outside it, which then changes in place.
    """
    tested = {
        level: _tested_chunk(traced, level) if speculates else 1 for level in tested_levels(traced)
    }
    chunks: dict[Level, int] = {}
    in_place = scattered(traced)

    def largest(statement: Statement) -> int:
        if not isinstance(statement, Loop | When):
            size = _bytes(statement.writes.dims)
            if isinstance(statement, Contract) and statement.monoid != "sum":
                return size * _bytes(statement.over) // 4
            return size
        size = max(map(largest, statement.body), default=0)
        for level in statement.levels[::-1] if isinstance(statement, Loop) else ():
            if level.parallel:
                targets = [store.target for store in program.stores_in(statement.body)]
                size = max([size, *(_piece(each, level) for each in targets)])
                most = BUDGET_BYTES // max(size, 4)
                if any(each.value in in_place for each in targets):
                    chunks[level] = 1
                elif level in tested:
                    chunks[level] = tested[level] if tested[level] <= most else 1
                else:
                    chunks[level] = _chunk(level.count, most)
                size *= chunks[level]
        return size

    for statement in traced.body:
        largest(statement)
    return chunks


def _piece(target: Access, level: Level) -> int:
    """What one iteration of a loop holds of a buffer that is written inside it."""

    def held(dim: Dim) -> Dim:
        outside = [
            each for each in (dim.cut.chain if dim.cut else ()) if each.number <= level.number
        ]
        return dataclasses.replace(dim, cut=outside[-1] if outside else None)

    return _bytes(list(map(held, target.box)))
