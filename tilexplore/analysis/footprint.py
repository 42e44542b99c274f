"""What one block keeps on chip. Shared memory is exact; registers are a model."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from tilexplore.ir.ops import Contract, Definition, Elementwise, Load, Op, Reduce, Scan, Store
from tilexplore.ir.program import Loop, Path, Program
from tilexplore.ir.values import REGISTERS, SHARED, Value
from tilexplore.machines import TENSOR_MEMORY, WARP, Machine, Occupancy

USUAL_THREADS, MOST_THREADS = 256, 1024
# Beside its tiles, a thread needs about this many registers for addresses and counters.
SPARE_REGISTERS = 24


@dataclass(frozen=True)
class Footprint:
    """The bytes of each tile that is held when its tier is fullest, and a likely thread count."""

    shared: dict[Value, int]
    registers: dict[Value, int]
    threads: int
    # The results of products, and the buffers that they are added to.
    accumulators: frozenset[Value] = frozenset()

    def on(self, machine: Machine) -> dict[str, int]:
        """Bytes by tier. A machine that has tensor memory keeps the accumulators there."""
        held = {SHARED: _total(self.shared), REGISTERS: _total(self.registers)}
        if TENSOR_MEMORY in machine.tiers:
            held[TENSOR_MEMORY] = sum(self.registers.get(each, 0) for each in self.accumulators)
            held[REGISTERS] -= held[TENSOR_MEMORY]
        return held


def workers(path: Path) -> list[int]:
    """How many ways each loop inside the block splits it, whatever the size of the arrays."""
    loops = [each for each in path if isinstance(each, Loop) and not each.grid]
    return [
        math.prod(
            -(-(level.outer.tile if level.outer else level.extent) // level.tile)
            for level in loop.levels
        )
        for loop in loops
        if any(level.parallel for level in loop.levels)
    ]


def _blocks(path: Path) -> tuple[int, ...]:
    return tuple(id(each) for each in path if isinstance(each, Loop) and each.grid)


def _shared(traced: Program) -> dict[Value, int]:
    """Stages are set aside for the life of a block. Grids that run in turn share the space."""
    stages = [
        (op.result, path)
        for op, path in traced.ops
        if isinstance(op, Definition) and op.result.stage
    ]

    def held_by(grid: tuple[int, ...]) -> dict[Value, int]:
        return {
            value: value.allotted_bytes * math.prod(workers(path)[:1])
            for value, path in stages
            if _blocks(path) == grid[: len(_blocks(path))]
        }

    return max((held_by(_blocks(path)) for _, path in stages), key=_total, default={})


def _total(held: dict[Value, int]) -> int:
    return sum(held.values())


def _is_held(op: Op, user: Op) -> bool:
    """A product needs an accumulator of its own, unless it ends up in a tile that is kept."""
    if isinstance(op, Contract):
        into_buffer = isinstance(user, Store) and user.target.value.tier == REGISTERS
        return not (into_buffer or isinstance(user, Elementwise))
    is_loaded = isinstance(op, Load) and op.held
    return is_loaded or isinstance(op, Reduce | Scan) or op.writes.value.mutable


def lifetimes(traced: Program) -> dict[Value, range]:
    """The statements, by their order, during which each kept tile is needed.

    A result that is used once, in the loop that made it, streams into its user and is not kept.
    """
    ops, uses = traced.ops, defaultdict(list)
    ends = {id(each): n for n, (_, path) in enumerate(ops) for each in path}
    for n, (op, _) in enumerate(ops):
        for part in [
            *op.reads,
            *([op.target] if isinstance(op, Store) else []),
        ]:
            uses[part.value].append(n)
    kept: dict[Value, range] = {}
    # Where a statement takes effect: for one that streams, where its user does.
    effect = list(range(len(ops)))
    for n, (op, path) in reversed(list(enumerate(ops))):
        if not isinstance(op, Definition) or not (users := uses[op.result]):
            continue
        loops = [
            [each for each in ops[user][1][len(path) :] if isinstance(each, Loop)] for user in users
        ]
        last = max(
            ends[id(around[0])] + 1 if around else effect[user]
            for user, around in zip(users, loops, strict=True)
        )
        is_held = _is_held(op, ops[effect[users[0]]][0])
        if is_held or len({effect[user] for user in users}) > 1 or any(loops):
            kept[op.result] = range(n, max(last, n + 1))
        else:
            effect[n] = last
    return kept


def _registers(traced: Program) -> dict[Value, int]:
    kept = {value: life for value, life in lifetimes(traced).items() if value.tier == REGISTERS}
    sizes = {
        value: value.allotted_bytes * math.prod(workers(traced.ops[life.start][1]))
        for value, life in kept.items()
    }
    moments = (
        {v: sizes[v] for v, life in reversed(kept.items()) if born.start in life}
        for born in kept.values()
    )
    return max(moments, key=_total, default={})


def footprint(traced: Program) -> Footprint:
    """The first parallel loop inside a block is taken to be its warps."""
    warps = max((ways for _, path in traced.ops for ways in workers(path)[:1]), default=0)
    threads = min(warps * WARP, MOST_THREADS) if warps else USUAL_THREADS
    return Footprint(_shared(traced), _registers(traced), threads, _accumulators(traced))


def _accumulators(traced: Program) -> frozenset[Value]:
    products = {op.result for op, _ in traced.ops if isinstance(op, Contract)}
    stores = (op for op, _ in traced.ops if isinstance(op, Store) and op.source in products)
    return frozenset(products | {op.target.value for op in stores})


def occupancy(held: Mapping[str, int], machine: Machine, threads: int) -> Occupancy:
    """For blocks that hold so many bytes in each tier. One that needs too much takes it all."""
    registers = -(-held[REGISTERS] // 4 // threads) + SPARE_REGISTERS
    found = machine.occupancy(
        min(threads, machine.max_threads_per_block),
        registers=min(registers, machine.max_registers_per_thread),
        shared_bytes=min(held[SHARED], machine.shared_bytes_per_block),
    )
    if not held.get(TENSOR_MEMORY):
        return found
    if (blocks := machine.capacity(TENSOR_MEMORY) // held[TENSOR_MEMORY]) >= found.blocks:
        return found
    share = blocks / found.blocks
    return Occupancy(blocks, round(found.warps * share), found.fraction * share, (TENSOR_MEMORY,))


def resident_blocks(held: Footprint, machine: Machine, threads: int) -> int:
    """On one SM at once. A block that does not fit is timed as if one did."""
    if not {SHARED, REGISTERS} <= machine.tiers.keys():
        return machine.max_blocks
    if machine.shared_bytes_per_block < 0:
        return 1
    return max(occupancy(held.on(machine), machine, threads).blocks, 1)
