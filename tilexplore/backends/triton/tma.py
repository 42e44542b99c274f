"""The loads that go through a tensor descriptor, which from Hopper on is a TMA copy."""

from typing import NamedTuple

from tilexplore import machines
from tilexplore.backends.export.syntax import Code, call, code
from tilexplore.backends.triton.extents import Number
from tilexplore.backends.triton.scope import Scope, aligned
from tilexplore.backends.triton.storage import Array, Storage
from tilexplore.gpu import rules
from tilexplore.gpu.tiled import Box
from tilexplore.ir.access import Access
from tilexplore.ir.values import Dim, axes_of


class Descriptor(NamedTuple):
    """An array's extents, strides and box, outermost first, along these `dims` of an access."""

    array: Array
    dims: list[Dim]
    shape: list[Number]
    strides: list[Number]
    box: list[Number]


def _broken(descriptor: Descriptor) -> str | None:
    shape, strides, box = (
        tuple(each.value for each in numbers)
        for numbers in (descriptor.shape, descriptor.strides, descriptor.box)
    )
    plain = rules.Descriptor(
        shape,
        strides,
        descriptor.array.dtype,
        element_strides=(1,) * len(shape),
        swizzle=None,
        fill="zero",
        address=0,
        interleave_bytes=None,
        l2_promotion_bytes=None,
        packing=None,
        machine=machines.machine("H100"),
    )
    return next(Box(plain, box).broken(), None)


def descriptor_of(access: Access, storage: Storage, scope: Scope) -> Descriptor | str:
    """Or the reason that there can be none."""
    extents = scope.extents
    if storage.strides is None:
        return "It is quantized, or a view that plain strides from offset 0 cannot give."
    if not access.is_aligned:
        return "It goes through a window or a gather."
    if not access.dims or access.value.dtype == "bool":
        return "It is one number, or booleans."
    if any(extents.cut(dim.cut) and extents.is_padded(dim) for dim in access.dims):
        return "A side of its tile is no power of two, or under the least that tl.dot takes."
    axes = [
        (dim, stride)
        for dim, stride in zip(access.box, storage.strides, strict=True)
        if not dim.is_single
        or (stride.value and (dim.extent > 1 or dim.kernel_axis not in extents.fixed))
    ]
    if not all(stride.value for _, stride in axes):
        return "It is broadcast, or has no cells."
    # Triton drops leading extents of 1 for free, and the contiguous axis must come last.
    axes.sort(key=lambda pair: (not pair[0].is_single, -pair[1].value))
    if axes[-1][1].value != 1:
        return "No axis of its tile is contiguous."
    dims = [dim for dim, _ in axes]
    found = Descriptor(
        storage.parts["cells"],
        dims,
        [extents.sizes[dim.kernel_axis] for dim in dims],
        [stride for _, stride in axes],
        [Number(1, 1) if dim.is_single else extents.width(dim) for dim in dims],
    )
    return _broken(found) or found


def load(name: Code, descriptor: Descriptor, access: Access, scope: Scope) -> Code:
    """Cells past the array's end read as 0."""
    tile = code("_.load(_)", name, [scope.start(dim) for dim in descriptor.dims])
    kept = [dim for dim in descriptor.dims if not dim.is_single]
    if len(kept) < len(descriptor.dims):
        tile = call(code("_.reshape", tile), scope.shape(kept))
    return aligned(tile, axes_of(kept), axes_of(access.dims))
