"""What a Program moves and computes, and a model of the time that takes. There are no caches."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from tilexplore import figures
from tilexplore.analysis import banks
from tilexplore.analysis.counting import Counter
from tilexplore.analysis.footprint import Footprint, footprint
from tilexplore.analysis.scalars import Scalars
from tilexplore.analysis.traffic import Traffic
from tilexplore.errors import integer
from tilexplore.ir.ops import Load
from tilexplore.ir.program import Program
from tilexplore.ir.values import GLOBAL, REGISTERS, SHARED
from tilexplore.machines import INTERCONNECT, Machine, Occupancy

# Beside its tiles, a thread needs about this many registers for addresses and counters.
SPARE_REGISTERS = 24


class Conflict(NamedTuple):
    """A load or stage that states its lanes: its worst phase, and its wavefronts over all runs."""

    line: int
    source: str
    ways: int
    wavefronts: int


@dataclass(frozen=True, repr=False)
class Cost:
    """What a kernel moves, computes and holds. Registers, occupancy and seconds are a model.

    Bytes and FLOPs are exact counts, unless they depend on data that was not given: then each
    `is_upper_bound`.
    """

    read: dict[str, int]
    written: dict[str, int]
    read_from: dict[str, int]
    written_to: dict[str, int]
    flops: int
    footprint: dict[str, int]
    conflicts: tuple[Conflict, ...]
    machine: Machine
    threads: int
    # The seconds that each resource would need, were it the only one.
    seconds_for: dict[str, float]
    _held: Footprint = field(compare=False)
    _blocks: int
    is_upper_bound: bool = False

    @property
    def intensity(self) -> float:
        """FLOPs per byte of global traffic."""
        return self.flops / max(self.read[GLOBAL] + self.written[GLOBAL], 1)

    @property
    def seconds(self) -> float:
        """The roofline: the slowest of compute and the tiers, each at its peak."""
        return max(self.seconds_for.values())

    @property
    def bound(self) -> str:
        return max(self.seconds_for, key=self.seconds_for.__getitem__)

    def _plus(self, other: "Cost", times: int) -> "Cost":
        """With another kernel's work done so many times, on the same operands."""
        tables: dict[str, Any] = {
            name: {
                key: own + times * vars(other)[name][key] for key, own in vars(self)[name].items()
            }
            for name in ("read", "written", "read_from", "written_to", "seconds_for")
        }
        tables["is_upper_bound"] = self.is_upper_bound or other.is_upper_bound
        return replace(self, flops=self.flops + times * other.flops, **tables)

    @property
    def _registers_per_thread(self) -> int:
        return -(-self.footprint[REGISTERS] // 4 // self.threads) + SPARE_REGISTERS

    def _register_room(self) -> int:
        """The bytes of tiles that a block's registers can hold."""
        each = min(
            self.machine.max_registers_per_thread,
            self.machine.capacity(REGISTERS) // 4 // self.threads // 8 * 8,
        )
        return max(each - SPARE_REGISTERS, 0) * 4 * self.threads

    def _room(self) -> dict[str, int]:
        return {SHARED: self.machine.shared_bytes_per_block, REGISTERS: self._register_room()}

    def _excesses(self) -> Iterator[str]:
        if self.threads > (most := self.machine.max_threads_per_block):
            yield f"A block has {self.threads} threads, and {self.machine.name} allows {most}."
        for tier, room in self._room().items():
            if self.footprint[tier] > room:
                what = (
                    "shared memory"
                    if tier == SHARED
                    else f"registers, among {self.threads} threads"
                )
                yield (
                    f"A block needs {figures.capacity(self.footprint[tier])} of {what}, and "
                    f"{self.machine.name} has room for {figures.capacity(room)}. Use smaller tiles."
                )

    @property
    def fits(self) -> bool:
        return not any(self._excesses())

    @property
    def occupancy(self) -> Occupancy | None:
        """None if a block does not fit."""
        if not self.fits:
            return None
        registers, shared = self._registers_per_thread, self.footprint[SHARED]
        return self.machine.occupancy(self.threads, registers=registers, shared_bytes=shared)

    def __repr__(self) -> str:
        def moved(tier: str) -> str:
            read, written = map(figures.traffic, (self.read[tier], self.written[tier]))
            return f"{read} read, {written} written"

        operands = ", ".join(
            f"{name} {figures.traffic(count + self.written_to[name])}"
            for name, count in self.read_from.items()
        )
        held, fit = self.footprint, self.occupancy
        link = INTERCONNECT in self.read and figures.traffic(self.read[INTERCONNECT])
        rows = [
            *[("at most", "an upper bound: tests and windows read data that is not known")]
            * self.is_upper_bound,
            *([("links", f"{link} sent, and as many received")] if link else []),
            ("global", f"{moved(GLOBAL)} ({operands})"),
            ("shared", moved(SHARED)),
            (
                "compute",
                f"{figures.flops(self.flops)} in tx.dot, {self.intensity:.3g} per global byte",
            ),
            (
                "a block",
                f"{figures.capacity(held[SHARED])} shared, {figures.capacity(held[REGISTERS])} in "
                "registers",
            ),
            *(
                ("banks", f"{f'{c.ways}-way' if c.ways > 1 else 'no'} conflict: {c.source}")
                for c in self.conflicts
            ),
            *((self.machine.name, excess) for excess in self._excesses()),
        ]
        if fit:
            blocks = f"{fit.blocks} block{'s' * (fit.blocks != 1)} per SM"
            rows.append(
                (
                    self.machine.name,
                    f"modelled: {figures.seconds(self.seconds)}, {self.bound}-bound, {blocks}",
                )
            )
        sms = self.machine.tiers[SHARED].count
        if self._blocks < sms:
            rows.append(("", f"that assumes {sms} busy SMs, but blocks number {self._blocks}"))
        return "\n".join(f"{label:<8} {text}" for label, text in rows)


def peak_flops(machine: Machine, dtype: str) -> float:
    """A type with no stated rate runs at that of f32."""
    rates = machine.peak_flops
    return rates.get(dtype) or rates.get("f32") or min(rates.values(), default=float("inf"))


def bandwidth(machine: Machine, tier: str) -> float:
    found = machine.tiers.get(tier)
    return (
        found.bytes_per_second * found.count if found and found.bytes_per_second else float("inf")
    )


def cost(
    traced: Program, machine: Machine, threads: int | None = None, scalars: Scalars | None = None
) -> Cost:
    counter, traffic, held = Counter(scalars), Traffic(traced), footprint(traced)
    conflicts, lanes = [], banks.conflicts(traced)
    # A conflict makes the same bytes hold the banks for longer.
    delayed = {GLOBAL: 0.0, SHARED: 0.0}
    for op, path in traced.ops:
        traffic.add(op, functools.partial(counter.total, path))
        if isinstance(op, Load) and op.result in lanes:
            ways, wavefronts = lanes[op.result]
            conflicts.append(
                Conflict(op.site.line, op.site.text, ways, wavefronts * counter.total(path))
            )
            ((bits, spans),) = (op.writes if op.result.stage else op.source).volumes
            delayed[SHARED] += (ways - 1) * float(bits) * counter.total(path, spans) / 8
    read_bytes, written = traffic.by_tier(traffic.bits_read), traffic.by_tier(traffic.bits_written)
    limits = {
        tier: (read_bytes[tier] + written[tier] + delayed[tier]) / bandwidth(machine, tier)
        for tier in written
    }
    limits["compute"] = sum(
        count / peak_flops(machine, dtype) for dtype, count in traffic.flops.items()
    )
    return Cost(
        read_bytes,
        written,
        traffic.by_operand(traffic.bits_read),
        traffic.by_operand(traffic.bits_written),
        traffic.flops.total(),
        {SHARED: sum(held.shared.values()), REGISTERS: sum(held.registers.values())},
        tuple(conflicts),
        machine,
        held.threads if threads is None else integer(threads, "threads", least=1),
        limits,
        held,
        traced.blocks,
        not traced.variables.keys() <= counter.scalars.keys(),
    )
