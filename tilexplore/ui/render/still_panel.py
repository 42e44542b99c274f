"""One panel of a still. Units are pixels at 100 dpi, with y running down."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection, PolyCollection
from matplotlib.colors import to_rgba_array
from matplotlib.path import Path
from numpy.typing import NDArray

from tilexplore.maps.arrays import Ints
from tilexplore.ui.render import glyphs
from tilexplore.ui.render.encode import widest_label
from tilexplore.ui.scene import Legend, Mark, Panel

POINTS = 0.72
TICK_SIZE, SMALLEST_LABEL = 10, 8.5
HEADER = 58
RULE_WIDTHS = {"tile": 2.0, "mode": 1.6, "submode": 0.8, "gap": 1.2, "box": 2.5}


class Theme(NamedTuple):
    """The colours of a still's page and text."""

    paper: str
    ink: str
    faint: str
    blank: str
    grey: str
    warning: str


THEMES = {
    "light": Theme("#ffffff", "#1c1e21", "#62676e", "#f4f5f6", "#dcdfe3", "#c8401a"),
    "dark": Theme("#111111", "#eceef0", "#a3a8ae", "#1e2023", "#3a3e44", "#ff8a5c"),
}
# Each mark's strokes, and whether they are filled, on a unit cell.
_STROKES: dict[Mark, tuple[list[list[tuple[float, float]]], bool]] = {
    Mark.HOLE: ([[(0, 0.5), (0.5, 0)], [(0, 1), (1, 0)], [(0.5, 1), (1, 0.5)]], False),
    Mark.ALIAS: ([[(0.64, 0), (1, 0), (1, 0.36)]], True),
    Mark.OVERHANG: ([[(0, 0), (1, 1)], [(0, 1), (1, 0)]], False),
    Mark.PADDING: ([[(0.42, 0.42), (0.58, 0.42), (0.58, 0.58), (0.42, 0.58)]], True),
    Mark.FLAG: ([[(0, 0), (0.4, 0), (0, 0.4)]], True),
}


def draw_marks(
    axes: Axes, mark: Mark, x: Any, y: Any, cell: tuple[float, float], theme: Theme
) -> None:
    if mark not in _STROKES or not np.size(x):
        return
    strokes, filled = _STROKES[mark]
    corners = np.column_stack([x, y])[:, None, None] + np.array(strokes) * cell
    corners = corners.reshape(-1, *corners.shape[2:])
    codes = np.tile([Path.MOVETO] + [Path.LINETO] * (corners.shape[1] - 1), len(corners))
    color = {Mark.ALIAS: "#1c1e21", Mark.OVERHANG: theme.warning, Mark.FLAG: "#a3001b"}.get(
        mark, theme.faint
    )
    shapes = PathCollection(
        [Path(corners.reshape(-1, 2), codes)],
        facecolors=color if filled else "none",
        edgecolors="none" if filled else color,
        linewidths=POINTS * min(1, cell[0] / 12),
        alpha=1 if filled else 0.55,
        zorder=3,
    )
    axes.add_collection(shapes, autolim=False)


def draw_lines(axes: Axes, segments: Any, kind: str, theme: Theme, scale: float = 1) -> None:
    style = (0, (2, 2)) if kind == "gap" else "solid"
    lines = LineCollection(
        segments,
        colors=theme.ink,
        linewidths=POINTS * RULE_WIDTHS[kind] * scale,
        linestyles=style,
        zorder=4,
    )
    axes.add_collection(lines, autolim=False)


def draw_boxes(axes: Axes, x: Any, y: Any, cell: tuple[float, float], **style: Any) -> None:
    corners = np.column_stack([x, y])[:, None] + np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * cell
    axes.add_collection(PolyCollection(list(corners), **style), autolim=False)


def caption(
    axes: Axes, text: str, x: float, y: float, size: float, color: str, **style: Any
) -> None:
    """The user's text is never read as TeX."""
    axes.text(x, y, text, size=size * POINTS, color=color, va="center", parse_math=False, **style)


def shortened(text: str, size: float, room: float) -> str:
    text = " ".join(text[:400].split())
    if glyphs.width(text, size) <= room:
        return text
    return text[: max(int(len(text) * room / glyphs.width(text, size)) - 2, 0)] + "…"


def gutter(panel: Panel) -> float:
    ticks = glyphs.width(max(panel.rows.ticks, key=len), TICK_SIZE)
    return ticks + 8 + 16 * bool(panel.rows.heading)


def label_room(panel: Panel, size: float) -> float:
    return (glyphs.width(widest_label(panel), size) + 5) / panel.span


def tick_step(pitch: float, needed: float) -> int:
    return 1 << max(math.ceil(math.log2(needed / pitch)), 0)


