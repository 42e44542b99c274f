"""Expressions as Triton code. A loop's variable is its tile's first position, and not its index."""

from dataclasses import dataclass, field, replace

from tilexplore.backends.export.syntax import Term, call, code
from tilexplore.backends.triton.extents import Number
from tilexplore.backends.triton.scope import Scope
from tilexplore.ir.bounds import NEVER
from tilexplore.ir.expressions import Edge, Expression, Level, Operation, Variable, combine
from tilexplore.ir.program import Body, When


@dataclass(frozen=True)
class Size(Variable):
    """A size or a tile size, which is a parameter of the kernel."""

    name: str
    code: Term = field(compare=False)


def _size(number: Number) -> Expression:
    spelt = number.code
    return spelt if isinstance(spelt, int) else Size(-1, False, frozenset(), str(spelt), spelt)


def in_positions(expression: Expression, scope: Scope) -> Expression:
    """The same number, with each Level now standing for the position at which its tile starts."""
    extents = scope.extents
    if isinstance(expression, Edge):
        level, size = extents.cut(expression.level), _size(extents.sizes[expression.axis])
        if level is None or not expression.is_stop:
            return level or (size if expression.is_stop else 0)
        whole = combine("+", level, _size(extents.tile(level)))
        return combine("min", whole, size) if extents.overhangs(level) else whole
    if isinstance(expression, Level):
        outer, tile = extents.cut(expression.outer), extents.tile(expression)
        within = combine("-", expression, outer) if outer else expression
        # Only a division by a plain number can be solved for the bounds of a walk.
        by = _size(tile) if extents.is_tuned(tile) else tile.value
        return within if by == 1 else combine("//", within, by)
    if isinstance(expression, Operation):
        symbol, left, right = expression
        return combine(symbol, in_positions(left, scope), in_positions(right, scope))
    return expression


def tests_in_positions(body: Body, scope: Scope) -> Body:
    """The tests that stand directly in a body, or in one another, are changed by `in_positions`."""
    return tuple(
        replace(
            each, test=in_positions(each.test, scope), body=tests_in_positions(each.body, scope)
        )
        if isinstance(each, When)
        else each
        for each in body
    )


def is_natural(expression: Expression) -> bool:
    """Whether it is surely not negative."""
    if isinstance(expression, Variable):
        return isinstance(expression, Size) or expression.is_test
    if not isinstance(expression, Operation):
        return isinstance(expression, Level) or expression >= 0
    symbol, left, right = expression
    if symbol == "-":
        return isinstance(left, Level) and right in left.chain
    if symbol == "max":
        return is_natural(left) or is_natural(right)
    is_arithmetic = symbol in ("+", "*", "//", "min", "&", "|", "^")
    return not is_arithmetic or (is_natural(left) and is_natural(right))


def spelt(expression: Expression, scope: Scope) -> Term:
    """An expression that is `in_positions`."""
    if isinstance(expression, Level):
        return scope.starts[expression]
    if isinstance(expression, Variable):
        return expression.code if isinstance(expression, Size) else scope.variables[expression]
    if not isinstance(expression, Operation):
        return code("2**30") if expression == 2**30 else expression
    symbol, left, right = expression
    a, b = spelt(left, scope), spelt(right, scope)
    if (symbol, right) in (("min", NEVER), ("-", 0)):
        return a
    if symbol == "max" and left == 0 and is_natural(right):
        return b
    if symbol.isalpha():
        return call(f"tl.{symbol}imum", a, b)
    if symbol in ("//", "%") and not is_natural(left):
        return call("floor_div" if symbol == "//" else "floor_mod", a, b)
    return a + b if symbol == "+" else code(f"_ {symbol} _", a, b)


def position(expression: Expression, scope: Scope) -> Term:
    return spelt(in_positions(expression, scope), scope)
