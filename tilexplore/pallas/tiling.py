"""The tiling of one `pallas_call` of a function, on a machine: its cost and its faults."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tilexplore import figures, machines
from tilexplore.api.blame import as_refusal
from tilexplore.display import Shown
from tilexplore.ir.values import GLOBAL, SHARED
from tilexplore.machines import Machine
from tilexplore.pallas import tpu
from tilexplore.pallas.call import Call
from tilexplore.pallas.faults import Fault, faults_of
from tilexplore.pallas.finding import Site, sites_in
from tilexplore.pallas.schedule import Schedule

USUAL_TPU, USUAL_GPU = "TPU v5e", "H100"


@dataclass(frozen=True, repr=False)
class BlockCost:
    """The bytes of the blocks that a call moves, and on a TPU, the VMEM that it needs.

    Operands that the kernel slices by hand are `left_out`. If an index map reads scalars that were
    not given, it moves a block at every step, and the count `is_upper_bound`.
    """

    read: dict[str, int]
    written: dict[str, int]
    read_from: dict[str, int]
    written_to: dict[str, int]
    footprint: dict[str, int]
    fits: bool
    left_out: tuple[str, ...]
    is_upper_bound: bool
    machine: Machine

    def __repr__(self) -> str:
        read, written = (figures.traffic(each[GLOBAL]) for each in (self.read, self.written))
        parts = [f"{'at most ' * self.is_upper_bound}{read} read and {written} written"]
        parts += [f"{figures.capacity(each)} of VMEM" for each in self.footprint.values()]
        parts += [f"without {', '.join(self.left_out)}, sliced by hand"] * bool(self.left_out)
        return f"<on {self.machine.name}: {'; '.join(parts)}>"


@dataclass(frozen=True, eq=False)
class Function:
    """A function with its arguments, and the calls that it then makes."""

    f: Callable[..., Any]
    operands: Sequence[Any]
    keywords: Mapping[str, Any]

    @cached_property
    def sites(self) -> list[Site]:
        with as_refusal():
            return sites_in(self.f, self.operands, self.keywords)

    def given(self, keywords: Mapping[str, Any]) -> "Function":
        return Function(self.f, self.operands, {**self.keywords, **keywords})


@functools.lru_cache(maxsize=2)
def _schedule(call: Call, is_on_tpu: bool) -> Schedule:
    return Schedule(call, is_on_tpu)


@dataclass(frozen=True, eq=False, repr=False)
class PallasTiling(Shown):
    """The value of a Pallas explorer: one call of a function, on the machine that it shows."""

    _function: Function
    _number: int = 0
    _chosen: Machine | None = None

    @property
    def _call(self) -> Call:
        return self._function.sites[self._number].call

    @cached_property
    def _schedule(self) -> Schedule:
        return _schedule(self._call, tpu.is_tpu(self.machine))

    @property
    def _vmem_bytes(self) -> int:
        return self._call.vmem_limit_bytes or self.machine.capacity(SHARED)

    @property
    def machine(self) -> Machine:
        return self._chosen or machines.machine(USUAL_GPU if self._call.is_for_gpu else USUAL_TPU)

    @property
    def grid(self) -> tuple[int, ...]:
        return self._call.grid

    @property
    def keywords(self) -> dict[str, Any]:
        """Those that the function was given, by you or by a slider."""
        return dict(self._function.keywords)

    @cached_property
    def faults(self) -> tuple[Fault, ...]:
        return tuple(faults_of(self._schedule, self._vmem_bytes))

    def cost(self, machine: str | Machine | None = None) -> BlockCost:
        """The bytes that it moves, on the machine on show or on another."""
        if machine is not None:
            return dataclasses.replace(self, _chosen=machines.machine(machine)).cost()
        blocks = self._schedule.blocks
        read, written = (
            {e.operand.name: e.moved_bytes * (e.operand.is_output == side) for e in blocks}
            for side in (False, True)
        )
        held = sum(tpu.vmem_bytes(self._call).values()) * self._schedule.is_on_tpu
        return BlockCost(
            {GLOBAL: sum(read.values())},
            {GLOBAL: sum(written.values())},
            read,
            written,
            {SHARED: held} if self._schedule.is_on_tpu else {},
            held <= self._vmem_bytes,
            tuple(each.operand.name for each in blocks if each.is_by_hand),
            any(each.operand.lacks_data and not each.is_by_hand for each in blocks),
            self.machine,
        )

    def __repr__(self) -> str:
        own = ", ".join(f"{e.name} {e.block_text}" for e in self._call.operands)
        return f"<{self._call.name} on {self.machine.name}: grid {self.grid}; blocks {own}>"
