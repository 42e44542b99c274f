"""A DMA, packet by packet: the bytes that it reads, and those that it writes."""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from tilexplore import dtypes
from tilexplore.errors import Error
from tilexplore.maps import arrays
from tilexplore.maps.digits import TOP
from tilexplore.maps.mapping import Mapping, merged_axes
from tilexplore.notation.mapping import as_mapping
from tilexplore.npu.dma import Dma
from tilexplore.ui import charts
from tilexplore.ui.charts import swatch
from tilexplore.ui.controls import Control, Entries
from tilexplore.ui.drawing import Boxes, Card, Label, Lines, Rectangle, Section, Shape
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.scene import Scene

COLUMNS, ROWS, WIDE, HIGH, GUTTER = 16, 10, 31, 14, 62
HELD, READ, WRITTEN, MISALIGNED = "#b9e2b3", "#8ccdf2", "#f5b39c", "#e79bf0"


def _bytes_card(dma: Dma, m: Mapping, start: int, title: str, color: str) -> Card:
    """The elements around a packet, with a line wherever an aligned unit begins."""
    first = max(start // COLUMNS // (ROWS - 4) * (ROWS - 4) - 1, 0) * COLUMNS
    positions = arrays.arange(first, min(first + ROWS * COLUMNS, max(m.size, start + dma.tail)))
    outputs, status = m.apply([np.minimum(positions, m.size - 1)])
    status = np.where(positions < m.size, status, TOP)
    boxes = {
        n: (
            GUTTER + (n - first) % COLUMNS * WIDE,
            2 + (n - first) // COLUMNS * HIGH,
            WIDE - 1,
            HIGH - 1,
        )
        for n in positions.tolist()
    }
    packet = [n for n in boxes if start <= n < start + dma.tail]
    shapes: list[Shape] = [
        Boxes([box for n, box in boxes.items() if status[n - first]], "grey"),
        Boxes([box for n, box in boxes.items() if not status[n - first]], HELD),
        Boxes([boxes[n] for n in packet], color),
    ]
    for n, (x, y, _, _) in boxes.items():
        text = ",".join(
            str(np.broadcast_to(each, positions.shape)[n - first]) for each in outputs[-2:]
        )
        if not status[n - first] and len(text) <= 5:
            shapes.append(Label((x + WIDE / 2, y + HIGH / 2), text, charts.ON_LIGHT, "middle", 10))
        if n % COLUMNS == 0:
            shapes.append(
                Label((GUTTER - 6, y + HIGH / 2), f"{dma._bytes(n):,.10g} B", "faint", "end", 10)
            )
    edges = [
        [(x - 0.5, y), (x - 0.5, y + HIGH)]
        for n, (x, y, _, _) in boxes.items()
        if dma._is_aligned(n)
    ]
    shapes.append(Lines(edges if dma.alignment > 1 else [], "ink", 2))
    span = f"bytes {dma._bytes(start):,.10g} to {dma._bytes(start + dma.tail):,.10g}"
    part = f"; a window of {m.size:,} elements" * (len(positions) < m.size)
    caption = f"{span}; cells show ({', '.join(m.outputs[-2:])}){part}"
    return Card(
        f"{title}: m![{m.body}]",
        caption,
        GUTTER + COLUMNS * WIDE,
        math.ceil(len(positions) / COLUMNS) * HIGH + 4,
        shapes,
    )


def _edge(box: Rectangle) -> list[Shape]:
    return [Lines([[(10, 1), (10, 15)]], "ink", 2)]


@dataclass(frozen=True)
class DmaExplorer(Explorer):
    """A DMA, packet by packet. A refused one opens on the packet at fault."""

    value: Dma
    text: str
    packet: int
    # Whether it says what would pass.
    advises: bool = True

    @classmethod
    def of(cls, dma: Dma, *, packet: int | None = None) -> "DmaExplorer":
        try:
            opened = cls(dma, dma.dst_element.body, _packet_at_fault(dma))
        except Error as error:  # no loops make this transfer, so it has no packets to show
            raise Error(f"{dma._verdict()} {error}".strip()) from None
        return opened if packet is None else opened.changed({"packet": packet})

    def declared(self, pending: Entries) -> list[Control]:
        is_mendable, last = self.value._remedy() is not None, self.value.packets - 1
        return [
            Control("text", "text", "destination element", self.text, change=self._edit),
            Control(
                "button",
                "fix",
                "Pad it",
                False,
                "if refused",
                disabled=not is_mendable,
                change=self._mend,
            ),
            Control("timeline", "packet", "", self.packet, "packets", high=last, clamps=True),
        ]

    def _edit(self, entries: Entries) -> "DmaExplorer":
        dma, text = self.value, entries["text"]
        element = as_mapping(text, dict(merged_axes([dma.src, dma.dst])))
        return dataclasses.replace(
            self.of(dma._with_element(element)), text=text, advises=self.advises
        )

    def _mend(self, entries: Entries) -> "DmaExplorer":
        if not (entries["fix"] and self.value._fault):
            return self
        if (remedy := self.value._remedy()) is None:
            raise Error(f"No padding mends this transfer. {self.value._verdict()}")
        return self.of(self.value._with_element(remedy))

    def scene(self) -> Scene:
        dma = self.value
        read, written = dma._packet(self.packet)
        is_bad = not (dma._is_aligned(dma.tail) and dma._is_aligned(written))
        loops = ", ".join(f"{size} × ({ours} → {theirs})" for size, ours, theirs in dma.loops)
        verdict = dma._fault.text if dma._fault and not self.advises else dma._verdict()
        texts = [
            (f"Refused. {verdict}", "warning")
            if verdict
            else (
                f"It passes: every packet starts and ends at a multiple of {dma.alignment} bytes.",
                "ink",
            ),
            *((doubt, "warning") for doubt in dma._doubts() if not verdict),
            (f"Loops, as size × (source stride → destination stride): {loops or 'none'}.", "faint"),
        ]
        lines = charts.paragraphs(texts, 580)
        keys = [
            (swatch(HELD), "data"),
            (swatch("grey"), "padding"),
            (swatch(READ), "read"),
            (swatch(WRITTEN), "written"),
            (swatch(MISALIGNED), "misaligned"),
            (_edge, f"a multiple of {dma.alignment} bytes"),
        ]
        cards = [
            _bytes_card(dma, dma.src, read, "source", READ),
            _bytes_card(dma, dma.dst, written, "destination", MISALIGNED if is_bad else WRITTEN),
        ]
        sections = [
            Section("", [Card("", "", 580, 16 * len(lines), lines)]),
            Section(f"Packet {self.packet}", cards, first=True),
        ]
        facts = [
            f"tail of {dma.tail:,} {dma.dtype}, {dma.tail * dtypes.bits_of(dma.dtype) / 8:,.10g} "
            "bytes",
            f"{dma.packets:,} packets",
        ]
        return Scene(
            repr(dma).strip("<>"),
            facts=facts + [f"modelled at {dma.cycles:,} cycles"] * (not verdict),
            sections=sections,
            keys=charts.keys(keys),
        )


def _packet_at_fault(dma: Dma) -> int:
    number = 0
    for count, step in dma._outer if dma._fault else ():
        number = number * count + min(
            dma._fault.position // step % count if dma._fault else 0, count - 1
        )
    return number
