"""A Program as text: its loop nest, with one line for each statement."""

from collections.abc import Iterator, Sequence

from tilexplore.ir import expressions
from tilexplore.ir.expressions import Level
from tilexplore.ir.program import (
    Apply,
    Contract,
    Coords,
    Leaf,
    Load,
    Loop,
    Part,
    Program,
    Reduce,
    Statement,
    Store,
    Value,
    When,
    axes_of,
)


def type_of(value: Value) -> str:
    return f"{value.dtype}[{', '.join(f'{dim.axis}={dim.allotted}' for dim in value.dims)}]"


def _part(program: Program, part: Part) -> str:
    text = program.name_of(part.value)
    for axis, shift, *_ in part.windows:
        text += f".within({axis}, {expressions.show(shift)})"
    cuts = [dim.cut for dim, own in zip(part.box, part.value.dims, strict=True) if dim != own]
    return text + f"[{', '.join(expressions.show(cut or 0) for cut in cuts)}]" * bool(cuts)


def _loop(level: Level) -> str:
    tiles = "" if level.single else f" tile{'s' * (level.count != 1)} of {level.tile}"
    return f"{expressions.show(level)} in {level.count}{tiles}"


def _right_side(program: Program, leaf: Leaf) -> str:
    name = program.name_of
    if isinstance(leaf, Store):
        return name(leaf.source)
    if isinstance(leaf, Load):
        pick = leaf.pick and f".take({leaf.pick.axis}, {name(leaf.pick.positions)})"
        return (
            f"{'stage' if leaf.result.stage else 'load'} {_part(program, leaf.source)}{pick or ''}"
        )
    if isinstance(leaf, Apply):
        return leaf.formula.template.format(*map(name, leaf.operands))
    if isinstance(leaf, Contract):
        semiring = "" if leaf.monoid == "sum" else f" ({leaf.monoid},+)"
        a, b = map(name, leaf.operands)
        return f"dot({a}, {b}) over {' '.join(axes_of(leaf.over))}{semiring}"
    if isinstance(leaf, Reduce):
        return f"{leaf.monoid}({name(leaf.source)}) over {' '.join(axes_of(leaf.over))}"
    return (
        f"coords({leaf.result.axes[0]})"
        if isinstance(leaf, Coords)
        else expressions.show(leaf.expression)
    )


def operation(leaf: Leaf) -> str:
    """A word or two for what a statement does."""
    if isinstance(leaf, Store):
        return "add" if leaf.add else "store"
    if isinstance(leaf, Load):
        return "take" if leaf.pick else "stage" if leaf.result.stage else "load"
    if isinstance(leaf, Apply):
        template = leaf.formula.template
        return template.partition("(")[0] if "(" in template else template.format(*"xy")
    if isinstance(leaf, Contract | Reduce):
        return "dot" if isinstance(leaf, Contract) else leaf.monoid
    return "coords" if isinstance(leaf, Coords) else "position"


def statement(program: Program, leaf: Leaf) -> str:
    if isinstance(leaf, Store):
        sign = "+=" if leaf.add else "="
        return f"{_part(program, leaf.target)} {sign} {_right_side(program, leaf)}"
    return f"{program.name_of(leaf.result)} = {_right_side(program, leaf)}"


def _lines(program: Program, body: Sequence[Statement], indent: str) -> Iterator[tuple[str, str]]:
    for each in body:
        if isinstance(each, Loop):
            kind = "parallel" if each.grid or (each.levels and each.levels[0].parallel) else "walk"
            yield f"{indent}{kind} {', '.join(map(_loop, each.levels)) or 'once'}:", ""
        elif isinstance(each, When):
            yield f"{indent}when {expressions.show(each.test)}:", ""
        elif isinstance(each, Store):
            yield indent + statement(program, each), ""
        else:
            stage = each.result.stage
            deep = f", {stage.depth} deep" if stage and stage.depth > 1 else ""
            where = f" in shared, {stage.description}{deep}" if stage else ""
            yield indent + statement(program, each), type_of(each.result) + where
        if isinstance(each, Loop | When):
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
