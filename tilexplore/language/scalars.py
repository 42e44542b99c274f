"""Between expressions and tiles with no axes.

A test such as `step.start("k") < lengths[block]` is a tile. It is kept as an expression too, whose
variable is the length and not the verdict, so that a back end can solve it for a walk's bounds.
"""

import operator
from collections.abc import Sequence

from tilexplore import dtypes
from tilexplore.ir import expressions
from tilexplore.ir.expressions import COMPARISONS, LARGEST_VARIABLE, Expression, Variable, combine
from tilexplore.ir.ops import Evaluate, ReadScalar, variable_of
from tilexplore.ir.values import Value
from tilexplore.language.recorder import current

SYMBOLS: dict[object, str] = {each: symbol for symbol, each in expressions.OPERATORS.items()}


def evaluated(expression: Expression) -> Value:
    recorder = current()
    like = recorder.value((), "bool" if expressions.is_test(expression) else "i32")
    recorder.expressions[like] = expression
    return recorder.define(Evaluate, like, expression)


def read(source: Value) -> Variable:
    recorder = current()
    like = recorder.value((), "bool" if source.dtype == "bool" else "i32")
    result = recorder.define(ReadScalar, like, source)
    recorder.tentative.add(result)
    return variable_of(result)


def expression_of(scalar: Value) -> Expression:
    """A position that is the same everywhere stays a variable, as the tile that it is now."""
    known = current().expressions.get(scalar, 0)
    return read(scalar) if isinstance(known, int) else known


def _is_comparable(given: object) -> bool:
    """A whole number that compares with a saturated variable as it would with the data."""
    if isinstance(given, Value):
        known = current().expressions.get(given, 0)
        return dtypes.numpy_dtype(given.dtype).kind in "iu" and _is_small(known)
    return type(given) is int and _is_small(given)


def _is_small(expression: Expression) -> bool:
    return expressions.magnitude(expression) < LARGEST_VARIABLE


def note_test(result: Value, function: object, given: Sequence[object]) -> None:
    """If it compares a position with data, or joins such a test to another, keep its expression."""
    recorder, tiles = current(), [each for each in given if isinstance(each, Value)]
    if result.dims or not any(each in recorder.expressions for each in tiles):
        return
    if function is operator.invert:
        symbol, given = "==", [*given, False]
    else:
        symbol = SYMBOLS.get(function, "")
    if symbol in COMPARISONS and function is not operator.invert:
        is_test = all(map(_is_comparable, given))
    else:
        are_tests = all(getattr(each, "dtype", type(each)) in ("bool", bool) for each in given)
        is_test = symbol in ("&", "|", "==") and are_tests
    if not is_test:
        return

    def term(each: object) -> Expression:
        if isinstance(each, Value):
            return recorder.expressions[each] if each in recorder.expressions else read(each)
        return each if isinstance(each, int) else bool(each)

    recorder.expressions[result] = combine(symbol, *map(term, given))
    recorder.tentative |= {result, *(each for each in tiles if each in recorder.expressions)}
