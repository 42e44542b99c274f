"""The usual bugs of BlockSpecs, each with the steps of the grid that are at fault."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from tilexplore import figures
from tilexplore.maps.arrays import Ints
from tilexplore.pallas import tpu
from tilexplore.pallas.call import HBM
from tilexplore.pallas.schedule import Blocks, Flags, Schedule, numbered

OUT_OF_RANGE, UNWRITTEN, REVISITED = "out of range", "never written", "revisited"
RACE, BLOCK_SHAPE, OVERFLOW = "race", "block shape", "VMEM overflow"
# The most pieces into which the edges of element-indexed blocks may cut an output.
PIECES = 2**24


@dataclass(frozen=True, eq=False, repr=False)
class Fault:
    """A bug of some `kind` in the blocks of an `operand`. Its text says what to change.

    `steps` has a row for each step at fault, with its indices in the grid.
    """

    kind: str
    operand: str
    _text: str
    _schedule: Schedule
    # The steps' places in the schedule.
    _places: Ints = field(default_factory=lambda: np.zeros(0, int))

    @property
    def steps(self) -> Ints:
        columns = [each[self._places] for each in self._schedule.indices]
        return np.array(columns, int).T.reshape(len(self._places), len(columns))

    def __repr__(self) -> str:
        return self._text


def _steps(schedule: Schedule, places: Ints) -> str:
    more = f" and {len(places) - 1:,} more" * (len(places) > 1)
    return f"step {schedule.index_at(places[0])}{more}"


def _out_of_range(schedule: Schedule, blocks: Blocks) -> Iterator[Fault]:
    if len(places := np.flatnonzero(blocks.is_outside)):
        own = blocks.operand
        rule = (
            f"Its shape is {own.shape}."
            if any(axis.counts_elements for axis in own.axes)
            else f"It has {'×'.join(str(axis.blocks) for axis in own.axes)} blocks, and an index "
            "map counts blocks, not cells."
        )
        text = (
            f"Block {blocks.index_at(places[0])} of {own.name} is out of range, at "
            f"{_steps(schedule, places)}. {rule}"
        )
        yield Fault(OUT_OF_RANGE, own.name, text, schedule, places)


def _unwritten_blocks(blocks: Blocks, distinct: Flags) -> str:
    axes = blocks.operand.axes
    counts = [axis.blocks for axis in axes]
    if not (missing := math.prod(counts) - int(distinct.sum())):
        return ""
    indices = [at[distinct] // axis.size for axis, at in zip(axes, blocks.starts, strict=True)]
    written = np.sort(np.ravel_multi_index(indices, counts)) if axes else np.zeros(0, int)
    number = int(np.argmax(np.append(written, -1) != np.arange(len(written) + 1)))
    first = tuple(map(int, np.unravel_index(number, counts)))
    return f"{missing:,} of the {math.prod(counts):,} blocks of {blocks.operand.name}, from {first}"


def _coverage(blocks: Blocks, distinct: Flags) -> tuple[list[Ints], NDArray[np.int32]]:
    """The blocks' edges, which cut the output into pieces, and how many blocks cover each piece."""
    edges, ends = [], []
    for axis, starts in zip(blocks.operand.axes, blocks.starts, strict=True):
        own = np.clip([starts[distinct], starts[distinct] + axis.size], 0, axis.extent)
        edges.append(np.union1d(own, [0, axis.extent]))
        ends.append(np.searchsorted(edges[-1], own))
    if math.prod(map(len, edges)) > PIECES:
        return edges, np.ones((0,) * len(edges), np.int32)
    depth = np.zeros(tuple(map(len, edges)), np.int32)
    for corner in itertools.product((0, 1), repeat=len(edges)):
        at = tuple(own[side] for own, side in zip(ends, corner, strict=True))
        np.add.at(depth, at, (-1) ** sum(corner))
    for n in range(depth.ndim):
        depth = np.delete(depth.cumsum(n, np.int32), -1, n)
    return edges, depth


def _cells(edges: list[Ints], chosen: Flags, name: str) -> tuple[str, tuple[int, ...]]:
    """Some pieces in words, and their first cell."""
    pieces = np.argwhere(chosen)
    count = math.prod(np.diff(own)[at] for own, at in zip(edges, pieces.T, strict=True))
    first = tuple(int(own[at]) for own, at in zip(edges, pieces[0], strict=True))
    return f"{int(np.sum(count)):,} of the cells of {name}, from {first}", first


