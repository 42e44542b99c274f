"""Blocks in the order that they start, and what L2 saves them from asking of HBM.

A block reads a slice of each operand, and blocks that agree on some loop indices read the same one.
How many blocks lie between two such readers follows from the order alone, in closed form. The
second finds the slice in L2 if both are in one wave, or if L2 holds all that was touched between.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tilexplore.analysis.counting import Counter
from tilexplore.analysis.scalars import innermost
from tilexplore.ir import program as ir
from tilexplore.ir.access import Access
from tilexplore.ir.expressions import Level, evaluate, levels_in, start_of, stop_of
from tilexplore.ir.ops import Op
from tilexplore.ir.orders import Grouped, Listed, row_major
from tilexplore.ir.program import Loop, Path
from tilexplore.ir.values import GLOBAL, Value

# L2 keeps everything up to this share of its size, as a GPU's two halves may each hold a copy of a
# line. It keeps less and less from there to its whole size.
SURELY_KEPT = 0.5

Box = tuple[range, ...]


class Reuse(NamedTuple):
    """The share of all blocks whose slice was last read so many blocks before, if at all."""

    distances: np.ndarray
    shares: np.ndarray


def _reuse_in_rows(digits: Sequence[tuple[float, bool]]) -> list[tuple[float, float]]:
    """Distances and shares for a counter, from each digit's count and whether it picks the slice.

    The last reader is found by counting the other digits back by one.

    >>> _reuse_in_rows([(4, False), (8, True)]), _reuse_in_rows([(4, True), (8, False)])
    ([(8.0, 0.75)], [(1.0, 0.875)])
    """
    found, stride, wound, left = [], 1.0, 0.0, 1.0
    for count, picks in reversed(digits):
        if not picks and count > 1:
            found.append((stride - wound, left * (1 - 1 / count)))
            wound, left = wound + (count - 1) * stride, left / count
        stride *= count
    return found


def _reuse_in_loop(loop: Loop, picking: frozenset[Level]) -> list[tuple[float, float]]:
    digits: list[tuple[float, bool]] = [(each.count, each in picking) for each in loop.levels]
    if isinstance(loop.order, Listed):
        indices = row_major(np.asarray(loop.order.tiles), loop.counts)
        slices = np.zeros(len(loop.order.tiles), np.int64)
        for index, (count, picks) in zip(indices, digits, strict=True):
            slices = slices * int(count) + index if picks else slices
        order = np.argsort(slices, kind="stable")
        gaps = np.diff(order)[np.diff(slices[order]) == 0]
        # Distances within a few percent of each other count as one.
        bins = (16 * np.log2(gaps)).astype(np.int64)
        sums, counts = np.bincount(bins, gaps), np.bincount(bins)
        return [(total / n, n / len(order)) for total, n in zip(sums, counts, strict=True) if n]
    if isinstance(loop.order, Grouped):
        count, picks = digits.pop(loop.order.level)
        groups = math.ceil(count / loop.order.size)
        digits.insert(loop.order.outer, (groups, picks))
        digits.append((count / groups, picks))
    return _reuse_in_rows(digits)


@dataclass(frozen=True)
class Grid:
    """The blocks of one launch: nested loops, outermost first."""

    loops: tuple[Loop, ...]

    @cached_property
    def levels(self) -> frozenset[Level]:
        return frozenset(ir.levels_on(self.loops))

    @cached_property
    def blocks(self) -> int:
        return self.tiles(self.levels)

    @staticmethod
    def tiles(levels: Iterable[Level]) -> int:
        return math.prod(level.tiles for level in innermost(levels).values())

    def block(self, number: int) -> dict[Level, int]:
        """The loop indices of the block that starts as this number."""
        numbers = row_major(number, [math.prod(loop.counts) for loop in self.loops])
        return {
            level: int(index)
            for loop, own in zip(self.loops, numbers, strict=True)
            for level, index in zip(loop.levels, loop.indices(own), strict=True)
        }

    def reuse(self, picking: frozenset[Level]) -> Reuse:
        """For a slice that these levels pick."""
        found, stride, wound, left = [], 1.0, 0.0, 1.0
        for loop in reversed(self.loops):
            inner = _reuse_in_loop(loop, picking)
            found += [(gap * stride - wound, left * share) for gap, share in inner]
            readers = math.prod(level.count for level in loop.levels if level not in picking)
            # From the first reader in this loop to the last.
            wound += stride * readers * sum(gap * share for gap, share in inner)
            stride, left = stride * math.prod(loop.counts), left / readers
        distances, shares = np.array(found, float).reshape(-1, 2).T
        return Reuse(np.maximum(distances, 1), shares)


class Stream(NamedTuple):
    """What a launch reads of an operand, or writes.

    The `cuts` divide it into slices. A block touches part of its slice, which the `picks` choose,
    and goes over that `rounds` times.
    """

    value: Value
    is_write: bool
    cuts: frozenset[Level]
    picks: frozenset[Level]
    requested_bytes: float
    rounds: int
    access: Access


def _cuts(access: Access, grid: Grid) -> list[Level | None]:
    """For each axis, the innermost level of the grid that keeps a block to one part of it."""
    found: list[Level | None] = []
    for n, (dim, window, gather) in enumerate(access.indices):
        moves = gather or (window and levels_in(window.shift) & grid.levels)
        chain = dim.cut.chain if dim.cut and not moves and not access.is_repeated(n) else ()
        found.append(next((level for level in chain[::-1] if level in grid.levels), None))
    return found


def size_of(value: Value) -> float:
    """In bytes, with the scales of a quantized operand."""
    cells = math.prod(dim.extent for dim in value.dims if dim.axis not in value.repeated)
    if not (packing := value.packing):
        return cells * value.bits / 8
    return cells * float(packing.value_bits + packing.block_bits / math.prod(packing.block)) / 8


def requested(access: Access, path: Path, counter: Counter) -> float:
    return float(sum(bits * counter.total(path, on) for bits, on in access.volumes if bits)) / 8


def streams(grid: Grid, ops: Sequence[tuple[Op, Path]], counter: Counter) -> list[Stream]:
    found: dict[tuple[Value, bool, frozenset[Level]], Stream] = {}
    for op, path in ops:
        for access, is_write in op.transfers:
            if access.value.tier != GLOBAL or not (count := requested(access, path, counter)):
                continue
            cuts = frozenset(e for level in _cuts(access, grid) if level for e in level.chain)
            moving = levels_in(*access.expressions).union(
                *(each.positions.varies_with for each in access.gathers)
            )
            picks = grid.levels & (moving | levels_in(*ir.tests_on(path)))
            walks = (e for e in ir.levels_on(path) if not e.parallel and e not in moving)
            rounds = math.prod(level.count for level in walks)
            if before := found.get(key := (access.value, is_write, cuts)):
                picks, count = picks | before.picks, count + before.requested_bytes
                rounds += before.rounds
            found[key] = Stream(*key, picks, count, rounds, access)
    return list(found.values())


def hbm_bytes(grid: Grid, listed: Sequence[Stream], wave: int, l2_bytes: int) -> dict[Value, float]:
    """By operand, when `wave` blocks run at once and in step, and L2 starts empty."""
    moved: dict[Value, float] = dict.fromkeys((each.value for each in listed), 0.0)
    if not l2_bytes:
        for each in listed:
            moved[each.value] += each.requested_bytes
        return moved
    reuse = {
        levels: grid.reuse(levels) for levels in {e for s in listed for e in (s.cuts, s.picks)}
    }
    # Two bounds on what a block touches: all of its slice, and all that it asks for.
    bounds = [
        [
            (size_of(each.value) / grid.tiles(each.cuts), each.cuts),
            (each.requested_bytes / grid.blocks, each.picks),
        ]
        for each in listed
    ]
    spans = np.unique(np.concatenate([[wave], *(each.distances for each in reuse.values())]))
    blocks = np.clip(spans, min(wave, grid.blocks), float(grid.blocks))

    def first(levels: frozenset[Level]) -> float:
        return grid.tiles(levels) / grid.blocks

    def slices(levels: frozenset[Level]) -> np.ndarray:
        """A run of blocks has a new slice wherever the last reader lies before the run."""
        distances, shares = reuse[levels]
        found: np.ndarray = np.minimum.outer(blocks, distances) @ shares + first(levels) * blocks
        return np.minimum(found, float(grid.tiles(levels)))

    touched: dict[Value, np.ndarray] = {}
    for each, pair in zip(listed, bounds, strict=True):
        own = np.minimum(*(size * slices(levels) for size, levels in pair))
        touched[each.value] = np.maximum(own, touched.get(each.value, 0))
    fullness = sum(touched.values(), np.zeros(len(spans))) / l2_bytes
    lost = np.clip((fullness - SURELY_KEPT) / (1 - SURELY_KEPT), 0, 1)

    def missed(levels: frozenset[Level]) -> float:
        distances, shares = reuse[levels]
        in_another_wave = np.minimum(distances / wave, 1) * (grid.blocks > wave)
        gone = lost[np.searchsorted(spans, distances)]
        return first(levels) + float((shares * in_another_wave) @ gone)

    for each, pair in zip(listed, bounds, strict=True):
        once = grid.blocks * min(size * missed(levels) for size, levels in pair)
        again = (each.rounds - 1) * float(lost[np.searchsorted(spans, wave)])
        moved[each.value] += min(once * (1 + again), each.requested_bytes)
    return moved


class Touched(NamedTuple):
    """The boxes of an operand that some blocks keep within, and the bytes that they touch there."""

    value: Value
    is_write: bool
    boxes: list[Box]
    bytes: float


def touched_by(grid: Grid, listed: Sequence[Stream], numbers: range) -> list[Touched]:
    """By the blocks with these numbers. Where data or a test chooses, a box has the whole axis."""
    blocks, found = [grid.block(number) for number in numbers], []
    for each in listed:
        axes = list(zip(_cuts(each.access, grid), each.value.dims, strict=True))
        boxes = dict.fromkeys(
            tuple(
                range(evaluate(start_of(cut), at), evaluate(stop_of(cut, dim.extent), at))
                for cut, dim in axes
            )
            for at in blocks
        )
        cells = sum(math.prod(map(len, box)) for box in boxes)
        whole = size_of(each.value) * cells / math.prod(dim.extent for dim in each.value.dims)
        picked = len({tuple(at[level] for level in each.picks) for at in blocks})
        count = min(whole, each.requested_bytes / grid.blocks * picked)
        found.append(Touched(each.value, each.is_write, list(filter(all, boxes)), count))
    return found
