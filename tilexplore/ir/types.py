"""The element types that a Program computes in."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from tilexplore import dtypes

# An f32 whose mantissa has been rounded to 10 bits, which tensor cores multiply faster.
TF32 = "tf32"


def runnable(dtype: DTypeLike) -> str:
    """The short name of the dtype that JAX would use."""
    return dtypes.name_of(jax.dtypes.canonicalize_dtype(dtypes.numpy_dtype(dtype)))


def accumulator(*types: np.dtype) -> str:
    """Sums are kept in at least 32 bits."""
    wide = [
        each
        if each.itemsize >= 4
        else np.dtype("f4" if jnp.issubdtype(each, jnp.floating) else "i4")
        for each in types
    ]
    return dtypes.name_of(jnp.result_type(*wide))
