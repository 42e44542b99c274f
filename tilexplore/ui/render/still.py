"""A scene as a matplotlib figure: one axes, measured in pixels, with y running down."""

import io
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tilexplore.maps.text import fill
from tilexplore.ui.controls import one_of
from tilexplore.ui.drawing import Section
from tilexplore.ui.files import SIGNATURE
from tilexplore.ui.render import glyphs, still_cards, still_panel
from tilexplore.ui.render.still_panel import THEMES, Placed, Theme, caption
from tilexplore.ui.scene import Mark, Panel, Scene

MARGIN, GAP, LINE = 16, 28, 18
BAR, ROW_HEIGHT = 256, 260
# A figure grows to keep its labels, up to this many pixels a side for each panel.
LARGEST = 2200
CROWDED_WIDTH, CARDS_WIDTH = 1500, 1240


class Still(Figure):
    """A figure that shows in a notebook without pyplot, which would keep every figure alive."""

    def savefig(self, fname: Any, **options: Any) -> None:
        # zlib's usual search takes longer than drawing a labelled grid, and packs it no better.
        kind = options.get("format") or Path(str(fname)).suffix[1:]
        if kind == "png" and self.get_figwidth() > 12:
            options.setdefault("pil_kwargs", {"compress_type": zlib.Z_RLE})
        super().savefig(fname, **options)

    def _repr_png_(self) -> bytes:
        return encoded(self, "png")


def encoded(still: Figure, kind: str) -> bytes:
    stream = io.BytesIO()
    undated = {"Creator": SIGNATURE, "Date" if kind == "svg" else "CreationDate": None}
    metadata = {"Software": SIGNATURE} if kind == "png" else undated
    still.savefig(stream, format=kind, dpi="figure", metadata=metadata)
    return stream.getvalue()


def _cell(panel: Panel, room: float, tallest: float) -> tuple[float, float]:
    rows, cols = panel.shape
    roomy = max(still_panel.label_room(panel, 12) + 5, 30)
    snug = max(still_panel.label_room(panel, still_panel.SMALLEST_LABEL), 14)
    if snug * cols > room or 12 * rows > tallest:
        side = min(min(room, 640) / cols, min(tallest, 640) / rows, 30)
        return side, side
    wide = max(min(roomy, min(room, 560) / cols), snug)
    return wide, max(min(wide, 30, min(tallest, 480) / rows), 12)


def _arrange(
    panels: Sequence[Panel], width: float | None, top: float, tallest: float
) -> list[Placed]:
    """Side by side in rows. Very wide panels stack instead."""
    flat = all(panel.shape[1] >= max(4 * panel.shape[0], 24) for panel in panels)
    flat |= not width and any(_cell(p, LARGEST, LARGEST)[0] * p.shape[1] > 1200 for p in panels)
    per_row = 1 if flat else 2 if len(panels) == 4 else min(len(panels), 3)
    if width and len(panels) * 180 <= width and not flat:
        per_row = len(panels)
    placed: list[Placed] = []
    for start in range(0, len(panels), max(per_row, 1)):
        row, left = panels[start : start + per_row], float(MARGIN)
        spare = (width or 0) - 2 * MARGIN - sum(still_panel.gutter(p) + GAP for p in row) + GAP
        for panel in row:
            share = spare * max(panel.shape[1], 24) / sum(max(each.shape[1], 24) for each in row)
            cell = (
                _cell(panel, max(share, 40), tallest) if width else _cell(panel, LARGEST, LARGEST)
            )
            placed.append(Placed(panel, cell, left, top))
            left += placed[-1].width + GAP
        top += max(each.height for each in placed[start:]) + GAP / 2
    return placed


