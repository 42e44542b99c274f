"""What is in memory at a moment of one block's timeline."""

import math
from collections.abc import Sequence

from tilexplore.analysis.schedule import Moment, Schedule
from tilexplore.api.arguments import Data
from tilexplore.backends.numpy.memory import Memory
from tilexplore.backends.numpy.runner import Runner, statements_in
from tilexplore.errors import Error
from tilexplore.ir import program as ir
from tilexplore.ir.ops import Store
from tilexplore.ir.program import Program
from tilexplore.ir.values import GLOBAL
from tilexplore.ui.explorers.tiling.reach import Tiles, hull

# Values are shown while a block's replay is within these.
REPLAYED_STATEMENTS, REPLAYED_CELLS = 2000, 2**24


def _held_cells(program: Program, ops: set[int], block: Tiles) -> int:
    """The most of one output that a replay of these ops must hold."""
    accesses = (e for op, _ in program.ops if id(op) in ops for e in (*op.reads, op.writes))
    outputs = (each for each in accesses if each.value.tier == GLOBAL and each.value.mutable)
    sizes = (math.prod(len(hull(index, block)) for index in each.indices) for each in outputs)
    return max(sizes, default=0)


def memory_after(moment: Moment, timeline: Schedule, inputs: Sequence[Data]) -> Memory | None:
    """What is on chip, or None unless that is quick to find."""
    program = timeline.program
    grids = {level for loop in ir.loops_in(program.body) if loop.grid for level in loop.levels}
    block = {level: index for level, index in timeline.chosen.items() if level in grids}
    count = statements_in(program, block)
    largest = max(math.prod(dim.length for dim in op.writes.dims) for op, _ in program.ops)
    if not moment.runs or count > REPLAYED_STATEMENTS or count * largest > REPLAYED_CELLS:
        return None
    # A store to an output that is never read changes nothing on chip, and may reach all of it.
    read = {each.value for op, _ in program.ops for each in op.reads}
    ops = {
        id(op)
        for op, _ in program.ops
        if not isinstance(op, Store) or op.target.value.tier != GLOBAL or op.target.value in read
    }
    if _held_cells(program, ops, block) > REPLAYED_CELLS:
        return None
    levels = ir.levels_on(moment.path)
    try:
        runner = Runner(program, inputs, block, ops)
        for op in runner:
            if op is moment.op and all(runner.memory.at[e] == moment.at[e] for e in levels):
                return runner.memory
    except Error:  # too large, or a position out of range, which Run reports
        pass
    return None
