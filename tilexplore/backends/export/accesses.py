"""Loads and stores, as offsets, sizes and strides."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tilexplore.backends.export import elements
from tilexplore.backends.export.places import Place
from tilexplore.backends.export.scope import Scope, Span
from tilexplore.backends.export.syntax import Code, Term, call, code
from tilexplore.gpu import rules
from tilexplore.ir.access import Access
from tilexplore.ir.values import GLOBAL, REGISTERS, Value


@dataclass
class Accesses:
    """The writer of a function's loads and stores.

    An operand in `readers` is read through that function, and a stage in `layouts` lies under it.
    `wholes` has a variable for all the cells of an operand with many axes.
    """

    scope: Scope
    readers: dict[Value, Code] = field(default_factory=dict)
    layouts: dict[Value, Code] = field(default_factory=dict)
    wholes: dict[Value, Code] = field(default_factory=dict)

    def describe(self, value: Value) -> None:
        """Give an operand of many axes its sizes and strides once, and not at each access."""
        if len(value.dims) > 3 and value not in self.readers:
            variable, sizes = self.scope.variables[value], self.scope.shape(value.dims)
            whole = call("Strided", variable, 0, sizes, tuple(self._strides(value)))
            self.wholes[value] = self.scope.assign(whole, f"{variable}_cells")

    def allocated(self, value: Value) -> Code:
        """A new tile in shared memory."""
        assert value.stage
        dtype = elements.numpy_type(elements.kind_of(value.dtype).stored)
        usual = code("memory"), dtype, self.scope.shape(value.dims)
        bits = elements.odd_bits(value.dtype)
        if value in self.layouts:
            return call("mapped_tile", *usual, self.layouts[value], bits=bits)
        if value.stage.swizzle is None or not value.dims:
            return call("shared_tile", *usual, pad=value.stage.pad, bits=bits)
        span, swizzles = rules.SWIZZLES[value.stage.swizzle]
        xors = tuple((each.bits, each.base, each.shift) for each in swizzles)
        return call("swizzled_tile", *usual, span=span, xors=xors, bits=bits)

    def _strides(self, value: Value) -> list[Term]:
        sizes = [1 if axis in value.repeated else self.scope.size(axis) for axis in value.axes]
        return [
            0 if axis in value.repeated else math.prod(sizes[n + 1 :])
            for n, axis in enumerate(value.axes)
        ]

    def _cells(self, value: Value, spans: Sequence[Span]) -> Code:
        """Part of a value: cells in memory, or an array in registers."""
        variable = self.scope.variables[value]
        if value in self.wholes:
            parts = (span.start if span.whole is None else span.whole for span in spans)
            return call(code("_.part", self.wholes[value]), *parts)
        if value.tier == GLOBAL:
            axes = list(zip(spans, self._strides(value), strict=True))
            kept = [(span.length, stride) for span, stride in axes if span.whole is not None]
            offset = sum(span.start * stride for span, stride in axes)
            sizes, strides = tuple(each[0] for each in kept), tuple(each[1] for each in kept)
            return call("Strided", variable, offset, sizes, strides)
        index, is_all = list[Term | slice | None](), True
        for span, dim in zip(spans, value.dims, strict=True):
            own = self.scope.span(dim)
            is_same = str(span.whole) == str(own.whole)
            is_all &= is_same
            if span.whole is None:
                index.append(span.start - own.start)
            elif value.tier == REGISTERS:
                origin = [own.start] if dim.cut else []
                index.append(slice(None) if is_same else call("cut", span.whole, *origin))
            elif is_same or not dim.cut:
                index.append(call("range", span.length) if is_same else span.whole)
            else:
                index.append(call("counted_from", own.whole, span.whole))
        if is_all:
            return variable
        if value.tier == REGISTERS:
            return code("_[_]", variable, tuple(index) if index[1:] else index[0])
        return call(code("_.part", variable), *index)

    def _read(self, value: Value, cells: Code) -> Code:
        if value.tier == REGISTERS:
            return cells
        return elements.decoded(code("memory.read(_)", cells), value.dtype)

    def _local(self, place: Place) -> tuple[Term, ...]:
        """The coordinates, counted from the value's own first cell."""
        pairs = zip(place.coords, place.access.value.dims, strict=True)
        return tuple(at - self.scope.span(dim).start for at, dim in pairs)

    def _picked(self, place: Place) -> Code:
        """As `_cells`, for a gather."""
        access, value = place.access, place.access.value
        variable, local = self.scope.variables[value], self._local(place)
        if value.tier == REGISTERS:
            return code("_[_]", variable, local if local[1:] else local[0])
        if value.tier != GLOBAL or (value in self.wholes and not value.repeated):
            return call(code("_.picked", self.wholes.get(value, variable)), *local)
        offsets = sum(at * step for at, step in zip(local, self._strides(value), strict=True))
        taken = [(n, local[n]) for n, index in enumerate(access.indices) if index.gather]
        if any(access.is_repeated(n) for n, _ in taken):  # each position is a read all the same
            offsets = call("spread_over", offsets, *(at for _, at in taken))
        return call("Scattered", variable, self.scope.bind(offsets, "offsets"))

    @contextlib.contextmanager
    def _guarded(self, place: Place) -> Iterator[None]:
        """What is emitted here is skipped if a gather's axis has no cells."""
        outer = self.scope.body
        for size in place.guards:
            self.scope.open("if _:", size)
        yield
        self.scope.body = outer

    def _real_cells(self, place: Place) -> Code:
        value = place.access.value
        if value in self.readers:
            return call(self.readers[value], *place.coords)
        is_gather = bool(place.access.gathers)
        return self._read(
            value, self._picked(place) if is_gather else self._cells(value, place.spans)
        )

    def loaded(self, place: Place) -> Code:
        """The tile in registers, which may still share its memory with the source."""
        scope, value = self.scope, place.access.value
        if place.guards:
            zeros = call("np.zeros", place.shape(real=True), elements.held_type(value.dtype))
            tile = scope.assign(zeros, "found")
            with self._guarded(place):
                scope.emit("_[...] = _", tile, self._real_cells(place))
        else:
            tile = self._real_cells(place)
            if value.repeated and (value in self.readers or place.access.gathers):
                tile = call("np.broadcast_to", tile, place.shape(real=True))
        return place.padded(tile)

    def write(self, buffer: Value, cells: Code, tile: Code) -> None:
        """From registers to some cells in memory."""
        self.scope.emit("memory.write(_, _)", cells, elements.encoded(tile, buffer.dtype))

    def stage(self, stage: Value, cells: Code, source: Place) -> None:
        value = source.access.value
        if value.tier == REGISTERS or not source.access.is_aligned or value in self.readers:
            self.write(stage, cells, self.loaded(source))
        else:
            self.scope.emit("memory.copy(_, _)", cells, self._cells(value, source.spans))

    def copy(self, target: Access, source: Access) -> None:
        """From one aligned tile in memory to another."""
        sides = (self._cells(e.value, Place(self.scope, e).spans) for e in (target, source))
        self.scope.emit("memory.copy(_, _)", *sides)

    def store(self, place: Place, tile: Code, *, add: bool) -> None:
        """`tile` has the buffer's type, and broadcasts against the real cells of the place."""
        scope, buffer = self.scope, place.access.value
        if place.access.gathers:
            tile = scope.bind(tile, "tile") if place.guards else scope.shorten(tile, "tile")
            with self._guarded(place):
                self._scatter(place, tile, add=add)
            return
        cells, kind = self._cells(buffer, place.spans), elements.kind_of(buffer.dtype)
        if buffer.tier != REGISTERS:
            if add:
                cells = scope.bind(cells, "target")
                tile = code(kind.rounded, code("_ + _", self._read(buffer, cells), tile))
            self.write(buffer, cells, tile)
        elif add and kind.rounded == "_":
            scope.emit("_ += _", cells, tile)
        else:
            tile = code(kind.rounded, code("_ + _", cells, tile)) if add else tile
            scope.emit("_[...] = _" if cells is scope.variables[buffer] else "_ = _", cells, tile)

    def _scatter(self, place: Place, tile: Code, *, add: bool) -> None:
        scope, buffer, valid = self.scope, place.access.value, place.valid
        variable, rounded = scope.variables[buffer], elements.kind_of(buffer.dtype).rounded
        if buffer.tier == REGISTERS:
            scope.emit(
                "_", call("scatter", variable, self._local(place), tile, valid=valid, add=add)
            )
            if add and rounded != "_":
                scope.emit("_[...] = _", variable, code(rounded, variable))
            return
        cells = self._picked(place) if valid is None else call("Masked", self._picked(place), valid)
        if add:
            cells = scope.assign(cells, "target")
            tile = code(rounded, call("added_at", cells, self._read(buffer, cells), tile))
        self.write(buffer, cells, tile)
