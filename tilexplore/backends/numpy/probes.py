"""What a Program does with given data, found by running only the ops that decide it."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import jax
import numpy as np

from tilexplore import limits
from tilexplore.analysis import counting, slicing
from tilexplore.analysis.scalars import Scalars, place_in_table, table_levels
from tilexplore.backends.numpy.memory import Data, Memory
from tilexplore.backends.numpy.rules import RULES
from tilexplore.backends.numpy.runner import Runner, given_cells, statements_in
from tilexplore.errors import Error, TooLarge
from tilexplore.ir.access import Access
from tilexplore.ir.expressions import Indices, Level, Variable, leaves
from tilexplore.ir.ops import Op, ReadScalar
from tilexplore.ir.program import Program, tests_on
from tilexplore.maps import arrays


def _is_known(program: Program, inputs: Sequence[Data], ops: set[int]) -> bool:
    """Whether all that these ops read of the inputs has values."""
    read = {a.value for op, _ in program.ops if id(op) in ops for a in (*op.reads, op.writes)}
    given = [x for (_, value), x in zip(program.inputs, inputs, strict=True) if value in read]
    return all(x is not None for x in given) and not arrays.is_traced(*jax.tree.leaves(given))


def _check_length(program: Program, chosen: Mapping[Level, int]) -> None:
    if (count := statements_in(program, chosen)) > limits.REPLAYED_STATEMENTS:
        raise TooLarge(
            f"Following its positions would run {count:,} statements, and the limit is "
            f"{limits.REPLAYED_STATEMENTS:,}. Use larger tiles, or smaller shapes."
        )


def _all_at_once(program: Program, inputs: Sequence[Data], variable: Variable) -> np.ndarray | None:
    """Its table, if only tiles with no axes differ between iterations; or else None."""
    needed = slicing.needed_for(program, [program.variables[variable].result], with_tests=False)
    ops = [op for op, _ in program.ops if id(op) in needed]
    values = [each.value for op in ops for each in (*op.reads, op.writes)]
    if any(v.mutable or (v.varies_with and (v.dims or v.stage)) for v in values):
        return None
    if not _is_known(program, inputs, needed):
        return None
    levels = table_levels(variable)
    memory = Memory(at=dict(counting.grid_of(levels).items()), is_speculative=True)
    for (operand, value), given in zip(program.inputs, inputs, strict=True):
        if value in values:
            memory.cells[value] = given_cells(program, operand, given)
    with np.errstate(all="ignore"):
        for op in ops:
            RULES(op, memory)
    table = np.broadcast_to(memory.at[variable], [level.tiles for level in levels])
    return table if variable.is_test else table.astype(np.int64)


def _idle_levels(part: Program) -> frozenset[Level]:
    """The parallel levels whose tiles all do the same in this part of a program."""
    placing = (each for op, path in part.ops for each in (*op.expressions, *tests_on(path)))
    used = leaves(*placing)
    used |= {level.outer for level in part.levels if level.outer}
    return frozenset(e for e in part.levels if e.parallel and not e.outer and e not in used)


def _in_turn(
    part: Program, inputs: Sequence[Data], variables: Sequence[Variable]
) -> dict[Variable, np.ndarray]:
    """Their tables, from one replay in which only the first tile of each idle level runs."""
    chosen = dict.fromkeys(_idle_levels(part), 0)
    _check_length(part, chosen)
    runner, tables = Runner(part, inputs, chosen), {}
    for each in variables:
        shape = [1 if level in runner.chosen else level.tiles for level in table_levels(each)]
        tables[each] = np.zeros(shape, bool if each.is_test else np.int64)
    at = runner.memory.at
    for op in runner:
        if isinstance(op, ReadScalar) and op.variable in tables:
            tables[op.variable][place_in_table(op.variable, at)] = at[op.variable]
    return {
        each: np.broadcast_to(table, [level.tiles for level in table_levels(each)])
        for each, table in tables.items()
    }


def scalars_of(program: Program, inputs: Sequence[Data]) -> Scalars:
    """Of each variable whose data is given, and that can be found within the limits of a replay."""
    found: dict[Variable, np.ndarray] = {}
    # Variables that need the same loops to run are found together.
    rest: dict[frozenset[Level], tuple[set[int], list[Variable]]] = {}
    for variable, op in program.variables.items():
        with contextlib.suppress(Error):  # too large
            if (table := _all_at_once(program, inputs, variable)) is not None:
                found[variable] = table
            elif _is_known(program, inputs, needed := slicing.needed_for(program, [op.result])):
                part = slicing.only(program, needed)
                busy = frozenset(part.levels) - _idle_levels(part)
                ops, variables = rest.setdefault(busy, (set(), []))
                ops |= needed
                variables.append(variable)
    for ops, variables in rest.values():
        with contextlib.suppress(Error):  # too large, or a stray position, which a run reports
            found |= _in_turn(slicing.only(program, ops), inputs, variables)
    return found


class Touch(NamedTuple):
    """The valid cells of one run of an access: their absolute positions, as an array per axis."""

    op: Op
    access: Access
    at: Indices
    positions: tuple[np.ndarray, ...]


def touches(
    program: Program,
    inputs: Sequence[Data],
    chosen: Mapping[Level, int],
    is_wanted: Callable[[Access], bool],
) -> Iterator[Touch] | None:
    """Each run of some accesses, in order. None if where they go depends on missing data."""
    wanted = [(op, path) for op, path in program.ops if any(map(is_wanted, (*op.reads, op.writes)))]
    placing = {value for op, path in wanted for value in slicing.placing(program, op, path)}
    needed = slicing.needed_for(program, placing)
    if not _is_known(program, inputs, needed):
        return None
    _check_length(part := slicing.only(program, needed | {id(op) for op, _ in wanted}), chosen)
    return _touches(Runner(part, inputs, chosen, needed), is_wanted)


def _touches(runner: Runner, is_wanted: Callable[[Access], bool]) -> Iterator[Touch]:
    memory = runner.memory
    for op in runner:
        for access in filter(is_wanted, (*op.reads, op.writes)):
            place = memory.place(access)
            valid = np.broadcast_to(place.valid, memory.shape(access.dims))
            positions = (np.broadcast_to(each, valid.shape)[valid] for each in place.positions)
            yield Touch(op, access, memory.at, tuple(positions))
