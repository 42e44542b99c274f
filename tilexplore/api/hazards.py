"""What can be wrong with a kernel besides its answer, and why an answer may be wrong."""

from collections.abc import Iterator, Mapping, Sequence

import jax.numpy as jnp
import numpy as np

from tilexplore import dtypes, limits
from tilexplore.analysis import counting, scalars
from tilexplore.backends.numpy.memory import Data
from tilexplore.backends.numpy.replay import show_indices
from tilexplore.backends.numpy.runner import Runner, statements_in
from tilexplore.ir import expressions, program
from tilexplore.ir.expressions import Level
from tilexplore.ir.ops import Contract, Load, Store
from tilexplore.ir.program import Path, Program
from tilexplore.ir.values import Value


def stores_to(traced: Program, value: Value) -> list[tuple[Store, Path]]:
    return [
        (op, path) for op, path in traced.ops if isinstance(op, Store) and op.target.value == value
    ]


def written_cells(traced: Program, value: Value) -> np.ndarray:
    """Whether any store may reach each cell. An axis that no test depends on has length 1.

    A kernel that writes by windows, gathers or tests of data may mean to leave some at zero.
    """
    written = np.zeros((1,) * len(value.dims), bool)
    for store, path in stores_to(traced, value):
        if not store.target.is_aligned or store.target.is_renamed:
            return np.ones((1,) * len(value.dims), bool)
        tests = program.tests_on(path)
        tested = scalars.innermost(level for test in tests for level in expressions.levels_in(test))
        # A sum of no terms is rightly zero.
        if not all(level.extent for level in program.levels_on(path)):
            tests, tested = (), {}
        passed = scalars.may_pass(tests, counting.grid_of(list(tested.values())), {})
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
    return {
        level: level.index_at(cell[axis])
        for store, _ in stores_to(traced, value)
        for axis, index in zip(value.axes, store.target.indices, strict=True)
        for level in (index.dim.cut.chain if index.dim.cut else ())
        if index.stays_within(level)
    }


def first_nan(traced: Program, inputs: Sequence[Data], block: Mapping[Level, int]) -> str | None:
    """Replay a block, as far as the first statement that gives a NaN."""
    chosen = {level: index for level, index in block.items() if level.parallel}
    if statements_in(traced, chosen) > limits.REPLAYED_STATEMENTS:
        return None
    runner = Runner(traced, inputs, chosen)
    for op in runner:
        part = op.writes
        if (
            jnp.issubdtype(dtypes.numpy_dtype(part.value.dtype), jnp.inexact)
            and np.isnan(runner.memory.tile(part)).any()
        ):
            at = show_indices(runner.memory.at)
            if isinstance(op, Load) and op.source.value in traced.values:
                name = traced.name_of(op.source.value)
                return f"It comes from the input {name}, read{at} at {op.site}"
            return f"The first is made{at} at {op.site}"
    return None


def overwrites(traced: Program) -> Iterator[str]:
    """A walk that assigns to the same cells at each step, and never reads them, keeps the last."""
    for op, path in traced.ops:
        if (
            not isinstance(op, Store)
            or op.add
            or program.tests_on(path)
            or not op.target.is_aligned
        ):
            continue
        for loop in path:
            assert isinstance(loop, program.Loop)
            read = {part.value for each, _ in program.ops_in(loop.body) for part in each.reads}
            for level in loop.levels:
                outlives = op in program.stores_in(loop.body) and op.target.value not in read
                if level.count > 1 and outlives and not op.target.is_cut_by(level):
                    yield (
                        f"Each step along {level.axis} overwrites "
                        f"{traced.name_of(op.target.value)}, so only the last counts. Should "
                        f"this be +=? See {op.site}"
                    )


def narrow_sums(traced: Program) -> Iterator[str]:
    for op, path in traced.ops:
        if isinstance(op, Store) and op.add and (buffer := op.target.value).bits < op.source.bits:
            levels = program.levels_on(path)
            if any(level.count > 1 and not op.target.is_cut_by(level) for level in levels):
                yield (
                    f"{traced.name_of(buffer)} is {buffer.dtype}, so the sum is rounded at each "
                    f"step. Add up in a {op.source.dtype} buffer. See {op.site}"
                )


def diagonals(traced: Program) -> Iterator[str]:
    """A product whose factors both have an axis that it keeps pairs each position with itself."""
    for op, _ in traced.ops:
        if isinstance(op, Contract):
            left, right = (each.dims for each in op.operands)
            for dim in (each for each in left if each in right and each not in op.over):
                yield (
                    f"Both factors of a product have axis {dim.axis}, which is not summed, so it "
                    f"gives only the diagonal. For all pairs, give one another name for it, as in "
                    f'.rename({dim.axis}="other"). See {op.site}'
                )
