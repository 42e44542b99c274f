"""The dtypes that the shipped kernels compute in."""

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from tilexplore.errors import Error
from tilexplore.language.tiles import Tile
from tilexplore.language.verbs import apply

DType = np.dtype[np.generic]
# Past the end of any axis, and yet two of them add up within 32 bits.
FAR = 2**30 - 1


def floating(first: DTypeLike, *_: DTypeLike) -> DType:
    return jnp.result_type(first, float)


def wide_float(first: DTypeLike, *_: DTypeLike) -> DType:
    """f32, unless the first is wider."""
    return jnp.promote_types(floating(first), "float32")


def widened(tile: Tile) -> Tile:
    return tile.astype(jnp.promote_types(tile.dtype, "float32"))


def clipped(tile: Tile, name: str, least: int = -FAR, most: int = FAR) -> Tile:
    """Integers of any type, held to a range before they become i32, so that none wraps."""
    if not jnp.issubdtype(tile.dtype, jnp.integer):
        raise Error(
            f"{name} are whole numbers, but these are {tile.dtype}. Pass integers, in a list or "
            "an array: a tuple is read as a shape."
        )
    own = jnp.iinfo(tile.dtype)
    return apply(jnp.clip, tile, max(least, own.min), min(most, own.max)).astype("i32")
