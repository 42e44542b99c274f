"""Thousands of short labels as a few path collections. A Text artist each would take seconds."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import TextPath, text_to_path
from matplotlib.transforms import Affine2D, AffineDeltaTransform

FONT = FontProperties(family="DejaVu Sans", size=100)
DIGIT_HEIGHT = 0.73


@functools.cache
def _outline(character: str) -> Path:
    return TextPath((0, 0), character.replace("$", r"\$"), prop=FONT).transformed(
        Affine2D().scale(0.01, -0.01)
    )


@functools.cache
def _advance(character: str) -> float:
    def span(text: str) -> float:
        return float(text_to_path.get_text_width_height_descent(text, FONT, ismath=False)[0])

    return (span(f"|{character}|") - span("||")) / 100


def width(text: str, size: float) -> float:
    return size * sum(map(_advance, text))


def write(
    axes: Axes, texts: Sequence[str], x: Any, y: Any, size: float, colors: Any, anchor: float = 0.5
) -> None:
    """Centred on `y`, with the fraction `anchor` of each text left of `x`. Units are the axes'."""
    codes = np.array([*texts, " "])[:-1, None].view(np.uint32)
    used = np.unique(codes)
    advances = size * np.array([_advance(chr(code)) if code else 0 for code in used.tolist()])
    steps = advances[np.searchsorted(used, codes)]
    left = np.cumsum(steps, axis=1) - steps + (x - anchor * steps.sum(axis=1))[:, None]
    baseline = np.broadcast_to(y + DIGIT_HEIGHT * size / 2, len(texts))
    data: Any = axes.transData
    scaling = AffineDeltaTransform(data)
    for code in used[used > ord(" ")].tolist():
        row, place = np.nonzero(codes == code)
        glyphs = PathCollection(
            [_outline(chr(code))],
            offsets=np.column_stack([left[row, place], baseline[row]]),
            offset_transform=axes.transData,
            transform=Affine2D().scale(size) + scaling,
            facecolors=colors if isinstance(colors, str) else colors[row],
            linewidths=0,
            zorder=5,
            clip_on=False,
            snap=False,
        )
        axes.add_collection(glyphs, autolim=False)
