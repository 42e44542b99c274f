"""What can be wrong with a kernel besides its answer, and why an answer may be wrong."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from tilexplore import dtypes, limits
from tilexplore.analysis import counting
from tilexplore.backends.numpy import replay
from tilexplore.ir import expressions, program
from tilexplore.ir.expressions import Level
from tilexplore.ir.program import Load, Path, Program, Store, Value


def stores_to(traced: Program, value: Value) -> list[tuple[Store, Path]]:
    return [
        (leaf, path)
        for leaf, path in traced.leaves
        if isinstance(leaf, Store) and leaf.target.value == value
    ]


def written_cells(traced: Program, value: Value) -> Any:
    """Whether any store reaches each cell. An axis that no test depends on has length 1."""
    written = np.zeros((1,) * len(value.dims), bool)
    for store, path in stores_to(traced, value):
        tests = counting.tests_on(path)
        tested = counting.innermost(
            level for test in tests for level in expressions.levels_in(test)
        )
        # A sum of no terms is rightly zero.
        if not all(level.extent for level in program.levels_on(path)):
            tests, tested = (), {}
        passed = counting.passing(tests, counting.grid_of(list(tested.values())))
        passed = np.broadcast_to(passed, [level.tiles for level in tested.values()])
        cuts = {dim.axis: dim.cut for dim in store.target.box if dim.cut and dim.axis in tested}
        for n, (axis, level) in enumerate(tested.items()):
            span = max(cuts[axis].span, level.span) if axis in cuts else level.extent
            starts = np.arange(0, level.extent, span) // level.span
            passed = np.logical_or.reduceat(passed, starts, n)
            if axis in cuts:
                passed = passed.take(np.arange(level.extent) // span, n)
        kept = [axis for axis in tested if axis in cuts]
        shape = [traced.sizes[axis] for axis in kept]
        order = [kept.index(axis) for axis in value.axes if axis in kept]
        spread = [traced.sizes[axis] if axis in kept else 1 for axis in value.axes]
        written = written | passed.reshape(shape).transpose(order).reshape(spread)
    return written


def block_of(traced: Program, value: Value, cell: Mapping[str, int]) -> dict[Level, int]:
    """The indices of the loops that write one cell of an output."""
    cuts = [dim.cut for store, _ in stores_to(traced, value) for dim in store.target.box if dim.cut]
    return {level: level.index_at(cell[level.axis]) for cut in cuts for level in cut.chain}


def first_nan(traced: Program, inputs: Sequence[Any], block: Mapping[Level, int]) -> str | None:
    """Replay a block, as far as the first statement that gives a NaN."""
    chosen = {level: index for level, index in block.items() if level.parallel}
    if replay.statements_in(traced, chosen) > limits.REPLAYED_STATEMENTS:
        return None
    runner = replay.Runner(traced, inputs, chosen)
    for leaf in runner:
        part = program.changed(leaf)
        if (
            jnp.issubdtype(dtypes.numpy_dtype(part.value.dtype), jnp.inexact)
            and np.isnan(runner.memory.tile(part)).any()
        ):
            at = show_indices(runner.memory.at)
            if isinstance(leaf, Load) and leaf.source.value in traced.values:
                name = traced.name_of(leaf.source.value)
                return f"It comes from the input {name}, read{at} at {leaf.site}"
            return f"The first is made{at} at {leaf.site}"
    return None


def show_indices(at: Mapping[Level, int]) -> str:
    listed = ", ".join(f"{axis}={n}" for axis, n in replay.indices_by_axis(at).items())
    return f" in tile {listed}" if listed else ""


def overwrites(traced: Program) -> Iterator[str]:
    """A walk that assigns to the same cells at each step, and never reads them, keeps the last."""
    for leaf, path in traced.leaves:
        if not isinstance(leaf, Store) or leaf.add or counting.tests_on(path):
            continue
        for loop in path:
            assert isinstance(loop, program.Loop)
            read = {
                part.value
                for each, _ in program.leaves(loop.body)
                for part in program.parts_read(each)
            }
            for level in loop.levels:
                outlives = leaf in program.stores_in(loop.body) and leaf.target.value not in read
                if level.count > 1 and outlives and not leaf.target.is_cut_by(level):
                    yield (
                        f"Each step along {level.axis} overwrites "
                        f"{traced.name_of(leaf.target.value)}, so only the last counts. Should "
                        f"this be +=? See {leaf.site}"
                    )


def narrow_sums(traced: Program) -> Iterator[str]:
    for leaf, path in traced.leaves:
        if (
            isinstance(leaf, Store)
            and leaf.add
            and (buffer := leaf.target.value).bits < leaf.source.bits
        ):
            levels = program.levels_on(path)
            if any(level.count > 1 and not leaf.target.is_cut_by(level) for level in levels):
                yield (
                    f"{traced.name_of(buffer)} is {buffer.dtype}, so the sum is rounded at each "
                    f"step. Add up in a {leaf.source.dtype} buffer. See {leaf.site}"
                )
