"""Run a Program in NumPy, one statement at a time: all of it, or chosen blocks up to a step."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tilexplore import dtypes, limits
from tilexplore.analysis.cost import Traffic
from tilexplore.analysis.counting import Counter
from tilexplore.backends.numpy.rules import Cells, Memory
from tilexplore.errors import Error, TooLarge, brief, integers
from tilexplore.ir import printer, program
from tilexplore.ir.expressions import Level, evaluate, start_of
from tilexplore.ir.operands import Operand
from tilexplore.ir.program import Leaf, Loop, Part, Program, Statement, When
from tilexplore.views.decoded import Decoded
from tilexplore.views.view import View


@dataclass
class Viewed(Cells):
    """An operand that is a view. Only the cells that are asked for are looked up."""

    view: View
    operand: Operand
    sizes: Mapping[str, int]

    def read(self, coords: Sequence[Any]) -> Any:
        joined = self.operand.joined(coords, self.sizes, self.view.ndim)
        if isinstance(self.data, Decoded):
            return self.data.through(self.view._route, joined, np, 0)
        offsets, live = self.view._route.follow(joined, np)
        fill = self.data.dtype.type(self.view._fill(None))
        found = (
            np.where(live, self.data[np.where(live, offsets, 0)], fill) if self.data.size else fill
        )
        return np.broadcast_to(found, np.broadcast_shapes(*map(np.shape, coords)))


def _on_host(buffer: Any) -> Any:
    return buffer if isinstance(buffer, Decoded) else np.asarray(buffer).ravel()


class Stopped(Exception):
    """The last step that was asked for has run."""


class Runner:
    """A parallel level in `chosen` runs that tile alone. The walks in it end the run there."""

    def __init__(self, traced: Program, inputs: Sequence[Any], chosen: Mapping[Level, int]) -> None:
        self.program, self.chosen, self.memory = traced, dict(chosen), Memory(Traffic(traced))
        for (operand, value), given in zip(traced.inputs, inputs, strict=True):
            self.memory.cells[value] = (
                Viewed(_on_host(given.buffer), given, operand, traced.sizes)
                if isinstance(given, View)
                else Cells(np.asarray(given).reshape(operand.split_shape(traced.sizes)))
            )
        for operand, value in traced.outputs:
            zeros = np.zeros(operand.split_shape(traced.sizes), dtypes.numpy_dtype(value.dtype))
            self.memory.cells[value] = Cells(zeros)
        for level in needed_whole(traced):
            self.chosen.pop(level, None)

    def __iter__(self) -> Iterator[Leaf]:
        """Each statement, just after it has run."""
        try:
            yield from self._body(self.program.body)
        except Stopped:
            return

    def _body(self, body: Sequence[Statement]) -> Iterator[Leaf]:
        for statement in body:
            if isinstance(statement, Loop):
                yield from self._loop(statement, statement.levels)
            elif not isinstance(statement, When):
                self.memory.run(statement)
                yield statement
            elif evaluate(statement.test, self.memory.at):
                yield from self._body(statement.body)

    def _loop(self, loop: Loop, levels: Sequence[Level]) -> Iterator[Leaf]:
        at = self.memory.at
        if not levels:
            yield from self._body(loop.body)
            return
        level = levels[0]
        real = level.extent - evaluate(start_of(level.outer), at)
        numbers = range(min(level.count, -(-real // level.span)))
        if level.parallel and level in self.chosen:
            numbers = numbers[self.chosen[level] :][:1]
        for at[level] in numbers:
            yield from self._loop(loop, levels[1:])
            walks = [each for each in at if not each.parallel and each in self.chosen]
            is_last = level in walks and not any(
                each in self.chosen and not each.parallel for each in _inside(loop, level)
            )
            if is_last and all(at[each] == self.chosen[each] for each in walks):
                raise Stopped
        at.pop(level, None)


def _inside(loop: Loop, level: Level) -> list[Level]:
    deeper = [each for _, path in program.leaves(loop.body) for each in program.levels_on(path)]
    return [*loop.levels[loop.levels.index(level) + 1 :], *deeper]


def needed_whole(traced: Program) -> set[Level]:
    """The loops that fill a buffer which is read after them, from more than one of their tiles."""
    needed: set[Level] = set()
    for n, (leaf, path) in enumerate(traced.leaves):
        if not isinstance(leaf, program.Store):
            continue
        own = program.levels_on(path)
        for m, (reader, later) in enumerate(traced.leaves):
            around = program.levels_on(later)
            follows = m > n or any(each in around and not each.parallel for each in own)
            if follows and any(
                part.value == leaf.target.value for part in program.parts_read(reader)
            ):
                is_other_grid = (
                    _grids(path)[: len(_grids(later))] != _grids(later)[: len(_grids(path))]
                )
                needed |= {
                    each for each in own if each not in around and (each.parallel or is_other_grid)
                }
    return needed


def _grids(path: program.Path) -> list[int]:
    return [id(each) for each in path if isinstance(each, Loop) and each.grid]


def choose(traced: Program, wanted: Mapping[str, Any]) -> dict[Level, int]:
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


def statements_in(traced: Program, chosen: Mapping[Level, int]) -> int:
    """About how many statements a replay runs."""
    counter, whole, total = Counter(), needed_whole(traced), 0
    for _, path in traced.leaves:
        runs = counter.cells(tuple(each for each in path if isinstance(each, Loop)), ())
        for level in program.levels_on(path):
            if level.parallel and level in chosen and level not in whole:
                runs = -(-runs // max(level.count, 1))
        total += runs
    return total


class Event(NamedTuple):
    """One statement that ran: its line, its text in the listing, the loops' indices, its tile."""

    line: int
    statement: str
    at: dict[str, int | tuple[int, ...]]
    tile: Any


