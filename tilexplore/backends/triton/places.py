"""Where the cells of an access lie, and which of them exist."""

from typing import NamedTuple

from tilexplore.backends.export.syntax import Code, Term, call, code
from tilexplore.backends.triton import elements
from tilexplore.backends.triton.positions import position
from tilexplore.backends.triton.scope import Scope, all_of
from tilexplore.ir.access import Access, Gather, Index
from tilexplore.ir.values import axes_of


class Place(NamedTuple):
    """A position on each axis of the value, and tests, all ready to broadcast against the tile.

    A cell is `real` within the tile's edges. Each gather has the test that its position is valid.
    """

    positions: list[Code]
    real: Code | None
    in_windows: Code | None
    gathers: list[tuple[Gather, Code]]

    @property
    def valid(self) -> Code | None:
        """Whether a real cell lies in the value."""
        return all_of([self.in_windows, *(test for _, test in self.gathers)])

    @property
    def mask(self) -> Code | None:
        return all_of([self.real, self.valid])


def as_positions(tile: Code, dtype: str) -> Code:
    """As i32. A position that does not fit is still outside every axis."""
    if dtype in ("i64", "u64"):
        tile = call("tl.minimum", call("tl.maximum", tile, -(dtype == "i64")), 2**31 - 1)
    return elements.cast(tile, dtype, "i32")


def place_of(access: Access, scope: Scope) -> Place:
    axes = axes_of(access.dims)
    found, windows, gathers = [], [], []

    def between(at: Code, low: Term, high: Term, index: Index, wish: str) -> Code:
        test = code("(_ >= _) & (_ < _)", at, low, at, high)
        return scope.bind(call("as_mask", test) if axes and not index.dims else test, wish)

    for index in access.indices:
        dim, window, gather = index
        if gather:
            given = as_positions(scope.tile(gather.positions, axes), gather.positions.dtype)
            at = scope.bind(given, f"{dim.axis}_taken")
            gathers.append(
                (gather, between(at, scope.start(dim), scope.stop(dim), index, "is_valid"))
            )
        else:
            at = scope.positions(dim, axes)
        if window:
            shift, low, high = (position(each, scope) for each in window[:3])
            at = scope.bind(at + shift, f"{dim.axis}_moved")
            windows.append(between(at, low, high, index, "in_window"))
        found.append(at)
    return Place(found, scope.real(access.dims, axes), all_of(windows), gathers)


def has_fills(access: Access) -> bool:
    """Whether a position that is not valid reads as anything but 0."""
    return any(each.fill and any(each.fill.data) for each in access.gathers)


def filled(tile: Code, access: Access, place: Place, scope: Scope) -> Code:
    """A tile that has 0 where it is not valid, with each gather's fill put there."""
    dtype = access.value.dtype
    for gather, is_valid in place.gathers if has_fills(access) else ():
        fill = elements.spelt(elements.Typed(gather.fill, dtype)) if gather.fill else None
        tile = scope.bind(tile, "taken")
        tile = call("tl.where", is_valid, tile, elements.zero(dtype) if fill is None else fill)
    return tile


def report_strays(access: Access, scope: Scope, faults: Code) -> None:
    """Raise the flag if a position is outside its tile, and has no fill."""
    for index in access.indices:
        if index.gather and index.gather.fill is None:
            given = index.gather.positions
            at = scope.bind(as_positions(scope.variables[given], given.dtype), "taken")
            outside = code(
                "(_ < _) | (_ >= _)", at, scope.start(index.dim), at, scope.stop(index.dim)
            )
            stray = all_of([scope.real(given.dims, given.axes), scope.bind(outside, "is_stray")])
            scope.emit("tl.store(_, 1, mask=_)", scope.spread(faults, (), given.dims), stray)
