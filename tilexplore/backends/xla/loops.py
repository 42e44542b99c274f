"""Loops and tests in JAX. The size of the result does not grow with the number of tiles.

A sequential loop is a scan. A parallel one is a scan over chunks, with vmap inside. A loop maps
over the tiles of each buffer that it cuts and writes, and carries the rest.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tilexplore import limits
from tilexplore.analysis import counting
from tilexplore.analysis.scalars import innermost
from tilexplore.backends.xla import skipping
from tilexplore.backends.xla.frame import FAULTS, Arrays, Frame, extended
from tilexplore.backends.xla.rules import RULES
from tilexplore.ir import program
from tilexplore.ir.bounds import walk_bounds
from tilexplore.ir.expressions import (
    Expression,
    Level,
    Operation,
    combine,
    evaluate,
    levels_in,
    start_of,
    variables_in,
)
from tilexplore.ir.ops import Load
from tilexplore.ir.program import Loop, Statement, When
from tilexplore.maps.arrays import Index

# An index with its tiles, or several of each in a stack.
Tiles = tuple[Index, Arrays]
# From a carry and an index with its tiles, to the next carry and the tiles as they are left.
Step = Callable[[Arrays, Tiles], tuple[Arrays, Arrays]]
# Below this many cells, an array's gradient is cheap however it is found.
TOKEN_CELLS = 2**16


def can_fault(body: Sequence[Statement]) -> bool:
    """Whether it has a take with no fill."""
    return any(each.can_fault for op, _ in program.ops_in(body) for each in (*op.reads, op.writes))


def _sliced(body: Sequence[Statement]) -> set[int]:
    """The numbers of the values that it reads parts of."""
    loads = (op for op, _ in program.ops_in(body) if isinstance(op, Load))
    return {op.source.value.number for op in loads if not op.source.is_whole}


def _state(body: Sequence[Statement], frame: Frame) -> Arrays:
    """What a body changes: buffers, the count of faults, and the tokens of what it reads."""
    numbers = {store.target.value.number for store in program.stores_in(body)}
    numbers |= {-n for n in _sliced(body) if -n in frame.arrays}
    return {n: frame.arrays[n] for n in sorted(numbers | ({FAULTS} if can_fault(body) else set()))}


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


def _chosen(test: jax.Array, after: Arrays, before: Arrays) -> Arrays:
    """A token is left as it is: a discarded tile sends no cotangent back to it."""
    return {n: x if n < 0 else jnp.where(test, x, before[n]) for n, x in after.items()}


def _in_chunks(
    step: Step, carry: Arrays, tiles: Tiles, level: Level, chunk: int
) -> tuple[Arrays, Arrays]:
    """Parallel tiles only add to what they share, so each may start from zero."""

    def batch(carry: Arrays, tiles: Tiles) -> tuple[Arrays, Arrays]:
        fresh = {n: x if n < 0 else jnp.zeros_like(x) for n, x in carry.items()}
        axes = {n: None if n < 0 else 0 for n in carry}
        mapped = jax.vmap(step, (None, 0), (axes, 0), axis_name=_axis_name(level))
        parts, done = mapped(fresh, tiles)
        return {n: x if n < 0 else carry[n] + x.sum(0, x.dtype) for n, x in parts.items()}, done

    count = len(tiles[0])
    if chunk == count:
        return batch(carry, tiles)
    grouped = jax.tree.map(lambda x: x.reshape(count // chunk, chunk, *x.shape[1:]), tiles)
    carry, done = jax.lax.scan(batch, carry, grouped)
    return carry, jax.tree.map(lambda x: x.reshape(count, *x.shape[2:]), done)


def _without_data(bound: Expression, symbol: str, loosest: int) -> Expression:
    """A bound that is the "min" or "max" of several, less those that only a run can know."""
    if isinstance(bound, Operation) and bound.symbol == symbol:
        return combine(symbol, *(_without_data(each, symbol, loosest) for each in bound[1:]))
    return loosest if variables_in(bound) else bound


class Stretch(NamedTuple):
    """So many steps of a walk from `start` on, which hold all that pass its test."""

    start: Expression
    steps: int


@dataclass(frozen=True)
class Lowering:
    """A way to run statements in JAX. `chunks` has how many tiles of each level go at once.

    If it `is_differentiated`, large arrays are read through tokens, and a test around a loop is
    transposed whole.
    """

    chunks: Mapping[Level, int]
    is_differentiated: bool

    def body(self, body: Sequence[Statement], frame: Frame) -> None:
        for statement in body:
            if isinstance(statement, Loop):
                tokens = self._new_tokens(statement, frame)
                frame.arrays |= tokens
                self.loop(statement, statement.levels, frame)
                for n in tokens:
                    del frame.arrays[n]
            elif isinstance(statement, When):
                self.when(statement, frame)
            else:
                RULES(statement, frame)

    def _new_tokens(self, loop: Loop, frame: Frame) -> Arrays:
        if not self.is_differentiated:
            return {}
        unchanged = (_sliced(loop.body) & frame.arrays.keys()) - _state(loop.body, frame).keys()
        arrays = {-n: frame.arrays[n] for n in sorted(unchanged) if -n not in frame.arrays}
        return {
            token: array
            for token, array in arrays.items()
            if jnp.issubdtype(array.dtype, jnp.inexact) and array.size >= TOKEN_CELLS
        }

    def when(self, when: When, frame: Frame) -> None:
        def taken(buffers: Arrays) -> Arrays:
            inner = frame.copy()
            inner.arrays |= buffers
            self.body(when.body, inner)
            return {n: inner.arrays[n] for n in buffers}

        test, buffers = evaluate(when.test, frame.at), _state(when.body, frame)
        has_loop = any(program.loops_in(when.body))
        if batched := [level for level in levels_in(when.test) if self.chunks.get(level, 1) > 1]:
            passing = jax.lax.psum(test.astype("int32"), tuple(sorted(map(_axis_name, batched))))
            frame.arrays |= jax.lax.cond(
                passing > 0, lambda old: _chosen(test, taken(old), old), lambda same: same, buffers
            )
        elif isinstance(test, jax.Array) and self.is_differentiated and has_loop:
            frame.arrays |= skipping.when(test, taken, buffers)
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
        cut = {
            store.target.value.number: min(store.target.axes_within(level))
            for store in program.stores_in(loop.body)
            if store.target.is_cut_by(level) and store.target.value not in frame.scattered
        }
        shapes = {n: frame.arrays[n].shape for n in cut}
        carry = {n: x for n, x in _state(loop.body, frame).items() if n not in cut}
        tiles = {n: _split(frame.arrays[n], axis, level) for n, axis in cut.items()}

        def step(carry: Arrays, each: Tiles) -> tuple[Arrays, Arrays]:
            inner = frame.copy()
            inner.at[level], pieces = each
            inner.arrays |= carry | pieces
            inner.pieces |= dict.fromkeys(cut.items(), level)
            self.loop(loop, rest, inner)
            return {n: inner.arrays[n] for n in carry}, {n: inner.arrays[n] for n in cut}

        # Without this on blocks and on steps both, a gradient keeps every tile of every step.
        is_last = all(each.count == 1 for each in rest)
        if level.count > 1 and is_last and (loop.grid or not level.parallel):
            step = jax.checkpoint(step, prevent_cse=False)
        real = level.extent - evaluate(start_of(level.outer), frame.at)
        has_empty = level.reach - level.span >= level.extent
        last = (real - 1) // level.span if has_empty else None
        numbers = jnp.arange(level.count, dtype="int32")
        if not rest and not cut and (stretch := self._stretch(loop)):
            first = jnp.clip(evaluate(stretch.start, frame.at), 0, level.count - stretch.steps)
            numbers = first + numbers[: stretch.steps]
        carry, tiles = self.iterate(loop, level, step, carry, (numbers, tiles), last)
        for n, axis in cut.items():
            joined = _join(tiles[n], axis, shapes[n])
            if has_empty:
                mirrored = jnp.minimum(jnp.arange(shapes[n][axis]), real - 1)
                joined = jnp.take(joined, mirrored, axis, mode="clip")
            frame.arrays[n] = joined
        frame.arrays |= carry

    def _stretch(self, loop: Loop) -> Stretch | None:
        """A scan has one length, so this is the longest that any block needs."""
        if (bounds := walk_bounds(loop)) is None:
            return None
        count = loop.levels[-1].count
        ends = _without_data(bounds.start, "max", 0), _without_data(bounds.stop, "min", count)
        outer = levels_in(*ends)
        deepest = list(innermost(outer).values())
        is_batched = any(self.chunks.get(level, 1) > 1 for level in outer)
        if is_batched or math.prod(level.tiles for level in deepest) > limits.table_cells():
            return None
        at = counting.grid_of(deepest)
        start, stop = (np.clip(evaluate(end, at), 0, count) for end in ends)
        steps = max(int(np.max(stop - start)), 1)
        return Stretch(ends[0], steps) if steps < count else None

    def iterate(
        self, loop: Loop, level: Level, step: Step, carry: Arrays, each: Tiles, last: Index | None
    ) -> tuple[Arrays, Arrays]:
        """Tiles after `last` have no cells, and a last chunk may be short of tiles. Each of those
        runs as a copy of the last real one, and is discarded."""
        (numbers, tiles), chunk = each, self.chunks.get(level, 1)
        if level.count == 1:
            carry, done = step(carry, (0, {n: each[0] for n, each in tiles.items()}))
            return carry, {n: each[None] for n, each in done.items()}
        if level.count % chunk:
            numbers = jnp.arange(level.count + -level.count % chunk, dtype="int32")
            last = level.count - 1 if last is None else jnp.minimum(last, level.count - 1)

        is_alone = all(self.chunks.get(each, 1) == 1 for each in level.chain)

        def guarded(carry: Arrays, each: Tiles) -> tuple[Arrays, Arrays]:
            assert last is not None
            if is_alone and not each[1]:  # which leaves a large buffer in place
                after = jax.lax.cond(each[0] <= last, lambda: step(carry, each)[0], lambda: carry)
                return after, {}
            after, done = step(carry, (jnp.minimum(each[0], last), each[1]))
            return _chosen(each[0] <= last, after, carry), done

        if last is not None:
            tiles = {n: each[jnp.minimum(numbers, last)] for n, each in tiles.items()}
        run = step if last is None else guarded
        if chunk == 1:
            return jax.lax.scan(run, carry, (numbers, tiles), reverse=loop.is_reversed)
        carry, done = _in_chunks(run, carry, (numbers, tiles), level, chunk)
        return carry, {n: each[: level.count] for n, each in done.items()}
