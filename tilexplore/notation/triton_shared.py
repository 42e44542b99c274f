"""Triton's shared-memory layouts. Those with named parameters are CuTe's swizzled layouts."""

import math

from tilexplore import dtypes
from tilexplore.errors import Error
from tilexplore.maps import tree
from tilexplore.maps.base import Map
from tilexplore.maps.layout import Layout
from tilexplore.maps.linear import LinearLayout, log2
from tilexplore.maps.swizzle import Swizzle, Swizzled
from tilexplore.notation.triton_attribute import Attribute

KINDS = ("swizzled_shared", "shared", "nvmma_shared", "shared_linear")
Shape = tuple[int, ...]


def build(attribute: Attribute, shape: Shape, dtype: str | None) -> Map:
    if attribute.kind == "shared_linear":
        return _shared_linear(attribute, shape, dtype)
    nvmma = attribute.kind == "nvmma_shared"
    if nvmma:
        rank = attribute.get("rank", int, len(attribute.get("CTAOrder", tuple, shape[-2:])))
    else:
        rank = len(attribute.get("order", tuple))
    if not 0 < rank <= len(shape):
        raise Error(
            f"This {attribute.kind} has {rank} axes, but the shape {shape} has {len(shape)}."
        )
    if any(map(any, attribute.cluster(rank))):
        raise Error(
            "This tensor is split over the blocks of a cluster, so a cell has no single offset. "
            "Drop the CGA or CTA fields, and give one block's shape."
        )
    # With nothing to XOR, as for an array of barriers, any extents will do.
    for extent in shape[-rank:] if nvmma or attribute.fields.get("maxPhase") != 1 else ():
        log2(extent, "An extent of a Triton tensor")
    modes, swizzle = (_nvmma if nvmma else _swizzled)(attribute, shape[-rank:])
    if nvmma:
        bits = attribute.get("elementBitWidth", int)
        if dtype and dtypes.bits_of(dtype) != bits:
            raise Error(
                f"elementBitWidth is {bits}, but the elements are {dtype}. Make them agree."
            )
        dtype = dtype or f"b{bits}"
    # Axes that the attribute lacks count buffers, each laid out alike.
    buffers = shape[:-rank]
    outer = [
        Layout(n, step * math.prod(shape[-rank:]))
        for n, step in zip(buffers, tree.row_major(buffers), strict=True)
    ]
    layout = Layout.of_modes(outer + modes).with_dtype(dtype)
    return (
        Swizzled(layout, swizzle, on="bytes" if nvmma else "elements") if swizzle.bits else layout
    )


def _swizzled(attribute: Attribute, shape: Shape) -> tuple[list[Layout], Swizzle]:
    attribute.only("vec", "perPhase", "maxPhase", "order", "hasLeadingOffset")
    if attribute.get("hasLeadingOffset", bool, False):
        raise Error("hasLeadingOffset = true is an early form of nvmma_shared. Write it as that.")
    order = attribute.order("order", len(shape))
    steps = dict(zip(order, tree.weights([shape[axis] for axis in order]), strict=True))
    vec, per_phase, max_phase = map(attribute.bits, ("vec", "perPhase", "maxPhase"))
    cols, rows, *_ = [shape[axis].bit_length() - 1 for axis in order] + [0]
    # The phase is (row / perPhase) % maxPhase, cut off where the rows or the columns end.
    bits = max(min(max_phase, cols - vec, rows - per_phase), 0)
    swizzle = Swizzle(bits, vec, cols + per_phase - vec) if bits else Swizzle(0, 0, 0)
    return [Layout(extent, steps[axis]) for axis, extent in enumerate(shape)], swizzle


def _nvmma(attribute: Attribute, shape: Shape) -> tuple[list[Layout], Swizzle]:
    attribute.only("swizzlingByteWidth", "transposed", "elementBitWidth", "fp4Padded", "rank")
    span, bits = attribute.get("swizzlingByteWidth", int), 1 << attribute.bits("elementBitWidth")
    transposed = attribute.get("transposed", bool, False)
    if span not in (0, 32, 64, 128) or bits > 64 or attribute.get("fp4Padded", bool, False):
        raise Error(
            "nvmma_shared is read with swizzlingByteWidth 0, 32, 64 or 128, and no fp4Padded."
        )
    if (transposed and len(shape) != 2) or (not span and (transposed or max(shape) > 256)):
        raise Error(
            "A transposed nvmma_shared is read with 2 axes and a swizzle, and one with no swizzle "
            f"up to 256 a side. This one has shape {shape}."
        )
    *outer, cols = shape[::-1] if transposed else shape
    width, rows = 8 * span // bits or cols, math.prod(outer)
    if cols < width or (span and rows < 8):
        raise Error(
            f"A {span}-byte swizzle needs 8 rows of {width} elements, but the shape {shape} gives "
            f"{rows} of {cols}. Use a smaller swizzlingByteWidth, or a larger tile."
        )
    modes = [Layout(n, step * width) for n, step in zip(outer, tree.row_major(outer), strict=True)]
    modes.append(
        Layout((width, cols // width), (1, rows * width)) if cols > width else Layout(cols, 1)
    )
    return modes[::-1] if transposed else modes, Swizzle(max(span.bit_length() - 5, 0), 4, 3)


def _shared_linear(attribute: Attribute, shape: Shape, dtype: str | None) -> Map:
    """It lists the coordinate at each bit of the offset, so ours is its inverse."""
    attribute.only("offset", "block", "alignment")
    forward = LinearLayout({"offset": attribute.vectors("offset", len(shape))}, shape, dtype=dtype)
    if attribute.get("block", tuple, ()) or not forward.size == forward.reached == math.prod(shape):
        raise Error(
            f"shared_linear is read for one block, with one offset for each cell of {shape}."
        )
    return forward.inverse()
