"""Encoding, decoding, multiplying and loading a 4096×4096 f32 tensor."""

import itertools
import json
import math
import os
import tempfile
import tracemalloc
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import gguf
import jax
import jax.numpy as jnp
import numpy as np

import tilexplore as tx
from benchmarks.measure import Result, medians, once
from tests import checkpoints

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


def k_quants() -> Iterator[Result]:
    for name in ("q4_k", "q5_k", "q6_k"):
        data, weights = checkpoints.k_quant(name, (SIDE, SIDE))
        kind = gguf.GGMLQuantizationType[name.upper()]

        def decode(name: str = name, data: np.ndarray = data) -> jax.Array:
            return tx.Quantized.frombytes(data, name, (SIDE, SIDE)).dequantize().block_until_ready()

        assert np.array_equal(decode(), weights)
        theirs = partial(gguf.quants.dequantize, data.reshape(SIDE, -1), kind)
        yield Result(f"Decode {name}, 4096×4096", *medians(decode, theirs, rounds=5), "gguf", 1)


def _write_gguf(path: Path) -> None:
    writer = gguf.GGUFWriter(path, "test")
    writer.add_token_list([f"token{n}" for n in range(150_000)])
    writer.add_token_merges([f"token {n}" for n in range(150_000)])
    data = checkpoints.k_quant("q4_k", (SIDE, SIDE))[0].reshape(SIDE, -1)
    for name in ("first", "second"):
        writer.add_tensor(name, data, raw_dtype=gguf.GGMLQuantizationType.Q4_K)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _write_gptq(folder: Path) -> None:
    """480 layers in 8 shards. Only the first layer's bytes are on disk; the rest are holes."""
    parts = {"qweight": ("I32", 512, 4096), "qzeros": ("I32", 32, 512), "scales": ("F16", 32, 4096)}
    homes = {}
    for shard in range(8):
        header, end, file = {}, 0, folder / f"model-{shard}.safetensors"
        for layer, (part, (dtype, *shape)) in itertools.product(range(60), parts.items()):
            name, size = (
                f"layers.{60 * shard + layer}.{part}",
                math.prod(shape) * int(dtype[1:]) // 8,
            )
            header[name] = {
                "dtype": dtype,
                "shape": shape,
                "data_offsets": [end, end := end + size],
            }
            homes[name] = file.name
        text = json.dumps(header).encode()
        file.write_bytes(
            len(text).to_bytes(8, "little") + text + bytes([0x21]) * 2**24 * (not shard)
        )
        os.truncate(file, 8 + len(text) + end)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": homes}))
    (folder / "quantize_config.json").write_text(json.dumps({"bits": 4, "group_size": 128}))


def models() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as name:
        _write_gguf(file := Path(name, "w.gguf"))
        first, second = (once(partial(tx.load_tensor, file, each)) for each in ("first", "second"))
        theirs = once(partial(gguf.GGUFReader, file))
        yield Result(
            "A first tensor of a GGUF with 150,000 tokens", first, theirs, "gguf", 10, True
        )
        yield Result("A second tensor of it", second, 100, "the limit", 1)
        _write_gptq(Path(name))
        tracemalloc.start()
        seconds = once(lambda: tx.load_tensor(name, "layers.0").dequantize().block_until_ready())
        # tracemalloc does not see XLA's result.
        memory = tracemalloc.get_traced_memory()[1] / 2**20 + 64
        tracemalloc.stop()
        yield Result("Loading and decoding a layer of a 4 GB model", seconds, 1000, "one second", 1)
        yield Result("The same: memory", memory, 64, "decoded", 3, unit="MiB")
