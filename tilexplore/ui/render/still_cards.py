"""Sections of cards, drawn with matplotlib as `widgets/cards.js` draws them with SVG."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.patches import Circle
from numpy.typing import NDArray

from tilexplore.ui import charts
from tilexplore.ui.charts import ROW, RUNNING, code_width
from tilexplore.ui.drawing import Boxes, Card, Code, Dot, Heat, Label, Lines, Section, Shape
from tilexplore.ui.render import glyphs, still_panel
from tilexplore.ui.render.still_panel import Theme, caption

CARD_GAP, SECTION_GAP, HEADING = 16, 32, 24
_POINTS = 0.72
_ANCHORS = {"start": "left", "middle": "center", "end": "right"}


def _color(name: str, theme: Theme) -> str:
    return name if name == "none" or name.startswith("#") else str(getattr(theme, name))


def _corners(boxes: Any, origin: NDArray[np.floating]) -> Any:
    x, y, width, height = np.reshape(boxes, (-1, 4)).T
    corners = [(x, y), (x + width, y), (x + width, y + height), (x, y + height)]
    return np.transpose(corners, (2, 0, 1)) + origin


def _draw(axes: Axes, shape: Shape, origin: NDArray[np.floating], theme: Theme, order: int) -> None:
    def color(name: str) -> str:
        return _color(name, theme)

    if isinstance(shape, Label):
        style: dict[str, Any] = {"ha": _ANCHORS[shape.anchor], "zorder": order}
        style |= {"family": "DejaVu Sans Mono"} if shape.mono else {}
        style |= {"weight": "bold"} if shape.bold else {}
        x, y = origin + shape.at
        caption(axes, shape.text, x, y, shape.size, color(shape.color), **style)
    elif isinstance(shape, Dot) and shape.square:
        (x, y), r = shape.at, shape.radius
        _draw(
            axes,
            Boxes([(x - r, y - r, 2 * r, 2 * r)], shape.fill, shape.stroke),
            origin,
            theme,
            order,
        )
    elif isinstance(shape, Dot):
        fill, stroke = color(shape.fill), color(shape.stroke)
        axes.add_artist(
            Circle(tuple(origin + shape.at), shape.radius, fc=fill, ec=stroke, zorder=order)
        )
    elif isinstance(shape, Heat):
        x, y, width, height = shape.box
        wide, high = width / len(shape.rows[0]), height / len(shape.rows)
        cells = [
            (r, c, code)
            for r, row in enumerate(shape.rows)
            for c, code in enumerate(row)
            if code != " "
        ]
        corners = _corners([(x + c * wide, y + r * high, wide, high) for r, c, _ in cells], origin)
        fills = [color(shape.colors[ord(code) - ord("a")]) for *_, code in cells]
        grid = PolyCollection(
            corners, facecolors=fills, edgecolors=fills, linewidths=0.2, zorder=order
        )
        axes.add_collection(grid, autolim=False)
    elif isinstance(shape, Boxes | Lines):
        drawn = (
            PolyCollection(_corners(shape.boxes, origin), facecolors=color(shape.fill))
            if isinstance(shape, Boxes)
            else LineCollection([origin + line for line in shape.lines if line])
        )
        drawn.set(
            edgecolor=color(shape.stroke),
            linewidth=shape.thickness * _POINTS,
            alpha=shape.opacity,
            zorder=order,
        )
        drawn.set(linestyle=(0, (4, 3)) if shape.dashed else "solid")
        axes.add_collection(drawn, autolim=False)


def _window(card: Card, code: Code) -> Card:
    """A still cannot scroll, so it has the lines round the running one, and says which."""
    count, rows = len(code.lines), round(card.height / ROW)
    half = max(rows // 2, 1)
    # It moves half a page at a time, so that the eye can follow an animation.
    middle = code.running[-1][0] if code.running else 0
    start = max(min((middle - half // 2) // half * half, count - rows), 0)
    shown = range(start, start + rows)
    columns = round((card.width - code.gutter - 6) / code_width(1))
    shapes: list[Shape] = [Boxes([(0, 0, card.width, card.height)], "blank")]
    for n, *ends in code.running:
        if n in shown:
            y, (left, right) = (n - start) * ROW, (code_width(min(end, columns)) for end in ends)
            stretch = (code.gutter + left - 1, y + 1, right - left + 2, ROW - 2)
            shapes.append(Boxes([(0, y, card.width, ROW)], RUNNING, opacity=0.14))
            shapes.append(Boxes([stretch], RUNNING, opacity=0.3))
    for n, *ends, color in code.marks:
        if n in shown:
            left, right = (code_width(min(end, columns)) for end in ends)
            stretch = (code.gutter + left - 1, (n - start) * ROW + 1, right - left + 2, ROW - 2)
            shapes.append(Boxes([stretch], color, opacity=0.3))
    for n in shown:
        y, text = (n - start) * ROW, code.lines[n]
        color = "faint" if text.lstrip().startswith("#") else "ink"
        text = text if len(text) <= columns else text[: columns - 1] + "…"
        number = str(code.first + n) * code.is_numbered
        shapes.append(Label((code.gutter - 7, y + ROW / 2), number, "faint", "end", 10))
        shapes += charts.code([text], y, code.gutter, color)
    title = card.title + f" ({len(shown)} of {count} lines)" * (len(shown) < count)
    return dataclasses.replace(card, title=title, shapes=shapes)


def _card(axes: Axes, card: Card, x: float, y: float, theme: Theme) -> float:
    """Gives where it ends."""
    if code := next((shape for shape in card.shapes if isinstance(shape, Code)), None):
        card = _window(card, code)
    for text, size, color in ((card.title, 12, theme.ink), (card.caption, 11, theme.faint)):
        if text:
            caption(
                axes,
                still_panel.shortened(text, size, card.width + CARD_GAP - 4),
                x,
                y + 8,
                size,
                color,
            )
            y += 17
    y += 3 * bool(card.title)
    for order, shape in enumerate(card.shapes):
        _draw(axes, shape, np.array([x, y]), theme, order)
    return y + card.height


def draw(
    axes: Axes, sections: Sequence[Section], left: float, top: float, room: float, theme: Theme
) -> tuple[float, float]:
    """In rows no wider than `room`. Gives the right and bottom edges."""
    x, right, bottom = left, left, top - CARD_GAP
    for section in sections:
        cards = sum(card.width + CARD_GAP for card in section.cards) - CARD_GAP
        width = min(max(cards, glyphs.width(section.title, 13) * 1.15), room)
        if section.first or x == left or x + width > left + room:
            x, top = left, bottom + CARD_GAP
        if section.title:
            caption(axes, section.title, x, top + 8, 13, theme.ink, weight="bold")
            _draw(axes, Lines([[(0, 19), (width, 19)]], "grey"), np.array([x, top]), theme, 0)
        at, y = x, top + HEADING * bool(section.title)
        end = y
        for card in section.cards:
            if at > x and at + card.width > x + width + 1:
                at, y = x, end + 8
            end = max(end, _card(axes, card, at, y, theme))
            right, at = max(right, at + card.width), at + card.width + CARD_GAP
        x, right, bottom = x + width + SECTION_GAP, max(right, x + width), max(bottom, end)
    return right, bottom
