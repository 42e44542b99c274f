"""A Program as a JAX function. Its size does not grow with the number of tiles.

A sequential loop is a scan. A parallel one is a scan over chunks, with vmap inside. Nothing
scatters: a loop maps over the tiles of each buffer that it cuts and writes, and carries the rest.
"""

import functools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tilexplore import dtypes
from tilexplore.backends.xla import chunks, rules
from tilexplore.backends.xla.rules import FAULTS, Frame, Gathered, extended
from tilexplore.ir import program
from tilexplore.ir.expressions import Level, evaluate, levels_in, start_of
from tilexplore.ir.operands import Operand
from tilexplore.ir.program import Load, Loop, Program, Statement, Value, When
from tilexplore.maps import arrays
from tilexplore.maps.arrays import Index
from tilexplore.views.decoded import Decoded
from tilexplore.views.view import View

Arrays = dict[int, jax.Array]
# A view with more cells than this, and than its buffer, is never written out whole.
UNFOLDED_CELLS = 2**24


def can_fault(body: Sequence[Statement]) -> bool:
    """Whether it has a take with no fill."""
    picks = (leaf.pick for leaf, _ in program.leaves(body) if isinstance(leaf, Load))
    return any(pick and not pick.fill for pick in picks)


def _written(body: Sequence[Statement]) -> list[int]:
    numbers = {store.target.value.number for store in program.stores_in(body)}
    return sorted(numbers | ({FAULTS} if can_fault(body) else set()))


def _split(array: jax.Array, axis: int, level: Level) -> jax.Array:
    """The tiles, stacked along a new first axis."""
    whole, shape = extended(array, axis, level.count * level.span), array.shape
    return jnp.moveaxis(
        whole.reshape(*shape[:axis], level.count, level.span, *shape[axis + 1 :]), axis, 0
    )


def _join(tiles: jax.Array, axis: int, shape: tuple[int, ...]) -> jax.Array:
    length = tiles.shape[0] * tiles.shape[axis + 1]
    whole = jnp.moveaxis(tiles, 0, axis).reshape(*shape[:axis], length, *shape[axis + 1 :])
    return jax.lax.slice_in_dim(whole, 0, shape[axis], axis=axis)


def _axis_name(level: Level) -> str:
    return f"tilexplore {level.number}"


