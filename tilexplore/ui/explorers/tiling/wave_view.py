"""A launch wave by wave: its blocks, what one wave touches, and what L2 saves of that."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tilexplore import figures
from tilexplore.analysis.advice import counted
from tilexplore.analysis.timing import Launch
from tilexplore.analysis.waves import SURELY_KEPT, Grid, Touched, size_of
from tilexplore.ir.expressions import Level
from tilexplore.ir.program import Loop, Program, levels_on
from tilexplore.ir.values import Value
from tilexplore.machines import L2
from tilexplore.maps.arrays import Ints
from tilexplore.ui import charts, palette
from tilexplore.ui.charts import GOOD, READ, ROW, WRITTEN, Bar, Key, swatch
from tilexplore.ui.drawing import Boxes, Card, Heat, Lines, Shape
from tilexplore.ui.explorers.tiling import order
from tilexplore.ui.explorers.tiling.plane import CLOSEST_LINES, Plane, plane_of
from tilexplore.ui.explorers.tiling.reach import Box
from tilexplore.ui.explorers.tiling.reordering import Tried
from tilexplore.ui.explorers.tiling.time_view import OTHER

SIDE, OPERAND_SIDE, THINNEST, WIDEST_BLOCK, SAMPLES, WIDTH = 176, 150, 24, 44, 88, 280
# Every other wave is darker, so that neighbours differ however many there are.
COLORS = [*charts.SHADES, *(palette.mix((each, "#000000"), 0.14) for each in charts.SHADES)]
KEYS: list[Key] = [
    (charts.shades, "waves, first to last"),
    (swatch(WRITTEN), "this wave, and what it writes"),
    (swatch(READ), "what it reads"),
]


class Chart:
    """Every block of a grid on a plane: the last level that has several tiles goes across, and
    all the others down."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        levels = [level for level in levels_on(grid.loops) if level.count > 1]
        self.down, self.across = levels[:-1], levels[-1:]
        self.shape = [math.prod(level.count for level in e) for e in (self.down, self.across)]
        self.samples = self._numbers(*(self._sampled(count) for count in self.shape))

    @staticmethod
    def _sampled(count: int) -> Ints:
        shown = min(count, SAMPLES)
        return np.array([(2 * n + 1) * count // (2 * shown) for n in range(shown)])

    def _numbers(self, rows: Ints, columns: Ints) -> Ints:
        """When the block at each of these rows and columns starts."""
        at: dict[Level, Ints] = dict.fromkeys(self.across, columns[None, :])
        for level in reversed(self.down):
            rows, at[level] = rows // level.count, rows[:, None] % level.count
        numbers = np.zeros((len(rows), len(columns)), np.int64)
        for loop in self.grid.loops:
            indices = [at.get(level, 0) for level in loop.levels]
            numbers = numbers * math.prod(loop.counts) + order.number_of(loop, indices)
        return numbers

    def place(self, block: Mapping[Level, int]) -> Box:
        row = 0
        for level in self.down:
            row = row * level.count + block[level]
        column = sum(block[level] for level in self.across)
        return Box(row, row + 1, column, column + 1)

    @property
    def plane(self) -> Plane:
        rows, columns = self.shape
        pitch = min(SIDE / max(rows, columns), WIDEST_BLOCK)
        height, width = (max(pitch * n, min(THINNEST * n, SIDE // 2)) for n in self.shape)
        down, across = (" ".join(e.axis for e in side) for side in (self.down, self.across))
        return plane_of(
            (down or None, across or None), (range(rows), range(columns)), height, width
        )


def _edges(plane: Plane) -> Lines:
    """Between blocks, if there is room."""
    x, y, width, height = plane.box
    rows, columns = plane.ranges
    lines = []
    if min(height / len(rows), width / len(columns)) >= CLOSEST_LINES:
        lines += [[(x, at), (x + width, at)] for at in (plane.pixel(0, n) for n in rows[1:])]
        lines += [[(at, y), (at, y + height)] for at in (plane.pixel(1, n) for n in columns[1:])]
    return Lines(lines, "paper", 0.7, 0.6)


def blocks(launch: Launch, chart: Chart, wave: int) -> Card:
    plane, own = chart.plane, launch.blocks_of(wave)
    waves = np.minimum(chart.samples // launch.blocks_per_wave, launch.waves - 1)
    shades = np.rint(waves / max(launch.waves - 1, 1) * (len(charts.SHADES) - 1))
    codes = ord("a") + shades + len(charts.SHADES) * (waves % 2) * (launch.waves <= SAMPLES // 2)
    chosen = [chart.place(launch.grid.block(number)) for number in own]
    shapes = [
        Heat(plane.box, [bytes(row).decode() for row in codes.astype(np.uint8)], COLORS),
        Boxes(plane.rectangles(chosen, least=2), WRITTEN),
        _edges(plane),
        Boxes([plane.box], stroke="faint"),
    ]
    caption = f"{'×'.join(f'{n:,}' for n in chart.shape)}, in {counted(launch.waves, 'wave')}"
    note = f"{len(own):,} of {launch.blocks_per_wave:,} places filled"
    return plane.card("Blocks", caption, shapes, [note])


def _by_value(touched: Sequence[Touched]) -> dict[Value, list[Touched]]:
    found: dict[Value, list[Touched]] = {}
    for each in touched:
        found.setdefault(each.value, []).append(each)
    return found


def _bytes(parts: Sequence[Touched]) -> float:
    """What is both read and written is held once."""
    return max(each.bytes for each in parts)


def _shown_axes(value: Value, launch: Launch) -> list[int]:
    """Two of them: those that blocks share out, and then the longest."""
    cut = {level.axis for each in launch.streams if each.value == value for level in each.cuts}
    dims = [(n, dim) for n, dim in enumerate(value.dims) if dim.axis not in value.repeated]
    ranked = sorted(dims, key=lambda e: (e[1].extent > 1, e[1].axis in cut, e[1].extent))
    return sorted(n for n, _ in ranked[-2:])


def operands(program: Program, launch: Launch, touched: Sequence[Touched]) -> Iterator[Card]:
    parts = _by_value(touched)
    axes = {value: _shown_axes(value, launch) for value in program.values if value in parts}
    side = OPERAND_SIDE if len(axes) < 5 else OPERAND_SIDE // 2
    scale = side / max([1, *(value.dims[n].extent for value in axes for n in axes[value])])
    for value, shown in axes.items():
        down, across = (None, None, *(value.dims[n] for n in shown))[-2:]
        rows, columns = (dim.extent if dim else 1 for dim in (down, across))
        plane = plane_of(
            (down.axis if down else None, across.axis if across else None),
            (range(rows), range(columns)),
            max(scale * rows, THINNEST),
            max(scale * columns, THINNEST),
        )
        shapes: list[Shape] = [Boxes([plane.box], "blank")]
        for each in sorted(parts[value], key=lambda each: each.is_write):
            sides = ((range(1), range(1), *(box[n] for n in shown))[-2:] for box in each.boxes)
            boxes = [Box(a.start, a.stop, b.start, b.stop) for a, b in sides]
            shapes.append(Boxes(plane.rectangles(boxes, 2), WRITTEN if each.is_write else READ))
        shapes.append(Boxes([plane.box], stroke="faint"))
        others = [d.axis for n, d in enumerate(value.dims) if n not in shown and d.extent > 1]
        caption = f"{figures.traffic(_bytes(parts[value]))} of {figures.traffic(size_of(value))}"
        notes = [f"seen along {' '.join(others)}"] * bool(others)
        yield plane.card(program.name_of(value), caption, shapes, notes)


def cache(launch: Launch, touched: Sequence[Touched]) -> Card:
    machine, parts = launch.work.machine, _by_value(touched).values()
    total = sum(map(_bytes, parts))
    written = sum(_bytes(own) for own in parts if any(each.is_write for each in own))
    listed = [Bar("wave", [(total - written, READ), (written, WRITTEN)], figures.traffic(total))]
    room = machine.capacity(L2) if L2 in machine.tiers else 0
    if not room:
        text = f"{machine.name} has no L2, so every block's reads come from HBM, in any order."
    else:
        sure = room * SURELY_KEPT
        listed.append(Bar("L2", [(sure, GOOD), (room - sure, OTHER)], figures.traffic(room)))
        text = "Its blocks share what they read. " + (
            "It fits in half of L2, so the next wave finds it there too."
            if total <= sure
            else "It takes over half of L2, so the next wave finds only some of it."
            if total < room
            else "It does not fit in L2, so the next wave finds none of it."
        )
    notes = charts.paragraphs([(text, "faint")], WIDTH, len(listed) * ROW + 6)
    shapes = [*charts.bars(listed, max(total, 2 * room), WIDTH), *notes]
    height = len(listed) * ROW + 8 + 16 * len(notes)
    return Card("Against L2", "all that this wave touches", WIDTH, height, shapes)


def traffic(shown: Launch, others: Mapping[str, Launch]) -> Card:
    """HBM's bytes in the order on show, among those of other orders."""

    def bar(label: str, launch: Launch, color: str) -> Bar:
        count = sum(launch.hbm_bytes.values())
        return Bar(label, [(count, color)], figures.traffic(count), bold=color == READ)

    listed = [bar("this order", shown, READ), *(bar(*each, OTHER) for each in others.items())]
    most = max(bar.parts[0][0] for bar in listed)
    asked = figures.traffic(sum(each.requested_bytes for each in shown.streams))
    shapes = charts.bars(listed, most, WIDTH)
    return Card(
        "HBM traffic", f"modelled; blocks ask for {asked}", WIDTH, len(listed) * ROW, shapes
    )


def code(loop: Loop | None, trial: Tried) -> Card:
    width = 3 * WIDTH
    if trial.code and loop:
        lines = charts.code([trial.code[:110] + "…" * (len(trial.code) > 110)])
        return Card("To get this order", f"write, at line {loop.site.line}", width, ROW, lines)
    own = f"Its blocks start {loop.order if loop and loop.order else 'row by row'}."
    text = (
        (trial.refusal, "warning")
        if trial.refusal
        else (f"{own} Try another order above.", "faint")
    )
    lines = [*charts.paragraphs([text], width)]
    return Card("As written", "", width, 16 * len(lines) + 2, lines)
