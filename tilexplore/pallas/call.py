"""A `pallas_call` as plain data: its grid, and how each operand is cut into blocks."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

# Where a block is put. HBM means that it is not put anywhere: the kernel copies what it wants.
VMEM, SMEM, HBM, OTHER = "vmem", "smem", "hbm", "other"


class BlockAxis(NamedTuple):
    """An axis of an operand, of this `extent`, and the `size` of a block along it.

    The index map gives the number of a block or, if it `counts_elements`, its first cell in the
    axis with its `padding`.
    """

    extent: int
    size: int
    is_squeezed: bool = False
    counts_elements: bool = False
    padding: tuple[int, int] = (0, 0)

    @property
    def blocks(self) -> int:
        return -(-self.extent // max(self.size, 1))

    def index_at(self, start: int) -> int:
        """What the index map gave, for a block that starts at this cell."""
        return start + self.padding[0] if self.counts_elements else start // max(self.size, 1)


@dataclass(frozen=True)
class Operand:
    """An input or an output, and its BlockSpec."""

    name: str
    dtype: str
    axes: tuple[BlockAxis, ...]
    is_output: bool
    space: str = VMEM
    buffers: int = 2
    # The kernel's body reads or writes a part of the block at a time.
    is_sliced: bool = False
    # Its index map reads prefetched scalars whose values were not given.
    lacks_data: bool = False
    # An output that starts as one of the inputs, so that it need not all be written.
    is_aliased: bool = False
    may_revisit: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.extent for axis in self.axes)

    @property
    def block(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def block_text(self) -> str:
        """As a BlockSpec has it."""
        return str(tuple(None if axis.is_squeezed else axis.size for axis in self.axes))


class Scratch(NamedTuple):
    """A buffer that the kernel keeps from step to step."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    space: str


@dataclass(frozen=True, eq=False)
class Call:
    """One `pallas_call`. `parallel` says of each grid axis whether it is, if the call says.

    `starts` takes an array of indices for each grid axis. For each operand and each of its axes,
    it gives the first cell of the block at those steps.
    """

    name: str
    grid: tuple[int, ...]
    grid_names: tuple[str, ...]
    parallel: tuple[bool | None, ...]
    operands: tuple[Operand, ...]
    scratch: tuple[Scratch, ...]
    starts: Callable[[Sequence[Any]], Sequence[Sequence[Any]]]
    # The grid axes that `vmap` has added.
    mapped: tuple[int, ...] = ()
    is_for_gpu: bool = False
    vmem_limit_bytes: int | None = None
    # Whether its index maps have prefetched arrays to look in.
    has_tables: bool = False

    @property
    def steps(self) -> int:
        return math.prod(self.grid)
