"""The board of a map's own coordinates: a plane of it, and a window of that if it is large."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilexplore.errors import Error, brief, integers
from tilexplore.maps import arrays, coordinates, tree
from tilexplore.maps.arrays import Extents, Ints
from tilexplore.maps.base import Map
from tilexplore.ui import board
from tilexplore.ui.board import Board
from tilexplore.ui.controls import Control, Entries, whole
from tilexplore.ui.scene import Axis

SIDES = ("down", "across")


@dataclass(frozen=True)
class Window:
    """The plane of a map that is on show.

    `axes` go down and across. `at` is the first coordinate on show, so it picks the plane.
    """

    axes: tuple[int, ...] = ()
    at: tuple[int, ...] = ()

    @classmethod
    def given(cls, m: Map, axes: Extents | None, at: Extents | None) -> "Window":
        rank = len(m.extents)
        chosen = _largest_axes(m) if axes is None else integers(axes, "An axis")
        chosen = tuple(coordinates.read_axis(axis, rank) for axis in chosen)
        if not len(set(chosen)) == len(chosen) == min(rank, 2):
            raise Error(f"axes={brief(axes)} must name {min(rank, 2)} different axes of {m}.")
        start = (0,) * rank if at is None else integers(at, "A coordinate")
        if at is not None:
            start = tuple(map(int, coordinates.read(m, [start], {})[0]))
        return cls(chosen, start)

    def kept_for(self, old: Map | None, new: Map) -> "Window":
        """The same place in an edited map, as far as it has one."""
        if old is None or len(old.extents) != len(new.extents):
            return Window.given(new, None, None)
        return Window(
            self.axes,
            tuple(min(a, max(n - 1, 0)) for a, n in zip(self.at, new.extents, strict=True)),
        )

    def _turned(self, m: Map, entries: Entries) -> "Window":
        """Choosing the other side's axis swaps the two."""
        axes = list(self.axes)
        for side, name in enumerate(SIDES):
            if name in entries:
                axis = m.input_names.index(entries[name])
                axes = axes[::-1] if axis == axes[1 - side] else axes
                axes[side] = axis
        return Window(tuple(axes), self.at)

    def _moved(self, m: Map, entries: Entries) -> "Window":
        at = (entries.get(f"at{axis}", at) for axis, at in enumerate(self.at))
        return Window(self._turned(m, entries).axes, tuple(at)).kept_for(m, m)

    def plane(self, m: Map, tile: tuple[int, ...] = ()) -> tuple[int, int]:
        """Rows and columns of the whole plane, in whole tiles. A lone axis wraps into rows."""
        tile = tile or (1,) * len(self.axes)
        sizes = [m.extents[a] + -m.extents[a] % t for a, t in zip(self.axes, tile, strict=True)]
        if len(sizes) == 2:
            return sizes[0], sizes[1]
        extent = sizes[0] if sizes else 1
        width = board.line_width(min(extent, 2**13), tree.weights(tree.leaves(m.shape)))
        return -(-extent // width), width

    def _spans(self, m: Map, tile: tuple[int, ...]) -> list[Axis]:
        """The two axes of the board, without their ticks' text."""
        rows, cols = self.plane(m, tile)
        is_whole = rows * cols <= board.CELLS and max(rows, cols) <= board.SIDE
        found = []
        for side, extent in enumerate((rows, cols)):
            lone = len(self.axes) < 2
            axis = self.axes[0 if lone else side] if self.axes else 0
            name = m.input_names[axis] if self.axes and not (lone and side == (rows > 1)) else ""
            count = extent if is_whole else min(extent, board.WINDOW)
            step = cols if lone and not side else 1
            start = min(self.at[axis] // step, extent - count) if count < extent else 0
            labels = board.ticks(arrays.arange(start, start + count) * step)
            if lone and rows == 1 and not side:
                labels = [""]
            elif lone and rows > 1 and side:
                labels = [f"+{label}" for label in labels]
            found.append(Axis(name, labels, start, extent, f"at{axis}" * (count < extent), step))
        return found

    def board(self, m: Map, tile: tuple[int, ...] = ()) -> Board:
        """With a `tile`, cells run on to the end of the last tile."""
        rows, cols = self._spans(m, tile)
        down, across = (arrays.arange(a.start, a.start + len(a.ticks)) for a in (rows, cols))
        row, col = board.cross(down, across)
        places: list[Ints] = [np.full_like(row, at) for at in self.at]
        modes, exists = tree.modes(m.shape), np.ones(len(row), bool)
        if len(self.axes) == 2:
            places[self.axes[0]], places[self.axes[1]] = row, col
            rules = board.nesting_rules(
                *map(board.nesting, [modes[a] for a in self.axes], (down, across))
            )
        elif self.axes:
            places[0] = row * rows.step + col
            exists = places[0] < m.size + -m.size % (tile[0] if tile else 1)
            rules = board.nesting_rules(
                {}, board.nesting(modes[0], across) if len(down) == 1 else {}
            )
        else:
            rules = []
        return Board(rows, cols, tuple(places), exists, rules)

    def controls(self, m: Map, shown_in: Callable[["Window"], Any]) -> list[Control]:
        """`shown_in` gives the explorer that has another window."""

        def change(entries: Entries) -> Any:
            return shown_in(self._moved(m, entries))

        names, found = m.input_names, []
        for name, axis in zip(SIDES, self.axes, strict=True) if len(names) > 2 else ():
            found.append(Control("menu", name, name, names[axis], "plane", names, change=change))
        slider = functools.partial(Control, "slider", change=change, read=whole("A position", 0))
        spans = [span for span in (self._spans(m, ()) if m.size else ()) if span.control]
        for axis, (name, extent) in enumerate(m.inputs.items()):
            if all(span.control != f"at{axis}" for span in spans):
                idle = axis in self.axes or extent < 2
                found.append(
                    slider(f"at{axis}", name, self.at[axis], "slice", high=extent - 1, hidden=idle)
                )
        for span in spans:
            first, high = span.start * span.step, (span.extent - len(span.ticks)) * span.step
            found.append(slider(span.control, span.name, first, "window from", high=high))
        return found

    def describe(self, m: Map, shown: Board) -> str:
        """Which part of the map is on show, if not all."""
        parts = [
            f"{name} = {self.at[axis]}"
            for axis, (name, extent) in enumerate(m.inputs.items())
            if axis not in self.axes and extent > 1
        ]
        if shown.rows.control or shown.cols.control:
            parts.append(f"a {len(shown.rows.ticks)}×{len(shown.cols.ticks)} window")
        return ", ".join(parts)


def _largest_axes(m: Map) -> tuple[int, ...]:
    """The two longest; among equals, those that take the shortest steps."""

    def rank(axis: int) -> tuple[int, int]:
        if len(m.extents) <= 2 or not m.size or m.extents[axis] < 2:
            return -m.extents[axis], 0
        here, there = (m.apply([n * (a == axis) for a in range(len(m.extents))]) for n in (0, 1))
        return -m.extents[axis], sum(
            abs(int(b - a)) for a, b in zip(here[0], there[0], strict=True)
        )

    return tuple(sorted(sorted(range(len(m.extents)), key=rank)[:2]))
