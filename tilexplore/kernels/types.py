"""The types that the shipped kernels compute in and return."""

from typing import Any

import jax.numpy as jnp

from tilexplore.errors import Error
from tilexplore.language.tiles import Tile
from tilexplore.language.verbs import apply


def floating(first: Any, *_: Any) -> Any:
    return jnp.result_type(first, float)


def wide_float(first: Any, *_: Any) -> Any:
    """f32, unless the first is wider."""
    return jnp.promote_types(floating(first), "float32")


def widened(tile: Tile) -> Tile:
    return tile.astype(jnp.promote_types(tile.dtype, "float32"))


def clipped(tile: Tile, least: int, most: int, name: str) -> Tile:
    """Integers of any type, held to a range before they become i32, so that none wraps."""
    if not jnp.issubdtype(tile.dtype, jnp.integer):
        raise Error(
            f"{name} are whole numbers, but these are {tile.dtype}. Pass integers, in a list or "
            "an array: a tuple is read as a shape."
        )
    own = jnp.iinfo(tile.dtype)
    return apply(jnp.clip, tile, max(least, own.min), min(most, own.max)).astype("i32")
