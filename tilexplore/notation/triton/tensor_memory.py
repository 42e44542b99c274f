"""Triton's layouts in Blackwell's tensor memory: from a `row`, or lane, and a `col` to a cell.

A `col` counts elements, so two of f16 share one 32-bit column of the hardware.
"""

from tilexplore import dtypes
from tilexplore.errors import Error
from tilexplore.maps.base import Map
from tilexplore.maps.linear import Vector, log2
from tilexplore.notation.triton import stored
from tilexplore.notation.triton.attribute import Attribute
from tilexplore.notation.triton.bases import Bases, Builder, Shape, share_of

M, N = 0, 1
_SPLITS = ("CTASplitM", "CTASplitN")


def _cluster(attribute: Attribute) -> list[Vector]:
    splits = [(axis, bit) for axis in (M, N) for bit in range(attribute.bits(_SPLITS[axis], 1))]
    older: list[Vector] = [((axis == M) << bit, (axis == N) << bit) for axis, bit in splits]
    return older or attribute.cluster(2)


def _matrix(attribute: Attribute, tile: Shape, dtype: str | None) -> Bases:
    names = ("blockM", "blockN", "colStride", "unpacked", "twoCTAs", "fp4Padded")
    attribute.only(*names, *_SPLITS)
    rows, cluster = attribute.get("blockM", int), _cluster(attribute)
    share, builder = share_of(tile, cluster), Builder(2, ("row", "col"))
    if rows not in (64, 128) or share[M] < rows:
        raise Error(
            f"Tensor memory needs a blockM of 64 or 128, and at least so many rows in a block. "
            f"This has blockM = {rows}, and {share[M]} rows."
        )
    columns = min(1 << attribute.bits("blockN"), share[N])
    is_unpacked = attribute.get("unpacked", bool, False)
    stride = max(32 // dtypes.bits_of(dtype or "f32"), 1) if is_unpacked else 1
    builder.grow("col", None, 1 << attribute.bits("colStride", stride))
    builder.grow("col", None, 2 if attribute.get("fp4Padded", bool, False) else 1)
    builder.grow("row", M, rows)
    if rows == 64 and attribute.get("twoCTAs", bool, False):
        # In a pair, the right half of the columns lies under the left half.
        builder.grow("col", N, max(columns // 2, 1))
        builder.grow("row", N, 2)
        return builder.fit(tile, (M, N), cluster, by="col")
    builder.grow("col", N, columns)
    if rows == 64:
        # Each warp's 32 lanes hold 16 rows, and then 16 of the next tile, if there is one.
        builder.grow("row", M if share[M] > rows else N if share[N] > columns else None, 2)
        builder.bases["row"].insert(4, builder.bases["row"].pop())
    return builder.fit(tile, (M, N), cluster, by="col")


def _scales(attribute: Attribute, tile: Shape, dtype: str | None) -> Bases:
    """A column holds four scales along K. Each of the four warps has its own copy."""
    attribute.only("blockRepOrder", *_SPLITS)
    order = attribute.fields.get("blockRepOrder", "mnThenK")
    if order not in ("mnThenK", "kThenMn"):
        raise Error(f"blockRepOrder is mnThenK or kThenMn, not {order}.")
    cluster, builder = _cluster(attribute), Builder(2, ("row", "col"))
    builder.grow("row", M, 32)
    builder.grow("row", None, 4)
    builder.grow("col", N, 4)
    builder.grow("col", M, 4 if share_of(tile, cluster)[M] > 64 else 2)
    return builder.fit(tile, (M, N) if order == "mnThenK" else (N, M), cluster, by="col")


KINDS = {"tensor_memory_encoding": _matrix, "tensor_memory_scales_encoding": _scales}


def build(attribute: Attribute, shape: Shape, dtype: str | None) -> Map:
    buffers, tile = stored.split_buffers(attribute.kind, shape, 2)
    for extent in tile:
        log2(extent, "An extent of a Triton tensor")
    bases = KINDS[attribute.kind](attribute, tile, dtype)
    return stored.from_memory(bases, "col", buffers, tile).with_dtype(dtype)
