"""A kernel's cost as cards: traffic, footprint against capacity, and the roofline."""

import math

from tilexplore import figures
from tilexplore.analysis.cost import Cost
from tilexplore.analysis.timing import bandwidth
from tilexplore.ir.program import Program
from tilexplore.ir.values import GLOBAL, REGISTERS, SHARED
from tilexplore.ui import charts
from tilexplore.ui.charts import GOOD, READ, ROW, WRITTEN, Bar, Key, Scale, swatch
from tilexplore.ui.drawing import Card, Dot, Label, Lines, Rectangle, Shape
from tilexplore.ui.scene import Headline

WIDTH, HEIGHT = 288, 150


def moved(cost: Cost, tier: str = GLOBAL) -> int:
    return cost.read[tier] + cost.written[tier]


def at_most(cost: Cost, figure: str) -> str:
    return f"at most {figure}" if cost.is_upper_bound and figure[:2] != "0 " else figure


def with_caveat(cost: Cost, text: str) -> str:
    """For any text that gives a modelled time."""
    return f"{text}; {cost._caveat}" if cost._caveat else text


def basis(traced: Program, cost: Cost) -> str:
    if cost.is_upper_bound:
        return "at most, for any data"
    return "for this data" if traced.variables else "from shapes alone"


def fullest(cost: Cost) -> tuple[str, float]:
    """The tier of which a block takes the largest share, and that share."""
    shares = {tier: cost.footprint[tier] / max(room, 1) for tier, room in cost._room().items()}
    return max(shares.items(), key=lambda each: each[1])


def headline(cost: Cost) -> list[Headline]:
    room, (tier, _) = cost._room(), fullest(cost)
    used = f"{figures.capacity(cost.footprint[tier])} of {figures.capacity(room[tier])} {tier}"
    time = at_most(cost, figures.seconds(cost.seconds))
    return [
        Headline("traffic", at_most(cost, figures.traffic(moved(cost)))),
        Headline("footprint", used + ": does not fit" * (not cost.fits), not cost.fits),
        Headline("modelled time", with_caveat(cost, f"{time}, {cost.bound}-bound")),
    ]


def keys(cost: Cost) -> list[Key]:
    """For the colour of the footprint and the roofline."""
    fits: list[Key] = [(swatch(GOOD), f"fits {cost.machine.name}")]
    return fits if cost.fits else [*fits, (swatch("warning"), "does not fit")]


def traffic(traced: Program, cost: Cost, scale: float) -> Card:
    """The bars keep their `scale` while they fit it, so that they move with the sliders."""

    def bar(label: str, read: int, written: int, *, bold: bool = False) -> Bar:
        return Bar(label, [(read, READ), (written, WRITTEN)], figures.traffic(read + written), bold)

    listed = [
        bar(GLOBAL, cost.read[GLOBAL], cost.written[GLOBAL], bold=True),
        *(
            bar(f"   {name}", count, cost.written_to[name])
            for name, count in cost.read_from.items()
        ),
        bar(SHARED, cost.read[SHARED], cost.written[SHARED], bold=True),
    ]
    shapes = charts.bars(listed, max(scale, moved(cost), moved(cost, SHARED)), WIDTH)
    once = sum(
        math.prod(each.shape) * value.bits / 8
        for each, value in zip(traced.operands, traced.values, strict=True)
    )
    ratio = moved(cost) / (once or 1)
    times = at_most(cost, f"{ratio:,.1f}×" if ratio >= 0.1 else f"{ratio:.2g}×")
    note = f"Global traffic is {times} the operands' size." if once else ""
    notes = charts.paragraphs([(note, "faint")], WIDTH, len(listed) * ROW + 6)
    return Card(
        "Traffic",
        "counted, with no cache",
        WIDTH,
        max(HEIGHT, len(listed) * ROW + 8 + 16 * len(notes)),
        [*shapes, *notes],
    )


