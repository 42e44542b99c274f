"""A compiled kernel as cards: its figures beside the model's, and what it makes use of."""

import math
from collections.abc import Sequence

from tilexplore import figures
from tilexplore.analysis.footprint import SPARE_REGISTERS
from tilexplore.api import timing
from tilexplore.api.compiled import Compiled
from tilexplore.api.inside import origin
from tilexplore.ir.values import REGISTERS, SHARED
from tilexplore.ui import charts
from tilexplore.ui.charts import GOOD, READ, ROW, Bar
from tilexplore.ui.drawing import Card, Dot, Label, Shape, text_width
from tilexplore.ui.scene import Headline

FIGURES_WIDTH, FEATURES_WIDTH = 270, 440
# The registers that fill a bar: about the most that one thread may have.
REGISTER_TRACK = 256


def cannot_start(built: Compiled) -> bool:
    return built.shared_bytes > origin(built).module.shared.target.shared_bytes


def headline(built: Compiled) -> Headline:
    text = (
        f"{built.registers} registers, {built.spills or 'none'} spilled, "
        f"{figures.capacity(built.shared_bytes)} shared"
    )
    is_stuck = cannot_start(built)
    return Headline("Triton", text + ": cannot start" * is_stuck, is_stuck or bool(built.spills))


def beside_model(built: Compiled) -> Card:
    traced, module = origin(built)
    target = module.shared.target
    cost = traced.cost(timing.model_of(target), threads=built.threads)
    excess = max(cost.footprint[REGISTERS] - cost._room()[REGISTERS], 0)
    spills = math.ceil(excess / 4 / cost.threads)
    registers = math.ceil(cost.footprint[REGISTERS] / 4 / cost.threads) + SPARE_REGISTERS - spills
    room = f"shared memory, of {figures.capacity(target.shared_bytes)}"

    def in_registers(label: str, held: int, spilled: int, color: str) -> Bar:
        text = f"{held}" + f" + {spilled} spilled" * bool(spilled)
        return Bar(label, [(held, color), (spilled, "warning")], text, color == READ)

    def in_shared(label: str, count: int, color: str) -> Bar:
        fill = "warning" if count > target.shared_bytes else color
        return Bar(label, [(count, fill)], figures.capacity(count), color == READ)

    longest = max(REGISTER_TRACK, built.registers + built.spills, registers + spills)
    own = [
        in_registers("Triton", built.registers, built.spills, READ),
        in_registers("model", registers, spills, "faint"),
    ]
    staged = [
        in_shared("Triton", built.shared_bytes, READ),
        in_shared("model", cost.footprint[SHARED], "faint"),
    ]
    fullest = max(target.shared_bytes, built.shared_bytes, cost.footprint[SHARED])
    shapes = [
        Label((0, ROW / 2), "registers of a thread", "faint"),
        *charts.bars(own, longest, FIGURES_WIDTH, ROW),
        Label((0, 3.5 * ROW + 6), room, "faint"),
        *charts.bars(staged, fullest, FIGURES_WIDTH, 4 * ROW + 6),
    ]
    caption = f"of one block of {built.threads} threads"
    return Card("Footprint", caption, FIGURES_WIDTH, 6 * ROW + 8, shapes)


def features(built: Compiled) -> Card:
    """Each with how it is used, or why not; and then what Triton decides for itself."""
    left = 26 + max(text_width(name, bold=True) for name in built.features)
    shapes: list[Shape] = []
    top = 0
    for name, (is_used, detail) in built.features.items():
        text = f"{'Yes' if is_used else 'No'}. {detail}"
        lines = charts.paragraphs([(text, "ink")], FEATURES_WIDTH - left, top, left)
        mark = Dot((6, top + 8), 4, GOOD) if is_used else Dot((6, top + 8), 3.5, "paper", "faint")
        shapes += [mark, Label((17, top + 8), name, bold=True), *lines]
        top += 16 * len(lines) + 3
    said = charts.paragraphs(colored(built.notes, cannot_start(built)), FEATURES_WIDTH, top + 3)
    height = top + (16 * len(said) + 5) * bool(said)
    return Card("What it uses", "and if not, why", FEATURES_WIDTH, height, [*shapes, *said])


def colored(notes: Sequence[str], is_first_bad: bool = False) -> list[tuple[str, str]]:
    return [(e, "warning" if is_first_bad and not n else "faint") for n, e in enumerate(notes)]
