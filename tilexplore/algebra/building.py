"""The operations that kernels build with: tiled atoms, a block's tile, a thread's share."""

from typing import NamedTuple

from tilexplore import dtypes
from tilexplore.algebra.derivation import Derivation
from tilexplore.algebra.operations import as_numbers, product, read_parts
from tilexplore.errors import Error, integer
from tilexplore.lazy import DTypeLike
from tilexplore.maps.algebra import building, operands
from tilexplore.maps.base import Map
from tilexplore.maps.layout import Layout
from tilexplore.notation import read


def make_ordered_layout(shape: object, order: object) -> Map:
    """The compact layout whose modes lie in memory in this order, the smallest fastest.

    >>> print(make_ordered_layout((2, 3, 4), (2, 0, 1)))
    (2,3,4):(12,1,3)
    """
    return building.ordered(as_numbers(shape, "An extent", least=1), as_numbers(order, "An order"))


def tile_to_shape(atom: object, shape: object, order: object = None) -> Map:
    """An atom repeated to fill a shape, along the leftmost mode first unless `order` says.

    >>> print(tile_to_shape("(2,4):(4,1)", (6, 8)))
    ((2,3),(4,2)):((4,8),(1,24))
    """
    m, ranks = read.as_map(atom), None if order is None else as_numbers(order, "An order")
    extents = as_numbers(shape, "An extent", least=1)
    return product("blocked", m, building.copies_in(operands.acted_on(m)[0], extents, ranks))


def local_tile(a: object, tiler: object, coord: object, proj: object = None) -> Map:
    """The tile of A at `coord`. None there keeps a whole row of tiles, as a last mode.

    >>> print(local_tile("(8,12):(12,1)", (4, 3), (1, None)))
    48 o (4,3,4):(12,1,3)

    `proj` first drops the entries of `tiler` and `coord` at which it has None, which is CuTe's X.
    """
    m = read.as_map(a)
    layout, rebuild = operands.acted_on(m)
    tile, at = operands.tile_at(*map(read_parts, (tiler, coord, proj)))
    result = rebuild(building.local_tile(layout, tile, at))
    return Derivation("local_tile", m, layout, tile, at).mark(result)


def local_partition(a: object, threads: object, index: int, proj: object = None) -> Map:
    """The cells of A that one thread takes, when the layout `threads` is repeated over it.

    >>> print(local_partition("(8,12):(12,1)", "(2,4):(4,1)", 6))
    14 o (4,3):(24,4)
    """
    m, given = read.as_map(a), operands.plain(read.as_map(threads), "A thread layout")
    layout, rebuild = operands.acted_on(m)
    kept, place = operands.thread_at(given, index, read_parts(proj))
    result = rebuild(building.local_partition(layout, kept, place))
    return Derivation("local_partition", m, layout, kept, place).mark(result)


class ThreadValues(NamedTuple):
    """The shape of a tile, and the layout from (thread, value) to its column-major index."""

    tiler: tuple[int, ...]
    layout: Layout


def make_layout_tv(threads: object, values: object) -> ThreadValues:
    """The tile in which each thread has a block of `values`, and the blocks lie as `threads` do.

    >>> tiler, tv = make_layout_tv("(4,8):(8,1)", "(2,2):(2,1)")
    >>> print(tiler, tv)
    (8, 16) ((8,4),(2,2)):((16,2),(8,1))
    """
    given = (operands.plain(read.as_map(each), "Each operand") for each in (threads, values))
    return ThreadValues(*building.thread_values(*given))


def _recast(name: str, m: Map, second: object, *ratio: int, dtype: str | None = None) -> Map:
    wider, narrower = ratio
    result = building.recast(m, wider, narrower, dtype)
    return Derivation(name, m, operands.acted_on(m)[0], second, ratio).mark(result)


def upcast(a: object, factor: int) -> Map:
    """A over the same memory, in elements that are `factor` times as wide.

    >>> print(upcast("(4,16):(16,1)", 4))
    (4,4):(4,1)
    """
    count = integer(read_parts(factor), "A factor", least=1)
    return _recast("upcast", read.as_map(a), count, count, 1)


def downcast(a: object, factor: int) -> Map:
    """A over the same memory, in elements that are `factor` times as narrow."""
    count = integer(read_parts(factor), "A factor", least=1)
    return _recast("downcast", read.as_map(a), count, 1, count)


def recast_layout(a: object, dtype: DTypeLike, old: DTypeLike | None = None) -> Map:
    """A over the same memory, in elements of `dtype`. They were `old`, or else A's own dtype.

    >>> print(recast_layout("(4,16):(16,1)", "u64", "f16"))
    (4,4):(4,1)
    """
    m, new = read.layout(a, dtype=old), dtypes.name_of(dtype)
    if m.dtype is None:
        raise Error(f'{m} has no dtype to recast from. Give it, as in old="f16".')
    return _recast("recast_layout", m, new, dtypes.bits_of(new), dtypes.bits_of(m.dtype), dtype=new)
