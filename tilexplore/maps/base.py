"""The map interface: named inputs with extents, named outputs, and one function between them.

A new kind of map gives `shape` and `apply`. Everything else has a default that lists every
cell, which a kind overrides where it knows a closed form.
"""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from tilexplore import limits
from tilexplore.display import Shown
from tilexplore.errors import Error, TooLarge, integer
from tilexplore.lazy import DTypeLike
from tilexplore.maps import arrays, coordinates, tables, tree
from tilexplore.maps.arrays import Index, Ints, Mask
from tilexplore.maps.tables import Preimage
from tilexplore.maps.text import Line, point
from tilexplore.maps.tree import Tree

LIVE, PADDING = 0, 1
OFFSET = ("offset",)


class Image(NamedTuple):
    """The result of applying a map. Outputs mean nothing where the status is not LIVE."""

    outputs: tuple[Index, ...]
    status: Index = LIVE

    def differs(self, other: "Image") -> Mask:
        unequal: Mask = self.status != other.status
        for left, right in zip(self.outputs, other.outputs, strict=True):
            unequal = unequal | ((self.status == LIVE) & (left != right))
        return unequal


def dims(rank: int) -> tuple[str, ...]:
    return tuple(f"dim{axis}" for axis in range(rank))


class Map(Shown, ABC):
    """A function from coordinates to an offset, or to other coordinates. Frozen and hashable."""

    shape: Tree
    dtype: str | None
    # The shape of what the map leads into, where it knows one: the tile that a fragment holds.
    target: tuple[int, ...] = ()
    # The address of offset 0, where it is known. Banks and sectors depend on it.
    base_bytes: int = 0
    # How the algebra made this map, for its picture. It plays no part in equality.
    derivation: ClassVar[Any] = None
    # An unbounded map takes any offset; its shape is one period.
    unbounded: ClassVar[bool] = False

    @abstractmethod
    def apply(self, coords: Sequence[Index]) -> Image:
        """Map one in-range index per input, with no check."""

    @property
    def input_names(self) -> tuple[str, ...]:
        return dims(len(self.extents))

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of the outputs: `("offset",)` for a layout in memory."""
        return OFFSET

    @cached_property
    def extents(self) -> tuple[int, ...]:
        return tuple(map(tree.size, tree.modes(self.shape)))

    @property
    def inputs(self) -> dict[str, int]:
        """The extent of each input, by name."""
        return dict(zip(self.input_names, self.extents, strict=True))

    @property
    def size(self) -> int:
        """How many coordinates there are."""
        return math.prod(self.extents)

    def __call__(self, /, *coordinate: Any, **named: Any) -> Any:
        """Map a flat index, one entry per mode, or named inputs. Padding gives None."""
        coords, in_range = coordinates.read(self, coordinate, named)
        outputs, status = self.apply(coords)
        live = in_range & (status == LIVE)
        if all(isinstance(at, int) for at in coords):
            return self.pack([int(value) for value in outputs]) if live else None
        shape, xp = arrays.common_shape(coords, "Coordinates"), arrays.namespace(*coords)
        if xp is np:
            return self.pack([tables.masked(value, live, shape) for value in outputs])
        beyond = arrays.largest_jax_index()
        return self.pack([xp.broadcast_to(xp.where(live, x, beyond), shape) for x in outputs])

    def pack(self, outputs: Sequence[Any]) -> Any:
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def __getitem__(self, key: object) -> "Map":
        """Slice by mode: `m[:, 2]`, `m[2:6, ::-1]`, or `m[(None, 1), :]` inside a nested mode."""
        from tilexplore.maps.slicing import slice_map  # built from the subclasses of Map

        return slice_map(self, key)

    __iter__ = None

    def steps(self, coords: Sequence[Index]) -> list[Line]:
        """The arithmetic that `apply` does, written out."""
        outputs, status = self.apply(coords)
        return [
            Line(", ".join(self.outputs), point(outputs, "result"), status == LIVE),
            Line("padding", ("no element is here",), status != LIVE),
        ]

    @property
    def notation(self) -> str | None:
        """Text that `tx.layout` reads back, if there is any."""
        return None

    @property
    def in_cute(self) -> bool:
        """Whether the notation is CuTe's, and so may stand to the right of an `o`."""
        return False

    def __str__(self) -> str:
        return self.notation or repr(self)

    def with_dtype(self, dtype: DTypeLike | None) -> Self:
        return dataclasses.replace(self, dtype=dtype)  # type: ignore[type-var]

    @property
    def normal_form(self) -> Hashable:
        """Maps with equal normal forms agree at every flat index. The converse may fail."""
        return self

    @property
    def separable(self) -> bool:
        """Whether each input adds its own term to the outputs, whatever the others are."""
        return False

    @property
    def xor_linear(self) -> bool:
        """Whether m(x ^ y) = m(x) ^ m(y) is known to hold, so that single bits decide."""
        return False

    def offsets(self) -> Ints:
        """Every offset, with one axis per top-level mode. Padding is masked."""
        self.require_offsets("offsets()")
        limits.check_table(self.size, f"Listing {self}")
        (offsets,), status = self.apply(arrays.open_grid(self.extents))
        return tables.masked(offsets, status == LIVE, self.extents)

    def require_offsets(self, what: str) -> None:
        if len(self.outputs) != 1:
            raise Error(
                f"{what} needs a map to offsets, but {self} gives ({', '.join(self.outputs)}). "
                "Chain it into a layout first: tx.chain(m, layout)."
            )

    def live_table(self) -> tuple[Ints, tuple[Ints, ...]]:
        """The flat index of each live cell, and its outputs."""
        limits.check_table(self.size, f"Examining {self}", columns=len(self.outputs))
        outputs, status = self.apply(arrays.open_grid(self.extents))
        live = np.flatnonzero(np.broadcast_to(status == LIVE, self.extents).T)
        return live, tuple(np.broadcast_to(x, self.extents).T.ravel()[live] for x in outputs)

    @cached_property
    def bounds(self) -> tuple[tuple[int, int], ...]:
        """The least and greatest value of each output; (0, -1) if nothing is live."""
        _, outputs = self.live_table()
        return tuple((int(x.min()), int(x.max())) if x.size else (0, -1) for x in outputs)

    @property
    def magnitude(self) -> int:
        """No number that `apply` computes is larger."""
        return max([*self.extents, *(abs(end) for ends in self.bounds for end in ends)])

    @property
    def cosize(self) -> int:
        """Slots needed: from 0, or from the lowest offset if that is negative, to the highest."""
        self.require_offsets("cosize")
        ((low, high),) = self.bounds
        return high - min(low, 0) + 1

    def preimage(self, targets: Sequence[Ints], enough: int | None = None) -> Preimage:
        """The coordinates that reach each target. A kind may stop at `enough` per target."""
        live, outputs = self.live_table()
        which, found = tables.match(outputs, targets)
        return Preimage(which, tree.split(live[found], self.extents))

    def coordinates(self, *output: object) -> list[tuple[int, ...]]:
        """All coordinates that reach an offset (or an output tuple), in flat order."""
        target = tree.leaves(tree.transform(lambda x: integer(x, "An offset"), output))
        if len(target) != len(self.outputs):
            raise Error(
                f"{self} gives ({', '.join(self.outputs)}), so {output} cannot be looked up."
            )
        if max(map(abs, target)) > limits.MAGNITUDE:
            return []
        most = limits.LOOK_UP // max(len(self.extents), 1)
        which, coords = self.preimage(list(np.array(target, np.int64)[:, None]), enough=most + 1)
        if len(which) > most:
            raise TooLarge(
                f"Over {most:,} coordinates of {self} reach {self.pack(target)}, and a list holds "
                f"{limits.LOOK_UP:,} numbers. Slice the map first, to fix the modes that repeat."
            )
        found = np.array(coords, np.int64).reshape(len(coords), len(which))
        return list(map(tuple, (found[:, np.lexsort(found)] if coords else found).T.tolist()))

    @cached_property
    def is_injective(self) -> bool:
        """Whether no two coordinates reach the same place."""
        live, outputs = self.live_table()
        return tables.count_distinct(outputs) == len(live)

    @property
    def may_pad(self) -> bool:
        """False if every coordinate is known to be live."""
        return True

    @cached_property
    def has_holes(self) -> bool:
        """Whether some place between the lowest and the highest is never reached."""
        places = math.prod(high - low + 1 for low, high in self.bounds)
        if not self.may_pad and self.is_injective:
            return self.size < places
        return tables.count_distinct(self.live_table()[1]) < places

    @property
    def is_contiguous(self) -> bool:
        """Whether the map fills one unbroken run of slots exactly once, in any order."""
        return self.is_injective and not self.has_holes

    def vector_width(self, axis: int | None = None) -> int:
        """The widest aligned vector access along `axis` (or the best axis), in elements.

        That is the largest power of two n for which each group of n coordinates along the axis
        lands on n consecutive offsets, starting at a multiple of n.
        """
        self.require_offsets("vector_width()")
        rank = len(self.extents)
        axes = range(rank) if axis is None else [coordinates.read_axis(axis, rank)]
        return max((self.width_along(each) for each in axes if self.size), default=1)

    def width_along(self, axis: int) -> int:
        if not self.separable:
            return tables.vector_width(self.offsets(), axis)
        lines = [self.along(each)[0] for each in range(len(self.extents))]
        others = [line - line[0] for each, line in enumerate(lines) if each != axis]
        alignment = math.gcd(*(int(np.gcd.reduce(line)) for line in others))
        return math.gcd(tables.vector_width(lines[axis], 0), alignment)

    def along(self, axis: int) -> tuple[Ints, ...]:
        """The outputs as one input runs through its extent and the others stay at 0."""
        limits.check_table(self.extents[axis], f"Examining {self}")
        run = arrays.arange(self.extents[axis])
        coords = [run if each == axis else 0 for each in range(len(self.extents))]
        return tuple(np.broadcast_to(value, run.shape) for value in self.apply(coords).outputs)
