"""The attention explorer's pictures."""

import math

import numpy as np

from tilexplore import figures
from tilexplore.analysis.cost import Cost
from tilexplore.api.inside import Inside
from tilexplore.ir.values import SHARED
from tilexplore.maps.arrays import Ints
from tilexplore.ui import charts
from tilexplore.ui.charts import GOOD, READ, ROW, WRITTEN, Bar, Scale, number
from tilexplore.ui.drawing import Boxes, Card, Dot, Label, Lines, Shape, Target
from tilexplore.ui.explorers.attention.head import Floats, Head, Steps
from tilexplore.ui.explorers.tiling.costs import moved
from tilexplore.ui.scene import Headline

SIDE, SAMPLES, TILE_ROWS = 176, 64, 144
PLOT_WIDTH, PLOT_HEIGHT, PLOT_POINTS = 320, 102, 128
SKIPPED, MASKED = "paper", "grey"


def _sample(count: int, most: int) -> Ints:
    return ((np.arange(min(count, most)) + 0.5) * count / min(count, most)).astype(int)


def matrix(head: Head, parts: Inside, row: int, step: int) -> Card:
    keywords = parts.traced.keywords
    queries, keys, bq, bk = len(head.query), len(head.key), keywords["bq"], keywords["bk"]
    height, width = (max(SIDE * n / max(queries, keys), 48) for n in (queries, keys))
    y, x = Scale(0, queries, 16, 16 + height), Scale(0, keys, 16, 16 + width)
    box = (x.start, y.start, width, height)
    scores = head.scores(keywords, _sample(queries, SAMPLES), _sample(keys, SAMPLES))
    shapes = charts.heat(scores, box, most=SAMPLES, otherwise=MASKED)
    tile_rows = _sample(-(-queries // bq), TILE_ROWS)
    edges = [*(tile_rows[1:] * bq).tolist(), queries]
    hidden = []
    for top, bottom, skipped in zip(
        [0, *edges], edges, head.skipped_tiles(parts, tile_rows), strict=False
    ):
        runs = np.flatnonzero(np.diff(skipped, prepend=False, append=False)).reshape(-1, 2) * bk
        hidden += [(x(a), y(top), x(b) - x(a), y(bottom) - y(top)) for a, b in runs.tolist()]
    across = [
        [(x.start, y(n)), (x.stop, y(n))] for n in range(bq, queries, bq) if y(bq) - y.start >= 5
    ]
    down = [[(x(n), y.start), (x(n), y.stop)] for n in range(bk, keys, bk) if x(bk) - x.start >= 5]
    first, line = row // bq * bq, y(row + 0.5)
    current = (
        x(step * bk),
        y(first),
        max(x(step * bk + bk) - x(step * bk), 2),
        max(y(first + bq) - y(first), 2),
    )
    is_roomy = y(1) - y.start >= 6
    shapes += [
        Boxes(hidden, SKIPPED),
        Lines([*across, *down], "faint", 0.7, 0.7),
        Boxes([box], stroke="faint"),
        Boxes(
            [(x.start, y(row), width, y(1) - y.start) if is_roomy else (x.start, line, width, 0.5)],
            stroke=READ,
            thickness=2,
        ),
        Boxes([current], stroke=WRITTEN, thickness=2.5),
        Label((x.start - 5, y.start + height / 2), "q", "faint", "end"),
        Label((x.start + width / 2, 8), "k", "faint", "middle"),
        Target(box, "Click to choose a row and a key tile", ("row", queries), ("step", keys / bk)),
    ]
    sampled = ", sampled" if max(queries, keys) > SAMPLES else ""
    return Card(
        f"{queries:,} queries × {keys:,} keys",
        f"never stored whole{sampled}; click a row",
        max(x.stop + 3, 240),
        y.stop + 3,
        shapes,
    )


def _plot(
    title: str, series: Floats, step: int, corner: tuple[int, int], goal: float | None = None
) -> list[Shape]:
    """Solid up to the present step, and faint after it."""
    left, top = corner[1] * PLOT_WIDTH, corner[0] * PLOT_HEIGHT
    known = [
        *series[np.isfinite(series)].tolist(),
        *([goal] if goal is not None and math.isfinite(goal) else []),
    ]
    low, high = min(known, default=0), max(known, default=1)
    margin = 0.1 * (high - low) or 0.1 * abs(high) or 1
    x = Scale(-0.3, len(series) - 0.7, left + 52, left + PLOT_WIDTH - 14, whole=True)
    y = Scale(low - margin, high + margin, top + PLOT_HEIGHT - 24, top + 18)
    shown = sorted({step, *np.linspace(0, len(series) - 1, PLOT_POINTS).astype(int).tolist()})
    points = {n: (x(n), y(float(series[n]))) for n in shown if np.isfinite(series[n])}
    shapes: list[Shape] = [
        *charts.frame(x, y, "key tile" * corner[0], "{:g}".format, number),
        Label(
            (left, top + 7),
            f"{title} = {number(series[step], 4)}",
            "warning" if np.isnan(series[step]) else "ink",
        ),
        Lines([[at for n, at in points.items() if n >= step]], "faint", 1, 0.6),
        Lines([[at for n, at in points.items() if n <= step]], READ, 2),
    ]
    if goal is not None and math.isfinite(goal):
        shapes.append(Lines([[(x.start, y(goal)), (x.stop, y(goal))]], GOOD, 1.5, dashed=True))
    for n, at in points.items():
        if n == step or len(points) <= 32:
            fill = WRITTEN if n == step else READ if n < step else "faint"
            shapes.append(
                Dot(
                    at,
                    4.5 if n == step else 2.5,
                    fill,
                    tip=f"tile {n}: {number(series[n], 4)}",
                    sets={"step": n},
                )
            )
    return shapes


def plots(steps: Steps, step: int, answer: float, caption: str) -> Card:
    shapes = [
        *_plot("running max m", steps.top[1:], step, (0, 0)),
        *_plot("rescale factor α", steps.factor[1:], step, (0, 1)),
        *_plot("running sum l", steps.total[1:], step, (1, 0)),
        *_plot("output acc / l", steps.out[1:], step, (1, 1), answer),
    ]
    return Card("", caption, 2 * PLOT_WIDTH, 2 * PLOT_HEIGHT + 8, shapes)


def headline(steps: Steps, answer: float, size: float) -> Headline:
    end = number(steps.out[-1], 4)
    if _is_right(steps, answer, size):
        return Headline("output", f"{end}, exact")
    return Headline("output", f"{end}, not {number(answer, 4)}", is_bad=True)


def _is_right(steps: Steps, answer: float, size: float) -> bool:
    return abs(float(steps.out[-1]) - answer) <= 1e-4 * size


def _verdict(
    steps: Steps, answer: float, size: float, rescales: bool, subtracts: bool
) -> tuple[str, str]:
    end = float(steps.out[-1])
    if not np.isfinite(steps.largest).any() and not end:
        return "This row attends to nothing, so its output is 0.", "faint"
    if _is_right(steps, answer, size):
        luck = "" if rescales or not subtracts else " This row's max never rises; try another."
        luck = luck if subtracts else " Raise the scores until exp overflows."
        return f"The last tile leaves {number(end, 4)}, the exact answer.{luck}", "faint"
    why = (
        "exp has left the range of f32"
        if not subtracts
        else "old tiles keep too much weight"
        if not rescales
        else "the data is not finite"
    )
    return f"Wrong: it ends on {number(end, 4)}, not {number(answer, 4)}, as {why}.", "warning"


def update(
    steps: Steps,
    step: int,
    answer: float,
    size: float,
    *,
    is_skipped: bool,
    rescales: bool,
    subtracts: bool,
) -> Card:
    """`size` is that of the values, against which an error is judged."""
    old, new = (
        {name: number(series[n], 4) for name, series in steps._asdict().items()}
        for n in (step, step + 1)
    )
    m = f"max(m, max s)        = max({old['top']}, {new['largest']}) = {new['top']}"
    alpha = f"exp(old m − m)       = exp({old['top']} − {new['top']}) = {new['factor']}"
    lines = [
        f"m   = {m if subtracts else '0, as the subtraction is off'}",
        f"α   = {alpha if rescales else '1, as the rescale is off'}",
        f"l   = α·l + Σ exp(s − m)   = {new['factor']} × {old['total']} + {new['weights']} = "
        f"{new['total']}",
        f"acc = α·acc + Σ exp(s−m)·v = {new['factor']} × {old['acc']} + {new['products']} = "
        f"{new['acc']}",
        f"out = acc / l              = {new['acc']} / {new['total']} = "
        f"{number(steps.out[step + 1], 4)}",
    ]
    if steps.largest[step + 1] == -np.inf:
        lines = [f"m, l and acc stay {new['top']}, {new['total']} and {new['acc']}."]
    what = (
        "is skipped: the rule hides all of it"
        if is_skipped
        else "is all masked for this row"
        if len(lines) == 1
        else "has scores s and values v"
    )
    width = max(charts.code_width(max(map(len, lines))) + 16, 550)
    shapes = [
        Boxes([(0, 0, width, 5 * ROW + 8)], "blank"),
        *charts.code([line.replace("+ −", "− ").replace("− −", "+ ") for line in lines], 4, 8),
        *charts.paragraphs(
            [_verdict(steps, answer, size, rescales, subtracts)], width, 5 * ROW + 12
        ),
    ]
    return Card("", f"key tile {step} {what}", width, 5 * ROW + 40, shapes)


def against_naive(flash: Cost, naive: Cost) -> Card:
    width, room = 320, flash._room()[SHARED]
    pairs = (("flash", flash), ("naive", naive))
    traffic = [
        Bar(name, [(moved(cost), "faint")], figures.traffic(moved(cost))) for name, cost in pairs
    ]
    shared = [
        Bar(name, [(used, "warning" if used > room else GOOD)], figures.capacity(used))
        for name, cost in pairs
        for used in [cost.footprint[SHARED]]
    ]
    times = moved(naive) / max(moved(flash), 1)
    shapes = [
        Label((0, 8), f"Global traffic: naive moves {times:.3g}× as much"),
        *charts.bars(traffic, max(moved(flash), moved(naive)), width, ROW),
        Label(
            (0, 3 * ROW + 18),
            f"Shared memory per block, of {figures.capacity(room)} on {flash.machine.name}",
        ),
        *charts.bars(shared, room, width, 4 * ROW + 10),
    ]
    return Card("", "counted for all heads, with the same tiles", width, 6 * ROW + 14, shapes)
