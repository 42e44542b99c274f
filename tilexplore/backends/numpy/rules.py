"""Each op in NumPy."""

import numpy as np

from tilexplore.backends import reductions
from tilexplore.backends.numpy.memory import Memory, Place
from tilexplore.backends.reductions import aligned
from tilexplore.ir import numerics, sites
from tilexplore.ir.expressions import evaluate
from tilexplore.ir.ops import (
    Contract,
    Elementwise,
    Evaluate,
    Iota,
    Load,
    Op,
    ReadScalar,
    Reduce,
    Scan,
    Store,
)
from tilexplore.ir.primitives import cast
from tilexplore.ir.rules import Rules
from tilexplore.ir.values import axes_of

RULES = Rules[Memory, None]("A replay")


def _refuse_strays(op: Op, place: Place, memory: Memory) -> None:
    for (dim, _, gather), positions, valid in place.gathers:
        if gather and gather.fill is None and not memory.is_speculative and not valid.all():
            own = dim.cells(memory.at)
            raise sites.refusal(
                f"Position {positions[~valid].flat[0]} is outside the tile on axis {dim.axis}, "
                f"which has {own.start} to {own.stop - 1}, and nothing wraps round. Fix the "
                "positions, or pass fill= to take.",
                op.site,
            )


@RULES.of(Load)
def _load(op: Load, memory: Memory) -> None:
    if op.source.can_fault:
        _refuse_strays(op, memory.place(op.source), memory)
    memory.define(op.result, memory.tile(op.source))


@RULES.of(Store)
def _store(op: Store, memory: Memory) -> None:
    target, buffer, place = op.target, memory.cells[op.target.value], memory.place(op.target)
    _refuse_strays(op, place, memory)
    tile = cast(aligned(memory[op.source], op.source.axes, axes_of(target.dims)), buffer.data.dtype)
    coords = memory.local(target.value, place.positions)
    if not target.is_aligned:
        valid = np.broadcast_to(place.valid, memory.shape(target.dims))
        tile, *coords = (np.broadcast_to(each, valid.shape)[valid] for each in (tile, *coords))
    key = buffer.key(coords)
    if op.add and target.gathers:  # which may name a cell twice
        np.add.at(buffer.data, key, tile)
    else:
        buffer.data[key] = buffer.data[key] + tile if op.add else tile.copy()


@RULES.of(Elementwise)
def _elementwise(op: Elementwise, memory: Memory) -> None:
    operands = (aligned(memory[each], each.axes, op.result.axes) for each in op.operands)
    memory.define(op.result, op.formula.in_numpy(*operands))


@RULES.of(Iota)
def _iota(op: Iota, memory: Memory) -> None:
    memory.define(op.result, memory.positions(op.result.dims[0], op.result.axes))


@RULES.of(Evaluate)
def _evaluate(op: Evaluate, memory: Memory) -> None:
    memory.define(op.result, evaluate(op.expression, memory.at))


@RULES.of(ReadScalar)
def _read_scalar(op: ReadScalar, memory: Memory) -> None:
    memory.define(op.result, op.saturated(memory[op.source], np))
    cell = memory[op.result]
    memory.at[op.variable] = cell if cell.ndim else cell.item()


@RULES.of(Reduce)
def _reduce(op: Reduce, memory: Memory) -> None:
    cells = memory[op.source].astype(reductions.working_type(op))
    memory.define(op.result, reductions.fold(cells, op.source.axes, op, np))


@RULES.of(Contract)
def _contract(op: Contract, memory: Memory) -> None:
    a, b = (memory[each].astype(reductions.working_type(op)) for each in op.operands)
    if op.monoid == "sum":
        subscripts = reductions.subscripts(*op.operands, op.result)
        memory.define(op.result, np.einsum(subscripts, a, b, optimize=a.size > 256))
        return
    axes = (*axes_of(op.over), *op.result.axes)
    a, b = (aligned(x, each.axes, axes) for x, each in zip((a, b), op.operands, strict=True))
    best, none = getattr(np, f"{op.monoid}imum"), reductions.fold(a[:0] + b[:0], axes, op, np)
    memory.define(op.result, numerics.best_sums(best, a, b, len(op.over), none))


@RULES.of(Scan)
def _scan(op: Scan, memory: Memory) -> None:
    tile, axis = memory[op.source], op.source.dims.index(op.along)
    memory.define(op.result, numerics.scan(op.formula.in_numpy, tile, axis, reverse=op.reverse))
