"""One block along time: when each step's tiles are asked for, copied, and worked on."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from tilexplore import figures
from tilexplore.analysis.advice import counted
from tilexplore.analysis.cost import Cost
from tilexplore.analysis.timing import Launch, Pipeline
from tilexplore.ui import charts
from tilexplore.ui.charts import GOOD, READ, ROW, Bar, Key, Scale, swatch
from tilexplore.ui.drawing import Boxes, Card, Label, Lines, Rectangle, Shape
from tilexplore.ui.explorers.tiling.time_view import OTHER

STEPS, WIDTH, LEFT, PITCH, SMALL = 8, 840, 62, 15, 270
KEYS: list[Key] = [
    (swatch(OTHER, opacity=0.45), "asked for, and on its way"),
    (swatch(READ), "copy"),
    (charts.dashes("faint"), "waits its turn"),
    (swatch(GOOD), "products and other work"),
]


class Step(NamedTuple):
    """When a step's tiles are asked for, when their copy starts, and when the work on them does."""

    asked: float
    copied: float
    worked: float


def steps(pipeline: Pipeline, count: int) -> list[Step]:
    """A step asks for its tiles when the one that had its buffer ends. Copies go one at a time."""
    found: list[Step] = []
    depth, free = math.ceil(pipeline.depth - 1e-9), 0.0
    for n in range(count):
        asked = found[n - depth].worked + pipeline.compute if n >= depth else 0
        copied = max(asked + pipeline.latency, free)
        free = copied + pipeline.copy
        found.append(Step(asked, copied, pipeline.latency + pipeline.copy + n * pipeline.interval))
    return found


def chart(launch: Launch) -> Card:
    pipeline = launch.pipeline
    listed = steps(pipeline, min(round(pipeline.steps), STEPS))
    # The axis is as long as one buffer needs, so that the picture shrinks as depth grows.
    end = max(
        len(listed) * (pipeline.latency + pipeline.copy + pipeline.compute),
        listed[-1].worked + pipeline.compute,
    )
    x = Scale(0, end, LEFT, WIDTH - 24)
    lanes = len(listed) * PITCH + 10
    bottom = lanes + 2 * PITCH + 2

    def box(start: float, seconds: float, top: float) -> Rectangle:
        length = x(start + seconds) - x(start)
        return x(start), top + 2, max(length - 0.6, 1) * bool(seconds), PITCH - 4

    def boxes(starts: list[float], seconds: float, lane: float) -> list[Rectangle]:
        own = [box(at, seconds, n * PITCH) for n, at in enumerate(starts)]
        return own + [box(at, seconds, lane) for at in starts]

    middles = [(n + 0.5) * PITCH for n in range(len(listed))]
    rows = list(zip(listed, middles, strict=True))
    shapes: list[Shape] = [
        Lines([[(x(t), 0), (x(t), bottom)] for t in x.ticks()], "grey"),
        *(Label((x(t), bottom + 9), figures.seconds(t), "faint", "middle", 10) for t in x.ticks()),
        *(Label((0, y), f"step {n}", "faint") for n, y in enumerate(middles)),
        Label((0, lanes + PITCH / 2), "copies"),
        Label((0, lanes + 1.5 * PITCH), "work"),
        Lines([[(0, lanes - 5), (x.stop, lanes - 5)]], "grey"),
        Lines(
            [[(x(e.copied + pipeline.copy), y), (x(e.worked), y)] for e, y in rows],
            "faint",
            dashed=True,
        ),
        Boxes(
            [box(e.asked, e.copied - e.asked, y - PITCH / 2) for e, y in rows], OTHER, opacity=0.45
        ),
        Boxes(boxes([e.copied for e in listed], pipeline.copy, lanes), READ),
        Boxes(boxes([e.worked for e in listed], pipeline.compute, lanes + PITCH), GOOD),
    ]
    count = counted(round(pipeline.steps), "step")
    title = f"The first {len(listed)} of {count}" if len(listed) < round(pipeline.steps) else count
    return Card(title, f"at depth {pipeline.depth:.3g}", WIDTH, bottom + 17, shapes)


def one_step(launch: Launch) -> Card:
    pipeline = launch.pipeline
    parts = {
        "latency": (pipeline.latency, OTHER),
        "copy": (pipeline.copy, READ),
        "work": (pipeline.compute, GOOD),
    }
    listed = [Bar(name, [part], figures.seconds(part[0])) for name, part in parts.items()]
    if round(pipeline.steps) < 2:
        text = "A block takes one step, so there is nothing to fetch ahead."
    else:
        text = (
            f"A step ends every {figures.seconds(pipeline.interval)}, and the block works for "
            f"{pipeline.compute / pipeline.interval:.0%} of that."
        )
    if launch.resident > 1:
        text += f" An SM can hold {launch.resident} blocks, which fill each other's waits."
    notes = charts.paragraphs([(text, "faint")], SMALL, len(listed) * ROW + 2)
    shapes = [*charts.bars(listed, sum(each for each, _ in parts.values()), SMALL), *notes]
    return Card("One step", "", SMALL, len(listed) * ROW + 4 + 16 * len(notes), shapes)


def depths(keyword: str | None, now: object, costs: Mapping[int, Cost]) -> Card:
    """The whole kernel's time at each setting of the `keyword` that sets its depth."""
    if not costs:
        text = (
            "No keyword of this kernel sets a depth. For a slider, give it one, and pass it to "
            "each stage in its walk:"
        )
        notes = charts.paragraphs([(text, "faint")], SMALL)
        example = charts.code(["x[step].stage(depth=depth)"], 16 * len(notes) + 4)
        return Card("Other depths", "", SMALL, 16 * len(notes) + 4 + ROW, [*notes, *example])
    listed = [
        Bar(
            f"{keyword}={depth}",
            [(each.seconds, "ink" if depth == now else OTHER)] * each.fits,
            figures.seconds(each.seconds) if each.fits else "does not fit",
            depth == now,
        )
        for depth, each in costs.items()
    ]
    shapes = charts.bars(listed, max(each.seconds * each.fits for each in costs.values()), SMALL)
    return Card("The whole kernel", "", SMALL, len(listed) * ROW, shapes)
