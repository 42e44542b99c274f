"""CuTe's layout algebra. Operands are maps or text; a list or tuple is a by-mode tiler.

A result remembers its operands, so `tx.explore(result)` shows them beside it.
"""

from tilexplore.algebra.building import (
    downcast,
    local_partition,
    local_tile,
    make_layout_tv,
    make_ordered_layout,
    recast_layout,
    tile_to_shape,
    upcast,
)
from tilexplore.algebra.operations import (
    blocked_product,
    coalesce,
    complement,
    composition,
    flat_divide,
    flat_product,
    left_inverse,
    logical_divide,
    logical_product,
    raked_product,
    right_inverse,
    tiled_divide,
    tiled_product,
    zipped_divide,
    zipped_product,
)

__all__ = [
    "blocked_product",
    "coalesce",
    "complement",
    "composition",
    "downcast",
    "flat_divide",
    "flat_product",
    "left_inverse",
    "local_partition",
    "local_tile",
    "logical_divide",
    "logical_product",
    "make_layout_tv",
    "make_ordered_layout",
    "raked_product",
    "recast_layout",
    "right_inverse",
    "tile_to_shape",
    "tiled_divide",
    "tiled_product",
    "upcast",
    "zipped_divide",
    "zipped_product",
]
