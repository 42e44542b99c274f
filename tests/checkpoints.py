"""Checkpoints in each format, packed from the formats' definitions with plain loops."""

import json

import ml_dtypes
import numpy as np
import safetensors.numpy

E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6], "f4")
FP8 = ml_dtypes.float8_e4m3fn
N, K, GROUP = 16, 96, 32


def packed(codes, axis, bits=4, order=None):
    """Along an axis, into signed words, lowest bits first."""
    lines, per = np.moveaxis(codes, axis, -1).astype("u4"), 32 // bits
    words = np.zeros((*lines.shape[:-1], lines.shape[-1] // per), "u4")
    for slot, column in enumerate(order or range(per)):
        words |= lines[..., column::per] << bits * slot
    return np.ascontiguousarray(np.moveaxis(words, -1, axis)).view("i4")


def pairs(codes):
    return (codes[..., ::2] | codes[..., 1::2] << 4).astype("u1")


def compressed(kind, **weights):
    group = {"targets": ["Linear"], "weights": weights}
    return {"quant_method": "compressed-tensors", "format": kind, "config_groups": {"g": group}}


def examples():
    """For each name: the config, the tensors by their endings, and the weights."""
    random = np.random.default_rng(0)
    q, zeros = random.integers(0, 16, (N, K)), random.integers(1, 16, (N, K // GROUP))
    scales = random.uniform(0.5, 2, zeros.shape).astype("f2")
    groups = np.arange(K) // GROUP
    found = {}

    def integers(at=groups, q=q, zeros=zeros):
        return (q - zeros[:, at]).astype("f4") * scales[:, at]

    shuffled = random.permutation(groups)
    for name, at, less in [("gptq", shuffled, 1), ("gptq_v2", groups, 0)]:
        config = {"quant_method": "gptq", "bits": 4, "group_size": GROUP, "checkpoint_format": name}
        tensors = {".qweight": packed(q.T, 0), ".qzeros": packed(zeros.T - less, 1)}
        found[name] = (
            config,
            tensors | {".scales": scales.T, ".g_idx": at.astype("i4")},
            integers(at),
        )
    wide = 16 * q + 3
    tensors = {
        ".qweight": packed(wide.T, 0, 8),
        ".qzeros": packed(zeros.T - 1, 1, 8),
        ".scales": scales.T,
    }
    found["gptq, 8 bits"] = (
        {"quant_method": "gptq", "bits": 8, "group_size": GROUP},
        tensors,
        integers(q=wide),
    )
    order = [0, 2, 4, 6, 1, 3, 5, 7]
    tensors = {
        ".qweight": packed(q.T, 1, 4, order),
        ".qzeros": packed(zeros.T, 1, 4, order),
        ".scales": scales.T,
    }
    found["awq"] = (
        {"quant_method": "awq", "group_size": GROUP, "version": "GEMM"},
        tensors,
        integers(),
    )
    tensors = {
        ".weight_packed": packed(q, 1),
        ".weight_scale": scales,
        ".weight_shape": np.array([N, K]),
    }
    config = compressed("pack-quantized", num_bits=4, group_size=GROUP)
    found["int4"] = config, tensors, integers(zeros=0 * zeros + 8)
    found["int4, asymmetric"] = (
        config,
        tensors | {".weight_zero_point": packed(zeros, 0)},
        integers(),
    )

    narrow, rows = random.normal(size=(N, K)).astype(FP8), scales[:, :1].astype(ml_dtypes.bfloat16)
    tensors = {".weight": narrow, ".weight_scale": rows}
    found["fp8"] = (
        compressed("float-quantized", num_bits=8),
        tensors,
        narrow.astype("f4") * rows.astype("f4"),
    )
    tiles = random.uniform(1, 2, (2, 2)).astype("f4")
    config = {"quant_method": "fp8", "weight_block_size": [10, 64]}
    spread = np.kron(tiles, np.ones((10, 64), "f4"))[:N, :K]
    found["deepseek"] = (
        config,
        {".weight": narrow, ".weight_scale_inv": tiles},
        narrow.astype("f4") * spread,
    )

    small = random.uniform(1, 400, (N, K // 16)).astype(FP8)
    unscaled, tensors = E2M1[q] * small.astype("f4").repeat(16, 1), {".weight_scale": small}
    own = {".weight_packed": pairs(q), ".weight_global_scale": np.array([64], "f4")}
    found["nvfp4"] = compressed("nvfp4-pack-quantized", group_size=16), tensors | own, unscaled / 64
    own = {".weight": pairs(q), ".weight_scale_2": np.array(0.25, "f4")}
    found["modelopt"] = (
        {"quant_method": "modelopt", "quant_algo": "NVFP4"},
        tensors | own,
        unscaled / 4,
    )
    exponents = random.integers(120, 130, zeros.shape)
    tensors = {"_blocks": pairs(q).reshape(N, -1, 16), "_scales": exponents.astype("u1")}
    found["gpt-oss"] = (
        {"quant_method": "mxfp4"},
        tensors,
        np.ldexp(E2M1[q], exponents[:, groups] - 127),
    )

    table, levels = (np.sort(random.uniform(-1, 1, n)).astype("f4") for n in (16, 256))
    bytes_, outer = random.integers(0, 256, N * K // 64).astype("u1"), np.array([3, 5, 7], "f4")
    state = {"shape": [N, K], "blocksize": 64, "nested_blocksize": 8, "nested_offset": 0.5}
    tensors = {
        ".weight": pairs(q.reshape(-1, 2)[:, ::-1]),
        ".weight.absmax": bytes_,
        ".weight.quant_map": table,
        ".weight.nested_absmax": outer,
        ".weight.nested_quant_map": levels,
        ".weight.quant_state.bitsandbytes__nf4": np.frombuffer(json.dumps(state).encode(), "u1"),
    }
    absmax = levels[bytes_] * outer.repeat(8) + np.float32(0.5)
    found["nf4"] = (
        {"quant_method": "bitsandbytes"},
        tensors,
        table[q] * absmax.repeat(64).reshape(N, K),
    )
    return found


EXAMPLES = examples()


def write(folder, config, tensors, layer="layers.0.up"):
    """A model of two shards, with the layer's parts dealt out between them."""
    named = {layer + ending: each.copy() for ending, each in tensors.items()}
    named["norm.weight"] = np.ones(4, "f4")
    shards = {name: f"model-{n % 2}.safetensors" for n, name in enumerate(named)}
    folder.mkdir(exist_ok=True)
    for file in set(shards.values()):
        safetensors.numpy.save_file(
            {n: x for n, x in named.items() if shards[n] == file}, folder / file
        )
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    (folder / "config.json").write_text(
        json.dumps({"quantization_config": config} if config else {})
    )
    return folder


def k_quant(name, shape):
    """Random records with sane f16 scales, and what gguf makes of them."""
    import gguf

    kind = gguf.GGMLQuantizationType[name.upper()]
    random = np.random.default_rng(1)
    data = random.integers(0, 256, (np.prod(shape) // 256, gguf.GGML_QUANT_SIZES[kind][1]), "u1")
    halves = slice(-1, None) if name == "q6_k" else slice(2)
    data.view("f2")[:, halves] = random.normal(size=data.view("f2")[:, halves].shape) / 64
    return data, gguf.quants.dequantize(data, kind).reshape(shape)
