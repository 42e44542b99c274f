"""XOR swizzles, alone and over a layout."""

import dataclasses
import itertools
import math
from collections.abc import Hashable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np

from tilexplore import dtypes, limits
from tilexplore.errors import Error, brief, integer, is_among
from tilexplore.lazy import DTypeLike
from tilexplore.maps import arrays
from tilexplore.maps.arrays import Index, Ints
from tilexplore.maps.base import LIVE, OFFSET, Image, Map
from tilexplore.maps.layout import Layout
from tilexplore.maps.tables import Preimage
from tilexplore.maps.text import Line, Number, Text, joined


@dataclass(frozen=True)
class Swizzle(Map):
    """CuTe's swizzle, a permutation of offsets.

    XOR `bits` bits of an offset, starting at bit `base`, with those `shift` places higher.

    >>> Swizzle(2, 1, 2)(26)
    28

    A negative shift flips the higher field instead. It takes any offset; its shape is one period.
    """

    bits: int
    base: int
    shift: int

    unbounded: ClassVar[bool] = True
    is_injective = True
    may_pad = False

    def __post_init__(self) -> None:
        bits = integer(self.bits, "A swizzle's bits", least=0)
        base = integer(self.base, "A swizzle's base", least=0)
        shift = integer(self.shift, "A swizzle's shift")
        if bits + base + abs(shift) > 60:
            raise Error(f"A swizzle may span 60 bits, but {brief((bits, base, shift))} spans more.")
        vars(self).update(bits=bits, base=base, shift=shift, dtype=None)
        vars(self).update(shape=1 << (bits + base + abs(shift)))
        if abs(shift) < bits:
            raise Error(
                f"{self} shifts {bits} bits by only {abs(shift)}, so its two fields overlap and it "
                f"would not undo itself. Use a shift of at least {bits}, or fewer bits."
            )

    @property
    def input_names(self) -> tuple[str, ...]:
        return OFFSET

    @property
    def key_bit(self) -> int:
        return self.base + max(self.shift, 0)

    @property
    def flipped_bit(self) -> int:
        return self.base + max(-self.shift, 0)

    @property
    def block(self) -> int:
        """Offsets never leave their aligned block of this size."""
        return 1 << (self.flipped_bit + self.bits) if self.bits else 1

    def field(self, offset: Index, bit: int) -> Index:
        return (offset >> bit) & ((1 << self.bits) - 1)

    def permute(self, offset: Index) -> Index:
        return offset ^ (self.field(offset, self.key_bit) << self.flipped_bit)

    def apply(self, coords: Sequence[Index]) -> Image:
        return Image((self.permute(coords[0]),))

    def preimage(self, targets: Sequence[Ints], enough: int | None = None) -> Preimage:
        return Preimage(np.arange(len(targets[0])), (self.permute(targets[0]),))

    @cached_property
    def bounds(self) -> tuple[tuple[int, int], ...]:
        return ((0, self.size - 1),)

    def steps(self, coords: Sequence[Index]) -> list[Line]:
        return self.bit_steps(coords[0], "offset", final=True)

    def bit_steps(self, before: Index, unit: str, *, final: bool) -> list[Line]:
        after = Number(self.permute(before), role="result" if final else "")
        if not self.bits:
            return [Line("swizzle", (f"0 bits, so {unit} ", after, " stays"))]

        def span(bit: int) -> str:
            return f"bits {bit}–{bit + self.bits - 1}" if self.bits > 1 else f"bit {bit}"

        rule = f"{span(self.key_bit)} XOR into {span(self.flipped_bit)}:  "
        return [
            Line("swizzle", (rule, f"{unit} ", Number(before), " → ", after)),
            Line("in binary", (*self._binary(before), " → ", *self._binary(after.values))),
        ]

    def _binary(self, offset: Index) -> Text:
        """The bits of one period, in groups, with both fields marked."""
        low, high = sorted((self.key_bit, self.flipped_bit))
        edges = [high + self.bits, high, low + self.bits, low, 0]
        groups: list[Text] = [("…",)]
        for top, bottom in itertools.pairwise(edges):
            if top > bottom:
                role: Any = {self.key_bit: "key", self.flipped_bit: "flipped"}.get(bottom, "")
                value = (offset >> bottom) & ((1 << (top - bottom)) - 1)
                groups.append((Number(value, top - bottom, role),))
        return joined(" ", groups)

    def with_dtype(self, dtype: DTypeLike | None) -> Self:
        if dtype is not None:
            raise Error(
                f"{self} alone has no elements. Give the dtype with a layout: {self} o 0 o L."
            )
        return self

    @property
    def notation(self) -> str:
        return f"Sw<{self.bits},{self.base},{self.shift}>"

    def __repr__(self) -> str:
        return f"Swizzle({self.bits}, {self.base}, {self.shift})"


