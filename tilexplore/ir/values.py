"""Values: operands, buffers and results, each with named dimensions and a tier of memory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from tilexplore import dtypes
from tilexplore.ir import expressions
from tilexplore.ir.expressions import Expression, Indices, Level
from tilexplore.ir.operands import Packing
from tilexplore.maps.base import Map

GLOBAL, SHARED, REGISTERS = "global", "shared", "registers"


@dataclass(frozen=True)
class Dim:
    """A dimension of a tile: all of an axis, or the current tile of the level that `cut` it.

    Tiles line up by `axis`, which after a rename is not the name in the signature.
    """

    axis: str
    extent: int
    cut: Level | None = None
    renamed_from: str | None = field(default=None, compare=False)

    @property
    def kernel_axis(self) -> str:
        """The axis of the kernel's signature that it runs along."""
        return self.cut.axis if self.cut else self.renamed_from or self.axis

    @property
    def is_single(self) -> bool:
        """Whether a level takes it one position at a time, so that tiles lose it."""
        return self.cut is not None and self.cut.single

    @property
    def length(self) -> int:
        return self.cut.span if self.cut else self.extent

    @property
    def allotted(self) -> int:
        """Memory is set aside for the tile size asked for, however small the array is."""
        return self.cut.tile if self.cut else self.extent

    @property
    def is_ragged(self) -> bool:
        return self.cut is not None and self.cut.reach > self.extent

    @property
    def start(self) -> Expression:
        return expressions.start_of(self.cut)

    @property
    def stop(self) -> Expression:
        return expressions.stop_of(self.cut, self.extent)

    def cells(self, at: Indices) -> range:
        return range(expressions.evaluate(self.start, at), expressions.evaluate(self.stop, at))


def axes_of(dims: Sequence[Dim]) -> tuple[str, ...]:
    return tuple(dim.axis for dim in dims)


@dataclass(frozen=True)
class Stage:
    """How a tile lies in shared memory: `depth` buffers, each of `slots` elements.

    The layout `is_given` by the user, or else comes from `swizzle` or `pad`.
    """

    # Each tracing of a loop's body may build its own, and two functions are never equal.
    layout: Map = field(compare=False)
    slots: int
    vector: int | None
    depth: int
    description: str = field(compare=False)
    is_given: bool = False
    swizzle: int | str | None = None
    pad: int = 0


@dataclass(frozen=True)
class Value:
    """An operand, a buffer or the result of a statement. A `repeated` axis has one real cell.

    Its cells may differ between the iterations of the loops that it `varies_with`, and no others.
    """

    number: int
    dims: tuple[Dim, ...]
    dtype: str
    tier: str = REGISTERS
    mutable: bool = False
    stage: Stage | None = None
    repeated: frozenset[str] = frozenset()
    packing: Packing | None = None
    varies_with: frozenset[Level] = field(default=frozenset(), compare=False)

    def __hash__(self) -> int:
        return self.number

    @cached_property
    def axes(self) -> tuple[str, ...]:
        return axes_of(self.dims)

    @cached_property
    def bits(self) -> int:
        return dtypes.bits_of(self.dtype)

    @property
    def allotted_bytes(self) -> int:
        if self.stage:
            return -(-self.stage.slots * self.bits // 8) * self.stage.depth
        return -(-math.prod(dim.allotted for dim in self.dims) * self.bits // 8)
