"""Loads and stores of part of a tile that is on chip.

Triton cannot slice a tile, so a part is gathered by its cells' numbers, and a store chooses for
each cell of the buffer between its old value and the new.
"""

from collections.abc import Sequence
from dataclasses import replace

from tilexplore.backends.export.syntax import Code, Term, call, code
from tilexplore.backends.triton import elements, places
from tilexplore.backends.triton.positions import position
from tilexplore.backends.triton.scope import Scope, aligned, all_of
from tilexplore.ir.access import Access
from tilexplore.ir.ops import Store
from tilexplore.ir.values import Dim, Value, axes_of


def is_all(access: Access, scope: Scope) -> bool:
    """Whether it is every cell of its value, in place, under any names."""
    cut, pairs = scope.extents.cut, zip(access.box, access.value.dims, strict=True)
    return access.is_aligned and all(cut(dim.cut) == cut(own.cut) for dim, own in pairs)


def numbers_of(coords: Sequence[Term], dims: Sequence[Dim], scope: Scope) -> Term:
    """The row-major numbers of the cells at these coordinates, in a tile of these dims."""
    number: Term = 0
    for at, width in zip(coords, scope.shape(dims), strict=True):
        number = number * width + at
    return number


def taken(tile: Code, dtype: str, numbers: Term, dims: Sequence[Dim], scope: Scope) -> Code:
    """The cells with these numbers, as a tile of these dims."""
    shape = scope.shape(dims) or [1]
    spread = scope.bind(code("_ + tl.zeros(_, tl.int32)", numbers, shape), "numbers")
    if dtype == "bool":  # which cannot go through shared memory
        found = code("take(_.to(tl.int8), _) != 0", tile, spread)
    else:
        found = call("take", tile, spread)
    return found if dims else call("tl.reshape", found, [])


def read(access: Access, scope: Scope) -> Code:
    value = access.value
    if is_all(access, scope):
        return scope.variables[value]
    place = places.place_of(access, scope)
    local = [at - scope.start(own) for at, own in zip(place.positions, value.dims, strict=True)]
    numbers = numbers_of(local, value.dims, scope)
    tile = taken(scope.variables[value], value.dtype, numbers, access.dims, scope)
    if (valid := place.valid) is not None:
        tile = call("tl.where", valid, scope.bind(tile, "taken"), elements.zero(value.dtype))
    return places.filled(tile, access, place, scope)


class _Scatter:
    """A store, seen from the buffer's cells.

    Its `dims` are the buffer's, and then those `extra` dims of the tile that only positions have.
    `coords` says where in the tile each point of that space is.
    """

    def __init__(self, target: Access, scope: Scope) -> None:
        self.scope, buffer = scope, target.value
        self.own = [
            replace(dim, axis=f"@{n}", renamed_from=dim.kernel_axis)
            for n, dim in enumerate(buffer.dims)
        ]
        direct = [index.dim for index in target.indices if not index.gather]
        self.extra = [dim for dim in target.dims if dim not in direct]
        self.dims = [*self.own, *self.extra]
        self.axes = axes_of(self.dims)
        scope.require_room(self.dims)
        self.coords = {d.axis: aligned(scope.arange(d), [d.axis], self.axes) for d in self.extra}
        # The axis of this space that an axis of the tile is, where no cell moves along it.
        self.unmoved = {dim.axis: dim.axis for dim in self.extra}
        tests = [scope.real(self.extra, self.axes)]
        for index, own in zip(target.indices, self.own, strict=True):
            dim, window, gather = index
            at = scope.positions(own, self.axes)
            if window:
                shift, low, high = (position(each, scope) for each in window[:3])
                tests.append(code("(_ >= _) & (_ < _)", at, low, at, high))
                at = scope.bind(at - shift, "unmoved")
            if window or scope.extents.cut(dim.cut) != scope.extents.cut(own.cut):
                tests.append(code("(_ >= _) & (_ < _)", at, scope.start(dim), at, scope.stop(dim)))
            elif not gather:
                self.unmoved[dim.axis] = own.axis
            self.coords[own.axis if gather else dim.axis] = at if gather else at - scope.start(dim)
        for index, own in zip(target.indices, self.own, strict=True):
            if index.gather:
                given = index.gather.positions
                wanted = places.as_positions(self.tile(given), given.dtype)
                tests.append(code("_ == _", wanted, self.coords[own.axis]))
        hit = all_of(scope.bind(each, "is_inside") for each in tests if each is not None)
        self.is_hit = code("True") if hit is None else scope.bind(hit, "is_hit")

    def numbers(self, value: Value) -> Term:
        return numbers_of([self.coords[axis] for axis in value.axes], value.dims, self.scope)

    def tile(self, value: Value) -> Code:
        """A tile that the store reads, ready to broadcast against this space."""
        tile = self.scope.variables[value]
        if all(axis in self.unmoved for axis in value.axes):
            return aligned(tile, [self.unmoved[axis] for axis in value.axes], self.axes)
        found = taken(tile, value.dtype, self.numbers(value), self.dims, self.scope)
        return self.scope.bind(found, "moved")

    def folded(self, function: str, tile: Code) -> Code:
        """Over the extra dims."""
        tile = call("tl.broadcast_to", tile, self.scope.shape(self.dims)) if self.extra else tile
        for axis in reversed(range(len(self.own), len(self.dims))):
            tile = call(function, self.scope.bind(tile, "hits"), axis)
        return self.scope.bind(tile, "hits")


def added(old: Code, new: Code, dtype: str) -> Code:
    working = elements.working(dtype)
    terms = (elements.cast(each, dtype, working) for each in (old, new))
    return elements.cast(code("_ + _", *terms), working, dtype)


def write(op: Store, scope: Scope) -> None:
    target, source = op.target, op.source
    dtype, old = target.value.dtype, scope.variables[target.value]
    if is_all(target, scope):
        tile = elements.cast(scope.tile(source, axes_of(target.dims)), source.dtype, dtype)
        if op.add and elements.working(dtype) == dtype:
            scope.emit("_ += _", old, tile)
        else:
            new = (
                added(old, tile, dtype) if op.add else scope.spread(tile, source.axes, target.dims)
            )
            scope.emit("_ = _", old, new)
        return
    scatter = _Scatter(target, scope)
    is_hit = scatter.is_hit
    if op.add:
        working = elements.working(dtype)
        tile = elements.cast(
            elements.cast(scatter.tile(source), source.dtype, dtype), dtype, working
        )
        total = scatter.folded("tl.sum", call("tl.where", is_hit, tile, elements.zero(working)))
        total = code("_ + _", elements.cast(old, dtype, working), total)
        scope.emit("_ = _", old, elements.cast(total, working, dtype))
        return
    if scatter.extra:  # of several cells with one position, the last is kept
        last = scatter.folded("tl.max", call("tl.where", is_hit, scatter.numbers(source), -1))
        is_hit, tile = code("_ >= 0", last), scope.variables[source]
        tile = taken(tile, source.dtype, last, scatter.own, scope) if source.dims else tile
    else:
        tile = scatter.tile(source)
    scope.emit("_ = tl.where(_, _, _)", old, is_hit, elements.cast(tile, source.dtype, dtype), old)
