"""Random numbers as a hash of a seed and coordinates, so that no tiling or back end changes them.

The state is two u32 words: with one, two rows in 65,536 would be alike.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

import jax
import numpy as np

Cells = TypeVar("Cells")
_BITS = 24


def _mixed(x: jax.Array) -> jax.Array:
    """MurmurHash3's finalizer: a bijection in which each input bit flips half of the output's."""
    x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)
    return x ^ (x >> 16)


def seeded(seed: jax.Array, salt: jax.Array) -> jax.Array:
    return _mixed(seed.astype(np.uint32) + salt)


def hashed(own: jax.Array, other: jax.Array, coordinate: jax.Array) -> jax.Array:
    return _mixed(_mixed(own ^ coordinate.astype(np.uint32)) + other)


def unit(word: jax.Array) -> jax.Array:
    """Every multiple of 2**-24 in [0, 1) is an exact f32."""
    return (word >> (32 - _BITS)).astype(np.float32) * np.float32(2.0**-_BITS)


def uniform(seed: Cells, coordinates: Sequence[Cells], apply: Callable[..., Cells]) -> Cells:
    """`apply` calls a function cell by cell, on tiles or on arrays that broadcast."""
    first, second = (apply(seeded, seed, np.uint32(salt)) for salt in (0x9E3779B9, 0x7F4A7C15))
    for coordinate in coordinates[:-1]:
        first, second = (
            apply(hashed, first, second, coordinate),
            apply(hashed, second, first, coordinate),
        )
    return apply(unit, apply(hashed, first, second, coordinates[-1]) if coordinates else first)
