"""The one way in which loads and stores reach memory: an index for each axis of a value."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

from tilexplore.ir.elementwise import Constant
from tilexplore.ir.expressions import Expression, Level, combine
from tilexplore.ir.values import Dim, Value


class Window(NamedTuple):
    """A shifted axis: position p stands for p + `shift`, which is valid from `low` up to `high`.

    `base` is the level that had cut the axis when the window was placed.
    """

    shift: Expression
    low: Expression
    high: Expression
    base: Level | None


class Gather(NamedTuple):
    """Positions that a tile holds. With no `fill`, one outside the index's dim is a fault."""

    positions: Value
    fill: Constant | None


class Index(NamedTuple):
    """Where an access lies along one axis of its value.

    The positions are those of `dim`, which is a loop's aligned tile or the whole axis. A `gather`
    chooses among them, and a `window` then moves them. An invalid position reads as the gather's
    fill or the window's 0, and is not written.
    """

    dim: Dim
    window: Window | None = None
    gather: Gather | None = None

    @property
    def is_aligned(self) -> bool:
        return not (self.window or self.gather)

    @property
    def dims(self) -> tuple[Dim, ...]:
        """What it gives the tile. A level that takes one position at a time gives nothing."""
        if self.gather:
            return self.gather.positions.dims
        return () if self.dim.is_single else (self.dim,)

    @property
    def bounds(self) -> tuple[Expression, Expression]:
        """The valid positions of the value that it may touch. The second may be below the first."""
        if self.window is None:
            return self.dim.start, self.dim.stop
        start, stop = (
            combine("+", end, self.window.shift) for end in (self.dim.start, self.dim.stop)
        )
        return combine("max", start, self.window.low), combine("min", stop, self.window.high)

    def stays_within(self, level: Level) -> bool:
        """Whether each iteration of that loop keeps to its own tile of the axis."""
        cut = self.window.base if self.window else self.dim.cut
        return cut is not None and level in cut.chain


class Span(NamedTuple):
    """A count along a dim: its real cells, unless there is a `length`, which is at `most` this."""

    dim: Dim
    length: Expression | None = None
    most: Expression = 0

    @property
    def expression(self) -> Expression:
        """It may be negative, which counts as 0."""
        return combine("-", self.dim.stop, self.dim.start) if self.length is None else self.length


class Volume(NamedTuple):
    """An amount of traffic: so many `bits` for each point of the product of some spans."""

    bits: int | Fraction
    spans: Sequence[Span]


def _span(index: Index, side: int) -> Span:
    """How many blocks of this side the index touches."""
    if side == 1 and index.is_aligned:
        return Span(index.dim)
    (low, high), cells = index.bounds, Span(index.dim).expression
    if side == 1:
        return Span(index.dim, combine("-", high, low), cells)
    blocks = combine(
        "-", combine("//", combine("+", high, side - 1), side), combine("//", low, side)
    )
    most = combine("//", combine("+", cells, 2 * side - 2), side)
    return Span(index.dim, combine("*", blocks, combine(">", high, low)), most)


@dataclass(frozen=True)
class Access:
    """Some cells of a value, as a tile. `indices` has one entry for each of the value's dims."""

    value: Value
    indices: tuple[Index, ...]

    @classmethod
    def whole(cls, value: Value) -> "Access":
        return cls(value, tuple(map(Index, value.dims)))

    @cached_property
    def dims(self) -> tuple[Dim, ...]:
        """Of the tile. Where positions share a dim with another index, the two go in step."""
        return tuple(dict.fromkeys(dim for index in self.indices for dim in index.dims))

    @property
    def box(self) -> tuple[Dim, ...]:
        return tuple(index.dim for index in self.indices)

    @property
    def is_whole(self) -> bool:
        return self.box == self.value.dims and self.is_aligned

    @property
    def is_aligned(self) -> bool:
        """Whether it is just the tile that the loops have cut."""
        return all(index.is_aligned for index in self.indices)

    @property
    def is_renamed(self) -> bool:
        pairs = zip(self.box, self.value.dims, strict=True)
        return any((d.axis, d.kernel_axis) != (own.axis, own.kernel_axis) for d, own in pairs)

    @property
    def gathers(self) -> list[Gather]:
        return [index.gather for index in self.indices if index.gather]

    @property
    def can_fault(self) -> bool:
        return any(gather.fill is None for gather in self.gathers)

    @property
    def expressions(self) -> Iterator[Expression]:
        """All that says where it is, but for gathered positions."""
        for dim, window, _ in self.indices:
            yield dim.start
            yield from (window.shift, window.low, window.high) if window else ()

    def is_repeated(self, axis: int) -> bool:
        """Whether one real cell stands for all of this axis of the value."""
        return self.value.axes[axis] in self.value.repeated

    def axes_within(self, level: Level) -> set[int]:
        """The axes of the value on which each iteration of that loop keeps to its own tile."""
        return {n for n, index in enumerate(self.indices) if index.stays_within(level)}

    def is_cut_by(self, level: Level) -> bool:
        return bool(self.axes_within(level))

    def with_index(self, axis: int, index: Index) -> "Access":
        return replace(self, indices=(*self.indices[:axis], index, *self.indices[axis + 1 :]))

    def cut(self, cuts: Mapping[str, Level]) -> "Access":
        """The open levels of an axis form one chain, so the deeper of two lies inside the other."""

        def narrowed(index: Index) -> Index:
            dim, level = index.dim, cuts.get(index.dim.axis)
            is_deeper = level and (
                dim.cut in level.chain if dim.cut else dim.extent == level.extent
            )
            return index._replace(dim=replace(dim, cut=level)) if is_deeper else index

        return replace(self, indices=tuple(map(narrowed, self.indices)))

    @cached_property
    def volumes(self) -> list[Volume]:
        """What one run moves. A gather counts each of its positions, valid or not."""
        gathered = dict.fromkeys(dim for each in self.gathers for dim in each.positions.dims)

        def spans(sides: Sequence[int]) -> list[Span]:
            return [
                *map(Span, gathered),
                *(
                    _span(index, side)
                    for n, (index, side) in enumerate(zip(self.indices, sides, strict=True))
                    if not (index.gather or index.dim in gathered or self.is_repeated(n))
                ),
            ]

        cells = [1] * len(self.indices)
        if self.value.packing is None:
            return [Volume(self.value.bits, spans(cells))]
        bits, block_bits, block, read_bits = self.value.packing
        return [
            Volume(bits, spans(cells)),
            Volume(block_bits, spans(block or cells)),
            Volume(read_bits, ()),
        ]
