"""A Program as launches that follow each other, each with one grid of blocks."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from tilexplore.ir import program as ir
from tilexplore.ir.expressions import variables_in
from tilexplore.ir.program import Body, Loop, Statement, When
from tilexplore.ir.values import GLOBAL


class Pass(NamedTuple):
    """What each block of the `grid` runs. A loop of blocks that is left in `body` runs in turn."""

    grid: tuple[Loop, ...]
    body: Body


def _has_blocks(statement: Statement) -> bool:
    if isinstance(statement, When):
        return any(map(_has_blocks, statement.body))
    return isinstance(statement, Loop) and statement.grid


def _touches_outputs(statement: Statement) -> bool:
    accesses = (each for op, _ in ir.ops_in([statement]) for each in (*op.reads, op.writes))
    return any(each.value.tier == GLOBAL and each.value.mutable for each in accesses)


def _numbers_used(body: Sequence[Statement]) -> set[int]:
    found: set[int] = set()
    for op, path in ir.ops_in(body):
        found |= {each.value.number for each in (*op.reads, op.writes)}
        found |= {each.number for each in variables_in(*op.expressions, *ir.tests_on(path))}
    return found


def _leaks(launched: Sequence[Statement], later: Sequence[Statement]) -> bool:
    """Whether what a launch leaves on chip is needed after it."""
    written = (op.writes.value for op, _ in ir.ops_in(launched))
    return bool({each.number for each in written if each.tier != GLOBAL} & _numbers_used(later))


def _inside(statement: Loop | When, before: Body) -> list[Pass]:
    inner = split(statement.body)
    if isinstance(statement, Loop):
        return [Pass((statement, *grid), (*before, *body)) for grid, body in inner]
    return [Pass(grid, (*before, replace(statement, body=body))) for grid, body in inner]


def split(body: Body) -> list[Pass]:
    """Statements that touch no output are repeated in each block that comes after them.

    A body whose loops of blocks share a buffer on chip stays whole, as one block.
    """
    if not any(map(_has_blocks, body)):
        return [Pass((), body)]
    found: list[Pass] = []
    repeated: Body = ()
    done = 0
    for has_blocks, group in groupby(body, _has_blocks):
        run = tuple(group)
        for part in [(each,) for each in run] if has_blocks else [run]:
            done += len(part)
            if not has_blocks and not any(map(_touches_outputs, part)):
                repeated += part
                continue
            is_shared = has_blocks and any(
                store.target.value.tier != GLOBAL for store in ir.stores_in(part)
            )
            if is_shared or _leaks(part, body[done:]):
                return [Pass((), body)]
            if has_blocks and isinstance(first := part[0], Loop | When):
                found += _inside(first, repeated)
            else:
                found.append(Pass((), (*repeated, *part)))
    return found
