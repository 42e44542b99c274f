"""Products, reductions and scans. Each puts its identity in the cells past a tile's edge."""

import math
from collections.abc import Callable, Sequence

from tilexplore import dtypes
from tilexplore.backends.export.syntax import Code, Term, call, code
from tilexplore.backends.reductions import identity, working_type
from tilexplore.backends.triton import elements, registers
from tilexplore.backends.triton.elements import Typed
from tilexplore.backends.triton.scope import Scope, aligned
from tilexplore.ir.elementwise import Formula, constant
from tilexplore.ir.ops import Contract, Reduce, Scan
from tilexplore.ir.types import TF32
from tilexplore.ir.values import Dim, Value, axes_of


def _identity(monoid: str, own: str, working: str) -> Code:
    exact = dtypes.numpy_dtype(working if elements.is_float(own) else own)
    number = constant(identity(monoid, exact), dtypes.numpy_dtype(working))
    return elements.spelt(Typed(number, working))


def _masked(value: Value, over: Sequence[Dim], monoid: str, working: str, scope: Scope) -> Code:
    tile = elements.cast(scope.variables[value], value.dtype, working)
    real = scope.real(over, value.axes)
    if real is None or (monoid == "sum" and value in scope.have_zeros):
        return scope.bind(tile, "wide")
    masked = call("tl.where", real, tile, _identity(monoid, value.dtype, working))
    return scope.bind(masked, "masked")


def _folded(tile: Code, axes: Sequence[int], monoid: str, working: str) -> Code:
    for axis in sorted(axes, reverse=True):
        if monoid == "sum" or (monoid != "prod" and not elements.is_float(working)):
            tile = call(f"tl.{monoid}", tile, axis)
        else:
            function = "multiply" if monoid == "prod" else f"{monoid}imum"
            tile = call("tl.reduce", tile, axis, code(function))
    return tile


def reduced(op: Reduce, scope: Scope) -> Code:
    working = dtypes.name_of(working_type(op))
    tile = _masked(op.source, op.over, op.monoid, working, scope)
    axes = [op.source.dims.index(dim) for dim in op.over]
    return elements.cast(_folded(tile, axes, op.monoid, working), working, op.result.dtype)


def _groups(op: Contract) -> tuple[list[Dim], list[Dim], list[Dim]]:
    """The dims of its result: those of both factors, of the first alone, and of the second."""
    a, b = (each.axes for each in op.operands)
    kinds = [((dim.axis in a, dim.axis in b), dim) for dim in op.result.dims]
    wanted = (True, True), (True, False), (False, True)
    both, rows, columns = ([dim for kind, dim in kinds if kind == each] for each in wanted)
    return both, rows, columns


def accumulator_type(op: Contract) -> str | None:
    """Of what `tl.dot` gives, if that is the result's tile as it stands."""
    dtype, (both, rows, columns) = elements.factor_type(op), _groups(op)
    is_in_place = (*both, *rows, *columns) == op.result.dims and len(rows) == len(columns) == 1
    return _summed_in(dtype) if dtype and is_in_place and len(both) <= 1 else None


def _summed_in(dtype: str) -> str:
    return {"f64": "f64", "i8": "i32"}.get(dtype, "f32")


def _merged(groups: Sequence[Sequence[Dim]], scope: Scope) -> list[Term]:
    return [math.prod(scope.shape(group)) for group in groups if group]


def _dot(op: Contract, dtype: str, scope: Scope, accumulator: Code | None) -> Code:
    """The factors as matrices of `dtype`, with any axes that both keep as a batch."""
    both, rows, columns = _groups(op)
    factors = []
    for value, groups in zip(
        op.operands, [(both, rows, op.over), (both, op.over, columns)], strict=True
    ):
        order = [dim.axis for group in groups for dim in group]
        tile = aligned(_masked(value, op.over, "sum", dtype, scope), value.axes, order)
        is_flat = all(len(group) <= 1 for group in groups)
        factors.append(tile if is_flat else call("tl.reshape", tile, _merged(groups, scope)))
    summed_in = _summed_in(dtype)
    # Left to itself, Triton rounds f32 factors to tf32.
    precision = {"f32": "ieee", "f64": "ieee", TF32: "tf32"}.get(dtype)
    tile = call(
        "tl.dot",
        *(scope.bind(each, "factor") for each in factors),
        *([] if accumulator is None else [accumulator]),
        input_precision=precision,
        # Hopper sums 8-bit floats in less than f32, unless each instruction's sum is taken out.
        max_num_imprecise_acc=32 if dtype.startswith("f8") else None,
        out_dtype=None if summed_in == "f32" else elements.type_of(summed_in),
    )
    if accumulator is not None:
        return tile
    dims = [*both, *rows, *columns]
    if max(map(len, (both, rows, columns))) > 1:
        tile = call("tl.reshape", scope.bind(tile, "product"), scope.shape(dims))
    return elements.cast(aligned(tile, axes_of(dims), op.result.axes), summed_in, op.result.dtype)


