"""What one generated function knows: its names, its sizes, and the ranges of its loops."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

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
    is_simple,
    statement,
)
from tilexplore.ir.expressions import Edge, Expression, Level, Operation, Variable
from tilexplore.ir.program import Program
from tilexplore.ir.values import Dim, Value

# An expression longer than this gets a variable of its own.
LONG = 64

Given = TypeVar("Given", Code, Term)


class Span(NamedTuple):
    """Positions along one axis. With no `whole`, it is one position, and no axis of the tile."""

    start: Term
    length: Term
    whole: Code | None

    @classmethod
    def of(cls, whole: Code) -> "Span":
        return cls(code("_.start", whole), code("len(_)", whole), whole)

    @property
    def stop(self) -> Term:
        if self.whole is not None and is_simple(self.whole):
            return code("_.stop", self.whole)
        return self.start + self.length


@dataclass
class Scope:
    """A function that is being written, with the variables that stand for parts of the Program.

    `tuned` has the keyword that is the tile size of a level, by the level's number.
    """

    program: Program
    tuned: Mapping[int, str]
    names: Names
    body: Body = field(default_factory=list)
    functions: Body = field(default_factory=list)
    variables: dict[Value, Code] = field(default_factory=dict)
    scalars: dict[Variable, Code] = field(default_factory=dict)
    sizes: dict[str, Code] = field(default_factory=dict)
    tile_sizes: dict[str, Code] = field(default_factory=dict)
    loops: dict[tuple[str, int], Code] = field(default_factory=dict)

    def emit(self, template: str, *parts: object) -> None:
        self.body.append(statement(template, *parts))

    def open(self, template: str, *parts: object) -> Statement:
        """What is emitted next goes inside this statement, until `body` is set back."""
        outer, self.body = self.body, []
        outer.append(made := statement(template, *parts, body=self.body))
        return made

    def inner(self, hidden: Sequence[Code] = ()) -> "Scope":
        """For a function of its own, which sees the `hidden` variables."""
        return Scope(self.program, {}, Names([*global_names(), "memory", *map(str, hidden)]))

    def define(self, name: Code, parameters: Sequence[Code], body: Body) -> None:
        self.functions += [Comment(""), definition(name, parameters, body)]

    def assign(self, value: Term, wish: str) -> Code:
        name = self.names.new(wish)
        self.emit("_ = _", name, value)
        return name

    def bind(self, value: Given, wish: str) -> Given:
        return value if is_simple(value) else self.assign(value, wish)

    def shorten(self, value: Code, wish: str) -> Code:
        return value if len(str(value)) <= LONG else self.assign(value, wish)

    def size(self, axis: str) -> Code:
        if axis not in self.sizes:
            self.sizes[axis] = self.names.new(axis.upper())
        return self.sizes[axis]

    def tile_size(self, level: Level) -> Term:
        name = self.tuned.get(level.number)
        return level.tile if name is None else self.tile_sizes[name]

    def loop(self, level: Level) -> Code:
        """Its variable: a range, or a position if the level takes one at a time."""
        key = level.axis, len(level.chain)
        if key not in self.loops:
            self.loops[key] = self.names.new(level.axis + "_inner" * bool(level.outer))
        return self.loops[key]

    def span(self, dim: Dim) -> Span:
        if dim.cut is None:
            size = self.size(dim.kernel_axis)
            return Span(0, size, call("range", size))
        variable = self.loop(dim.cut)
        return Span(variable, 1, None) if dim.cut.single else Span.of(variable)

    def shape(self, dims: Sequence[Dim]) -> tuple[Term, ...]:
        return tuple(self.span(dim).length for dim in dims)

    def expression(self, expression: Expression) -> Term:
        if isinstance(expression, Edge):
            span = self.span(Dim(expression.axis, 0, expression.level))
            return span.stop if expression.is_stop else span.start
        if isinstance(expression, Level):
            own, outer = (Dim(expression.axis, 0, each) for each in (expression, expression.outer))
            return (self.span(own).start - self.span(outer).start) // self.tile_size(expression)
        if not isinstance(expression, Operation):
            return self.scalars[expression] if isinstance(expression, Variable) else expression
        symbol, left, right = expression.symbol, *map(self.expression, expression[1:])
        if symbol.isalpha():
            return call(symbol, left, right)
        if symbol == "==" and right is False:
            return code("not _", left)
        return left + right if symbol == "+" else code(f"_ {symbol} _", left, right)


def aligned(tile: Code, axes: Sequence[str], wanted: Sequence[str]) -> Code:
    """Ready to broadcast against a tile with the wanted axes."""
    order = [axes.index(axis) for axis in wanted if axis in axes]
    if order != sorted(order):
        tile = code("_.T", tile) if len(order) == 2 else call(code("_.transpose", tile), *order)
    index = [slice(None) if axis in axes else None for axis in wanted]
    while index and index[0] is None:
        index.pop(0)
    return code("_[_]", tile, tuple(index)) if None in index else tile
