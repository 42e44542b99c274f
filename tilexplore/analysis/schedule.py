"""The order in which statements run, for a replay and for a timeline."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from tilexplore.analysis.scalars import Scalars, may_pass
from tilexplore.ir import program as ir
from tilexplore.ir.expressions import Indices, Level, Variable, evaluate, start_of
from tilexplore.ir.ops import Op
from tilexplore.ir.orders import row_major
from tilexplore.ir.program import Loop, Path, Program, Statement, When
from tilexplore.maps.arrays import Index

# Up to this many steps, one that a test skips takes one moment. Past it, as many as any other.
EXAMINED_STEPS = 2048


def is_empty(levels: Sequence[Level], at: Indices) -> bool:
    """Whether one of these tiles lies wholly past the end of its axis."""
    return any(level.outer and evaluate(start_of(level), at) >= level.extent for level in levels)


class Moment(NamedTuple):
    """An op, in one iteration of its loops. `skipped` is the test that fails here, if one does."""

    op: Op
    path: Path
    at: Mapping[Level, int]
    skipped: When | None

    @property
    def is_empty(self) -> bool:
        return is_empty(ir.levels_on(self.path), self.at)

    @property
    def runs(self) -> bool:
        return not self.skipped and not self.is_empty


class Stopped(Exception):
    """The last step that was asked for has run."""


@dataclass(frozen=True)
class Schedule:
    """The order in which a program's ops run.

    A parallel level in `chosen` runs that tile alone, and a walk there ends `run` at that step.
    As a sequence it has the moments that a timeline shows, any of them found without listing the
    others. Tests of data are then answered by `scalars`, or else taken to pass.
    """

    program: Program
    chosen: Mapping[Level, int]
    scalars: Scalars = field(default_factory=dict)

    def _counts(self, loop: Loop) -> list[int]:
        return [
            int(self.chosen[level] < level.count) if self._is_pinned(level) else level.count
            for level in loop.levels
        ]

    def _is_pinned(self, level: Level) -> bool:
        return level.parallel and level in self.chosen

    def _steps(self, loop: Loop) -> int:
        return math.prod(self._counts(loop))

    def _step(self, loop: Loop, number: int) -> dict[Level, int]:
        pinned = {level: self.chosen[level] for level in loop.levels if self._is_pinned(level)}
        indices = row_major(number, self._counts(loop)) if pinned else loop.indices(number)
        return dict(zip(loop.levels, indices, strict=True)) | pinned

    def run(self, at: dict[Level | Variable, Index]) -> Iterator[Op]:
        """Each op that runs, with `at` set for it. The caller adds variables as it reads them."""
        try:
            yield from self._run(self.program.body, at)
        except Stopped:
            return

    def _run(self, body: Sequence[Statement], at: dict[Level | Variable, Index]) -> Iterator[Op]:
        for statement in body:
            if isinstance(statement, Op):
                yield statement
            elif isinstance(statement, Loop):
                yield from self._run_loop(statement, at)
            elif evaluate(statement.test, at):
                yield from self._run(statement.body, at)

    def _run_loop(self, loop: Loop, at: dict[Level | Variable, Index]) -> Iterator[Op]:
        ends = [level for level in self.chosen if not level.parallel]
        inside = {level for each in ir.loops_in(loop.body) for level in each.levels} if ends else ()
        own = [] if any(each in inside for each in ends) else [e for e in ends if e in loop.levels]
        steps = self._steps(loop)
        for number in range(steps):
            at.update(self._step(loop, number).items())
            if not is_empty(loop.levels, at):
                yield from self._run(loop.body, at)
            if own and all(
                at.get(level, self.chosen[level]) == self.chosen[level] for level in ends
            ):
                following = self._step(loop, (number + 1) % steps)
                if number + 1 == steps or any(following[level] != at[level] for level in own):
                    raise Stopped
        for level in loop.levels:
            at.pop(level, None)

    @cached_property
    def _examines(self) -> bool:
        walks = (
            [level.count for level in ir.levels_on(path) if not level.parallel]
            for _, path in self.program.ops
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
            for _, path in self.program.ops
            for n, each in enumerate(path)
            if isinstance(each, When)
        )
        return {id(each) for n, path in tested for each in path[:n]} if self._examines else set()

    def _passes(self, when: When, at: Indices) -> bool:
        return bool(may_pass([when.test], at, self.scalars))

    def __len__(self) -> int:
        return min(self._length(self.program.body, self.chosen), 2**53)

    def _length(self, body: Sequence[Statement], at: Indices) -> int:
        return sum(self._length_of(statement, at) for statement in body)

    def _inner(self, statement: Loop | When, at: Indices) -> int:
        if id(statement) in self._varies:
            return self._length(statement.body, at)
        if id(statement) not in self._known:
            self._known[id(statement)] = self._length(statement.body, at)
        return self._known[id(statement)]

    def _in_step(self, loop: Loop, at: Indices, number: int) -> int:
        return self._inner(loop, {**at, **self._step(loop, number)})

    def _length_of(self, statement: Statement, at: Indices) -> int:
        if isinstance(statement, Op):
            return int(statement.is_a_step)
        if isinstance(statement, When):
            if not self._examines or self._passes(statement, at):
                return self._inner(statement, at)
            return int(any(ir.ops_in(statement.body)))
        steps = self._steps(statement)
        if id(statement) in self._varies or not steps:
            return sum(self._in_step(statement, at, n) for n in range(steps))
        return steps * self._in_step(statement, at, 0)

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
            if isinstance(statement, Op):
                failing = (e for e in path if isinstance(e, When) and not self._passes(e, at))
                return Moment(statement, path, at, next(failing, None))
            if isinstance(statement, When) and self._examines and not self._passes(statement, at):
                op, inner = next(ir.ops_in(statement.body, (*path, statement)))
                return Moment(
                    op, inner, dict.fromkeys(ir.levels_on(inner), 0) | dict(at), statement
                )
            if isinstance(statement, Loop):
                step, number = self._enter(statement, at, number)
                at = {**at, **self._step(statement, step)}
            body, path = statement.body, (*path, statement)

    def _enter(self, loop: Loop, at: Indices, number: int) -> tuple[int, int]:
        """The step that a moment of the loop is in, and its number there."""
        if id(loop) not in self._varies:
            return divmod(number, self._in_step(loop, at, 0))
        step = 0
        while number >= (length := self._in_step(loop, at, step)):
            step, number = step + 1, number - length
        return step, number
