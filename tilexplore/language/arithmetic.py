"""Python's operators, for tiles and for loop indices."""

import operator
from collections.abc import Callable
from typing import Any, NoReturn, TypeAlias

import jax
import numpy as np

from tilexplore.errors import Error
from tilexplore.ir.values import Value
from tilexplore.language.recorder import Symbol

# What a kernel may compute with beside tiles and positions. An array has no axes.
Number: TypeAlias = complex | np.generic | np.ndarray | jax.Array
# Its result is a position or a tile, depending on both operands.
Operator: TypeAlias = Callable[..., Any]


def _forward(function: object) -> Operator:
    return lambda self, *other: self._operate(function, self, *other)


def _reflected(function: object) -> Operator:
    return lambda self, other: self._operate(function, other, self)


class Arithmetic(Symbol):
    """A symbol whose operators record what they do, and which has no value for Python."""

    # With this, NumPy's scalars leave np.float32(2) * tile to the tile.
    __array_ufunc__ = None
    # What to say when Python asks for a value that only exists at run time.
    _no_value: str

    def _operate(self, function: object, *operands: object) -> "Arithmetic":
        self._refuse_value()

    def _in_registers(self) -> Value:
        self._refuse_value()

    def _refuse_value(self, *_: object, **__: object) -> NoReturn:
        raise Error(self._no_value)

    __bool__ = __index__ = __int__ = __float__ = __complex__ = __array__ = _refuse_value
    __iter__ = __len__ = __round__ = __hash__ = _refuse_value

    __add__, __radd__ = _forward(operator.add), _reflected(operator.add)
    __sub__, __rsub__ = _forward(operator.sub), _reflected(operator.sub)
    __mul__, __rmul__ = _forward(operator.mul), _reflected(operator.mul)
    __truediv__, __rtruediv__ = _forward(operator.truediv), _reflected(operator.truediv)
    __floordiv__, __rfloordiv__ = _forward(operator.floordiv), _reflected(operator.floordiv)
    __mod__, __rmod__ = _forward(operator.mod), _reflected(operator.mod)
    __pow__, __rpow__ = _forward(operator.pow), _reflected(operator.pow)
    __and__, __rand__ = _forward(operator.and_), _reflected(operator.and_)
    __or__, __ror__ = _forward(operator.or_), _reflected(operator.or_)
    __xor__, __rxor__ = _forward(operator.xor), _reflected(operator.xor)
    __lshift__, __rlshift__ = _forward(operator.lshift), _reflected(operator.lshift)
    __rshift__, __rrshift__ = _forward(operator.rshift), _reflected(operator.rshift)
    __lt__, __le__ = _forward(operator.lt), _forward(operator.le)
    __gt__, __ge__ = _forward(operator.gt), _forward(operator.ge)
    __eq__, __ne__ = _forward(operator.eq), _forward(operator.ne)
    __neg__, __pos__ = _forward(operator.neg), _forward(operator.pos)
    __abs__, __invert__ = _forward(operator.abs), _forward(operator.invert)


# A whole number: a plain one, a position, or a tile of them.
Whole: TypeAlias = int | np.integer | Arithmetic
