"""Another order for the blocks of a launch than the kernel's own, and the code that gives it."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

from tilexplore.analysis import cost as analysis
from tilexplore.analysis.cost import Cost
from tilexplore.analysis.waves import Grid
from tilexplore.api.inside import Inside
from tilexplore.errors import Error
from tilexplore.ir.expressions import Level
from tilexplore.ir.ops import Op
from tilexplore.ir.orders import Order
from tilexplore.ir.program import Body, Loop, Statement
from tilexplore.language import block_orders
from tilexplore.language.recorder import Recorder, recording
from tilexplore.machines import Machine

AS_WRITTEN, ROWS, GROUPED, MAP = ORDERS = ("as written", "rows", "grouped", "map")


class Choice(NamedTuple):
    """One of the ORDERS, with the size of a group, or the text of a map."""

    kind: str = AS_WRITTEN
    group: int = 8
    text: str = ""


class Tried(NamedTuple):
    """The kernel's cost in an order. With a `refusal`, that is the order as written."""

    cost: Cost
    code: str = ""
    refusal: str = ""


def _tiled(loop: Loop) -> list[Level]:
    return [level for level in loop.levels if not level.single]


def loop_of(grid: Grid) -> Loop | None:
    """The loop whose order is tried: the one that cuts the most axes, and then the most tiles."""
    return max(grid.loops, key=lambda e: (len(_tiled(e)), math.prod(e.counts)), default=None)


def grouped_level(loop: Loop) -> Level | None:
    """Groups of the last axis that is cut would be rows again."""
    return next((level for level in _tiled(loop)[:-1] if level.count > 1), None)


def by_columns(loop: Loop) -> str:
    """The map in which the first level runs fastest."""
    strides = [math.prod(loop.counts[n + 1 :]) for n in range(len(loop.counts))]
    return ":".join(f"({','.join(map(str, each))})" for each in (loop.counts, strides))


def _order(parts: Inside, loop: Loop, choice: Choice) -> tuple[Order | None, str]:
    """The order, and the call that asks for it."""
    if choice.kind == ROWS:
        return None, ""
    if choice.kind == GROUPED:
        if not (level := grouped_level(loop)):
            raise Error("Groups need a loop that cuts two axes into tiles, and this one does not.")
        size = {level.axis: choice.group}
        return block_orders.grouped(loop.levels, size), f".grouped({level.axis}={choice.group})"
    text = choice.text.strip() or by_columns(loop)
    with recording(Recorder(parts.function.__code__, parts.program.sizes, None, {})):
        order = block_orders.listed(loop.levels, text)
    literal = f'"{text}"' if repr(text) == f"'{text}'" and '"' not in text else repr(text)
    return order, f".ordered({literal})"


def _reordered(body: Sequence[Statement], levels: tuple[Level, ...], order: Order | None) -> Body:
    def changed(each: Statement) -> Statement:
        if isinstance(each, Op):
            return each
        if isinstance(each, Loop) and each.levels == levels:
            return dataclasses.replace(each, order=order)
        return dataclasses.replace(each, body=_reordered(each.body, levels, order))

    return tuple(map(changed, body))


def tried(parts: Inside, written: Cost, loop: Loop | None, choice: Choice) -> Tried:
    if choice.kind == AS_WRITTEN:
        return Tried(written)
    if loop is None:
        return Tried(written, refusal="This launch is one block, so it has no order.")
    try:
        order, call = _order(parts, loop, choice)
    except Error as error:
        return Tried(written, refusal=str(error))
    return Tried(_cost(parts, written.machine, loop, order), f"tx.parallel(...){call}")


def _cost(parts: Inside, machine: Machine, loop: Loop, order: Order | None) -> Cost:
    body = _reordered(parts.program.body, loop.levels, order)
    return analysis.cost(
        dataclasses.replace(parts.program, body=body), machine, None, parts.scalars
    )
