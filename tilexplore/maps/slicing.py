"""Slices of any map, and the layout at the front of one, on which such operations act."""

import dataclasses
from collections.abc import Callable

from tilexplore.errors import Error, brief
from tilexplore.maps import coordinates, strides, tree
from tilexplore.maps.base import Map
from tilexplore.maps.chain import Chain
from tilexplore.maps.layout import Layout
from tilexplore.maps.swizzle import Swizzle, Swizzled


def front(m: Map) -> tuple[Layout, Callable[[Layout], Map]]:
    """The layout that acts first in `m`, and how to put another in its place.

    The new layout inherits the origin and dtype. A map with no such layout gets the identity.
    """
    if isinstance(m, Layout):
        origin = m.given_origin
        return Layout(m.shape, m.stride), lambda new: dataclasses.replace(
            new.moved(origin), dtype=m.dtype, base_bytes=m.base_bytes
        )
    if isinstance(m, Swizzled):
        layout, inner = front(m.layout)
        return layout, lambda new: m.over(inner(new))
    if isinstance(m, Chain):
        layout, first = front(m.stages[0])
        count = len(m.stages[0].outputs)
        return layout, lambda new: dataclasses.replace(
            m, stages=(_with_zero_outputs(first(new), count), *m.stages[1:])
        )
    if isinstance(m, Swizzle):
        return Layout(m.shape), lambda new: Swizzled(new, m)
    return Layout.identity(m.shape), lambda new: Chain((_with_zero_outputs(new, len(m.extents)), m))


def _with_zero_outputs(m: Map, outputs: int) -> Map:
    """A layout that lost the last components of its result gets them back, as zeros."""
    return m.moved((0,) * outputs) if isinstance(m, Layout) and len(m.outputs) < outputs else m


def slice_map(m: Map, key: object) -> Map:
    layout, rebuild = front(m)
    counted = sum(entry is not Ellipsis for entry in (key if isinstance(key, tuple) else [key]))
    entries = coordinates.expand_key(key, len(m.extents), counted)
    kept: list[Layout] = []
    moves = strides.origin_terms(layout.origin)

    def cut(mode: Layout, entry: object) -> bool:
        """False if what remains of the mode has no strides of its own."""
        if isinstance(entry, tuple | list):
            if len(entry) != len(mode.extents):
                raise Error(f"The index {brief(entry)} does not fit the mode {mode} of {m}.")
            return all(list(map(cut, mode.modes, entry)))
        if entry is None or isinstance(entry, slice):
            run = coordinates.read_slice(entry or slice(None), mode.size)
            if run == range(mode.size):
                kept.append(mode)
                return True
            first, (_, stride), *others = run.start, *(strides.merge(mode.leaves) or [(1, 0)])
            kept.append(Layout(len(run), stride * run.step))
        else:
            first, others = coordinates.read_position(entry, mode.size), []
        digits = tree.split(first, [extent for extent, _ in mode.leaves])
        for digit, (_, step) in zip(digits, mode.leaves, strict=True):
            moves.append((strides.path_of(step), digit * strides.scale_of(step)))
        return not others

    if all(list(map(cut, layout.modes, entries))):
        return rebuild(Layout.of_modes(kept).moved(strides.result_tree(moves)))
    # Part of a nested mode is in general no layout: pick the coordinates, then map them.
    return Chain((slice_map(Layout.identity(m.shape), key), m))
