"""Reads and writes at coordinates, and the checks on what callers pass to them."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tilexplore import limits
from tilexplore.errors import Error, brief, flag
from tilexplore.lazy import DTypeLike, has_jax, jax, jnp, ml_dtypes
from tilexplore.maps import arrays, tables, tree
from tilexplore.maps.arrays import Array, Index, Mask
from tilexplore.maps.base import Map
from tilexplore.maps.chain import Chain
from tilexplore.maps.layout import Layout
from tilexplore.views.decoded import Decoded
from tilexplore.views.route import Route
from tilexplore.views.step import gather


def as_array(values: object, what: str) -> Array:
    if arrays.is_jax(values) and not jnp.issubdtype(values.dtype, jax.dtypes.extended):
        return values
    try:
        traced = "jax.core" in sys.modules and arrays.is_traced(*jax.tree.leaves(values))
        array = (jnp if traced else np).asarray(values)
    except (TypeError, ValueError):
        array = None
    if array is None or not (array.dtype == bool or arrays.is_kind(array.dtype, np.number)):
        raise Error(f"{what} must be numbers, in an array or a regular list, not {brief(values)}.")
    if np.ma.is_masked(values):
        raise Error(f"{what} is masked in places, and JAX has no masks. Use .filled(value) first.")
    native: Array = array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())
    return native


def _check_fits(array: Array, dtype: DTypeLike, what: str) -> None:
    """A cast between integer types wraps round, which would change the values."""
    integers = all(arrays.is_kind(np.dtype(each), np.integer) for each in (array.dtype, dtype))
    if not integers or array.dtype == dtype or not array.size:
        return
    if arrays.is_traced(array):
        cast = array.astype(dtype)
        kept = (cast.astype(array.dtype) == array) & ((cast < 0) == (array < 0))
        arrays.report(kept, f"{what} does not fit {np.dtype(dtype)}, and has wrapped round.")
    else:
        room = (ml_dtypes if np.dtype(dtype).kind not in "iu" else np).iinfo(dtype)
        low, high = int(array.min()), int(array.max())
        if low < room.min or high > room.max:
            raise Error(
                f"{what} runs from {low} to {high}, which does not fit {np.dtype(dtype)}. "
                "Use a wider buffer; 64 bits need jax.enable_x64()."
            )


def as_buffer(buffer: Any, *, by_offset: bool) -> jax.Array:
    array = as_array(buffer, "A buffer")
    if by_offset and isinstance(array, np.ndarray) and not array.flags.c_contiguous:
        raise Error(
            f"This NumPy array has strides {array.strides}, so its order in memory is not its "
            "row-major order, and offsets could mean either. Pass the flat buffer that you mean: "
            "array.flatten(), or its base."
        )
    _check_fits(array, arrays.canonical(array.dtype), "The buffer")
    # In a web page, a view can be drawn, though not read.
    held: Any = jnp.asarray(array) if has_jax() else array.astype(arrays.canonical(array.dtype))
    return held  # type: ignore[no-any-return]


def _kind(dtype: DTypeLike) -> int:
    kinds = (jnp.bool_, jnp.integer, jnp.floating, jnp.complexfloating)
    return next(rank for rank, kind in enumerate(kinds) if jnp.issubdtype(dtype, kind))


def as_values(values: Any, dtype: DTypeLike, shape: tuple[int, ...], what: str) -> jax.Array:
    """Cast to the buffer's dtype. They must broadcast to `shape`."""
    array = as_array(values.read() if hasattr(values, "_route") else values, what)
    if _kind(array.dtype) > _kind(dtype) and (
        arrays.is_traced(array) or not _is_exact(array, dtype)
    ):
        raise Error(f"{what} of dtype {array.dtype} would be cut down to {dtype}. Cast them first.")
    _check_fits(array, dtype, what)
    pairs = zip(array.shape[::-1], shape[::-1], strict=False)
    if array.ndim > len(shape) or any(have not in (1, want) for have, want in pairs):
        raise Error(f"{what} of shape {array.shape} cannot broadcast to shape {shape}.")
    return jnp.asarray(array.real.astype(dtype) if _kind(dtype) < 3 else array.astype(dtype))


def _is_exact(array: Array, dtype: DTypeLike) -> bool:
    with np.errstate(invalid="ignore"):
        return bool(np.all(np.asarray(array).real.astype(dtype) == np.asarray(array)))


def shifted(m: Map, start: int) -> Map:
    """`m`, with `start` added to each offset."""
    if isinstance(m, Layout):
        return m.moved(start)
    low = min(m.bounds[0][0], 0)
    if low == 0:
        return Chain((m, Layout(m.cosize, 1, origin=start)))
    raise Error(f"start= needs a plain layout, or a map with no negative offsets, but got {m}.")


def check_size(shape: Sequence[int], stored: int) -> None:
    way_out = "Slice the view first, as in view[:1024, :1024], or use fewer coordinates."
    limits.check_result(shape, stored, "This view", way_out)


