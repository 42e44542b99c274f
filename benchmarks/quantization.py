"""Encoding, decoding and multiplying a 4096×4096 f32 tensor."""

from collections.abc import Iterator
from functools import partial

import gguf
import jax
import jax.numpy as jnp
import numpy as np

import tilexplore as tx
from benchmarks.measure import Result, medians

SIDE = 4096


def _weights() -> np.ndarray:
    return np.random.default_rng(0).standard_normal((SIDE, SIDE), np.float32)


def codecs() -> Iterator[Result]:
    """Both sides go from a NumPy array to bytes, and back."""
    x = _weights()
    for name in ("q4_0", "q8_0"):
        kind = gguf.GGMLQuantizationType[name.upper()]
        data = gguf.quants.quantize(x, kind)

        def encode(name: str = name) -> bytes:
            return tx.quantize(x, name).tobytes()

        def decode(name: str = name, data: np.ndarray = data) -> jax.Array:
            return tx.Quantized.frombytes(data, name, x.shape).dequantize().block_until_ready()

        assert encode() == data.tobytes()
        assert np.array_equal(decode(), gguf.quants.dequantize(data, kind))
        yield Result(
            f"Encode {name}, 4096×4096",
            *medians(encode, partial(gguf.quants.quantize, x, kind), rounds=5),
            "gguf",
            2,
            True,
        )
        yield Result(
            f"Decode {name}, 4096×4096",
            *medians(decode, partial(gguf.quants.dequantize, data, kind), rounds=5),
            "gguf",
            1,
        )


def quantized_matmul() -> Iterator[Result]:
    x, rows = _weights(), jnp.asarray(_weights()[:16])
    for name, weights in (
        ("", tx.quantize(x, "q4_0", axis=0)),
        (", transposed", tx.quantize(x, "q4_0").T),
    ):
        ours, first = (
            jax.jit(f).lower(rows, weights).compile()
            for f in (tx.kernels.matmul, lambda a, b: a @ b.dequantize())
        )
        np.testing.assert_allclose(ours(rows, weights), first(rows, weights), atol=1e-2, rtol=1e-4)
        times = medians(
            *(lambda f=f, b=weights: f(rows, b).block_until_ready() for f in (ours, first))
        )
        yield Result(f"16 rows by q4_0 weights{name}", *times, "decoding first", 1)
        temporaries = ours.memory_analysis().temp_size_in_bytes / 2**20
        yield Result(
            "The same: temporaries", temporaries, x.nbytes / 2**20, "decoded", 0.25, unit="MiB"
        )
