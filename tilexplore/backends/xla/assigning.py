"""A scatter that assigns, whose gradient costs as much as the cells that it writes.

Its transpose reads those cells of the cotangent, and clears them. JAX leaves the two in no order,
so XLA copies the whole array to keep them apart, at every step of a loop.
"""

import functools

import jax
import jax.numpy as jnp
from jax.extend import core
from jax.interpreters import ad, batching, mlir
from jax.lax import ScatterDimensionNumbers

from tilexplore.backends.xla.frame import Axes, Flat


def _scatter(
    array: jax.Array, corners: jax.Array, boxes: jax.Array, *, numbers: ScatterDimensionNumbers
) -> jax.Array:
    # Duplicates are a race, which `check` reports. Assuming none keeps gradients cheap.
    return jax.lax.scatter(array, corners, boxes, numbers, unique_indices=True, mode="drop")


def _jvp(
    primals: Flat, tangents: Flat, *, numbers: ScatterDimensionNumbers
) -> tuple[jax.Array, jax.Array]:
    array, corners, boxes = primals
    old, new = map(ad.instantiate_zeros, (tangents[0], tangents[2]))
    return assign(array, corners, boxes, numbers), assign(old, corners, new, numbers)


def _transpose(
    cotangent: jax.Array,
    array: jax.Array,
    corners: jax.Array,
    boxes: jax.Array,
    *,
    numbers: ScatterDimensionNumbers,
) -> list[jax.Array | None]:
    total, shape = ad.instantiate_zeros(cotangent), getattr(boxes, "aval", boxes).shape

    def added(boxes: jax.Array) -> jax.Array:
        return jax.lax.scatter_add(jnp.zeros_like(total), corners, boxes, numbers, mode="drop")

    (found,) = jax.linear_transpose(added, jax.ShapeDtypeStruct(shape, total.dtype))(total)
    found = jax.lax.optimization_barrier(found)
    # No box that is written starts past the end, so these are zeros that must wait for the read.
    is_past = corners[..., 0] >= len(total)
    zeros = jnp.where(jnp.expand_dims(is_past, numbers.update_window_dims), found, 0)
    return [
        assign(total, corners, zeros, numbers) if ad.is_undefined_primal(array) else None,
        None,
        found if ad.is_undefined_primal(boxes) else None,
    ]


def _batch(
    operands: Flat, axes: Axes, *, numbers: ScatterDimensionNumbers
) -> tuple[jax.Array, int]:
    return jax.vmap(functools.partial(_scatter, numbers=numbers), tuple(axes))(*operands), 0


_assign_p = core.Primitive("assign")
_assign_p.def_impl(_scatter)
_assign_p.def_abstract_eval(lambda array, corners, boxes, numbers: array)
mlir.register_lowering(_assign_p, mlir.lower_fun(_scatter, multiple_results=False))
ad.primitive_jvps[_assign_p] = _jvp
ad.primitive_transposes[_assign_p] = _transpose
batching.primitive_batchers[_assign_p] = _batch


def assign(
    array: jax.Array, corners: jax.Array, boxes: jax.Array, numbers: ScatterDimensionNumbers
) -> jax.Array:
    """The array with these boxes written into it, but for those that lie outside."""
    written: jax.Array = _assign_p.bind(array, corners, boxes, numbers=numbers)
    return written
