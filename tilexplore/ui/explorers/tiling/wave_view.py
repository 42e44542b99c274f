"""A launch wave by wave: its blocks, what one wave touches, and what L2 saves of that."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tilexplore import figures
from tilexplore.analysis.advice import counted
from tilexplore.analysis.timing import Launch
from tilexplore.analysis.waves import SURELY_KEPT, Grid, Touched, size_of
from tilexplore.errors import TooLarge
from tilexplore.ir.expressions import Level
from tilexplore.ir.program import Loop, Program, levels_on
from tilexplore.ir.values import Value
from tilexplore.machines import L2
from tilexplore.maps.arrays import Ints
from tilexplore.ui import charts, palette
from tilexplore.ui.charts import GOOD, READ, ROW, WRITTEN, Bar, Key, swatch
from tilexplore.ui.drawing import Boxes, Card, Heat, Lines, Section, Shape, Target
from tilexplore.ui.explorers.tiling import order
from tilexplore.ui.explorers.tiling.plane import CLOSEST_LINES, Plane, plane_of
from tilexplore.ui.explorers.tiling.reach import Box
from tilexplore.ui.explorers.tiling.reordering import Tried
from tilexplore.ui.explorers.tiling.tensors import TINT
from tilexplore.ui.explorers.tiling.time_view import OTHER

SIDE, OPERAND_SIDE, THINNEST, WIDEST_BLOCK, SAMPLES, WIDTH = 150, 150, 24, 44, 88, 280
CUT_SIDE, CODE = 72, 120
# A page counts no further exactly.
MOST_BLOCKS = 2**53
# The controls that a click on a block sets.
PICKS = ("wave_row", "wave_column")
# Every other wave is darker, so that neighbours differ however many there are.
COLORS = [*charts.SHADES, *(palette.mix((each, "#000000"), 0.14) for each in charts.SHADES)]
KEYS: list[Key] = [
    (charts.shades, "waves, first to last"),
    (swatch(WRITTEN), "this wave, and what it writes"),
    (swatch(READ), "what it reads"),
    (swatch(GOOD), "what L2 surely keeps"),
]


class Chart:
    """Every block of a grid on a plane: the last level that has several tiles goes across, and
    all the others down."""

    def __init__(self, grid: Grid) -> None:
        if grid.blocks > MOST_BLOCKS:
            raise TooLarge(
                f"Waves are drawn for up to 2^53 blocks, and this launch has {grid.blocks:,}. Use "
                "larger tiles."
            )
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

    def number_at(self, row: int, column: int) -> int:
        rows, columns = self.shape
        nearest = np.array([min(row, rows - 1)]), np.array([min(column, columns - 1)])
        return int(self._numbers(*nearest)[0, 0])

    def place(self, block: Mapping[Level, int]) -> Box:
        row = 0
        for level in self.down:
            row = row * level.count + block[level]
        column = sum(block[level] for level in self.across)
        return Box(row, row + 1, column, column + 1)

    @property
    def plane(self) -> Plane:
        rows, columns = self.shape
        sides = self.shape
        if len(self.down) == 1 and not any(level.single for level in self.down + self.across):
            sides = [level.count * level.span for level in self.down + self.across]
        longest = min(SIDE, WIDEST_BLOCK * max(self.shape))
        height, width = (
            max(longest * side / max(sides), min(THINNEST * count, SIDE // 2))
            for side, count in zip(sides, self.shape, strict=True)
        )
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
    shapes: list[Shape] = [
        Heat(plane.box, [bytes(row).decode() for row in codes.astype(np.uint8)], COLORS),
        Boxes(plane.rectangles(chosen, least=2), WRITTEN),
        _edges(plane),
        Boxes([plane.box], stroke="faint"),
        Target(plane.box, "Click a block to see its wave", *zip(PICKS, chart.shape, strict=True)),
    ]
    places = f" of {launch.blocks_per_wave:,}" * (len(own) < launch.blocks_per_wave)
    note = f"this wave has {len(own):,}{places}"
    return plane.card("Blocks", f"in {counted(launch.waves, 'wave')}", shapes, [note])


def _by_value(touched: Sequence[Touched]) -> dict[Value, list[Touched]]:
    found: dict[Value, list[Touched]] = {}
    for each in touched:
        found.setdefault(each.value, []).append(each)
    return found


def _bytes(parts: Sequence[Touched]) -> float:
    """What is both read and written is held once."""
    return max(each.bytes for each in parts)


def _is_loose(touched: Touched) -> bool:
    """Whether data or a test leaves out part of its boxes."""
    cells = sum(math.prod(map(len, box)) for box in touched.boxes)
    share = cells / math.prod(dim.extent for dim in touched.value.dims)
    return touched.bytes < 0.9 * share * size_of(touched.value)


def _cut_axes(value: Value, launch: Launch) -> set[str]:
    """Those that blocks share out."""
    levels = (level for each in launch.streams if each.value == value for level in each.cuts)
    return {level.axis for level in levels if level.count > 1}


def _shown_axes(value: Value, launch: Launch) -> list[int]:
    """Two of them: those that are cut, and then the longest."""
    cut = _cut_axes(value, launch)
    dims = [(n, dim) for n, dim in enumerate(value.dims) if dim.axis not in value.repeated]
    ranked = sorted(dims, key=lambda each: (each[1].axis in cut, each[1].extent))
    return sorted(n for n, _ in ranked[-2:])


def operands(program: Program, launch: Launch, touched: Sequence[Touched]) -> Iterator[Card]:
    parts = _by_value(touched)
    axes = {value: _shown_axes(value, launch) for value in program.values if value in parts}
    side = OPERAND_SIDE if len(axes) < 5 else OPERAND_SIDE // 2
    scale = side / max([1, *(value.dims[n].extent for value in axes for n in axes[value])])
    for value, shown in axes.items():
        down, across = (None, None, *(value.dims[n] for n in shown))[-2:]
        rows, columns = (dim.extent if dim else 1 for dim in (down, across))
        cut = _cut_axes(value, launch)
        height, width = (
            max(scale * dim.extent, CUT_SIDE if dim.axis in cut else THINNEST) if dim else THINNEST
            for dim in (down, across)
        )
        plane = plane_of(
            (down.axis if down else None, across.axis if across else None),
            (range(rows), range(columns)),
            height,
            width,
        )
        shapes: list[Shape] = [Boxes([plane.box], "blank")]
        for each in sorted(parts[value], key=lambda each: each.is_write):
            sides = ((range(1), range(1), *(box[n] for n in shown))[-2:] for box in each.boxes)
            boxes = [Box(a.start, a.stop, b.start, b.stop) for a, b in sides]
            color, opacity = WRITTEN if each.is_write else READ, TINT if _is_loose(each) else 1
            shapes.append(Boxes(plane.rectangles(boxes, 2), color, opacity=opacity))
        shapes.append(Boxes([plane.box], stroke="faint"))
        others = [d.axis for n, d in enumerate(value.dims) if n not in shown and d.extent > 1]
        caption = f"{figures.traffic(_bytes(parts[value]))} of {figures.traffic(size_of(value))}"
        notes = [f"not drawn: {' '.join(others)}"] * bool(others)
        notes += ["pale: only part of it"] * any(map(_is_loose, parts[value]))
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
            "With one wave, their order changes nothing."
            if launch.waves == 1
            else "It fits in half of L2, so it is still there for the next wave."
            if total <= sure
            else "It takes over half of L2, so the next wave finds only some of it."
            if total < room
            else "It overflows L2, so it is gone before the next wave needs it."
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
    return Card("HBM traffic", f"of the {asked} asked for", WIDTH, len(listed) * ROW, shapes)


def code(loop: Loop | None, trial: Tried) -> Section:
    if trial.code and loop:
        lines = charts.code([trial.code[:CODE] + "…" * (len(trial.code) > CODE)])
        title = f"For this order, write at line {loop.site.line}"
        return Section(title, [Card("", "", 3 * WIDTH, ROW, lines)], first=True)
    own = f"Blocks start {loop.order if loop and loop.order else 'row by row'}. Try another order."
    notes = charts.paragraphs(
        [(trial.refusal or own, "warning" if trial.refusal else "faint")], 3 * WIDTH
    )
    card = Card("", "", 3 * WIDTH, 16 * len(notes) + 2, notes)
    return Section("This is the order as written", [card], first=True)
