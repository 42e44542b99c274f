"""Loads and stores of global memory, by pointers and a mask."""

import ast
from collections.abc import Collection, Sequence

from tilexplore.backends.export.syntax import Code, Term, call, code
from tilexplore.backends.triton import elements, places, registers, views
from tilexplore.backends.triton.places import Place
from tilexplore.backends.triton.scope import Scope
from tilexplore.backends.triton.storage import Storage
from tilexplore.errors import Error
from tilexplore.ir import program as ir
from tilexplore.ir.access import Access
from tilexplore.ir.expressions import Level
from tilexplore.ir.ops import Store
from tilexplore.ir.program import Body
from tilexplore.ir.values import GLOBAL, Value, axes_of

_ATOMIC = ("f16", "bf16", "f32", "f64", "i32", "u32", "i64", "u64")


def is_wide(storage: Storage) -> bool:
    """Whether its offsets need 64 bits."""
    steps = storage.view._route.steps if storage.view else ()
    reaches = [each.size for each in storage.parts.values()] + [e.map.magnitude for e in steps]
    return max(reaches) >= 2**31


def revisited(body: Body, merged: Collection[Level]) -> set[Value]:
    """The outputs in which a block may come back to a cell that it has written.

    Another thread may hold that cell the second time, so each such access needs a barrier.
    """
    found = set()
    for value in {each.target.value for each in ir.stores_in(body)}:
        uses = [
            (op, access, path)
            for op, path in ir.ops_in(body)
            for access in (*op.reads, op.writes)
            if access.value == value
        ]
        (_, access, path), *others = uses
        walks = [level for level in ir.levels_on(path) if level not in merged]
        only_adds = value.dtype in _ATOMIC and all(
            isinstance(op, Store) and op.add for op, _, _ in uses
        )
        if (
            value.tier == GLOBAL
            and not only_adds
            and (others or not all(map(access.is_cut_by, walks)))
        ):
            found.add(value)
    return found


def _widened(storage: Storage, positions: Sequence[Code]) -> list[Code]:
    return [call("tl.cast", at, code("tl.int64")) if is_wide(storage) else at for at in positions]


def _pointers(access: Access, storage: Storage, place: Place, scope: Scope) -> Code:
    assert storage.strides is not None
    pointers, axes = storage.parts["cells"].pointer, set()
    terms = zip(access.indices, _widened(storage, place.positions), storage.strides, strict=True)
    for index, at, (stride, _) in sorted(terms, key=lambda term: bool(term[0].dims)):
        is_unit = index.dim.extent == 1 and index.dim.kernel_axis in scope.extents.fixed
        if (isinstance(stride, Code) or stride) and not (is_unit and index.dim.is_single):
            pointers = pointers + _times(at, stride)
            axes |= set(axes_of(index.dims))
    return scope.bind(
        scope.spread(pointers, axes, access.dims), f"{storage.parts['cells'].name}_ptrs"
    )


def _times(at: Code, stride: Term) -> Code:
    """Factor by factor, so that a product of sizes is as wide as the position."""
    if isinstance(stride, Code) and isinstance(stride.node, ast.BinOp):
        return _times(_times(at, Code(stride.node.left)), Code(stride.node.right))
    return code("_", at * stride)


def _mask(place: Place, scope: Scope) -> Code | None:
    return None if (mask := place.mask) is None else scope.bind(mask, "mask")


def read(access: Access, storage: Storage, scope: Scope) -> Code:
    """Cells that do not exist are 0, or a gather's fill."""
    place = places.place_of(access, scope)
    if storage.strides is None:
        positions = _widened(storage, place.positions)
        tile = views.read(access, storage, positions, _mask(place, scope), scope)
    else:
        pointers, mask = _pointers(access, storage, place, scope), _mask(place, scope)
        zero = code("0.0" if elements.is_float(access.value.dtype) else "0")
        tile = call("tl.load", pointers, mask=mask, other=None if mask is None else zero)
    return places.filled(tile, access, place, scope)


def write(op: Store, storage: Storage, grid: Sequence[Level], scope: Scope) -> None:
    target, source, dtype = op.target, op.source, op.target.value.dtype
    tile = elements.cast(scope.tile(source, axes_of(target.dims)), source.dtype, dtype)
    place = places.place_of(target, scope)
    pointers, mask = _pointers(target, storage, place, scope), _mask(place, scope)
    if op.add and dtype in _ATOMIC:
        scope.emit("_", call("tl.atomic_add", pointers, tile, mask=mask, sem="relaxed"))
        return
    if op.add and (target.gathers or not all(map(target.is_cut_by, grid))):
        raise Error(
            f"Several threads may add to one cell of {storage.operand.name}, but a GPU has no "
            f"atomic add for {dtype}. Give that output one of {', '.join(_ATOMIC)}."
        )
    if op.add:
        tile = registers.added(call("tl.load", pointers, mask=mask), tile, dtype)
    scope.emit("_", call("tl.store", pointers, scope.bind(tile), mask=mask))
