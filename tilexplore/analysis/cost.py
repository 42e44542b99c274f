"""What a Program moves and computes, and a model of the time that takes."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from tilexplore import figures
from tilexplore.analysis import banks, timing
from tilexplore.analysis.advice import advice, counted
from tilexplore.analysis.counting import Counter
from tilexplore.analysis.footprint import (
    SPARE_REGISTERS,
    Footprint,
    footprint,
    occupancy,
    registers_per_thread,
)
from tilexplore.analysis.scalars import Scalars
from tilexplore.analysis.timing import Launch
from tilexplore.analysis.traffic import Traffic
from tilexplore.errors import integer
from tilexplore.ir.ops import Load
from tilexplore.ir.program import Program
from tilexplore.ir.values import GLOBAL, REGISTERS, SHARED
from tilexplore.machines import INTERCONNECT, TENSOR_MEMORY, Machine, Occupancy


class Conflict(NamedTuple):
    """A load or stage that states its lanes: its worst phase, and its wavefronts over all runs."""

    line: int
    source: str
    ways: int
    wavefronts: int


@dataclass(frozen=True, repr=False)
class Cost:
    """What a kernel moves, computes and holds. Registers, waves, HBM and seconds are a model.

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
    # The seconds that each unit would need, were it the only one, and that each wait adds.
    seconds_for: dict[str, float]
    _held: Footprint = field(compare=False)
    _launches: tuple[Launch, ...] = field(compare=False)
    is_upper_bound: bool = False
    hbm_bytes: int = 0
    waves: int = 0
    _seconds: float = 0.0

    @property
    def intensity(self) -> float:
        """FLOPs per byte of global traffic."""
        return self.flops / max(self.read[GLOBAL] + self.written[GLOBAL], 1)

    @property
    def seconds(self) -> float:
        """Of all its launches, or of the links between devices if they take longer."""
        return max(self._seconds, *self.seconds_for.values())

    @property
    def bound(self) -> str:
        """The longest of `seconds_for`. Links bind only if they outlast all the launches."""
        causes = dict(self.seconds_for)
        if causes.pop(INTERCONNECT, 0) > self._seconds:
            return INTERCONNECT
        return max(causes, key=causes.__getitem__)

    @property
    def _advice(self) -> list[str]:
        """What to try in the longest launch."""
        if not self._launches or self.bound == INTERCONNECT:
            return []
        n, longest = max(enumerate(self._launches, 1), key=lambda each: each[1].seconds)
        which = f"in launch {n}, " * (len(self._launches) > 1)
        return [which + text for text in advice(longest)][:2]

    @property
    def _caveat(self) -> str:
        """To be shown wherever its time is. It is empty if the model was fitted to the machine."""
        return self.machine._caveat

    def _plus(self, other: "Cost", times: int) -> "Cost":
        """With another kernel's work done so many times, on the same operands."""
        tables: dict[str, Any] = {
            name: {
                key: own + times * vars(other)[name][key] for key, own in vars(self)[name].items()
            }
            for name in ("read", "written", "read_from", "written_to", "seconds_for")
        }
        tables["is_upper_bound"] = self.is_upper_bound or other.is_upper_bound
        for name in ("flops", "hbm_bytes", "waves", "_seconds"):
            tables[name] = vars(self)[name] + times * vars(other)[name]
        return replace(self, _launches=self._launches + other._launches * times, **tables)

    @property
    def _registers_per_thread(self) -> int:
        return registers_per_thread(self.footprint, self.threads)

    def _register_room(self) -> int:
        """The bytes of tiles that a block's registers can hold."""
        each = min(
            self.machine.max_registers_per_thread,
            self.machine.capacity(REGISTERS) // 4 // self.threads // 8 * 8,
        )
        return max(each - SPARE_REGISTERS, 0) * 4 * self.threads

    def _room(self) -> dict[str, int]:
        room = {SHARED: self.machine.shared_bytes_per_block, REGISTERS: self._register_room()}
        if TENSOR_MEMORY in self.footprint:
            room[TENSOR_MEMORY] = self.machine.capacity(TENSOR_MEMORY)
        return room

    def _excesses(self) -> Iterator[str]:
        if self.threads > (most := self.machine.max_threads_per_block):
            yield f"A block has {self.threads} threads, and {self.machine.name} allows {most}."
        for tier, room in self._room().items():
            if self.footprint[tier] > room:
                names = {
                    SHARED: "shared memory",
                    REGISTERS: f"registers, among {self.threads} threads",
                }
                what = names.get(tier, tier)
                cure = "Use smaller tiles" + ", or a lower depth" * (tier == SHARED)
                yield (
                    f"A block needs {figures.capacity(self.footprint[tier])} of {what}, and "
                    f"{self.machine.name} has room for {figures.capacity(room)}. {cure}."
                )

    @property
    def fits(self) -> bool:
        return not any(self._excesses())

    @property
    def occupancy(self) -> Occupancy | None:
        """None if a block does not fit."""
        return occupancy(self.footprint, self.machine, self.threads) if self.fits else None

    def __repr__(self) -> str:
        def moved(tier: str) -> str:
            read, written = map(figures.traffic, (self.read[tier], self.written[tier]))
            return f"{read} read, {written} written"

        operands = ", ".join(
            f"{name} {figures.traffic(count + self.written_to[name])}"
            for name, count in self.read_from.items()
        )
        held, fit = self.footprint, self.occupancy
        tensor = ""
        if TENSOR_MEMORY in held:
            tensor = f", {figures.capacity(held[TENSOR_MEMORY])} in {TENSOR_MEMORY}"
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
                f"registers{tensor}",
            ),
            *(
                ("banks", f"{f'{c.ways}-way' if c.ways > 1 else 'no'} conflict: {c.source}")
                for c in self.conflicts
            ),
            *((self.machine.name, excess) for excess in self._excesses()),
        ]
        if fit:
            time = f"modelled: {figures.seconds(self.seconds)}, {self.bound}-bound"
            launches = f" in {len(self._launches)} launches" * (len(self._launches) > 1)
            rows += [
                (self.machine.name, time + f"; {self._caveat}" * bool(self._caveat)),
                (
                    "",
                    f"{counted(fit.blocks, 'block')} per SM, {counted(self.waves, 'wave')}"
                    f"{launches}, {figures.traffic(self.hbm_bytes)} to and from HBM",
                ),
                *(("try", text) for text in self._advice),
            ]
        return "\n".join(f"{label:<8} {text}" for label, text in rows)


