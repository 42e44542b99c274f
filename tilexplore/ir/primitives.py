"""The elementwise JAX primitives that a kernel may use, each with its NumPy equal.

A replay calls the function that the table has, and an exported file spells it. So each is a Python
operator, a function of NumPy's, or one from `numerics`.
"""

import operator
from collections.abc import Callable, Sequence

import jax.numpy as jnp
import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike

from tilexplore import dtypes
from tilexplore.ir import numerics

Function = Callable[..., ArrayLike]


def cast(x: ArrayLike, dtype: np.dtype[np.generic]) -> np.ndarray:
    """As XLA casts: a float saturates an integer type, and NaN becomes 0."""
    x = np.asarray(x)
    if jnp.issubdtype(dtype, jnp.integer) and jnp.issubdtype(x.dtype, jnp.floating):
        room = ml_dtypes.iinfo(dtype)
        holder = np.dtype(f"{'i' if room.min else 'u'}{dtype.itemsize}")
        x = numerics.saturated(x, holder.type, room.bits % 8)
    return x.astype(dtype, copy=False)


def widened(x: ArrayLike) -> np.ndarray:
    """Narrow floats are computed on as f32, and rounded after each step."""
    x = np.asarray(x)
    return x.astype(np.float32) if jnp.issubdtype(x.dtype, jnp.floating) and x.itemsize < 4 else x


_AS_IN_PYTHON = "add sub mul neg eq ne lt le gt ge xor"
_AS_IN_NUMPY = (
    "abs cbrt ceil conj cos cosh exp exp2 expm1 floor imag log log1p log2 real sign sin sinh sqrt "
    "square tan tanh"
)
# These give their operand back, in the dtype of their result.
CASTS = ("convert_element_type", "copy", "copy_p", "stop_gradient")
# The one parameter that matters to each of these.
PARAMETERS = {"integer_pow": "y", "round": "rounding_method", "reduce_precision": "mantissa_bits"}
NUMPY: dict[str, Function] = {
    **{name: getattr(operator, name) for name in _AS_IN_PYTHON.split()},
    **{name: getattr(np, name) for name in _AS_IN_NUMPY.split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "tan2")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sinh", "cosh", "tanh")},
    **dict.fromkeys([*CASTS, "bitcast_convert_type"], np.asarray),
    "add_any": operator.add,
    "div": operator.truediv,
    "integer_pow": operator.pow,
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
    "shift_left": operator.lshift,
    "shift_right_logical": operator.rshift,
    "shift_right_arithmetic": operator.rshift,
    "rem": np.fmod,
    "pow": np.power,
    "max": np.maximum,
    "min": np.minimum,
    "is_finite": np.isfinite,
    "round": np.rint,
    "reduce_precision": numerics.shortened,
    "rsqrt": numerics.rsqrt,
    "logistic": numerics.logistic,
    "erf": numerics.erf,
    "erfc": numerics.erfc,
    "clamp": numerics.clamp,
    "select_n": numerics.select,
    "population_count": numerics.count_ones,
}
# Where signed ("i") or unsigned ("u") integers need another function.
_ON_INTEGERS: dict[tuple[str, str], Function] = {
    **{("div", sign): numerics.quotient for sign in "iu"},
    **{("rem", sign): numerics.leftover for sign in "iu"},
    ("shift_right_logical", "i"): numerics.shift_in_zeros,
    ("shift_right_arithmetic", "u"): numerics.shift_in_top_bit,
}


def rule(primitive: str, parameter: int | None, dtype: str) -> tuple[Function, list[int]]:
    """The function for a result of this dtype, and what it takes after the operands."""
    if primitive == "round":
        return NUMPY[primitive] if parameter else numerics.round_away, []
    function = _ON_INTEGERS.get((primitive, dtype[0]), NUMPY[primitive])
    return function, [] if parameter is None else [parameter]


def run(
    primitive: str,
    operands: Sequence[ArrayLike],
    parameter: int | None,
    dtype: str,
) -> np.ndarray:
    wanted = dtypes.numpy_dtype(dtype)
    if primitive == "bitcast_convert_type":
        return np.asarray(operands[0]).view(wanted)
    function, extra = rule(primitive, parameter, dtype)
    return cast(function(*map(widened, operands), *extra), wanted)
