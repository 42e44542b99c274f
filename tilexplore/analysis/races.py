"""What the iterations of one loop may do to a buffer that they share."""

from collections.abc import Sequence
from typing import NamedTuple

from tilexplore.ir import program as ir
from tilexplore.ir.access import Access
from tilexplore.ir.expressions import Level, levels_in
from tilexplore.ir.ops import Op, Store
from tilexplore.ir.program import Loop, Path, Program
from tilexplore.ir.sites import refusal
from tilexplore.ir.values import Value


class Use(NamedTuple):
    """An op's access to a buffer, with the loops and tests between it and the loop in question."""

    op: Op
    access: Access
    path: Path

    @property
    def is_write(self) -> bool:
        return isinstance(self.op, Store) and self.access is self.op.target

    @property
    def is_add(self) -> bool:
        return isinstance(self.op, Store) and self.is_write and self.op.add

    def may_move_with(self, level: Level) -> bool:
        """Whether a window, a gather or a test could keep that loop's iterations apart."""
        gathered = (each.positions.varies_with for each in self.access.gathers)
        found = levels_in(*self.access.expressions, *ir.tests_on(self.path)).union(*gathered)
        return not self.access.is_aligned and level in found


def uses_of(buffer: Value, loop: Loop) -> list[Use]:
    return [
        Use(op, access, path)
        for op, path in ir.ops_in(loop.body)
        for access in (*op.reads, op.writes)
        if access.value == buffer
    ]


def _shared(uses: Sequence[Use], level: Level) -> list[Use]:
    """Those that do not keep to the iteration's own tile, along the axis that the others do."""
    own = next((axes for use in uses if (axes := use.access.axes_within(level))), set())
    return [use for use in uses if not use.access.axes_within(level) & own]


def check(program: Program) -> set[Level]:
    """Refuse what is a race whatever the data. Gives the levels that pass for having one tile.

    Where only positions can tell, the race is left for `Traced.check` to find.
    """
    alone = set()
    for loop in ir.loops_in(program.body):
        for buffer in dict.fromkeys(store.target.value for store in ir.stores_in(loop.body)):
            name, uses = program.names.get(buffer.number, "a buffer"), uses_of(buffer, loop)
            for level in loop.levels:
                shared = _shared(uses, level)
                if shared and len(shared) < len(uses):
                    raise refusal(
                        f"The loop over {level.axis} writes {name}, and uses it both tile by tile "
                        "and across tiles. Index it with the loop's region everywhere in the loop, "
                        "or use two loops.",
                        shared[0].op.site,
                    )
                racing = [use for use in shared if not use.is_add]
                if not racing or not level.parallel or _depend_on_positions(shared, level):
                    continue
                if level.count > 1:
                    raise _race(racing, level, name)
                alone.add(level)
    return alone


def _depend_on_positions(shared: Sequence[Use], level: Level) -> bool:
    """A read may stay put, as long as no write reaches it."""
    return all(use.may_move_with(level) for use in shared if use.is_write)


def _race(racing: Sequence[Use], level: Level, name: str) -> Exception:
    writes = [use for use in racing if use.is_write]
    verb, way = (
        ("write", "Index it by their region, add with +=,")
        if writes
        else ("read and add to", "Read it after the loop,")
    )
    return refusal(
        f"The {level.count} parallel tiles of {level.axis} may all {verb} the same cells of "
        f"{name}, so the result would depend on their order. {way} or take {level.axis} in order "
        "with walk.",
        (writes or racing)[0].op.site,
    )
