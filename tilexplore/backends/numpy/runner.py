"""Run a Program, or chosen blocks of it, one op at a time."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tilexplore import dtypes
from tilexplore.analysis.counting import Counter
from tilexplore.analysis.scalars import Scalars
from tilexplore.analysis.schedule import Schedule
from tilexplore.backends.numpy.memory import Boxed, Cells, Data, Memory, Viewed, check_size
from tilexplore.backends.numpy.rules import RULES
from tilexplore.ir import program as ir
from tilexplore.ir.access import Index
from tilexplore.ir.expressions import Level
from tilexplore.ir.operands import Operand
from tilexplore.ir.ops import Op, Store
from tilexplore.ir.program import Loop, Path, Program
from tilexplore.ir.values import Dim, Value
from tilexplore.views.decoded import Decoded
from tilexplore.views.view import View


def _grids(path: Path) -> list[int]:
    return [id(each) for each in path if isinstance(each, Loop) and each.grid]


def needed_whole(program: Program) -> set[Level]:
    """The loops that fill a buffer which is read after them, from more than one of their tiles."""
    needed: set[Level] = set()
    for n, (op, path) in enumerate(program.ops):
        if not isinstance(op, Store):
            continue
        own = ir.levels_on(path)
        for m, (reader, later) in enumerate(program.ops):
            around = ir.levels_on(later)
            follows = m > n or any(each in around and not each.parallel for each in own)
            if follows and any(each.value == op.target.value for each in reader.reads):
                ours, theirs = _grids(path), _grids(later)
                is_other_grid = ours[: len(theirs)] != theirs[: len(ours)]
                needed |= {
                    each for each in own if each not in around and (each.parallel or is_other_grid)
                }
    return needed


def statements_in(
    program: Program, chosen: Mapping[Level, int], scalars: Scalars | None = None
) -> int:
    """About how many ops a replay runs. With `scalars`, those that a test skips are left out."""
    counter, whole, total = Counter(scalars), needed_whole(program), 0
    for _, path in program.ops:
        runs = counter.total(path if scalars else tuple(e for e in path if isinstance(e, Loop)))
        for level in ir.levels_on(path):
            if level.parallel and level in chosen and level not in whole:
                runs = -(-runs // max(level.count, 1))
        total += runs
    return total


def given_cells(program: Program, operand: Operand, given: Data) -> Cells:
    if not isinstance(given, View):
        return Cells(np.asarray(given).reshape(operand.split_shape(program.sizes)))
    buffer = np.empty(0) if isinstance(given.buffer, Decoded) else np.asarray(given.buffer).ravel()
    return Viewed(buffer, given, operand, program.sizes)


class Runner:
    """One run of a program in NumPy, as an iterable of its ops.

    A parallel level in `chosen` runs that tile alone. The walks in it end the run there.
    An input that the program does not read may be None. With `only`, the other ops, by their ids,
    are passed in order but not run.
    """

    def __init__(
        self,
        program: Program,
        inputs: Sequence[Data],
        chosen: Mapping[Level, int],
        only: set[int] | None = None,
    ) -> None:
        whole, self._only = needed_whole(program), only
        self.chosen = {level: index for level, index in chosen.items() if level not in whole}
        self.program, self.memory = program, Memory()
        self._ops = [op for op, _ in program.ops if only is None or id(op) in only]
        used = {each.value for op in self._ops for each in (*op.reads, op.writes)}
        for (operand, value), given in zip(program.inputs, inputs, strict=True):
            if value in used:
                self.memory.cells[value] = given_cells(program, operand, given)
        for operand, value in program.outputs:
            if value in used:
                self.memory.cells[value] = self._output(operand, value)
        for op in self._ops:
            shape = [dim.length for dim in op.writes.dims]
            check_size(shape, f"The tile at {op.site}", "Use smaller tiles.")

    def _reach(self, index: Index) -> range:
        """The positions that the chosen tiles can touch."""
        cut, pinned = index.window.base if index.window else index.dim.cut, None
        for level in cut.chain if cut else ():
            if not level.parallel or self.chosen.get(level, level.count) >= level.count:
                break
            pinned = level
        return Dim("", index.dim.extent, pinned).cells(self.chosen)

    def _output(self, operand: Operand, value: Value) -> Boxed:
        accesses = [a for op in self._ops for a in (*op.reads, op.writes) if a.value == value]
        reaches = [
            [self._reach(each.indices[n]) for each in accesses] for n in range(len(value.dims))
        ]
        box = [range(min(e.start for e in own), max(e.stop for e in own)) for own in reaches]
        shape = list(map(len, box))
        check_size(
            shape, f"What this can reach of {operand.name}", "Choose a block, or smaller shapes."
        )
        data = np.zeros(shape, dtypes.numpy_dtype(value.dtype))
        if operand.is_updated and data.size:
            data[...] = self.memory.cells[value].read(np.ix_(*map(np.array, box)))
        return Boxed(data, [each.start for each in box])

    def __iter__(self) -> Iterator[Op]:
        """Each op, just after it has run."""
        for op in Schedule(self.program, self.chosen).run(self.memory.at):
            if self._only is None or id(op) in self._only:
                with np.errstate(all="ignore"):
                    RULES(op, self.memory)
            yield op
