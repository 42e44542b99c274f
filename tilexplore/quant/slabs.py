"""Encode a large tensor slab by slab, so that no copy of it is made and each stays in cache."""

import dataclasses
import functools
import math
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tilexplore.maps.arrays import Array
from tilexplore.quant.coded import HOST_CELLS
from tilexplore.quant.encoding import Encoded, encode
from tilexplore.quant.grid import Grid

# JAX takes over a NumPy array that starts on such a boundary, and copies any other.
ALIGNMENT = 64


@functools.partial(jax.jit, static_argnums=1)
def compiled(tensor: Array, grid: Grid) -> Encoded:
    return encode(tensor.astype("float32"), grid, jnp)


def aligned_empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    raw = np.empty(math.prod(shape) * dtype.itemsize + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + len(raw) - ALIGNMENT].view(dtype).reshape(shape)


def encoded(tensor: Array, grid: Grid) -> Encoded:
    """For a concrete tensor."""
    if tensor.size <= HOST_CELLS:
        return encode(np.asarray(tensor).astype(np.float32), grid, np)
    is_on_cpu = isinstance(tensor, np.ndarray) or all(
        each.platform == "cpu" for each in tensor.devices()
    )
    if grid.is_flat or grid.scheme.two_level or not is_on_cpu:
        return compiled(tensor.astype(np.float32, copy=False), grid)  # type: ignore[no-any-return]
    side, host = grid.block[-1], np.asarray(tensor)
    is_rows = grid.axis == host.ndim - 1 and side == math.prod(grid.block) == grid.scheme.block
    if not is_rows or host.shape[-1] % side or side % grid.group:
        return _by_slabs(host, grid)
    # With a block for a row, XLA's innermost loop has no division in it.
    rows = host.reshape(-1, side)
    done = _by_slabs(rows, Grid(grid.scheme, rows.shape, 1))
    lines: Encoded = jax.tree.map(lambda each: each.reshape(*host.shape[:-1], -1), done)
    return _regridded(lines, grid)


def _regridded(done: Encoded, grid: Grid) -> Encoded:
    return done._replace(packed=dataclasses.replace(done.packed, grid=grid))


def _by_slabs(host: Array, grid: Grid) -> Encoded:
    """A slab is whole blocks and whole words of the first axis."""
    unit = math.lcm(grid.block[0], grid.group if grid.axis == 0 else 1)
    rows = unit * max(2 * HOST_CELLS // (unit * math.prod(grid.shape[1:])), 1)

    def slab_at(start: int) -> Encoded:
        slab = host[start : start + rows].astype(np.float32, copy=False)
        done = compiled(slab, dataclasses.replace(grid, shape=slab.shape))
        return _regridded(jax.tree.map(np.asarray, done), grid)

    def place(start: int, done: Encoded) -> None:
        for target, part, size in zip(targets, jax.tree.leaves(done), sizes, strict=True):
            target[start // rows * size :][: len(part)] = part

    first = slab_at(0)  # which compiles
    if rows >= len(host):
        return first
    parts, structure = jax.tree.flatten(first)
    shapes, sizes = (
        [grid.words_shape, *[grid.scales_shape] * (len(parts) - 1)],
        list(map(len, parts)),
    )
    targets = [aligned_empty(shape, part.dtype) for shape, part in zip(shapes, parts, strict=True)]
    place(0, first)
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        list(pool.map(lambda start: place(start, slab_at(start)), range(rows, len(host), rows)))
    return jax.tree.unflatten(structure, targets)  # type: ignore[no-any-return]
