"""Record the ops that work along an axis: reductions, argmax and scans."""

import jax.numpy as jnp

from tilexplore import dtypes
from tilexplore.errors import Error, flag
from tilexplore.ir.ops import Reduce, Scan
from tilexplore.ir.types import accumulator, runnable
from tilexplore.ir.values import Dim, Value
from tilexplore.language import axes, formula
from tilexplore.language.cellwise import elementwise, iota
from tilexplore.language.recorder import current


def reduce(source: Value, monoid: str, over: tuple[Dim, ...]) -> Value:
    """Small integers are added and multiplied in 32 bits."""
    recorder, own = current(), dtypes.numpy_dtype(source.dtype)
    is_small = monoid in ("sum", "prod") and not jnp.issubdtype(own, jnp.inexact)
    dtype = accumulator(own) if is_small else dtypes.name_of(own)
    result = recorder.value(tuple(dim for dim in source.dims if dim not in over), dtype)
    return recorder.define(Reduce, result, source, over, monoid)


def position_of_best(cells: Value, monoid: str, axis: object) -> Value:
    """The least position at which a cell equals the max, or the min."""
    dim = axes.find_one(cells.dims, axis, f"take the arg{monoid} along")
    if not dim.extent or jnp.issubdtype(dtypes.numpy_dtype(cells.dtype), jnp.complexfloating):
        raise Error(
            f"arg{monoid} needs real numbers and at least one, but axis {dim.axis} has "
            f"{dim.length} of {cells.dtype}. Give it a cell, or compare abs(tile)."
        )
    best = reduce(cells, monoid, (dim,))
    positions = elementwise(formula.position_if_best, (cells, best, iota(dim)))
    return reduce(positions, "min", (dim,))


def scan(source: Value, axis: object, function: object, reverse: object) -> Value:
    recorder, dtype = current(), runnable(source.dtype)
    along = axes.find_one(source.dims, axis, "scan along")
    step = formula.formula_of(function, [formula.Slot(dtype)] * 2, {})
    if step.dtype != dtype:
        raise Error(
            f"A scan's function must give the type that it takes, but {step.word} makes "
            f'{step.dtype} of {dtype}. Cast the tile first, with .astype("{step.dtype}").'
        )
    result = recorder.value(source.dims, dtype)
    return recorder.define(Scan, result, source, along, step, flag(reverse, "reverse"))