def _locate(
    route: Route, stored: int, given: object, checked: bool, mask: ArrayLike | None
) -> tuple[list[Index], Mask]:
    """The given coordinates, made safe to follow, and which of them to use."""
    entries = given if isinstance(given, tuple) else (given,)
    shape, count, checked = route.shape, len(entries), flag(checked, "checked")
    if count > len(shape):
        raise Error(f"Got {count} coordinates for a view of shape {shape}. Give one per axis.")
    coords = [
        arrays.as_index(as_array(at, "A coordinate") if isinstance(at, list) else at)
        for at in entries
    ]
    wanted: Any = True if mask is None else as_array(mask, "A mask")
    if mask is not None and wanted.dtype != bool:
        raise Error(f"A mask must be boolean, but has dtype {wanted.dtype}. Write mask != 0.")
    batch = arrays.common_shape([*coords, wanted], "Coordinates and mask")
    check_size((*batch, *shape[count:]), max(stored, *(np.size(at) for at in (*coords, wanted))))
    # Concrete coordinates stay in NumPy, so that they are checked even inside jit.
    coords = [
        at if arrays.is_traced(at) or isinstance(at, int) else np.asarray(at, int) for at in coords
    ]
    if not arrays.is_traced(wanted) and mask is not None:
        wanted = np.asarray(wanted)
    use = wanted
    for axis, (at, extent) in enumerate(zip(coords, shape, strict=False)):
        within = (at >= 0) & (at < extent)
        if not checked and arrays.is_traced(at, wanted):
            arrays.report(
                within | jnp.logical_not(wanted), f"Out of range on axis {axis} of {shape}."
            )
        elif not checked and (bad := arrays.first_where(wanted & np.logical_not(within), [at])):
            raise Error(
                f"Coordinate {brief(bad[0])} is out of range on axis {axis} of shape {shape}, and "
                "nothing wraps round. Pass checked=True, or a mask, to fill or drop such cells."
            )
        coords[axis], use = arrays.where(within, at, 0), use & within
    trailing = (..., *[None] * (len(shape) - count))

    def widen(value: Any) -> Any:
        return (jnp if arrays.is_traced(value) else np).broadcast_to(value, batch)[trailing]

    return list(map(widen, coords)), use if use is True else widen(use)


def _full_coordinates(
    route: Route, coords: list[Index], use: Mask
) -> tuple[list[Index], tuple[int, ...]]:
    """The coordinates with every axis that was left out, and the shape of the result."""
    rest = route.shape[len(coords) :]
    full = [*map(arrays.to_jax_index, coords), *arrays.open_grid(rest, jnp)]
    return full, np.broadcast_shapes(arrays.common_shape([*full, use], "Coordinates"), rest)


def _offsets(route: Route, coords: list[Index], use: Mask) -> tuple[Index, Mask, tuple[int, ...]]:
    full, shape = _full_coordinates(route, coords, use)
    if not math.prod(route.shape):
        return jnp.zeros(shape, int), False, shape
    offsets, live = route.follow(full, jnp)
    return jnp.broadcast_to(offsets, shape), use if live is True else live & use, shape


def load(
    buffer: jax.Array | Decoded,
    route: Route,
    given: object,
    checked: bool,
    mask: ArrayLike | None,
    fill: ArrayLike,
) -> Any:
    coords, use = _locate(route, buffer.size, given, checked, mask)
    if isinstance(buffer, Decoded):
        full, shape = _full_coordinates(route, coords, use)
        return buffer.through(route, full, jnp, as_values(fill, buffer.dtype, shape, "fill"), use)
    offsets, live, shape = _offsets(route, coords, use)
    return gather(buffer.ravel(), [offsets], live, as_values(fill, buffer.dtype, shape, "fill"))


def store(
    buffer: jax.Array,
    route: Route,
    given: object,
    values: object,
    checked: bool,
    mask: ArrayLike | None,
) -> jax.Array:
    coords, use = _locate(route, buffer.size, given, checked, mask)
    route.check_writable()
    if coords and not arrays.is_traced(*coords, use):
        _refuse_repeats(coords, use)
    offsets, live, shape = _offsets(route, coords, use)
    values = jnp.broadcast_to(as_values(values, buffer.dtype, shape, "Values"), shape)
    if not buffer.size:
        return buffer
    targets = buffer.ravel().at[arrays.where(live, offsets, jnp.full(shape, buffer.size))]
    return targets.set(values, mode="drop", wrap_negative_indices=False).reshape(buffer.shape)


def _refuse_repeats(coords: list[Index], use: Mask) -> None:
    used = [at[np.broadcast_to(use, at.shape)] for at in coords]
    if tables.count_distinct(used) < len(used[0]):
        rows, counts = np.unique(np.transpose(used), axis=0, return_counts=True)
        raise Error(
            f"The coordinate {tuple(rows[np.argmax(counts)].tolist())} is stored to "
            f"{counts.max()} times, and JAX does not say which value wins. Mask off all but one."
        )


def check_lines(route: Route, stored: int, width: int) -> None:
    shape = route.shape
    if not shape or shape[-1] % width:
        raise Error(f"Lines of {width} do not divide the last axis of shape {shape}. Pad the view.")
    if not math.prod(shape):
        return
    xp = jnp if route.is_traced else np
    if xp is np:
        m = route.strided() or route.as_map()
        if isinstance(m, Layout) and m.vector_width(-1) % width == 0:
            return
        limits.check_table(m.size, "Checking these lines")
    check_size(shape, stored)
    offsets, live = route.follow(arrays.open_grid(shape, xp), xp)
    offsets, live = (xp.broadcast_to(x, shape).reshape(-1, width) for x in (offsets, live))
    runs = (offsets == offsets[:, :1] + xp.arange(width)) & (offsets[:, :1] % width == 0)
    good = (runs & live).all(axis=1) | ~live.any(axis=1)
    rule = f"A line of {width} must be consecutive elements, starting at a multiple of {width}."
    if xp is not np:
        arrays.report(good, rule)
    elif not good.all():
        line = int(np.argmin(good))
        at = tree.split(line * width, shape[::-1])[::-1]
        found = [
            int(x) if real else None for x, real in zip(offsets[line], live[line], strict=True)
        ]
        raise Error(
            f"{rule} The line at {at} has offsets {brief(found)}. "
            f"The widest that fits is {m.vector_width(-1)}."
        )
