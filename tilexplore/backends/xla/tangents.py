"""Reads whose gradients cost as much as the cells that they read, and not as the whole array.

JAX transposes a slice inside a loop into a fresh array of zeros and an add, at every step. Here a
*token*, which is the array itself, is carried through the loop beside the reads. Only its tangent
is ever used. Transposed, that is one cotangent to which each read adds in place.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core
from jax.interpreters import ad, batching, mlir

_read_p = core.Primitive("read_through_token")
_read_p.multiple_results = True


def _gather(token: jax.Array, corners: jax.Array, *, sizes: tuple[int, ...]) -> list[jax.Array]:
    """The token, and a box of these sizes for each corner along the last axis of `corners`."""
    lead, axes = corners.ndim - 1, tuple(range(token.ndim))
    numbers = jax.lax.GatherDimensionNumbers(tuple(lead + n for n in axes), (), axes)
    return [token, jax.lax.gather(token, corners, numbers, sizes, mode="clip")]


def _abstract(token: Any, corners: Any, *, sizes: tuple[int, ...]) -> list[Any]:
    shapes = (jax.ShapeDtypeStruct(each.shape, each.dtype) for each in (token, corners))
    return [token, jax.make_jaxpr(functools.partial(_gather, sizes=sizes))(*shapes).out_avals[1]]


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], *, sizes: tuple[int, ...]) -> Any:
    tangent = ad.instantiate_zeros(tangents[0])
    return _read_p.bind(*primals, sizes=sizes), _read_p.bind(tangent, primals[1], sizes=sizes)


def _transpose(cotangents: Sequence[Any], _: Any, corners: Any, *, sizes: tuple[int, ...]) -> Any:
    total, boxes = cotangents
    if isinstance(boxes, ad.Zero):
        return [total, None]
    lead, axes = corners.ndim - 1, tuple(range(len(sizes)))
    numbers = jax.lax.ScatterDimensionNumbers(tuple(lead + n for n in axes), (), axes)
    total = ad.instantiate_zeros(total)
    return [jax.lax.scatter_add(total, corners, boxes, numbers, mode="clip"), None]


def _batch(operands: Sequence[Any], axes: Sequence[Any], *, sizes: tuple[int, ...]) -> Any:
    """Many corners share one token. A batch of tokens is one token with a further axis."""
    (token, corners), (token_axis, corners_axis) = operands, axes
    if corners_axis is not None:
        corners = jnp.moveaxis(corners, corners_axis, 0)
    if token_axis is None:
        return _read_p.bind(token, corners, sizes=sizes), [None, 0]
    token = jnp.moveaxis(token, token_axis, 0)
    if corners_axis is None:
        own, size = jnp.zeros_like(corners[..., :1]), len(token)
    else:
        own, size = jax.lax.broadcasted_iota(corners.dtype, (*corners.shape[:-1], 1), 0), 1
    token, boxes = _read_p.bind(token, jnp.concatenate([own, corners], -1), sizes=(size, *sizes))
    lead = corners.ndim - 1
    return (
        ([token, boxes], [0, lead])
        if corners_axis is None
        else ([token, boxes.squeeze(lead)], [0, 0])
    )


_read_p.def_impl(_gather)
_read_p.def_abstract_eval(_abstract)
mlir.register_lowering(_read_p, mlir.lower_fun(_gather, multiple_results=True))
ad.primitive_jvps[_read_p] = _jvp
ad.primitive_transposes[_read_p] = _transpose
batching.primitive_batchers[_read_p] = _batch


def read_through(
    token: jax.Array, array: jax.Array, corners: jax.Array, sizes: tuple[int, ...]
) -> tuple[jax.Array, jax.Array]:
    """The next token, and boxes of the array. The token's tangent must be the array's."""

    def plain(token: Any, array: Any, corners: Any) -> tuple[Any, Any]:
        return token, _gather(array, corners, sizes=sizes)[1]

    def linearised(primals: Sequence[Any], tangents: Sequence[Any]) -> Any:
        tangent = tangents[0]
        if isinstance(tangent, jax.custom_derivatives.SymbolicZero):
            tangent = jnp.zeros_like(primals[0])
        return plain(*primals), tuple(_read_p.bind(tangent, primals[2], sizes=sizes))

    function: Any = jax.custom_jvp(plain)
    function.defjvp(linearised, symbolic_zeros=True)
    found: tuple[jax.Array, jax.Array] = function(token, array, corners)
    return found


def with_derivative(fast: Callable[..., Any], careful: Callable[..., Any]) -> Callable[..., Any]:
    """A function that runs as `fast` does, and is differentiated as `careful` is."""

    def linearised(primals: Any, tangents: Any) -> Any:
        (flat, structure), given = jax.tree.flatten(primals), jax.tree.leaves(tangents)
        zero = jax.custom_derivatives.SymbolicZero
        moving = [n for n, each in enumerate(given) if not isinstance(each, zero)]

        def of_moving(*leaves: Any) -> Any:
            now = dict(enumerate(flat)) | dict(zip(moving, leaves, strict=True))
            return careful(*jax.tree.unflatten(structure, list(now.values())))

        return jax.jvp(of_moving, [flat[n] for n in moving], [given[n] for n in moving])

    function: Any = jax.custom_jvp(fast)
    function.defjvp(linearised, symbolic_zeros=True)
    return function  # type: ignore[no-any-return]