@dataclass(frozen=True, repr=False, eq=False)
class Swizzled(Map):
    """A layout followed by a swizzle, which acts `on` element offsets or on byte addresses.

    >>> rows = Layout((8, 64), (64, 1), dtype="f16")
    >>> Swizzled(rows, Swizzle(3, 4, 3))(1, 0), Swizzled(rows, Swizzle(3, 4, 3), on="bytes")(1, 0)
    (64, 72)

    Offsets count elements either way. `base_bytes` is the address of offset 0.
    """

    layout: Map
    swizzle: Swizzle
    _: KW_ONLY
    on: Literal["elements", "bytes"] = "elements"
    base_bytes: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.layout, Map) or not isinstance(self.swizzle, Swizzle):
            raise Error(
                f"Swizzled takes a map and a tx.Swizzle, but got {brief(self.layout)} and "
                f"{brief(self.swizzle)}. Read text with tx.layout first."
            )
        self.layout.require_offsets("A swizzle")
        base = integer(self.base_bytes, "base_bytes", least=0)
        if not is_among(self.on, ("elements", "bytes")) or (base and self.on != "bytes"):
            raise Error(
                f'A swizzle acts on="elements" or on="bytes", and only the second has base_bytes; '
                f"got on={brief(self.on)} and base_bytes={base}."
            )
        vars(self).update(shape=self.layout.shape, dtype=self.layout.dtype)
        vars(self).update(base_bytes=base % limits.ADDRESSES)
        self.on_elements  # noqa: B018  (refuses a swizzle that would cut elements apart)

    @property
    def element_bits(self) -> int:
        if self.dtype is None:
            raise Error(
                f"{self.swizzle} on bytes needs the width of an element, and {self.layout} has "
                'none. Give the layout a dtype, such as dtype="f16".'
            )
        return dtypes.bits_of(self.dtype)

    @cached_property
    def on_elements(self) -> tuple[Swizzle, int]:
        """The same swizzle counted in elements, and the base address in elements."""
        if self.on == "elements":
            return self.swizzle, 0
        width, (bits, base, shift) = self.element_bits, dataclasses.astuple(self.swizzle)
        if not bits:
            return Swizzle(0, 0, 0), 0
        if (8 << base) % width or 8 * self.base_bytes % width:
            raise Error(
                f"{self.swizzle} on bytes moves runs of {1 << base} bytes from address "
                f"{self.base_bytes}, which would cut {width}-bit elements apart. "
                "Use a larger base, a narrower dtype or an aligned address."
            )
        return Swizzle(bits, base + 4 - width.bit_length(), shift), 8 * self.phase // width

    @property
    def phase(self) -> int:
        """The pattern repeats every period, so the rest of the base address changes nothing."""
        return self.base_bytes % self.swizzle.size if self.swizzle.bits else 0

    def permute(self, offset: Index) -> Index:
        """Its own inverse."""
        swizzle, base = self.on_elements
        return swizzle.permute(offset + base) - base if base else swizzle.permute(offset)

    @property
    def input_names(self) -> tuple[str, ...]:
        return self.layout.input_names

    def apply(self, coords: Sequence[Index]) -> Image:
        (offset,), status = self.layout.apply(coords)
        return Image((self.permute(offset),), status)

    def preimage(self, targets: Sequence[Ints], enough: int | None = None) -> Preimage:
        return self.layout.preimage([self.permute(targets[0])], enough)

    def steps(self, coords: Sequence[Index]) -> list[Line]:
        (before,), status = self.layout.apply(coords)
        if self.on == "elements" or self.element_bits % 8:
            swizzle, base = self.on_elements
            lines = swizzle.bit_steps(before + base, "element", final=not base)
            if base:
                after = Number(self.permute(before), role="result")
                lines.append(Line("offset", (f"less the base of {base} elements: ", after)))
        else:
            width, base = self.element_bits // 8, self.phase
            address = base + before * width
            after = Number(self.swizzle.permute(address))
            relative = ("(", after, f" − {base})") if base else (after,)
            plus = f"{base} + " if base else ""
            lines = [
                Line("byte", (plus, Number(before), f"×{width} = ", Number(address))),
                *self.swizzle.bit_steps(address, "byte", final=False),
                Line(
                    "offset",
                    (*relative, f" / {width} = ", Number(self.permute(before), 0, "result")),
                ),
            ]
        inner = [
            line.passing("layout") if line.label == "offset" else line
            for line in self.layout.steps(coords)
        ]
        return inner + [dataclasses.replace(line, when=status == LIVE) for line in lines]

    def over(self, layout: Map) -> "Swizzled":
        return dataclasses.replace(self, layout=layout)

    def with_dtype(self, dtype: DTypeLike | None) -> Self:
        return dataclasses.replace(self, layout=self.layout.with_dtype(dtype))

    @property
    def notation(self) -> str | None:
        inner = self.layout.notation
        if inner is None or not self.layout.in_cute:
            return None
        if self.on == "bytes":
            pointer = f"smem_ptr[{self.element_bits}b]"
            if self.base_bytes:
                return f"{self.swizzle}_{pointer}({self.base_bytes:#x}) o {inner}"
            return f"{self.swizzle} o {pointer}(unset) o {inner}"
        return f"{self.swizzle} o {behind_offset(self.layout)}"

    @property
    def in_cute(self) -> bool:
        return self.layout.in_cute

    def __repr__(self) -> str:
        on = ", on='bytes'" * (self.on == "bytes")
        base = f", base_bytes={self.base_bytes}" * bool(self.base_bytes)
        return f"Swizzled({self.layout!r}, {self.swizzle!r}{on}{base})"

    def _key(self) -> Hashable:
        # On bytes the width of an element moves offsets, so here it does count.
        return self.layout, self.swizzle, self.on, self.on_elements

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Swizzled) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    @property
    def normal_form(self) -> Hashable:
        inner = self.layout.normal_form
        return (inner, self.on_elements) if self.swizzle.bits else inner

    @property
    def xor_linear(self) -> bool:
        return not self.phase and self.layout.xor_linear

    @property
    def may_pad(self) -> bool:
        return self.layout.may_pad

    @cached_property
    def is_injective(self) -> bool:
        return self.layout.is_injective

    @cached_property
    def bounds(self) -> tuple[tuple[int, int], ...]:
        """Offsets stay in their block, so only the first and last blocks need a look."""
        swizzle, base = self.on_elements
        if self.size <= 2 * swizzle.block or self.may_pad:
            return super().bounds
        limits.check_table(swizzle.block, f"Examining {self}")
        starts = [end - (end + base) % swizzle.block for end in self.layout.bounds[0]]
        slots = np.add.outer(starts, arrays.arange(swizzle.block)).ravel()
        reached = slots[self.preimage([slots], enough=1).which]
        return ((int(reached.min()), int(reached.max())),)

    @cached_property
    def has_holes(self) -> bool:
        if self.may_pad or self.layout.has_holes:
            return super().has_holes
        ((low, high),), ((first, last),) = self.bounds, self.layout.bounds
        return high - low > last - first

    @property
    def magnitude(self) -> int:
        swizzle, base = self.on_elements
        return (self.layout.magnitude + base) | (swizzle.block - 1)

    def width_along(self, axis: int) -> int:
        swizzle, base = self.on_elements
        plain, run = self.layout.width_along(axis), math.gcd(1 << swizzle.base, base)
        if not swizzle.bits:
            return plain
        # Runs of 2**base move whole. A wider vector survives only if no flip ever falls in it,
        # and a narrower one grows only if the swizzle undoes a scramble: both need the table.
        if isinstance(self.layout, Layout) and plain < run:
            return plain
        if isinstance(self.layout, Layout) and self.size > min(limits.table_cells(), 1 << 22):
            side = max(2 ** (18 // len(self.extents)), 2)
            sides = [max(side, 2 * run) if n == axis else side for n in range(len(self.extents))]
            corner = self[tuple(map(slice, sides))]
            if corner.size < self.size and corner.width_along(axis) == run:
                return run
        return super().width_along(axis)


def behind_offset(inner: Map) -> str:
    """The `k o B` of CuTe's `A o k o B`."""
    if isinstance(inner, Layout) and not isinstance(inner.origin, tuple):
        return f"{inner.origin} o {inner.body}"
    return f"0 o {inner}"
