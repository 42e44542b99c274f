"""Each op in JAX.

Every tile has its full shape. Cells past the edge repeat the last real one, so they stay as finite
as it is, in gradients too. Reductions mask them, and stores drop them.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from tilexplore import dtypes
from tilexplore.backends import reductions
from tilexplore.backends.reductions import aligned
from tilexplore.backends.xla import accesses
from tilexplore.backends.xla.frame import Frame, Named, over
from tilexplore.ir.expressions import evaluate
from tilexplore.ir.ops import (
    Contract,
    Definition,
    Elementwise,
    Evaluate,
    Iota,
    Load,
    ReadScalar,
    Reduce,
    Scan,
    Store,
)
from tilexplore.ir.rules import Rules
from tilexplore.ir.types import TF32
from tilexplore.ir.values import Dim

RULES = Rules[Frame, None]("XLA")
# The narrow types that XLA multiplies as they are, on every device.
_NATIVE = {"bf16": "f32", "f16": "f32", "i8": "i32", "u8": "i32"}


def _define(op: Definition, tile: ArrayLike, frame: Frame) -> None:
    result = op.result
    tile = jax.lax.convert_element_type(tile, dtypes.numpy_dtype(result.dtype))
    frame.arrays[result.number] = jnp.broadcast_to(tile, [dim.length for dim in result.dims])


def _masked(named: Named, dims: Sequence[Dim], monoid: str, frame: Frame) -> jax.Array:
    array, axes = named
    for dim in dims:
        if dim.is_ragged:
            real = aligned(frame.unclipped(dim) < dim.extent, [dim.axis], axes)
            array = jnp.where(real, array, reductions.identity(monoid, array.dtype))
    masked: jax.Array = array
    return masked


@RULES.of(Load)
def _load(op: Load, frame: Frame) -> None:
    _define(op, accesses.read(op.source, frame), frame)


@RULES.of(Store)
def _store(op: Store, frame: Frame) -> None:
    buffer = op.target.value
    if buffer in frame.scattered:
        accesses.scatter(op.target, frame.named(op.source), frame, add=op.add)
        return
    piece = frame[buffer]  # which the loops around have cut down to exactly the target
    tile = aligned(*frame.named(op.source), buffer.axes).astype(piece.dtype)
    frame.arrays[buffer.number] = piece + tile if op.add else jnp.broadcast_to(tile, piece.shape)


@RULES.of(Elementwise)
def _elementwise(op: Elementwise, frame: Frame) -> None:
    axes = op.result.axes if op.operands else ()
    _define(op, over(op.formula.in_jax, axes, list(map(frame.named, op.operands))), frame)


@RULES.of(Iota)
def _iota(op: Iota, frame: Frame) -> None:
    _define(op, frame.coords(op.result.dims[0]), frame)


@RULES.of(Evaluate)
def _evaluate(op: Evaluate, frame: Frame) -> None:
    _define(op, evaluate(op.expression, frame.at), frame)


@RULES.of(ReadScalar)
def _read_scalar(op: ReadScalar, frame: Frame) -> None:
    frame.at[op.variable] = op.saturated(frame[op.source], jnp)


@RULES.of(Reduce)
def _reduce(op: Reduce, frame: Frame) -> None:
    cells, axes = frame[op.source].astype(reductions.working_type(op)), op.source.axes
    cells = _masked((cells, axes), op.over, op.monoid, frame)
    _define(op, reductions.fold(cells, axes, op, jnp), frame)


@RULES.of(Contract)
def _contract(op: Contract, frame: Frame) -> None:
    working, types = reductions.working_type(op), {each.dtype for each in op.operands}
    is_native = (
        op.monoid == "sum"
        and len(types) == 1
        and _NATIVE.get(min(types)) == dtypes.name_of(working)
    )
    named = [(frame[v] if is_native else frame[v].astype(working), v.axes) for v in op.operands]
    if op.monoid == "sum":
        # Both are masked, as either may repeat an infinity.
        factors = (_masked(each, op.over, "sum", frame) for each in named)
        # By default a GPU would round f32 factors to tf32, which only `astype("tf32")` asks for.
        tile = jnp.einsum(
            reductions.subscripts(*op.operands, op.result),
            *factors,
            precision="high" if types == {TF32} else None if is_native else "highest",
            preferred_element_type=working,
        )
    else:
        axes = (*(dim.axis for dim in op.over), *op.result.axes)
        sums = aligned(*named[0], axes) + aligned(*named[1], axes), axes
        tile = reductions.fold(_masked(sums, op.over, op.monoid, frame), axes, op, jnp)
    _define(op, tile, frame)


@RULES.of(Scan)
def _scan(op: Scan, frame: Frame) -> None:
    dim, axis, axes = op.along, op.source.dims.index(op.along), op.source.axes

    def flipped(tile: jax.Array) -> jax.Array:
        """The real cells in reverse, and still first."""
        if not dim.is_ragged:
            return jnp.flip(tile, axis)
        order = evaluate(dim.stop, frame.at) - 1 - frame.coords(dim)
        return jnp.take(tile, order, axis, mode="clip")

    def joined(earlier: jax.Array, later: jax.Array) -> jax.Array:
        return over(op.formula.in_jax, axes, [(earlier, axes), (later, axes)])

    cells = flipped(frame[op.source]) if op.reverse else frame[op.source]
    if dim.is_ragged:  # no result needs the cells past the edge, so none may overflow into one
        cells = _masked((cells, axes), [dim], "sum", frame)
    running = jax.lax.associative_scan(joined, cells, axis=axis)
    _define(op, flipped(running) if op.reverse else frame.mirrored(running, axis, dim), frame)
