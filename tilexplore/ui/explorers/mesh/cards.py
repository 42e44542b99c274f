"""A kernel on a mesh, as cards: its operands' blocks, the ring, and where the time goes."""

import math

import numpy as np

from tilexplore import figures
from tilexplore.analysis.cost import Cost
from tilexplore.ir.operands import Operand
from tilexplore.machines import INTERCONNECT
from tilexplore.maps.sharding import spec_text
from tilexplore.mesh.plans import MeshPlan, Split
from tilexplore.mesh.ring import Ring
from tilexplore.ui import charts
from tilexplore.ui.charts import READ, ROW, WRITTEN, Bar
from tilexplore.ui.drawing import Boxes, Card, Label, Lines, Point, Shape, text_width

SIDE, WIDTH, MOST_LINES = 104, 288, 32


def _lattice(left: float, width: float, height: float, rows: int, cols: int) -> list[Shape]:
    down, across = (np.arange(0, n, -(-n // MOST_LINES))[1:] / n for n in (rows, cols))
    lines: list[list[Point]] = [[(left, y), (left + width, y)] for y in (down * height).tolist()]
    lines += [[(x, 0), (x, height)] for x in (left + across * width).tolist()]
    return [Lines(lines, "faint", 0.6), Boxes([(left, 0, width, height)], stroke="faint")]


def operand(plan: MeshPlan, own: Operand, device: int) -> Card:
    """The last axis goes across, and the others down. It is not to scale."""
    m = plan.placement.map(own)
    is_merged = isinstance(plan, Split) and any(name == own.name for name, _, _ in plan.merges)
    rows, cols = math.prod(m.cuts[:-1]), m.cuts[-1]
    row, col = divmod(int(np.ravel_multi_index(m.block_of(device), m.cuts)), cols)
    wide, high = SIDE / cols, SIDE / rows
    copies = len(m.ids) // (rows * cols)
    notes = [
        f"{'×'.join(map(str, m.block))} on a device",
        f"{copies:,} copies{', once merged' * is_merged}" if copies > 1 else "no copies",
    ]
    shapes: list[Shape] = [
        Boxes([(1, 0, SIDE, SIDE)], "blank"),
        Boxes(
            [(1 + col * wide, row * high, max(wide, 2), max(high, 2))],
            WRITTEN if own.output else READ,
        ),
        *_lattice(1, SIDE, SIDE, rows, cols),
        *(Label((0, SIDE + 12 + 15 * n), note, "faint") for n, note in enumerate(notes)),
    ]
    axes = " ".join(g[0] if len(g) == 1 else f"({' '.join(g)})" for g in own.groups)
    width = max(SIDE + 2, *map(text_width, [*notes, spec_text(m.spec)]))
    return Card(f"{own.name}: {axes}", spec_text(m.spec), width, SIDE + 36, shapes)


def ring(plan: Ring, device: int, step: int) -> Card:
    """The blocks of the score matrix: a row for each device's queries."""
    count, left, size = plan.count, 52, SIDE + 16
    cell, group = size / count, -(-count // (2 * MOST_LINES))
    row, col = np.indices((count, count))[:, ::group, ::group]
    age, is_hidden = (row - col) % count, (col > row) & plan.is_causal
    shapes: list[Shape] = [Boxes([(left, 0, size, size)], "blank")]
    for chosen, color, opacity in [
        (is_hidden, "grey", 1),
        (~is_hidden & (age <= step), READ, 0.3),
        (~is_hidden & (age <= step) & (age > step - group), READ, 1),
    ]:
        corners = zip(row[chosen].tolist(), col[chosen].tolist(), strict=True)
        boxes = [(left + c * cell, r * cell, group * cell, group * cell) for r, c in corners]
        shapes.append(Boxes(boxes, color, opacity=opacity))
    own = plan.placement.positions(device)["q"]
    held = (own - step) % count
    shapes += [
        *_lattice(left, size, size, *[count if count <= 16 else 1] * 2),
        Boxes([(left, own * cell, size, max(cell, 2))], stroke="ink", thickness=1.5),
        Label((left - 6, size / 2), "queries", "faint", "end"),
        Label((left + size / 2, size + 10), "keys", "faint", "middle"),
    ]
    doing = "skips" if plan.is_causal and held > own else "attends to"
    caption = f"device {device} {doing} key block {held}"
    return Card(
        f"Scores, after {step} of {count - 1} passes", caption, left + size + 2, size + 18, shapes
    )


def traffic(plan: MeshPlan, cost: Cost) -> Card:
    def bar(label: str, read: int, written: int, *, bold: bool = True) -> Bar:
        return Bar(label, [(read, READ), (written, WRITTEN)], figures.traffic(read + written), bold)

    # The links carry as much in as out, at the same time, so one way is what costs.
    listed = [bar(f"{INTERCONNECT}, sent", 0, cost.written[INTERCONNECT])]
    listed += [bar(t, cost.read[t], cost.written[t]) for t in cost.read if t != INTERCONNECT]
    most = max(sum(amount for amount, _ in each.parts) for each in listed)
    texts = [f"It sends {figures.traffic(n)}: {what}." for what, n in plan.exchanges.items()]
    notes = charts.paragraphs(
        [(text, "faint") for text in texts or ["It sends nothing."]], WIDTH, len(listed) * ROW + 6
    )
    height = len(listed) * ROW + 8 + 16 * len(notes)
    shapes = [*charts.bars(listed, most, WIDTH), *notes]
    return Card("Traffic", "counted, with no cache", WIDTH, height, shapes)


def time(cost: Cost) -> Card:
    others = sorted(cost.seconds_for.keys() - {INTERCONNECT})
    order = [INTERCONNECT, *sorted(others, key=cost.seconds_for.__getitem__, reverse=True)[:3]]
    listed = [
        Bar(name, [(seconds, "faint")], figures.seconds(seconds), name == cost.bound)
        for name, seconds in zip(order, map(cost.seconds_for.__getitem__, order), strict=True)
    ]
    caption = f"modelled on {cost.machine.name}: {cost.bound}-bound"
    texts = [(f"{cost._caveat.capitalize()}.", "faint")] * bool(cost._caveat)
    notes = charts.paragraphs(texts, WIDTH, len(listed) * ROW + 6)
    shapes = [*charts.bars(listed, cost.seconds, WIDTH), *notes]
    return Card("Time", caption, WIDTH, len(listed) * ROW + 20 * len(notes), shapes)
