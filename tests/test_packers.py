"""MiniLM's real weights, packed by the formats' own libraries."""

import json

import huggingface_hub
import numpy as np
import pytest

import tilexplore as tx

LAYER = "encoder.layer.0.intermediate.dense"


@pytest.fixture(scope="module")
def weights():
    torch = pytest.importorskip("torch", reason="the packers need PyTorch: run make triton")
    try:
        path = huggingface_hub.hf_hub_download(
            "sentence-transformers/all-MiniLM-L6-v2", "model.safetensors"
        )
    except OSError as error:
        pytest.skip(f"the model could not be downloaded: {error}")
    return torch.from_numpy(tx.load_tensor(path, LAYER)[:256].copy())


def saved(folder, config, tensors):
    from safetensors.torch import save_file

    save_file({f"up.{n}": x.contiguous() for n, x in tensors.items()}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"quantization_config": config}))
    return np.asarray(tx.load_tensor(folder, "up").dequantize())


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize("kind", ["nf4", "fp4"])
def test_bitsandbytes(weights, kind, is_nested, tmp_path):
    functional = pytest.importorskip("bitsandbytes.functional")
    words, state = functional.quantize_4bit(weights, quant_type=kind, compress_statistics=is_nested)
    tensors = {f"weight.{name}": each for name, each in state.as_dict(packed=True).items()}
    got = saved(tmp_path, {"quant_method": "bitsandbytes"}, tensors | {"weight": words})
    np.testing.assert_allclose(got, functional.dequantize_4bit(words, state), rtol=1e-6)
    assert abs(got - weights.numpy()).mean() < 0.2 * abs(weights).mean()


@pytest.mark.parametrize(
    ("preset", "kind"),
    [
        ("W4A16", "pack-quantized"),
        ("W4A16_ASYM", "pack-quantized"),
        ("W8A16", "pack-quantized"),
        ("W8A8", "int-quantized"),
        ("FP8", "float-quantized"),
        ("FP8_DYNAMIC", "float-quantized"),
        ("FP8_BLOCK", "float-quantized"),
        ("NVFP4A16", "nvfp4-pack-quantized"),
    ],
)
def test_compressed_tensors(weights, preset, kind, tmp_path):
    library = pytest.importorskip("compressed_tensors")
    from compressed_tensors import quantization

    scheme = quantization.preset_name_to_scheme(preset, ["Linear"])
    own = scheme.weights
    rows, columns = own.block_structure or (
        256 if own.strategy == "tensor" else 1,
        own.group_size or 384,
    )
    tiles = weights.reshape(256 // rows, rows, -1, columns)
    state = {"weight": weights}
    if "nvfp4" in kind:
        state["weight_global_scale"] = quantization.utils.generate_gparam(
            weights.min(), weights.max()
        )
    state["weight_scale"], state["weight_zero_point"] = quantization.utils.calculate_qparams(
        tiles.amin((1, 3)), tiles.amax((1, 3)), own, state.get("weight_global_scale")
    )
    compressor = library.compressors.BaseCompressor.get_value_from_registry(kind)
    tensors = compressor.compress(state, scheme)
    config = quantization.QuantizationConfig(config_groups={"group_0": scheme}, format=kind)
    got = saved(tmp_path, config.model_dump(mode="json"), tensors)
    theirs = compressor.decompress(tensors, scheme)["weight"].float()
    # It decodes NVFP4 in bf16.
    np.testing.assert_allclose(got, theirs, rtol=0.01 if "nvfp4" in kind else 1e-6)
    assert abs(got - weights.numpy()).mean() < 0.2 * abs(weights).mean()
