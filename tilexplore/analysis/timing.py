"""A model of the time that a launch takes: a block's pipeline, blocks on an SM, waves, and HBM.

The formulas take arrays as well as numbers, so that a fit can run them on many launches at once.
"""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tilexplore.analysis import banks, passes, waves
from tilexplore.analysis.counting import Counter
from tilexplore.analysis.footprint import Footprint, footprint, resident_blocks
from tilexplore.analysis.units import Work
from tilexplore.analysis.waves import Grid, Stream, Touched
from tilexplore.ir import program as ir
from tilexplore.ir.program import Body, Program
from tilexplore.ir.values import GLOBAL, SHARED, Value
from tilexplore.machines import L2, Constants, Machine

COMPUTE, ARITHMETIC, EXPONENTIALS = "compute", "arithmetic", "exponentials"
LATENCY, PARALLELISM, LAUNCH = "latency", "parallelism", "launch"
UNITS = (COMPUTE, ARITHMETIC, EXPONENTIALS, SHARED, L2, GLOBAL)
WAITS = (LATENCY, PARALLELISM, LAUNCH)

# The units of one SM overlap almost wholly: they take this norm of their times.
UNIT_OVERLAP = 6

# A float, or an array with one for each launch.
Number: TypeAlias = Any


def bandwidth(machine: Machine, tier: str) -> float:
    found = machine.tiers.get(tier)
    return found.bytes_per_second * found.count if found and found.bytes_per_second else math.inf


class Demand(NamedTuple):
    """All that a launch's time depends on, but for the fitted constants."""

    blocks: Number
    sms: Number
    resident: Number
    cycle: Number
    # The seconds that the mean block needs of each unit of its SM, at the peak.
    compute: Number
    arithmetic: Number
    exponentials: Number
    shared: Number
    # What it asks of L2, in whole sectors and in lines.
    read_bytes: Number
    read_lines: Number
    written_bytes: Number
    written_lines: Number
    # An SM's share of L2's bytes a second lies between these, whatever was fitted.
    least_l2_rate: Number
    most_l2_rate: Number
    steps: Number
    depth: Number
    warps: Number
    schedulers: Number
    # The longest block's steps over the mean's.
    skew: Number
    # What the whole launch asks for, and what HBM moves of it if the blocks of a wave keep in step.
    requested_bytes: Number
    in_step_bytes: Number
    hbm_rate: Number
    # What one wave brings from HBM, over the size of L2.
    fullness: Number


class Pipeline(NamedTuple):
    """One block, alone on its SM. Times are in seconds, and the first three are for one step.

    A step's tiles are asked for once one of the `depth` buffers is free. They start to arrive
    after `latency`, take `copy` to do so, and are then worked on for `compute`.
    """

    latency: Number
    copy: Number
    compute: Number
    steps: Number
    depth: Number
    # From the end of one step to the end of the next.
    interval: Number
    # To start the block, and to store its results.
    ends: Number

    @property
    def seconds(self) -> Number:
        first = self.latency + self.copy + self.compute
        return first + (self.steps - 1) * self.interval + self.ends


def _together(overlap: float, *seconds: Number) -> Number:
    """Work that goes on at once takes at least its longest part, and at most the sum."""
    scale = sum(seconds) + sys.float_info.min
    return scale * sum((each / scale) ** overlap for each in seconds) ** (1 / overlap)


def _l2(demand: Demand, constants: Constants, count: Number, lines: Number) -> Number:
    cycles = count / constants.l2_bytes_per_cycle + lines * constants.line_cycles
    fitted = np.minimum(cycles * demand.cycle, count / demand.least_l2_rate)
    return np.maximum(fitted, count / demand.most_l2_rate)


def _on_chip(demand: Demand, constants: Constants) -> tuple[Number, Number]:
    """A block's seconds of instructions, and of shared memory."""
    addresses = demand.steps * demand.warps * constants.address_cycles * demand.cycle
    others = _together(UNIT_OVERLAP, demand.arithmetic + addresses, demand.exponentials)
    return demand.compute / constants.compute_share + others, demand.shared / constants.shared_share


