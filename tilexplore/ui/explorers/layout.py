"""One map: its coordinates beside memory, with a panel for each stage between."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilexplore import dtypes
from tilexplore.errors import Error, brief, integer, integers
from tilexplore.gpu import banks
from tilexplore.lazy import DTypeLike
from tilexplore.maps import arrays, tables, tree
from tilexplore.maps.arrays import Extents, Ints, Mask
from tilexplore.maps.base import LIVE, Image, Map
from tilexplore.maps.explain import coordinate_line
from tilexplore.maps.swizzle import Swizzled
from tilexplore.maps.text import Line, Number, point
from tilexplore.maps.xla import XlaLayout
from tilexplore.notation.parsing import MissingValues
from tilexplore.notation.read import layout
from tilexplore.ui import board, palette, stages
from tilexplore.ui.board import Board
from tilexplore.ui.controls import Control, Entries, color_choice, one_of
from tilexplore.ui.copies import copyables
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.explorers.editing import Edited, text_of, values_text
from tilexplore.ui.facts import facts
from tilexplore.ui.padding import with_padding
from tilexplore.ui.palette import Coloring
from tilexplore.ui.scene import Mark, Rule, Scene
from tilexplore.ui.window import Window

COLORS = ("offset", "tile", "bank")
TILE_CONTROLS = ("tile_rows", "tile_cols")
LONGEST_TILE = 256


@dataclass(frozen=True)
class LayoutExplorer(Explorer):
    """A map's coordinates beside memory, with a panel for each stage between.

    `tile` has an entry for each axis on show; 0 leaves that axis whole.
    """

    edited: Edited
    window: Window
    color: str = "offset"
    tile: tuple[int, ...] = ()
    # Options that wait for the values of a `?`.
    waiting: Mapping[str, Any] | None = None

    @classmethod
    def of(
        cls,
        obj: Any,
        *,
        shape: Extents | None = None,
        dtype: DTypeLike | None = None,
        values: Sequence[int] | Mapping[str, int] | None = None,
        color: str | None = None,
        tile: Extents | None = None,
        axes: Extents | None = None,
        at: Extents | None = None,
    ) -> "LayoutExplorer":
        dtype = dtypes.optional_name(dtype)
        typed = "" if values is None else values_text(values)
        try:
            m = layout(obj, shape, dtype, values=values)
        except MissingValues:
            color = None if color is None else one_of(color, COLORS, "color")
            waiting = {"color": color, "tile": tile, "axes": axes, "at": at}
            return cls(Edited(None, obj, typed, shape, dtype), Window(), waiting=waiting)
        window = Window.given(m, axes, at)
        sizes = () if tile is None else integers(tile, "A tile's extent", least=1)
        if sizes and len(sizes) != len(window.axes):
            raise Error(f"tile={brief(tile)} must give {len(window.axes)} extents: down, across.")
        if tile is None and isinstance(m, XlaLayout) and m.separable and m.tiles:
            own = dict(zip(m.minor_to_major, m.tiles[0][::-1], strict=False))
            sizes = tuple(min(own.get(axis) or 1, m.shape[axis]) for axis in window.axes)
        usual = "tile" if sizes else "bank" if isinstance(m, Swizzled) else "offset"
        edited = Edited.of(m, text_of(obj, m), typed, shape, dtype)
        tiles = dict(zip(TILE_CONTROLS, sizes, strict=False))
        return cls(edited, window, tile=(0,) * len(window.axes)).changed(
            {**tiles, "color": usual if color is None else color}
        )

    @property
    def value(self) -> Map | None:
        return self.edited.map

    def declared(self, pending: Entries) -> list[Control]:
        found, m = self.edited.text_controls(pending, self._edit), self.value
        if m is None:
            return found
        tiles = [
            Control(
                "slider",
                name,
                m.input_names[axis],
                size,
                "tile",
                high=max(min(m.extents[axis], LONGEST_TILE), size),
                lowest="off",
                change=self._paint,
                read=_tile_extent,
            )
            for name, axis, size in zip(TILE_CONTROLS, self.window.axes, self.tile, strict=False)
        ]
        return [
            *found,
            color_choice(self.color, _colors(m), self._paint),
            *tiles,
            *self.edited.memory_controls(self._edit),
            *self.window.controls(m, lambda window: dataclasses.replace(self, window=window)),
        ]

    def _edit(self, entries: Entries) -> "LayoutExplorer":
        edited = self.edited.changed(entries)
        if (m := edited.map) is None:
            return self
        if self.waiting is not None:
            return dataclasses.replace(self.of(m, **self.waiting), edited=edited)
        window = self.window.kept_for(self.value, m)
        tile = self.tile if len(self.tile) == len(window.axes) else (0,) * len(window.axes)
        color = self.color if self.color in _colors(m) else "offset"
        return LayoutExplorer(edited, window, color, tile)

    def _paint(self, entries: Entries) -> "LayoutExplorer":
        """A first tile turns on the colours of tiles, and those colours a first tile."""
        assert self.value is not None
        pairs = zip(TILE_CONTROLS, self.tile, strict=False)
        tile = tuple(entries.get(name, size) for name, size in pairs)
        color = entries.get("color", "tile" if any(tile) and not any(self.tile) else self.color)
        if entries.get("color") == "tile" and not any(tile):
            modes = tree.modes(self.value.shape)
            tile = tuple(_first_tile(modes[axis]) for axis in self.window.axes)
        return dataclasses.replace(self, color=color, tile=tile)

    def scene(self) -> Scene:
        m = self.value
        if m is None or not m.size:
            return Scene(self.edited.text, facts=[] if m is None else ["no cells: an extent is 0"])
        grid = self.window.board(m, tuple(size or 1 for size in self.tile))
        real = grid.exists & arrays.inside(grid.places, m.extents)
        shown = int(real.sum())
        coords = tuple(axis[real] for axis in grid.places)
        images = stages.images(m, coords, shown)
        landings = stages.landings(m, images, self._memory_row(m))
        # Other owners of the memory on show become items too, so that they can be asked about.
        if (others := landings[-1].strangers(images[-1])) and len(others[0]):
            coords = tuple(map(np.concatenate, zip(coords, others, strict=True)))
            images = stages.images(m, coords, len(coords[0]))
        image = images[-1]
        in_view, live = np.arange(len(image.status)) < shown, image.status == LIVE
        colors, legend = self._coloring(m, coords, image, in_view & live)
        marks = np.where(live, np.where(landings[-1].aliased(image), Mark.ALIAS, 0), Mark.PADDING)
        if m.derivation and m.derivation.operation.endswith(("divide", "composition")):
            marks = np.where(
                m.derivation.source(tree.join(coords, m.extents)).exists, marks, Mark.OVERHANG
            )
        cells = np.full(len(live), -1)
        cells[:shown] = np.flatnonzero(real)
        item = np.maximum(np.cumsum(real) - 1, 0)
        title, *later = stages.titles(m)
        first = grid.paint(
            title,
            self.window.describe(m, grid)
            or f"{'offset' if len(m.outputs) == 1 else 'result'} of each coordinate",
            cells=cells,
            colors=np.where(real & live[item], colors[item], 0),
            marks=np.where(real, marks[item], Mark.OVERHANG),
            label=[axis[item] for axis in image.outputs],
            labelled=real & live[item],
            rules=self._tile_rules(grid),
        )
        rest = [
            landing.panel(name, there, coords, np.where(live, colors, 0), in_view)
            for landing, name, there in zip(landings, later, images, strict=True)
        ]
        lines = [coordinate_line(m, coords), *m.steps(coords), *self._extra_lines(m, coords, image)]
        scene = Scene(str(m), [first, *rest], legend, lines, coords, facts(m), copies=copyables(m))
        return with_padding(scene, m)

    def _memory_row(self, m: Map) -> tuple[int, int] | None:
        """With banks on show, a row of memory is one line across all of them."""
        bits, line = _element_bits(m), 8 * banks.LINE
        if self.color != "bank" or line % bits or not 4 <= line // bits <= 256:
            return None
        return line // bits, 8 * m.base_bytes % line // bits

    def _tiles(self, m: Map, coords: Sequence[Ints]) -> tuple[list[Ints], list[int]]:
        """Each item's tile along the axes on show, and how many tiles those have."""
        sizes = {
            a: size or m.extents[a] for a, size in zip(self.window.axes, self.tile, strict=True)
        }
        return [coords[a] // n for a, n in sizes.items()], [
            -(-m.extents[a] // n) for a, n in sizes.items()
        ]

    def _coloring(self, m: Map, coords: Sequence[Ints], image: Image, counted: Mask) -> Coloring:
        if self.color == "bank":
            assumed = "" if m.dtype else f", if elements have {_element_bits(m)} bits"
            return palette.by_bank(f"bank{assumed}", _banks(m, image))
        if self.color == "tile" and coords:
            index, counts = self._tiles(m, coords)
            number = tree.join(index[::-1], counts[::-1])
            return palette.by_category("tile", number, math.prod(counts), counts[-1])
        if len(image.outputs) == 1:
            return palette.by_value("offset", image.outputs[0], counted)
        order = np.unique(tables.keys(image.outputs), return_inverse=True)[1]
        return palette.by_value("order of the results", order, counted)

    def _tile_rules(self, grid: Board) -> list[Rule]:
        down, across = (
            arrays.arange(a.start, a.start + len(a.ticks)) for a in (grid.rows, grid.cols)
        )
        if len(self.tile) != 2:
            aligned = (
                self.tile and self.tile[0] and (len(down) == 1 or not len(across) % self.tile[0])
            )
            return (
                [Rule("tile", (), board.before_multiples(across, self.tile[0]))] if aligned else []
            )
        cuts = [
            board.before_multiples(p, n) if n else []
            for p, n in zip((down, across), self.tile, strict=True)
        ]
        return [Rule("tile", *cuts)]

    def _extra_lines(self, m: Map, coords: Sequence[Ints], image: Image) -> list[Line]:
        lines = []
        if any(self.tile):
            lines.append(Line("tile", point(self._tiles(m, coords)[0])))
        if m.dtype == "b128" and len(image.outputs) == 1:  # as a matrix descriptor counts
            (offset,) = image.outputs
            lines.append(
                Line("bytes", (Number(offset), "×16 = ", Number(16 * offset, role="result")))
            )
        if self.color == "bank":
            lines.append(Line("bank", (Number(_banks(m, image)),), image.status == LIVE))
        return lines


def _tile_extent(entry: object) -> int:
    if (extent := integer(entry, "A tile's extent", least=0)) > 2**31:
        raise Error(f"A tile's extent may be 2**31 at most, but got {brief(extent)}.")
    return extent


def _colors(m: Map) -> tuple[str, ...]:
    return COLORS if len(m.outputs) == 1 else COLORS[:2]


def _first_tile(mode: Any) -> int:
    """The innermost block of a nested mode, or else about a quarter of it."""
    blocks = [extent for extent in tree.leaves(mode) if extent > 1]
    if len(blocks) > 1:
        return min(int(blocks[0]), LONGEST_TILE)
    return min(max(tree.size(mode) // 4, min(tree.size(mode), 2), 1), 16)


def _element_bits(m: Map) -> int:
    """With no dtype: a swizzle with base 3 or 4 most likely moves 16-byte runs; else one word."""
    if m.dtype:
        return dtypes.bits_of(m.dtype)
    return 128 >> m.swizzle.base if isinstance(m, Swizzled) and m.swizzle.base in (3, 4) else 32


def _banks(m: Map, image: Image) -> Ints:
    found: Ints = palette.bank_of(image.outputs[0], _element_bits(m), m.base_bytes)
    return found
