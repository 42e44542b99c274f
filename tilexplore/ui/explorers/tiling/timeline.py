"""The statements that one block runs, in order. Any moment is found without listing the others."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from tilexplore.backends.numpy import replay
from tilexplore.backends.numpy.rules import Memory
from tilexplore.errors import Error
from tilexplore.ir import program
from tilexplore.ir.expressions import Level, evaluate, start_of
from tilexplore.ir.program import GLOBAL, Leaf, Load, Loop, Path, Program, Statement, When

# Up to this many steps, one that a test skips takes one moment. Past it, as many as any other.
EXAMINED_STEPS = 2048
# Values are shown while a block's replay is within these.
REPLAYED_STATEMENTS, REPLAYED_CELLS = 2000, 2**24


class Moment(NamedTuple):
    """`skipped` is the test that fails here, if one does."""

    leaf: Leaf
    path: Path
    at: Mapping[Level, int]
    skipped: When | None

    @property
    def is_empty(self) -> bool:
        return any(
            evaluate(start_of(level), self.at) >= level.extent
            for level in program.levels_on(self.path)
        )

    @property
    def runs(self) -> bool:
        return not self.skipped and not self.is_empty


def is_shown(leaf: Leaf) -> bool:
    """A tile that streams from on chip is shown as part of the statement that uses it."""
    streams = isinstance(leaf, Load) and not leaf.held and not leaf.pick
    return not streams or leaf.source.value.tier == GLOBAL  # type: ignore[union-attr]


@dataclass(frozen=True)
class Timeline:
    """`chosen` has an index for every parallel level."""

    program: Program
    chosen: Mapping[Level, int]

    @cached_property
    def _examines(self) -> bool:
        walks = (
            [level.count for level in program.levels_on(path) if not level.parallel]
            for _, path in self.program.leaves
        )
        return max(map(math.prod, walks), default=0) <= EXAMINED_STEPS

    @cached_property
    def _known(self) -> dict[int, int]:
        """The length of each loop or test that has no test inside."""
        return {}

    @cached_property
    def _varies(self) -> set[int]:
        tested = (
            (n, path)
            for _, path in self.program.leaves
            for n, each in enumerate(path)
            if isinstance(each, When)
        )
        return {id(each) for n, path in tested for each in path[:n]} if self._examines else set()

    def __len__(self) -> int:
        return min(self._length(self.program.body, self.chosen), 2**53)

    def _length(self, body: Sequence[Statement], at: Mapping[Level, int]) -> int:
        return sum(self._length_of(statement, at) for statement in body)

    def _inner(self, statement: Loop | When, at: Mapping[Level, int]) -> int:
        if id(statement) in self._varies:
            return self._length(statement.body, at)
        if id(statement) not in self._known:
            self._known[id(statement)] = self._length(statement.body, at)
        return self._known[id(statement)]

    def _length_of(self, statement: Statement, at: Mapping[Level, int]) -> int:
        if isinstance(statement, When):
            passes = not self._examines or evaluate(statement.test, at)
            return (
                self._inner(statement, at) if passes else int(any(program.leaves(statement.body)))
            )
        if not isinstance(statement, Loop):
            return int(is_shown(statement))
        steps = self._steps(statement)
        if id(statement) in self._varies or not steps:
            return sum(self._inner(statement, self._step(statement, at, n)) for n in range(steps))
        return steps * self._inner(statement, self._step(statement, at, 0))

    @staticmethod
    def _steps(loop: Loop) -> int:
        return math.prod(
            min(level.count, 1) if level.parallel else level.count for level in loop.levels
        )

    @staticmethod
    def _step(loop: Loop, at: Mapping[Level, int], number: int) -> dict[Level, int]:
        inner = dict(at)
        for level in loop.levels[::-1]:
            if not level.parallel:
                number, inner[level] = divmod(number, level.count)
        return inner

    def __getitem__(self, number: int) -> Moment:
        body, at = self.program.body, self.chosen
        path: Path = ()
        while True:
            for statement in body:
                if number < (length := self._length_of(statement, at)):
                    break
                number -= length
            else:
                raise IndexError(number)
            if not isinstance(statement, Loop | When):
                tests = (each for each in path if isinstance(each, When))
                return Moment(
                    statement, path, at, next((t for t in tests if not evaluate(t.test, at)), None)
                )
            if isinstance(statement, When) and self._examines and not evaluate(statement.test, at):
                leaf, inner = next(program.leaves(statement.body, (*path, statement)))
                return Moment(
                    leaf, inner, dict.fromkeys(program.levels_on(inner), 0) | dict(at), statement
                )
            if isinstance(statement, Loop):
                at, number = self._enter(statement, at, number)
            body, path = statement.body, (*path, statement)

    def _enter(
        self, loop: Loop, at: Mapping[Level, int], number: int
    ) -> tuple[dict[Level, int], int]:
        if id(loop) not in self._varies:
            step, number = divmod(number, self._inner(loop, self._step(loop, at, 0)))
            return self._step(loop, at, step), number
        step = 0
        while number >= (length := self._inner(loop, self._step(loop, at, step))):
            step, number = step + 1, number - length
        return self._step(loop, at, step), number

    def memory(self, inputs: Sequence[Any], moment: Moment) -> Memory | None:
        """What is in memory just after a moment, if that is quick to find."""
        grids = {
            level
            for _, path in self.program.leaves
            for each in path
            if isinstance(each, Loop) and each.grid
            for level in each.levels
        }
        block = {level: index for level, index in self.chosen.items() if level in grids}
        count = replay.statements_in(self.program, block)
        largest = max(
            math.prod(dim.length for dim in program.changed(leaf).dims)
            for leaf, _ in self.program.leaves
        )
        if not moment.runs or count > REPLAYED_STATEMENTS or count * largest > REPLAYED_CELLS:
            return None
        runner, levels = replay.Runner(self.program, inputs, block), program.levels_on(moment.path)
        try:
            for leaf in runner:
                if leaf is moment.leaf and all(
                    runner.memory.at[each] == moment.at[each] for each in levels
                ):
                    return runner.memory
        except Error:  # a position out of range, which Run reports
            pass
        return None