@dataclass
class Placed:
    """A panel with a cell size, and the top left corner of its header."""

    panel: Panel
    cell: tuple[float, float]
    left: float = 0
    top: float = 0

    @property
    def width(self) -> float:
        heading = (
            glyphs.width(self.panel.title, 15)
            + min(glyphs.width(self.panel.caption[:80], 11), 230)
            + 12
        )
        return max(gutter(self.panel) + self.cell[0] * self.panel.shape[1], heading)

    @property
    def height(self) -> float:
        return HEADER + self.cell[1] * self.panel.shape[0]

    def corners(self, cells: Ints | int) -> tuple[Any, Any]:
        (row, col), (wide, high) = np.divmod(cells, self.panel.shape[1]), self.cell
        return self.left + gutter(self.panel) + col * wide, self.top + HEADER + row * high

    def draw(self, axes: Axes, legend: Legend, theme: Theme) -> None:
        panel, (rows, cols), (wide, high) = self.panel, self.panel.shape, self.cell
        left, top = self.corners(0)
        right, bottom = left + cols * wide, top + rows * high
        fills = to_rgba_array([theme.blank, *legend.colors])[panel.colors]
        fills[panel.marks == Mark.ELSEWHERE] = to_rgba_array(theme.grey)
        fills[~panel.exists] = to_rgba_array(theme.paper)
        xs, ys = np.linspace(left, right, cols + 1), np.linspace(top, bottom, rows + 1)
        axes.pcolormesh(
            xs, ys, fills.reshape(rows, cols, 4), zorder=1, rasterized=rows * cols > 4096
        )

        def across(down: Any, along: Any) -> list[Any]:
            return [[(left, y), (right, y)] for y in down] + [
                [(x, top), (x, bottom)] for x in along
            ]

        if min(wide, high) >= 6:
            mesh = LineCollection(
                across(ys, xs), colors=theme.paper, linewidths=0.6 * POINTS, alpha=0.7, zorder=2
            )
            axes.add_collection(mesh, autolim=False)
        for mark in Mark:
            draw_marks(
                axes, mark, *self.corners(np.flatnonzero(panel.marks == mark)), self.cell, theme
            )
        for rule in panel.rules:
            spacing = min(rows * high / (len(rule.rows) + 1), cols * wide / (len(rule.cols) + 1))
            if spacing >= 12 or rule.kind != "submode":
                segments = across(ys[list(rule.rows)], xs[list(rule.cols)])
                draw_lines(axes, segments, rule.kind, theme, min(1, spacing / 24))
        if panel.handle:
            (row, col), (down, along) = panel.handle.corner, panel.handle.size
            corner, size = (left + col * wide, top + row * high), (along * wide, down * high)
            draw_boxes(
                axes,
                *corner,
                size,
                facecolors="none",
                edgecolors=theme.ink,
                linewidths=POINTS * RULE_WIDTHS["box"],
                zorder=4,
            )
        self._labels(axes, fills)
        self._headings(axes, theme, xs, ys)

    def _labels(self, axes: Axes, fills: Any) -> None:
        panel, wide, high = self.panel, self.cell[0] * self.panel.span, self.cell[1]
        size = min(12, high - 3, (wide - 5) / max(glyphs.width(widest_label(panel), 1), 0.1))
        cells = np.flatnonzero(panel.labelled)
        if size < SMALLEST_LABEL - 0.01 or not cells.size or not panel.label:
            return
        parts = [
            [p] * len(cells)
            if isinstance(p, str)
            else map(p.at, cells.tolist())
            if p.is_real
            else map(str, p.values[cells].tolist())
            for p in panel.label
        ]
        light = fills[cells, :3] @ [0.299, 0.587, 0.114] > 0.5
        inks = to_rgba_array(["#ffffff", "#15171a"])[light.astype(int)]
        x, y = self.corners(cells)
        glyphs.write(
            axes,
            list(map("".join, zip(*parts, strict=True))),
            x + wide / 2,
            y + high / 2,
            size,
            inks,
        )

    def _headings(
        self, axes: Axes, theme: Theme, xs: NDArray[np.floating], ys: NDArray[np.floating]
    ) -> None:
        panel, (wide, high) = self.panel, self.cell
        caption(axes, panel.title, self.left, self.top + 10, 13, theme.ink, weight="bold")
        indent = glyphs.width(panel.title, 15) + 8
        note = shortened(panel.caption, 11, self.width - indent)
        caption(axes, note, self.left + indent, self.top + 10, 11, theme.faint)
        step = tick_step(wide, glyphs.width(max(panel.cols.ticks, key=len), TICK_SIZE) + 6)
        glyphs.write(
            axes,
            panel.cols.ticks[::step],
            xs[:-1:step] + wide / 2,
            ys[0] - 9,
            TICK_SIZE,
            theme.faint,
        )
        step = tick_step(high, TICK_SIZE + 3)
        glyphs.write(
            axes,
            panel.rows.ticks[::step],
            xs[0] - 5,
            ys[:-1:step] + high / 2,
            TICK_SIZE,
            theme.faint,
            1,
        )
        caption(
            axes, panel.cols.heading, (xs[0] + xs[-1]) / 2, ys[0] - 24, 11, theme.faint, ha="center"
        )
        caption(
            axes,
            panel.rows.heading,
            self.left + 6,
            (ys[0] + ys[-1]) / 2,
            11,
            theme.faint,
            ha="center",
            rotation=90,
        )
