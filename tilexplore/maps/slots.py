"""Memory seen from its own side: which cell of a tile each slot holds."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from tilexplore.lazy import DTypeLike
from tilexplore.maps import arrays, strides
from tilexplore.maps.arrays import Index
from tilexplore.maps.base import LIVE, PADDING, Image, Map
from tilexplore.maps.chain import Chain
from tilexplore.maps.layout import Layout
from tilexplore.maps.linear import LinearLayout
from tilexplore.maps.text import Line, Number

# (interval, padding): after each `interval` elements come `padding` unused slots.
Gaps = tuple[tuple[int, int], ...]
# Triton's names for a place in shared memory, and in tensor memory.
SHARED_INPUTS, TENSOR_INPUTS = ("offset", "block", "partition"), ("row", "col", "block")


def is_memory(m: Map) -> bool:
    """Whether `m` takes a place in memory, by Triton's names, and gives the cell that is there."""
    names = set(m.input_names)
    is_shared = "offset" in names and names <= set(SHARED_INPUTS)
    is_tensor = {"row", "col"} <= names <= set(TENSOR_INPUTS)
    return isinstance(m, LinearLayout | Slots) and m.outputs[0] == "dim0" and is_shared | is_tensor


def padded(index: int, gaps: Gaps) -> int:
    """The slot of the element with this index.

    >>> padded(9, ((4, 1), (8, 2)))
    13
    """
    return index + sum(index // interval * padding for interval, padding in gaps)


@dataclass(frozen=True)
class Slots(Map):
    """A linear layout of a memory whose length is no power of two.

    The input `axis` counts slots: the first `count` of `linear`'s, with `gaps` between them.
    """

    linear: LinearLayout
    axis: str
    count: int
    gaps: Gaps
    target: tuple[int, ...] = field()

    def __post_init__(self) -> None:
        extents = self.linear.inputs | {self.axis: padded(self.count - 1, self.gaps) + 1}
        vars(self).update(shape=tuple(extents.values()), dtype=self.linear.dtype)

    @property
    def input_names(self) -> tuple[str, ...]:
        return self.linear.input_names

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.linear.outputs

    def _unpadded(self, coords: Sequence[Index]) -> tuple[list[Index], Index]:
        """Take whole intervals off the slot, the longest first. A gap is what is left over."""
        place = self.input_names.index(self.axis)
        rest, index, room = coords[place], 0, self.count
        live = rest >= 0
        for interval in [*sorted((each for each, _ in self.gaps), reverse=True), 1]:
            whole, rest = divmod(rest, padded(interval, self.gaps) if interval > 1 else self._step)
            live = live & (whole * interval < room)
            index, room = index + whole * interval, interval
        live = live & (rest == 0)
        kept = [*coords[:place], arrays.where(live, index, 0), *coords[place + 1 :]]
        return kept, arrays.where(live, LIVE, PADDING)

    @property
    def _step(self) -> int:
        return padded(1, self.gaps)

    def apply(self, coords: Sequence[Index]) -> Image:
        kept, status = self._unpadded(coords)
        return Image(self.linear.apply(kept).outputs, status)

    def steps(self, coords: Sequence[Index]) -> list[Line]:
        kept, status = self._unpadded(coords)
        index = Number(kept[self.input_names.index(self.axis)])
        lines = [Line("less the gaps", (index,))] * bool(self.gaps) + self.linear.steps(kept)
        return [
            *(dataclasses.replace(line, when=status == LIVE) for line in lines),
            Line("padding", ("no element is here",), status != LIVE),
        ]

    @property
    def may_pad(self) -> bool:
        return bool(self.gaps)

    def with_dtype(self, dtype: DTypeLike | None) -> Self:
        return dataclasses.replace(self, linear=self.linear.with_dtype(dtype))


def to_offsets(m: Map) -> Map:
    """Shared memory turned round: from a cell to its first offset, in whichever block has it."""
    linear = m.linear if isinstance(m, Slots) else LinearLayout.of(m)
    place, inverse = linear.input_names.index("offset"), linear.inverse()
    bases = {name: [vector[place] for vector in own] for name, own in inverse.bases.items()}
    found = LinearLayout(bases, linear.inputs["offset"], dtype=m.dtype)
    return with_gaps(found, m.gaps if isinstance(m, Slots) else ())


def with_gaps(m: Map, gaps: Gaps) -> Map:
    """Padding adds up over the bits of an offset, so it is a layout that follows `m`."""
    bits = range((m.cosize - 1).bit_length())
    spread = Layout.of_leaves(strides.merge((2, padded(1 << bit, gaps)) for bit in bits))
    return Chain((m, spread)) if gaps else m
