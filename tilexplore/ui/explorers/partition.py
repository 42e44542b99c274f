"""A TiledMMA or a TiledCopy whole: its operands, and the threads that hold their cells."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tilexplore.errors import Error
from tilexplore.maps import tree
from tilexplore.maps.arrays import Ints
from tilexplore.maps.base import LIVE, Map
from tilexplore.maps.partition import AXES, SIDES, Atom, K, TiledCopy, TiledMma
from tilexplore.maps.text import Line, Number, point
from tilexplore.maps.threads import Fragment
from tilexplore.notation.read import as_map
from tilexplore.ui import board, palette
from tilexplore.ui.controls import Control, Entries, color_choice
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.palette import Coloring
from tilexplore.ui.scene import Axis, Mark, Panel, Rule, Scene

COLORS = ("lane", "warp", "value")
NOBODY = -1
SHORT = {"Source": "src", "Destination": "dst"}


class Held(NamedTuple):
    """For each item: a cell of one operand, and the thread and the value that hold it there."""

    row: Ints
    column: Ints
    thread: Ints
    value: Ints


def _first_holders(atom: Atom, shape: Sequence[int]) -> tuple[Ints, Ints]:
    """Over (M, N, K) of one instruction: who holds this operand's cell; nobody, if all do."""
    threads, values = atom.held.values.extents
    sizes = [extent if axis in atom.axes else 1 for axis, extent in enumerate(shape)]
    found = np.full((2, *sizes), NOBODY)
    if threads == 1 or atom.cell(0, 0) != atom.cell(1, 0) or values < np.prod(sizes):
        thread, value = (axis.ravel()[::-1] for axis in np.indices((threads, values)))
        cell = atom.cell(thread, value)
        found[:, *(cell.get(axis, 0) + 0 * thread for axis in range(3))] = thread, value
    return found[0], found[1]


def _products(tiled: TiledMma, depths: Ints) -> dict[str, Held]:
    """An item for each product a×b at these places along K, with who holds its a, b and c."""
    indices = [
        axis.ravel() for axis in np.meshgrid(*map(np.arange, tiled.tile[:2]), depths, indexing="ij")
    ]
    counts = zip(tiled.shape, tiled.threads.extents[1:], tiled.repeats, strict=True)
    cells, copies, repeats = zip(*map(tree.split, indices, counts), strict=True)
    at = [tiled.position(n, cells[n], copies[n], repeats[n]) + 0 * indices[0] for n in range(3)]
    found = {}
    for name, atom in zip(AXES, tiled.atoms, strict=True):
        thread, value = (
            np.broadcast_to(each, tiled.shape)[cells] for each in _first_holders(atom, tiled.shape)
        )
        (first, second), count = sorted(AXES[name]), atom.held.values.extents[1]
        value = value + count * (repeats[first] + tiled.repeats[first] * repeats[second])
        whole = tiled.threads.apply((np.maximum(thread, 0), *copies)).outputs[0] + 0 * thread
        row, col = (at[axis] for axis in AXES[name])
        found[name] = Held(row, col, np.where(thread < 0, NOBODY, whole), value)
    return found


def _all_of(side: Fragment) -> Held:
    thread, value = (axis.ravel() for axis in np.indices(side.values.extents))
    outputs, status = side.values.apply((thread, value))
    *outer, column = (each + 0 * thread for each in outputs)
    row = tree.join(outer[::-1], side.target[-2::-1]) + 0 * thread
    return Held(row, column, np.where(status == LIVE, thread, NOBODY), value)


def _joined(parts: Sequence[Held]) -> Held:
    return Held(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True)