def footprint(cost: Cost) -> Card:
    listed = []
    for tier, room in cost._room().items():
        used = cost.footprint[tier]
        color = "warning" if used > room else GOOD
        listed.append(
            Bar(
                tier,
                [(used / max(room, 1), color)],
                f"{figures.capacity(used)} of {figures.capacity(room)}",
            )
        )
    texts = [(excess, "warning") for excess in cost._excesses()]
    if fit := cost.occupancy:
        blocks = f"{fit.blocks} block{'s' * (fit.blocks != 1)} of {cost.threads} threads"
        texts.append(
            (
                f"{blocks} per SM, limited by {' and '.join(fit.limited_by)}: {fit.fraction:.0%} "
                "occupancy.",
                "faint",
            )
        )
    texts += [
        (f"Line {each.line}: {each.ways}-way bank conflict.", "warning")
        if each.ways > 1
        else (f"Line {each.line}: no bank conflict.", "faint")
        for each in cost.conflicts
    ]
    notes = charts.paragraphs(list(dict.fromkeys(texts)), WIDTH, len(listed) * ROW + 6)
    caption = f"of one block on {cost.machine.name}; {REGISTERS} are modelled"
    height = max(HEIGHT, len(listed) * ROW + 8 + 16 * len(notes))
    return Card("Footprint", caption, WIDTH, height, [*charts.bars(listed, 1, WIDTH), *notes])


def roofline(cost: Cost) -> Card:
    """The slope is HBM's, so the kernel stands at its FLOPs for each byte that L2 does not save."""
    caption = f"modelled on {cost.machine.name}"
    speed, computing = bandwidth(cost.machine, GLOBAL), cost.seconds_for["compute"]
    if not computing or not math.isfinite(speed):
        note = "No tx.dot runs, so there are no FLOPs to count."
        lines = charts.paragraphs(
            [(note if not computing else "This machine states no bandwidth.", "faint")], WIDTH
        )
        return Card("Roofline", caption, WIDTH, HEIGHT, lines)
    peak, reached = cost.flops / computing / 1e12, cost.flops / cost.seconds / 1e12
    ridge, intensity = peak * 1e12 / speed, cost.flops / max(cost.hbm_bytes, 1)
    most = max(1000, 3 * ridge, intensity, cost.intensity)
    x = Scale(min(0.5, intensity / 3, cost.intensity / 3), most, 38, WIDTH - 16, log=True)
    y = Scale(min(x.low * speed / 1e12, reached), 2 * peak, HEIGHT - 34, 14, log=True)
    roof = [(x(x.low), y(x.low * speed / 1e12)), (x(ridge), y(peak)), (x(x.high), y(peak))]
    at, uncached = (x(intensity), y(reached)), (x(cost.intensity), y(reached))
    # Right of the point there is always room under the roof.
    label = (min(at[0] + 8, WIDTH - 92), at[1] + 15 if at[1] + 23 < y.start else at[1] - 11)
    shapes: list[Shape] = [
        *charts.frame(x, y, "FLOPs per byte of HBM traffic", "{:g}".format, "{:g}".format),
        Label((0, 5), "TFLOP/s", "faint"),
        Label((WIDTH, 5), cost._caveat, "faint", "end", 9),
        Lines([roof], "ink", 1.5),
        Lines([[uncached, at]], "faint", dashed=True),
        Dot(uncached, 3.5, "paper", "faint", f"{cost.intensity:.3g} FLOPs per byte asked for"),
        Dot(
            at,
            5,
            GOOD if cost.fits else "warning",
            "ink",
            f"{intensity:.3g} FLOPs per byte of HBM, {reached:.3g} TFLOP/s",
        ),
        Label(label, f"{intensity:,.{0 if intensity >= 100 else 1}f} per byte"),
    ]
    return Card("Roofline", caption, WIDTH, HEIGHT, shapes)


def _uncached(box: Rectangle) -> list[Shape]:
    return [Dot((box[0] + box[2] / 2, box[1] + box[3] / 2), 3.5, "paper", "faint")]


def roofline_keys(cost: Cost) -> list[Key]:
    is_saved = cost.flops and cost.hbm_bytes < 0.8 * moved(cost)
    return [(_uncached, "per byte asked for")] if is_saved else []
