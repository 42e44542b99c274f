"""A Program as a JAX function of its inputs."""

import functools
import math
from collections.abc import Callable, Collection, Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from tilexplore import dtypes
from tilexplore.backends.xla import chunks, tangents
from tilexplore.backends.xla.frame import FAULTS, Frame, Lazy, extended
from tilexplore.backends.xla.loops import Lowering
from tilexplore.ir.expressions import Level, Variable, variables_in
from tilexplore.ir.operands import Operand
from tilexplore.ir.program import Program, tests_on
from tilexplore.ir.values import Value
from tilexplore.maps import arrays
from tilexplore.maps.arrays import Index
from tilexplore.views.decoded import Decoded
from tilexplore.views.view import View

Function = Callable[..., tuple[list[jax.Array], jax.Array]]
# A view with more cells than this, and than its buffer, is never written out whole.
UNFOLDED_CELLS = 2**24


def _lazy(view: View, operand: Operand, sizes: Mapping[str, int]) -> Lazy:
    def read(coords: Sequence[Index]) -> jax.Array:
        joined = operand.joined(coords, sizes, view.ndim)
        if isinstance(view.buffer, Decoded):
            return view.buffer.through(view._route, joined, jnp, 0)  # type: ignore[no-any-return]
        return view.load(tuple(joined), checked=True)

    def box(corner: Sequence[Index], shape: Sequence[int]) -> jax.Array | None:
        order = view._route.permutation()
        if (
            not isinstance(view.buffer, Decoded)
            or order is None
            or not len(order) == len(shape) == len(operand.groups)
        ):
            return None
        stored = np.argsort(order).tolist()
        found = view.buffer.box([corner[n] for n in stored], [shape[n] for n in stored])
        if found is None or order == sorted(order):
            return found
        # XLA would fuse the transpose in, and decode across the rows.
        return jnp.transpose(jax.lax.optimization_barrier(found), order)

    return Lazy(read, box)


def _given(traced: Program, operand: Operand, given: jax.Array | View) -> jax.Array | Lazy:
    """An input, with its axes split."""
    if isinstance(given, View):
        is_large = math.prod(given.shape) > max(UNFOLDED_CELLS, given.buffer.size)
        if not operand.is_updated and (is_large or isinstance(given.buffer, Decoded)):
            return _lazy(given, operand, traced.sizes)
        given = given.read()
    return given.reshape(operand.split_shape(traced.sizes))


def _padded(traced: Program, value: Value, array: jax.Array) -> jax.Array:
    """To whole tiles, once and not at each access."""
    for access in (each for op, _ in traced.ops for each in (*op.reads, op.writes)):
        for n, index in enumerate(access.indices if access.value == value else ()):
            if index.is_aligned and index.dim.cut and array.size and not access.is_repeated(n):
                array = extended(array, n, index.dim.cut.reach)
    return array


def lower(
    traced: Program,
    devices: Mapping[Level, tuple[str, ...]] | None = None,
    wide: Collection[str] = (),
) -> Function:
    """A function from the inputs to the outputs, and to a count of faults.

    Inside shard_map, `devices` has the mesh axes whose index each such level stands for. The
    outputs named in `wide` are kept, and given, in f32.
    """
    for axis, size in traced.sizes.items():
        reach = max([size, *(level.reach for level in traced.levels if level.axis == axis)])
        arrays.check_jax_range(reach, f"Axis {axis}")

    scattered = chunks.scattered(traced)

    def run(lowering: Lowering, *inputs: jax.Array | View) -> tuple[list[jax.Array], jax.Array]:
        at: dict[Level | Variable, Index] = {
            level: jax.lax.axis_index(names) for level, names in (devices or {}).items()
        }
        frame = Frame({FAULTS: jnp.zeros((), "float32")}, at, scattered)
        given = {value: x for (_, value), x in zip(traced.inputs, inputs, strict=True)}
        for operand, value in zip(traced.operands, traced.values, strict=True):
            dtype = dtypes.numpy_dtype("f32" if operand.name in wide else value.dtype)
            array = (
                _given(traced, operand, given[value])
                if value in given
                else jnp.zeros(operand.split_shape(traced.sizes), dtype)
            )
            if isinstance(array, Lazy):
                frame.lazy[value] = array
            elif value in scattered or not value.mutable:
                frame.arrays[value.number] = _padded(traced, value, array)
            else:
                frame.arrays[value.number] = array
        lowering.body(traced.body, frame)
        outputs = [
            frame[value][tuple(map(slice, each.split_shape(traced.sizes)))].reshape(each.shape)
            for each, value in traced.results
        ]
        return outputs, jax.lax.stop_gradient(frame.arrays[FAULTS])

    # A tile that is computed and then discarded may hold NaN, which a gradient would spread.
    fast, careful = (
        functools.partial(run, Lowering(chunks.plan(traced, speculates=not each), each))
        for each in (False, True)
    )
    # Under vmap a test of data becomes a select, which JAX cannot transpose inside a custom rule.
    is_tested = any(variables_in(*tests_on(path)) for _, path in traced.ops)
    function: Function = careful if is_tested else tangents.with_derivative(fast, careful)
    function.__name__ = traced.name
    return function
