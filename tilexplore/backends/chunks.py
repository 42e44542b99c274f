"""How many tiles of a parallel loop XLA takes at once."""

import math
from collections.abc import Sequence

import numpy as np

from tilexplore.language import indices, program
from tilexplore.language.indices import Level
from tilexplore.language.program import Contract, Dim, Loop, Program, Statement, When

# A batch this size stays in cache, and is large enough to keep the threads of a matmul busy.
BUDGET_BYTES = 4 * 2**20


def _bytes(dims: Sequence[Dim]) -> int:
    return 4 * math.prod(dim.length for dim in dims)


def _largest_divisor(count: int, most: int) -> int:
    candidates = np.arange(1, max(min(count, most), 1) + 1)
    return int(candidates[count % candidates == 0][-1])


def plan(traced: Program) -> dict[Level, int]:
    """From the innermost loop out, the largest divisor of its count that keeps within budget.

    A loop whose index feeds a test goes one by one: a batched test would run both branches.
    """
    tests = [each.test for _, path in traced.leaves for each in path if isinstance(each, When)]
    tested = {level for test in tests for level in indices.levels_in(test)}
    chunks: dict[Level, int] = {}

    def largest(statement: Statement) -> int:
        if not isinstance(statement, Loop | When):
            size = _bytes(program.changed(statement).dims)
            is_spread = isinstance(statement, Contract) and statement.monoid != "sum"
            return size * _bytes(statement.over) // 4 if is_spread else size  # type: ignore[union-attr]
        size = max(map(largest, statement.body), default=0)
        for level in statement.levels[::-1] if isinstance(statement, Loop) else ():
            if level.parallel:
                size = max(
                    [
                        size,
                        *(
                            _piece(store.target, level)
                            for store in program.stores_in(statement.body)
                        ),
                    ]
                )
                most = 1 if level in tested else BUDGET_BYTES // max(size, 4)
                chunks[level] = _largest_divisor(level.count, most)
                size *= chunks[level]
        return size

    for statement in traced.body:
        largest(statement)
    return chunks


def _piece(target: program.Part, level: Level) -> int:
    """What one iteration of a loop holds of a buffer that is written inside it."""

    def held(dim: Dim) -> Dim:
        outside = [
            each for each in (dim.cut.chain if dim.cut else ()) if each.number <= level.number
        ]
        return dim._replace(cut=outside[-1] if outside else None)

    return _bytes(list(map(held, target.box)))
