"""Record the ops that work cell by cell: functions, constants and coordinates."""

import operator
from collections.abc import Mapping, Sequence

import jax
import numpy as np

from tilexplore.errors import Error, brief
from tilexplore.ir.elementwise import Formula
from tilexplore.ir.ops import Elementwise, Evaluate, Iota
from tilexplore.ir.types import runnable
from tilexplore.ir.values import Dim, Value
from tilexplore.language import axes, formula, scalars
from tilexplore.language.arithmetic import Arithmetic
from tilexplore.language.recorder import current
from tilexplore.maps import arrays


def _argument(given: object) -> object:
    """A value in registers, or else something that is fixed when the kernel is traced."""
    if isinstance(given, Arithmetic):
        return given._in_registers()
    if isinstance(given, Value):
        return given
    has_axes = isinstance(given, list | tuple | range) or bool(getattr(given, "ndim", 0))
    if has_axes or arrays.is_traced(given):
        raise Error(
            f"A kernel computes on tiles and plain numbers, but got {brief(given, 50)}. Pass an "
            "array, or a number known only at run time, as an operand."
        )
    if isinstance(given, jax.Array | np.ndarray):
        return given.item() if getattr(given, "weak_type", False) else np.asarray(given)[()]
    return given


def elementwise(
    function: object,
    arguments: Sequence[object],
    named: Mapping[str, object] | None = None,
    dtype: str | None = None,
) -> Value:
    """The arguments are tiles, positions, values and plain numbers."""
    recorder, named = current(), named or {}
    given = list(map(_argument, (*arguments, *named.values())))
    operands = tuple(each for each in given if isinstance(each, Value))
    slots = [formula.Slot(each.dtype) if isinstance(each, Value) else each for each in given]
    listed, keywords = slots[: len(arguments)], zip(named, slots[len(arguments) :], strict=True)
    if any(each.dtype == "u32" for each in operands):  # JAX takes a Python int for an i32
        listed = [np.uint32(x) if type(x) is int and 2**31 <= x < 2**32 else x for x in listed]
    traced = formula.formula_of(function, listed, dict(keywords))
    dims = axes.align(*sorted((each.dims for each in operands), key=len, reverse=True))
    like = recorder.value(dims, dtype or traced.dtype)
    result = recorder.define(Elementwise, like, traced, operands)
    scalars.note_test(result, function, given)
    return result


def filling(number: object, dtype: str | None) -> Formula:
    """A function of no cells, which gives this number."""
    number = _argument(number)
    if not isinstance(number, int | float | complex | np.generic):
        raise Error(f"A tile holds numbers, but got {brief(number)}.")
    return formula.formula_of(
        formula.fill, (number, dtype or runnable(np.asarray(number).dtype)), {}
    )


def filled(number: object, dtype: str | None) -> Value:
    """A plain number, as a tile with no axes."""
    recorder, traced = current(), filling(number, dtype)
    return recorder.define(Elementwise, recorder.value((), traced.dtype), traced, ())


def iota(dim: Dim) -> Value:
    """The absolute position of each cell along a dim."""
    recorder = current()
    local = recorder.define(Iota, recorder.value((dim,), "i32"))
    if shard := recorder.shards.get(dim.kernel_axis):
        origin = recorder.define(Evaluate, recorder.value((), "i32"), shard.origin)
        return elementwise(operator.add, (local, origin))
    return local
