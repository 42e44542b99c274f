"""Simple statements in JAX.

Every tile has its full shape. Cells past the edge repeat the last real one, so they stay as finite
as it is, in gradients too. Reductions mask them, and stores drop them.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from tilexplore import dtypes
from tilexplore.backends import reductions
from tilexplore.backends.reductions import aligned
from tilexplore.ir.expressions import Level, evaluate, start_of
from tilexplore.ir.program import Apply, Contract, Coords, Dim, Leaf, Load, Reduce, Store, Value
from tilexplore.maps.arrays import Index

# The number of a hidden buffer, which counts positions that were out of range.
FAULTS = 0
# An array and the names of its axes.
Named = tuple[Any, tuple[str, ...]]


@dataclass(frozen=True)
class Gathered:
    """An operand that is read cell by cell, by a function of one coordinate per axis."""

    read: Callable[[Sequence[Index]], jax.Array]
    # From a corner and a shape, if there is a quicker way to that box.
    box: Callable[[Sequence[Index], Sequence[int]], jax.Array | None]


@dataclass
class Frame:
    """`arrays` is by value number. Of a buffer that a loop cuts and writes, it has one piece."""

    arrays: dict[int, Any]
    at: dict[Level, Index]
    pieces: dict[tuple[int, str], Level]

    def copy(self) -> "Frame":
        return Frame(dict(self.arrays), dict(self.at), dict(self.pieces))

    def levels_left(self, value: Value, dim: Dim) -> tuple[Level, ...]:
        """The levels that lead from what `arrays` has of a value down to this tile of it."""
        held = self.base(value, dim.axis)
        return dim.cut.chain[len(held.chain) if held else 0 :] if dim.cut else ()

    def base(self, value: Value, axis: str) -> Level | None:
        return self.pieces.get((value.number, axis), value.dims[value.axes.index(axis)].cut)

    def unclipped(self, dim: Dim) -> jax.Array:
        positions: jax.Array = evaluate(dim.start, self.at) + jnp.arange(dim.length, dtype="int32")
        return positions

    def coords(self, dim: Dim) -> jax.Array:
        positions = self.unclipped(dim)
        return jnp.minimum(positions, dim.extent - 1) if dim.is_ragged else positions


def extended(array: jax.Array, axis: int, length: int) -> jax.Array:
    """At least `length` long, by repeating the edge."""
    missing = length - array.shape[axis]
    if missing <= 0:
        return array
    edge = jax.lax.index_in_dim(array, -1, axis)
    shape = [missing if n == axis else size for n, size in enumerate(array.shape)]
    return jnp.concatenate([array, jnp.broadcast_to(edge, shape)], axis)


def _over(function: Callable[..., Any], axes: Sequence[str], operands: Sequence[Named]) -> Any:
    """Map a function over named axes, which lead its result. An operand may lack any of them."""
    for axis in axes[::-1]:
        function = jax.vmap(function, [0 if axis in own else None for _, own in operands])
    ordered = (aligned(x, own, [axis for axis in axes if axis in own]) for x, own in operands)
    return function(*ordered)


def _pointed(load: Load, frame: Frame) -> tuple[dict[str, Named], list[Named]]:
    """Absolute positions, for each axis that is not read as one run, and where they are valid."""
    part, pick, found, valid = load.source, load.pick, {}, []
    is_gathered = isinstance(frame.arrays[part.value.number], Gathered)
    for dim in part.box:
        window, ends = part.window(dim.axis), None
        own: Named = (
            (frame.coords(dim), (dim.axis,)) if dim in part.dims else (frame.coords(dim)[0], ())
        )
        if pick and pick.axis == dim.axis:
            given = frame.arrays[pick.positions.number]
            signed = jnp.minimum(given, 2**31 - 1) if given.dtype == "uint32" else given
            own = (signed if signed.itemsize > 4 else signed.astype("int32")), pick.positions.axes
            ends = dim.start, dim.stop
        elif window:
            own, ends = (
                (own[0] + evaluate(window.shift, frame.at), own[1]),
                (window.low, window.high),
            )
        elif not is_gathered and not (
            pick and dim.axis in pick.positions.axes and dim in part.dims
        ):
            continue
        found[dim.axis] = own
        if ends:
            low, high = (evaluate(end, frame.at) for end in ends)
            valid.append(((own[0] >= low) & (own[0] < high), own[1]))
    return found, valid


def _read(load: Load, frame: Frame, pointed: dict[str, Named]) -> jax.Array:
    part, value, wanted = load.source, load.source.value, load.result.axes
    array = frame.arrays[value.number]
    if isinstance(array, Gathered):
        is_plain = not (
            load.pick or part.windows or value.repeated or any(dim.is_ragged for dim in part.box)
        )
        corner = [evaluate(dim.start, frame.at) for dim in part.box]
        box = array.box(corner, [dim.length for dim in part.box]) if is_plain else None
        if box is not None:
            return box.reshape([dim.length for dim in part.dims])
        coords = (
            jnp.clip(aligned(*pointed[dim.axis], wanted), 0, dim.extent - 1) for dim in part.box
        )
        return array.read(list(coords))
    starts: list[Named] = []
    sizes, runs = [], []
    for n, dim in enumerate(part.box):
        is_run = dim.axis not in pointed and dim in part.dims
        runs += [dim.axis] * is_run
        sizes.append(dim.length if is_run and dim.axis not in value.repeated else 1)
        if dim.axis in value.repeated:
            starts.append((0, ()))
        elif dim.axis in pointed:
            positions, axes = pointed[dim.axis]
            starts.append(
                (positions - evaluate(start_of(frame.base(value, dim.axis)), frame.at), axes)
            )
        else:
            left = frame.levels_left(value, dim)
            array = extended(
                array, n, sum((each.count - 1) * each.span for each in left) + dim.length
            )
            steps = [frame.at[each] * each.span for each in left if each.count > 1]
            starts.append((functools.reduce(operator.add, steps) if steps else 0, ()))

    def one(*at: Index) -> jax.Array:
        box = jax.lax.dynamic_slice(array, at, sizes, allow_negative_indices=False)
        return box.reshape(
            [size for size, axis in zip(sizes, value.axes, strict=True) if axis in runs]
        )

    mapped = [axis for axis in wanted if any(axis in axes for _, axes in starts)]
    tile = _over(one, mapped, [(jnp.asarray(at, int), axes) for at, axes in starts])
    read: jax.Array = aligned(tile, [*mapped, *runs], wanted)
    return read


def _load(load: Load, frame: Frame) -> jax.Array:
    result, pick = load.result, load.pick
    dtype = dtypes.numpy_dtype(result.dtype)
    pointed, valid = _pointed(load, frame)
    fill = pick.fill.value if pick and pick.fill else dtype.type(0)
    has_cells = all(dim.extent for dim in load.source.box)
    tile = _read(load, frame, pointed) if has_cells else jnp.asarray(fill)
    for inside, axes in valid:
        tile = jnp.where(aligned(inside, axes, result.axes), tile, fill)
    if pick and not pick.fill:
        frame.arrays[FAULTS] = frame.arrays[FAULTS] + jnp.any(~valid[0][0])
    return tile


def _masked(named: Named, over: Sequence[Dim], monoid: str, frame: Frame) -> jax.Array:
    array, axes = named
    for dim in over:
        if dim.is_ragged:
            real = aligned(frame.unclipped(dim) < dim.extent, [dim.axis], axes)
            array = jnp.where(real, array, reductions.identity(monoid, array.dtype))
    masked: jax.Array = array
    return masked


def _combine(statement: Contract | Reduce, frame: Frame) -> Any:
    dtype, over, monoid = reductions.working_type(statement), statement.over, statement.monoid
    values = statement.operands if isinstance(statement, Contract) else (statement.source,)
    named = [(frame.arrays[value.number].astype(dtype), value.axes) for value in values]
    if isinstance(statement, Contract) and monoid == "sum":
        # Both are masked, as either may repeat an infinity.
        factors = (_masked(each, over, monoid, frame) for each in named)
        return jnp.einsum(reductions.subscripts(*values, statement.result), *factors)
    if isinstance(statement, Contract):
        axes = (*(dim.axis for dim in over), *statement.result.axes)
        named = [(aligned(*named[0], axes) + aligned(*named[1], axes), axes)]
    return reductions.fold(_masked(named[0], over, monoid, frame), named[0][1], statement, jnp)


def _store(store: Store, frame: Frame) -> None:
    """The loops around have cut the buffer down to exactly the target."""
    buffer, source = store.target.value, store.source
    piece = frame.arrays[buffer.number]
    tile = aligned(frame.arrays[source.number], source.axes, buffer.axes).astype(piece.dtype)
    frame.arrays[buffer.number] = piece + tile if store.add else jnp.broadcast_to(tile, piece.shape)


def run(leaf: Leaf, frame: Frame) -> None:
    if isinstance(leaf, Store):
        _store(leaf, frame)
        return
    result = leaf.result
    if isinstance(leaf, Load):
        tile = _load(leaf, frame)
    elif isinstance(leaf, Apply):
        operands = [(frame.arrays[value.number], value.axes) for value in leaf.operands]
        tile = _over(leaf.formula.in_jax, result.axes if operands else (), operands)
    elif isinstance(leaf, Contract | Reduce):
        tile = _combine(leaf, frame)
    elif isinstance(leaf, Coords):
        tile = frame.coords(result.dims[0])
    else:
        tile = evaluate(leaf.expression, frame.at)
    tile = jax.lax.convert_element_type(tile, dtypes.numpy_dtype(result.dtype))
    frame.arrays[result.number] = jnp.broadcast_to(tile, [dim.length for dim in result.dims])
