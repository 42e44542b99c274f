"""Appending to a cache of keys and values: outputs that are updated in place."""

import jax
import numpy as np

from tilexplore.api.decorator import kernel
from tilexplore.kernels.types import clipped
from tilexplore.language.tiles import Tile
from tilexplore.language.verbs import parallel


def _reference(
    key: jax.Array,
    value: jax.Array,
    lengths: jax.Array,
    key_cache: jax.Array,
    value_cache: jax.Array,
) -> tuple[np.ndarray, np.ndarray]:
    slots = np.asarray(lengths).astype(int)[..., None] + np.arange(key.shape[-3])
    slots = np.broadcast_to(slots, (*key_cache.shape[:-3], key.shape[-3]))
    caches = np.array(key_cache), np.array(value_cache)
    for cache, new in zip(caches, (key, value), strict=True):
        np.put_along_axis(cache, slots[..., None, None], np.asarray(new), axis=-3)
    return caches


@kernel("... t h d, ... t h e, ... -> ... s h d!, ... s h e!", reference=_reference)
def kv_cache_append(
    key: Tile, value: Tile, lengths: Tile, key_cache: Tile, value_cache: Tile, *, bt: int = 16
) -> None:
    """Writes each sequence's new tokens from slot `lengths` on, and gives both caches.

    >>> new, cache = np.array([7, 8]).reshape(2, 1, 1), np.zeros((4, 1, 1), int)
    >>> keys, values = kv_cache_append(new, -new, 1, key_cache=cache, value_cache=cache)
    >>> keys.ravel().tolist(), values.ravel().tolist()
    ([0, 7, 8, 0], [0, -7, -8, 0])
    """
    for block in parallel("h", t=bt):
        slots = clipped(lengths, "Lengths") + block.coords("t")
        key_cache[block].take("s", slots)[...] = key[block]
        value_cache[block].take("s", slots)[...] = value[block]
