"""From the arguments of a call to what tracing needs: a shape and dtype for each operand."""

import math
from collections.abc import Hashable, Mapping
from fractions import Fraction

import jax
import numpy as np

from tilexplore import dtypes
from tilexplore.backends.numpy.memory import Data as Data
from tilexplore.errors import Error, brief, integers
from tilexplore.gpu.engine import Engine
from tilexplore.gpu.im2col import Im2colMap
from tilexplore.ir.operands import Packing
from tilexplore.ir.types import runnable
from tilexplore.language.recorder import Symbol
from tilexplore.language.signature import Spec, Term
from tilexplore.maps import arrays
from tilexplore.quant.coded import Coded
from tilexplore.quant.packed import Packed
from tilexplore.views import access
from tilexplore.views.view import View


def read(given: object, name: str) -> tuple[Spec, Data]:
    """An operand's spec, and its data unless it is a bare shape. A tuple is a shape of f32."""
    if isinstance(given, jax.ShapeDtypeStruct):
        return Spec(
            integers(given.shape, f"An extent of {name}", least=0), runnable(given.dtype)
        ), None
    if isinstance(given, tuple):
        return Spec(
            integers(given, f"An extent of {name}, which is a tuple and so a shape,", least=0),
            "f32",
        ), None
    if isinstance(given, Engine):
        shape = given._plan.patches().extents if isinstance(given, Im2colMap) else given.shape
        return Spec(
            shape, runnable(given.dtype), given.swizzle
        ), None if given._data is None else View(given)
    if isinstance(given, Symbol):
        raise Error("A kernel cannot call another. Share the steps as a plain function of tiles.")
    data = (
        given
        if isinstance(given, View)
        else access.as_buffer(access.as_array(given, f"The operand {name}"), by_offset=False)
    )
    return Spec(data.shape, dtypes.name_of(data.dtype), packing=_packing(data)), data


def _packing(data: Data) -> Packing | None:
    """Exact for a quantized tensor or its transpose. Others count its average for a value."""
    if not isinstance(data, View) or not isinstance(data.buffer, Coded):
        return None
    if not isinstance(data.buffer, Packed):
        return Packing(Fraction(8 * data.buffer.nbytes, max(data.buffer.size, 1)))
    grid, whole = data.buffer.grid, 32 * data.buffer.grid.scheme.two_level
    order = data._route.permutation()
    if order is None or grid.is_flat:
        return Packing(
            grid.scheme.bits + Fraction(grid.scale_bits, math.prod(grid.block)), read_bits=whole
        )
    return Packing(
        grid.scheme.bits, grid.scale_bits, tuple(grid.block[axis] for axis in order), whole
    )


def destination(given: object, name: str, term: Term) -> View | None:
    """Where an output is written, unless it is simply returned."""
    if not term.output and not (term.is_updated and isinstance(given, View | Engine)):
        return None
    if isinstance(given, Im2colMap):
        raise Error(
            f"The output {name} is an Im2colMap, which is read-only. Write through a TensorMap."
        )
    if isinstance(given, jax.Array | np.ndarray):
        raise Error(
            f"The output {name} starts at zero and is returned, so it takes no array. To write "
            "into part of one, pass a tx.View of it; to set its dtype, a jax.ShapeDtypeStruct; to "
            'update one in place, end its axes in the signature with a !, as in "-> s d!".'
        )
    view = read(given, name)[1]
    if not isinstance(view, View):
        return None
    view._check_writable()
    view._route.check_writable()
    return view


def static_key(keywords: Mapping[str, object]) -> Hashable:
    """Equal for keywords that trace alike. 1, 1.0 and True are equal, and do not."""

    def typed(name: str, value: object) -> Hashable:
        if isinstance(value, tuple | list):
            return type(value), tuple(typed(name, each) for each in value)
        if (
            isinstance(value, jax.Array | np.ndarray)
            and not arrays.is_traced(value)
            and not value.ndim
        ):
            return value.dtype, getattr(value, "weak_type", False), repr(value.item())
        try:
            hash(value)
        except TypeError:
            what = (
                "is traced"
                if arrays.is_traced(value)
                else f"is {brief(value, 50)}, which can change"
            )
            raise Error(
                f"The keyword {name} {what}, but keywords are fixed when a kernel is traced. Mark "
                "it static in jit, or make it an operand: an empty entry in the signature, as in "
                '"m n, -> m n", is a scalar.'
            ) from None
        return type(value), repr(value) if isinstance(value, float) else value

    return tuple(sorted((name, typed(name, value)) for name, value in keywords.items()))
