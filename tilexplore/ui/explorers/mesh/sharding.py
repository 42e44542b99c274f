"""Which device holds which block, and where a cell lies in that device's memory."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tilexplore import dtypes, figures
from tilexplore.errors import Error, brief
from tilexplore.maps import arrays, tree
from tilexplore.maps.arrays import Ints
from tilexplore.maps.base import LIVE, Map
from tilexplore.maps.layout import Layout
from tilexplore.maps.sharding import Sharded
from tilexplore.notation.read import layout
from tilexplore.notation.verbs import as_sharded
from tilexplore.ui import board, space
from tilexplore.ui.controls import Control, Entries
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.explorers.mesh import boards, editing
from tilexplore.ui.scene import Axis, Bools, Mark, Panel, Scene

# The corner of a block that is followed into memory.
ROWS, COLUMNS = 8, 16


@dataclass(frozen=True)
class ShardingExplorer(Explorer):
    """A sharding, with a look inside one `device`, whose layout is `within` or else row-major.

    Items are the devices, and then cells of that one.
    """

    value: Sharded
    device: int = 0
    within: str | Map = ""

    @classmethod
    def of(
        cls,
        obj: object,
        *,
        shape: object = None,
        dtype: object = None,
        values: Mapping[str, int] | None = None,
        device: int = 0,
        within: str | Map = "",
    ) -> "ShardingExplorer":
        found = as_sharded(obj, shape, dtype, values)
        return cls(found).changed({"device": device, "within": within})

    def __post_init__(self) -> None:
        if not self.value.size:
            raise Error(f"{self.value} has no cells to show. Give each axis at least one.")

    def _edit(self, entries: Entries) -> "ShardingExplorer":
        return self._showing(editing.edited(self.value, entries))

    def _read(self, entries: Entries) -> "ShardingExplorer":
        """Text that gives no shape or no mesh, as JAX's prints do, keeps the present one."""
        text, now = entries["text"], self.value
        try:
            return self._showing(as_sharded(text, mesh=dict(now.mesh)))
        except Error as alone:
            try:
                return self._showing(as_sharded(text, now.target, now.dtype, dict(now.mesh)))
            except Error:
                raise alone from None

    def _showing(self, m: Sharded) -> "ShardingExplorer":
        return ShardingExplorer(m, min(self.device, len(m.ids) - 1), self.within)

    def _layout(self) -> Map:
        block = self.value.block
        if isinstance(self.within, str) and not self.within.strip():
            return Layout(block, tree.row_major(block))
        found = layout(self.within)
        found.require_offsets("The layout within a device")
        if found.extents != block:
            raise Error(
                f"A device's block has shape {block}, but {brief(str(found))} has {found.extents}. "
                "Change it, or clear it for row-major."
            )
        return found

    def declared(self, pending: Entries) -> list[Control]:
        parts = editing.texts(self.value, self._edit, spec=self.value)
        names = [each.name for each in parts]
        return [
            Control(
                "text", "text", "sharding", self.value.notation, change=self._read, restates=names
            ),
            *parts,
            boards.device_slider(self.device, len(self.value.ids)),
            Control(
                "text",
                "within",
                "layout",
                str(self.within or ""),
                "look inside",
                lowest="row-major",
                read=lambda entry: entry if isinstance(entry, str) else layout(entry),
            ),
        ]

    def scene(self) -> Scene:
        m, within, count = self.value, self._layout(), len(self.value.ids)
        corner = [min(n, most) for n, most in zip(m.block[::-1], (COLUMNS, ROWS), strict=False)]
        shown = [*[1] * (len(m.block) - 2), *corner[::-1]]
        local = [np.pad(each.ravel(), (count, 0)) for each in np.indices(shown, np.int64)]
        devices = np.concatenate([arrays.arange(count), np.full(math.prod(shown), self.device)])
        is_cell = np.arange(len(devices)) >= count
        colors, legend = boards.by_block(m, devices)
        lines = [*m.device_steps(devices), boards.holds(m, "holds", devices)]
        inner = [*m.steps([devices, *local])[-2:], *within.steps(local)]
        lines += [dataclasses.replace(line, when=line.when & is_cell) for line in inner]
        outside = (
            boards.blocks(m, "Tensor", devices, colors),
            boards.mesh(m, "devices, by their block", devices, colors, self.device),
        )
        # Were its cells on these panels too, pointing at a device would outline every one of them.
        panels = [dataclasses.replace(e, cells=np.where(is_cell, -1, e.cells)) for e in outside]
        inside = self._inside(within, shown, local, is_cell, colors)
        slots = inside[-1].cells[inside[-1].cells >= 0]
        return Scene(
            str(m),
            [*panels, *inside],
            legend,
            lines,
            [devices, *local],
            self._facts(),
            {Mark.ALIAS: "replicated", boards.CHOSEN: "the device shown inside"},
            # Items that share a cell are devices, unless the layout puts two cells in one slot.
            boards.named(devices) if len(np.unique(slots)) == len(slots) else (),
        )

    def _inside(
        self, within: Map, shown: list[int], local: list[Ints], is_cell: Bools, colors: Ints
    ) -> list[Panel]:
        m, ((offsets,), status) = self.value, within.apply(local)
        cell, real = m.apply([self.device, *local])
        offsets, is_placed = offsets + 0 * colors, is_cell & (status == LIVE)
        marks = np.where(real == LIVE, Mark.NONE, Mark.PADDING)
        ticks = [board.ticks(np.unique(each)) for each in cell[-2:]]
        down = Axis(m.outputs[-2], ticks[0]) if ticks[1:] else Axis("", [""])
        numbers = arrays.arange(math.prod(shown))
        grid = board.Board(down, Axis(m.outputs[-1], ticks[-1]), (numbers,), numbers >= 0)
        part = "" if tuple(shown) == m.block else "a corner of "
        width = board.line_width(min(within.cosize, 256), [m.block[-1]])
        memory = space.line("offset", offsets[is_placed], within.bounds[0], width)
        return [
            grid.holding(
                f"Device {self.device}",
                f"{part}its block, with offsets",
                [np.ravel_multi_index(local, shown)],
                colors,
                [offsets],
                live=is_cell,
                marks=marks,
            ),
            memory.holding(
                "Its memory",
                "each slot's cell",
                [offsets],
                colors,
                cell,
                live=is_placed,
                marks=marks,
                empty=Mark.ELSEWHERE if part else Mark.HOLE,
                address="offset ",
            ),
        ]

    def _facts(self) -> list[str]:
        m, copies = self.value, len(self.value.ids) // math.prod(self.value.cuts)
        size = m.dtype and figures.capacity(math.prod(m.block) * dtypes.bits_of(m.dtype) / 8)
        return [
            f"{len(m.ids):,} devices",
            f"blocks of {'×'.join(map(str, m.block))}" + f", {size} each" * bool(size),
            f"{copies:,} copies, along {' and '.join(m.copying)}" if copies > 1 else "no copies",
            *(["it does not divide, so JAX needs it padded"] * m.may_pad),
        ]
