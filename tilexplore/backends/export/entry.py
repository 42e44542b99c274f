"""One kernel as a method: its checks, its buffers, its loops and its results."""

import ast
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tilexplore.backends.export import elements, operands
from tilexplore.backends.export.accesses import Accesses
from tilexplore.backends.export.nest import Nest
from tilexplore.backends.export.operands import Parameter
from tilexplore.backends.export.scope import Scope
from tilexplore.backends.export.support import global_names
from tilexplore.backends.export.syntax import (
    Body,
    Code,
    Comment,
    Names,
    Statement,
    Term,
    call,
    code,
    definition,
    docstring,
    statement,
    statements_in,
)
from tilexplore.ir.operands import Operand
from tilexplore.ir.ops import Definition
from tilexplore.ir.program import Program
from tilexplore.views.view import View


@dataclass(frozen=True)
class General:
    """A program that holds for all sizes but the `fixed`, and for any tile sizes that are `tuned`.

    `tuned` has a keyword by the number of a level. `tile_sizes` has all such keywords, fixed or
    not. `views` has the operands that are no plain arrays, and `shape` is that of a sole result.
    """

    program: Program
    fixed: frozenset[str]
    tuned: Mapping[int, str]
    tile_sizes: Mapping[str, int]
    views: Mapping[str, View]
    doc: str = ""
    shape: tuple[int, ...] | None = None


class Method(NamedTuple):
    """An entry point's code, and the Futhark types of its arguments and results."""

    definition: Statement
    inputs: list[str]
    outputs: list[str]


def _target(each: Statement) -> ast.expr | None:
    node = each.node
    return node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", None)


def _names_read(body: Body) -> set[str]:
    found = set()
    for each in statements_in(body):
        sets = isinstance(each.node, ast.Assign | ast.For) and isinstance(_target(each), ast.Name)
        names = [node.id for node in ast.walk(each.node) if isinstance(node, ast.Name)]
        found.update(names[sets:])
    return found


def _mark_unused(body: Body) -> None:
    """A tile that nothing reads is still made, as its traffic counts."""
    read = _names_read(body)
    for each in statements_in(body):
        if isinstance(name := _target(each), ast.Name) and name.id not in read:
            unused = ast.Name(f"_{name.id}", ast.Store())
            vars(each.node).update(
                {"targets": [unused]} if isinstance(each.node, ast.Assign) else {"target": unused}
            )


def _unsolved(general: General, parameters: Sequence[Parameter]) -> set[str]:
    """The sizes that no argument gives, as when it is a view or only an output has them."""
    known = set(general.fixed)
    for operand, _ in general.program.inputs:
        known |= set(operand.axes) - operand.repeated if operand.name in general.views else set()
    fixed = set(known)
    groups = [set(dim.split()) for each in parameters for dim in each.dims if isinstance(dim, str)]
    while found := [group for group in groups if len(group - known) == 1]:
        known |= found[0]
    return fixed | general.program.sizes.keys() - known


def _spelt(name: Code | str, element: str, dims: Sequence[int | str], note: str) -> str:
    sizes = "".join(f"[{str(dim).replace(' ', '*')}]" for dim in dims)
    return f"{name}: {sizes}{element}" + f" ({note})" * bool(note)


