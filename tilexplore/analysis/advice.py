"""What to try, given what binds a launch."""

from collections.abc import Callable, Iterator

from tilexplore import figures
from tilexplore.analysis import timing, waves
from tilexplore.analysis.timing import Launch
from tilexplore.analysis.units import SCALAR, peak_flops
from tilexplore.ir.values import GLOBAL, SHARED
from tilexplore.machines import L2

# A wait, or the busiest unit, is named if it stands for this share of the time.
NOTABLE = 0.2
MORE_BLOCKS = "use smaller tiles, or split a walk"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _parallelism(launch: Launch) -> str:
    blocks, sms = launch.grid.blocks, launch.work.machine._sms
    subject = counted(blocks, "block")
    if blocks < sms:
        verb = "leaves" if blocks == 1 else "leave"
        return f"{subject} {verb} {sms - blocks} of {sms} SMs idle: {MORE_BLOCKS}"
    if launch.demand.skew > max(blocks / launch.blocks_per_wave, 1.2):
        return f"the longest block has {launch.demand.skew:.2g} times the mean's steps: split it"
    if launch.waves == 1:
        most = counted(-(-blocks // sms), "block")
        return f"{subject} on {sms} SMs give the busiest {most}: {MORE_BLOCKS}"
    last = len(launch.blocks_of(launch.waves - 1))
    return (
        f"{subject} take {launch.waves} waves on {sms} SMs, and the last has {last} of "
        f"{launch.blocks_per_wave}: choose tiles that fill it"
    )


def _latency(launch: Launch) -> str:
    pipeline, resident = launch.pipeline, counted(launch.resident, "block")
    if pipeline.steps < 2:
        return f"each block waits for its loads, with {resident} per SM: give a block more to do"
    if launch.work.warps * launch.resident < launch.demand.schedulers:
        return f"an SM has only {counted(launch.work.warps * launch.resident, 'warp')}: add threads"
    if pipeline.interval > 1.2 * max(pipeline.copy, pipeline.compute):
        return (
            f"a step waits {figures.seconds(pipeline.latency + pipeline.copy)} for its tiles, and "
            f"works for {figures.seconds(pipeline.compute)}: raise depth from {pipeline.depth:.2g}"
        )
    return f"with {resident} per SM, little hides a block's start, barriers and end: fit more"


def _compute(launch: Launch) -> str | None:
    machine, product = launch.work.machine, max(launch.work.products, key=lambda e: e.seconds)
    instruction, best = product.instruction, machine._sm.instructions[0]
    (m, n, k), padded = product.shape, product.padded
    if instruction == SCALAR:
        gain = peak_flops(machine, "bf16") / peak_flops(machine, product.dtype)
        text = f"{product.dtype} products are slow here: bf16 has {gain:.0f} times the peak"
        return text if gain >= 2 else None
    if padded[0] * padded[1] * padded[2] > 1.25 * m * n * k:
        return (
            f"{instruction.name} pads a {m}×{n}×{k} product to {'×'.join(map(str, padded))}: use "
            "tiles that fill it"
        )
    if instruction != best:
        return (
            f"{instruction.name} reaches {instruction.share:.0%} of the peak: for {best.name}, "
            f"give a product {best.least_rows} rows and {best.warps} warps"
        )
    return None


def _shared(launch: Launch) -> str:
    if launch.work.conflict_bytes > 0.2 * launch.work.shared_bytes:
        return "bank conflicts slow shared memory: pad or swizzle the stage"
    return "shared memory is busy: give each warp a larger tile"


def _l2(launch: Launch) -> str:
    asked = sum(each.requested_bytes for each in launch.streams)
    if sum(launch.work.lines) * 64 > asked:
        return "the tiles' rows fill less than half a 128-byte line: lengthen their last axis"
    return f"blocks ask L2 for {figures.traffic(asked)}: larger tiles reread less"


def _global(launch: Launch) -> str | None:
    passes = sum(launch.hbm_bytes.values()) / sum(waves.size_of(e.value) for e in launch.streams)
    if passes < 1.5:
        return None
    way = "group the blocks, or use larger tiles" if L2 in launch.work.machine.tiers else None
    return f"HBM moves {passes:,.1f} times the operands' size: {way or 'use larger tiles'}"


_RULES: dict[str, Callable[[Launch], str | None]] = {
    timing.PARALLELISM: _parallelism,
    timing.LATENCY: _latency,
    timing.COMPUTE: _compute,
    timing.ARITHMETIC: lambda _: "elementwise work binds: move what you can out of the walk",
    timing.EXPONENTIALS: lambda _: "exp, log and division bind: do fewer for each cell",
    timing.LAUNCH: lambda _: "starting the kernel takes much of its time: fuse it with another",
    SHARED: _shared,
    L2: _l2,
    GLOBAL: _global,
}


def advice(launch: Launch) -> Iterator[str]:
    """For the longest causes first. A unit that does only what it must has none."""
    seconds = launch.seconds_for
    causes = [max(timing.UNITS, key=seconds.__getitem__), *timing.WAITS]
    for name in sorted(causes, key=seconds.__getitem__, reverse=True):
        is_notable = seconds[name] >= min(NOTABLE * launch.seconds, max(seconds.values()))
        if is_notable and (text := _RULES[name](launch)):
            yield text
