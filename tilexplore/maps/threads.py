"""Which register of which lane holds each cell of a tile, from CuTe's thread-value layouts."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from tilexplore.errors import Error
from tilexplore.lazy import DTypeLike
from tilexplore.maps import tree
from tilexplore.maps.arrays import Index
from tilexplore.maps.base import Image, Map, dims
from tilexplore.maps.linear import HARDWARE
from tilexplore.maps.text import Line, Number, point


def is_held(m: Map) -> bool:
    """Whether `m` says which cell of a tile each lane holds."""
    return "lane" in m.input_names and set(m.input_names) <= set(HARDWARE)


def tile_of(m: Map) -> tuple[int, ...]:
    return m.target or tuple(high + 1 for _, high in m.bounds)


@dataclass(frozen=True, repr=False)
class Fragment(Map):
    """A map from a register of a lane to the cell of a tile that it holds.

    `values` takes (thread, value) to a coordinate of the tile, or to its column-major index.

    `instruction` is its name and operand. `matrices` counts those of an ldmatrix. `whole` is the
    TiledMMA or the TiledCopy that it is an operand of.
    """

    values: Map
    target: tuple[int, ...] = field()
    lanes: int = 32
    instruction: tuple[str, str] | None = field(default=None, compare=False)
    matrices: int = 0
    whole: Any = field(default=None, compare=False)

    def __post_init__(self) -> None:
        values = self.values
        if (
            len(values.extents) != 2
            or len(values.outputs) not in (1, len(self.target))
            or not values.size
        ):
            raise Error(
                f"A thread-value layout has two modes, (thread, value), and gives a place in the "
                f"tile {self.target}; {values} does not."
            )
        room = self.target if len(values.outputs) > 1 else (tree.size(self.target),)
        if any(low < 0 or high >= n for (low, high), n in zip(values.bounds, room, strict=True)):
            raise Error(f"{values} reaches {values.bounds}, outside a tile of shape {self.target}.")
        threads, registers = values.extents
        lanes = threads if threads % self.lanes else self.lanes
        vars(self).update(
            lanes=lanes, shape=(registers, lanes, threads // lanes), dtype=values.dtype
        )

    input_names = HARDWARE[:3]

    @property
    def outputs(self) -> tuple[str, ...]:
        return dims(len(self.target))

    def apply(self, coords: Sequence[Index]) -> Image:
        register, lane, warp = coords
        outputs, status = self.values.apply((lane + self.lanes * warp, register))
        return Image(outputs if len(outputs) > 1 else tree.split(outputs[0], self.target), status)

    def steps(self, coords: Sequence[Index]) -> list[Line]:
        register, lane, warp = coords
        thread = lane + self.lanes * warp
        lines = [
            Line("thread", (Number(lane), " + ", Number(warp), f"×{self.lanes} = ", Number(thread)))
        ]
        lines = lines * (self.extents[2] > 1) + self.values.steps((thread, register))
        if len(self.values.outputs) > 1:
            return lines
        renamed = [ln.passing("index") if ln.label == "offset" else ln for ln in lines]
        result = point(self.apply(coords).outputs, "result")
        return [*renamed, Line("to", (f"counting down the columns of {self.target}: ", *result))]

    @property
    def is_product(self) -> bool:
        """Whether its instruction has several operands, and does not just move one tile."""
        return not self.matrices and "tcgen05" not in str(self.instruction)

    def within(self, whole: object) -> Self:
        return dataclasses.replace(self, whole=whole)

    def with_dtype(self, dtype: DTypeLike | None) -> Self:
        return dataclasses.replace(self, values=self.values.with_dtype(dtype))

    @property
    def may_pad(self) -> bool:
        return self.values.may_pad

    def __repr__(self) -> str:
        lanes = f", lanes={self.lanes}" * (self.lanes != 32)
        if self.instruction:
            return f"fragment{self.instruction[: 2 if self.is_product else 1]}".replace(",)", ")")
        if self.whole:
            return repr(self.values)
        return f"fragment({self.values!r}, shape={self.target}{lanes})"
