"""What is in memory at a moment of one block's timeline."""

import math
from collections.abc import Sequence

from tilexplore.analysis.schedule import Moment, Schedule
from tilexplore.api.arguments import Data
from tilexplore.backends.numpy.memory import Memory
from tilexplore.backends.numpy.runner import Runner, statements_in
from tilexplore.errors import Error
from tilexplore.ir import program as ir

# Values are shown while a block's replay is within these.
REPLAYED_STATEMENTS, REPLAYED_CELLS = 2000, 2**24


def memory_after(moment: Moment, timeline: Schedule, inputs: Sequence[Data]) -> Memory | None:
    """None unless it is quick to find."""
    program = timeline.program
    grids = {level for loop in ir.loops_in(program.body) if loop.grid for level in loop.levels}
    block = {level: index for level, index in timeline.chosen.items() if level in grids}
    count = statements_in(program, block)
    largest = max(math.prod(dim.length for dim in op.writes.dims) for op, _ in program.ops)
    if not moment.runs or count > REPLAYED_STATEMENTS or count * largest > REPLAYED_CELLS:
        return None
    levels = ir.levels_on(moment.path)
    try:
        runner = Runner(program, inputs, block)
        for op in runner:
            if op is moment.op and all(runner.memory.at[e] == moment.at[e] for e in levels):
                return runner.memory
    except Error:  # too large, or a position out of range, which Run reports
        pass
    return None
