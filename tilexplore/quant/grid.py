"""Where a scheme puts each value of a tensor: which word, which bits, which scale."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any, NamedTuple

from tilexplore import dtypes
from tilexplore.errors import Error, brief, integer
from tilexplore.maps.arrays import Array, Index
from tilexplore.quant.formula import TIMES_E8M0, Field, Format, Operation, Part, coordinates
from tilexplore.quant.scheme import Scheme


class Place(NamedTuple):
    """Where one quantized value lies.

    The coordinates of a value's word, its lowest bit there, and the coordinates of its scale.
    """

    word: tuple[Index, ...]
    shift: Index
    scale: tuple[Index, ...]


def _with(values: Sequence[Any], axis: int, value: Any) -> tuple[Any, ...]:
    return (*values[:axis], value, *values[axis + 1 :])


@dataclass(frozen=True)
class Grid:
    """The arrangement of a tensor's words and scales under a scheme.

    Words and scales keep the tensor's order of axes. A flat grid has one axis for them all.
    """

    scheme: Scheme
    shape: tuple[int, ...]
    axis: int

    @classmethod
    def of(cls, scheme: "str | Scheme", shape: Sequence[int], axis: int) -> "Grid":
        chosen, number, rank = Scheme.named(scheme), integer(axis, "axis"), len(shape)
        if not -rank <= number < rank:
            raise Error(
                f"A tensor of shape {tuple(shape)} has no axis {brief(axis)} to pack along."
            )
        if isinstance(chosen.block, tuple) and len(chosen.block) > rank:
            raise Error(
                f"A block of {chosen.block} has more axes than a tensor of shape {tuple(shape)}."
            )
        return cls(chosen, tuple(shape), number % rank)

    @property
    def is_flat(self) -> bool:
        """Whether some block runs on from the end of one line into the next."""
        return self.scheme.flat and self.shape[self.axis] % self.scheme.block != 0

    @property
    def stored(self) -> tuple[int, ...]:
        return (math.prod(self.shape),) if self.is_flat else self.shape

    @property
    def along(self) -> int:
        return 0 if self.is_flat else self.axis

    @cached_property
    def block(self) -> tuple[int, ...]:
        given, rank = self.scheme.block, len(self.stored)
        if not isinstance(given, tuple):
            run = given if isinstance(given, int) else None
            given = (None,) * rank if given == "tensor" else _with((1,) * rank, self.along, run)
        sides = zip((1,) * (rank - len(given)) + given, self.stored, strict=True)
        return tuple(max(min(side or extent, extent), 1) for side, extent in sides)

    @cached_property
    def scales_shape(self) -> tuple[int, ...]:
        return tuple(
            -(-extent // side) for extent, side in zip(self.stored, self.block, strict=True)
        )

    @property
    def group(self) -> int:
        """The axis is padded to whole groups: blocks if they are records of their own, or words."""
        scheme = self.scheme
        return scheme.block if scheme.inline or scheme.order == "split" else scheme.per_word

    @cached_property
    def words_shape(self) -> tuple[int, ...]:
        groups = -(-self.stored[self.along] // self.group)
        return _with(self.stored, self.along, groups * self.group // self.scheme.per_word)

    @property
    def scale_bits(self) -> int:
        """For each block, its offset included."""
        return dtypes.bits_of(self.scheme.scale) * (1 + self.scheme.offset)

    @property
    def nbytes(self) -> int:
        words = math.prod(self.words_shape) * dtypes.bits_of(self.scheme.word)
        return (
            words + math.prod(self.scales_shape) * self.scale_bits
        ) // 8 + 4 * self.scheme.two_level

    def locate(self, coords: Sequence[Index]) -> Place:
        if self.is_flat:
            position: Index = 0
            for axis in sorted(range(len(self.shape)), key=lambda axis: axis == self.axis):
                position = position * self.shape[axis] + coords[axis]
            coords = (position,)
        scheme, at = self.scheme, coords[self.along]
        word, slot = at // scheme.per_word, at % scheme.per_word
        if scheme.order == "split":
            words = self.group // scheme.per_word
            word, slot = at // self.group * words + at % words, at % self.group // words
        slot = scheme.per_word - 1 - slot if scheme.order == "high" else slot
        scale = tuple(
            each // side if side > 1 else each
            for each, side in zip(coords, self.block, strict=True)
        )
        return Place(_with(coords, self.along, word), slot * scheme.bits, scale)

    @cached_property
    def format(self) -> Format:
        scheme = self.scheme
        word, shift, block = self.locate(coordinates(len(self.shape)))
        width = scheme.bits * (scheme.per_word > 1)
        code = Field("code", "values", word, shift if width else 0, width, scheme)
        scale = Field("scale", "scales", block, is_shared=True)
        parts = [
            Part("values", scheme.word, self.words_shape),
            Part("scales", scheme.scale, self.scales_shape),
            *[Part("offsets", scheme.scale, self.scales_shape)] * scheme.offset,
            *[Part("tensor_scale", "f32", ())] * scheme.two_level,
        ]
        whole = Field("tensor's scale", "tensor_scale", (), is_shared=True)
        sign = TIMES_E8M0 if scheme.scale == "f8e8m0" else "*"
        value = Operation(sign, code, scale * whole if scheme.two_level else scale)
        if scheme.offset:
            value += Field("offset", "offsets", block, is_shared=True)
        return Format(scheme.name, scheme, self.shape, tuple(parts), code, value)

    def to_stored(self, tensor: Array, xp: ModuleType) -> Array:
        return xp.moveaxis(tensor, self.axis, -1).ravel() if self.is_flat else tensor

    def from_stored(self, stored: Array, xp: ModuleType) -> Any:
        if not self.is_flat:
            return stored
        lines = (*self.shape[: self.axis], *self.shape[self.axis + 1 :], self.shape[self.axis])
        return xp.moveaxis(stored.reshape(lines), -1, self.axis)

    def blocked(self, stored: Array, xp: ModuleType, mode: str = "constant") -> Any:
        """As (block, cell, block, cell, ...), with ragged blocks padded."""
        pairs = list(zip(self.scales_shape, self.block, strict=True))
        widths = [
            (0, count * side - extent)
            for (count, side), extent in zip(pairs, stored.shape, strict=True)
        ]
        padded = (
            xp.pad(stored, widths, mode if stored.size else "constant")
            if any(map(sum, widths))
            else stored
        )
        return padded.reshape([n for pair in pairs for n in pair])

    def unblocked(self, blocks: Array) -> Array:
        whole = blocks.reshape(
            [count * side for count, side in zip(self.scales_shape, self.block, strict=True)]
        )
        return whole[tuple(map(slice, self.stored))]

    def spread(self, per_block: Array) -> Array:
        """Ready to broadcast against `blocked`."""
        return per_block.reshape([n for count in self.scales_shape for n in (count, 1)])

    def _slots(self, xp: ModuleType) -> tuple[tuple[int, ...], Any]:
        """The packed axis as (group, slot, word), and the shift of each slot."""
        scheme, axis = self.scheme, self.along
        words = self.group // scheme.per_word if scheme.order == "split" else 1
        shape = (
            *self.stored[:axis],
            self.words_shape[axis] // words,
            scheme.per_word,
            words,
            *self.stored[axis + 1 :],
        )
        slots = range(scheme.per_word)[:: -1 if scheme.order == "high" else 1]
        return shape, xp.asarray(
            [slot * scheme.bits for slot in slots], dtypes.numpy_dtype(scheme.word)
        )

    def pack(self, fields: Array, xp: ModuleType) -> Any:
        (shape, shifts), axis = self._slots(xp), self.along
        missing = self.words_shape[axis] * self.scheme.per_word - self.stored[axis]
        padded = (
            xp.pad(fields, _with([(0, 0)] * fields.ndim, axis, (0, missing))) if missing else fields
        )
        slots = xp.moveaxis(padded.astype("uint32").reshape(shape), axis + 1, 0)
        words = slots[0] << shifts[0]
        for slot in range(1, len(shifts)):
            words = words | slots[slot] << shifts[slot]
        return words.astype(shifts.dtype).reshape(self.words_shape)

    def unpack(self, words: Array, xp: ModuleType) -> Any:
        (shape, shifts), axis = self._slots(xp), self.along
        shifted = words.reshape(_with(shape, axis + 1, 1)) >> shifts.reshape(
            -1, *[1] * (len(shape) - axis - 2)
        )
        fields = (shifted & (2**self.scheme.bits - 1)).astype("uint8")
        whole = fields.reshape(_with(self.stored, axis, self.words_shape[axis] * len(shifts)))
        return whole[tuple(map(slice, self.stored))]
