"""A Program as text: its loop nest, with one line for each statement."""

from collections.abc import Iterator, Sequence

from tilexplore.ir import expressions
from tilexplore.ir.expressions import Level
from tilexplore.ir.ops import Definition, Op
from tilexplore.ir.program import Loop, Program, Statement, When
from tilexplore.ir.values import Value


def type_of(value: Value) -> str:
    return f"{value.dtype}[{', '.join(f'{dim.axis}={dim.allotted}' for dim in value.dims)}]"


def _level(level: Level) -> str:
    tiles = "" if level.single else f" tile{'s' * (level.count != 1)} of {level.tile}"
    return f"{expressions.show(level)} in {level.count}{tiles}"


def _heading(statement: Loop | When) -> str:
    if isinstance(statement, When):
        return f"when {expressions.show(statement.test)}:"
    levels, order = statement.levels, "reversed" if statement.is_reversed else statement.order
    kind = "parallel" if statement.grid or (levels and levels[0].parallel) else "walk"
    return f"{kind} {', '.join(map(_level, levels)) or 'once'}{f', {order}' * bool(order)}:"


def _note(op: Op) -> str:
    if not isinstance(op, Definition):
        return ""
    stage = op.result.stage
    deep = f", {stage.depth} deep" if stage and stage.depth > 1 else ""
    return type_of(op.result) + (f" in shared, {stage.description}{deep}" if stage else "")


def _lines(program: Program, body: Sequence[Statement], indent: str) -> Iterator[tuple[str, str]]:
    for each in body:
        if isinstance(each, Op):
            yield indent + each.text(program.name_of), _note(each)
        else:
            yield indent + _heading(each), ""
            yield from _lines(program, each.body, indent + "  ")


def listing(program: Program) -> str:
    inputs, outputs = (
        ", ".join(f"{operand.name}: {type_of(value)}" for operand, value in side)
        for side in (program.inputs, program.outputs)
    )
    lines = list(_lines(program, program.body, "  "))
    width = min(max((len(code) for code, note in lines if note), default=0), 56)
    rows = [f"{code:<{width}}  {note}".rstrip() for code, note in lines]
    return "\n".join([f"{program.name}({inputs}) -> {outputs}", *rows])
