"""What kernels build from the algebra: ordered, tiled and recast layouts, and a thread's share."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from tilexplore import dtypes
from tilexplore.errors import Error, brief
from tilexplore.maps import strides, tree
from tilexplore.maps.algebra import basic, tiling
from tilexplore.maps.algebra.compose import compose
from tilexplore.maps.algebra.tiling import Tiler
from tilexplore.maps.base import Map
from tilexplore.maps.layout import Layout
from tilexplore.maps.swizzle import Swizzle, Swizzled
from tilexplore.maps.tree import Tree


def ordered(shape: Tree, order: Tree) -> Layout:
    """A mode's stride is the product of the sizes of the modes of strictly smaller order.

    >>> print(ordered((2, 3, 4), (2, 0, 1)))
    (2,3,4):(12,1,3)
    """

    def parts(mode: Tree, rank: Tree) -> list[tuple[Tree, int]]:
        if not isinstance(rank, tuple):
            return [(mode, rank)]
        if len(rank) != len(tree.modes(mode)):
            raise Error(
                f"The order {tree.show(order)} needs a number for each mode of {tree.show(shape)}."
            )
        return [part for pair in zip(tree.modes(mode), rank, strict=True) for part in parts(*pair)]

    listed = parts(shape, order)
    steps = (
        weight * math.prod(tree.size(other) for other, below in listed if below < rank)
        for mode, rank in listed
        for weight in tree.weights(tree.leaves(mode))
    )
    return Layout(shape, tree.refill(shape, steps))


def copies_in(atom: Layout, shape: Tree, order: Tree = None) -> Layout:
    """The pattern in which `tile_to_shape` repeats an atom. Its counts round up."""
    sizes = [tree.size(mode) for mode in tree.modes(shape)]
    if len(sizes) < len(atom.extents):
        raise Error(
            f"The shape {tree.show(shape)} has fewer modes than the atom {atom}. Give at least "
            f"{len(atom.extents)}."
        )
    own = (*atom.extents, *[1] * len(sizes))
    counts = tuple(-(-size // extent) for size, extent in zip(sizes, own, strict=False))
    return Layout(counts) if order is None else ordered(counts, order)


def tile_to_shape(atom: Layout, shape: Tree, order: Tree = None) -> Layout:
    return tiling.multiplied("blocked", atom, copies_in(atom, shape, order))


def projected(entries: Any, kept: Sequence[object] | None, what: str) -> Any:
    """The entries whose place in `kept` is not None, which is CuTe's X."""
    if kept is None:
        return entries
    if not isinstance(entries, tuple | list) or len(entries) != len(kept):
        raise Error(
            f"proj has {len(kept)} entries, and {what} must have as many: {brief(entries)}."
        )
    return type(entries)(each for each, mark in zip(entries, kept, strict=True) if mark is not None)


def fixed(zipped: Layout, side: int, coordinate: Tree) -> Layout:
    """Of (tile, rest), one `side` at a coordinate: the other's modes, then those left at None."""
    kept: list[Layout] = []
    moves = strides.origin_terms(zipped.origin)

    def fix(mode: Layout, at: Tree) -> None:
        if at is None:
            kept.append(mode)
        elif isinstance(at, tuple) and len(at) <= len(mode.extents):
            for part, entry in zip(mode.modes, (*at, *[None] * len(mode.extents)), strict=False):
                fix(part, entry)
        elif isinstance(at, int) and 0 <= at < mode.size:
            moves.extend(strides.origin_terms(mode(at)))
        else:
            raise Error(
                f"The coordinate {brief(coordinate)} is not within "
                f"{tree.show(zipped.modes[side].shape)}. "
                "Count from 0, and give None for a whole mode."
            )

    fix(zipped.modes[side], coordinate)
    free = zipped.modes[1 - side].modes
    return Layout.of_modes([*free, *kept]).moved(strides.result_tree(moves))


def local_tile(a: Layout, tiler: Tiler, coordinate: Tree) -> Layout:
    return fixed(tiling.divided("zipped", a, tiler), 1, coordinate)


def thread_tiler(threads: Layout) -> Tiler:
    return [Layout(extent, 1) for extent in threads.extents]


def place_of(threads: Layout, index: int) -> tuple[int, ...]:
    """The coordinate at which a thread layout gives this thread."""
    if not (found := threads.coordinates(index)):
        raise Error(f"No coordinate of {threads} is thread {index}. Use one of its offsets.")
    return found[0]


def local_partition(a: Layout, threads: Layout, place: tuple[int, ...]) -> Layout:
    return fixed(tiling.divided("zipped", a, thread_tiler(threads)), 0, place)


