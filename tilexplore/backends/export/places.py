"""Where an access lies: ranges for tiles and windows, and coordinates with masks for gathers."""

import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

from tilexplore.backends.export import elements
from tilexplore.backends.export.scope import Scope, Span, aligned
from tilexplore.backends.export.syntax import Code, Term, call, code
from tilexplore.ir.access import Access, Index


class Clipped(NamedTuple):
    """A window along one axis of a tile: the range that is `wanted`, and its part that exists."""

    wanted: Code
    real: Code


class Mask(NamedTuple):
    """Where cells are `valid`, and what the others read as."""

    valid: Code
    fill: Term


class Place:
    """An access, as variables of the function. Making one emits them.

    `spans` has the positions on each axis of the value, with a window cut down to its real cells.
    Those cells form a tile with `axes`: the access's own, and one for each window on a single
    position, which has one real cell or none. `positions` has the tile of each gather.
    """

    def __init__(self, scope: Scope, access: Access, positions: Sequence[Code] = ()) -> None:
        self._scope, self.access = scope, access
        self.spans = [scope.span(dim) for dim in access.box]
        self.clipped: dict[str, Clipped] = {}
        self.in_windows: list[Mask] = []
        self.in_gathers: list[Mask] = []
        in_step = {dim for each in access.gathers for dim in each.positions.dims}
        # The tile's axis along each span, where it is one.
        self._along: list[str | None] = []
        axes: list[str] = []
        for n, index in enumerate(access.indices):
            own = [dim.axis for dim in index.dims]
            if index.window and not index.gather and index.dim not in in_step:
                own = own or [f"{index.dim.axis} at {n}"]
                self.clipped[own[0]] = self._clip(n, index)
            self._along.append(own[0] if own and not index.gather else None)
            axes += own
        self.axes = list(dict.fromkeys(axes))
        tiles = iter(positions)
        self._chosen = {
            n: self._choose(n, index, next(tiles) if index.gather else None)
            for n, index in enumerate(access.indices)
            if not index.is_aligned and self._along[n] not in self.clipped
        }

    def _window(self, index: Index) -> list[Term]:
        assert index.window
        return [self._scope.expression(each) for each in index.window[:3]]

    def _clip(self, n: int, index: Index) -> Clipped:
        scope, span, (shift, low, high) = self._scope, self.spans[n], self._window(index)
        moved = call("range", span.start + shift, span.stop + shift)
        is_still = isinstance(shift, int) and not shift
        wanted = scope.bind(
            span.whole if is_still and span.whole is not None else moved, f"{index.dim.axis}_wanted"
        )
        real = scope.assign(call("overlap", wanted, low, high), f"{index.dim.axis}_real")
        self.spans[n] = Span.of(real)
        return Clipped(wanted, real)

    def _choose(self, n: int, index: Index, positions: Code | None) -> Code:
        """A position for each cell. An invalid one is masked, and replaced by one that is safe."""
        scope, span, axis, gather = self._scope, self.spans[n], index.dim.axis, index.gather
        tests: list[Code] = []
        if gather is None or positions is None:
            at = code("_", self._coordinate(n))
        else:
            wide = elements.cast(positions, gather.positions.dtype, "i64")
            at = scope.assign(aligned(wide, gather.positions.axes, self.axes), f"{axis}_at")
            if gather.fill is None:
                scope.emit("check_positions(_, _, _)", at, span.whole, axis)
            else:
                tests.append(scope.assign((at >= span.start) & (at < span.stop), f"{axis}_inside"))
                self.in_gathers.append(Mask(tests[-1], elements.typed(gather.fill)))
        if index.window:
            shift, low, high = self._window(index)
            at = scope.bind(at + shift, f"{axis}_moved")
            tests.append(scope.assign((at >= low) & (at < high), f"{axis}_in_window"))
            zero = call(elements.held_type(self.access.value.dtype), 0)
            self.in_windows.append(Mask(tests[-1], zero))
        if not tests:
            return at
        valid = functools.reduce(operator.and_, tests)
        return scope.assign(call("np.where", valid, at, span.start), f"{axis}_safe")

    def _coordinate(self, n: int) -> Term:
        if (axis := self._along[n]) is None:
            return self.spans[n].start
        return aligned(call("positions_in", self.spans[n].whole), [axis], self.axes)

    @property
    def coords(self) -> list[Term]:
        """On each axis of the value: absolute, and ready to broadcast against the tile."""
        return [
            self._chosen.get(n, 0 if self.access.is_repeated(n) else self._coordinate(n))
            for n in range(len(self.spans))
        ]

    @property
    def valid(self) -> Code | None:
        """Which of the cells exist, unless all do."""
        tests = [each.valid for each in (*self.in_windows, *self.in_gathers)]
        return functools.reduce(operator.and_, tests) if tests else None

    @property
    def guards(self) -> list[Term]:
        """The sizes that must not be 0 for a safe position to exist."""
        return [
            span.length
            for span, (dim, _, gather) in zip(self.spans, self.access.indices, strict=True)
            if gather and gather.fill and not dim.cut
        ]

    def shape(self, *, real: bool) -> tuple[Term, ...]:
        """Of the tile: all that is wanted, or only the real cells of each window."""
        lengths = {dim.axis: self._scope.span(dim).length for dim in self.access.dims}
        if real:
            lengths |= {axis: call("len", each.real) for axis, each in self.clipped.items()}
        return tuple(lengths.get(axis, 1) for axis in self.axes)

    def padded(self, tile: Code) -> Code:
        """From the real cells to the access's tile. A gather's fill shows over a window's zero."""
        scope, dims = self._scope, self.access.dims
        for valid, zero in self.in_windows:
            tile = call("np.where", valid, scope.shorten(tile, "cells"), zero)
        if self.clipped:
            margins = [
                call("margins", *self.clipped[axis]) if axis in self.clipped else (0, 0)
                for axis in self.axes
            ]
            tile = call("np.pad", scope.shorten(tile, "cells"), margins)
        for valid, fill in self.in_gathers:
            tile = call("np.where", valid, scope.shorten(tile, "found"), fill)
        is_same = len(self.axes) == len(dims)
        return tile if is_same else code("_.reshape(_)", tile, scope.shape(dims))

    def trimmed(self, tile: Code, axes: Sequence[str]) -> Code:
        """The real cells of a tile with these axes, ready to broadcast."""
        index = [
            call("cut", self.clipped[axis].real, code("_.start", self.clipped[axis].wanted))
            if axis in self.clipped
            else slice(None)
            for axis in axes
        ]
        if self.clipped.keys() & set(axes):
            tile = code("_[_]", tile, tuple(index) if index[1:] else index[0])
        return aligned(tile, axes, self.axes)
