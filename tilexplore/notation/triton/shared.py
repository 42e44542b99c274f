"""Triton's layouts in shared memory.

Each takes a cell to its offset. Where a cell has no one offset, as over a cluster, the map goes
the other way, as in Triton: from an offset and a block to a cell.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from tilexplore import dtypes
from tilexplore.errors import Error, brief
from tilexplore.maps import tree
from tilexplore.maps.base import Map
from tilexplore.maps.layout import Layout
from tilexplore.maps.linear import Vector, log2
from tilexplore.maps.slots import Gaps
from tilexplore.maps.swizzle import Swizzle, Swizzled
from tilexplore.notation.triton import stored
from tilexplore.notation.triton.attribute import Attribute
from tilexplore.notation.triton.bases import Bases, Builder, Shape, share_of

# The longest side of a TMA box. A larger nvmma_shared tile is several boxes, one after another.
BOX = 256
UNSWIZZLED = Swizzle(0, 0, 0)


class Arranged(NamedTuple):
    """The cell at each bit of an offset, before the offset is swizzled and padded."""

    bases: Bases
    swizzle: Swizzle = UNSWIZZLED
    gaps: Gaps = ()

    @property
    def swizzled(self) -> Bases:
        """A swizzle undoes itself, so the cell at an offset is the plain one at its swizzle."""
        plain = self.bases["offset"]

        def cell(offset: int) -> Vector:
            picked = [vector for bit, vector in enumerate(plain) if offset >> bit & 1]
            return tuple(map(sum, zip(*picked, strict=True)))

        return self.bases | {
            "offset": [cell(self.swizzle.permute(1 << b)) for b in range(len(plain))]
        }


def _in_order(attribute: Attribute, tile: Shape) -> Bases:
    rank = len(tile)
    order, cluster = attribute.order("order", rank), attribute.cluster(rank)
    return Builder(rank, ["offset"]).fit(tile, order, cluster, by="offset")


def _phases(attribute: Attribute, tile: Shape) -> tuple[int, int, int, int, int]:
    """As powers of two: vec, perPhase and maxPhase, and the columns and rows of a block."""
    attribute.only("vec", "perPhase", "maxPhase", "order", "hasLeadingOffset")
    share = share_of(tile, attribute.cluster(len(tile)))
    cols, rows, *_ = [share[n].bit_length() - 1 for n in attribute.order("order", len(tile))] + [0]
    vec, per_phase, max_phase = map(attribute.bits, ("vec", "perPhase", "maxPhase"))
    return vec, per_phase, max_phase, cols, rows


def _swizzled(attribute: Attribute, tile: Shape) -> Arranged:
    vec, per_phase, max_phase, cols, rows = _phases(attribute, tile)
    if attribute.get("hasLeadingOffset", bool, False):
        # The early form of nvmma_shared: strips that are one swizzle wide, and not cut into boxes.
        builder, order = Builder(len(tile), ["offset"]), attribute.order("order", len(tile))
        builder.grow("offset", order[0], 1 << min(vec + 3 - min(per_phase, 3), cols))
        cols, rest = len(builder.bases["offset"]), (*order[1:2], order[0], *order[2:])
        bases = builder.fit(tile, rest, attribute.cluster(len(tile)), by="offset")
    else:
        bases = _in_order(attribute, tile)
    # The phase is (row / perPhase) % maxPhase, cut off where the rows or the columns end.
    bits = max(min(max_phase, cols - vec, rows - per_phase), 0)
    return Arranged(bases, Swizzle(bits, vec, cols + per_phase - vec) if bits else UNSWIZZLED)


def _rotating(attribute: Attribute, tile: Shape) -> Arranged:
    """As swizzled_shared, but the phase is XORed with the number of its block of phases."""
    vec, per_phase, max_phase, cols, rows = _phases(attribute, tile)
    bases = _in_order(attribute, tile)
    plain = bases["offset"]
    for bit in range(per_phase, min(rows, per_phase + 2 * max_phase)):
        if (flipped := vec + (bit - per_phase) % max_phase) < cols:
            plain[cols + bit] = tuple(map(sum, zip(plain[cols + bit], plain[flipped], strict=True)))
    return Arranged(bases)


def _nvmma(attribute: Attribute, tile: Shape) -> Arranged:
    attribute.only("swizzlingByteWidth", "transposed", "elementBitWidth", "fp4Padded", "rank")
    span, bits = attribute.get("swizzlingByteWidth", int), 1 << attribute.bits("elementBitWidth")
    transposed, is_padded = (attribute.get(n, bool, False) for n in ("transposed", "fp4Padded"))
    rank, cluster = len(tile), attribute.cluster(len(tile))
    if span not in (0, 32, 64, 128) or bits > 64 or (is_padded and (bits != 8 or not span)):
        raise Error(
            "nvmma_shared needs a swizzlingByteWidth of 0, 32, 64 or 128, and elements of up to "
            f"64 bits; with fp4Padded, a swizzle and 8 bits. This has {span} and {bits}."
        )
    if transposed and not span and rank > 2:
        raise Error("A transposed nvmma_shared with no swizzle is read for 2 axes, not for more.")
    share, builder = share_of(tile, cluster), Builder(rank, ["offset"])
    box, inner = [min(extent, BOX) for extent in share], 0 if transposed else rank - 1
    # From the fastest axis of the box to its slowest.
    order = [0, *range(rank - 1, 0, -1)] if transposed else list(range(rank - 1, -1, -1))
    if span:
        box[inner] = 8 * span // bits >> is_padded
        if share[inner] < box[inner] or math.prod(box) < 8 * box[inner]:
            raise Error(
                f"A {span}-byte swizzle needs 8 rows of {box[inner]} elements, but the shape "
                f"{share} gives {math.prod(share) // share[inner]} of {share[inner]}. Use a "
                "smaller swizzlingByteWidth, or a larger tile."
            )
    for axis in order:
        builder.grow("offset", axis, box[axis])
    plain = builder.bases["offset"]
    if span and transposed:
        # Triton lays out the box as a matrix with as many columns as all axes but the last have
        # cells: first a strip one swizzle wide, and then the rest of those columns.
        strip, columns = box[inner].bit_length() - 1, math.prod(box[:-1]).bit_length() - 1
        plain[strip:] = plain[columns:] + plain[strip:columns]
    if is_padded:  # each 8 bytes of pairs are followed by 8 unused ones
        plain.insert(3, (0,) * rank)
    bases = builder.fit(tile, range(rank) if span else range(rank)[::-1], cluster, by="offset")
    base = 8 - bits.bit_length()  # the swizzle moves runs of 16 bytes
    return Arranged(bases, Swizzle(span.bit_length() - 5, base, 3) if span else UNSWIZZLED)


def _listed(attribute: Attribute, tile: Shape) -> Bases:
    return {name: attribute.vectors(name, len(tile)) for name in ("offset", "block")}


def _shared_linear(attribute: Attribute, tile: Shape) -> Arranged:
    attribute.only("offset", "block", "alignment")
    return Arranged(_listed(attribute, tile))


def _padded(attribute: Attribute, tile: Shape) -> Arranged:
    attribute.only("gaps", "offset", "block", "order", "shape")
    gaps = tuple(attribute.vectors("gaps", 2))
    intervals = {log2(interval, "An interval of padded_shared") for interval, _ in gaps}
    if not 0 < len(intervals) == len(gaps):
        raise Error(f"padded_shared needs distinct intervals, as in [64:+8], not {brief(gaps)}.")
    is_listed = "offset" in attribute.fields
    return Arranged(
        (_listed if is_listed else _in_order)(attribute, tile), gaps=tuple((a, b) for a, b in gaps)
    )


def _partitioned(attribute: Attribute, tile: Shape) -> Arranged:
    """Pieces along one axis go to the partitions in turn, each a buffer of its own."""
    attribute.only("numPartitions", "numGroups", "partitionDim", "partitionLayout")
    inner, axis = attribute.get("partitionLayout", Attribute), attribute.get("partitionDim", int)
    partitions, groups = (1 << attribute.bits(n) for n in ("numPartitions", "numGroups"))
    if inner.kind not in KINDS or axis not in range(len(tile)) or tile[axis] < partitions * groups:
        raise Error(
            f"partitioned_shared needs a shared layout, and an axis of {tile} that cuts into "
            f"{partitions * groups} pieces. This has {inner.kind} and axis {axis}."
        )
    piece = tuple(n // (partitions * groups) if a == axis else n for a, n in enumerate(tile))
    one, builder = KINDS[inner.kind](inner, piece), Builder(len(tile), ())
    builder.bases, builder.reach = {"partition": [], **one.swizzled}, list(piece)
    builder.grow("partition", axis, partitions)
    builder.grow("offset", axis, groups)
    names = sorted(builder.bases, key=("offset", "block", "partition").index)
    return Arranged({name: builder.bases[name] for name in names}, gaps=one.gaps)


KINDS: dict[str, Callable[[Attribute, Shape], Arranged]] = {
    "swizzled_shared": _swizzled,
    "shared": _swizzled,
    "nvmma_shared": _nvmma,
    "shared_linear": _shared_linear,
    "padded_shared": _padded,
    "amd_rotating_shared": _rotating,
    "partitioned_shared": _partitioned,
}


def _rank(attribute: Attribute, shape: Shape) -> int:
    if attribute.kind == "partitioned_shared":
        return _rank(attribute.get("partitionLayout", Attribute), shape)
    for name in ("order", "CTAOrder"):
        if name in attribute.fields:
            return len(attribute.get(name, tuple))
    listed = (
        v for name in ("offset", "block", "CGALayout") for v in attribute.get(name, tuple, ())
    )
    usual = len(shape[-2:] if attribute.kind == "nvmma_shared" else shape)
    rank: int = attribute.get(
        "rank", int, next((len(v) for v in listed if type(v) is tuple), usual)
    )
    return rank


def build(attribute: Attribute, shape: Shape, dtype: str | None) -> Map:
    buffers, tile = stored.split_buffers(attribute.kind, shape, _rank(attribute, shape))
    is_plain = KINDS[attribute.kind] is _swizzled and attribute.fields.get("maxPhase") == 1
    if is_plain and not any(map(any, attribute.cluster(len(tile)))):
        # With nothing to XOR, as for an array of barriers, any extents will do.
        _phases(attribute, tile)
        order = attribute.order("order", len(tile))
        steps = dict(zip(order, tree.weights([tile[axis] for axis in order]), strict=True))
        modes = [Layout(extent, steps[axis]) for axis, extent in enumerate(tile)]
        return stored.stacked(buffers, math.prod(tile), modes).with_dtype(dtype)
    for extent in tile:
        log2(extent, "An extent of a Triton tensor")
    found = KINDS[attribute.kind](attribute, tile)
    bits = attribute.fields.get("elementBitWidth")
    dtype = dtype or (f"b{bits}" if bits else None)
    if not stored.is_whole(found.bases, tile):
        forward = stored.from_memory(found.swizzled, "offset", buffers, tile, found.gaps)
        return forward.with_dtype(dtype)
    plain = stored.to_offsets(found.bases, buffers, tile, found.gaps).with_dtype(dtype)
    if not found.swizzle.bits:
        return plain
    if dtype and dtypes.bits_of(dtype) == bits:
        return Swizzled(plain, Swizzle(found.swizzle.bits, 4, 3), on="bytes")
    return Swizzled(plain, found.swizzle)
