"""What Run and Sweep have found, as cards."""

from tilexplore.backends import figures
from tilexplore.ui import charts
from tilexplore.ui.charts import GOOD, READ, Scale
from tilexplore.ui.drawing import Card, Dot, Label, Shape
from tilexplore.ui.explorers.tiling.costs import moved
from tilexplore.ui.explorers.tiling.trials import Run, Sweep, Trial, device

TEXT_WIDTH, WIDTH, HEIGHT = 350, 430, 190


def _text_card(title: str, caption: str, texts: list[tuple[str, str]]) -> Card:
    lines = charts.paragraphs(texts, TEXT_WIDTH)
    return Card(title, caption, TEXT_WIDTH, 16 * len(lines) + 2, lines)


def of_run(run: Run) -> Card:
    texts = [(run.error, "warning")]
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
    return _text_card("Run", f"measured here, on {device()}, through XLA", texts)


def _dot(trial: Trial, at: tuple[float, float], best: Trial | None) -> Dot:
    measured = "" if trial.seconds is None else f"; measured {figures.seconds(trial.seconds)}"
    tip = f"{trial.name}: {figures.traffic(moved(trial.cost))}{measured}" + "; does not fit" * (
        not trial.cost.fits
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
        Label((x.start - 5, rows[False]), "too large", "warning", "end", 10),
    ]
    for trial in sorted(sweep.trials, key=lambda each: each is best):
        height = rows[trial.cost.fits] if trial.seconds is None else y(trial.seconds)
        shapes.append(_dot(trial, (x(moved(trial.cost)), height), best))
    chart = Card(
        "Sweep", "each dot is a tiling; click one to set the sliders", WIDTH, HEIGHT, shapes
    )
    fitting, name = sum(each.cost.fits for each in sweep.trials), sweep.machine.name
    texts = [(f"{fitting} of {len(sweep.trials)} tilings fit {name}.", "ink")]
    if modelled := sweep.best_modelled:
        texts.append(
            (
                f"Modelled best on {name}: {modelled.name}, in "
                f"{figures.seconds(modelled.cost.seconds)}.",
                "ink",
            )
        )
    if best and best.seconds:
        texts.append(
            (
                f"Measured best on {device()}: {best.name}, in {figures.seconds(best.seconds)}.",
                "ink",
            )
        )
    texts.append((f"Nothing more is measured. {sweep.error}" * bool(sweep.error), "warning"))
    return [
        chart,
        _text_card(
            "Best that fits", "green in the chart, and set on the sliders at the end", texts
        ),
    ]
