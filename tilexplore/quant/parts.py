"""A quantized tensor from arrays that a checkpoint holds separately."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from tilexplore import dtypes
from tilexplore.errors import Error, integers
from tilexplore.maps.arrays import Array, Extents, namespace
from tilexplore.quant.grid import Grid
from tilexplore.quant.packed import Packed
from tilexplore.quant.scheme import Scheme
from tilexplore.views.access import as_array
from tilexplore.views.view import View


def copied(given: object, name: str) -> Array:
    array = as_array(given.read() if isinstance(given, View) else given, name)
    # JAX may take a NumPy array over, which its owner could then change.
    return array.copy() if isinstance(array, np.ndarray) else array


def _shaped(array: Array, shape: tuple[int, ...], grid: Grid, name: str) -> Array:
    """Axes of 1 may be missing. A flat array is in the order of the bytes."""
    ours, theirs = ([n for n in each if n != 1] for each in (shape, array.shape))
    if array.shape == shape or (ours == theirs and array.ndim != len(shape)):
        return array.reshape(shape)
    if (array.ndim == 1 or (grid.scheme.flat and len(theirs) == 1)) and array.size == math.prod(
        shape
    ):
        axis = grid.along
        lines = array.reshape(*shape[:axis], *shape[axis + 1 :], shape[axis])
        moved: Array = namespace(array).moveaxis(lines, -1, axis)
        return moved
    raise Error(
        f"{grid.scheme.name or grid.scheme} of shape {grid.shape}, along axis {grid.axis}, has "
        f"{name} of shape {shape}, but got {array.shape}. Check shape= and axis=, or pass a "
        "tx.View of them."
    )


def _typed(array: Array, dtype: str, name: str) -> Any:
    """An integer of the same width is taken as the bits."""
    wanted = dtypes.numpy_dtype(dtype)
    is_bits = (
        jnp.issubdtype(array.dtype, jnp.integer)
        and dtypes.bits_of(array.dtype) == 8 * wanted.itemsize
    )
    if array.dtype == wanted or (is_bits and (wanted.itemsize == 1 or dtype == "u32")):
        return array.view(wanted)
    if array.dtype == np.float64 and dtype == "f32":
        return array.astype(wanted)
    raise Error(
        f"The scheme keeps its {name} as {dtype}, but got {array.dtype}. Cast them, or change the "
        "scheme."
    )


def assemble(
    values: Array,
    scales: Array,
    scheme: str | Scheme,
    shape: Extents | None,
    axis: int,
    offsets: ArrayLike | None,
    tensor_scale: ArrayLike | None,
) -> Packed:
    scheme = Scheme.named(scheme)
    is_unpacked = dtypes.name_of(values.dtype) == scheme.value
    if values.dtype == np.int8 and scheme.bits < 8:
        raise Error(
            f"int8 could be packed bytes, or one {scheme.value} each. Say which: pass "
            f'values.view("uint8"), or cast them to {dtypes.numpy_dtype(scheme.value)}.'
        )
    grid = Grid.of(
        scheme, values.shape if shape is None else integers(shape, "An extent", least=0), axis
    )
    if shape is None and not is_unpacked:
        whole = [n * scheme.per_word if k == grid.axis else n for k, n in enumerate(values.shape)]
        grid = Grid.of(scheme, whole, axis)
    for name, given, is_needed in (
        ("offsets", offsets, scheme.offset),
        ("tensor_scale", tensor_scale, scheme.two_level),
    ):
        if (given is not None) != is_needed:
            raise Error(
                f"{scheme.name or scheme} {'needs' if is_needed else 'has no'} {name}=, or a "
                "factor would be lost or invented."
            )
    if is_unpacked and values.shape == grid.shape:
        xp = namespace(values)
        is_bitwise = scheme.bits == 8 or scheme.value[0] == "f"
        fields = (
            values.view(f"uint{scheme.bits}") if is_bitwise else values.astype("int8")
        ).astype("uint8")
        words = grid.pack(grid.to_stored(fields & (2**scheme.bits - 1), xp), xp)
    else:
        words = _shaped(_typed(values, scheme.word, "words"), grid.words_shape, grid, "words")

    def per_block(given: object, name: str) -> Any:
        return _shaped(
            _typed(copied(given, name), scheme.scale, name), grid.scales_shape, grid, name
        )

    if tensor_scale is not None:
        tensor_scale = _typed(copied(tensor_scale, "tensor_scale"), "f32", "tensor_scale")
        if tensor_scale.size != 1:
            raise Error(f"tensor_scale is one number, but has shape {tensor_scale.shape}.")
        tensor_scale = tensor_scale.reshape(())
    return Packed(
        words,
        per_block(scales, "scales"),
        None if offsets is None else per_block(offsets, "offsets"),
        tensor_scale,
        grid,
    )
