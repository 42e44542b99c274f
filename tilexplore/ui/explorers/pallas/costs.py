"""A Pallas call's faults, traffic and VMEM, as cards and as headline figures."""

from collections.abc import Iterator

from tilexplore import figures
from tilexplore.ir.values import GLOBAL, SHARED
from tilexplore.pallas import tpu
from tilexplore.pallas.tiling import BlockCost, PallasTiling
from tilexplore.ui import charts
from tilexplore.ui.charts import GOOD, READ, ROW, WRITTEN, Bar
from tilexplore.ui.drawing import Card, Dot, Shape
from tilexplore.ui.scene import Headline

WIDTH, PROSE = 190, 440
LISTED = 4


def headline(tiling: PallasTiling, cost: BlockCost) -> Iterator[Headline]:
    kinds = ", ".join(dict.fromkeys(each.kind for each in tiling.faults))
    yield Headline("faults", kinds or "none found", bool(kinds))
    moved = "at most " * cost.is_upper_bound + figures.traffic(
        cost.read[GLOBAL] + cost.written[GLOBAL]
    )
    if len(cost.left_out) == len(cost.read_from):
        yield Headline("traffic", "not counted")
    else:
        yield Headline(
            "traffic", moved + f", without {', '.join(cost.left_out)}" * bool(cost.left_out)
        )
    if SHARED in cost.footprint:
        used, room = map(figures.capacity, (cost.footprint[SHARED], tiling._vmem_bytes))
        yield Headline("VMEM", f"{used} of {room}", not cost.fits)


def faults(tiling: PallasTiling) -> Iterator[Card]:
    shapes, top = list[Shape](), 0
    for fault in tiling.faults[:LISTED]:
        first = {"step": int(fault._places[0])} if len(fault._places) else {}
        lines = charts.paragraphs([(str(fault), "ink")], PROSE - 16, top, 16)
        shapes += [
            Dot(
                (6, top + 8), 5, charts.FAULT, tip="Go to its first step" * bool(first), sets=first
            ),
            *lines,
        ]
        top += 16 * len(lines) + 4
    if more := len(tiling.faults[LISTED:]):
        shapes += charts.paragraphs(
            [(f"{more} more are in e.value.faults.", "faint")], PROSE, top, 16
        )
    if shapes:
        has_steps = any(len(each._places) for each in tiling.faults)
        yield Card(
            "Faults",
            "click a dot to go to its step" * has_steps,
            PROSE,
            top + 16 * bool(more),
            shapes,
        )


def traffic(cost: BlockCost) -> Iterator[Card]:
    listed = [
        Bar(
            name,
            [(read, READ), (cost.written_to[name], WRITTEN)],
            figures.traffic(read + cost.written_to[name]),
        )
        for name, read in cost.read_from.items()
        if name not in cost.left_out
    ]
    if listed:
        most = max(sum(amount for amount, _ in bar.parts) for bar in listed)
        yield Card(
            "Traffic", "of all steps", WIDTH, ROW * len(listed), charts.bars(listed, most, WIDTH)
        )


def vmem(tiling: PallasTiling, cost: BlockCost) -> Iterator[Card]:
    taken = tpu.vmem_bytes(tiling._call) if SHARED in cost.footprint else {}
    buffers = {each.name: each.buffers for each in tiling._call.operands}
    listed = [
        Bar(
            name if name in buffers or "scratch" in name else f"{name} (scratch)",
            [(size, GOOD if cost.fits else "warning")],
            f"{count} × " * (count > 1) + figures.capacity(size / count),
        )
        for name, size in taken.items()
        for count in [buffers.get(name, 1)]
    ]
    if listed:
        shapes = charts.bars(listed, max(tiling._vmem_bytes, *taken.values()), WIDTH + 50)
        yield Card("VMEM", "padded to whole tiles", WIDTH + 50, ROW * len(listed), shapes)
