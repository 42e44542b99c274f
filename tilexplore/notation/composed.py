"""What CuTe's `A o k o B` means, in any of its spellings."""

from dataclasses import dataclass, replace

from tilexplore import dtypes, limits
from tilexplore.errors import Error
from tilexplore.maps import tree
from tilexplore.maps.algebra import building
from tilexplore.maps.algebra.compose import compose
from tilexplore.maps.base import Map
from tilexplore.maps.chain import Chain
from tilexplore.maps.layout import Layout
from tilexplore.maps.swizzle import Swizzle, Swizzled
from tilexplore.maps.tensor_memory import InTensorMemory
from tilexplore.maps.tree import Tree


@dataclass(frozen=True)
class Pointer:
    """A pointer in a printed CuTe tensor.

    It gives the elements a type, and makes a swizzle beside it act on bytes.
    """

    dtype: str | None
    address: int = 0
    swizzle: Swizzle | None = None
    in_tensor_memory: bool = False


def shifted(inner: Map, origin: Tree) -> Map:
    if not all(isinstance(leaf, int) for leaf in tree.leaves(origin)):
        raise Error(
            f"Before an 'o' comes a layout, a swizzle, a pointer or an offset, not {origin}."
        )
    if isinstance(inner, Layout):
        if tree.leaves(origin) == [0] and not isinstance(inner.origin, tuple):
            return inner
        return inner.moved(origin)
    if any(tree.leaves(origin)):
        raise Error(f"An origin of {tree.show(origin)} needs a plain layout after it, not {inner}.")
    return inner


def behind_pointer(pointer: Pointer, inner: Map, given: str | None) -> Map:
    dtype = pointer.dtype or inner.dtype
    if dtype == "b1" and given and isinstance(inner, Layout):
        inner, dtype = building.upcast(inner, dtypes.bits_of(given)), given
    inner = inner.with_dtype(dtype)
    if pointer.in_tensor_memory:
        return InTensorMemory(inner, pointer.address % 2**32)
    if pointer.swizzle is None:
        return replace(inner, base_bytes=pointer.address) if isinstance(inner, Layout) else inner
    return Swizzled(inner, pointer.swizzle, on="bytes", base_bytes=pointer.address)


def behind_descriptor(inner: Map, given: str | None) -> Map:
    """A matrix descriptor steps 16 bytes at a time. With a dtype, recount those as elements."""
    if not isinstance(inner, Layout) or inner.given_origin != 0 or len(inner.outputs) > 1:
        raise Error(f"A descriptor is followed by a plain layout, not by {inner}.")
    dtype = given or "b128"
    steps = tree.transform(lambda step: step * 128 // dtypes.bits_of(dtype), inner.stride)
    return Layout(inner.shape, steps, dtype=dtype)


def fused(outer: Map, inner: Map) -> Map:
    """`A o B` with no offset between is the algebra's composition: one layout, or a refusal."""
    if not (isinstance(outer, Layout) and isinstance(inner, Layout)) or inner.given_origin != 0:
        return after(outer, inner)
    if not outer.size or not inner.size:
        raise Error(f"Cannot compose {outer} with {inner}: every extent must be at least 1.")
    result = compose(Layout(outer.shape, outer.stride), inner)
    return result.moved(outer.given_origin).with_dtype(outer.dtype)


def after(outer: Map, inner: Map) -> Map:
    """`outer` applied to what `inner` gives."""
    if isinstance(outer, Swizzle):
        return Swizzled(inner, outer)
    if isinstance(outer, Swizzled):
        return outer.over(after(outer.layout, inner))
    if isinstance(outer, Layout) and len(inner.outputs) == 1 and not inner.unbounded:
        low, high = inner.bounds[0]
        if low < 0:
            raise Error(f"{inner} gives the negative index {low}, which {outer} does not have.")
        outer = _with_overflow(outer, high + 1)
    earlier = inner.stages if isinstance(inner, Chain) else (inner,)
    if len(earlier) >= limits.NESTING:
        raise Error(f"A layout may have {limits.NESTING} stages at most.")
    return Chain((*earlier, outer))


def _with_overflow(layout: Layout, size: int) -> Layout:
    """CuTe checks no bounds: the last leaf takes the overflow."""
    *first, last = tree.leaves(layout.shape) or [1]
    needed = -(-size // max(tree.size(tuple(first)), 1))
    shape = tree.refill(layout.shape, [*first, max(last, needed)])
    return Layout(shape, layout.stride, origin=layout.origin, dtype=layout.dtype)