def _at_once(op: Contract, working: str, scope: Scope) -> Code:
    """For a factor that has all the axes, as in a matrix times a vector."""
    widest = max(op.operands, key=lambda each: len(each.dims))
    terms = (elements.cast(scope.tile(v, widest.axes), v.dtype, working) for v in op.operands)
    tile = scope.bind(code("_ * _" if op.monoid == "sum" else "_ + _", *terms), "terms")
    if (real := scope.real(op.over, widest.axes)) is not None:
        first = _identity(op.monoid, op.result.dtype, working)
        tile = scope.bind(call("tl.where", real, tile, first), "masked")
    tile = _folded(tile, [widest.dims.index(dim) for dim in op.over], op.monoid, working)
    return aligned(tile, [axis for axis in widest.axes if axis in op.result.axes], op.result.axes)


def _by_steps(op: Contract, working: str, scope: Scope) -> Code:
    """What `tl.dot` cannot do takes one column and one row at a time, so it needs no more room."""
    first = _identity(op.monoid, op.result.dtype, working)
    start = call("tl.full", scope.shape(op.result.dims), first, elements.type_of(working))
    total = scope.assign(start, "total")

    def along(over: Sequence[Dim], tiles: Sequence[tuple[Code, tuple[str, ...]]]) -> None:
        if not over:
            terms = [aligned(tile, axes, op.result.axes) for tile, axes in tiles]
            if op.monoid == "sum":
                scope.emit("_ += _ * _", total, *terms)
            else:
                function = f"{'tl.' * (not elements.is_float(working))}{op.monoid}imum"
                scope.emit(f"_ = {function}(_, _ + _)", total, total, *terms)
            return
        dim, at = over[0], scope.names.new(f"at_{over[0].axis}")
        with scope.inside("for _ in range(_, _):", at, scope.start(dim), scope.stop(dim)):
            lines = []
            for tile, axes in tiles:
                is_here = code("_ == _", scope.positions(dim, axes), at)
                line = code("tl.sum(tl.where(_, _, 0), _)", is_here, tile, axes.index(dim.axis))
                lines.append((scope.bind(line, "line"), tuple(e for e in axes if e != dim.axis)))
            along(over[1:], lines)

    wide = [elements.cast(scope.variables[v], v.dtype, working) for v in op.operands]
    along(
        op.over, [(scope.bind(t, "wide"), v.axes) for t, v in zip(wide, op.operands, strict=True)]
    )
    return total


def contracted(op: Contract, scope: Scope, accumulator: Code | None = None) -> Code:
    """An `accumulator` must be of the `accumulator_type`."""
    if dtype := elements.factor_type(op):
        return _dot(op, dtype, scope, accumulator)
    working, (_, rows, columns) = dtypes.name_of(working_type(op)), _groups(op)
    tile = (_by_steps if rows and columns else _at_once)(op, working, scope)
    return elements.cast(tile, working, op.result.dtype)


def _flipped(tile: Code, op: Scan, scope: Scope) -> Code:
    """The real cells in reverse, and still first."""
    value, along = op.source, op.along
    coords = [aligned(scope.arange(dim), [dim.axis], value.axes) for dim in value.dims]
    coords[value.dims.index(along)] = scope.stop(along) - 1 - scope.positions(along, value.axes)
    numbers = registers.numbers_of(coords, value.dims, scope)
    return scope.bind(registers.taken(tile, value.dtype, numbers, value.dims, scope), "flipped")


def scanned(op: Scan, scope: Scope, function_of: Callable[[Formula], Code]) -> Code:
    """The cells past the edge come last, so only a reversed scan has to keep them out."""
    source, axis, steps = op.source, op.source.dims.index(op.along), op.formula.steps
    is_sum = [(each.primitive, {*each.operands}) for each in steps] == [("add", {0, 1})]
    if is_sum and source.bits >= 32 and op.formula.result == 2:
        tile = _masked(source, [op.along] * op.reverse, "sum", source.dtype, scope)
        return call("tl.cumsum", tile, axis, reverse=op.reverse)
    tile = _flipped(scope.variables[source], op, scope) if op.reverse else scope.variables[source]
    running = call("tl.associative_scan", tile, axis, function_of(op.formula))
    return _flipped(scope.bind(running, "running"), op, scope) if op.reverse else running
