"""What the tiles of an XLA layout waste, and the order of axes that would waste least."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from tilexplore import dtypes
from tilexplore.maps.base import Map
from tilexplore.maps.xla import XlaLayout

# A TPU's full tile has this many rows. XLA gives an array with fewer a shorter one.
SUBLANES = 8


class Padded(NamedTuple):
    """An `axis` whose `extent` is rounded up `to` whole tiles."""

    axis: int
    extent: int
    to: int


class Padding(NamedTuple):
    """An array's bytes, without and with its padding, and the `axes` that are padded."""

    data_bytes: int
    allocated_bytes: int
    axes: list[Padded]

    @property
    def wasted_bytes(self) -> int:
        return self.allocated_bytes - self.data_bytes


def padding_of(m: Map | None) -> Padding | None:
    """None unless it is an XLA layout that has padding.

    >>> padding_of(XlaLayout("f32", (3, 128), (1, 0), ((8, 128),)))
    Padding(data_bytes=1536, allocated_bytes=4096, axes=[Padded(axis=0, extent=3, to=8)])
    """
    if not isinstance(m, XlaLayout) or m.allocated == m.size or not m.shape:
        return None
    tile = m.tiles[0][::-1] if m.separable else ()
    axes = [
        Padded(axis, m.shape[axis], -(-m.shape[axis] // size) * size)
        for axis, size in zip(m.minor_to_major, tile, strict=False)
        if size and m.shape[axis] % size
    ]
    data, allocated = (-(-n * dtypes.bits_of(m.dtype) // 8) for n in (m.size, m.allocated))
    return Padding(data, allocated, sorted(axes))


def _reordered(m: XlaLayout) -> Iterator[XlaLayout]:
    """Only the two fastest axes are tiled, so the rest keep their order."""
    first, *inner = m.tiles
    for fastest in itertools.permutations(m.minor_to_major, 2):
        order = (*fastest, *(axis for axis in m.minor_to_major if axis not in fastest))
        rows = first[0] or 1
        rows = rows if m.shape[order[1]] <= rows else max(rows, SUBLANES)
        yield dataclasses.replace(m, minor_to_major=order, tiles=((rows, first[1]), *inner))


def least_padded(m: XlaLayout) -> XlaLayout:
    """The array in the order of axes that takes least room. It is `m`, unless another beats it."""
    others = _reordered(m) if m.separable and len(m.tiles[0]) == 2 else ()
    return min([m, *others], key=lambda each: each.allocated)
