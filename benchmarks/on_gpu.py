"""Triton's launches beside their peers: bf16, and tuned. With no GPU there are no rows."""

import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import tilexplore as tx
from benchmarks.measure import Result, medians, ready

# A launch returns at once, so this many are queued before each wait.
CALLS = 20
Work = Callable[[], object]


def _bf16(*shape: int) -> jax.Array:
    return jax.random.normal(jax.random.key(sum(shape)), shape, jnp.bfloat16)


def _queued(function: Callable[..., Any], *operands: Any) -> Work:
    compiled = jax.jit(function)

    def work() -> object:
        for _ in range(CALLS):
            result = compiled(*operands)
        return result

    return ready(work)


def _tuned(kernel: Any, *operands: Any, **fixed: Any) -> Callable[..., Any]:
    keywords = tx.tune(kernel.on("triton"), *operands, **fixed).keywords
    return functools.partial(kernel.on("triton"), **(fixed | dict(keywords)))


def _row(work: str, ours: Work, peer: Work, name: str, target: float, **rest: Any) -> Result:
    own, other = (1000 * each / CALLS for each in medians(ours, peer))
    return Result(work, own, other, name, target, unit="µs", **rest)


def _matmul() -> Iterator[Result]:
    for size in 4096, 8192:
        a, b = _bf16(size, size), _bf16(size, size).T
        ours = _queued(_tuned(tx.kernels.matmul, a, b, group=8), a, b)
        yield _row(f"GPU matmul, {size}³", ours, _queued(jnp.matmul, a, b), "jnp.matmul", 1.15)


def _flash_attention_2(shape: tuple[int, ...], causal: bool, with_gradient: bool) -> Work:
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel

    batch, length, heads, dim = shape
    given = [
        torch.randn(batch, heads, length, dim, dtype=torch.bfloat16, device="cuda").requires_grad_(
            with_gradient
        )
        for _ in range(3)
    ]

    def work() -> None:
        with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            for _ in range(CALLS):
                out = torch.nn.functional.scaled_dot_product_attention(*given, is_causal=causal)
                if with_gradient:
                    torch.autograd.grad(out, given, out)
        torch.cuda.synchronize()

    return work


def _with_gradient(function: Callable[..., Any], *operands: jax.Array) -> Any:
    out, pull_back = jax.vjp(function, *operands)
    return pull_back(out)


def _attention() -> Iterator[Result]:
    x = _bf16(4, 4096, 16, 128)
    for causal in False, True:
        work = f"GPU {'causal ' * causal}attention"
        tuned = _tuned(tx.kernels.attention, x, x, x, causal=causal)
        cudnn = functools.partial(
            jax.nn.dot_product_attention, is_causal=causal, implementation="cudnn"
        )
        ours, name = _queued(tuned, x, x, x), "FlashAttention-2"
        yield _row(work, ours, _flash_attention_2(x.shape, causal, False), name, 1)
        yield _row(work, ours, _queued(cudnn, x, x, x), "cuDNN", 1.3)
        both = _queued(functools.partial(_with_gradient, tuned), x, x, x)
        yield _row(
            f"{work}, with its gradient", both, _flash_attention_2(x.shape, causal, True), name, 1.3
        )


def _bandwidth() -> Iterator[Result]:
    x = _bf16(32768, 4096)
    for kernel in tx.kernels.softmax, tx.kernels.layer_norm, tx.kernels.transpose:
        ours, copy = _queued(_tuned(kernel, x), x), _queued(jnp.negative, x)
        yield _row(f"GPU {kernel.__name__}, 32768×4096", ours, copy, "a copy", 1 / 0.85)


@tx.kernel("m k, n k -> m n", reference=lambda x, weights: x @ weights.astype(x.dtype).T)
def decoding_layer(
    x: tx.Tile, weights: tx.Tile, out: tx.Tile, *, bn: int = 32, bk: int = 256, depth: int = 3
) -> None:
    """Quantized weights decode to f32, and tensor cores want them in the type of x."""
    for block in tx.parallel(n=bn):
        acc = block.zeros("m n")
        for step in block.walk(k=bk):
            acc += tx.dot(x[step].stage(depth=depth), weights[step].astype(x.dtype), over="k")
        out[block] = acc


def _quantized() -> Iterator[Result]:
    x, weights = _bf16(16, 8192), _bf16(8192, 8192)
    packed = tx.quantize(weights.astype("float32"), tx.Scheme("i4", block=128, scale="bf16"))
    ours = _queued(_tuned(decoding_layer, x, packed), x, packed)
    peer = _queued(lambda x, weights: x @ weights.T, x, weights)
    yield _row("GPU 16 rows by 8192×8192 int4", ours, peer, "bf16", 1.5, faster=True)


def _grouped() -> Iterator[Result]:
    rng = np.random.default_rng(0)
    sizes = jnp.asarray(rng.multinomial(16384, rng.dirichlet(np.ones(64))), "int32")
    operands = _bf16(16384, 2048), _bf16(64, 2048, 2048), sizes
    ours = _queued(_tuned(tx.kernels.grouped_matmul, *operands), *operands)
    peer = _queued(jax.lax.ragged_dot, *operands)
    yield _row("GPU grouped matmul, 64 uneven groups", ours, peer, "ragged_dot", 1)


def triton() -> Iterator[Result]:
    if jax.default_backend() != "gpu":
        print("JAX has no GPU, so Triton's rows are left out.", file=sys.stderr)
        return
    for rows in _matmul, _attention, _bandwidth, _quantized, _grouped:
        yield from rows()
