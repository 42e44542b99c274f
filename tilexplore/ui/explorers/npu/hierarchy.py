"""A placed tensor: one element's home in each tier, and each level from chips to elements."""

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilexplore import figures
from tilexplore.errors import Error, integer, integers
from tilexplore.machines import UNBOUNDED
from tilexplore.maps import arrays
from tilexplore.maps.base import LIVE
from tilexplore.npu.allocator import Allocator, span_of
from tilexplore.npu.placement import Placement
from tilexplore.npu.tensor import Tensor
from tilexplore.ui import charts, palette
from tilexplore.ui.charts import GOOD, ROW, WRITTEN, Bar, swatch
from tilexplore.ui.controls import Control, Entries
from tilexplore.ui.drawing import Boxes, Card, Dot, Label, Section, Shape, text_width
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.explorers.npu.dma import HELD
from tilexplore.ui.scene import Scene

SHOWN, COLUMNS, CELL, MAP_WIDTH = 256, 16, 13, 640
HOME_WIDTH, HOME_COLUMNS = 222, 30


def _home(placed: Placement, cell: dict[str, int], *, is_chosen: bool, stop: int) -> Card:
    position = placed.whole.position_of(cell)
    lines, bodies = ["not held here"], []
    if position is not None:
        lines = [f"{level:<7} {n:>4}" for level, n in placed.locate(position).items()]
        byte = (placed.address or 0) + position % placed.inner.size * placed.bits / 8
        lines += [f"byte    {byte:>4.12g}"] * ("element" in placed.levels)
        bodies = [f"m![{m.body}]" for m in placed.mappings]
    left = max(map(len, lines[: len(bodies) or 1])) + 1
    room = HOME_COLUMNS - left
    shapes: list[Shape] = [
        Boxes([(1, 1, HOME_WIDTH - 2, 6 * ROW + 6)], "blank", WRITTEN if is_chosen else "none", 2),
        *charts.code(lines, 4, 7),
        *charts.code(
            [body if len(body) <= room else body[: room - 1] + "…" for body in bodies],
            4,
            7 + charts.code_width(left),
            "faint",
        ),
    ]
    shapes.append(
        Dot(
            (HOME_WIDTH - 10, -10),
            6,
            WRITTEN if is_chosen else "paper",
            "faint",
            "Show this stop",
            {"stop": stop},
        )
    )
    return Card(
        placed.name,
        f"by {placed.engine}" if placed.engine else "at the start",
        HOME_WIDTH,
        6 * ROW + 8,
        shapes,
    )


