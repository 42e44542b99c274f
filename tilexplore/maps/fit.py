"""Finding the CuTe layout that another kind of map is, if it is one."""

import numpy as np

from tilexplore.maps.arrays import Ints
from tilexplore.maps.base import Map
from tilexplore.maps.layout import Layout
from tilexplore.maps.strides import Leaf


def fit_line(offsets: Ints) -> Layout | None:
    """The layout that lists these offsets, measured from the first.

    >>> print(fit_line(np.array([0, 1, 4, 5, 8, 9])))
    (2,3):(1,4)
    """
    leaves: list[Leaf] = []
    rest = offsets - offsets[0]
    while len(rest) > 1:
        # A coalesced leaf ends exactly where the first step stops repeating.
        breaks = np.flatnonzero(np.diff(rest) != rest[1])
        extent = int(breaks[0]) + 1 if breaks.size else len(rest)
        if len(rest) % extent or np.any(np.diff(rest.reshape(-1, extent)) != rest[1]):
            return None
        leaves.append((extent, int(rest[1])))
        rest = rest[::extent]
    return Layout.of_leaves(leaves)


def fit_layout(m: Map) -> Layout | None:
    if isinstance(m, Layout):
        return m
    if len(m.outputs) != 1 or not m.size or m.unbounded:
        return None
    modes = [fit_line(m.along(axis)[0]) for axis in range(len(m.extents))]
    origin = m(0)
    if origin is None or None in modes:
        return None
    layout = Layout.of_modes(filter(None, modes)).moved(origin).with_dtype(m.dtype)
    if m.separable:
        return layout
    offsets = m.offsets()
    return layout if not np.ma.is_masked(offsets) and (layout.offsets() == offsets).all() else None