class PartitionExplorer(Explorer):
    """All operands of the whole that `value` is one of. An MMA is linked for some K, from `k`."""

    value: Fragment
    color: str = "lane"
    k: int = 0

    @classmethod
    def of(cls, obj: Any, *, color: str = "lane") -> "PartitionExplorer":
        m: Any = as_map(obj)
        cells = max(np.prod(each.target) for each in m.whole.operands.values())
        if cells > board.CELLS or (isinstance(m.whole, TiledCopy) and m.size > board.CELLS):
            raise Error(
                f"An operand of this partition has {cells:,} cells, and {board.CELLS:,} can be "
                "shown. Use a smaller tile."
            )
        return cls(m).changed({"color": color})

    @property
    def _depth(self) -> int:
        """How much of K is linked at once: there is an item for each product's a, and its b."""
        rows, columns, depth = self.value.whole.tile
        return int(min(depth, max(board.CELLS // 2 // (rows * columns), 1)))

    def declared(self, pending: Entries) -> list[Control]:
        whole = self.value.whole
        spare = whole.tile[K] - self._depth if isinstance(whole, TiledMma) else 0
        return [
            color_choice(self.color, COLORS),
            Control("slider", "k", "k", self.k, "linked from", high=spare, hidden=not spare),
        ]

    def _coloring(self, thread: Ints, value: Ints) -> Coloring:
        lanes, threads = self._lanes, self.value.values.extents[0]
        if self.color == "lane":
            return palette.by_lane(thread % lanes, lanes)
        if self.color == "warp":
            return palette.by_index("warp", thread // lanes, -(-threads // lanes))
        return palette.by_value("value", value)

    @property
    def _lanes(self) -> int:
        return min(self.value.lanes if self.value.lanes == 64 else 32, self.value.values.extents[0])

    def _threads(self, titles: Sequence[str], role: Ints, own: Held, colors: Ints) -> Panel:
        """A row for each warp, once for each operand, so that a cell can light all who feed it."""
        lanes = self._lanes
        warps, roles = -(-self.value.values.extents[0] // lanes), np.unique(role[own.thread >= 0])
        rows = (roles[:, None] * warps + np.arange(warps)).ravel()
        grid = board.plain(
            "warp",
            rows,
            "lane",
            np.arange(lanes),
            [Rule("mode", board.before_multiples(rows, warps))],
        )
        heads = [
            f"{SHORT.get(title := titles[row // warps], title)} {row % warps}"
            for row in rows.tolist()
        ]
        return dataclasses.replace(grid, rows=Axis("warp", heads)).holding(
            "Threads",
            "for each operand",
            (role * warps + own.thread // lanes, own.thread % lanes),
            colors * (self.color != "value"),
            [own.thread],
            live=own.thread >= 0,
            empty=Mark.NONE,
            noun="thread",
        )

    def scene(self) -> Scene:
        whole = self.value.whole
        is_mma = isinstance(whole, TiledMma)
        titles, parts, places = self._mma_items() if is_mma else self._copy_items()
        role, own = (
            np.repeat(np.arange(len(parts)), [len(each.row) for each in parts]),
            _joined(parts),
        )
        colors, legend = self._coloring(np.maximum(own.thread, 0), own.value)
        colors = np.where(own.thread >= 0, colors, 0)
        panels = []
        for n, (title, (names, extents, row, column)) in enumerate(
            zip(titles, places, strict=True)
        ):
            grid = board.plain(names[0], np.arange(extents[0]), names[1], np.arange(extents[1]))
            is_shared = bool((parts[n].thread < 0).all())
            caption = "in memory, where all threads share it" if is_shared else "thread, value"
            panel = grid.holding(
                title,
                caption,
                (own.row, own.column),
                colors,
                own[2:],
                live=role == n,
                noun="product" if is_mma else "cell",
            )
            linked = grid.locate((row, column), row >= 0)
            panels.append(
                dataclasses.replace(panel, cells=linked, labelled=panel.labelled & (not is_shared))
            )
        holder = (
            "thread ",
            Number(own.thread, role="result"),
            ", value ",
            Number(own.value, role="result"),
        )
        lines = [
            line
            for n, title in enumerate(titles)
            for line in (
                Line(title, (*point(own[:2]), " is in ", *holder), (role == n) & (own.thread >= 0)),
                Line(
                    title, (*point(own[:2]), " is read from memory"), (role == n) & (own.thread < 0)
                ),
            )
        ]
        if is_mma:
            lines.append(Line("feeds", ("C ", *point(places[0][2:])), role > 0))
            panels = [*panels[1:], panels[0]]
        size, threads = "×".join(map(str, whole.tile)), self.value.values.extents[0]
        facts = [f"{size} tile", f"{threads} threads"]
        facts += (
            [f"atom of {'×'.join(map(str, whole.shape))}", "B is drawn as K×N"] if is_mma else []
        )
        facts += ["the threads of tcgen05 are blocks"] * (
            is_mma and threads <= 2 and min(whole.shape[:2]) > 4
        )
        return Scene(
            f"{'TiledMMA' if is_mma else 'TiledCopy'} of {size}",
            [*panels, self._threads(titles, role, own, colors)],
            legend,
            lines,
            (own.row, own.column),
            facts,
            {
                Mark.ELSEWHERE: "outside the part of K that is linked" if is_mma else "not copied",
                "mode": "between operands",
            },
            ("thread ", Number(own.thread)),
        )

    def _mma_items(self) -> tuple[list[str], list[Held], list[Any]]:
        """First each cell of C, and then for each product, its a and its b. All lie in C."""
        whole = self.value.whole
        found = _products(whole, np.arange(self.k, self.k + self._depth))
        a, b, c = (found[name] for name in "abc")
        parts = [Held(*(each[:: self._depth] for each in c)), a, b]
        nowhere = [np.full_like(each.row, NOBODY) for each in parts]
        in_c = _joined([parts[0], c, c])[:2]
        places = [("mn", whole.tile[:2], *in_c)]
        for n, name in enumerate("ab", 1):
            rows, cols = (
                np.concatenate([*nowhere[:n], axis, *nowhere[n + 1 :]]) for axis in parts[n][:2]
            )
            places.append(
                (
                    "".join("mnk"[axis] for axis in AXES[name]),
                    whole.operands[name].target,
                    rows,
                    cols,
                )
            )
        return ["C", "A", "B"], parts, places

    def _copy_items(self) -> tuple[list[str], list[Held], list[Any]]:
        """Each thread's values on each side. A cell is the same cell on both."""
        whole = self.value.whole
        parts = [_all_of(whole.operands[side]) for side in SIDES]
        extents = (int(np.prod(whole.tile[:-1])), whole.tile[-1])
        return (
            [side.capitalize() for side in SIDES],
            parts,
            [(("row", "column"), extents, *_joined(parts)[:2])] * 2,
        )


def is_partition(m: object) -> bool:
    return isinstance(m, Map) and getattr(m, "whole", None) is not None
