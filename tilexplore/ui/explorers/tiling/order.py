"""The order in which blocks start, for a kernel that chooses one."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from tilexplore.ir import orders, program
from tilexplore.ir.program import Loop, Program
from tilexplore.maps.arrays import Index, Ints
from tilexplore.ui import charts
from tilexplore.ui.charts import WRITTEN
from tilexplore.ui.drawing import Boxes, Card, Target
from tilexplore.ui.explorers.tiling.places import cells_per_stop, control_of
from tilexplore.ui.explorers.tiling.plane import plane_of
from tilexplore.ui.explorers.tiling.reach import Box, Tiles

SIDE, WIDEST_TILE, SAMPLES, LISTED_BLOCKS = 128, 32, 64, 2**20


def _flat(indices: Sequence[Index], counts: Sequence[int]) -> Index:
    number: Index = 0
    for index, count in zip(indices, counts, strict=True):
        number = number * count + index
    return number


def number_of(loop: Loop, indices: Sequence[Index]) -> Index:
    """How many tiles start before the one at these indices: the inverse of `loop.indices`."""
    counts, order = loop.counts, loop.order
    if isinstance(order, orders.Listed):
        numbers = np.empty(len(order.tiles), np.int64)
        numbers[np.array(order.tiles)] = np.arange(len(numbers))
        return numbers[_flat(indices, counts)]
    if order is None:
        return _flat(indices, counts)
    others = [n for n in range(order.outer, len(counts)) if n != order.level]
    own, across = counts[order.level], math.prod(counts[n] for n in others)
    first = indices[order.level] // order.size * order.size
    rows = np.minimum(own - first, order.size)  # the last group may be short
    before = _flat(indices[: order.outer], counts[: order.outer]) * own + first
    within = _flat([indices[n] for n in others], [counts[n] for n in others])
    return before * across + within * rows + indices[order.level] - first


def starts(loop: Loop) -> Ints:
    """For each tile of a loop, how many start before it."""
    return np.asarray(number_of(loop, np.indices(loop.counts, sparse=True)))


def cards(traced: Program, chosen: Tiles) -> Iterator[Card]:
    for loop in program.loops_in(traced.body):
        is_listed = 1 < math.prod(loop.counts) <= LISTED_BLOCKS
        if loop.order and is_listed and all(level in chosen for level in loop.levels):
            yield _card(traced, loop, chosen)


def _card(traced: Program, loop: Loop, chosen: Tiles) -> Card:
    table = starts(loop)
    shown = [level for level in loop.levels if level.count > 1][-2:]
    down, across = (None, *shown)[-2:]
    picks = tuple(slice(None) if level in shown else chosen[level] for level in loop.levels)
    numbers = np.atleast_2d(table[picks])
    rows, columns = numbers.shape
    pitch = min(SIDE / max(rows, columns), WIDEST_TILE)
    plane = plane_of(
        (down.axis if down else None, across.axis if across else None),
        (range(rows), range(columns)),
        max(pitch * rows, 20),
        max(pitch * columns, 20),
    )
    row, column = (chosen[level] if level else 0 for level in (down, across))
    controls = (
        (name, level.count * level.span / cells_per_stop(traced, name))
        if level and not level.outer and (name := control_of(level))
        else None
        for level in (down, across)
    )
    shapes = [
        *charts.heat(numbers, plane.box, most=SAMPLES),
        Boxes([plane.box], stroke="faint"),
        Boxes(
            plane.rectangles([Box(row, row + 1, column, column + 1)]), stroke=WRITTEN, thickness=2.5
        ),
        Target(plane.box, "Click a block to choose it", *controls),
    ]
    note = f"this one is number {numbers[row, column]:,}"
    return plane.card("Order of blocks", str(loop.order), shapes, [note])