def thread_values(threads: Layout, values: Layout) -> tuple[tuple[int, ...], Layout]:
    """The shape of the tile, and the layout from (thread, value) to its column-major index."""
    for each in (threads, values):
        if isinstance(each.origin, tuple) or not each.is_contiguous or each.bounds[0][0]:
            raise Error(
                f"{each} must number its cells from 0, each once, to lay out threads or values."
            )
    tile = tiling.multiplied("raked", threads, values)
    return tile.extents, compose(basic.right_inverse(tile), Layout((threads.size, values.size)))


def _by_leaf(a: Layout, change: Callable[[int, int], tuple[int, int]]) -> Layout:
    if isinstance(a.origin, tuple):
        raise Error(f"Recasting needs integer strides, but {a} has basis strides.")
    leaves = [change(extent, strides.scale_of(stride)) for extent, stride in a.leaves]
    return Layout(*(tree.refill(a.shape, [leaf[n] for leaf in leaves]) for n in (0, 1)))


def upcast(a: Layout, factor: int) -> Layout:
    """The same memory, counted in elements that are `factor` times as wide."""

    def change(extent: int, stride: int) -> tuple[int, int]:
        if not (step := abs(stride)):
            return extent, 0
        if step % factor and factor % step and extent > 1:
            raise Error(
                f"{a} cannot be counted in runs of {factor}: its mode {extent}:{stride} steps into "
                f"the middle of one. One of {step} and {factor} must divide the other."
            )
        return -(-extent // -(-factor // step)), -(-step // factor) * (stride // step)

    return _by_leaf(a, change)


def downcast(a: Layout, factor: int) -> Layout:
    """The same memory, counted in elements that are `factor` times as narrow."""
    if factor > 1 and all(abs(strides.scale_of(stride)) != 1 for _, stride in a.leaves):
        raise Error(
            f"{a} has no mode of stride 1 to take the {factor} parts of each element. Add one, "
            "such as 1:1."
        )
    return _by_leaf(a, lambda n, d: (n * factor, d) if abs(d) == 1 else (n, d * factor))


def recast(m: Map, wider: int, narrower: int, dtype: str | None = None) -> Map:
    """`m` in elements of `wider / narrower` times the width, with its origin and its swizzle."""
    common = math.gcd(wider, narrower)
    wider, narrower = wider // common, narrower // common
    if dtype is None and m.dtype and not dtypes.bits_of(m.dtype) * wider % narrower:
        dtype = m.dtype if wider == narrower else f"b{dtypes.bits_of(m.dtype) * wider // narrower}"
    if isinstance(m, Swizzled):
        swizzle = m.swizzle if m.on == "bytes" else _recast_swizzle(m.swizzle, wider, narrower)
        return replace(m, layout=recast(m.layout, wider, narrower, dtype), swizzle=swizzle)
    if not isinstance(m, Layout):
        raise Error(f"Only a layout, with or without a swizzle, can be recast, and not {m}.")
    plain = downcast(upcast(m, wider), narrower)
    if m.origin % wider:
        raise Error(f"{m} starts at {m.origin}, in the middle of a run of {wider}. Align it.")
    return replace(plain, origin=m.origin // wider * narrower, dtype=dtype, base_bytes=m.base_bytes)


def _recast_swizzle(swizzle: Swizzle, wider: int, narrower: int) -> Swizzle:
    base = swizzle.base - wider.bit_length() + narrower.bit_length()
    if swizzle.bits and (base < 0 or (wider * narrower).bit_count() > 1):
        raise Error(
            f"{swizzle} moves runs of {1 << swizzle.base} elements, which would cut apart those "
            f"that are {wider}/{narrower} as wide. Recast by a smaller power of two."
        )
    return replace(swizzle, base=max(base, 0))


# Of each swizzle that a tensor core reads: the bytes of a row, the rows, and the swizzle on bytes.
_ATOMS = {
    "INTER": (16, 8, Swizzle(0, 4, 3)),
    "SW32": (32, 8, Swizzle(1, 4, 3)),
    "SW64": (64, 8, Swizzle(2, 4, 3)),
    "SW128": (128, 8, Swizzle(3, 4, 3)),
    "SW128_32B": (128, 4, Swizzle(2, 5, 2)),
}


def shared_atom(name: str, dtype: str) -> Swizzled:
    """The atom of shared memory over (MN, K) that wgmma and tcgen05 read.

    >>> print(shared_atom("MN_SW64", "f16"))
    Sw<2,4,3> o smem_ptr[16b](unset) o (32,8):(1,32)
    """
    major, _, mode = name.partition("_")
    if major not in ("K", "MN") or mode not in _ATOMS or name == "K_SW128_32B":
        raise Error(f"There is no atom {name}. After K_ or MN_ comes one of {', '.join(_ATOMS)}.")
    size, rows, swizzle = _ATOMS[mode]
    width, step = 8 * size // dtypes.bits_of(dtype), 1 if major == "K" else -1
    layout = Layout((rows, width)[::step], (width, 1)[::step], dtype=dtype)
    return Swizzled(layout, swizzle, on="bytes")