class Entry:
    """The writer of one entry point."""

    def __init__(self, general: General, name: Code) -> None:
        self.general, self.name, self.program = general, name, general.program
        names = Names([*global_names(), "self", "memory", "sizes"])
        self.scope = scope = Scope(self.program, general.tuned, names)
        self.accesses = Accesses(scope)
        self.parameters = {
            value: operands.parameters_of(scope, operand, general.views.get(operand.name))
            for operand, value in self.program.inputs
        }
        scope.variables |= {value: own[0].name for value, own in self.parameters.items()}
        self.fresh = [pair for pair in self.program.outputs if not pair[0].is_updated]
        scope.variables |= {value: names.new(each.name) for each, value in self.fresh}
        tuned = [each for each in general.tile_sizes if each in general.tuned.values()]
        scope.tile_sizes = {each: names.new(each) for each in tuned}
        self.listed = [each for own in self.parameters.values() for each in own]

    def _dims(self, operand: Operand) -> tuple[int | str, ...]:
        return self.general.shape or tuple(" ".join(group) for group in operand.groups)

    def _shape(self, operand: Operand) -> Sequence[Term | tuple[()]]:
        """As the arguments of reshape."""
        return [
            dim if isinstance(dim, int) else math.prod(map(self.scope.size, dim.split()))
            for dim in self._dims(operand)
        ] or [()]

    def _doc(self, fixed: Mapping[str, int]) -> Statement:
        results = [
            _spelt(
                f"-> {each.name}",
                stored := elements.kind_of(each.dtype).stored,
                self._dims(each),
                f"each element holds one {each.dtype}" * (stored != each.dtype),
            )
            for each, _ in self.program.results
        ]
        inputs = [_spelt(each.name, each.element, each.dims, each.note) for each in self.listed]
        heading = self.general.doc or f"The kernel {self.program.name}."
        held = ", ".join(f"{axis} = {size}" for axis, size in fixed.items())
        ending = ["", f"Fixed at export: {held}."] if fixed else []
        return docstring("\n".join([heading, "", *inputs, *results, *ending]))

    def _tile_sizes(self) -> None:
        scope = self.scope
        if scope.tile_sizes:
            usual = (f"{name}={self.general.tile_sizes[name]}" for name in scope.tile_sizes)
            scope.body.append(Comment(f"Unless tuned, {', '.join(usual)}."))
        for name, variable in scope.tile_sizes.items():
            scope.emit("_ = self.tuning[_]", variable, f"{self.name}.{name}")
        for level in self.program.levels:
            sizes = [scope.tile_size(each) for each in level.chain[-2:]]
            if level.outer and not level.single and any(isinstance(n, Code) for n in sizes):
                scope.emit("require_multiple(_, _, _)", *sizes, level.axis)

    def _blocks(self) -> None:
        scope = self.scope
        for operand, value in self.program.inputs:
            for each in self.parameters[value]:
                data = (
                    each.name if each.dims else call(elements.numpy_type(each.element), each.name)
                )
                # The caller's array stays as it was.
                data = code("_.copy()", data) if operand.is_updated else data
                scope.emit("_ = _", each.name, call("Block", "global", data, bits=each.bits))
        for operand, value in self.fresh:
            dtype = elements.numpy_type(elements.kind_of(value.dtype).stored)
            count, bits = math.prod(map(scope.size, operand.axes)), elements.odd_bits(value.dtype)
            block = call("memory.allocate", "global", dtype, count, bits=bits)
            scope.emit("_ = _", scope.variables[value], block)

    def _functions(self) -> None:
        scope = self.scope
        for operand, value in self.program.inputs:
            if (view := self.general.views.get(operand.name)) is not None:
                read = operands.reader(scope, operand, view, self.parameters[value])
                self.accesses.readers[value] = read
        for op, _ in self.program.ops:
            if isinstance(op, Definition) and (stage := op.result.stage) and stage.is_given:
                wish = f"{self.program.names.get(op.result.number, 'stage')}_layout"
                layout = operands.layout_function(scope, wish, op.result.axes, stage.layout)
                self.accesses.layouts[op.result] = layout

    def _work(self) -> None:
        scope, results = self.scope, self.program.results
        self._tile_sizes()
        self._blocks()
        arrays = [
            call(code("_.data.reshape", scope.variables[value]), *self._shape(each))
            for each, value in results
        ]
        arrays = [
            x if self._dims(each) else code("_[()]", x)
            for x, (each, _) in zip(arrays, results, strict=True)
        ]
        returned = statement("return _", arrays[0] if len(arrays) == 1 else tuple(arrays))
        cells = sum(code("_.data.size", scope.variables[value]) for _, value in results)
        # An empty array may be 2**60 long on another axis.
        scope.body.append(statement("if not _:", cells, body=[returned]))
        self._functions()
        for value in self.program.values:
            self.accesses.describe(value)
        preamble, scope.body = scope.body, []
        Nest(self.accesses).write(self.program.body)
        scope.body = [*preamble, *scope.functions, Comment(""), *scope.body, returned]

    def method(self) -> Method:
        self._work()
        scope, unsolved = self.scope, _unsolved(self.general, self.listed)
        fixed = {axis: size for axis, size in self.program.sizes.items() if axis in unsolved}
        given = (
            call("Argument", str(p.name), p.name, p.element, p.dims, within=p.within)
            for p in self.listed
        )
        read = _names_read(scope.body)
        used = [axis for axis in self.program.sizes if str(scope.sizes.get(axis)) in read]
        names = tuple(scope.sizes[axis] for axis in used)
        sizes = tuple(code("sizes[_]", axis) for axis in used)
        rows = [(names[n : n + 4], sizes[n : n + 4]) for n in range(0, len(used), 4)]
        body: Body = [
            self._doc(fixed),
            statement("sizes = _", call("bind_sizes", *given, fixed=fixed)),
            *(statement("_ = _", *(x if x[1:] else x[0] for x in row)) for row in rows),
            statement("memory = self.memory"),
            *scope.body,
        ]
        _mark_unused(body)
        made = definition(self.name, [code("self"), *(each.name for each in self.listed)], body)
        vars(made.node).update(decorator_list=[code("np.errstate(all='ignore')").node])
        return Method(
            made,
            ["[]" * len(each.dims) + each.element for each in self.listed],
            [
                "[]" * len(self._dims(each)) + elements.kind_of(each.dtype).stored
                for each, _ in self.program.results
            ],
        )