def _gaps_and_overlaps(schedule: Schedule, blocks: Blocks) -> Iterator[Fault]:
    own, what = blocks.operand, ""
    distinct = (blocks.first_visits == np.arange(blocks.count)) & ~blocks.is_outside
    if any(axis.counts_elements for axis in own.axes):
        edges, depth = _coverage(blocks, distinct)
        what = _cells(edges, depth == 0, own.name)[0] if (depth == 0).any() else ""
        at_once = math.prod(schedule.call.grid[n] for n in schedule.parallel)
        if (depth > 1).any() and at_once == blocks.count and not blocks.is_by_hand:
            shared, cell = _cells(edges, depth > 1, own.name)
            spans = zip(own.axes, blocks.starts, cell, strict=True)
            covers = np.all([(at <= x) & (x < at + axis.size) for axis, at, x in spans], axis=0)
            text = (
                f"Blocks overlap on {shared}, first at {_steps(schedule, np.flatnonzero(covers))}. "
                "Those steps may run at once. Move each block on by its whole size."
            )
            yield Fault(RACE, own.name, text, schedule, np.flatnonzero(covers))
    else:
        what = _unwritten_blocks(blocks, distinct)
    if what and not own.is_aliased:
        text = f"No step writes {what}, so those hold anything. Check the grid and the index map."
        yield Fault(UNWRITTEN, own.name, text, schedule)


def _revisited(schedule: Schedule, blocks: Blocks) -> Iterator[Fault]:
    own, first = blocks.operand, blocks.first_visits
    is_again = (first != np.arange(blocks.count)) & ~blocks.is_outside
    cores = numbered([schedule.indices[n] for n in schedule.parallel], blocks.count)
    is_raced = is_again & (cores != cores[first])
    if len(places := np.flatnonzero(is_raced)):
        now, before = map(schedule.index_at, (places[0], first[places[0]]))
        axes = " and ".join(
            schedule.call.grid_names[n] for n in schedule.parallel if now[n] != before[n]
        )
        cure = (
            'Make that axis "arbitrary".' if schedule.is_on_tpu else "On a GPU, loop in the kernel."
        )
        text = (
            f"Block {blocks.index_at(places[0])} of {own.name} is written at step {before}, and at "
            f"{_steps(schedule, places)}. They may run at once, as {axes} is parallel. {cure}"
        )
        yield Fault(RACE, own.name, text, schedule, places)
    is_lost = is_again & blocks.arrives & ~is_raced & (schedule.is_on_tpu and not own.may_revisit)
    if len(places := np.flatnonzero(is_lost)):
        text = (
            f"Block {blocks.index_at(places[0])} of {own.name} is revisited after a gap, at "
            f"{_steps(schedule, places)}. It is not read back, so what it had is lost. Put the "
            "axes that its index map ignores last in the grid."
        )
        yield Fault(REVISITED, own.name, text, schedule, places)


def _too_large(schedule: Schedule, room: int) -> Iterator[Fault]:
    taken = tpu.vmem_bytes(schedule.call)
    if (total := sum(taken.values())) > room:
        name = max(taken, key=taken.__getitem__)
        text = (
            f"The buffers need {figures.capacity(total)} of VMEM, and the limit is "
            f"{figures.capacity(room)}. {name} takes {figures.capacity(taken[name])}. Use smaller "
            "blocks, or raise vmem_limit_bytes."
        )
        yield Fault(OVERFLOW, name, text, schedule)


def faults_of(schedule: Schedule, vmem_bytes: int) -> Iterator[Fault]:
    """Those that give wrong results come before those that a TPU's compiler refuses."""
    if schedule.overrun:
        text = f"An index map reads past a prefetched array ({schedule.overrun.rstrip('.')})."
        yield Fault(OUT_OF_RANGE, "", f"{text} Lengthen it, or shorten the grid.", schedule)
    for blocks in schedule.blocks:
        yield from _out_of_range(schedule, blocks)
        own = blocks.operand
        if own.is_output and not own.lacks_data and own.space != HBM:
            yield from _gaps_and_overlaps(schedule, blocks)
            yield from () if blocks.is_by_hand else _revisited(schedule, blocks)
    if schedule.is_on_tpu:
        for own in schedule.call.operands:
            if why := tpu.objection(own):
                text = f"A TPU rejects the block {own.block_text} of {own.name}: {why}."
                yield Fault(BLOCK_SHAPE, own.name, text, schedule)
        yield from _too_large(schedule, vmem_bytes)
