"""How a tile lies in shared memory."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from tilexplore import dtypes
from tilexplore.errors import Error, brief, integer
from tilexplore.gpu import rules
from tilexplore.ir.values import Dim, Stage, axes_of
from tilexplore.maps import tree
from tilexplore.maps.base import Map
from tilexplore.maps.layout import Layout
from tilexplore.maps.swizzle import Swizzled
from tilexplore.notation.read import as_map

# A map, its text, or a function from a tile's shape to either.
GivenLayout: TypeAlias = Map | str | Callable[[tuple[int, ...]], Map | str] | None
# Every swizzle of shared memory repeats after this many rows.
_ATOM_ROWS = 8


@functools.lru_cache(maxsize=256)
def _padded(shape: tuple[int, ...], dtype: str, pad: int) -> tuple[Map, int]:
    """The layout, and how many elements it takes."""
    padded = (*shape[:-1], shape[-1] + pad) if shape else ()
    return Layout(shape, tree.row_major(padded), dtype=dtype), math.prod(padded)


def _swizzled(shape: tuple[int, ...], dtype: str, swizzle: object) -> tuple[Map, int]:
    """A row wider than the swizzle is cut into panels, and a narrower one is padded."""
    if not isinstance(swizzle, int | str) or swizzle not in rules.SWIZZLES:
        raise Error(
            f"swizzle={brief(swizzle)} must be 32, 64 or 128 bytes. For any other, pass layout=."
        )
    span, swizzles = rules.SWIZZLES[swizzle]
    width = 8 * span // dtypes.bits_of(dtype)
    *rows, columns = shape
    panels, panel = -(-columns // width), rules.round_up(math.prod(rows), _ATOM_ROWS) * width
    strides = tree.row_major((*rows, width))[:-1]
    last = ((width, panels), (1, panel)) if panels > 1 else (width, 1)
    m: Map = Layout((*rows, last[0]), (*strides, last[1]), dtype=dtype)
    for each in swizzles:
        m = Swizzled(m, each, on="bytes")
    return m, panels * panel


def _given(layout: GivenLayout, dims: Sequence[Dim], shape: tuple[int, ...], dtype: str) -> Map:
    m = as_map(layout(shape) if callable(layout) and not isinstance(layout, Map) else layout)
    m.require_offsets("A stage")
    if m.dtype and dtypes.bits_of(m.dtype) != dtypes.bits_of(dtype):
        raise Error(f"{m} is a layout of {m.dtype}, but the tile is {dtype}. Cast one of them.")
    if len(m.extents) != len(dims) or any(
        n < d.length for n, d in zip(m.extents, dims, strict=False)
    ):
        raise Error(
            f"{m} has shape {m.extents}, which does not hold a tile ({' '.join(axes_of(dims))}) of "
            f"{shape}. Build the layout from the tile sizes, or pass a function of the shape."
        )
    if (
        not m.is_injective
        or (m.size and m.bounds[0][0] < 0)
        or (m.may_pad and len(m.live_table()[0]) < m.size)
    ):
        raise Error(
            f"{m} does not give each cell of the tile its own offset, from 0 up, so some would be "
            "lost. tx.explore shows which."
        )
    return m


def plan(
    dims: Sequence[Dim],
    dtype: str,
    layout: GivenLayout,
    swizzle: int | str | None,
    pad: int,
    vector: int | None,
    depth: int,
) -> Stage:
    shape = tuple(dim.allotted for dim in dims)
    pad, depth = integer(pad, "pad", least=0), integer(depth, "depth", least=1)
    if (layout is not None) + (swizzle is not None) + bool(pad) > 1:
        raise Error(
            "A stage takes one of layout=, swizzle= and pad=. Put the others in the layout."
        )
    if layout is not None:
        m = _given(layout, dims, shape, dtype)
        slots, description = m.cosize, str(m)
    elif swizzle is not None and shape and all(shape):
        (m, slots), description = _swizzled(shape, dtype, swizzle), f"swizzle {swizzle}"
    else:
        m, slots = _padded(shape, dtype, pad)
        description = f"rows padded by {pad}" if pad else "row-major"
    if vector is not None:
        vector = integer(vector, "vector", least=1)
        widest = math.gcd(m.vector_width(-1), shape[-1]) if shape and slots else vector
        widest = min(widest, 128 // dtypes.bits_of(dtype))
        if widest % vector:
            raise Error(
                f"A lane cannot move {vector} {dtype} values of this {shape} tile ({description}) "
                f"at once: they must be one aligned run of at most 16 bytes. Use vector={widest}."
            )
    return Stage(m, slots, vector, depth, description, layout is not None, swizzle, pad)
