"""A fragment: the tile beside the lanes and registers that hold it."""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tilexplore import dtypes
from tilexplore.errors import Error
from tilexplore.gpu import fragments
from tilexplore.lazy import DTypeLike
from tilexplore.maps import arrays, tree
from tilexplore.maps.arrays import Extents, Ints
from tilexplore.maps.base import LIVE, Map
from tilexplore.maps.explain import coordinate_line
from tilexplore.maps.threads import Fragment, is_held, tile_of
from tilexplore.notation.instructions.names import NAMES
from tilexplore.notation.read import layout
from tilexplore.ui import board, palette, space
from tilexplore.ui.board import Board
from tilexplore.ui.controls import Control, Entries, color_choice, whole
from tilexplore.ui.copies import copyables
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.explorers.editing import Edited, values_text
from tilexplore.ui.palette import Coloring
from tilexplore.ui.scene import Axis, Mark, Rule, Scene
from tilexplore.ui.stages import spread

COLORS = ("lane", "register", "warp")
OPERANDS = ("a", "b", "c")
SIDES = ("rows", "cols")


class Holders(NamedTuple):
    """Who holds each item. Warps count on through the blocks of a cluster."""

    register: Ints
    lane: Ints
    warp: Ints

    def board(self, unit: str) -> Board:
        """A row per lane and a column per `unit`. Warps stand side by side if they are narrow."""
        registers, lanes = int(self.register.max()) + 1, int(self.lane.max()) + 1
        warps = np.unique(self.warp)
        beside = len(warps) == 1 or len(warps) * registers <= 32
        down, across = (1, len(warps)) if beside else (len(warps), 1)
        rows, cols = np.arange(down * lanes), np.arange(across * registers)
        row, col = board.cross(rows, cols)
        heads = [f"{warps[n // lanes]}," * (not beside) + str(n % lanes) for n in rows.tolist()]
        return Board(
            Axis("lane" if beside else "warp, lane", heads),
            Axis(unit + ", warp by warp" * (across > 1), board.ticks(cols % registers)),
            (col % registers, row % lanes, warps[row // lanes + col // registers]),
            np.ones(len(row), bool),
            [
                Rule(
                    "mode",
                    board.before_multiples(rows, lanes),
                    board.before_multiples(cols, registers),
                )
            ],
        )

    def coloring(self, color: str, unit: str) -> Coloring:
        index: Ints = getattr(self, color)
        count = int(index.max()) + 1
        return (
            palette.by_lane(index, count)
            if color == "lane"
            else palette.by_index(unit if color == "register" else color, index, count)
        )


def unit_of(dtype: str | None) -> str:
    """What a map's `register` input counts. Only a 32-bit element is one of the hardware's."""
    return "register" if dtype is None or dtypes.bits_of(dtype) == 32 else "element"


def holders(m: Map, flat: Ints) -> tuple[Holders, tuple[Ints, ...]]:
    """For flat indices that count registers, then lanes, warps and blocks: also `m`'s own
    inputs."""
    names = ("register", "lane", "warp", "block")
    digits = dict(
        zip(names, tree.split(flat, [m.inputs.get(name, 1) for name in names]), strict=True)
    )
    warp = digits["warp"] + m.inputs.get("warp", 1) * digits["block"]
    return Holders(digits["register"], digits["lane"], warp), tuple(
        digits[name] for name in m.inputs
    )


RULE_MEANINGS: dict[Mark | str, str] = {"mode": "between warps"}


@dataclass(frozen=True)
class FragmentExplorer(Explorer):
    """A layout in registers: the tile, beside the lanes that hold it.

    A map too large to show whole is shown from `warp` on.
    """

    edited: Edited
    color: str = "lane"
    warp: int = 0

    @classmethod
    def of(
        cls,
        obj: Any,
        *,
        shape: Extents | None = None,
        dtype: DTypeLike | None = None,
        values: Sequence[int] | Mapping[str, int] | None = None,
        color: str = "lane",
    ) -> "FragmentExplorer":
        m = layout(obj, shape, dtype, values=values)
        written = str(m.values) if isinstance(m, Fragment) else m.notation or ""
        edited = Edited.of(
            m, obj if isinstance(obj, str) else written, values_text(values or ()), shape, dtype
        )
        return cls(edited).changed({"color": color})

    @property
    def value(self) -> Map:
        assert self.edited.map is not None
        return self.edited.map

    def declared(self, pending: Entries) -> list[Control]:
        first, shown, total = self._warps()
        return [
            *self._map_controls(pending),
            color_choice(self.color, COLORS),
            Control(
                "slider",
                "warp",
                "warp",
                first,
                "window from",
                high=total - shown,
                clamps=True,
                hidden=shown == total,
            ),
        ]

    def _map_controls(self, pending: Entries) -> list[Control]:
        m = self.value
        if not isinstance(m, Fragment):
            return self.edited.text_controls(pending, self._edit)
        if m.instruction:
            name, operand = m.instruction
            names = list(dict.fromkeys([*NAMES, name]))
            part = functools.partial(Control, group="instruction", change=self._name, read=str)
            return [
                part("menu", "instruction", "", name, options=names, restates=["operand"]),
                part(
                    "choice",
                    "operand",
                    "operand",
                    operand,
                    options=OPERANDS,
                    disabled=not m.is_product,
                ),
            ]
        side = functools.partial(
            Control, "slider", group="tile", low=1, change=self._reshape, read=whole("An extent", 1)
        )
        return [
            Control("text", "text", "layout", self.edited.text, change=self._reshape),
            *(
                side(name, name, n, high=max(n, 256))
                for name, n in zip(SIDES, m.target, strict=False)
            ),
        ]

    def _edit(self, entries: Entries) -> "FragmentExplorer":
        return dataclasses.replace(self, edited=self.edited.changed(entries))

    def _name(self, entries: Entries) -> "FragmentExplorer":
        assert isinstance(self.value, Fragment) and self.value.instruction
        name, operand = self.value.instruction
        name = entries.get("instruction", name)
        operand = entries.get("operand", "c" if "wgmma" in name and operand == "b" else operand)
        return dataclasses.replace(self, edited=Edited(fragments.fragment(name, operand), ""))

    def _reshape(self, entries: Entries) -> "FragmentExplorer":
        """A thread-value layout, on a tile of its own shape."""
        m, text = self.value, entries.get("text", self.edited.text)
        assert isinstance(m, Fragment)
        tile = [entries.get(name, n) for name, n in zip(SIDES, m.target, strict=False)]
        shape = (*tile, *m.target[2:])
        new = fragments.fragment(text or m.values, shape=shape, lanes=m.lanes)
        new = new if new.dtype else new.with_dtype(m.dtype)
        return dataclasses.replace(self, edited=Edited(new, text))

    def _warps(self) -> tuple[int, int, int]:
        """The first warp on show, how many are, and how many there are."""
        m = self.value
        each = m.inputs.get("register", 1) * m.inputs["lane"]
        if each > board.CELLS:
            raise Error(
                f"A warp of {m!r} holds {each:,} cells; {board.CELLS:,} can be shown. "
                "Use a smaller tile."
            )
        total = m.size // each
        shown = max(min(total, board.CELLS // 2 // each, 256 // m.inputs["lane"]), 1)
        return min(self.warp, total - shown), shown, total

    def scene(self) -> Scene:
        m, (first, shown, total) = self.value, self._warps()
        assert is_held(m)
        each, tile = m.size // total, tile_of(m)
        who, coords = holders(m, arrays.arange(first * each, (first + shown) * each))
        outputs, status = m.apply(coords)
        cells, live = (
            spread(outputs, len(who.lane)),
            np.broadcast_to(status == LIVE, who.lane.shape),
        )
        touched, whole = [axis[live] for axis in cells], [(0, n - 1) for n in tile]
        is_tensor_memory = isinstance(m, Fragment) and not (m.is_product or m.matrices)
        if len(tile) > 1:
            grid = space.grid(("lane", "column") if is_tensor_memory else m.outputs, touched, whole)
        else:
            grid = space.line(m.outputs[0], touched[0], whole[0], board.line_width(tile[0]))
        located = grid.locate(cells, live)
        copies = np.where(live & (grid.counts(located)[located] > 1), Mark.ALIAS, Mark.NONE)
        unit = unit_of(m.dtype)
        colors, legend = who.coloring(self.color, unit)
        unheld = Mark.HOLE if shown == total else Mark.ELSEWHERE
        label = [who.warp] * (total > 1 and self.color == "warp") or [who.lane, who.register]
        panels = [
            grid.holding(
                "Tensor memory" if is_tensor_memory else "Tile",
                "warp"
                if len(label) == 1
                else f"{'thread' if is_tensor_memory else 'lane'}, {unit}",
                cells,
                colors,
                label,
                live=live,
                marks=copies,
                empty=unheld,
            ),
            who.board(unit).holding(
                "Registers",
                "cell of the tile",
                who,
                np.where(live, colors, 0),
                cells,
                marks=np.where(live, copies, Mark.PADDING),
            ),
        ]
        facts = [
            f"{'×'.join(map(str, tile))} tile{f' of {m.dtype}' if m.dtype else ''}",
            f"{total} warp{'s' * (total > 1)} of {m.inputs['lane']} lanes",
            f"{m.inputs.get('register', 1)} elements a lane",
            *[f"each cell is held {m.size // math.prod(tile)} times"]
            * (m.size >= 2 * math.prod(tile)),
        ]
        meanings = {
            **RULE_MEANINGS,
            Mark.ALIAS: "held more than once",
            Mark.HOLE: "held by no lane",
        }
        title = repr(m) if isinstance(m, Fragment) else str(m)
        return Scene(
            title,
            panels,
            legend,
            [coordinate_line(m, coords), *m.steps(coords)],
            coords,
            facts,
            meanings,
            copies=copyables(m),
        )
