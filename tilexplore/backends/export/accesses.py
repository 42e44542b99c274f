"""Loads and stores, as offsets, sizes and strides."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tilexplore.backends.export import elements
from tilexplore.backends.export.scope import Scope, Span, aligned
from tilexplore.backends.export.syntax import Code, call, code
from tilexplore.gpu import rules
from tilexplore.ir import sites
from tilexplore.ir.access import Access
from tilexplore.ir.ops import Load, Store
from tilexplore.ir.values import GLOBAL, REGISTERS, Value, axes_of


@dataclass
class Accesses:
    """An operand in `readers` is read through that function; a stage in `layouts` lies under it."""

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

    def _strides(self, value: Value) -> list[Any]:
        sizes = [1 if axis in value.repeated else self.scope.size(axis) for axis in value.axes]
        return [
            0 if axis in value.repeated else math.prod(sizes[n + 1 :])
            for n, axis in enumerate(value.axes)
        ]

    def _spans(self, part: Access) -> list[Span]:
        return [self.scope.span(dim) for dim in part.box]

    def _cells(self, value: Value, spans: Sequence[Span]) -> Code:
        """Part of a value: cells in memory, or an array in registers."""
        variable = self.scope.variables[value]
        if value in self.wholes:
            index = [span.start if span.whole is None else span.whole for span in spans]
            return call(code("_.part", self.wholes[value]), *index)
        if value.tier == GLOBAL:
            axes = list(zip(spans, self._strides(value), strict=True))
            kept = [(span.length, stride) for span, stride in axes if span.whole is not None]
            offset = sum(span.start * stride for span, stride in axes)
            sizes, strides = tuple(each[0] for each in kept), tuple(each[1] for each in kept)
            return call("Strided", variable, offset, sizes, strides)
        index, is_all = [], True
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

    def _coords(self, part: Access, spans: Sequence[Span], axes: Sequence[str]) -> list[Any]:
        """Absolute, and ready to broadcast against a tile with these axes."""
        return [
            0
            if dim.axis in part.value.repeated
            else span.start
            if span.whole is None
            else aligned(call("positions_in", span.whole), [dim.axis], axes)
            for dim, span in zip(part.box, spans, strict=True)
        ]

    def _read(self, value: Value, cells: Code) -> Code:
        if value.tier == REGISTERS:
            return cells
        return elements.decoded(code("memory.read(_)", cells), value.dtype)

    def _gathered(self, value: Value, coords: Sequence[Any]) -> Code:
        if value in self.readers:
            return call(self.readers[value], *coords)
        variable = self.scope.variables[value]
        if value.tier == GLOBAL:
            offsets = sum(at * step for at, step in zip(coords, self._strides(value), strict=True))
            return self._read(
                value, call("Scattered", variable, self.scope.bind(offsets, "offsets"))
            )
        local = [at - self.scope.span(d).start for at, d in zip(coords, value.dims, strict=True)]
        if value.tier == REGISTERS:
            return code("_[_]", variable, tuple(local) if local[1:] else local[0])
        return self._read(value, call(code("_.picked", variable), *local))

    def _tile(self, part: Access, spans: Sequence[Span]) -> Code:
        if part.value not in self.readers:
            return self._read(part.value, self._cells(part.value, spans))
        kept = {
            d.axis: s.length for d, s in zip(part.box, spans, strict=True) if s.whole is not None
        }
        tile = self._gathered(part.value, self._coords(part, spans, list(kept)))
        is_short = part.value.repeated & kept.keys()
        return call("np.broadcast_to", tile, tuple(kept.values())) if is_short else tile

    def _through_windows(self, load: Load) -> Code:
        scope, part, spans = self.scope, load.source, self._spans(load.source)
        margins: list[Any] = []
        for n, (dim, window, _) in enumerate(part.indices):
            if window:
                shift, low, high = map(scope.expression, window[:3])
                ends = spans[n].start + shift, spans[n].stop + shift
                wanted = scope.assign(call("range", *ends), f"{dim.axis}_wanted")
                real = scope.assign(call("overlap", wanted, low, high), f"{dim.axis}_real")
                spans[n] = Span.of(real)
                margins.append(call("margins", wanted, real))
            elif spans[n].whole is not None:
                margins.append((0, 0))
        tile = call("np.pad", scope.shorten(self._tile(part, spans), "cells"), margins)
        is_same = len(margins) == len(load.result.dims)
        return tile if is_same else code("_.reshape(_)", tile, scope.shape(load.result.dims))

    def _taken(self, load: Load, positions: Code) -> Code:
        scope, part, axes = self.scope, load.source, load.result.axes
        ((n, axis, pick),) = [
            (n, dim.axis, gather) for n, (dim, _, gather) in enumerate(part.indices) if gather
        ]
        if any(index.window for index in part.indices):
            raise sites.refusal("An exported program has no take from a window.", load.site)
        spans = self._spans(part)
        coords, own = self._coords(part, spans, axes), spans[n]
        wide = elements.cast(positions, pick.positions.dtype, "i64")
        at = scope.assign(aligned(wide, pick.positions.axes, axes), f"{axis}_at")
        if pick.fill is None:
            scope.emit("checked_positions(_, _, _)", at, own.whole, axis)
            coords[n] = at
            tile = self._gathered(part.value, coords)
        else:
            inside = scope.assign((at >= own.start) & (at < own.stop), "inside")
            coords[n] = scope.assign(call("np.where", inside, at, own.start), f"{axis}_safe")
            fill = elements.typed(pick.fill)
            if not part.box[n].cut:  # it may have no cells to read
                found = scope.assign(fill, "found")
                outer = scope.body
                scope.open("if _:", own.length)
                scope.emit("_ = _", found, self._gathered(part.value, coords))
                scope.body = outer
            else:
                found = scope.shorten(self._gathered(part.value, coords), "found")
            tile = call("np.where", inside, found, fill)
        is_whole = not part.value.repeated and (pick.fill is None or part.box[n].cut)
        return tile if is_whole else call("np.broadcast_to", tile, scope.shape(load.result.dims))

    def loaded(self, load: Load, positions: Code | None) -> Code:
        """The tile in registers, which may still share its memory with the source."""
        if positions is not None:
            return self._taken(load, positions)
        part = load.source
        return (
            self._tile(part, self._spans(part)) if part.is_aligned else self._through_windows(load)
        )

    def stage(self, load: Load, target: Code, source: Code | None) -> None:
        """Fill a stage from memory, or from all of a `source` in registers."""
        scope, part = self.scope, load.source
        if part.value.tier == REGISTERS or not part.is_aligned or part.value in self.readers:
            tile = self.loaded(load, None) if source is None else source
            scope.emit("memory.write(_, _)", target, elements.encoded(tile, load.result.dtype))
        else:
            scope.emit("memory.copy(_, _)", target, self._cells(part.value, self._spans(part)))

    def copy(self, store: Store, load: Load) -> None:
        sides = (self._cells(p.value, self._spans(p)) for p in (store.target, load.source))
        self.scope.emit("memory.copy(_, _)", *sides)

    def store(self, store: Store, source: Code) -> None:
        scope, buffer, spans = self.scope, store.target.value, self._spans(store.target)
        tile = elements.cast(source, store.source.dtype, buffer.dtype)
        tile = aligned(tile, store.source.axes, axes_of(store.target.dims))
        cells, kind = self._cells(buffer, spans), elements.kind_of(buffer.dtype)
        if buffer.tier != REGISTERS:
            if store.add:
                cells = scope.bind(cells, "cells")
                tile = code(kind.rounded, code("_ + _", self._read(buffer, cells), tile))
            scope.emit("memory.write(_, _)", cells, elements.encoded(tile, buffer.dtype))
        elif store.add and kind.rounded == "_":
            scope.emit("_ += _", cells, tile)
        else:
            tile = code(kind.rounded, code("_ + _", cells, tile)) if store.add else tile
            scope.emit("_[...] = _" if cells is scope.variables[buffer] else "_ = _", cells, tile)
