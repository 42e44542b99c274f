"""What moves between two shardings: for one receiver in full, and for all as a chart."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from tilexplore import figures
from tilexplore.errors import Error
from tilexplore.maps.sharding import Sharded
from tilexplore.maps.text import Line, Number, joined
from tilexplore.maps.transfers import Transfer
from tilexplore.notation.verbs import transfer
from tilexplore.ui import charts
from tilexplore.ui.charts import GOOD, READ, WRITTEN
from tilexplore.ui.controls import Control, Entries
from tilexplore.ui.drawing import Boxes, Card, Label, Section, Shape, Target
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.explorers.mesh import boards, editing
from tilexplore.ui.scene import Legend, Mark, Scene

SIDE, BINS, MARGIN = 192, 32, 34
ROLES = Legend(
    "", (READ, GOOD, WRITTEN), names=("sends to it", "it has this already", "its new block")
)


@dataclass(frozen=True)
class TransferExplorer(Explorer):
    """A transfer between shardings. An item is a device, as a sender to the chosen one."""

    value: Transfer
    device: int = 0

    @classmethod
    def of(
        cls, *objects: object, shape: object = None, dtype: object = None, device: int = 0
    ) -> "TransferExplorer":
        first = objects[0]
        found = (
            first if isinstance(first, Transfer) else transfer(*objects, shape=shape, dtype=dtype)
        )
        return cls(found).changed({"device": device})

    def __post_init__(self) -> None:
        if not self.value.source.size:
            raise Error(f"{self.value.source} has no cells to move. Give each axis at least one.")

    @property
    def _ends(self) -> dict[str, Sharded]:
        return {"from": self.value.source, "to": self.value.target}

    @property
    def _is_on_one_mesh(self) -> bool:
        return self.value.source.mesh == self.value.target.mesh

    def declared(self, pending: Entries) -> list[Control]:
        second = editing.mesh_box(self.value.target.mesh, self._edit)
        return [
            *editing.texts(self.value.source, self._edit, **self._ends),
            dataclasses.replace(second, name="to_mesh", label="to", hidden=self._is_on_one_mesh),
            boards.device_slider(self.device, len(self.value.cells), "receiver"),
        ]

    def _edit(self, entries: Entries) -> "TransferExplorer":
        source, target = self._ends.values()
        own = {} if self._is_on_one_mesh else {"mesh": target.mesh}
        own |= {"mesh": entries["to_mesh"]} if "to_mesh" in entries else {}
        value = Transfer(
            editing.edited(source, entries, "from"),
            editing.edited(target, {**entries, **own}, "to"),
        )
        return TransferExplorer(value, min(self.device, len(value.cells) - 1))

    def _chart(self) -> Card:
        moved, count = self.value.bytes, len(self.value.bytes)
        edges = np.arange(0, count, -(-count // BINS))
        sums = np.add.reduceat(np.add.reduceat(moved, edges, 0), edges, 1).astype(float)
        box, wide = (MARGIN, 16, SIDE, SIDE), SIDE / count
        shapes: list[Shape] = [Boxes([box], "blank")]
        step = SIDE / len(edges)
        for amount in np.unique(sums[sums > 0]).tolist():
            cells = np.argwhere(sums == amount).tolist()
            boxes = [
                (MARGIN + c * step + 0.5, 16.5 + r * step, step - 1, step - 1) for r, c in cells
            ]
            shapes.append(Boxes(boxes, READ, opacity=0.25 + 0.75 * amount / sums.max()))
        shapes += [
            Boxes([(MARGIN + self.device * wide, 16, max(wide, 2), SIDE)], stroke="ink"),
            Label((MARGIN, 7), "0", "faint", size=10),
            Label((MARGIN + SIDE / 2, 7), "receiver", "faint", "middle"),
            Label((MARGIN + SIDE, 7), str(count - 1), "faint", "end", 10),
            Label((MARGIN - 5, 22), "0", "faint", "end", 10),
            Label((MARGIN - 5, 16 + SIDE / 2), "from", "faint", "end"),
            Label((MARGIN - 5, 10 + SIDE), str(count - 1), "faint", "end", 10),
            Target(box, "Choose this receiver", across=("device", count)),
        ]
        caption = f"the strongest colour is {figures.traffic(sums.max())}"
        return Card("All messages", caption, MARGIN + SIDE + 4, SIDE + 20, shapes)

    def _bars(self) -> Card:
        moved, device = self.value.bytes, self.device
        amounts = {
            f"device {device} receives": moved[:, device].sum(),
            f"device {device} sends": moved[device].sum(),
            "most received": moved.sum(0).max(),
            "most sent": moved.sum(1).max(),
        }
        listed = [
            charts.Bar(label, [(int(count), READ)], figures.traffic(int(count)))
            for label, count in amounts.items()
        ]
        shapes = charts.bars(listed, int(max(amounts.values())), 330)
        return Card("Bytes", "the least that must move", 330, 4 * charts.ROW, shapes)

    def scene(self) -> Scene:
        source, target, device = self.value.source, self.value.target, self.device
        cells, sent = self.value.cells[:, device], self.value.bytes[:, device]
        # Those that send come first, so that they give a replicated block its colour.
        devices = np.argsort(cells == 0, kind="stable")
        sends = cells[devices] > 0
        colors = np.where(sends, np.where(devices == device, 2, 1), 0)
        is_wanted = boards.block_number(target, devices) == boards.block_number(
            target, np.array(device)
        )
        pairs = zip(source.ends(devices), target.ends(device), strict=True)
        shared = joined(
            ", ",
            [
                (Number(np.maximum(held[0], own[0])), ":", Number(np.minimum(held[1], own[1])))
                for held, own in pairs
            ],
        )
        amount = Number(sent[devices], role="result")
        lines = [
            Line("device", (Number(devices),)),
            boards.holds(source, "holds", devices),
            boards.holds(target, "will hold", devices),
            Line(f"sends to {device}", ("[", *shared, "], ", amount, " bytes"), sent[devices] > 0),
            Line("keeps", ("[", *shared, "]"), sends & (devices == device)),
        ]
        panels = [
            boards.blocks(source, "From", devices, colors, Mark.NONE),
            boards.mesh(source, f"who sends to device {device}", devices, colors, device),
            boards.blocks(target, "To", devices, 3 * is_wanted, Mark.NONE),
        ]
        return Scene(
            f"{source} → {target.notation.partition(') ' if self._is_on_one_mesh else '] ')[2]}",
            panels,
            ROLES,
            lines,
            [devices],
            [repr(self.value).removesuffix(".")],
            {boards.CHOSEN: "the receiver"},
            boards.named(devices),
            sections=[Section("The whole transfer", [self._chart(), self._bars()])],
        )
