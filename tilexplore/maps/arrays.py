"""Index arithmetic that serves Python integers, NumPy arrays and JAX tracers alike."""

from __future__ import annotations

import functools
import operator
import os
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import NDArray

from tilexplore import lazy, limits
from tilexplore.errors import Error, TooLarge, brief, integer
from tilexplore.lazy import jax, jnp, ml_dtypes

Index: TypeAlias = Any
Ints: TypeAlias = NDArray[np.int64]
if TYPE_CHECKING:
    Array: TypeAlias = jax.Array | NDArray[Any]
else:
    Array = Any
# One truth for all cells, or one for each.
Mask: TypeAlias = bool | np.bool_ | Array
# A number for each axis. A lone one may stand for a list of one.
Extents: TypeAlias = int | Sequence[int]


def is_jax(value: object) -> TypeGuard[jax.Array]:
    return lazy.is_instance(value, "jax:Array")


def is_traced(*values: object) -> bool:
    return any(lazy.is_instance(value, "jax.core:Tracer") for value in values)


def is_kind(dtype: Any, kind: Any) -> bool:
    """As `np.issubdtype`. Only JAX knows the kinds of the types that NumPy lacks."""
    is_own = isinstance(dtype, np.dtype) and dtype.isbuiltin != 2
    return bool((np if is_own else jnp).issubdtype(dtype, kind))


def canonical(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type that JAX would use. Until it is imported, only its variable can ask for 64 bits."""
    if sys.modules.get("jax") or "JAX_ENABLE_X64" in os.environ:
        return np.dtype(jax.dtypes.canonicalize_dtype(dtype))
    is_wide = dtype.name in ("int64", "uint64", "float64", "complex128")
    return np.dtype(f"{dtype.kind}{dtype.itemsize // 2}") if is_wide else dtype


def namespace(*values: object) -> ModuleType:
    return sys.modules["jax.numpy"] if any(map(is_jax, values)) else np


def where(condition: Mask, a: Index, b: Index) -> Index:
    if isinstance(condition, bool):
        return a if condition else b
    return namespace(condition, a, b).where(condition, a, b)


def inside(coords: Sequence[Index], extents: Sequence[int]) -> Any:
    """Whether 0 <= coordinate < extent on every axis. JAX would wrap a negative one."""
    tests = [(at >= 0) & (at < extent) for at, extent in zip(coords, extents, strict=True)]
    return functools.reduce(operator.and_, tests, True)


def largest_jax_index() -> int:
    return int(np.iinfo(canonical(np.dtype(np.int64))).max)


def check_jax_range(magnitude: int, what: object) -> None:
    if magnitude > largest_jax_index():
        raise Error(
            f"{what} counts up to {magnitude:,}, past JAX's 32-bit indices "
            f"({largest_jax_index():,}). Use NumPy coordinates, or run under jax.enable_x64()."
        )


def as_index(value: object, what: str = "A coordinate") -> Index:
    """A Python int, or an array of the widest index type, so that no product overflows."""
    if not (isinstance(value, np.ndarray) or is_jax(value)):
        return integer(value, what)
    if not is_kind(value.dtype, np.integer):
        raise Error(f"{what} must be whole numbers, but has dtype {value.dtype}. Use .astype(int).")
    if is_jax(value):
        # A cast would make the upper half of an unsigned range negative.
        wraps = ml_dtypes.iinfo(value.dtype).max > largest_jax_index()
        return (jnp.minimum(value, largest_jax_index()) if wraps else value).astype(int)
    if np.ma.is_masked(value):
        raise Error(
            f"{what} is masked in places, and padding is no position. Drop those with "
            ".compressed(), or pass .filled(-1) to a checked load."
        )
    value = np.asarray(value)
    if value.dtype == np.uint64:
        value = np.minimum(value, limits.MAGNITUDE)
    return value.astype(np.int64) if value.ndim else int(value)


def to_jax_index(value: Index) -> jax.Array:
    """Saturates, as a cast would wrap 2**32 + 1 round to 1."""
    if not isinstance(value, jax.Array):
        top = largest_jax_index()
        value = max(-top, min(value, top)) if isinstance(value, int) else np.clip(value, -top, top)
    return jnp.asarray(value, dtype=int)


def common_shape(values: Sequence[object], what: str) -> tuple[int, ...]:
    shapes = [getattr(value, "shape", ()) for value in values]
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise Error(f"{what} must broadcast together, but have shapes {brief(shapes)}.") from None


def first_where(condition: Mask, values: Sequence[Index]) -> tuple[int, ...] | None:
    """The concrete `values` at the first place where `condition` holds."""
    if not np.any(condition):
        return None
    condition, *values = np.broadcast_arrays(condition, *values)
    return tuple(int(value.flat[np.argmax(condition)]) for value in values)


def report(holds: Mask, rule: str) -> None:
    """Tell `checkify` of a rule about traced values. Without `checkify` this costs nothing."""
    from jax.experimental import checkify

    checkify.debug_check(jnp.all(holds), rule.replace("{", "{{").replace("}", "}}"))


def arange(*ends: int) -> Ints:
    """As `np.arange`, in 64 bits even in a web page, where NumPy's usual integer has 32."""
    return np.arange(*ends, dtype=np.int64)


def open_grid(extents: Sequence[int], xp: ModuleType = np) -> tuple[Index, ...]:
    """Every coordinate, as one thin array per axis. They broadcast to the whole grid."""
    rank, counting = len(extents), arange if xp is np else xp.arange
    return tuple(
        counting(extent).reshape((extent,) + (1,) * (rank - 1 - axis))
        for axis, extent in enumerate(extents)
    )


def ragged_range(counts: Ints) -> tuple[Ints, Ints]:
    """Which run each place is in, and its position there.

    >>> [part.tolist() for part in ragged_range(np.array([2, 0, 3]))]
    [[0, 0, 2, 2, 2], [0, 1, 0, 1, 2]]
    """
    if (total := int(counts.sum(dtype=float))) > max(limits.LOOK_UP, len(counts)):
        raise TooLarge(
            f"This reverse look-up has {total:,} candidates, and the limit is {limits.LOOK_UP:,}. "
            "Slice the map first, as in m[0, :1024], to fix some of its modes."
        )
    limits.check_table(total, "This reverse look-up")
    run = np.repeat(np.arange(len(counts)), counts.astype(np.intp))
    return run, np.arange(len(run)) - (np.cumsum(counts) - counts)[run]
