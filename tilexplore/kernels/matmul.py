"""Matrix products."""

import jax.numpy as jnp
from jax.typing import DTypeLike

from tilexplore.api.decorator import kernel
from tilexplore.kernels.types import DType
from tilexplore.language.tiles import Tile
from tilexplore.language.verbs import dot, parallel

SIGNATURE = "... m k, ... k n -> ... m n"


def promoted(*types: DTypeLike) -> DType:
    return jnp.result_type(*types)


def wide(*tiles: Tile) -> DType | str:
    """A type to add up in: f32, or i32 for integers, unless a tile's own is wider."""
    dtype = promoted(*(tile.dtype for tile in tiles))
    return dtype if dtype.itemsize >= 4 else "f32" if jnp.issubdtype(dtype, jnp.floating) else "i32"


@kernel(SIGNATURE, reference=jnp.matmul, dtype=promoted)
def matmul(
    a: Tile,
    b: Tile,
    c: Tile,
    *,
    bm: int = 128,
    bn: int = 128,
    bk: int = 128,
    depth: int = 1,
    group: int = 1,
) -> None:
    """Each block keeps one tile of `c` in registers, and walks along `k`.

    `depth` buffers take turns in each stage, and `group` rows of blocks start together.
    """
    blocks = parallel(m=bm, n=bn)
    for block in blocks if group == 1 else blocks.grouped(m=group):
        acc = block.zeros("m n", wide(a, b))
        for step in block.walk(k=bk):
            acc += dot(a[step].stage(depth=depth), b[step].stage(depth=depth), over="k")
        c[block] = acc


@kernel(SIGNATURE, reference=jnp.matmul, dtype=promoted)
def matmul_two_level(
    a: Tile,
    b: Tile,
    c: Tile,
    *,
    bm: int = 128,
    bn: int = 128,
    bk: int = 64,
    wm: int = 32,
    wn: int = 64,
) -> None:
    """A block stages its tiles once, and each of its warps multiplies a part of them."""
    for block in parallel(m=bm, n=bn):
        acc = block.zeros("m n", wide(a, b))
        for step in block.walk(k=bk):
            left = a[step].stage(swizzle=128, depth=2)
            right = b[step].stage(swizzle=128, depth=2)
            for warp in step.parallel(m=wm, n=wn):
                acc[warp] += dot(left[warp], right[warp], over="k")
        c[block] = acc


@kernel(SIGNATURE, reference=jnp.matmul, dtype=promoted)
def matmul_split_k(
    a: Tile, b: Tile, c: Tile, *, bm: int = 128, bn: int = 128, bk: int = 128, part: int = 512
) -> None:
    """Blocks share out `k` too, in runs of `part`, and add their results into `c`."""
    for block in parallel(m=bm, n=bn, k=part):
        acc = block.zeros("m n", wide(a, b))
        for step in block.walk(k=bk):
            acc += dot(a[step].stage(), b[step].stage(), over="k")
        c[block] += acc
