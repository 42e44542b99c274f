"""One step of softmax on a bounce tile: its three copies, lane by lane."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tilexplore.errors import Error
from tilexplore.gpu.banks import BANKS, WORD, BankConflicts, bank_conflicts, spans
from tilexplore.gpu.bounce import FRAGMENT, ROWS_PER_LANE, BounceTile, Whitebox
from tilexplore.machines import WARP
from tilexplore.maps.arrays import Array, Ints, is_traced
from tilexplore.ui import charts
from tilexplore.ui.charts import READ, WRITTEN, swatch
from tilexplore.ui.controls import Control, Entries
from tilexplore.ui.drawing import Boxes, Card, Dot, Label, Lines, Rectangle, Section, Shape, Target
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.scene import Headline, Scene

WIDE, HIGH, GUTTER, TICKS = 26, 13, 62, 28
BANK_WIDE, NOTES_WIDE = 13, 390
LARGEST = 1024
# It shows on a heat map, and on an empty copy in either theme.
FOLLOWED = "#d6338f"


class Phase(NamedTuple):
    """One step of the timeline, with the tile's three copies after it.

    A copy that is stale, or not yet written, is None. A shuffle reads from `partners`.
    """

    text: str
    cmma: Array | None = None
    slot: Array | None = None
    registers: Array | None = None
    held: Array | None = None
    partners: Ints | None = None


def _reducing(tile: BounceTile, monoid: str) -> Iterator[Phase]:
    box, lanes = tile._box, np.arange(tile._box.lanes)
    steps = [
        (f"each lane takes the {monoid} of its own {box.width} cells of a row", None),
        *(
            (f"a shuffle joins each lane's result with that of lane XOR {n}", lanes ^ n)
            for n in box.distances
        ),
        ("the first lane of each row broadcasts its result", lanes - lanes % box.sharing),
    ]
    for (text, partners), held in zip(steps, box.reduction(tile.fragment, monoid), strict=True):
        yield Phase(f"row_{monoid}: {text}", registers=tile.fragment, held=held, partners=partners)


def phases(start: BounceTile, scale: float, mask: Array | None) -> list[Phase]:
    synced = start.cmma_to_fragment()
    scores = synced.scale_and_mask(scale, mask)
    weights = scores.exp_diff(scores.row_max())
    back = weights.fragment_to_cmma()
    return [
        Phase(
            "the tensor core has left the scores in cmma, in lanes that it does not reveal",
            start.cmma,
        ),
        Phase(
            "cmma_to_fragment: cmma is stored to the slot, and the warp waits at a barrier",
            start.cmma,
            synced.shared,
        ),
        Phase(
            "cmma_to_fragment: the lanes read their cells, one register at a time",
            start.cmma,
            synced.shared,
            synced.fragment,
        ),
        Phase(
            "scale_and_mask: only the lanes' copy changes, so the others are now stale",
            registers=scores.fragment,
        ),
        *_reducing(scores, "max"),
        Phase(
            "exp_diff: each cell becomes exp(cell − the max of its row)", registers=weights.fragment
        ),
        *_reducing(weights, "sum"),
        Phase(
            "fragment_to_cmma: the lanes write their cells to the slot, and wait at a barrier",
            None,
            back.shared,
            back.fragment,
        ),
        Phase(
            "fragment_to_cmma: cmma is loaded from the slot, ready for the next product",
            back.cmma,
            back.shared,
            back.fragment,
        ),
    ]


def _copy(values: Array | None, box: Rectangle, last: Array | None = None) -> list[Shape]:
    """A copy with no `values` is stale. What it `last` held shows through."""
    shown = last if values is None else values
    shapes = [] if shown is None else charts.heat(shown, box, most=LARGEST, otherwise="grey")
    if values is not None:
        return [*shapes, Boxes([box], stroke="faint")]
    x, y = box[0] + box[2] / 2, box[1] + box[3] / 2
    return [
        *shapes,
        Boxes([box], "blank", opacity=0.85),
        Boxes([(x - 70, y - 12, 140, 24)], "blank"),
        Boxes([box], stroke="faint", dashed=True),
        Label((x, y), "not yet written" if last is None else "stale", "faint", "middle", 13),
    ]


@dataclass(frozen=True)
class BounceExplorer(Explorer):
    """A step of softmax on a bounce tile: cmma, the shared slot, the lanes and the banks.

    The tile may be cut from a taller matrix, whose `row` is being followed. Until a `lane` is
    chosen, that is the first to hold the row.
    """

    value: BounceTile
    lane: int | None
    register: int = 0
    phase: int = 0
    scale: float = 1.0
    mask: Array | None = None
    row: int | None = None

    @classmethod
    def of(
        cls, tile: BounceTile, *, lane: int = 5, register: int = 0, phase: int = 0
    ) -> "BounceExplorer":
        if is_traced(tile._cmma, tile._fragment):
            raise Error(
                "This bounce tile is traced, so it has no values to show. Explore it outside jit."
            )
        if max(tile.shape) > 32 or tile._box.lanes > WARP:
            raise Error(
                f"{tile!r} is too large to draw. The limits are 32 a side, and {WARP} lanes."
            )
        return cls(tile, 0).changed({"lane": lane, "register": register, "phase": phase})

    @property
    def box(self) -> Whitebox:
        return self.value._box

    @property
    def holders(self) -> list[int]:
        """The lanes that hold the followed row."""
        if self.row is None:
            return []
        rows, columns = self.box.shape
        return np.flatnonzero((self.box.slots // columns == self.row % rows).any(axis=1)).tolist()

    @property
    def followed(self) -> int:
        return self.holders[0] if self.lane is None else self.lane

    @property
    def first_row(self) -> int:
        return (self.row or 0) // self.box.shape[0] * self.box.shape[0]

    def _start(self) -> BounceTile:
        """In NumPy, so that nothing compiles."""
        tile = self.value
        if tile._stale == FRAGMENT:
            values = np.asarray(tile.cmma)
        else:
            values = np.asarray(tile.fragment).ravel()[np.argsort(self.box.slots, axis=None)]
        return BounceTile(values.reshape(tile.shape), self.box.name, lanes=self.box.lanes)

    def _counts(self) -> dict[str, int]:
        box = self.box
        return {
            "lane": box.lanes,
            "register": box.height * box.width,
            "phase": 11 + 2 * len(box.distances),
        }

    def declared(self, pending: Entries) -> list[Control]:
        counts, layouts = self._counts(), list(ROWS_PER_LANE)
        return [
            Control(
                "choice", "layout", "", self.box.name, "lane layout", layouts, change=self._deal
            ),
            *(
                Control("slider", name, name, at, "follow", high=counts[name] - 1, clamps=True)
                for name, at in (("lane", self.followed), ("register", self.register))
            ),
            Control(
                "timeline",
                "phase",
                "",
                self.phase,
                "timeline",
                high=counts["phase"] - 1,
                clamps=True,
            ),
        ]

    def _deal(self, entries: Entries) -> "BounceExplorer":
        tile = BounceTile(self._start().cmma, entries["layout"], lanes=self.box.lanes)
        dealt = dataclasses.replace(self, value=tile)
        return dealt.changed({"phase": self.phase})

    def _row_labels(self, width: float) -> Iterator[Shape]:
        for n in range(self.box.shape[0]):
            row, y = self.first_row + n, 1 + n * HIGH
            is_followed = row == self.row
            color = "ink" if is_followed else "faint"
            yield Label((TICKS - 4, y + HIGH / 2), str(row), color, "end", 10, bold=is_followed)
            if is_followed:
                yield Boxes([(TICKS, y, width, HIGH)], stroke=FOLLOWED, thickness=2)

    def _matrices(self, phase: Phase, scores: Array) -> list[Card]:
        (rows, columns), slots = self.box.shape, self.box.slots
        wide = min(WIDE, 16 * WIDE / columns)
        area = (TICKS, 1, columns * wide, rows * HIGH)

        def cells(offsets: Ints) -> list[Rectangle]:
            return [
                (TICKS + n % columns * wide, 1 + n // columns * HIGH, wide, HIGH)
                for n in offsets.tolist()
            ]

        slot = _copy(
            None if phase.slot is None else phase.slot.reshape(rows, columns),
            area,
            scores if self.phase else None,
        )
        labels = list(self._row_labels(area[2]))
        slot += labels
        if phase.slot is not None:
            slot.append(Boxes(cells(slots[:, self.register]), stroke=WRITTEN, thickness=2))
            slot.append(Boxes(cells(slots[self.followed]), stroke=READ, thickness=2))
        size = max(TICKS + area[2] + 2, 200), area[3] + 2
        return [
            Card(
                "cmma",
                "opaque: no row operations here",
                *size,
                [*_copy(phase.cmma, area, scores), *labels],
            ),
            Card("shared slot", "row-major", *size, slot),
        ]

    def _conflicts(self) -> BankConflicts:
        width = self.value._cmma.dtype.itemsize
        return bank_conflicts(self.box.slots[:, self.register] * width, bytes_per_lane=width)

    def _banks(self, cost: BankConflicts) -> Card:
        words = np.unique(cost.asked.addresses // WORD)
        right, floor = BANK_WIDE * BANKS, 44
        pitch = min(11, floor / max(cost.ways, 1))
        shapes: list[Shape] = [Lines([[(GUTTER, floor), (GUTTER + right, floor)]], "faint")]
        for bank in range(BANKS):
            x, queue = GUTTER + BANK_WIDE * bank, int(np.count_nonzero(words % BANKS == bank))
            boxes = [
                (x + 1, floor - pitch * (n + 1), BANK_WIDE - 2, 0.75 * pitch) for n in range(queue)
            ]
            shapes.append(Boxes(boxes, "warning" if queue > 1 else "faint"))
            if bank % 4 == 0:
                shapes.append(
                    Label((x + BANK_WIDE / 2, floor + 9), str(bank), "faint", "middle", 10)
                )
        shapes += [
            Label((GUTTER - 5, floor / 2), "words", "faint", "end", 10),
            Label((GUTTER - 5, floor + 9), "bank", "faint", "end", 10),
        ]
        verdict = (
            f"{cost.ways}-way conflict: a bank serves one word at a time."
            if cost.ways > 1
            else "No conflict."
        )
        first = [
            (f"Lanes {spans(each.lanes)} all want bank {spans(each.banks)}.", "faint")
            for each in cost.collisions[:1]
        ]
        texts = [(f"Every lane asks for its register {self.register}.", "faint"), (verdict, "ink")]
        notes = charts.paragraphs([*texts, *first], NOTES_WIDE, left=GUTTER + right + 20)
        width, height = GUTTER + right + 20 + NOTES_WIDE, max(floor + 16, 16 * len(notes))
        return Card("", "", width, height, [*shapes, *notes])

    def _lanes(self, phase: Phase) -> Card:
        box, count, holders = self.box, self._counts()["register"], self.holders
        grid = (GUTTER, 16, box.lanes * WIDE, count * HIGH)
        results = (GUTTER, 16 + grid[3] + 8, grid[2], box.height * HIGH)
        bottom = results[1] + results[3]

        def middle(lane: int) -> float:
            return GUTTER + (lane + 0.5) * WIDE

        shapes = _copy(None if phase.registers is None else phase.registers.T, grid)
        shapes += [
            Label((middle(n), 8), str(n), "ink" if is_held else "faint", "middle", 10, bold=is_held)
            for n in range(box.lanes)
            for is_held in [n in holders]
        ]
        shapes += [
            Label(
                (GUTTER - 5, 16 + (n + 0.5) * HIGH),
                f"register {n}" if not n else str(n),
                "faint",
                "end",
                10,
            )
            for n in range(count)
        ]
        shapes.append(Label((GUTTER - 5, 8), "lane", "faint", "end", 10))
        if phase.registers is not None:
            edges = (GUTTER + n * WIDE for n in range(box.sharing, box.lanes, box.sharing))
            shapes.append(
                Lines([[(x, 16), (x, 16 + grid[3])] for x in edges], charts.ON_LIGHT, 1, 0.6)
            )
        if phase.held is not None:
            shapes += [
                *_copy(phase.held.T, results),
                Label((GUTTER - 5, results[1] + HIGH / 2), phase.text[:7], "faint", "end", 10),
            ]
        for lane, partner in enumerate([] if phase.partners is None else phase.partners.tolist()):
            drop = bottom + 8 + min(3 * abs(lane - partner), 18)
            route = [
                (middle(partner), bottom),
                (middle(partner), drop),
                (middle(lane), drop),
                (middle(lane), bottom),
            ]
            if lane == self.followed:
                shapes += [Lines([route], READ, 2.5), Dot((middle(lane), bottom + 3), 3.5, READ)]
            elif lane != partner:
                shapes.insert(0, Lines([route], "faint"))
        tall = bottom - 16 if phase.held is not None else grid[3]
        shapes.append(
            Boxes([(GUTTER + self.followed * WIDE, 16, WIDE, tall)], stroke=READ, thickness=2)
        )
        shapes.append(
            Target(
                grid,
                "Click to follow a lane and a register",
                ("register", count),
                ("lane", box.lanes),
            )
        )
        rows = sorted(set((self.first_row + box.slots[self.followed] // box.shape[1]).tolist()))
        columns = tuple(sorted(set((box.slots[self.followed] % box.shape[1]).tolist())))
        listed = " and row ".join(map(str, rows))
        caption = f"lane {self.followed} holds row {listed}, columns {spans(columns)}"
        if self.row is not None:
            caption += f"; row {self.row} is in lanes {spans(tuple(self.holders))}"
        return Card("fragment", caption, GUTTER + grid[2] + 2, bottom + 28, shapes)

    def scene(self) -> Scene:
        start = self._start()
        phase, box = phases(start, self.scale, self.mask)[self.phase], self.box
        keys = [
            (charts.shades, "values, low to high"),
            (swatch("grey", "faint"), "masked"),
            (swatch(stroke=READ, thickness=2), f"lane {self.followed}"),
            (swatch(stroke=WRITTEN, thickness=2), f"register {self.register} of every lane"),
            *[(swatch(stroke=FOLLOWED, thickness=2), f"row {self.row}")] * (self.row is not None),
        ]
        cost = self._conflicts()
        conflict = f"{cost.ways}-way" if cost.ways > 1 else "none"
        sections = [
            Section(phase.text, self._matrices(phase, start.cmma)),
            Section("", [self._lanes(phase)], first=True),
            Section("Banks", [self._banks(cost)], first=True),
        ]
        facts = [
            f"{box.shape[0]}×{box.shape[1]} on {box.lanes} lanes",
            f"{box.sharing} lanes share a row",
        ]
        return Scene(
            f"BounceTile {box.shape[0]}×{box.shape[1]}, {box.name}",
            facts=facts,
            sections=sections,
            keys=charts.keys(keys),
            headline=[
                Headline(f"bank conflict for register {self.register}", conflict, cost.ways > 1)
            ],
        )