def indices_by_axis(at: Mapping[Level, int]) -> dict[str, int | tuple[int, ...]]:
    chains = {level.axis: tuple(at[each] for each in level.chain) for level in at}
    return {axis: chain if len(chain) > 1 else chain[0] for axis, chain in chains.items()}


class Replay:
    """What is in memory after a run in NumPy. Iterate over it to go through the run again.

    `tiles` has the last value of each tile that the kernel names, and `outputs` each output so far.
    """

    def __init__(self, traced: Program, inputs: Sequence[Any], wanted: Mapping[str, Any]) -> None:
        self._start = (traced, inputs, choose(traced, wanted))
        if (count := statements_in(traced, self._start[2])) > limits.REPLAYED_STATEMENTS:
            grid = [level.axis for level in traced.levels if level.parallel and not level.outer]
            raise TooLarge(
                f"This replay would run {count:,} statements, and the limit is "
                f"{limits.REPLAYED_STATEMENTS:,}. Use larger tiles, or choose a block, as in "
                f"replay({', '.join(f'{axis}=0' for axis in dict.fromkeys(grid))})."
            )
        runner = Runner(*self._start)
        memory, self._count = runner.memory, 0
        self.tiles: dict[str, Any] = {}
        for leaf in runner:
            value, self._count = program.changed(leaf).value, self._count + 1
            if value.number in traced.names and value not in traced.values:
                self.tiles[traced.names[value.number]] = memory.tile(Part(value, value.dims))
        self.outputs = {
            each.name: memory.cells[value].data.reshape(each.shape)
            for each, value in traced.outputs
        }
        traffic = memory.traffic
        self.read, self.written = (
            traffic.by_tier(traffic.bits_read),
            traffic.by_tier(traffic.bits_written),
        )
        self.flops = traffic.flops.total()

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Event]:
        runner = Runner(*self._start)
        for leaf in runner:
            at, tile = indices_by_axis(runner.memory.at), runner.memory.tile(program.changed(leaf))
            yield Event(leaf.site.line, printer.statement(runner.program, leaf), at, tile)

    def __repr__(self) -> str:
        names = ", ".join(self.tiles) or "none named"
        return f"<Replay of {self._count:,} statements; tiles: {names}>"
