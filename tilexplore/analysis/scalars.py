"""Expressions whose scalars come from data: exact where the data is known, and else a bound."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from tilexplore.ir.access import Span
from tilexplore.ir.expressions import (
    OPERATORS,
    Expression,
    Indices,
    Level,
    Operation,
    Variable,
    evaluate,
    start_of,
    variables_in,
)
from tilexplore.maps.arrays import Index

# The value of a variable in each tile, with an axis for each of its `table_levels`.
Scalars: TypeAlias = Mapping[Variable, np.ndarray]


def innermost(levels: Iterable[Level]) -> dict[str, Level]:
    return {level.axis: level for level in sorted(levels, key=lambda level: level.number)}


def table_levels(variable: Variable) -> list[Level]:
    return list(innermost(variable.levels).values())


def place_in_table(variable: Variable, at: Indices) -> tuple[Index, ...]:
    """A tile with no cells has the place of the last that has some."""
    return tuple(
        np.minimum(evaluate(start_of(level), at) // level.span, level.tiles - 1)
        for level in table_levels(variable)
    )


def value_of(expression: Expression, at: Indices, scalars: Scalars) -> Index:
    """None if it needs data that is not known."""
    needed = variables_in(expression) - at.keys()
    if not needed <= scalars.keys():
        return None
    known = {each: scalars[each][place_in_table(each, at)] for each in needed}
    return evaluate(expression, {**at, **known} if known else at)


def may_pass(tests: Sequence[Expression], at: Indices, scalars: Scalars) -> Index:
    """Where all of them hold. A test of unknown data is taken to."""

    def passes(test: Expression) -> Index:
        if (known := value_of(test, at, scalars)) is not None:
            return known
        if isinstance(test, Operation) and test.symbol in ("&", "|"):
            return OPERATORS[test.symbol](passes(test.left), passes(test.right))
        return np.True_

    passed: Index = np.True_
    for test in tests:
        passed = passed & passes(test)
    return passed


def length_of(span: Span, at: Indices, scalars: Scalars) -> Index:
    """With unknown data, the most that it can be."""
    known = value_of(span.expression, at, scalars)
    return np.maximum(evaluate(span.most, at) if known is None else known, 0)
