"""Reductions and contractions over named axes, for NumPy and JAX alike."""

from collections.abc import Sequence
from string import ascii_letters
from typing import Any

import jax.numpy as jnp
import ml_dtypes
import numpy as np

from tilexplore import dtypes
from tilexplore.ir.ops import Contract, Reduce
from tilexplore.ir.types import accumulator
from tilexplore.ir.values import Value, axes_of


def identity(monoid: str, dtype: np.dtype[Any]) -> Any:
    """What a cell past the edge counts as."""
    if monoid in ("sum", "prod") or dtype == np.bool_:
        return dtype.type(monoid in ("prod", "min"))
    if jnp.issubdtype(dtype, jnp.integer):
        room = ml_dtypes.iinfo(dtype)
        return dtype.type(room.min if monoid == "max" else room.max)
    return dtype.type(-np.inf if monoid == "max" else np.inf)


def working_type(statement: Contract | Reduce) -> np.dtype[Any]:
    """Narrow types are widened first, so that only the result is rounded."""
    types = [dtypes.numpy_dtype(value.dtype) for value in (*statement.inputs, statement.result)]
    return dtypes.numpy_dtype(accumulator(*types))


def aligned(array: Any, axes: Sequence[str], wanted: Sequence[str]) -> Any:
    """Reorder the axes, and add one of length 1 for each that is missing."""
    if not wanted:
        return array
    moved = array.transpose([axes.index(axis) for axis in wanted if axis in axes])
    return moved[tuple(slice(None) if axis in axes else None for axis in wanted)]


def fold(array: Any, axes: Sequence[str], statement: Contract | Reduce, xp: Any) -> Any:
    over = tuple(axes.index(axis) for axis in axes_of(statement.over))
    source = statement.source if isinstance(statement, Reduce) else statement.result
    own = dtypes.numpy_dtype(source.dtype)
    exact = array.dtype if jnp.issubdtype(own, jnp.inexact) else own
    if statement.monoid in ("sum", "prod"):
        return getattr(xp, statement.monoid)(array, over, array.dtype)
    first = identity(statement.monoid, exact).astype(array.dtype)
    return getattr(xp, statement.monoid)(array, over, initial=first)


def subscripts(*values: Value) -> str:
    """The einsum of all but the last value, which is the result."""
    axes = dict.fromkeys(axis for value in values for axis in value.axes)
    letters = dict(zip(axes, ascii_letters, strict=False))
    *operands, result = ("".join(map(letters.__getitem__, value.axes)) for value in values)
    return f"{','.join(operands)}->{result}"