def _in_chunks(
    step: Callable[..., Any], carry: Arrays, tiles: Any, level: Level, chunk: int
) -> Any:
    """Parallel tiles only add to what they share, so each may start from zero."""
    count = level.count

    def batch(carry: Arrays, tiles: Any) -> Any:
        parts, done = jax.vmap(step, (None, 0), axis_name=_axis_name(level))(
            jax.tree.map(jnp.zeros_like, carry), tiles
        )
        return {n: total + parts[n].sum(0, total.dtype) for n, total in carry.items()}, done

    if chunk == count:
        return batch(carry, tiles)
    grouped = jax.tree.map(lambda x: x.reshape(count // chunk, chunk, *x.shape[1:]), tiles)
    carry, done = jax.lax.scan(batch, carry, grouped)
    return carry, jax.tree.map(lambda x: x.reshape(count, *x.shape[2:]), done)


class Lowering:
    def __init__(self, sizes: Mapping[Level, int]) -> None:
        self.chunks = sizes

    def body(self, body: Sequence[Statement], frame: Frame) -> None:
        for statement in body:
            if isinstance(statement, Loop):
                self.loop(statement, statement.levels, frame)
            elif isinstance(statement, When):
                self.when(statement, frame)
            else:
                rules.run(statement, frame)

    def when(self, when: When, frame: Frame) -> None:
        def taken(buffers: Arrays) -> Arrays:
            inner = frame.copy()
            inner.arrays |= buffers
            self.body(when.body, inner)
            return {n: inner.arrays[n] for n in buffers}

        test, buffers = (
            evaluate(when.test, frame.at),
            {n: frame.arrays[n] for n in _written(when.body)},
        )
        if batched := [level for level in levels_in(when.test) if self.chunks.get(level, 1) > 1]:

            def chosen(before: Arrays) -> Arrays:
                return {n: jnp.where(test, after, before[n]) for n, after in taken(before).items()}

            passing = jax.lax.psum(test.astype("int32"), tuple(sorted(map(_axis_name, batched))))
            frame.arrays |= jax.lax.cond(passing > 0, chosen, lambda same: same, buffers)
        elif isinstance(test, jax.Array):
            frame.arrays |= jax.lax.cond(test, taken, lambda same: same, buffers)
        elif test:
            frame.arrays |= taken(buffers)

    def loop(self, loop: Loop, levels: Sequence[Level], frame: Frame) -> None:
        if not levels:
            self.body(loop.body, frame)
            return
        level, rest = levels[0], levels[1:]
        if not level.count:
            return
        targets = [store.target for store in program.stores_in(loop.body)]
        cut = {
            t.value.number: t.value.axes.index(level.axis) for t in targets if t.is_cut_by(level)
        }
        shapes = {n: frame.arrays[n].shape for n in cut}
        carry = {n: frame.arrays[n] for n in _written(loop.body) if n not in cut}
        tiles = {n: _split(frame.arrays[n], axis, level) for n, axis in cut.items()}

        def step(carry: Arrays, each: tuple[Index, Arrays]) -> tuple[Arrays, Arrays]:
            inner = frame.copy()
            inner.at[level], pieces = each
            inner.arrays |= carry | pieces
            inner.pieces |= {(n, level.axis): level for n in cut}
            self.loop(loop, rest, inner)
            return {n: inner.arrays[n] for n in carry}, {n: inner.arrays[n] for n in cut}

        # Without this on blocks and on steps both, a gradient keeps every tile of every step.
        is_last = all(each.count == 1 for each in rest)
        if level.count > 1 and is_last and (loop.grid or not level.parallel):
            step = jax.checkpoint(step, prevent_cse=False)
        real = level.extent - evaluate(start_of(level.outer), frame.at)
        has_empty = level.reach - level.span >= level.extent
        last = (real - 1) // level.span if has_empty else None
        carry, tiles = self.iterate(level, step, carry, tiles, last)
        for n, axis in cut.items():
            joined = _join(tiles[n], axis, shapes[n])
            if has_empty:
                mirrored = jnp.minimum(jnp.arange(shapes[n][axis]), real - 1)
                joined = jnp.take(joined, mirrored, axis, mode="clip")
            frame.arrays[n] = joined
        frame.arrays |= carry

    def iterate(
        self,
        level: Level,
        step: Callable[..., Any],
        carry: Arrays,
        tiles: Arrays,
        last: Index | None,
    ) -> Any:
        """Tiles after `last` have no cells. Each runs as a copy of that one, and is discarded."""
        if level.count == 1:
            carry, done = step(carry, (0, {n: each[0] for n, each in tiles.items()}))
            return carry, {n: each[None] for n, each in done.items()}
        numbers = jnp.arange(level.count, dtype="int32")

        def guarded(carry: Arrays, each: tuple[Index, Arrays]) -> Any:
            assert last is not None
            after, done = step(carry, (jnp.minimum(each[0], last), each[1]))
            return {n: jnp.where(each[0] <= last, after[n], carry[n]) for n in carry}, done

        if last is not None:
            tiles = {n: each[jnp.minimum(numbers, last)] for n, each in tiles.items()}
        run, chunk = step if last is None else guarded, self.chunks.get(level, 1)
        if chunk == 1:
            return jax.lax.scan(run, carry, (numbers, tiles))
        return _in_chunks(run, carry, (numbers, tiles), level, chunk)


def _gathered(view: View, operand: Operand, sizes: Mapping[str, int]) -> Gathered:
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

    return Gathered(read, box)


def _prepared(traced: Program, operand: Operand, value: Value, given: jax.Array | View) -> Any:
    """An input, with its axes split, and padded once to whole tiles."""
    if isinstance(given, View):
        is_packed = isinstance(given.buffer, Decoded)
        if is_packed or math.prod(given.shape) > max(UNFOLDED_CELLS, given.buffer.size):
            return _gathered(given, operand, traced.sizes)
        given = given.read()
    array = given.reshape(operand.split_shape(traced.sizes))
    loads = [
        leaf for leaf, _ in traced.leaves if isinstance(leaf, Load) and leaf.source.value == value
    ]
    for load in loads:
        for axis, dim in enumerate(load.source.box):
            if dim.cut and dim.extent and dim.axis not in value.repeated:
                array = extended(array, axis, dim.cut.reach)
    return array


def lower(
    traced: Program,
    devices: Mapping[Level, tuple[str, ...]] | None = None,
    wide: Collection[str] = (),
) -> Callable[..., tuple[list[jax.Array], jax.Array]]:
    """A function from the inputs to the outputs, and to a count of faults.

    Inside shard_map, `devices` has the mesh axes whose index each such level stands for. The
    outputs named in `wide` are kept, and given, in f32.
    """
    for axis, size in traced.sizes.items():
        reach = max([size, *(level.reach for level in traced.levels if level.axis == axis)])
        arrays.check_jax_range(reach, f"Axis {axis}")

    def run(
        sizes: Mapping[Level, int], *inputs: jax.Array | View
    ) -> tuple[list[jax.Array], jax.Array]:
        at = {level: jax.lax.axis_index(names) for level, names in (devices or {}).items()}
        frame = Frame({FAULTS: jnp.zeros((), "float32")}, dict(at), {})
        for (operand, value), given in zip(traced.inputs, inputs, strict=True):
            frame.arrays[value.number] = _prepared(traced, operand, value, given)
        for operand, value in traced.outputs:
            shape = operand.split_shape(traced.sizes)
            frame.arrays[value.number] = jnp.zeros(
                shape, dtypes.numpy_dtype("f32" if operand.name in wide else value.dtype)
            )
        Lowering(sizes).body(traced.body, frame)
        outputs = [frame.arrays[value.number].reshape(each.shape) for each, value in traced.results]
        return outputs, jax.lax.stop_gradient(frame.arrays[FAULTS])

    exact, fast = (chunks.plan(traced, speculates=each) for each in (False, True))
    function: Any = functools.partial(run, exact)
    if fast != exact:
        # A tile that is computed and then discarded may hold NaN, which a gradient would spread.
        careful, function = function, jax.custom_jvp(functools.partial(run, fast))
        function.defjvp(functools.partial(jax.jvp, careful))
    function.__name__ = traced.name
    return function  # type: ignore[no-any-return]