def cost(
    traced: Program, machine: Machine, threads: int | None = None, scalars: Scalars | None = None
) -> Cost:
    counter, traffic, held = Counter(scalars), Traffic(traced), footprint(traced)
    conflicts, lanes = [], banks.conflicts(traced)
    for op, path in traced.ops:
        traffic.add(op, functools.partial(counter.total, path))
        if isinstance(op, Load) and op.result in lanes:
            ways, wavefronts = lanes[op.result]
            conflicts.append(
                Conflict(op.site.line, op.site.text, ways, wavefronts * counter.total(path))
            )
    threads = held.threads if threads is None else integer(threads, "threads", least=1)
    launches = tuple(timing.launches(traced, machine, threads, counter, held))
    return Cost(
        traffic.by_tier(traffic.bits_read),
        traffic.by_tier(traffic.bits_written),
        traffic.by_operand(traffic.bits_read),
        traffic.by_operand(traffic.bits_written),
        traffic.flops.total(),
        held.on(machine),
        tuple(conflicts),
        machine,
        threads,
        {
            name: math.fsum(each.seconds_for[name] for each in launches)
            for name in (*timing.UNITS, *timing.WAITS)
        },
        held,
        launches,
        not traced.variables.keys() <= counter.scalars.keys(),
        hbm_bytes=round(sum(sum(each.hbm_bytes.values()) for each in launches)),
        waves=sum(each.waves for each in launches),
        _seconds=math.fsum(each.seconds for each in launches),
    )