def pipeline(demand: Demand, constants: Constants) -> Pipeline:
    instructions, shared = _on_chip(demand, constants)
    # Each warp keeps to one scheduler, and to its part of the SM's units.
    alone = instructions * np.maximum(demand.schedulers / demand.warps, 1)
    barrier = constants.barrier_cycles * demand.cycle
    compute = _together(UNIT_OVERLAP, alone, shared) / demand.steps + barrier
    copy = _l2(demand, constants, demand.read_bytes, demand.read_lines) / demand.steps
    latency = constants.latency_cycles * demand.cycle * (demand.read_bytes > 0)
    # A buffer is busy from the request to the end of its step.
    turn = (latency + copy + compute) / demand.depth
    interval = np.maximum(turn, _together(UNIT_OVERLAP, copy, compute))
    store = _l2(demand, constants, demand.written_bytes, demand.written_lines)
    ends = constants.block_cycles * demand.cycle + store
    return Pipeline(latency, copy, compute, demand.steps, demand.depth, interval, ends)


def _drifted(demand: Demand, constants: Constants) -> Number:
    """The share of L2's savings that is lost as the blocks of a long wave drift apart."""
    return -np.expm1(-constants.drift * np.maximum(demand.fullness - waves.SURELY_KEPT, 0))


class Times(NamedTuple):
    """The seconds of a launch, and what they would be with one and then both of two losses gone."""

    whole: Number
    with_full_waves: Number
    with_no_latency: Number
    l2: Number
    hbm: Number


def times(demand: Demand, constants: Constants) -> Times:
    power = constants.overlap
    l2 = _l2(
        demand,
        constants,
        demand.read_bytes + demand.written_bytes,
        demand.read_lines + demand.written_lines,
    )
    busy = _together(UNIT_OVERLAP, *_on_chip(demand, constants), l2)
    alone = np.maximum(pipeline(demand, constants).seconds, busy)

    def wave(blocks: Number) -> Number:
        """One block takes its own time. Many fill each other's waits, until the units are busy."""
        others = np.maximum(blocks**power - 1, 0) ** (1 / power) * busy
        return _together(power, alone, others) * (blocks > 0)

    saved = demand.requested_bytes - demand.in_step_bytes
    hbm = (demand.in_step_bytes + saved * _drifted(demand, constants)) / demand.hbm_rate

    def with_hbm(on_sms: Number, share: Number = 1) -> Number:
        """For a share of the blocks."""
        return _together(power, on_sms, share * hbm / constants.global_share)

    # The busiest SM runs some full waves, and then the blocks of the tail.
    full, tail = np.divmod(np.ceil(demand.blocks / demand.sms), demand.resident)
    mean = demand.blocks / demand.sms
    share = np.minimum(full * demand.resident / mean, 1)
    whole = with_hbm(full * wave(demand.resident), share) + with_hbm(wave(tail), 1 - share)
    return Times(
        np.maximum(whole, demand.skew * alone) + constants.launch_seconds,
        with_hbm(mean / demand.resident * wave(demand.resident)) + constants.launch_seconds,
        with_hbm(mean * busy) + constants.launch_seconds,
        mean * l2,
        hbm,
    )


