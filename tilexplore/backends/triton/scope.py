"""What one Triton kernel knows as it is written: its variables, and the tiles of its loops."""

import functools
import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from tilexplore.backends.export.syntax import (
    Body,
    Code,
    Names,
    Term,
    call,
    code,
    is_simple,
    statement,
)
from tilexplore.backends.triton.extents import Extents
from tilexplore.errors import Error
from tilexplore.ir.expressions import Level, Variable
from tilexplore.ir.values import Dim, Value, axes_of

# Triton's limit on one tensor.
MOST_CELLS = 2**20


def aligned(tile: Code, axes: Sequence[str], wanted: Sequence[str]) -> Code:
    """Ready to broadcast against a tile with the wanted axes."""
    order = [axes.index(axis) for axis in wanted if axis in axes]
    if order != sorted(order):
        tile = code("_.T", tile) if len(order) == 2 else call("tl.permute", tile, tuple(order))
    index = tuple(slice(None) if axis in axes else None for axis in wanted)
    return code("_[_]", tile, index) if axes and None in index else tile


def all_of(tests: Iterable[Code | None]) -> Code | None:
    """None stands for a test that always passes."""
    listed = [each for each in tests if each is not None]
    return functools.reduce(lambda a, b: code("_ & _", a, b), listed) if listed else None


@dataclass
class Scope:
    """`starts` has the first position of each open level's tile.

    A tile has its padded shape, and the cells past its edge hold anything, unless it is among
    those that `have_zeros` there. `temporaries` has the stem of each name that may be dropped.
    """

    extents: Extents
    names: Names
    body: Body = field(default_factory=list)
    preamble: Body = field(default_factory=list)
    marks: list[Hashable] = field(default_factory=list)
    variables: dict[Value | Variable, Code] = field(default_factory=dict)
    starts: dict[Level, Code] = field(default_factory=dict)
    have_zeros: set[Value] = field(default_factory=set)
    temporaries: dict[str, str] = field(default_factory=dict)
    _offsets: dict[Level | str, Code] = field(default_factory=dict)
    _masks: dict[Level | str, Code | None] = field(default_factory=dict)

    def emit(self, template: str, *parts: object) -> None:
        self.body.append(made := statement(template, *parts))
        made.marks = list(self.marks)

    @contextmanager
    def inside(self, template: str, *parts: object) -> Iterator[None]:
        outer, self.body = self.body, []
        outer.append(made := statement(template, *parts, body=self.body))
        made.marks = list(self.marks)
        yield
        self.body = outer

    def assign(self, value: Term, wish: str) -> Code:
        name = self.names.new(wish)
        self.emit("_ = _", name, value)
        return name

    def temporary(self, value: Code, wish: str) -> Code:
        """A name that lasts only if it is used twice, or saves a long line."""
        name = self.assign(value, wish)
        self.temporaries[str(name)] = wish if wish.isidentifier() else str(name)
        return name

    def bind(self, value: Code, wish: str = "value") -> Code:
        return value if is_simple(value) else self.temporary(value, wish)

    def start(self, dim: Dim) -> Term:
        level = self.extents.cut(dim.cut)
        return self.starts[level] if level else 0

    def stop(self, dim: Dim) -> Term:
        level, size = self.extents.cut(dim.cut), self.extents.sizes[dim.kernel_axis].code
        if level is None:
            return size
        whole = self.starts[level] + self.extents.tile(level).code
        is_cut_short = self.extents.overhangs(level) and not level.single
        return call("tl.minimum", whole, size) if is_cut_short else whole

    def arange(self, dim: Dim) -> Code:
        return call("tl.arange", 0, self.extents.width(dim).code)

    def open(self, dim: Dim) -> None:
        """Name the positions of a tile, and which of them exist."""
        axis, level, extents = dim.kernel_axis, dim.cut, self.extents
        at = self._offsets[level or axis] = self.assign(
            self.start(dim) + self.arange(dim), f"offs_{axis}"
        )
        end = self.stop(dim) if extents.is_padded(dim) else extents.sizes[axis].code
        is_masked = extents.is_padded(dim) or (level and extents.overhangs(level))
        self._masks[level or axis] = self.assign(at < end, f"mask_{axis}") if is_masked else None

    def _opened(self, dim: Dim) -> Level | str:
        key = self.extents.cut(dim.cut) or dim.kernel_axis
        if key not in self._offsets:
            kept, self.body, self.marks = (self.body, self.marks), self.preamble, []
            self.open(self.extents.resolved(dim))
            self.body, self.marks = kept
        return key

    def positions(self, dim: Dim, axes: Sequence[str]) -> Code:
        """Absolute, and ready to broadcast against a tile with these axes."""
        if dim.cut and dim.is_single:
            return self.starts[dim.cut]
        return aligned(self._offsets[self._opened(dim)], [dim.axis], axes)

    def real(self, dims: Iterable[Dim], axes: Sequence[str]) -> Code | None:
        """Which cells exist along these dims, or None if all do."""
        masks = ((self._masks[self._opened(dim)], dim.axis) for dim in dims)
        return all_of(aligned(mask, [axis], axes) for mask, axis in masks if mask is not None)

    def cells(self, dims: Iterable[Dim]) -> int:
        return math.prod(self.extents.width(dim).value for dim in dims)

    def require_room(self, dims: Sequence[Dim]) -> None:
        if self.cells(dims) > MOST_CELLS:
            sides = ", ".join(f"{dim.axis}={self.extents.width(dim).value:,}" for dim in dims)
            raise Error(
                f"Triton holds up to {MOST_CELLS:,} cells in a tile, and this needs one of "
                f"({sides}), in powers of two. Use smaller tiles, or walk along the longest axis."
            )

    def shape(self, dims: Sequence[Dim]) -> list[Term]:
        self.require_room(dims)
        return [self.extents.width(dim).code for dim in dims]

    def spread(self, tile: Code, axes: Iterable[str], dims: Sequence[Dim]) -> Code:
        """An aligned tile that has only these axes, at the full shape of the dims."""
        is_whole = set(axes) >= set(axes_of(dims))
        return tile if is_whole else call("tl.broadcast_to", tile, self.shape(dims))

    def tile(self, value: Value, axes: Sequence[str]) -> Code:
        """Ready to broadcast against a tile with these axes."""
        tile = aligned(self.variables[value], value.axes, axes)
        return call("as_mask", tile) if value.dtype == "bool" and axes and not value.axes else tile