def figure(
    scene: Scene, *, item: int | None = None, theme: str = "light", width: float | None = None
) -> Figure:
    """With no `width`, as large as its labels need. `item` is outlined and explained."""
    colors = THEMES[one_of(theme, list(THEMES), "theme")]
    still = Still(dpi=100, facecolor=colors.paper)
    axes = still.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    # Many large panels are better seen side by side than labelled.
    crowded = len(scene.panels) > 3 and max(len(panel.exists) for panel in scene.panels) > 1024
    width = CARDS_WIDTH if scene.in_a_row else width or (CROWDED_WIDTH if crowded else None)
    top = MARGIN + LINE * bool(scene.headline)
    placed = _arrange(scene.panels, width, top + 46, ROW_HEIGHT if scene.in_a_row else 640)
    lines = [
        (ln.label, fill(ln.text, item))
        for ln in scene.lines
        if item is not None and ln.applies(item)
    ]
    indent = max((len(label) for label, _ in lines), default=0)
    explained = [f"{label:<{indent}}  {text}" for label, text in lines]
    facts = "  ·  ".join(scene.facts)
    headline = "  ·  ".join(f"{each.label}: {each.text}" for each in scene.headline)
    texts = [
        glyphs.width(scene.title[:110], 14),
        glyphs.width(facts[:150], 11),
        glyphs.width(headline[:180], 12),
        *(7.3 * len(t) for t in explained),
    ]
    right = max(
        [each.left + each.width for each in placed] + [MARGIN + text for text in texts] + [480.0]
    )
    is_bad = any(each.is_bad for each in scene.headline)
    for text, y, height, color in (
        (scene.title, MARGIN + 6, 14, colors.ink),
        (headline, MARGIN + 26, 12, colors.warning if is_bad else colors.ink),
        (facts, top + 26, 11, colors.faint),
    ):
        if shown := still_panel.shortened(text, height, right - MARGIN + 1):
            caption(axes, shown, MARGIN, y, height, color)
    for each in placed:
        each.draw(axes, scene.legend, colors)
        if item is not None and each.panel.cells[item] >= 0:
            for color, thickness in ((colors.paper, 4), (colors.ink, 2)):
                corner = each.corners(each.panel.cells[item])
                still_panel.draw_boxes(
                    axes,
                    *corner,
                    each.cell,
                    facecolors="none",
                    edgecolors=color,
                    linewidths=thickness,
                    zorder=6,
                )
    bottom = max((each.top + each.height for each in placed), default=top + 20.0)
    bottom = _legend(axes, scene, bottom + 22, right, colors) if placed else bottom
    for text in explained:
        bottom += LINE
        caption(axes, text, MARGIN, bottom - 4, 12, colors.ink, family="DejaVu Sans Mono")
    if scene.sections:
        sections = [*scene.sections, *[Section("", scene.keys, first=True)] * bool(scene.keys)]
        edge, bottom = still_cards.draw(axes, sections, MARGIN, bottom + 26, CARDS_WIDTH, colors)
        right = max(right, edge)
    size = np.ceil([right + MARGIN, bottom + MARGIN])
    axes.set(xlim=(0, size[0]), ylim=(size[1], 0))
    still.set_size_inches(*size / 100)
    return still


def _legend(axes: Axes, scene: Scene, y: float, right: float, theme: Theme) -> float:
    """Returns where it ends."""
    legend, x = scene.legend, float(MARGIN)
    caption(axes, legend.title, x, y, 11, theme.ink)
    x += glyphs.width(legend.title, 11) + 10
    count = 0 if legend.names else len(legend.colors)
    bar = min(BAR, 24 * count)
    edges = x + bar * np.arange(count) / max(count, 1)
    style: dict[str, Any] = {
        "facecolors": legend.colors,
        "edgecolors": legend.colors,
        "linewidths": 0.3,
    }
    still_panel.draw_boxes(axes, edges, np.full(count, y - 6), (bar / max(count, 1), 12), **style)
    for place, text in legend.ticks:
        side = "left" if place == 0 else "right" if place == 1 else "center"
        caption(axes, text, x + place * bar, y + 15, 10, theme.faint, ha=side)
    x += bar + GAP * bool(count)
    for color, name in zip(legend.colors, legend.names, strict=False):
        still_panel.draw_boxes(axes, [x], [y - 8], (16, 16), facecolors=color)
        caption(axes, name, x + 22, y, 11, theme.ink)
        x += glyphs.width(name, 11) + 40
    for key, text in [*scene.mark_keys().items(), *scene.rule_keys().items()]:
        if x + 22 + glyphs.width(text, 11) > right:
            x, y = MARGIN, y + 32
        if isinstance(key, Mark):
            painted = key in (Mark.ALIAS, Mark.FLAG)
            fill_color = (
                legend.colors[0]
                if painted
                else theme.grey
                if key == Mark.ELSEWHERE
                else theme.blank
            )
            still_panel.draw_boxes(axes, [x], [y - 8], (16, 16), facecolors=fill_color)
            still_panel.draw_marks(axes, key, [x], [y - 8], (16, 16), theme)
        else:
            still_panel.draw_lines(axes, [[(x, y), (x + 16, y)]], str(key), theme)
        caption(axes, text, x + 22, y, 11, theme.ink)
        x += glyphs.width(text, 11) + 40
    return y + 22
