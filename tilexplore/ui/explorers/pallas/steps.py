"""The steps of a grid as a chart: a column for each, and a row for each index and operand."""

from collections.abc import Iterator, Sequence

import numpy as np

from tilexplore.pallas.faults import Fault
from tilexplore.pallas.schedule import Blocks, Schedule
from tilexplore.ui import charts
from tilexplore.ui.charts import READ, WRITTEN
from tilexplore.ui.drawing import Boxes, Card, Label, Rectangle, Shape, Target, text_width

WIDTH, ROW, MOST_COLUMNS, BINS = 490, 15, 32, 245


def _column_width(schedule: Schedule) -> float:
    return max(
        WIDTH / MOST_COLUMNS, text_width(str(max(schedule.call.grid, default=1) - 1), 10) + 2
    )


def page_of(schedule: Schedule, step: int) -> range:
    """The steps that have a column."""
    columns = int(WIDTH / _column_width(schedule))
    columns = 1 << columns.bit_length() - 1
    first = step - step % columns
    return range(first, min(first + columns, schedule.call.steps))


def _row(
    blocks: Blocks, page: range, cells: Sequence[Rectangle], wrong: set[int]
) -> Iterator[Shape]:
    """A bar runs on for as long as a block is kept."""
    if blocks.is_by_hand:
        x, y, _, height = cells[0]
        yield Label((x + 2, y + height / 2), "sliced by hand: not counted", "faint", size=10)
        return
    joined = [
        (x - 2, y, width + 2, height)
        if step > page.start and not blocks.arrives[step]
        else (x, y, width, height)
        for step, (x, y, width, height) in zip(page, cells, strict=True)
    ]
    pairs = list(zip(page, cells, strict=True))
    yield Boxes(joined, "grey")
    yield Boxes(
        [cell for n, cell in pairs if blocks.moves[n]],
        WRITTEN if blocks.operand.is_output else READ,
    )
    yield Boxes([cell for n, cell in pairs if n in wrong], charts.FAULT)


def _overview(count: int, step: int, faults: Sequence[Fault], box: Rectangle) -> Iterator[Shape]:
    x, y, width, height = box
    bins = np.zeros(min(count, BINS), bool)
    for fault in faults:
        bins[fault._places * len(bins) // count] = True
    wide = width / len(bins)
    yield Boxes([box], "blank", "faint")
    yield Boxes(
        [(x + n * wide, y, wide, height) for n in np.flatnonzero(bins).tolist()], charts.FAULT
    )
    yield Boxes([(x + width * (step + 0.5) / count - 1, y - 2, 2, height + 4)], "ink")
    yield Target(box, "Go to this step", across=("step", count))


def card(schedule: Schedule, step: int, faults: Sequence[Fault]) -> Card:
    call, page = schedule.call, page_of(schedule, step)
    axes = [
        call.grid_names[n] + ", parallel" * (n in schedule.parallel and schedule.is_on_tpu)
        for n in range(len(call.grid))
    ]
    names = [
        *axes,
        *(each.name for each in call.operands),
        *["all steps"] * (len(page) < call.steps),
    ]
    left, wide = max(map(text_width, names), default=0) + 8, min(WIDTH / len(page), 36)
    shapes: list[Shape] = [
        Label((left - 8, (n + 0.5) * ROW + 2), name, "faint" if n < len(axes) else "ink", "end")
        for n, name in enumerate(names)
    ]
    for n, indices in enumerate(schedule.indices):
        shapes += [
            Label(
                (left + (c + 0.5) * wide, (n + 0.5) * ROW + 2),
                str(indices[at]),
                "faint",
                "middle",
                10,
            )
            for c, at in enumerate(page)
        ]
    for n, blocks in enumerate(schedule.blocks, len(axes)):
        cells = [(left + c * wide + 1, n * ROW + 4, wide - 2, ROW - 4) for c in range(len(page))]
        own = (each._places for each in faults if each.operand == blocks.operand.name)
        wrong = {int(n) for at in own for n in at[(at >= page.start) & (at < page.stop)]}
        shapes += _row(blocks, page, cells, wrong)
    width, height = wide * len(page), (len(axes) + len(call.operands)) * ROW + 1
    shapes += [
        Boxes([(left + (step - page.start) * wide, 1, wide, height)], stroke="ink"),
        Target((left, 0, width, height), "Go to this step", across=("column", len(page))),
    ]
    if len(page) < call.steps:
        shapes += _overview(call.steps, step, faults, (left, height + 5, width, ROW - 7))
    order = (
        "in the order that they run" if schedule.is_on_tpu else "as they start; all may run at once"
    )
    return Card("Steps", order, left + width + 2, len(names) * ROW + 5, shapes)
