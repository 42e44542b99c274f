"""What the ops of one iteration see: arrays, loop indices and variables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp

from tilexplore.backends.reductions import aligned
from tilexplore.ir.expressions import Level, Variable, evaluate
from tilexplore.ir.values import Dim, Value
from tilexplore.maps.arrays import Index

# The number of a hidden buffer, which counts positions that were out of range.
FAULTS = 0
# By the number of each value.
Arrays = dict[int, jax.Array]
# The operands of a JAX primitive, and the axis of each that `vmap` maps.
Flat = Sequence[jax.Array]
Axes = Sequence[int | None]
# An array and the names of its axes.
Named = tuple[Index, tuple[str, ...]]


@dataclass(frozen=True)
class Lazy:
    """An operand that is read cell by cell, by a function of one coordinate per axis."""

    read: Callable[[Sequence[Index]], jax.Array]
    # From a corner and a shape, if there is a quicker way to that box.
    box: Callable[[Sequence[Index], Sequence[int]], jax.Array | None]


@dataclass
class Frame:
    """The values that are in scope, and where the loops are `at`.

    `arrays` is by value number, and has a value's tangent token at minus that number. Of a buffer
    that a loop cuts and writes, it has one piece: `pieces` has the level, by the buffer's number
    and axis. A `scattered` buffer is never cut, and is written in place. A `lazy` operand has no
    array.
    """

    arrays: Arrays
    at: dict[Level | Variable, Index]
    scattered: frozenset[Value]
    lazy: dict[Value, Lazy] = field(default_factory=dict)
    pieces: dict[tuple[int, int], Level] = field(default_factory=dict)

    def __getitem__(self, value: Value) -> jax.Array:
        return self.arrays[value.number]

    def named(self, value: Value) -> Named:
        return self[value], value.axes

    def copy(self) -> "Frame":
        return replace(self, arrays=dict(self.arrays), at=dict(self.at), pieces=dict(self.pieces))

    def base(self, value: Value, axis: int) -> Level | None:
        """The level whose tile `arrays` has, along one axis of a value."""
        return self.pieces.get((value.number, axis), value.dims[axis].cut)

    def levels_left(self, value: Value, axis: int, dim: Dim) -> tuple[Level, ...]:
        """The levels that lead from what `arrays` has of a value down to this tile of it."""
        held = self.base(value, axis)
        return dim.cut.chain[len(held.chain) if held else 0 :] if dim.cut else ()

    def unclipped(self, dim: Dim) -> jax.Array:
        positions: jax.Array = evaluate(dim.start, self.at) + jnp.arange(dim.length, dtype="int32")
        return positions

    def coords(self, dim: Dim) -> jax.Array:
        positions = self.unclipped(dim)
        return jnp.minimum(positions, dim.extent - 1) if dim.is_ragged else positions

    def mirrored(self, array: jax.Array, axis: int, dim: Dim) -> jax.Array:
        """With the cells past the edge of a dim made copies of the last real one."""
        if not dim.is_ragged:
            return array
        return jnp.take(array, self.coords(dim) - evaluate(dim.start, self.at), axis, mode="clip")


def extended(array: jax.Array, axis: int, length: int) -> jax.Array:
    """At least `length` long, by repeating the edge."""
    missing = length - array.shape[axis]
    if missing <= 0:
        return array
    edge = jax.lax.index_in_dim(array, -1, axis)
    shape = [missing if n == axis else size for n, size in enumerate(array.shape)]
    return jnp.concatenate([array, jnp.broadcast_to(edge, shape)], axis)


def over(
    function: Callable[..., jax.Array], axes: Sequence[str], operands: Sequence[Named]
) -> jax.Array:
    """Map a function over named axes, which lead its result. An operand may lack any of them."""
    for axis in axes[::-1]:
        function = jax.vmap(function, [0 if axis in own else None for _, own in operands])
    ordered = (aligned(x, own, [axis for axis in axes if axis in own]) for x, own in operands)
    return function(*ordered)
