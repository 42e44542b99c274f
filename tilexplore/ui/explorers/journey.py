"""The whole way of each element: tensor, box, shared memory, bank, lane and register."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilexplore import dtypes
from tilexplore.errors import Error, brief
from tilexplore.gpu import fragments
from tilexplore.gpu.banks import BANKS, bank_conflicts
from tilexplore.gpu.requests import read_holder
from tilexplore.gpu.tiled import TensorMap
from tilexplore.maps.arrays import Extents, Ints
from tilexplore.maps.base import Map
from tilexplore.maps.text import Line, Number
from tilexplore.maps.threads import tile_of
from tilexplore.ui import board, palette
from tilexplore.ui.controls import Control, Entries, color_choice
from tilexplore.ui.copies import copyables
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.explorers.copying import MEANINGS, Copy
from tilexplore.ui.explorers.fragment import RULE_MEANINGS, Holders, holders, unit_of
from tilexplore.ui.scene import Mark, Scene
from tilexplore.ui.stages import spread

COLORS = ("chunk", "bank", "lane", "warp", "register")
WARPS = 4


def _covering(m: Map, shape: tuple[int, ...]) -> tuple[Holders, tuple[Ints, ...]]:
    """Repeat a fragment over the tile, in further registers. Four warps share out one warp's
    rows."""
    own, (rows, cols) = (1, *tile_of(m))[-2:], (1, *shape)[-2:]
    if math.prod(shape[:-2]) > 1 or len(m.outputs) > 2 or rows % own[0] or cols % own[1]:
        raise Error(
            f"A fragment of shape {tile_of(m)} does not cover the tile {shape} in whole copies. "
            "Use a box that is a multiple of it, and 1 on any further axes."
        )
    down, across = rows // own[0], cols // own[1]
    if m.size * down * across > board.CELLS:
        raise Error(
            f"A journey shows up to {board.CELLS:,} registers. Use a smaller box than {shape}."
        )
    copy, flat = np.divmod(np.arange(m.size * down * across), m.size)
    (register, lane, warp), coords = holders(m, flat)
    warps = 1 if warp.any() else math.gcd(down, WARPS)
    block_row, block_col = np.divmod(copy, across)
    row, col = spread((0, *m.apply(coords).outputs)[-2:], len(flat))
    register = register + m.inputs.get("register", 1) * (block_col + across * (block_row // warps))
    tile = (*[0 * row] * (len(shape) - 2), row + block_row * own[0], col + block_col * own[1])
    return Holders(register, lane, warp + block_row % warps), tile[-len(shape) :]


@dataclass(frozen=True)
class JourneyExplorer(Explorer):
    """An element's way from a tensor, through shared memory and its banks, to a register."""

    copy: Copy
    fragment: Map
    color: str

    @classmethod
    def of(
        cls,
        tensor: TensorMap,
        fragment: Any,
        *,
        at: Extents | None = None,
        base_bytes: int = 0,
        color: str = "chunk",
    ) -> "JourneyExplorer":
        if isinstance(fragment, str) and "#" not in fragment:
            raise Error(
                f"A journey ends in a fragment or a Triton register layout, not {brief(fragment)}."
            )
        opened = cls(Copy.of(tensor, at, base_bytes), read_holder(fragment), COLORS[0])
        return opened.changed({"color": color})

    @property
    def value(self) -> tuple[TensorMap, Map]:
        return self.copy.tensor, self.fragment

    def declared(self, pending: Entries) -> list[Control]:
        own = self.copy.controls(lambda copy: dataclasses.replace(self, copy=copy), resizable=False)
        return [*own, color_choice(self.color, COLORS)]

    def scene(self) -> Scene:
        copy, shape = self.copy, self.copy.tensor.tile_shape
        cost = bank_conflicts(copy.shared, self.fragment)
        dtype = copy.tensor.descriptor.dtype
        (who, tile), unit = _covering(fragments.moving(self.fragment, dtype), shape), unit_of(dtype)
        banks, marks = copy.banks(tile), copy.marks(tile)
        if self.color == "chunk":
            colors, legend = copy.by_chunk(tile)
        elif self.color == "bank":
            colors, legend = palette.by_bank("bank", banks)
        else:
            colors, legend = who.coloring(self.color, unit)
        colors = np.where(marks == Mark.NONE, colors, 0)
        rows, cols = (1, *shape)[-2:]
        box = board.plain("row", np.arange(rows), "column", np.arange(cols))
        # A row of four banks is the 16 bytes that a swizzle moves together.
        bank_board = board.plain("chunk", np.arange(BANKS // 4), "word", np.arange(4))
        bank_colors = palette.by_bank("", banks).colors * (self.color == "bank")
        panels = [
            copy.global_panel(tile, colors),
            box.holding(
                "Box",
                "offset in shared memory",
                (0 * banks, *tile)[-2:],
                colors,
                [copy.offsets(tile)],
                marks=marks,
            ),
            copy.shared_panel(tile, colors),
            bank_board.holding("Banks", "4 bytes each", np.divmod(banks, 4), bank_colors, [banks]),
            who.board(unit).holding(
                "Registers", "cell of the tile", who, colors, tile[-2:], marks=marks
            ),
        ]
        names = (
            "warp ",
            Number(who.warp),
            ", lane ",
            Number(who.lane),
            f", {unit} ",
            Number(who.register, role="result"),
            *(", in register ", Number(who.register * dtypes.bits_of(dtype) // 32))
            * (unit != "register"),
        )
        verdict = f"{cost.ways}-way bank conflicts" if cost.ways > 1 else "no bank conflict"
        facts = [
            *copy.facts(tile),
            f"loading the registers takes {cost.total_wavefronts:,} wavefronts: {verdict}",
        ]
        lines = [*copy.lines(tile), Line("held by", names)]
        title = f"From {repr(copy.tensor).strip('<>')} to registers"
        meanings, texts = MEANINGS | RULE_MEANINGS, copyables(copy.shared, "shared")
        return Scene(title, panels, legend, lines, tile, facts, meanings, copies=texts)
