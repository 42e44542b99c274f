"""From a block's number to its tile, in the order that the kernel states."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from tilexplore.backends.export.syntax import Code, Term, call, code
from tilexplore.backends.triton.extents import Extents, Number, product
from tilexplore.backends.triton.scope import Scope
from tilexplore.ir.orders import Grouped, Listed, row_major
from tilexplore.ir.program import Loop


def blocks(grid: Sequence[Loop], extents: Extents) -> Number:
    """How many a launch has."""
    return product(extents.count(level, "triton.cdiv") for loop in grid for level in loop.levels)


def _grouped(order: Grouped, number: Code, counts: Sequence[Term], scope: Scope) -> list[Term]:
    """As `Grouped.indices`."""
    own, others = (
        counts[order.level],
        [*counts[order.outer : order.level], *counts[order.level + 1 :]],
    )
    across = math.prod(others)
    *outer, rest = row_major(number, [*counts[: order.outer], own * across])
    rest, each = scope.bind(rest, "pid"), scope.assign(order.size * across, "group_blocks")
    first = scope.assign(rest // each * order.size, "group_start")
    rows = scope.assign(call("tl.minimum", own - first, order.size), "group_size")
    found = [*outer, *row_major(rest % each // rows, others)]
    return [*found[: order.level], first + rest % each % rows, *found[order.level :]]


def indices(
    grid: Sequence[Loop], scope: Scope, table_of: Callable[[np.ndarray], Code]
) -> list[list[Term]]:
    """Each loop's indices in this block. `table_of` gives a pointer to some numbers."""
    counts = [
        [
            scope.bind(code("_", scope.extents.count(level, "tl.cdiv").code), f"tiles_{level.axis}")
            for level in loop.levels
        ]
        for loop in grid
    ]
    pid = scope.assign(code("tl.program_id(0)"), "pid")
    if not any(loop.order for loop in grid):
        flat = iter(row_major(pid, [count for own in counts for count in own]))
        return [[next(flat) for _ in own] for own in counts]
    found = []
    numbers = row_major(pid, [math.prod(own) for own in counts])
    for loop, own, number in zip(grid, counts, numbers, strict=True):
        if isinstance(loop.order, Listed):
            number = code("tl.load(_ + _)", table_of(np.array(loop.order.tiles, np.int32)), number)
        number = scope.bind(code("_", number), "pid")
        order = loop.order
        found.append(
            _grouped(order, number, own, scope)
            if isinstance(order, Grouped)
            else row_major(number, own)
        )
    return found
