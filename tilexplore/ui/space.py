"""The board of where a map lands: memory wrapped into rows, or the coordinates of a next stage.

A large space shows just the rows that the items touch.
"""

import math
from collections.abc import Sequence

import numpy as np

from tilexplore.maps import arrays, tables
from tilexplore.maps.arrays import Ints
from tilexplore.ui import board
from tilexplore.ui.board import Board
from tilexplore.ui.scene import Axis, Rule

Range = tuple[int, int]
# Overhang and holes make a space larger than the window that leads into it.
CELLS = 2 * board.CELLS


def _shown(touched: Ints, whole: Range, room: int) -> Ints:
    """All positions if that adds few to those touched."""
    count = whole[1] - whole[0] + 1
    if count <= max(room, 1.5 * len(touched)):
        return arrays.arange(whole[0], whole[1] + 1)
    return touched if len(touched) else arrays.arange(whole[0], whole[0] + room)


def _gaps(positions: Ints) -> list[int]:
    return (np.flatnonzero(np.diff(positions) != 1) + 1).tolist()


def _too_many(rows: Ints, cols: Ints) -> bool:
    return len(rows) * len(cols) > CELLS or len(rows) > 16 * max(len(cols), 8) or len(cols) > 1024


def line(name: str, offsets: Ints, whole: Range, width: int, phase: int = 0) -> Board:
    """Rows of `width` slots. Offset 0 stands `phase` slots into its row."""
    span = ((whole[0] + phase) // width, (whole[1] + phase) // width)
    rows, cols = _shown(np.unique((offsets + phase) // width), span, 32), arrays.arange(width)
    if _too_many(rows, cols):
        return _packed(name, [offsets])
    row, col = board.cross(rows, cols)
    slots = row * width + col - phase
    exists = (slots >= whole[0]) & (slots <= whole[1])
    if len(rows) == 1:
        return Board(Axis("", [""]), Axis(name, board.ticks(slots)), (slots,), exists)
    across = Axis("", [f"+{tick}" for tick in board.ticks(cols)])
    down = Axis(name, board.ticks(rows * width - phase), extent=span[1] - span[0] + 1, step=width)
    return Board(down, across, (slots,), exists, [Rule("gap", _gaps(rows))])


def grid(names: Sequence[str], coords: Sequence[Ints], whole: Sequence[Range]) -> Board:
    """The last component goes across, and all the others down."""
    cols = _shown(np.unique(coords[-1]), whole[-1], 64)
    sizes = [high - low + 1 for low, high in whole[:-1]]
    first = np.unique(tables.keys(coords[:-1]), return_index=True)[1]
    heads = [axis[first] for axis in coords[:-1]]
    if math.prod(sizes) <= max(64, 1.5 * len(first)):
        every = np.unravel_index(np.arange(math.prod(sizes)), sizes)
        heads = [axis + np.int64(low) for axis, (low, _) in zip(every, whole, strict=False)]
    if _too_many(heads[0], cols) or not len(heads[0]):
        return _packed(", ".join(names), coords)
    row, col = board.cross(np.arange(len(heads[0])), cols)
    labels = [",".join(parts) for parts in zip(*map(board.ticks, heads), strict=True)]
    if len(heads) == 1:
        rules = [Rule("gap", _gaps(heads[0]), _gaps(cols))]
    else:
        rules = [
            Rule("mode", board.before_multiples(tables.keys(heads[:-1]), 1)),
            Rule("gap", (), _gaps(cols)),
        ]
    places = (*(axis[row] for axis in heads), col)
    down = Axis(", ".join(names[:-1]), labels, extent=math.prod(sizes))
    across = Axis(names[-1], board.ticks(cols), extent=whole[-1][1] - whole[-1][0] + 1)
    return Board(down, across, places, np.ones(len(row), bool), rules)


def _packed(name: str, values: Sequence[Ints]) -> Board:
    """Too scattered to draw with its holes: just the places reached, in order."""
    first = np.unique(tables.keys(values), return_index=True)[1]
    width = board.line_width(len(first))
    count = max(-(-len(first) // width), 1) * width
    places = tuple(np.resize(axis[first], count) for axis in values)
    heads = zip(*(board.ticks(axis[::width]) for axis in places), strict=True)
    down = Axis(name, [",".join(parts) for parts in heads])
    return Board(down, Axis("", [""] * width), places, np.arange(count) < len(first), packed=True)