@dataclass(frozen=True)
class Launch:
    """One grid of blocks on a machine. `resident` blocks fit on an SM at once."""

    grid: Grid
    resident: int
    work: Work
    streams: list[Stream]
    in_step_bytes: dict[Value, float]
    demand: Demand

    @cached_property
    def hbm_bytes(self) -> dict[Value, float]:
        lost = float(_drifted(self.demand, self.work.machine._sm.constants))
        moved = {value: count * (1 - lost) for value, count in self.in_step_bytes.items()}
        for each in self.streams:
            moved[each.value] += lost * each.requested_bytes
        return moved

    @property
    def blocks_per_wave(self) -> int:
        return self.resident * self.work.machine._sms

    @property
    def waves(self) -> int:
        return -(-self.grid.blocks // self.blocks_per_wave)

    def blocks_of(self, wave: int) -> range:
        """Their numbers, which `grid.block` turns into loop indices."""
        return range(self.grid.blocks)[wave * self.blocks_per_wave :][: self.blocks_per_wave]

    def touched_by(self, wave: int) -> list[Touched]:
        return waves.touched_by(self.grid, self.streams, self.blocks_of(wave))

    @property
    def pipeline(self) -> Pipeline:
        return Pipeline(*map(float, pipeline(self.demand, self.work.machine._sm.constants)))

    @cached_property
    def _times(self) -> Times:
        return Times(*map(float, times(self.demand, self.work.machine._sm.constants)))

    @property
    def seconds(self) -> float:
        return float(self._times.whole)

    @cached_property
    def seconds_for(self) -> dict[str, float]:
        """What each of the UNITS would need alone, on all SMs, and what each of the WAITS adds."""
        demand, found = self.demand, self._times
        mean = demand.blocks / demand.sms
        return {
            COMPUTE: mean * demand.compute,
            ARITHMETIC: mean * demand.arithmetic,
            EXPONENTIALS: mean * demand.exponentials,
            SHARED: mean * demand.shared,
            L2: found.l2 if L2 in self.work.machine.tiers else 0.0,
            GLOBAL: found.hbm,
            LATENCY: max(found.with_full_waves - found.with_no_latency, 0),
            PARALLELISM: max(found.whole - found.with_full_waves, 0),
            LAUNCH: self.work.machine._sm.constants.launch_seconds,
        }


def _demand(grid: Grid, work: Work, resident: int, streams: list[Stream], moved: float) -> Demand:
    machine, blocks = work.machine, grid.blocks
    sm, sms, hbm = machine._sm, machine._sms, bandwidth(machine, GLOBAL)
    steps = sum(count for count, _ in work.walks.values())
    turns = sum(count / max(depth, 1) for count, depth in work.walks.values())
    l2 = bandwidth(machine, L2)
    # The way into the SMs is taken to be at least twice as fast as the memory behind it.
    least = l2 if math.isfinite(l2) else 2 * hbm
    busiest = max(work.runs.values(), key=lambda each: each[0])[1]
    l2_bytes = machine.capacity(L2) if L2 in machine.tiers else math.inf
    return Demand(
        blocks=float(blocks),
        sms=sms,
        resident=resident,
        cycle=1 / sm.hertz,
        compute=sum(each.seconds for each in work.products) * sms / blocks,
        arithmetic=work.operations / blocks / (sm.operations * sm.hertz),
        exponentials=work.exponentials / blocks / (sm.exponentials * sm.hertz),
        shared=work.shared_bytes / blocks / (bandwidth(machine, SHARED) / sms),
        read_bytes=work.sector_bytes[0] / blocks,
        read_lines=work.lines[0] / blocks,
        written_bytes=work.sector_bytes[1] / blocks,
        written_lines=work.lines[1] / blocks,
        least_l2_rate=least / sms if math.isfinite(least) else 1.0,
        most_l2_rate=l2 / sms,
        steps=max(steps / blocks, 1),
        depth=steps / turns if turns else 1,
        warps=work.warps,
        schedulers=sm.schedulers,
        skew=work.counter.skew(busiest, grid.levels),
        requested_bytes=sum(each.requested_bytes for each in streams),
        in_step_bytes=moved,
        hbm_rate=hbm,
        fullness=moved / max(blocks / (resident * sms), 1) / l2_bytes,
    )


def _alone(program: Program, part: passes.Pass) -> Program:
    body: Body = part.body
    for loop in reversed(part.grid):
        body = (replace(loop, body=body),)
    return replace(program, body=body)


def launches(
    program: Program, machine: Machine, threads: int, counter: Counter, held: Footprint
) -> Iterator[Launch]:
    """Those that have blocks, in turn. `held` is the footprint of the whole program."""
    parts = [each for each in passes.split(program.body) if ir.stores_in(each.body)]
    for part in parts:
        if not (grid := Grid(part.grid)).blocks:
            continue
        ops = list(ir.ops_in(part.body, part.grid))
        # A core with one stream of instructions has no warps to share the work among.
        warps = -(-threads // machine._sm.lanes) if machine._sm.schedulers > 1 else 1
        work = Work(machine, warps, counter, banks.conflicts(program))
        for op, path in ops:
            work.add(op, path)
        own = held if len(parts) == 1 else footprint(_alone(program, part))
        resident = resident_blocks(own, machine, threads)
        streams = waves.streams(grid, ops, counter)
        l2_bytes = machine.capacity(L2) if L2 in machine.tiers else 0
        moved = waves.hbm_bytes(grid, streams, resident * machine._sms, l2_bytes)
        demand = _demand(grid, work, resident, streams, sum(moved.values()))
        yield Launch(grid, resident, work, streams, moved, demand)
