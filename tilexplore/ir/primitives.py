"""The elementwise JAX primitives that a kernel may use, each with its NumPy equal."""

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import ml_dtypes
import numpy as np


def cast(x: Any, dtype: np.dtype[Any]) -> Any:
    """As XLA casts: a float saturates an integer type, and NaN becomes 0."""
    x = np.asarray(x)
    if jnp.issubdtype(dtype, jnp.integer) and jnp.issubdtype(x.dtype, jnp.floating):
        room, wide = ml_dtypes.iinfo(dtype), np.nan_to_num(x.astype(np.float64))
        inside = np.where(wide >= room.max, 0, np.maximum(wide, room.min)).astype(dtype)
        return np.where(wide >= room.max, dtype.type(room.max), inside)
    return x.astype(dtype, copy=False)


def widened(x: Any) -> Any:
    """Narrow floats are computed on as f32, and rounded after each step."""
    x = np.asarray(x)
    return x.astype(np.float32) if jnp.issubdtype(x.dtype, jnp.floating) and x.itemsize < 4 else x


def _divide(a: Any, b: Any) -> Any:
    if not jnp.issubdtype(a.dtype, jnp.integer):
        return a / b
    return np.where(b == 0, ~np.zeros_like(a), (a - np.fmod(a, b)) // b)


def _remainder(a: Any, b: Any) -> Any:
    whole = jnp.issubdtype(a.dtype, jnp.integer)
    return np.where(b == 0, a, np.fmod(a, b)) if whole else np.fmod(a, b)


def _round(x: Any, rounding_method: int) -> Any:
    away = np.trunc(x) + np.where(np.abs(x - np.trunc(x)) >= 0.5, np.sign(x), 0)
    return np.rint(x) if rounding_method else away


def _reduce_precision(x: Any, mantissa_bits: int) -> Any:
    """An f32 with a shorter mantissa: to the nearest, with ties to even."""
    dropped, bits = 23 - mantissa_bits, x.view(np.uint32)
    rounded = (bits + (2 ** (dropped - 1) - 1 + (bits >> dropped & 1))) >> dropped << dropped
    return np.where(np.isnan(x), x, np.asarray(rounded, np.uint32).view(np.float32))


def _as(kind: str, x: Any) -> Any:
    return x.view(f"{kind}{x.itemsize}")


def _from_math(function: Callable[[float], float]) -> Callable[..., Any]:
    return np.vectorize(function, otypes=[np.float64])


_SAME_NAME = (
    "abs cbrt ceil cos cosh exp exp2 expm1 floor log log1p log2 sign sin sinh sqrt square tan"
)
_RENAMED = {
    "add": "add",
    "add_any": "add",
    "sub": "subtract",
    "mul": "multiply",
    "neg": "negative",
    "pow": "power",
    "max": "maximum",
    "min": "minimum",
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "not": "invert",
    "is_finite": "isfinite",
    "shift_left": "left_shift",
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **{name: name for name in [*_SAME_NAME.split(), "tanh", "real", "imag", "conj"]},
}
# These give their operand back, in the dtype of their result.
CASTS = ("convert_element_type", "copy", "copy_p", "stop_gradient")
# The one parameter that matters to these is passed after their operands.
PARAMETERS = {"integer_pow": "y", "round": "rounding_method", "reduce_precision": "mantissa_bits"}
NUMPY: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, function) for name, function in _RENAMED.items()},
    **dict.fromkeys([*CASTS, "bitcast_convert_type"], lambda x: x),
    "div": _divide,
    "rem": _remainder,
    "round": _round,
    "reduce_precision": _reduce_precision,
    "integer_pow": lambda x, y: x**y,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "erf": _from_math(math.erf),
    "erfc": _from_math(math.erfc),
    "clamp": lambda low, x, high: np.minimum(np.maximum(x, low), high),
    "select_n": lambda which, *cases: np.select(
        [which == n for n in range(len(cases))], cases, cases[0]
    ),
    "shift_right_logical": lambda a, b: _as("u", a) >> _as("u", b),
    "shift_right_arithmetic": lambda a, b: _as("i", a) >> _as("i", b),
    "population_count": lambda x: np.bitwise_count(_as("u", x)),
}


def run(primitive: str, operands: list[Any], parameter: int | None, dtype: np.dtype[Any]) -> Any:
    if primitive == "bitcast_convert_type":
        return np.asarray(operands[0]).view(dtype)
    extra = [] if parameter is None else [parameter]
    return cast(NUMPY[primitive](*map(widened, operands), *extra), dtype)
