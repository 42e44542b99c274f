"""The two grids of a sharding: the tensor's blocks, and the mesh's devices."""

import math
from collections.abc import Sequence

import numpy as np

from tilexplore.maps import tree
from tilexplore.maps.arrays import Ints
from tilexplore.maps.sharding import Sharded
from tilexplore.maps.text import Line, Number, Text, joined
from tilexplore.ui import board, palette
from tilexplore.ui.board import Board
from tilexplore.ui.controls import Control
from tilexplore.ui.scene import Axis, Mark, Panel

# A lone axis that is longer than this wraps into rows.
LONGEST = 32
# On the chosen device. An outline would look like the pointer's.
CHOSEN = Mark.FLAG


def _grid(noun: str, names: Sequence[str], ticks: Sequence[Sequence[str]]) -> Board:
    """The last axis goes across, and the others down. A cell's place is its row-major number."""
    count, width = math.prod(map(len, ticks)), len(ticks[-1])
    if count > LONGEST and width in (1, count):
        width = board.line_width(count)
        down = Axis(noun, board.ticks(np.arange(0, count, width)))
        cells = np.arange(len(down.ticks) * width)
        return Board(down, Axis("", [f"+{n}" for n in range(width)]), (cells,), cells < count)
    heads = [""]
    for own in ticks[:-1]:
        heads = [f"{head}, {tick}".removeprefix(", ") for head in heads for tick in own]
    down, across = Axis(", ".join(names[:-1]), heads), Axis(names[-1], ticks[-1])
    return Board(down, across, (np.arange(count),), np.ones(count, bool))


def block_number(m: Sharded, devices: Ints) -> Ints:
    return np.ravel_multi_index(m.block_of(devices), m.cuts)  # type: ignore[return-value]


def by_block(m: Sharded, devices: Ints) -> palette.Coloring:
    return palette.by_category("block", block_number(m, devices), math.prod(m.cuts), m.cuts[-1])


def blocks(m: Sharded, title: str, devices: Ints, colors: Ints, marks: Mark | None = None) -> Panel:
    """An item is on the block that its device holds."""
    ticks = [
        [f"{min(n * size, end)}:{min(n * size + size, end)}" for n in range(count)]
        for size, count, end in zip(m.block, m.cuts, m.target, strict=True)
    ]
    copies = len(m.ids) // math.prod(m.cuts)
    return _grid("block", m.outputs, ticks).holding(
        title,
        "each block's first device" if copies > 1 else "each block's device",
        [block_number(m, devices)],
        colors,
        [devices],
        marks=Mark.ALIAS * (copies > 1) if marks is None else marks,
        address="block ",
    )


def mesh(m: Sharded, caption: str, devices: Ints, colors: Ints, chosen: int) -> Panel:
    names, sizes = zip(*m.mesh, strict=True)
    position = tree.join(list(m.place(devices).values())[::-1], sizes[::-1])
    grid = _grid("position", names, [board.ticks(np.arange(size)) for size in sizes])
    marks = np.where(devices == chosen, CHOSEN, Mark.NONE)
    return grid.holding(
        "Mesh", caption, [position], colors, [devices], marks=marks, address="position "
    )


def named(devices: Ints) -> Text:
    return "device ", Number(devices)


def holds(m: Sharded, label: str, devices: Ints) -> Line:
    ranges = joined(", ", [(Number(low), ":", Number(high)) for low, high in m.ends(devices)])
    return Line(label, ("[", *ranges, "]"))


def device_slider(device: int, count: int, group: str = "look inside") -> Control:
    return Control("slider", "device", "device", device, group, high=count - 1)
