"""`Replay`: a run in NumPy, with what it leaves in memory and each step on the way."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tilexplore import dtypes, limits
from tilexplore.analysis.traffic import Traffic
from tilexplore.backends.numpy.memory import Boxed, Data, check_size
from tilexplore.backends.numpy.probes import scalars_of
from tilexplore.backends.numpy.runner import Runner, statements_in
from tilexplore.errors import Error, TooLarge, brief, integers
from tilexplore.ir.access import Access, Span
from tilexplore.ir.expressions import Indices, Level, evaluate
from tilexplore.ir.program import Program


def choose(traced: Program, wanted: Mapping[str, object]) -> dict[Level, int]:
    """An index is for the outermost loop on its axis, and a tuple for the loops inside that too."""
    chosen: dict[Level, int] = {}
    for axis, given in wanted.items():
        numbers = integers(given, f"The index of {axis}", least=0)
        for depth, number in enumerate(numbers, 1):
            levels = [
                each for each in traced.levels if each.axis == axis and len(each.chain) == depth
            ]
            if not any(number < level.count for level in levels):
                loops = ", ".join(f"{level.axis} ({level.count} tiles)" for level in traced.levels)
                raise Error(
                    f"There is no tile {axis}={brief(given)}. The loops are over "
                    f"{loops or 'nothing'}."
                )
            chosen |= dict.fromkeys(levels, number)
    return chosen


class Event(NamedTuple):
    """One statement that ran: its line, its text in the listing, the loops' indices, its tile."""

    line: int
    statement: str
    at: dict[str, int | tuple[int, ...]]
    tile: np.ndarray


def indices_by_axis(at: Indices) -> dict[str, int | tuple[int, ...]]:
    levels = (each for each in at if isinstance(each, Level))
    chains = {level.axis: tuple(at[each] for each in level.chain) for level in levels}
    return {axis: chain if len(chain) > 1 else chain[0] for axis, chain in chains.items()}


def show_indices(at: Indices) -> str:
    listed = ", ".join(f"{axis}={n}" for axis, n in indices_by_axis(at).items())
    return f" in tile {listed}" if listed else ""


class Replay:
    """What is in memory after a run in NumPy. Iterate over it to go through the run again.

    `tiles` has the last value of each tile that the kernel names, and `outputs` each output so far.
    """

    def __init__(
        self, traced: Program, inputs: Sequence[Data], wanted: Mapping[str, object]
    ) -> None:
        self._start = (traced, inputs, choose(traced, wanted))
        count = statements_in(traced, self._start[2], scalars_of(traced, inputs))
        if count > limits.REPLAYED_STATEMENTS:
            grid = [level.axis for level in traced.levels if level.parallel and not level.outer]
            raise TooLarge(
                f"This replay would run {count:,} statements, and the limit is "
                f"{limits.REPLAYED_STATEMENTS:,}. Use larger tiles, or choose a block, as in "
                f"replay({', '.join(f'{axis}=0' for axis in dict.fromkeys(grid))})."
            )
        runner = Runner(*self._start)
        memory, traffic, self._count = runner.memory, Traffic(traced), 0
        self._memory = memory

        def cells(spans: Sequence[Span]) -> int:
            return math.prod(max(int(evaluate(each.expression, memory.at)), 0) for each in spans)

        self.tiles: dict[str, np.ndarray] = {}
        for op in runner:
            value, self._count = op.writes.value, self._count + 1
            traffic.add(op, cells)
            if value.number in traced.names and value not in traced.values:
                self.tiles[traced.names[value.number]] = np.array(memory.tile(Access.whole(value)))
        self.read, self.written = (
            traffic.by_tier(traffic.bits_read),
            traffic.by_tier(traffic.bits_written),
        )
        self.flops = traffic.flops.total()

    @cached_property
    def outputs(self) -> dict[str, np.ndarray]:
        """Whole arrays, though the run held only what its blocks could reach."""
        (traced, inputs, _), found = self._start, {}
        given = {value: x for (_, value), x in zip(traced.inputs, inputs, strict=True)}
        for operand, value in traced.outputs:
            shape, held = operand.split_shape(traced.sizes), self._memory.cells[value]
            assert isinstance(held, Boxed)
            whole = held.data
            if whole.shape != shape:
                check_size(
                    shape, f"The output {operand.name}", "Read the block's own from `tiles`."
                )
                if value in given:
                    whole = np.array(given[value]).reshape(shape)
                else:
                    whole = np.zeros(shape, dtypes.numpy_dtype(value.dtype))
                ends = zip(held.corner, held.data.shape, strict=True)
                whole[tuple(slice(first, first + n) for first, n in ends)] = held.data
            found[operand.name] = whole.reshape(operand.shape)
        return found

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Event]:
        runner = Runner(*self._start)
        for op in runner:
            at, tile = indices_by_axis(runner.memory.at), np.array(runner.memory.tile(op.writes))
            yield Event(op.site.line, op.text(runner.program.name_of), at, tile)

    def __repr__(self) -> str:
        names = ", ".join(self.tiles) or "none named"
        return f"<Replay of {self._count:,} statements; tiles: {names}>"
