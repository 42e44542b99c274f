"""Where each cell of a result came from: the same operation, run on layouts that give indices."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tilexplore.maps import arrays, tree
from tilexplore.maps.algebra import building, tiling
from tilexplore.maps.algebra.compose import compose
from tilexplore.maps.algebra.tiling import Tiler
from tilexplore.maps.arrays import Index
from tilexplore.maps.base import Map
from tilexplore.maps.layout import Layout
from tilexplore.maps.strides import Basis


class Source(NamedTuple):
    """Where the cells of a result come from.

    For cells of a result: the flat index in A, whether A has that cell, and the flat indices within
    the tile (or B) and among the tiles.
    """

    index: Index
    exists: Any
    within: Index
    which: Index


@dataclass(frozen=True, eq=False)
class Derivation:
    """The record of the operation that made a map, for its picture.

    `second` is a tiler, or else a size or a profile. `plain` is the layout at the front of A.
    `at` is the coordinate of one tile or one thread, or the ratio of widths in a recast.
    """

    operation: str
    first: Map
    plain: Layout
    second: Any = None
    at: Any = None

    def mark(self, result: Map) -> Map:
        marked = copy.copy(result)
        vars(marked)["derivation"] = self
        return marked

    def in_whole(self, flat: Index) -> Index:
        """For one tile or one thread's share: the flat index of a cell in the zipped divide."""
        is_tile = self.operation == "local_tile"
        zipped = tiling.divided("zipped", self.plain, self.tiler)
        share = building.fixed(Layout(zipped.shape), int(is_tile), self.at)
        return share.apply(tree.split(flat, share.extents)).outputs[0]

    @property
    def tiler(self) -> Any:
        is_threads = self.operation == "local_partition"
        return building.thread_tiler(self.second) if is_threads else self.second

    def source(self, flat: Index) -> Source:
        """For a composition, a divide, a product, or one tile or share of a divide."""
        if self.operation.startswith("local_"):
            whole = Derivation("zipped_divide", self.first, self.plain, self.tiler)
            return whole.source(self.in_whole(flat))
        style, _, kind = self.operation.rpartition("_")
        a, tiler = self.plain, self.second
        if style in ("blocked", "raked"):
            a, tiler = tiling.same_rank(a, tiler)
        sizes: list[int] = []
        indices = _indexed(a, tiler, sizes)
        if kind == "composition":
            logical, style = tiling.by_mode(compose, indices, tiler, keep=False), "logical"
        elif kind == "divide":
            logical = tiling.by_mode(tiling.divide, indices, tiler)
        else:
            logical = tiling.by_mode(_broadcast_over, indices, tiler)
        parts = _at(tiling.regroup(style, logical, tiler), flat, len(sizes))
        exists = arrays.inside(parts, sizes)
        if kind == "composition":
            return Source(tree.join(parts, sizes), exists, flat, 0)
        halves = tiling.regroup(style, _numbered(logical, tiler, [1, 1]), tiler)
        return Source(tree.join(parts, sizes), exists, *_at(halves, flat, 2))


def _at(layout: Layout, flat: Index, outputs: int) -> Sequence[Index]:
    return layout.moved((0,) * outputs).apply(tree.split(flat, layout.extents)).outputs


def _indexed(a: Layout, tiler: Tiler, sizes: list[int]) -> Layout:
    """A's shape, giving the index within each part that the tiler treats as one-dimensional."""
    if isinstance(tiler, list):
        parts = zip(a.modes, tiler + [None] * len(a.extents), strict=False)
        return Layout.of_modes([_indexed(mode, part, sizes) for mode, part in parts])
    sizes.append(a.size)
    steps = [Basis(weight, (len(sizes) - 1,)) for weight in tree.weights(tree.leaves(a.shape))]
    return Layout(a.shape, tree.refill(a.shape, steps))


def _broadcast_over(a: Layout, b: Layout) -> Layout:
    return Layout.of_modes([a, Layout(b.shape, tree.transform(lambda _: 0, b.shape))])


def _numbered(logical: Layout, tiler: Tiler, counts: list[int]) -> Layout:
    """The shape of a logical divide or product, giving (index within a tile, index of the tile)."""

    def half(mode: Layout, side: int) -> Layout:
        steps = [Basis(counts[side] * w, (side,)) for w in tree.weights(tree.leaves(mode.shape))]
        counts[side] *= mode.size
        return Layout(mode.shape, tree.refill(mode.shape, steps))

    if isinstance(tiler, list):
        modes = logical.modes
        done = [_numbered(mode, part, counts) for mode, part in zip(modes, tiler, strict=False)]
        return Layout.of_modes(done + [half(mode, 1) for mode in modes[len(tiler) :]])
    if tiler is None:
        return half(logical, 0)
    return Layout.of_modes([half(mode, side) for side, mode in enumerate(logical.modes)])
