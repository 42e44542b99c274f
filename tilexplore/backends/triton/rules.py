"""Each op in Triton. A rule gives the code of the op's result, if it has one."""

from collections.abc import Sequence
from dataclasses import dataclass

from tilexplore.backends.export.syntax import Code, call, code
from tilexplore.backends.triton import elements, memory, places, reductions, registers, tma
from tilexplore.backends.triton.elements import Typed
from tilexplore.backends.triton.positions import position
from tilexplore.backends.triton.scope import Scope
from tilexplore.backends.triton.shared import Shared
from tilexplore.ir import program as ir
from tilexplore.ir.expressions import LARGEST_VARIABLE, Level
from tilexplore.ir.ops import (
    Contract,
    Elementwise,
    Evaluate,
    Iota,
    Load,
    ReadScalar,
    Reduce,
    Scan,
    Store,
)
from tilexplore.ir.primitives import CASTS
from tilexplore.ir.program import Body
from tilexplore.ir.rules import Rules
from tilexplore.ir.values import GLOBAL, Value


@dataclass
class Context:
    """One launch: its `grid`, its `body`, and the outputs that a block has `revisited`."""

    scope: Scope
    shared: Shared
    grid: Sequence[Level]
    revisited: set[Value]
    body: Body

    def is_staged(self, op: Load) -> bool:
        """Whether its tile goes to shared memory, as every factor of `tl.dot` does."""
        products = (each for each, _ in ir.ops_in(self.body) if isinstance(each, Contract))
        is_factor = any(op.result in e.operands and elements.factor_type(e) for e in products)
        return is_factor or op.result.stage is not None

    def is_written(self, value: Value) -> bool:
        return any(each.target.value == value for each in ir.stores_in(self.body))


RULES = Rules[Context, Code | None]("Triton")


def _by_tma(op: Load, context: Context) -> Code | None:
    source, shared, scope = op.source, context.shared, context.scope
    if not shared.target.has_tma or not context.is_staged(op):
        return None
    storage = shared.storage[source.value]
    found = (
        "The same launch writes it."
        if context.is_written(source.value)
        else tma.descriptor_of(source, storage, scope)
    )
    if isinstance(found, str):
        shared.not_by_tma.setdefault(storage.operand.name, found)
        return None
    return tma.load(shared.descriptor(found), found, source, scope)


@RULES.of(Load)
def _load(op: Load, context: Context) -> Code:
    source, scope = op.source, context.scope
    context.shared.note_stage(op)
    if source.can_fault:
        places.report_strays(source, scope, context.shared.faults.pointer)
    if source.value.tier != GLOBAL:
        if source.value in scope.have_zeros and registers.is_all(source, scope):
            scope.have_zeros.add(op.result)
        return registers.read(source, scope)
    if not places.has_fills(source):
        scope.have_zeros.add(op.result)
    tile = _by_tma(op, context)
    return (
        memory.read(source, context.shared.storage[source.value], scope) if tile is None else tile
    )


@RULES.of(Store)
def _store(op: Store, context: Context) -> None:
    target, scope = op.target, context.scope
    if target.can_fault:
        places.report_strays(target, scope, context.shared.faults.pointer)
    if target.value.tier == GLOBAL:
        memory.write(op, context.shared.storage[target.value], context.grid, scope)
    else:
        registers.write(op, scope)


@RULES.of(Elementwise)
def _elementwise(op: Elementwise, context: Context) -> Code:
    scope, value = context.scope, op.result
    context.shared.note_stage(op)
    for step in op.formula.steps:
        context.shared.require_type(step.dtype)
    given = [Typed(scope.tile(each, value.axes), each.dtype) for each in op.operands]
    scalars = {n for n, each in enumerate(op.operands) if value.dims and not each.dims}
    (result, _), sources = elements.applied(op.formula, given, scope.bind, scalars)
    if not isinstance(result, Code):
        shape, dtype = scope.shape(value.dims), elements.type_of(value.dtype)
        if not value.dims or any(result.data):
            return call("tl.full", shape, elements.literal(result.value), dtype)
        return call("tl.zeros", shape, dtype)
    is_cast = all(step.primitive in CASTS for step in op.formula.steps)
    if is_cast and len(op.operands) == 1 and op.operands[0] in scope.have_zeros:
        scope.have_zeros.add(value)
    return scope.spread(result, (axis for n in sources for axis in op.operands[n].axes), value.dims)


@RULES.of(Iota)
def _iota(op: Iota, context: Context) -> Code:
    return context.scope.positions(op.result.dims[0], op.result.axes)


@RULES.of(Evaluate)
def _evaluate(op: Evaluate, context: Context) -> Code:
    return call(
        "tl.cast", position(op.expression, context.scope), elements.type_of(op.result.dtype)
    )


@RULES.of(ReadScalar)
def _read_scalar(op: ReadScalar, context: Context) -> None:
    scope, dtype = context.scope, op.source.dtype
    number = scope.variables[op.source]
    if op.source.bits >= 32:
        # So that sums of a few such numbers never wrap.
        most = code("2**_", LARGEST_VARIABLE.bit_length() - 1)
        number = call("tl.minimum", number, most)
        number = number if dtype[0] == "u" else code("tl.maximum(_, -_)", number, most)
    number = elements.cast(number, dtype, op.result.dtype)
    scope.variables[op.variable] = scope.temporary(number, "test" if dtype == "bool" else "number")


@RULES.of(Contract)
def _contract(op: Contract, context: Context) -> Code:
    return reductions.contracted(op, context.scope)


@RULES.of(Reduce)
def _reduce(op: Reduce, context: Context) -> Code:
    return reductions.reduced(op, context.scope)


@RULES.of(Scan)
def _scan(op: Scan, context: Context) -> Code:
    return reductions.scanned(op, context.scope, context.shared.combiner)
