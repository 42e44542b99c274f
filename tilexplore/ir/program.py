"""The Program: a tree of loops, tests and ops. Analyses and back ends read nothing else."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeAlias

from tilexplore.ir import orders
from tilexplore.ir.expressions import Expression, Level, Variable
from tilexplore.ir.operands import Operand
from tilexplore.ir.ops import Definition, Op, ReadScalar, Store
from tilexplore.ir.orders import Order
from tilexplore.ir.sites import Site
from tilexplore.ir.values import Value


@dataclass(frozen=True)
class Loop:
    """Nested loops, outermost first. Those of the `grid` number blocks; others run inside one.

    A walk may be reversed, and a parallel loop may have an `order`.
    """

    levels: tuple[Level, ...]
    grid: bool
    body: tuple["Statement", ...]
    site: Site = field(compare=False)
    is_reversed: bool = False
    order: Order | None = None

    @property
    def counts(self) -> list[int]:
        return [level.count for level in self.levels]

    def indices(self, number: int) -> list[int]:
        """Of its levels, in the iteration that starts as this number."""
        if self.order:
            return self.order.indices(number, self.counts)
        last = math.prod(self.counts) - 1
        return orders.row_major(last - number if self.is_reversed else number, self.counts)


@dataclass(frozen=True)
class When:
    """A body that runs only where a test passes. A shortcut skips only what changes nothing."""

    test: Expression
    body: tuple["Statement", ...]
    site: Site = field(compare=False)
    is_shortcut: bool = False


Statement: TypeAlias = Op | Loop | When
Body: TypeAlias = tuple[Statement, ...]
Path: TypeAlias = tuple[Loop | When, ...]


def ops_in(body: Sequence[Statement], path: Path = ()) -> Iterator[tuple[Op, Path]]:
    """Each op, with the loops and tests around it."""
    for statement in body:
        if isinstance(statement, Op):
            yield statement, path
        else:
            yield from ops_in(statement.body, (*path, statement))


def loops_in(body: Sequence[Statement]) -> Iterator[Loop]:
    """Inner ones first."""
    for statement in body:
        if not isinstance(statement, Op):
            yield from loops_in(statement.body)
        if isinstance(statement, Loop):
            yield statement


def levels_on(path: Path) -> list[Level]:
    return [level for each in path if isinstance(each, Loop) for level in each.levels]


def tests_on(path: Path) -> tuple[Expression, ...]:
    return tuple(each.test for each in path if isinstance(each, When))


def stores_in(body: Sequence[Statement]) -> list[Store]:
    """The stores to buffers that outlive this body."""
    inside = [op for op, _ in ops_in(body)]
    own = {op.result for op in inside if isinstance(op, Definition)}
    return [op for op in inside if isinstance(op, Store) and op.target.value not in own]


def filtered(body: Sequence[Statement], is_kept: Callable[[Op], bool]) -> Body:
    """Only some of its ops, and the loops and tests that are around them."""
    kept: list[Statement] = []
    for statement in body:
        if isinstance(statement, Op):
            kept += [statement] * is_kept(statement)
        elif inner := filtered(statement.body, is_kept):
            kept.append(replace(statement, body=inner))
    return tuple(kept)


@dataclass(frozen=True, eq=False)
class Program:
    """A traced kernel. `values` has each operand's Value, and `names` its names for some."""

    name: str
    sizes: Mapping[str, int]
    operands: tuple[Operand, ...]
    values: tuple[Value, ...]
    body: Body
    names: Mapping[int, str]

    def name_of(self, value: Value) -> str:
        return self.names.get(value.number, f"%{value.number}")

    def _operands(self, test: Callable[[Operand], bool]) -> list[tuple[Operand, Value]]:
        return [pair for pair in zip(self.operands, self.values, strict=True) if test(pair[0])]

    @property
    def inputs(self) -> list[tuple[Operand, Value]]:
        """What a call is given. An operand that is updated in place is an output too."""
        return self._operands(lambda each: each.is_updated or not each.output)

    @property
    def outputs(self) -> list[tuple[Operand, Value]]:
        return self._operands(lambda each: each.output)

    @property
    def results(self) -> list[tuple[Operand, Value]]:
        """What a call returns."""
        return self._operands(lambda each: each.output and not each.is_workspace)

    @cached_property
    def ops(self) -> list[tuple[Op, Path]]:
        return list(ops_in(self.body))

    @cached_property
    def variables(self) -> dict[Variable, ReadScalar]:
        return {op.variable: op for op, _ in self.ops if isinstance(op, ReadScalar)}

    @property
    def blocks(self) -> int:
        """In its largest grid."""
        grids = (tuple(e for e in path if isinstance(e, Loop) and e.grid) for _, path in self.ops)
        return max(
            (math.prod(level.tiles for level in levels_on(each)) for each in grids), default=0
        )

    @cached_property
    def levels(self) -> list[Level]:
        return list(dict.fromkeys(level for _, path in self.ops for level in levels_on(path)))
