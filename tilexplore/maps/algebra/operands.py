"""The operands of the algebra, checked: plain layouts, tilers, and trees of numbers."""

from collections.abc import Callable
from typing import Any

from tilexplore.errors import Error, brief, integer
from tilexplore.maps import tree
from tilexplore.maps.algebra import building
from tilexplore.maps.algebra.tiling import Tiler
from tilexplore.maps.base import Map
from tilexplore.maps.chain import Chain
from tilexplore.maps.fit import fit_layout
from tilexplore.maps.layout import Layout
from tilexplore.maps.slicing import front
from tilexplore.maps.swizzle import Swizzled
from tilexplore.maps.tree import Tree


def acted_on(m: Map) -> tuple[Layout, Callable[[Layout], Map]]:
    """The layout to act on, and how to put the result in that layout's place."""
    if not m.size:
        raise Error(f"{m} has no coordinates, and the algebra needs every extent to be at least 1.")
    has_front = isinstance(m, Layout | Swizzled | Chain)
    return front(m if has_front else fit_layout(m) or m)


def plain(m: Map, role: str) -> Layout:
    layout = fit_layout(m)
    if layout is None or any(layout.start) or not layout.size:
        raise Error(
            f"{role} must be a plain shape:stride layout, with no swizzle, origin or empty mode, "
            f"but is {m}. To apply one map after another, use tx.chain."
        )
    return Layout(layout.shape, layout.stride)


def tiler(value: object, depth: int = 0) -> Tiler:
    if isinstance(value, tuple | list):
        tree.check_depth(depth)
        return [tiler(part, depth + 1) for part in value]
    if value is None and depth:
        return None
    if isinstance(value, Map):
        return plain(value, "A tiler")
    return Layout(integer(value, "A tiler that is no layout, text or list", least=1), 1)


def numbers(value: object, what: str, least: int | None = None) -> Any:
    return tree.transform(lambda leaf: integer(leaf, what, least=least), value)


def _projection(proj: object) -> Any:
    if not isinstance(proj, tuple | list | None):
        raise Error(f"proj has 1 for each mode to keep and None for the rest, not {brief(proj)}.")
    return proj


def tile_at(tile: object, coord: object, proj: object) -> tuple[Tiler, Tree]:
    """The tiler and the coordinate of `local_tile`, less the modes that `proj` drops."""
    at = tree.transform(lambda leaf: leaf if leaf is None else integer(leaf, "A coordinate"), coord)
    kept = _projection(proj)
    return building.projected(tiler(tile), kept, "the tiler"), building.projected(at, kept, "coord")


def thread_at(threads: Layout, index: object, proj: object) -> tuple[Layout, tuple[int, ...]]:
    """The thread layout of `local_partition`, and a thread's place in it, projected likewise."""
    place, kept = building.place_of(threads, integer(index, "A thread")), _projection(proj)
    modes = building.projected(threads.modes, kept, "the thread layout")
    return Layout.of_modes(modes), building.projected(place, kept, "the thread layout")
