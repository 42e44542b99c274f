"""The part of a Program that some of its values depend on."""

from collections.abc import Iterable
from dataclasses import replace

from tilexplore.ir import program as ir
from tilexplore.ir.expressions import Expression, variables_in
from tilexplore.ir.ops import Op
from tilexplore.ir.program import Path, Program
from tilexplore.ir.values import Value


def placing(program: Program, op: Op, path: Path = ()) -> set[Value]:
    """The values that say where an op reads and writes, and whether it runs."""
    gathered = (g.positions for access in (*op.reads, op.writes) for g in access.gathers)
    return {*gathered, *_scalars(program, (*op.expressions, *ir.tests_on(path)))}


def _scalars(program: Program, expressions: Iterable[Expression]) -> set[Value]:
    return {program.variables[each].result for each in variables_in(*expressions)}


def needed_for(program: Program, values: Iterable[Value], *, with_tests: bool = True) -> set[int]:
    """The ids of the ops that compute these values, and all that those need."""
    wanted, needed = set(values), set[int]()
    while fresh := [
        (op, path) for op, path in program.ops if id(op) not in needed and op.writes.value in wanted
    ]:
        for op, path in fresh:
            needed.add(id(op))
            wanted |= {each.value for each in op.reads} | placing(
                program, op, path if with_tests else ()
            )
    return needed


def only(program: Program, ops: set[int]) -> Program:
    return replace(program, body=ir.filtered(program.body, lambda op: id(op) in ops))
