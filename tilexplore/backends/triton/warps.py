"""The parallel loops inside a block that Triton does for itself.

Triton shares out every tile among the warps. So a loop whose iterations each do to their own part
what could be done to the whole tile needs no code: its tiles are the tile that it cuts.
"""

from collections.abc import Iterator

from tilexplore.ir import program as ir
from tilexplore.ir.expressions import Expression, Level, levels_in
from tilexplore.ir.ops import Contract, Evaluate, Op, Reduce, Scan
from tilexplore.ir.program import Loop, Program
from tilexplore.ir.values import Dim


def _crossed(op: Op) -> Iterator[Dim]:
    """The dims along which one cell of its result depends on other cells."""
    yield from op.over if isinstance(op, Contract | Reduce) else ()
    yield from (op.along,) if isinstance(op, Scan) else ()
    for access in (*op.reads, op.writes):
        for dim, _, gather in access.indices:
            yield from (dim,) if gather or dim.axis != dim.kernel_axis else ()


def _expressions(op: Op) -> Iterator[Expression]:
    yield from op.expressions if isinstance(op, Evaluate) else ()
    for access in (*op.reads, op.writes):
        yield from (each for index in access.indices for each in (index.window or ())[:3])


def _is_cell_by_cell(loop: Loop, level: Level) -> bool:
    if level.single or not all(each.target.is_cut_by(level) for each in ir.stores_in(loop.body)):
        return False
    for op, path in ir.ops_in(loop.body):
        if (
            any(dim.cut == level for dim in _crossed(op))
            or any(inner.outer == level for inner in ir.levels_on(path))
            or level in levels_in(*_expressions(op), *ir.tests_on(path))
        ):
            return False
    return True


def merged_levels(program: Program) -> frozenset[Level]:
    return frozenset(
        level
        for loop in ir.loops_in(program.body)
        for level in loop.levels
        if level.parallel and not loop.grid and _is_cell_by_cell(loop, level)
    )
