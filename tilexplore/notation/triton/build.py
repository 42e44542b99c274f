"""An attribute and a shape, in whichever notation they came, as a map."""

from tilexplore.errors import Error, brief, integers
from tilexplore.maps import tree
from tilexplore.maps.base import Map
from tilexplore.notation.parsing import Reading
from tilexplore.notation.triton import registers, shared, tensor_memory
from tilexplore.notation.triton.attribute import Attribute
from tilexplore.notation.triton.bases import Shape

_TIERS = (registers, shared, tensor_memory)
_UNDECIDED = ("auto_encoding", "coalesced_encoding")


def build(attribute: Attribute, shape: Shape, dtype: str | None) -> Map:
    if not 0 < len(shape) <= 8 or not 0 < tree.size(shape) <= 2**40:
        raise Error(
            f"A Triton tensor may have 1 to 8 axes and 1 to 2**40 cells, but got {brief(shape)}."
        )
    for tier in _TIERS:
        if attribute.kind in tier.KINDS:
            found: Map = tier.build(attribute, shape, dtype)
            return found
    if attribute.kind in _UNDECIDED:
        raise Error(
            f"{attribute.kind} is no layout yet, as the compiler will choose one. "
            "Use the TTGIR of a later pass."
        )
    known = ", ".join(kind for tier in _TIERS for kind in tier.KINDS)
    raise Error(f"{attribute.kind} is not a layout that tilexplore reads. It reads {known}.")


def with_given_shape(attribute: Attribute, reading: Reading, own: Shape | None = None) -> Map:
    """For an attribute that stands in no type: the caller's shape, or else its `own`."""
    shape, reading.shape = reading.shape or own, None
    if shape is None:
        raise Error(
            f"A {attribute.kind} layout needs the tensor's shape. Pass shape=(128, 64), or write "
            "it inside a type: tensor<128x64xf16, ...>."
        )
    return build(attribute, integers(shape, "An extent"), reading.dtype)
