"""`Position`: a whole number that depends on which tile is running. Data can stand in for one."""

import operator

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from tilexplore.errors import Error, brief
from tilexplore.ir import expressions
from tilexplore.ir.expressions import Expression, combine
from tilexplore.ir.values import Value
from tilexplore.language import scalars
from tilexplore.language.arithmetic import Arithmetic
from tilexplore.language.tiles import Tile, elementwise

_LARGEST = 2**31 - 1


class Position(Arithmetic):
    """A region's start, stop or index, or arithmetic on them. A tile or float makes it a tile."""

    noun = "position"
    _no_value = (
        "A loop's position has no one value, as the body is traced once for all tiles. In place of "
        "if, write `with tx.when(test):`; in place of and, or and not, write &, | and ~."
    )

    def __init__(self, expression: Expression) -> None:
        super().__init__()
        self._expression = _checked(expression)

    def __repr__(self) -> str:
        return f"<Position {expressions.show(self._expression)}>"

    def _in_registers(self) -> Value:
        self._require_live()
        return scalars.evaluated(self._expression)

    def astype(self, dtype: DTypeLike) -> Tile:
        return Tile(self._in_registers()).astype(dtype)

    def _operate(self, function: object, *operands: object) -> "Position | Tile":
        if not all(isinstance(each, Position | int | np.integer | np.bool_) for each in operands):
            return elementwise(function, operands)
        terms = [expression_of(each, "An operand") for each in operands]
        symbol, tests = scalars.SYMBOLS.get(function), all(map(expressions.is_test, terms))
        if symbol in ("//", "%") and terms[1] == 0:
            raise Error("A position is divided by zero here.")
        if function is operator.invert:
            return (
                Position(combine("==", terms[0], False))
                if tests
                else self._operate(operator.sub, -1, self)
            )
        if function is operator.neg:
            return self._operate(operator.sub, 0, self)
        if function is operator.abs:
            return Position(combine("max", terms[0], (-self)._expression))
        if symbol is None or (
            symbol in ("//", "%") and not (isinstance(terms[1], int) and terms[1] > 0)
        ):
            return elementwise(function, operands)
        if tests and symbol in ("+", "-", "*"):  # NumPy's True + True is True
            terms[0] = combine("*", terms[0], 1)
        return Position(combine(symbol, *terms))


def _checked(expression: Expression) -> Expression:
    if (reach := expressions.magnitude(expression)) > _LARGEST:
        raise Error(
            f"Arithmetic on positions may reach {reach:,} here, past the 32 bits that it runs in. "
            "Divide first, or use smaller constants."
        )
    return expression


def expression_of(given: object, what: str) -> Expression:
    if isinstance(given, Position):
        given._require_live()
        return given._expression
    if isinstance(given, int | np.integer | np.bool_):
        return _checked(given if isinstance(given, int) else given.item())
    if isinstance(given, Tile):
        return _read(given, what)
    raise Error(
        f"{what} must be a whole number, arithmetic on a region's start, stop and index, or a tile "
        f"with no axes, but is {brief(given)}."
    )


def _read(tile: Tile, what: str) -> Expression:
    if tile.axes:
        raise Error(
            f"{what} is one number for the whole tile, but this has axes ({' '.join(tile.axes)}). "
            f'Reduce it, as in .max("{tile.axes[0]}"), or name {tile.axes[0]} bare in its loop.'
        )
    if jnp.issubdtype(tile.dtype, jnp.inexact):
        raise Error(
            f"{what} must be a whole number or a test, but this is {tile!r}. Compare it, or use "
            '.astype("i32").'
        )
    return scalars.expression_of(tile._in_registers())
