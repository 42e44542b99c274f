"""Reads whose gradients cost as much as the cells that they read, and not as the whole array.

JAX transposes a slice inside a loop into a fresh array of zeros and an add, at every step. Here a
*token*, which is the array itself, is carried through the loop beside the reads. Only its tangent
is ever used. Transposed, that is one cotangent to which each read adds in place.
"""

import functools
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax.core import ShapedArray
from jax.extend import core
from jax.interpreters import ad, batching, mlir, partial_eval

from tilexplore.backends.xla.frame import Axes, Flat

Result = TypeVar("Result")
Sizes = tuple[int, ...]

_read_p = core.Primitive("read_through_token")
_read_p.multiple_results = True


def _gather(token: jax.Array, array: jax.Array, corners: jax.Array, *, sizes: Sizes) -> Flat:
    """The token, and a box of these sizes for each corner along the last axis of `corners`."""
    lead, axes = corners.ndim - 1, tuple(range(array.ndim))
    numbers = jax.lax.GatherDimensionNumbers(tuple(lead + n for n in axes), (), axes)
    return [token, jax.lax.gather(array, corners, numbers, sizes, mode="clip")]


def _abstract(*operands: ShapedArray, sizes: Sizes) -> list[object]:
    shapes = (jax.ShapeDtypeStruct(each.shape, each.dtype) for each in operands)
    boxes = jax.make_jaxpr(functools.partial(_gather, sizes=sizes))(*shapes).out_avals[1]
    return [operands[0], boxes]


def _jvp(primals: Flat, tangents: Flat, *, sizes: Sizes) -> tuple[Flat, Flat]:
    tangent = ad.instantiate_zeros(tangents[0])
    return _gather(*primals, sizes=sizes), read_through(tangent, tangent, primals[2], sizes)


def _transpose(cotangents: Flat, *operands: jax.Array, sizes: Sizes) -> list[jax.Array | None]:
    (total, boxes), corners = cotangents, operands[2]
    if isinstance(boxes, ad.Zero):
        return [total, None, None]
    lead, axes = corners.ndim - 1, tuple(range(len(sizes)))
    numbers = jax.lax.ScatterDimensionNumbers(tuple(lead + n for n in axes), (), axes)
    total = ad.instantiate_zeros(total)
    return [jax.lax.scatter_add(total, corners, boxes, numbers, mode="clip"), None, None]


def _batch(operands: Flat, axes: Axes, *, sizes: Sizes) -> tuple[Flat, Axes]:
    """Many corners share one token. A batch of tokens is one token with a further axis."""
    token, array, corners = (
        each if axis is None else jnp.moveaxis(each, axis, 0)
        for each, axis in zip(operands, axes, strict=True)
    )
    if axes[0] is None and axes[1] is None:
        return read_through(token, array, corners, sizes), [None, 0]
    token, array = array if axes[0] is None else token, token if axes[1] is None else array
    if axes[2] is None:
        own, size = jnp.zeros_like(corners[..., :1]), len(token)
    else:
        own, size = jax.lax.broadcasted_iota(corners.dtype, (*corners.shape[:-1], 1), 0), 1
    token, boxes = read_through(token, array, jnp.concatenate([own, corners], -1), (size, *sizes))
    lead = corners.ndim - 1
    if axes[2] is None:
        return [token, boxes], [0, lead]
    return [token, boxes.squeeze(lead)], [0, 0]


def _prune(used: list[bool], *rest: core.JaxprEqn) -> tuple[list[bool], core.JaxprEqn | None]:
    """With no use for the next token, the array serves as this one.

    Otherwise the token of an array that is not differentiated would be saved at every step.
    """
    read = rest[-1]  # which newer releases of JAX put after a second list
    if used[0]:
        return [True] * 3, read
    _, array, corners = read.invars
    return [False, used[1], used[1]], read.replace(invars=[array, array, corners]) if used[
        1
    ] else None


_read_p.def_impl(_gather)
_read_p.def_abstract_eval(_abstract)
mlir.register_lowering(_read_p, mlir.lower_fun(_gather, multiple_results=True))
ad.primitive_jvps[_read_p] = _jvp
ad.primitive_transposes[_read_p] = _transpose
batching.primitive_batchers[_read_p] = _batch
partial_eval.dce_rules[_read_p] = _prune


def read_through(token: jax.Array, array: jax.Array, corners: jax.Array, sizes: Sizes) -> Flat:
    """The next token, and boxes of the array. The token's tangent must be the array's."""
    found: Flat = _read_p.bind(token, array, corners, sizes=sizes)
    return found


def with_derivative(
    fast: Callable[..., Result], careful: Callable[..., Result]
) -> Callable[..., Result]:
    """A function that runs as `fast` does, and is differentiated as `careful` is."""

    def linearised(primals: object, tangents: object) -> tuple[Result, Result]:
        (flat, structure), given = jax.tree.flatten(primals), jax.tree.leaves(tangents)
        zero = jax.custom_derivatives.SymbolicZero
        moving = [n for n, each in enumerate(given) if not isinstance(each, zero)]

        def of_moving(*leaves: jax.Array) -> Result:
            now = dict(enumerate(flat)) | dict(zip(moving, leaves, strict=True))
            return careful(*jax.tree.unflatten(structure, list(now.values())))

        return jax.jvp(of_moving, [flat[n] for n in moving], [given[n] for n in moving])

    function = jax.custom_jvp(fast)
    function.defjvp(linearised, symbolic_zeros=True)
    return function
