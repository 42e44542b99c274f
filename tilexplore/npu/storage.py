"""Data in physical order, padding included, and its way to and from a logical array."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tilexplore import dtypes, limits
from tilexplore.lazy import DTypeLike, jax, jit, jnp
from tilexplore.maps import arrays
from tilexplore.maps.arrays import Mask
from tilexplore.maps.base import LIVE
from tilexplore.maps.mapping import Mapping


def packed(elements: jax.Array) -> jax.Array:
    """Of 4-bit elements, the even one takes the low nibble."""
    if dtypes.bits_of(elements.dtype) != 4:
        return elements
    pairs = jax.lax.bitcast_convert_type(elements, jnp.uint4).astype("uint8").reshape(-1, 2)
    return pairs[:, 0] | pairs[:, 1] << 4


def unpacked(data: jax.Array, dtype: str) -> jax.Array:
    if dtypes.bits_of(dtype) != 4:
        return data
    nibbles = jnp.stack([data & 15, data >> 4], axis=1).ravel().astype(jnp.uint4)
    return jax.lax.bitcast_convert_type(nibbles, dtypes.numpy_dtype(dtype))


_WAY_OUT = "Use smaller sizes or less padding, or give None for the array to check moves alone."


def cells(m: Mapping, axes: Sequence[str], shape: Sequence[int]) -> tuple[jax.Array, jax.Array]:
    """For each position: its row-major index in an array of these axes, and whether it is live."""
    arrays.check_jax_range(max(m.magnitude, math.prod(shape)), m)
    positions = jnp.arange(m.size)
    outputs, status = m.apply([positions])
    at, flat = dict(zip(m.outputs, outputs, strict=True)), 0 * positions
    for axis, extent in zip(axes, shape, strict=True):
        flat = flat * extent + at.get(axis, 0)
    return flat, jnp.broadcast_to(status == LIVE, flat.shape)


def _bits(values: jax.Array) -> jax.Array:
    """Moved as integers, so that every type goes, and no NaN changes."""
    width = dtypes.bits_of(values.dtype)
    is_plain = values.dtype == bool or jnp.issubdtype(values.dtype, jnp.complexfloating)
    return (
        values
        if is_plain
        else jax.lax.bitcast_convert_type(values, dtypes.numpy_dtype(f"u{width}"))
    )


def _typed(bits: jax.Array, dtype: DTypeLike) -> jax.Array:
    return bits if bits.dtype == dtype else jax.lax.bitcast_convert_type(bits, dtype)


def _chosen(values: jax.Array, index: jax.Array, live: Mask) -> jax.Array:
    """Padding is given zero bits."""
    found = _bits(values).ravel().at[index].get(mode="clip")
    return _typed(jnp.where(live, found, jnp.zeros_like(found)), values.dtype)


def _tangents_move_alike(primals: Any, tangents: Any) -> tuple[jax.Array, Any]:
    moved, (values, index, live) = chosen(*primals), primals
    if not jnp.issubdtype(values.dtype, jnp.inexact):
        return moved, np.zeros(moved.shape, jax.dtypes.float0)
    return moved, jnp.where(live, tangents[0].ravel().at[index].get(mode="clip"), 0)


@functools.cache
def _with_its_derivative() -> Any:
    function = jax.custom_jvp(_chosen)
    function.defjvp(_tangents_move_alike)
    return function


def chosen(values: jax.Array, index: jax.Array, live: Mask) -> jax.Array:
    """`_chosen`, with the derivative that its casts to bits would lose."""
    moved: jax.Array = _with_its_derivative()(values, index, live)
    return moved


@jit(static_argnums=(1, 2))
def laid_out(array: jax.Array, axes: tuple[str, ...], m: Mapping) -> jax.Array:
    """An axis that only the mapping has is copied along."""
    limits.check_result((m.size,), array.size, f"Laying out {m}", _WAY_OUT)
    return packed(chosen(array, *cells(m, axes, array.shape)))


@jit(static_argnums=(1, 2))
def logical(data: jax.Array, dtype: str, m: Mapping) -> jax.Array:
    """Each cell comes from the first position that holds it, and is 0 if none does."""
    shape = m.tensor_shape
    limits.check_result(shape, m.size, f"The array of {m}", _WAY_OUT)
    flat, live = cells(m, m.outputs, shape)
    size = math.prod(shape)
    first = (
        jnp.full(size, m.size).at[jnp.where(live, flat, size)].min(jnp.arange(m.size), mode="drop")
    )
    return chosen(unpacked(data, dtype), first, first < m.size).reshape(shape)
