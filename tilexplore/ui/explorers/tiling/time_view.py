"""Where a kernel's modelled time goes, unit by unit, and what to try."""

from collections.abc import Sequence

from tilexplore import figures
from tilexplore.analysis import timing
from tilexplore.analysis.cost import Cost
from tilexplore.ir.values import GLOBAL, SHARED
from tilexplore.machines import L2
from tilexplore.ui import charts
from tilexplore.ui.charts import ROW, Bar, Key, swatch
from tilexplore.ui.drawing import Card, Label, Lines, Section, Shape, text_width
from tilexplore.ui.explorers.tiling import costs

BINDS, OTHER = "#aa66cc", "#8d99a6"
MEANINGS = {
    timing.COMPUTE: "products, on the units for their type",
    timing.ARITHMETIC: "elementwise steps and reductions",
    timing.EXPONENTIALS: "exp, log and division",
    SHARED: "shared memory, with its conflicts",
    L2: "all that blocks ask of global memory",
    GLOBAL: "HBM: the part that L2 does not save",
    timing.LATENCY: "waits that nothing hides",
    timing.PARALLELISM: "idle SMs, as in a last wave that is not full",
    timing.LAUNCH: "starting each grid",
}
GROUPS = {"Each unit alone needs": timing.UNITS, "Each wait adds": timing.WAITS}
KEYS: list[Key] = [(swatch(BINDS), "binds"), (swatch(OTHER), "takes less")]
CHART, MEANING = 480, 260


def modelled(title: str, cost: Cost) -> str:
    """The heading of a section that gives modelled times."""
    return costs.with_caveat(cost, f"{title}, modelled on {cost.machine.name}")


def _bars(cost: Cost, names: Sequence[str]) -> list[Bar]:
    return [
        Bar(
            name,
            [(cost.seconds_for[name], BINDS if name == cost.bound else OTHER)],
            figures.seconds(cost.seconds_for[name]),
            name == cost.bound,
        )
        for name in names
    ]


def brief(cost: Cost, width: float = 270, causes: int = 5) -> Card:
    """The longest causes, beside the whole."""
    longest = sorted(cost.seconds_for, key=cost.seconds_for.__getitem__, reverse=True)[:causes]
    whole = Bar("in all", [(cost.seconds, "faint")], figures.seconds(cost.seconds))
    listed = [whole, *_bars(cost, longest)]
    shapes = charts.bars(listed, cost.seconds, width)
    return Card("Time", "its longest causes", width, len(listed) * ROW, shapes)


def strip(cost: Cost) -> Card:
    """The least of it: three causes, and beside them the first thing to try."""
    bars, words = brief(cost, 230, 3), charts.paragraphs(_to_try(cost)[:1], 250, left=246)
    return Card("", "", 496, max(bars.height, 16 * len(words)), [*bars.shapes, *words])


def _causes(cost: Cost) -> Card:
    whole = Bar("in all", [(cost.seconds, "faint")], figures.seconds(cost.seconds))
    listed = [whole]
    notes: list[Shape] = [
        Label((CHART + 16, ROW / 2), "not their sum, as the units work at once", "faint")
    ]
    for heading, names in GROUPS.items():
        top = (len(listed) + 1) * ROW
        notes += [
            Label((0, top - 7), heading, "faint"),
            Lines([[(text_width(heading) + 8, top - 7), (CHART, top - 7)]], "grey"),
        ]
        for n, name in enumerate(names):
            at, binds = (CHART + 16, top + (n + 0.5) * ROW), name == cost.bound
            notes.append(Label(at, MEANINGS[name], "ink" if binds else "faint"))
        listed += [Bar("", [], ""), *_bars(cost, names)]
    shapes = [*charts.bars(listed, cost.seconds, CHART), *notes]
    title = f"{costs.at_most(cost, figures.seconds(cost.seconds))}, {cost.bound}-bound"
    return Card(title, "", CHART + 16 + MEANING, len(listed) * ROW, shapes)


def _to_try(cost: Cost) -> list[tuple[str, str]]:
    """Sentences, each with its colour."""
    if not cost._launches:
        return [("Nothing runs at these sizes.", "faint")]
    return (
        [(excess, "warning") for excess in cost._excesses()]
        or [(f"→ {text}", "ink") for text in cost._advice]
        or [("No change stands out: no wait is long, and the busiest unit wastes little.", "faint")]
    )


def advice(cost: Cost, width: float) -> Card:
    lines: list[Label] = []
    for n, each in enumerate(_to_try(cost)):
        lines += charts.paragraphs([each], width, 16 * len(lines) + 6 * n)
    return Card("What to try", "", width, lines[-1].at[1] + 10, lines)


def _launches(cost: Cost) -> Card:
    shown = sorted(enumerate(cost._launches), key=lambda each: -each[1].seconds)[:6]
    listed = [
        Bar(f"launch {n + 1}", [(each.seconds, "faint")], figures.seconds(each.seconds))
        for n, each in sorted(shown, key=lambda each: each[0])
    ]
    title = "Launches" if len(shown) == len(cost._launches) else "The longest launches"
    shapes = charts.bars(listed, cost.seconds, costs.WIDTH)
    return Card(title, "one after another", costs.WIDTH, len(listed) * ROW, shapes)


def sections(cost: Cost) -> list[Section]:
    beside = _launches(cost) if len(cost._launches) > 1 else costs.footprint(cost)
    return [
        Section(modelled("Where the time goes", cost), [_causes(cost)]),
        Section(
            "Advice and limits",
            [advice(cost, costs.WIDTH), beside, costs.roofline(cost)],
            first=True,
        ),
    ]
