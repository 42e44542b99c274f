"""Merging the devices' parts of a result, inside shard_map, and the bytes that it takes."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

_EXTREMES: dict[str, Any] = {"max": jax.lax.pmax, "min": jax.lax.pmin}


@functools.partial(jax.custom_jvp, nondiff_argnums=(1, 2))
def _extreme(own: jax.Array, monoid: str, names: tuple[str, ...]) -> jax.Array:
    """JAX gives pmax no derivative, and on a CPU it loses NaN."""
    best = _EXTREMES[monoid](own, names)
    has_nan = _EXTREMES["max"](jnp.isnan(own).astype("uint8"), names)
    return jnp.where(has_nan, jnp.nan, best)


@_extreme.defjvp
def _shared_by_winners(
    monoid: str, names: tuple[str, ...], primals: tuple[jax.Array], tangents: tuple[jax.Array]
) -> tuple[jax.Array, jax.Array]:
    best = _extreme(*primals, monoid, names)
    wins = (primals[0] == best).astype(best.dtype)
    weight = wins / jnp.maximum(jax.lax.psum(wins, names), 1)
    return best, jax.lax.psum(weight * tangents[0], names)


def merged(own: jax.Array, monoid: str, names: tuple[str, ...]) -> Any:
    if monoid == "sum":
        return jax.lax.psum(own, names)
    if monoid == "prod":  # which has no all-reduce
        return jax.lax.all_gather(own, names).prod(0, own.dtype)
    if jnp.issubdtype(own.dtype, jnp.floating):
        return _extreme(own, monoid, names)
    wide = own.astype("uint8") if own.dtype == bool else own
    return _EXTREMES[monoid](wide, names).astype(own.dtype)


def merge_bytes(cells: int, dtype: DTypeLike, monoid: str, devices: int) -> int:
    """What each device sends, and receives. An all-reduce is modelled as two trips round a ring."""
    has_flag = monoid in ("max", "min") and jnp.issubdtype(dtype, jnp.floating)
    size: int = cells * (jnp.dtype(dtype).itemsize + has_flag)
    return size * (devices - 1) if monoid == "prod" else -(-2 * size * (devices - 1) // devices)
