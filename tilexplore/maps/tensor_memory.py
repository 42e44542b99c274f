"""Blackwell's tensor memory as CuTe addresses it: 128 lanes by 512 columns of 32 bits."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from tilexplore import dtypes
from tilexplore.errors import Error
from tilexplore.lazy import DTypeLike
from tilexplore.maps.arrays import Index
from tilexplore.maps.base import Image, Map
from tilexplore.maps.text import Line, Number

LANES, COLUMNS, COLUMN_BITS = 128, 512, 32
# An address is lane << 16 | column.
LANE_STRIDE = 1 << 16


@dataclass(frozen=True, repr=False)
class InTensorMemory(Map):
    """A layout behind a pointer to tensor memory: from a coordinate to a lane and a column.

    The layout counts elements from the `address`. Narrow elements share a column, and have a
    `part` of it too. In a pair of `blocks`, the second one's lanes follow the first's.
    """

    layout: Map
    address: int = 0
    blocks: int = 1

    def __post_init__(self) -> None:
        self.layout.require_offsets("Tensor memory")
        if self.layout.dtype is None or COLUMN_BITS % dtypes.bits_of(self.layout.dtype):
            raise Error(
                f"A column of tensor memory has {COLUMN_BITS} bits, and must hold whole elements, "
                f"but {self.layout} has the dtype {self.layout.dtype}. Give one such as f32."
            )
        vars(self).update(shape=self.layout.shape, dtype=self.layout.dtype)

    @property
    def parts(self) -> int:
        return COLUMN_BITS // dtypes.bits_of(self.dtype)

    @property
    def outputs(self) -> tuple[str, ...]:
        return (*["block"] * (self.blocks > 1), "lane", "column", *["part"] * (self.parts > 1))

    def apply(self, coords: Sequence[Index]) -> Image:
        (offset,), status = self.layout.apply(coords)
        lane, column = divmod(self.address + offset // self.parts, LANE_STRIDE)
        lanes = divmod(lane, LANES) if self.blocks > 1 else (lane,)
        return Image((*lanes, column, *[offset % self.parts] * (self.parts > 1)), status)

    def steps(self, coords: Sequence[Index]) -> list[Line]:
        (offset,), _ = self.layout.apply(coords)
        found = dict(zip(self.outputs, self.apply(coords).outputs, strict=True))
        lane, column = (Number(found[name], role="result") for name in ("lane", "column"))
        words = (f"{self.address:,} + " * bool(self.address), Number(offset))
        address = Number(self.address + offset // self.parts)
        return [
            *(line.passing(line.label) for line in self.layout.steps(coords)),
            Line("address", (*words, f" / {self.parts}" * (self.parts > 1), " = ", address)),
            Line(
                "lane",
                (address, f" / {LANE_STRIDE}", f" % {LANES}" * (self.blocks > 1), " = ", lane),
            ),
            Line("column", (address, f" % {LANE_STRIDE} = ", column)),
        ]

    def with_dtype(self, dtype: DTypeLike | None) -> Self:
        return dataclasses.replace(self, layout=self.layout.with_dtype(dtype))

    @property
    def notation(self) -> str | None:
        if self.blocks > 1 or not self.layout.in_cute:
            return None
        lane, column = divmod(self.address, LANE_STRIDE)
        return f"tmem_[{dtypes.bits_of(self.dtype)}b](0x{lane:04x}.{column:04x}) o {self.layout}"

    @property
    def may_pad(self) -> bool:
        return self.layout.may_pad

    def __repr__(self) -> str:
        if text := self.notation:
            return f"layout({text!r}, dtype={self.dtype!r})"
        return f"<{self.layout} over the tensor memory of {self.blocks} blocks>"
