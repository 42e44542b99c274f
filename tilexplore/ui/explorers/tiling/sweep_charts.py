"""A Sweep as charts: the time of each tiling that ran, and the model of them all."""

import math
from collections.abc import Iterator, Sequence

from tilexplore import figures
from tilexplore.api.timing import device, name_of
from tilexplore.api.tuning import Sweep, Trial
from tilexplore.ui import charts
from tilexplore.ui.charts import GOOD, READ, ROW, Scale
from tilexplore.ui.drawing import Card, Dot, Label, Lines, Point, Shape, text_width
from tilexplore.ui.explorers.tiling.costs import fullest, moved

WIDTH, HEIGHT, TRACK = 350, 196, 150
# Dots keep this far apart, so that each can be seen and clicked.
APART = 6.5
# How each kind of trial is drawn, from the back to the front.
KINDS = {
    "too big": Dot((0, 0), 2.5, "paper", "faint"),
    "not run": Dot((0, 0), 2.8, "faint"),
    "ruled out": Dot((0, 0), 3.5, "warning", "ink", square=True),
    "timed": Dot((0, 0), 3.8, READ, "ink"),
    "best": Dot((0, 0), 5, GOOD, "ink"),
}


def _kind(trial: Trial, sweep: Sweep) -> str:
    if trial is sweep.best:
        return "best"
    if trial.fault or trial.seconds is not None:
        return "ruled out" if trial.fault else "timed"
    return "not run" if trial.cost.fits else "too big"


def _dot(kind: str, at: Point, trial: Trial | None = None) -> Dot:
    style = KINDS[kind]
    tip, tiles = (_tip(trial), trial.tiles) if trial else ("", {})
    return Dot(at, style.radius, style.fill, style.stroke, tip, tiles, style.square)


def _tip(trial: Trial) -> str:
    measured = "" if trial.seconds is None else f"; measured {figures.seconds(trial.seconds)}"
    fit = "" if trial.cost.fits else "; does not fit"
    usual = figures.traffic(moved(trial.cost)) + measured + fit
    return f"{trial.name}: {trial.fault or trial.skipped or usual}"


def _free_place(at: Point, taken: Sequence[Point]) -> Point:
    """The nearest on a sunflower spiral round `at` that no other dot covers."""
    turn = math.pi * (3 - math.sqrt(5))
    spiral = (
        (at[0] + radius * math.cos(n * turn), at[1] + radius * math.sin(n * turn))
        for n in range(16 * len(taken) + 1)
        for radius in [APART * math.sqrt(n) / 2]
    )
    return next((p for p in spiral if all(math.dist(p, other) >= APART for other in taken)), at)


def _log_scale(values: Sequence[float], start: float, stop: float) -> Scale:
    """With room round the values, and wide enough for two ticks."""
    low, high = min(values), max(values)
    margin = max(1.6, math.sqrt(7 * low / high))
    return Scale(low / margin, high * margin, start, stop, log=True)


def _legend(kinds: Sequence[str], y: float) -> Iterator[Shape]:
    x = 6.0
    for kind in kinds:
        yield _dot(kind, (x, y))
        yield Label((x + 9, y), kind)
        x += 24 + text_width(kind)


def modelled(sweep: Sweep) -> Card:
    """Less traffic takes more room on chip, until a block no longer fits."""
    places = [(max(moved(e.cost), 1), max(100 * fullest(e.cost)[1], 1e-3)) for e in sweep.trials]
    x = _log_scale([traffic for traffic, _ in places], 46, WIDTH - 24)
    y = _log_scale([share for _, share in places], HEIGHT - 52, 16)
    shapes = [
        *charts.frame(x, y, "global traffic", figures.traffic, "{:g}%".format),
        Label((0, 5), f"footprint, of what {sweep.machine.name} has for a block", "faint"),
    ]
    if y.low < 100 < y.high:
        shapes.append(Lines([[(x.start, y(100)), (x.stop, y(100))]], "warning", dashed=True))
    kinds = [_kind(each, sweep) for each in sweep.trials]
    dots: list[Dot] = []
    for n in sorted(range(len(kinds)), key=lambda n: -list(KINDS).index(kinds[n])):
        at = _free_place((x(places[n][0]), y(places[n][1])), [each.at for each in dots])
        dots.append(_dot(kinds[n], at, sweep.trials[n]))
    legend = _legend([kind for kind in reversed(KINDS) if kind in kinds], HEIGHT - 7)
    caption = "each tiling, modelled; click one to go there"
    return Card("Sweep", caption, WIDTH, HEIGHT, [*shapes, *reversed(dots), *legend])


def measured(sweep: Sweep) -> list[Card]:
    """A row for each tiling that ran, fastest first."""
    if not (ran := sweep.ran):
        return []
    left = max(text_width(each.name, bold=True) for each in ran) + 10
    x = Scale(0, max(each.seconds or 0 for each in ran) or 1, left, left + TRACK)
    shapes: list[Shape] = [Lines([[(left, 0), (left, ROW * len(ran))]], "grey")]
    for n, trial in enumerate(ran):
        kind, at = _kind(trial, sweep), (x(trial.seconds or 0), (n + 0.5) * ROW)
        text = figures.seconds(trial.seconds) if trial.seconds else kind
        shapes += [
            Label((left - 10, at[1]), trial.name, anchor="end", bold=kind == "best"),
            Lines([[(left, at[1]), at]], KINDS[kind].fill, 2),
            _dot(kind, at, trial),
            Label((at[0] + 9, at[1]), text, bold=kind == "best"),
        ]
    caption = f"a call on {device()}, through {name_of(sweep.back_end)}"
    return [Card("Measured", caption, left + TRACK + 60, ROW * len(ran), shapes)]