def _level(placed: Placement, level: str, position: int, axes: dict[str, int]) -> Card:
    """The places of one level, with all others as they are at this position."""
    m, at = placed.levels[level], placed.locate(position)[level]
    stride = placed.of_levels(list(placed.levels)[list(placed.levels).index(level) + 1 :]).size
    first = at // SHOWN * SHOWN
    numbers = arrays.arange(first, min(first + SHOWN, m.size))
    # Each is judged by its own first cell, as later ones may be padding.
    image = placed.whole.apply([position // (stride * m.size) * stride * m.size + numbers * stride])
    *outputs, status = (
        np.broadcast_to(each, numbers.shape).tolist() for each in (*image[0], image.status)
    )
    side = CELL if len(numbers) > COLUMNS else 2 * CELL
    across = COLUMNS if len(numbers) > COLUMNS else 4
    boxes = [
        (2 + n % across * side, 2 + n // across * side, side - 1, side - 1)
        for n in range(len(numbers))
    ]
    shapes: list[Shape] = [
        Boxes([box for box, kind in zip(boxes, status, strict=True) if kind != LIVE], "grey")
    ]
    for n, box in enumerate(boxes):
        if status[n] == LIVE:
            cell = {
                name: each[n]
                for name, each in zip(placed.whole.outputs, outputs, strict=True)
                if name in axes
            }
            tip = (
                f"{level} {first + n}, from "
                f"{', '.join(f'{name} = {value}' for name, value in cell.items())}"
            )
            shapes.append(
                Dot(
                    (box[0] + box[2] / 2, box[1] + box[3] / 2),
                    box[2] / 2,
                    HELD,
                    tip=tip,
                    sets=cell,
                    square=True,
                )
            )
    shapes.append(Boxes([boxes[at - first]], stroke=WRITTEN, thickness=2.5))
    part = f" ({first:,} on)" if m.size > SHOWN else ""
    title, caption = f"{level} {at:,} of {m.size:,}{part}", f"m![{m.body}]"
    width = max(
        min(len(numbers), across) * side + 4, text_width(title, 12.5), min(text_width(caption), 212)
    )
    return Card(title, caption, width, math.ceil(len(numbers) / across) * side + 4, shapes)


def _capacity(chain: tuple[Placement, ...]) -> Iterator[Card]:
    bounded = [each for each in chain if each.tier.capacity_bytes != UNBOUNDED]
    listed = [
        Bar(
            f"{each.name}, per {each.tier.units[-1]}" if each.tier.units else each.name,
            [(each.unit_bytes / each.room_bytes, GOOD)],
            f"{figures.capacity(each.unit_bytes)} of {figures.capacity(each.room_bytes)}",
        )
        for each in bounded
    ]
    if listed:
        yield Card(
            "Capacity",
            "this tensor at each stop, padding included",
            420,
            ROW * len(listed),
            charts.bars(listed, 1, 420),
        )


def memory_maps(memory: Allocator) -> Iterator[Card]:
    """Each map ends at the last tensor, so that small ones show."""
    for tier in dict.fromkeys(each.tier for each in memory._tensors.values()):
        held = memory._held(tier)
        end, room = (
            max(span.stop for span in held.values()),
            memory._tensors[next(iter(held))]._placed.tier.capacity_bytes,
        )
        shapes: list[Shape] = [Boxes([(0, 0, MAP_WIDTH, 24)], "blank", "faint")]
        for n, (name, span) in enumerate(held.items()):
            left, width = MAP_WIDTH * span.start / end, max(MAP_WIDTH * len(span) / end, 2)
            color, y = palette.CATEGORIES[n % len(palette.CATEGORIES)], 40 + n * ROW
            shapes.append(Boxes([(left, 0, width, 24)], color, "paper"))
            if n < 12:
                shapes += [
                    Boxes([(0, y - 6, 12, 12)], color),
                    Label(
                        (18, y),
                        f"{name[:50]}: {span.start:#x} up to {span.stop:#x}, "
                        f"{figures.capacity(len(span))}",
                    ),
                ]
        used = figures.capacity(sum(map(len, held.values())))
        yield Card(
            f"Memory map of {tier}",
            f"0 to {end:#x}; {used} of {figures.capacity(room)} in use",
            MAP_WIDTH,
            32 + ROW * min(len(held), 12),
            shapes,
        )


@dataclass(frozen=True)
class HierarchyExplorer(Explorer):
    """A placed tensor: one element's home in each tier that it has passed through.

    `stop` is the move whose levels are on show.
    """

    value: Tensor
    memory: Allocator | None
    cell: dict[str, int]
    stop: int

    @classmethod
    def of(
        cls, tensor: Tensor, memory: Allocator | None = None, *, at: Any = None, stop: int = 0
    ) -> "HierarchyExplorer":
        if not (memory is None or isinstance(memory, Allocator)):
            raise Error(
                "A placed tensor is shown alone, or with the tx.npu.Allocator that placed it."
            )
        names = tensor.mapping.outputs
        cell = (0,) * len(names) if at is None else integers(at, "at")
        if len(cell) != len(names):
            raise Error(f"at={cell} must have an entry for each of the axes {names}.")
        last = integer(stop, "stop") % len(tensor._chain)
        return cls(tensor, memory, dict.fromkeys(names, 0), last).changed(
            dict(zip(names, cell, strict=True))
        )

    @property
    def extents(self) -> dict[str, int]:
        extents: dict[str, int] = self.value.mapping.pack(self.value.mapping.tensor_shape)
        return extents

    def declared(self, pending: Entries) -> list[Control]:
        last = len(self.value._chain) - 1
        return [
            *(
                Control(
                    "slider", name, name, self.cell[name], "element", high=n - 1, change=self._go
                )
                for name, n in self.extents.items()
            ),
            Control("timeline", "stop", "", self.stop, "moves", high=last, hidden=not last),
        ]

    def _go(self, entries: Entries) -> "HierarchyExplorer":
        return dataclasses.replace(self, cell={**self.cell, **entries})

    def scene(self) -> Scene:
        chain, placed = self.value._chain, self.value._chain[self.stop]
        position = placed.whole.position_of(self.cell) or 0
        element = ", ".join(f"{name} = {at}" for name, at in self.cell.items())
        keys = [
            (swatch(HELD), "holds data; click to go there"),
            (swatch("grey"), "padding"),
            (swatch(stroke=WRITTEN, thickness=2), "the element's home"),
        ]
        filling = [*_capacity(chain), *(memory_maps(self.memory) if self.memory else ())]
        sections = [
            Section(
                f"The homes of {element or 'the one element'}",
                [
                    _home(each, self.cell, is_chosen=n == self.stop, stop=n)
                    for n, each in enumerate(chain)
                ],
            ),
            Section(
                f"Inside {placed.name}, level by level",
                [_level(placed, level, position, self.cell) for level in placed.levels],
                first=True,
            ),
            Section("", charts.keys(keys), first=True),
            *([Section("Memory", filling, first=True)] if filling else []),
        ]
        facts = [
            f"a model of {placed.machine.name}",
            placed.dtype,
            *([f"at {span_of(placed).start:#x}"] * (placed.address is not None)),
        ]
        return Scene(" → ".join(each.name for each in chain), facts=facts, sections=sections)


@dataclass(frozen=True)
class AllocatorExplorer(Explorer):
    """An allocator's memory map: which bytes of each tier hold which tensor."""

    value: Allocator

    @classmethod
    def of(cls, memory: Allocator) -> "AllocatorExplorer":
        return cls(memory)

    def declared(self, pending: Entries) -> list[Control]:
        return []

    def scene(self) -> Scene:
        facts = [f"{len(self.value._tensors)} placed"]
        return Scene(
            "memory map", facts=facts, sections=[Section("", list(memory_maps(self.value)))]
        )
