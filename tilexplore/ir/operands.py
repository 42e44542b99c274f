"""A kernel's operands, as a Program sees them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from tilexplore.maps.arrays import Index

Groups = tuple[tuple[str, ...], ...]


class Packing(NamedTuple):
    """The bits that reading a quantized operand takes: for each value, for each block touched, and
    for each read. `block` is its extent on each axis."""

    value_bits: int | Fraction
    block_bits: int = 0
    block: tuple[int, ...] = ()
    read_bits: int = 0


@dataclass(frozen=True)
class Operand:
    """An input or output of a kernel, with its axes, shape and type.

    `groups` has one entry per axis of `shape`, with batch axes named.
    `shape` has 1 for the leading axes that the array lacks, and `rank` is the array's own. An
    output that `is_updated` starts as an array that the caller gives, and not at zero.
    """

    name: str
    groups: Groups
    shape: tuple[int, ...]
    dtype: str
    output: bool
    repeated: frozenset[str] = frozenset()
    swizzle: int | str | None = None
    packing: Packing | None = None
    rank: int = 0
    is_updated: bool = False

    @property
    def axes(self) -> tuple[str, ...]:
        return tuple(axis for group in self.groups for axis in group)

    @property
    def is_workspace(self) -> bool:
        """An output that the kernel uses between its passes, and does not return."""
        return self.output and self.name.startswith("_")

    def joined(self, coords: Sequence[Index], sizes: Mapping[str, int], rank: int) -> list[Index]:
        """From a coordinate for each named axis to one for each axis of an array of this rank."""
        at, positions = dict(zip(self.axes, coords, strict=True)), [0] * rank
        for n, group in zip(range(rank)[::-1], self.groups[::-1], strict=False):
            for axis in group:
                positions[n] = positions[n] * sizes[axis] + at[axis] * (axis not in self.repeated)
        return positions

    def split_shape(self, sizes: Mapping[str, int]) -> tuple[int, ...]:
        return tuple(1 if axis in self.repeated else sizes[axis] for axis in self.axes)
