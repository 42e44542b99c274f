"""Levels of tiling, and whole-number expressions of loop indices and of scalars from data."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

from tilexplore.maps import arrays
from tilexplore.maps.arrays import Index


@dataclass(frozen=True)
class Level:
    """One loop's cut of an axis into tiles, or of each tile of the `outer` level on that axis.

    A `single` level takes one position at a time, and its tiles lose the axis.
    """

    number: int
    axis: str
    extent: int
    tile: int
    parallel: bool
    single: bool
    outer: "Level | None"

    def __hash__(self) -> int:
        return self.number

    @property
    def room(self) -> int:
        """The length of what is cut."""
        return self.outer.span if self.outer else self.extent

    @cached_property
    def span(self) -> int:
        """A tile may exceed what it cuts; this is the length that matters."""
        return max(min(self.tile, self.room), 1)

    @cached_property
    def count(self) -> int:
        return -(-self.room // self.span) if self.extent else 0

    @cached_property
    def chain(self) -> tuple["Level", ...]:
        """The levels on this axis, from the outermost to this one."""
        return (*(self.outer.chain if self.outer else ()), self)

    @cached_property
    def start(self) -> "Expression":
        """The absolute position at which its current tile begins."""
        step = self if self.span == 1 else combine("*", self, self.span)
        return combine("+", start_of(self.outer), step)

    @cached_property
    def reach(self) -> int:
        """Where the last tile would end, were it whole."""
        return sum((level.count - 1) * level.span for level in self.chain) + self.span

    @property
    def tiles(self) -> int:
        """How many tiles of the whole axis have cells. The others never run."""
        return -(-self.extent // self.span)

    def index_at(self, position: Index) -> Index:
        """The loop index of the tile that holds this position."""
        return (position % self.outer.span if self.outer else position) // self.span


@dataclass(frozen=True)
class Variable:
    """A whole number or a test that is read from data. It can change with these `levels` alone."""

    number: int
    is_test: bool
    levels: frozenset[Level] = field(compare=False)


class Operation(NamedTuple):
    """Two expressions, joined by one of `OPERATORS`."""

    symbol: str
    left: "Expression"
    right: "Expression"


class Edge(Operation):
    """Where a tile starts or stops: `expression + 0`, in a form that is never folded away."""

    axis: str
    level: Level | None
    is_stop: bool


# A Level stands for its loop index.
Expression: TypeAlias = int | Level | Variable | Operation
# The present value of each Level and Variable.
Indices: TypeAlias = Mapping[Any, Index]

# A Variable saturates here, far past any axis that it indexes, so that sums of a few never wrap.
LARGEST_VARIABLE = 2**28

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
OPERATORS: dict[str, Callable[[Index, Index], Index]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "min": lambda a, b: arrays.where(a < b, a, b),
    "max": lambda a, b: arrays.where(a > b, a, b),
}


def combine(symbol: str, left: Expression, right: Expression) -> Expression:
    if isinstance(left, int) and isinstance(right, int):
        folded: int = OPERATORS[symbol](left, right)
        return folded
    if symbol == "+" and 0 in (left, right):
        return left or right
    return Operation(symbol, left, right)


def evaluate(expression: Expression, at: Indices) -> Index:
    if isinstance(expression, Operation):
        symbol, left, right = expression
        return OPERATORS[symbol](evaluate(left, at), evaluate(right, at))
    return at[expression] if isinstance(expression, Level | Variable) else expression


def leaves(*expressions: Expression) -> set[Level | Variable]:
    """The levels and variables that they are written in."""
    found, pending = set[Level | Variable](), list(expressions)
    while pending:
        if isinstance(each := pending.pop(), Operation):
            pending += each[1:]
        elif not isinstance(each, int):
            found.add(each)
    return found


def variables_in(*expressions: Expression) -> set[Variable]:
    return {leaf for leaf in leaves(*expressions) if isinstance(leaf, Variable)}


def levels_in(*expressions: Expression) -> set[Level]:
    """The loops that they can change with, directly or through data."""
    each_leaf = (e.chain if isinstance(e, Level) else e.levels for e in leaves(*expressions))
    return set[Level]().union(*each_leaf)


def magnitude(expression: Expression) -> int:
    """No number that evaluating it computes is larger."""
    if isinstance(expression, Variable):
        return 1 if expression.is_test else LARGEST_VARIABLE
    if not isinstance(expression, Operation):
        return max(expression.count - 1, 0) if isinstance(expression, Level) else abs(expression)
    left, right = magnitude(expression.left), magnitude(expression.right)
    if expression.symbol in ("+", "-", "&", "|", "^"):
        return left + right
    if expression.symbol != "*":
        return max(left, right)
    return max(left, right, _largest(expression.left, left) * _largest(expression.right, right))


def _largest(expression: Expression, magnitude: int) -> int:
    """Of its result alone, which for min(max(x, 0), cap) is the cap."""
    match expression:
        case Operation("min", Operation("max", _, 0), int(cap)):
            return abs(cap)
    return magnitude


def start_of(level: Level | None) -> Expression:
    return level.start if level else 0


def stop_of(level: Level | None, extent: int) -> Expression:
    if level is None:
        return extent
    whole = combine("+", start_of(level), level.span)
    return combine("min", whole, extent) if level.reach > extent else whole


def show(expression: Expression, *, inner: bool = False) -> str:
    """An index is called by its axis, with a prime for each level above it."""
    if isinstance(expression, Level):
        return expression.axis + "'" * (len(expression.chain) - 1)
    if not isinstance(expression, Operation):
        return f"%{expression.number}" if isinstance(expression, Variable) else str(expression)
    symbol, left, right = expression
    if symbol.isalpha():
        return f"{symbol}({show(left)}, {show(right)})"
    nested = symbol not in COMPARISONS or any(map(is_test, (left, right)))
    if symbol == "*" and isinstance(left, Level):
        return f"{show(left)}*{show(right, inner=True)}"
    text = f"{show(left, inner=nested)} {symbol} {show(right, inner=nested)}"
    return f"({text})" if inner else text


def is_test(expression: Expression) -> bool:
    """Whether its value is true or false, and not a number."""
    if not isinstance(expression, Operation):
        return expression.is_test if isinstance(expression, Variable) else type(expression) is bool
    symbol, left, right = expression
    return symbol in COMPARISONS or (symbol in ("&", "|", "^") and is_test(left) and is_test(right))
