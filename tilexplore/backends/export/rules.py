"""Each op as NumPy code."""

from tilexplore import dtypes
from tilexplore.backends import reductions
from tilexplore.backends.export import elements
from tilexplore.backends.export.places import Place
from tilexplore.backends.export.scope import aligned
from tilexplore.backends.export.syntax import Code, Term, call, code
from tilexplore.backends.export.tiles import Tiles
from tilexplore.ir.access import Access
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
from tilexplore.ir.rules import Rules
from tilexplore.ir.values import REGISTERS, axes_of

RULES = Rules[Tiles, None]("An exported program")


def _place(access: Access, tiles: Tiles) -> Place:
    return Place(tiles.scope, access, [tiles.use(each.positions) for each in access.gathers])


@RULES.of(Load)
def _load(op: Load, tiles: Tiles) -> None:
    source = op.source
    if not op.result.stage:
        tile = tiles.accesses.loaded(_place(source, tiles))
        tiles.define(op, tile, is_view=source.value.mutable and source.is_aligned)
    elif source.value.tier == REGISTERS and source.is_whole:
        tiles.accesses.write(op.result, tiles.allocate(op), tiles.use(source.value))
    else:
        tiles.accesses.stage(op.result, tiles.allocate(op), _place(source, tiles))


@RULES.of(Store)
def _store(op: Store, tiles: Tiles) -> None:
    place = _place(op.target, tiles)
    tile = elements.cast(tiles.use(op.source), op.source.dtype, op.target.value.dtype)
    tiles.accesses.store(place, place.trimmed(tile, op.source.axes), add=op.add)


def _new_buffer(op: Elementwise, tiles: Tiles) -> None:
    value, start = op.result, op.formula.in_numpy()
    shape, held = tiles.scope.shape(value.dims), elements.held_type(value.dtype)
    if value.stage:
        tiles.allocate(op)
    elif any(start.tobytes()):
        tiles.define(op, call("np.full", shape, elements.literal(start), held))
    else:
        tiles.define(op, call("np.zeros", shape, held))


@RULES.of(Elementwise)
def _elementwise(op: Elementwise, tiles: Tiles) -> None:
    scope, value, count = tiles.scope, op.result, len(op.operands)
    if value.mutable:
        _new_buffer(op, tiles)
        return
    formula = elements.folded(op.formula, count)
    uses, given = elements.uses_in(formula, count), []
    is_long = sum(n >= count for n in +uses) > 3
    for n, each in enumerate(op.operands):
        tile = tiles.use(each)
        tile = tile if is_long or uses[n] == 1 else scope.bind(tile, "tile")
        given.append(aligned(tile, each.axes, value.axes))
    types = tuple(each.dtype for each in op.operands)
    if is_long:
        result = call(tiles.function(formula, types), *given)
    else:
        result = elements.formula_code(formula, list(zip(given, types, strict=True)), scope)
    sources = [each for n, each in enumerate(op.operands) if uses[n]]
    if {axis for each in sources for axis in each.axes} != set(value.axes):
        result = call("np.broadcast_to", result, scope.shape(value.dims))
    is_view = elements.may_alias(formula, count) and any(map(tiles.may_change, sources))
    tiles.define(op, result, is_view=is_view)


@RULES.of(Iota)
def _iota(op: Iota, tiles: Tiles) -> None:
    tiles.define(op, call("coords_of", tiles.scope.span(op.result.dims[0]).whole))


@RULES.of(Evaluate)
def _evaluate(op: Evaluate, tiles: Tiles) -> None:
    number = tiles.scope.expression(op.expression)
    tiles.define(op, call(elements.held_type(op.result.dtype), number))


@RULES.of(ReadScalar)
def _read_scalar(op: ReadScalar, tiles: Tiles) -> None:
    scope, cell = tiles.scope, tiles.use(op.source)
    if op.variable.is_test:
        # An if statement takes NumPy's booleans as they are, but a range does not.
        is_plain = op.variable not in tiles.in_ranges and not tiles.may_change(op.source)
        scope.scalars[op.variable] = scope.bind(cell if is_plain else call("bool", cell), "holds")
    else:
        wish = f"{tiles.name_of(op.source).removesuffix('_tile')}_int"
        scope.scalars[op.variable] = scope.assign(call("as_position", cell), wish)


def _widened(op: Contract | Reduce, tiles: Tiles) -> tuple[list[Code], str]:
    """Its inputs in the type that it works in, and that type."""
    working = dtypes.name_of(reductions.working_type(op))
    return [elements.cast(tiles.use(each), each.dtype, working) for each in op.inputs], working


def _worst(monoid: str, own: str, working: str) -> Term:
    """The min or max of no cells."""
    exact = working if elements.kind_of(own).held[0] == "f" else own
    return elements.literal(reductions.identity(monoid, dtypes.numpy_dtype(exact)))


@RULES.of(Reduce)
def _reduce(op: Reduce, tiles: Tiles) -> None:
    (tile,), working = _widened(op, tiles)
    numbers = tuple(map(op.source.dims.index, op.over))
    along = numbers[0] if len(numbers) == 1 else numbers
    if op.monoid in ("sum", "prod"):
        wider = "" if working[0] == "f" else f", dtype={elements.held_type(working)}"
        result = code(f"_.{op.monoid}(axis=_{wider})", tile, along)
    else:
        worst = _worst(op.monoid, op.source.dtype, working)
        result = code(f"_.{op.monoid}(axis=_, initial=_)", tile, along, worst)
    tiles.define(op, elements.cast(result, working, op.result.dtype))


def _product(op: Contract, a: Code, b: Code) -> Code:
    (left, right), over = (each.axes for each in op.operands), axes_of(op.over)
    rows, columns = ([axis for axis in each if axis not in over] for each in (left, right))
    if len(over) == 1 and len(columns) <= 1 and not set(rows) & set(columns):
        return code("_ @ _", aligned(a, left, [*rows, *over]), aligned(b, right, [*over, *columns]))
    if not set(rows) & set(columns):
        pairs = tuple([each.index(axis) for axis in over] for each in (left, right))
        return call("np.tensordot", a, b, pairs)
    return call("np.einsum", reductions.subscripts(*op.operands, op.result), a, b, optimize=True)


@RULES.of(Contract)
def _contract(op: Contract, tiles: Tiles) -> None:
    factors, working = _widened(op, tiles)
    if op.monoid == "sum":
        result = _product(op, *factors)
    else:
        axes = (*axes_of(op.over), *op.result.axes)
        a, b = (aligned(x, each.axes, axes) for x, each in zip(factors, op.operands, strict=True))
        worst = _worst(op.monoid, op.result.dtype, working)
        template = f"best_sums(np.{op.monoid}imum, _, _, over=_, worst=_)"
        result = code(template, a, b, len(op.over), worst)
    tiles.define(op, elements.cast(result, working, op.result.dtype))


@RULES.of(Scan)
def _scan(op: Scan, tiles: Tiles) -> None:
    join = tiles.function(elements.folded(op.formula, 2), (op.source.dtype,) * 2)
    axis = code("_", op.source.dims.index(op.along))
    tiles.define(op, call("scan", join, tiles.use(op.source), axis=axis, reverse=op.reverse))
