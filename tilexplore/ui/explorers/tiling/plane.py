"""Two axes of a tensor on the page, and the edges of its tiles."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tilexplore.ir.expressions import Level
from tilexplore.ui.drawing import Card, Label, Lines, Point, Rectangle, Shape, text_width
from tilexplore.ui.explorers.tiling.reach import Axes, Box

# Lines closer than this would only grey the picture.
CLOSEST_LINES = 5


class Cut(NamedTuple):
    """A level on an `axis` of a value. After a rename, the level has another name for it."""

    axis: str
    level: Level


@dataclass(frozen=True)
class Plane:
    """These `ranges` of two `axes`, down and across, fill a `box` of the page."""

    axes: Axes
    ranges: tuple[range, range]
    box: Rectangle

    def pixel(self, side: int, position: float) -> float:
        cells = self.ranges[side]
        fraction = (min(max(position, cells.start), cells.stop) - cells.start) / max(len(cells), 1)
        return self.box[1 - side] + self.box[3 - side] * fraction

    def rectangles(self, boxes: Sequence[Box], least: float = 5) -> list[Rectangle]:
        """Of those that lie in it. Each is at `least` this thick, so that it can be seen."""
        down, across = self.ranges
        found = set()
        for top, bottom, left, right in boxes:
            if (
                top < down.stop
                and bottom > down.start
                and left < across.stop
                and right > across.start
            ):
                y, height = self._span(0, top, bottom, least)
                x, width = self._span(1, left, right, least)
                found.add((x, y, width, height))
        return sorted(found)

    def _span(self, side: int, start: int, stop: int, least: float) -> tuple[float, float]:
        low, high, end = (
            round(4 * self.pixel(side, at)) / 4 for at in (start, stop, self.ranges[side].stop)
        )
        length = max(high - low, least)
        return min(low, end - length), length

    def rules(self, cuts: Sequence[Cut]) -> Iterator[Shape]:
        """The edges of tiles. Those of inner levels are dashed, and left out if too close."""
        x, y, width, height = self.box
        for is_inner in (True, False):
            lines: list[list[Point]] = []
            for axis, level in cuts:
                every = self.tiles_per_line(Cut(axis, level))
                if bool(level.outer) == is_inner and every and (every == 1 or not is_inner):
                    side, step = self.axes.index(axis), level.span * every
                    for at in (self.pixel(side, edge) for edge in self.ranges[side][step::step]):
                        lines.append(
                            [(at, y), (at, y + height)] if side else [(x, at), (x + width, at)]
                        )
            is_dense = is_inner or len(lines) > (width + height) / 14
            yield Lines(lines, "faint", 0.7 if is_dense else 1, 0.55 if is_dense else 0.9, is_inner)

    def tiles_per_line(self, cut: Cut) -> int:
        """0 if it is on neither axis."""
        if cut.axis not in self.axes:
            return 0
        side = self.axes.index(cut.axis)
        crowding = CLOSEST_LINES * len(self.ranges[side]) / (self.box[3 - side] * cut.level.span)
        return 1 << math.ceil(math.log2(max(crowding, 1)))

    def card(
        self, title: str, caption: str, shapes: Sequence[Shape], notes: Sequence[str] = ()
    ) -> Card:
        """The `notes` go under the picture, a line each."""
        x, y, width, height = self.box
        down, across = self.axes
        names = (
            Label((x - 5, y + height / 2), down or "", "faint", "end"),
            Label((x + width / 2, y - 8), across or "", "faint", "middle"),
        )
        lines = [
            Label((0, y + height + 11 + 14 * n), text, "faint") for n, text in enumerate(notes)
        ]
        words = min(max(text_width(title, 12.5), text_width(caption)), 200)
        wide = max(x + width + 3, words, *map(text_width, notes))
        return Card(
            title, caption, wide, y + height + 3 + 15 * len(notes), [*shapes, *names, *lines]
        )


def plane_of(axes: Axes, ranges: tuple[range, range], height: float, width: float) -> Plane:
    return Plane(
        axes, ranges, (round(text_width(axes[0] or "")) + 11, 16, round(width), round(height))
    )
