"""Tilers, and the divides and products built from composition and complement."""

import itertools
from collections.abc import Callable
from typing import TypeAlias

from tilexplore.errors import Error
from tilexplore.maps.algebra import basic
from tilexplore.maps.algebra.compose import compose
from tilexplore.maps.layout import Layout

# A layout treats its operand as one-dimensional; a list goes mode by mode; None leaves it alone.
Tiler: TypeAlias = "Layout | list[Tiler] | None"


def show(tiler: Tiler) -> str:
    if isinstance(tiler, list):
        return f"[{'; '.join(map(show, tiler))}]"
    return "_" if tiler is None else str(tiler)


def by_mode(
    operation: Callable[[Layout, Layout], Layout], a: Layout, tiler: Tiler, *, keep: bool = True
) -> Layout:
    """Apply the operation at each layout in the tiler. `keep` keeps the modes beyond its end."""
    if not isinstance(tiler, list):
        return a if tiler is None else operation(a, tiler)
    modes = a.modes
    if len(tiler) > len(modes):
        raise Error(
            f"The tiler {show(tiler)} has {len(tiler)} modes, but {a} has only {len(modes)}. "
            "Drop some, or give one layout to tile it as a whole."
        )
    done = [by_mode(operation, m, t, keep=keep) for m, t in zip(modes, tiler, strict=False)]
    return Layout.of_modes(done + modes[len(tiler) :] * keep)


def divide(a: Layout, tile: Layout) -> Layout:
    return compose(a, Layout.of_modes([tile, basic.complement(tile, a.size)]))


def product(a: Layout, b: Layout) -> Layout:
    if isinstance(b.origin, tuple):
        raise Error(f"The pattern of a product counts copies, so {b} needs integer strides.")
    # Not coalesced: should B run past the complement, its last leaf still steps clear of A.
    places = Layout.of_leaves(basic.gaps(a, a.size * b.cosize))
    return Layout.of_modes([a, compose(places, b)])


def _tile_and_rest(logical: Layout, tiler: Tiler) -> list[Layout]:
    if isinstance(tiler, Layout):
        return logical.modes
    if tiler is None:
        return [logical, Layout(1, 0)]  # a mode left alone is one whole tile
    modes = logical.modes
    pairs = list(map(_tile_and_rest, modes, tiler))
    rest = [pair[1] for pair in pairs] + modes[len(tiler) :]
    return [Layout.of_modes(pair[0] for pair in pairs), Layout.of_modes(rest)]


def regroup(style: str, logical: Layout, tiler: Tiler) -> Layout:
    """From ((Tm,Rm),(Tn,Rn)) to zipped ((Tm,Tn),(Rm,Rn)), tiled ((Tm,Tn),Rm,Rn) or flat."""
    if style == "logical":
        return logical
    first, second = _tile_and_rest(logical, tiler)
    if style in ("blocked", "raked"):
        pairs = zip(first.modes, second.modes, strict=True)
        step = 1 if style == "blocked" else -1
        return Layout.of_modes(Layout.of_modes(pair[::step]) for pair in pairs)
    groups = {"zipped": [first, second], "tiled": [first, *second.modes]}
    return Layout.of_modes(groups.get(style, [*first.modes, *second.modes]))


def same_rank(a: Layout, b: Layout) -> tuple[Layout, Layout]:
    pairs = list(itertools.zip_longest(a.modes, b.modes, fillvalue=Layout(1, 0)))
    return Layout.of_modes(pair[0] for pair in pairs), Layout.of_modes(pair[1] for pair in pairs)


def divided(style: str, a: Layout, tiler: Tiler) -> Layout:
    return regroup(style, by_mode(divide, a, tiler), tiler)


def multiplied(style: str, a: Layout, tiler: Tiler) -> Layout:
    if style in ("blocked", "raked"):
        if not isinstance(tiler, Layout):
            raise Error(f"{style}_product takes two layouts, not the by-mode tiler {show(tiler)}.")
        a, tiler = same_rank(a, tiler)
    return regroup(style, by_mode(product, a, tiler), tiler)
