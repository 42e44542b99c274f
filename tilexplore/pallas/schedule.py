"""Where every block is at every step of a grid, in the order in which a machine takes the steps."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np
from jax.experimental import checkify

from tilexplore import dtypes, limits
from tilexplore.errors import TooLarge
from tilexplore.maps.arrays import Ints
from tilexplore.pallas import internals
from tilexplore.pallas.call import HBM, OTHER, Call, Operand

Flags = np.ndarray[Any, np.dtype[np.bool_]]


def numbered(columns: Sequence[Ints], count: int) -> Ints:
    """A small number for each row of these columns, which is equal where the rows are."""
    numbers, span = np.zeros(count, np.int64), 1
    for column in columns if count else ():
        low, high = int(column.min()), int(column.max())
        if low < high:
            numbers, span = numbers * (high - low + 1) + (column - low), span * (high - low + 1)
        if span > 4 * max(count, 2**16):
            distinct, numbers = np.unique(numbers, return_inverse=True)
            span = len(distinct)
    return numbers


@dataclass(frozen=True, eq=False)
class Blocks:
    """An operand's block at each of `count` steps: along each axis, the cell that it starts at.

    If they `are_kept`, as on a TPU, a block stays on chip for as long as its index does not change.
    """

    operand: Operand
    starts: Sequence[Ints]
    count: int
    are_kept: bool

    @property
    def is_by_hand(self) -> bool:
        """A TPU copies all of a block, however the kernel then reads it. A GPU copies nothing."""
        own = self.operand
        return own.space in (HBM, OTHER) or (own.is_sliced and not self.are_kept)

    @cached_property
    def numbers(self) -> Ints:
        pairs = zip(self.operand.axes, self.starts, strict=True)
        return numbered([at if a.counts_elements else at // a.size for a, at in pairs], self.count)

    @cached_property
    def first_visits(self) -> Ints:
        """For each step, the first that has the same block."""
        first = np.empty(int(self.numbers.max(initial=0)) + 1, np.int64)
        first[self.numbers[::-1]] = np.arange(self.count)[::-1]
        return first[self.numbers]

    @cached_property
    def arrives(self) -> Flags:
        """Whether the step has another block than the one before."""
        if self.operand.lacks_data or not self.are_kept:
            return np.ones(self.count, bool)
        return np.diff(self.numbers, prepend=-1).astype(bool)

    @cached_property
    def moves(self) -> Flags:
        """An input is fetched when it arrives, and an output is written back when it leaves."""
        moving = np.roll(self.arrives, -1) if self.operand.is_output else self.arrives
        return moving & (not self.is_by_hand)

    @cached_property
    def is_outside(self) -> Flags:
        """A block may hang over the far edge, but it must start in the array, or in its padding."""
        outside = np.zeros(self.count, bool)
        for axis, at in zip(self.operand.axes, self.starts, strict=True):
            outside |= (at < -axis.padding[0]) | (at >= max(axis.extent + axis.padding[1], 1))
        return outside & (not self.operand.lacks_data)

    @cached_property
    def moved_bytes(self) -> int:
        """Of the cells that are in the array."""
        cells: Any = self.moves[self.moves].astype(float)
        for axis, starts in zip(self.operand.axes, self.starts, strict=True):
            at = 0 if self.operand.lacks_data else starts[self.moves]
            cells *= np.clip(np.minimum(at + axis.size, axis.extent) - np.maximum(at, 0), 0, None)
        return math.ceil(float(cells.sum()) * dtypes.bits_of(self.operand.dtype) / 8)

    def index_at(self, step: int) -> tuple[int, ...]:
        pairs = zip(self.operand.axes, self.starts, strict=True)
        return tuple(axis.index_at(int(starts[step])) for axis, starts in pairs)


@dataclass(frozen=True, eq=False)
class Schedule:
    """A call's steps, as a TPU takes them or as a GPU starts them."""

    call: Call
    is_on_tpu: bool

    def __post_init__(self) -> None:
        if self.call.steps > limits.GRID_STEPS:
            raise TooLarge(
                f"The grid {self.call.grid} has {self.call.steps:,} steps, and the limit is "
                f"{limits.GRID_STEPS:,}. Use larger blocks, or a smaller batch."
            )

    @property
    def order(self) -> list[int]:
        """The grid's axes, slowest first. A GPU's first is fastest, after those of `vmap`."""
        axes, mapped = range(len(self.call.grid)), self.call.mapped
        return list(
            axes if self.is_on_tpu else [*mapped, *(n for n in axes[::-1] if n not in mapped)]
        )

    @property
    def parallel(self) -> list[int]:
        """Unless the call says otherwise, no axis is on a TPU, and each is on a GPU."""
        is_usual = not self.is_on_tpu
        said = self.call.parallel if self.is_on_tpu != self.call.is_for_gpu else ()
        flags = said or (None,) * len(self.call.grid)
        return [n for n, flag in enumerate(flags) if (is_usual if flag is None else flag)]

    @cached_property
    def indices(self) -> list[Ints]:
        """For each axis of the grid, its index at each step."""
        laid = np.indices([self.call.grid[n] for n in self.order], np.int32)
        return [laid[self.order.index(n)].ravel() for n in range(len(self.order))]

    def index_at(self, step: int) -> tuple[int, ...]:
        return tuple(int(each[step]) for each in self.indices)

    @cached_property
    def overrun(self) -> str:
        """How an index map reads past the end of a prefetched array, where JAX would clamp."""
        if not (self.call.has_tables and self.call.steps):
            return ""
        every = jax.vmap(self.call.starts, axis_size=self.call.steps)
        with internals.reading_jax(), jax.default_device(jax.local_devices(backend="cpu")[0]):
            checked = checkify.checkify(every, checkify.index_checks)
            error, _ = jax.jit(checked)(tuple(self.indices))
        return str(error.get() or "").strip()

    @cached_property
    def blocks(self) -> list[Blocks]:
        count = self.call.steps
        every = jax.vmap(self.call.starts, axis_size=count)
        quick = {"xla_backend_optimization_level": 0} if count < 2**16 else None
        with internals.reading_jax(), jax.default_device(jax.local_devices(backend="cpu")[0]):
            found = jax.jit(every, compiler_options=quick)(tuple(self.indices))
        less_padding = functools.partial(np.subtract, dtype=np.int64)
        return [
            Blocks(
                operand,
                [less_padding(at, a.padding[0]) for a, at in zip(operand.axes, own, strict=True)],
                count,
                self.is_on_tpu,
            )
            for operand, own in zip(self.call.operands, found, strict=True)
        ]
