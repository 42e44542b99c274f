"""The whole way of each element: tensor, box, shared memory, bank, lane and register."""

import dataclasses
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tilexplore import dtypes
from tilexplore.errors import Error, brief
from tilexplore.gpu import fragments
from tilexplore.gpu.banks import BANKS, bank_conflicts
from tilexplore.gpu.tiled import TensorMap
from tilexplore.maps import arrays, tree
from tilexplore.maps.arrays import Extents, Ints
from tilexplore.maps.base import LIVE, Map
from tilexplore.maps.text import Line, Number
from tilexplore.maps.threads import is_held, tile_of
from tilexplore.notation.read import as_map
from tilexplore.ui import board, palette
from tilexplore.ui.controls import Control, Entries, color_choice
from tilexplore.ui.copies import copyables
from tilexplore.ui.explorers import memory
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.explorers.copying import MEANINGS, Copy
from tilexplore.ui.explorers.fragment import RULE_MEANINGS, Holders, holders, unit_of
from tilexplore.ui.scene import Mark, Panel, Scene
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
    copy, flat = np.divmod(arrays.arange(m.size * down * across), m.size)
    (register, lane, warp), coords = holders(m, flat)
    warps = 1 if warp.any() else math.gcd(down, WARPS)
    block_row, block_col = np.divmod(copy, across)
    row, col = spread((0, *m.apply(coords).outputs)[-2:], len(flat))
    register = register + m.inputs.get("register", 1) * (block_col + across * (block_row // warps))
    tile = (*[0 * row] * (len(shape) - 2), row + block_row * own[0], col + block_col * own[1])
    return Holders(register, lane, warp + block_row % warps), tile[-len(shape) :]


class _End(NamedTuple):
    """Where a journey ends. Each item is a cell of the `tile`, in one place that holds it."""

    tile: tuple[Ints, ...]
    panel: Callable[[Ints, Ints], Panel]
    line: Line
    fact: str
    meanings: dict[Mark | str, str]
    who: Holders | None = None


def _in_registers(fragment: Map, copy: Copy) -> _End:
    cost, dtype = bank_conflicts(copy.shared, fragment), copy.tensor.dtype
    who, tile = _covering(fragments.moving(fragment, dtype), copy.tensor.tile_shape)
    unit = unit_of(dtype)

    def panel(colors: Ints, marks: Ints) -> Panel:
        caption = "cell of the tile"
        return who.board(unit).holding("Registers", caption, who, colors, tile[-2:], marks=marks)

    names = (
        *("warp ", Number(who.warp), ", lane ", Number(who.lane)),
        *(f", {unit} ", Number(who.register, role="result")),
        *(", in register ", Number(who.register * dtypes.bits_of(dtype) // 32))
        * (unit != "register"),
    )
    verdict = f"{cost.ways}-way bank conflicts" if cost.ways > 1 else "no bank conflict"
    fact = f"loading the registers takes {cost.total_wavefronts:,} wavefronts: {verdict}"
    return _End(tile, panel, Line("held by", names), fact, RULE_MEANINGS, who)


def _in_tensor_memory(m: Map, copy: Copy) -> _End:
    """The tile is the corner of what the layout holds."""
    shape = copy.tensor.tile_shape
    if m.size > 4 * board.CELLS:
        raise Error(
            f"A journey shows up to {4 * board.CELLS:,} slots of tensor memory. Use a smaller tile."
        )
    cells, places, status = memory.located(m, tree.split(arrays.arange(m.size), m.extents))
    _, own, cells = memory.as_matrix(m, cells)
    if len(own) != 2 or math.prod(shape[:-2]) > 1 or any(map(operator.gt, (1, *shape)[-2:], own)):
        raise Error(
            f"Tensor memory holds a tile of {own} here, and the box {shape} does not fit in it. "
            "Use a smaller box, and 1 on any further axes."
        )
    kept = (status == LIVE) & arrays.inside(cells, (1, *shape)[-2:])
    places = memory.Places._make([*(axis[kept] for axis in places[:3]), places.parts])
    tile = (*[0 * places.row] * len(shape), *(axis[kept] for axis in cells))[-len(shape) :]

    def panel(colors: Ints, marks: Ints) -> Panel:
        return places.panel(m, colors, tile[-2:], marks=marks)

    fact = f"{len(np.unique(places.column // places.parts))} columns of tensor memory"
    return _End(tile, panel, memory.held_in(places), fact, {"mode": memory.MEANINGS["mode"]})


@dataclass(frozen=True)
class JourneyExplorer(Explorer):
    """An element's way from a tensor, through shared memory and its banks, to a register.

    Or else it ends in tensor memory.
    """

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
        end = as_map(fragment)
        if not is_held(end) and not memory.is_tensor_memory(end):
            raise Error(
                "A journey ends in a fragment, a Triton register layout or tensor memory, not "
                f"{brief(fragment)}."
            )
        opened = cls(Copy.of(tensor, at, base_bytes), end, COLORS[0])
        return opened.changed({"color": color})

    @property
    def value(self) -> tuple[TensorMap, Map]:
        return self.copy.tensor, self.fragment

    def declared(self, pending: Entries) -> list[Control]:
        own = self.copy.controls(lambda copy: dataclasses.replace(self, copy=copy), resizable=False)
        return [*own, color_choice(self.color, COLORS if is_held(self.fragment) else COLORS[:2])]

    def scene(self) -> Scene:
        copy, shape = self.copy, self.copy.tensor.tile_shape
        dtype = copy.tensor.descriptor.dtype
        end = (_in_registers if is_held(self.fragment) else _in_tensor_memory)(self.fragment, copy)
        tile = end.tile
        banks, marks = copy.banks(tile), copy.marks(tile)
        if self.color == "chunk":
            colors, legend = copy.by_chunk(tile)
        elif self.color == "bank" or end.who is None:
            colors, legend = palette.by_bank("bank", banks)
        else:
            colors, legend = end.who.coloring(self.color, unit_of(dtype))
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
            *[
                bank_board.holding(
                    "Banks", "4 bytes each", np.divmod(banks, 4), bank_colors, [banks]
                )
            ]
            * is_held(self.fragment),
            end.panel(colors, marks),
        ]
        facts, lines = [*copy.facts(tile), end.fact], [*copy.lines(tile), end.line]
        title = f"From {repr(copy.tensor).strip('<>')} to {panels[-1].title.lower()}"
        meanings, texts = MEANINGS | end.meanings, copyables(copy.shared, "shared")
        return Scene(title, panels, legend, lines, tile, facts, meanings, copies=texts)
