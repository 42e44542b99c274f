"""A map's own grid, labelled with what it gives: the panel for operands and for compared maps."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from tilexplore.maps import tree
from tilexplore.maps.arrays import Index, Ints, Mask
from tilexplore.maps.base import LIVE, Map
from tilexplore.maps.text import Line
from tilexplore.ui import board, space
from tilexplore.ui.board import Board
from tilexplore.ui.scene import Mark, Panel
from tilexplore.ui.stages import spread
from tilexplore.ui.window import Window


def board_around(m: Map, coords: Sequence[Ints], live: Mask) -> Board:
    """All of `m` if it is small and flat; otherwise the part that the items are in."""
    rank = len(m.extents)
    if rank <= 2:
        whole = Window(tuple(range(rank)), (0,) * rank).board(m)
        if not whole.rows.control and not whole.cols.control:
            return whole
    touched = [axis[np.broadcast_to(live, axis.shape)] for axis in coords]
    if rank == 1:
        return space.line(
            m.input_names[0], touched[0], (0, m.size - 1), board.line_width(len(touched[0]))
        )
    return space.grid(m.input_names, touched, [(0, extent - 1) for extent in m.extents])


def operand_panel(
    title: str,
    m: Map,
    shown: Board,
    coords: Sequence[Ints],
    live: Mask,
    colors: Ints,
    marks: Index = Mark.NONE,
    caption: str | None = None,
) -> Panel:
    """A cell takes its items' colour if they agree, and greys out if it has none."""
    cells = shown.locate(coords, np.broadcast_to(live, colors.shape))
    owners = shown.first_items(cells)
    mixed = shown.counts(np.where(colors != colors[owners[cells]], cells, -1)) > 0
    outputs, status = m.apply([np.where(shown.exists, axis, 0) for axis in shown.places])
    own = np.broadcast_to(marks, colors.shape)[owners]
    own = np.where((status == LIVE) | (own != Mark.NONE), own, Mark.PADDING)
    return shown.paint(
        title,
        str(m) if caption is None else caption,
        cells=cells,
        colors=np.where((owners >= 0) & ~mixed & (status == LIVE), colors[owners], 0),
        marks=np.where(owners >= 0, own, Mark.ELSEWHERE),
        label=outputs,
        labelled=status == LIVE,
    )


def unflatten(m: Map, flat: Index, live: Mask, count: int) -> tuple[Ints, ...]:
    return spread(tree.split(np.where(live, flat, 0), m.extents), count)


def named_steps(name: str, m: Map, coords: Sequence[Ints], when: Mask = True) -> list[Line]:
    return [
        dataclasses.replace(line, label=f"{name}: {line.label}", when=line.when & when)
        for line in m.steps(coords)
    ]
