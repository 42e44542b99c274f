"""One block on its levels, and all formats by error against bits."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from tilexplore.ui import charts
from tilexplore.ui.charts import GOOD, READ, WRITTEN, Scale, number
from tilexplore.ui.drawing import Card, Dot, Label, Lines, Shape
from tilexplore.ui.explorers.quantization.study import Point, Study

# Side by side, the two fit a laptop's notebook.
LINE_WIDTH, CHART_WIDTH, HEIGHT = 480, 400, 176
SHOWN_VALUES = 256


def number_line(study: Study, cell: Sequence[int]) -> Card:
    packed, grid = study.packed, study.packed.grid
    block = tuple(map(int, grid.locate(cell).scale))
    cells = tuple(
        slice(n * side, (n + 1) * side) for n, side in zip(block, grid.block, strict=True)
    )
    whole, back, clipped = (
        grid.to_stored(each, np)[cells].ravel()
        for each in (study.original, study.decoded, study.quality.clipped)
    )
    low, high = grid.scheme.ends
    usable = grid.scheme.levels[(grid.scheme.levels >= low) & (grid.scheme.levels <= high)]
    levels = np.unique(packed.scaled(usable, lambda blocks: blocks[block], np)).astype(float)
    ends = min(levels[0], float(whole.min())), max(levels[-1], float(whole.max()))
    x, line = Scale(*ends, 30, LINE_WIDTH - 30), HEIGHT - 62
    shown = sorted(
        {
            *np.linspace(0, len(whole) - 1, min(len(whole), SHOWN_VALUES)).astype(int).tolist(),
            int(whole.argmin()),
            int(whole.argmax()),
        }
    )
    tops = {
        n: (x(float(whole[n])), 8 + (line - 44) * k / max(len(shown) - 1, 1))
        for k, n in enumerate(shown)
    }
    used = np.unique(back).astype(float)
    shapes: list[Shape] = [
        Lines(
            [[at, (at[0], line - 30), (x(float(back[n])), line - 8)] for n, at in tops.items()],
            "faint",
            0.7,
            0.55,
        ),
        Lines(
            [
                [(x.start, line), (x.stop, line)],
                *([(x(v), line - 5), (x(v), line + 5)] for v in levels),
            ],
            "faint",
        ),
        Lines(
            [[(x(v), line - 8), (x(v), line + 8)] for v in used],
            GOOD,
            2.5 if len(levels) < 64 else 1.2,
        ),
        *(
            Dot(
                at,
                3,
                "warning" if clipped[n] else READ,
                tip=f"{number(whole[n], 4)} → {number(back[n], 4)}",
            )
            for n, at in tops.items()
        ),
    ]
    last = -math.inf
    for level in levels.tolist():
        if x(level) - last >= 56:
            shapes.append(
                Label((last := x(level), line + 18), number(level), "faint", "middle", 10)
            )
    zeros = np.count_nonzero((back == 0) & (whole != 0))
    notes = [
        f"{len(used)} of {len(levels)} levels are used (green).",
        f"Of {len(whole):,} values, {zeros:,} become 0. Clipped (orange): {clipped.sum():,}.",
    ]
    shapes += charts.paragraphs([(note, "ink") for note in notes], LINE_WIDTH, line + 28)
    return Card("", f"block {block}: each value falls to its level", LINE_WIDTH, HEIGHT, shapes)


def formats(points: Mapping[str, Point], name: str, part: str) -> Card:
    """`name` is the chosen one, and `part` says which values were measured, if not all."""
    bits = [4, *(each.bits for each in points.values())]
    finite = [each.sqnr for each in points.values() if math.isfinite(each.sqnr)]
    x = Scale(min(bits) - 0.5, max(bits) + 2, 34, CHART_WIDTH - 8)
    y = Scale(min(finite, default=0) - 3, max(finite, default=50) + 3, HEIGHT - 33, 16)
    shapes: list[Shape] = [
        *charts.frame(x, y, "bits per value", "{:g}".format, "{:g}".format),
        Label((0, 5), "SQNR, dB", "faint"),
    ]
    dots: list[Dot] = []
    # Formats crowd at 4.5 and 8.5 bits, so each crowd's names stand in a column. A dot may hide
    # another, so each name has a square to click, and the chosen dot is drawn last.
    for crowd in (
        {n: q for n, q in points.items() if (q.bits > 6.5) is side} for side in (False, True)
    ):
        ranked = sorted(crowd, key=lambda each: -crowd[each].sqnr)
        left = max((x(each.bits) for each in crowd.values()), default=0) + 30
        heights = [y(crowd[each].sqnr) for each in ranked]
        for n in range(1, len(heights)):
            heights[n] = max(heights[n], heights[n - 1] + 13)
        lift = max([0, *(height - y.start + 6 for height in heights)])
        for each, height in zip(ranked, heights, strict=True):
            at, is_now = (x(crowd[each].bits), y(crowd[each].sqnr)), each == name
            tip = f"{each}: {crowd[each].bits:.3g} bits, {number(crowd[each].sqnr)} dB"
            end, color, sets = (
                (left - 7, height - lift),
                WRITTEN if is_now else READ,
                {"format": each},
            )
            shapes += [
                Lines([[at, end]], "faint", 0.6),
                Dot(end, 3.5, color, "paper", tip, sets, square=True),
                Label((left, height - lift), each, bold=is_now),
            ]
            dots.append(Dot(at, 5.5 if is_now else 4, color, "paper", tip, sets))
    dots.sort(key=lambda dot: dot.sets["format"] == name)
    caption = f"higher is better; {f'on {part}; ' * bool(part)}click one to choose it"
    return Card("", caption, CHART_WIDTH, HEIGHT, [*shapes, *dots])
