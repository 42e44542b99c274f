"""What Run and Sweep have found, as cards and as a verdict."""

import textwrap
from collections.abc import Iterator

from tilexplore import figures
from tilexplore.api.inside import inside
from tilexplore.ui import charts
from tilexplore.ui.charts import GOOD, READ, Scale
from tilexplore.ui.drawing import Card, Dot, Label, Shape
from tilexplore.ui.explorers.tiling.costs import moved
from tilexplore.ui.explorers.tiling.jobs import Run, Sweep, Trial
from tilexplore.ui.explorers.tiling.timing import device
from tilexplore.ui.scene import Headline

TEXT_WIDTH, WIDTH, HEIGHT = 350, 430, 190


def _text_card(title: str, caption: str, texts: list[tuple[str, str]]) -> Card:
    lines = charts.paragraphs(texts, TEXT_WIDTH)
    return Card(title, caption, TEXT_WIDTH, 16 * len(lines) + 2, lines)


def of_run(run: Run) -> Card:
    texts = []
    if run.first_call is not None:
        texts.append(
            (f"The first call took {figures.seconds(run.first_call)}, with any compiling.", "ink")
        )
    if run.report is not None:
        texts.append((str(run.report), "ink" if run.report else "warning"))
    if run.seconds is not None:
        flops = run.traced.cost().flops
        rate = f", or {figures.flops(flops / run.seconds)}/s" if flops else ""
        texts.append((f"A call takes {figures.seconds(run.seconds)}{rate}.", "ink"))
    texts.append((run.error, "warning"))
    return _text_card("Run", f"measured here, on {device()}, through XLA", texts)


def run_verdict(run: Run) -> Headline:
    if run.report is not None and not run.report:
        return Headline("Run", "its check found a fault", is_bad=True)
    if run.error:
        return Headline("Run", textwrap.shorten(run.error, 100, placeholder="…"), is_bad=True)
    if run.seconds is None:
        return Headline("Run", f"{run.task}…")
    check = "agrees with its reference" if inside(run.traced).has_reference else "passes its checks"
    return Headline("Run", f"{check}; {figures.seconds(run.seconds)} a call")


def sweep_verdict(sweep: Sweep) -> Headline:
    best, faulty = sweep.best, sum(bool(each.fault) for each in sweep.trials)
    if best and best.seconds:
        lead = "best so far" if sweep.task or sweep.is_stopped else "best"
        text = f"{lead} {best.name}, {figures.seconds(best.seconds)}"
    elif best:
        text = f"modelled best {best.name}; not run"
    else:
        text = f"{sweep.task}…" if sweep.task else "no tiling was timed"
    is_bad = bool(faulty or not (best or sweep.task))
    return Headline("Sweep", text + f"; {faulty} wrong or failed" * bool(faulty), is_bad)


def _dot(trial: Trial, at: tuple[float, float], best: Trial | None) -> Dot:
    measured = "" if trial.seconds is None else f"; measured {figures.seconds(trial.seconds)}"
    tip = f"{trial.name}: {figures.traffic(moved(trial.cost))}{measured}" + "; does not fit" * (
        not trial.cost.fits
    )
    if trial.fault:
        return Dot(
            at, 4, "warning", "ink", f"{trial.name}: {trial.fault}", trial.tiles, square=True
        )
    if trial.seconds is None and trial is not best:
        return Dot(at, 3, "faint" if trial.cost.fits else "warning", "none", tip, trial.tiles)
    return Dot(
        at, 6 if trial is best else 4.5, GOOD if trial is best else READ, "ink", tip, trial.tiles
    )


def of_sweep(sweep: Sweep) -> list[Card]:
    if not sweep.trials:
        return []
    traffic = [max(moved(each.cost), 1) for each in sweep.trials]
    times = [each.seconds for each in sweep.trials if each.seconds]
    x = Scale(min(traffic) / 1.5, max(traffic) * 1.5, 76, WIDTH - 24, log=True)
    y = Scale(0, 1.15 * max(times, default=1), HEIGHT - 70, 16)
    best, rows = sweep.best, {True: HEIGHT - 56, False: HEIGHT - 43}
    grid = Scale(
        0, y.high * (rows[False] + 8 - y.stop) / (y.start - y.stop), rows[False] + 8, y.stop
    )
    shapes: list[Shape] = [
        *charts.frame(
            x, grid, "modelled global traffic", figures.traffic, lambda _: "", horizontal=False
        ),
        *(
            Label((x.start - 5, y(t)), figures.seconds(t), "faint", "end", 10)
            for t in y.ticks()
            if times
        ),
        Label((0, 5), "measured time" * bool(times), "faint"),
        Label((x.start - 5, rows[True]), "not run", "faint", "end", 10),
        Label((x.start - 5, rows[False]), "ruled out", "warning", "end", 10),
    ]
    for trial in sorted(sweep.trials, key=lambda each: each is best):
        height = y(trial.seconds) if trial.seconds else rows[trial.cost.fits and not trial.fault]
        shapes.append(_dot(trial, (x(moved(trial.cost)), height), best))
    chart = Card(
        "Sweep", "a dot is a tiling, blue if timed; click one to go there", WIDTH, HEIGHT, shapes
    )
    caption = "green; the sliders go there, unless you moved them"
    return [chart, _text_card("Best that fits", caption, list(_findings(sweep)))]


def _findings(sweep: Sweep) -> Iterator[tuple[str, str]]:
    """Sentences, each with its colour."""
    fitting, name = sum(each.cost.fits for each in sweep.trials), sweep.machine.name
    best, faulty = sweep.best, [each for each in sweep.trials if each.fault]
    yield f"{fitting} of {len(sweep.trials)} tilings fit {name}.", "ink"
    if modelled := sweep.best_modelled:
        time = figures.seconds(modelled.cost.seconds)
        yield f"Modelled best on {name}: {modelled.name}, in {time}.", "ink"
    if best and best.seconds:
        truth = (
            "the reference"
            if inside(sweep.traced).has_reference
            else "the tiling that Sweep began with"
        )
        time = figures.seconds(best.seconds)
        yield f"Measured best on {device()}: {best.name}, in {time}. It agrees with {truth}.", "ink"
    if faulty:
        count = f"{len(faulty)} of the {sweep.done - 1} that were run are wrong or failed (squares)"
        yield f"{count}. {faulty[0].name}: {faulty[0].fault}", "warning"
    if sweep.refusals:
        yield f"The kernel refuses {len(sweep.refusals)} more, such as {sweep.refusals[0]}", "faint"
    if sweep.is_stopped:
        yield "Stopped early, so this is the best so far.", "faint"
    if sweep.error:
        yield f"Nothing was run, so nothing is checked. {sweep.error}", "warning"
