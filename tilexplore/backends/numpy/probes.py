"""What a Program does with given data, found by running only the ops that decide it."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from tilexplore import limits
from tilexplore.analysis import counting, slicing
from tilexplore.analysis.scalars import Scalars, place_in_table, table_levels
from tilexplore.backends.numpy.memory import Memory
from tilexplore.backends.numpy.rules import RULES
from tilexplore.backends.numpy.runner import Runner, given_cells, statements_in
from tilexplore.errors import Error, TooLarge
from tilexplore.ir.access import Access
from tilexplore.ir.expressions import Level, Variable
from tilexplore.ir.ops import Op, ReadScalar
from tilexplore.ir.program import Program
from tilexplore.maps import arrays


def _is_known(program: Program, inputs: Sequence[Any], ops: set[int]) -> bool:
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


def _all_at_once(program: Program, inputs: Sequence[Any], variable: Variable) -> Any:
    """Its table, if only tiles with no axes differ between iterations; or else None."""
    needed = slicing.needed_for(program, [program.variables[variable].result], with_tests=False)
    ops = [op for op, _ in program.ops if id(op) in needed]
    values = [each.value for op in ops for each in (*op.reads, op.writes)]
    if any(v.mutable or (v.varies_with and (v.dims or v.stage)) for v in values):
        return None
    if not _is_known(program, inputs, needed):
        return None
    levels = table_levels(variable)
    memory = Memory(at=counting.grid_of(levels), is_speculative=True)
    for (operand, value), given in zip(program.inputs, inputs, strict=True):
        if value in values:
            memory.cells[value] = given_cells(program, operand, given)
    with np.errstate(all="ignore"):
        for op in ops:
            RULES(op, memory)
    table = np.broadcast_to(memory.at[variable], [level.tiles for level in levels])
    return table if variable.is_test else table.astype(np.int64)


def _one_by_one(program: Program, inputs: Sequence[Any], variable: Variable) -> Any:
    needed = slicing.needed_for(program, [program.variables[variable].result])
    if not _is_known(program, inputs, needed):
        return None
    _check_length(part := slicing.only(program, needed), {})
    shape = [level.tiles for level in table_levels(variable)]
    table, runner = (
        np.zeros(shape, bool if variable.is_test else np.int64),
        Runner(part, inputs, {}),
    )
    for op in runner:
        if isinstance(op, ReadScalar) and op.variable == variable:
            table[place_in_table(variable, runner.memory.at)] = runner.memory.at[variable]
    return table


def scalars_of(program: Program, inputs: Sequence[Any]) -> Scalars:
    """Of each variable whose data is given, and that can be found within the limits of a replay."""
    found: dict[Variable, Any] = {}
    for variable in program.variables:
        with contextlib.suppress(Error):  # too large, or a stray position, which a run reports
            table = _all_at_once(program, inputs, variable)
            table = _one_by_one(program, inputs, variable) if table is None else table
            found |= {} if table is None else {variable: table}
    return found


class Touch(NamedTuple):
    """The valid cells of one run of an access: their absolute positions, as an array per axis."""

    op: Op
    access: Access
    at: Mapping[Any, int]
    positions: tuple[Any, ...]


def touches(
    program: Program,
    inputs: Sequence[Any],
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
