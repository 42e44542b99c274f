"""The types that the shipped kernels compute in and return."""

from typing import Any

import jax.numpy as jnp

from tilexplore.language.tiles import Tile


def floating(first: Any, *_: Any) -> Any:
    return jnp.result_type(first, float)


def widened(tile: Tile) -> Tile:
    return tile.astype(jnp.promote_types(tile.dtype, "float32"))
