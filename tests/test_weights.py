"""Reading one tensor from files that the formats' own libraries wrote, and from a real model."""

import tracemalloc

import gguf
import huggingface_hub
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

import tilexplore as tx
from tests.core.kernel_helpers import normal

X = normal(4, 64)
KINDS = gguf.GGMLQuantizationType


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights")
    large = np.zeros(2**22, "f4")
    narrow = {name: X.astype(getattr(ml_dtypes, name)) for name in ("bfloat16", "float8_e4m3fn")}
    safetensors.numpy.save_file(
        {"layer.0.weight": X, "large": large, **narrow}, folder / "w.safetensors"
    )
    writer = gguf.GGUFWriter(folder / "w.gguf", "test")
    writer.add_tensor("layer.0.weight", X)
    for name in ("Q4_0", "MXFP4", "Q5_0", "BF16"):
        writer.add_tensor(name, gguf.quants.quantize(X, KINDS[name]), raw_dtype=KINDS[name])
    writer.add_tensor(
        "Q8_1", np.zeros((1, gguf.GGML_QUANT_SIZES[KINDS.Q8_1][1]), "u1"), raw_dtype=KINDS.Q8_1
    )
    writer.add_tensor("large", large)
    for write in (
        writer.write_header_to_file,
        writer.write_kv_data_to_file,
        writer.write_tensors_to_file,
        writer.close,
    ):
        write()
    np.save(folder / "w.npy", X)
    return folder


@pytest.mark.parametrize("file", ["w.safetensors", "w.gguf"])
def test_one_tensor_is_read_and_not_the_whole_file(folder, file):
    tx.load_tensor(folder / file, "layer.0.weight")
    tracemalloc.start()
    assert (tx.load_tensor(folder / file, "layer.0.weight") == X).all()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**21
    with pytest.raises(tx.Error, match=r"try 'layer\.0\.weight'"):
        tx.load_tensor(folder / file, "layers.0.wieght")


def test_each_type_comes_back_as_it_was_stored(folder):
    assert (tx.load_tensor(str(folder / "w.npy")) == X).all()
    for file, name, dtype in [
        ("w.safetensors", "bfloat16", "bfloat16"),
        ("w.safetensors", "float8_e4m3fn", "float8_e4m3fn"),
        ("w.gguf", "BF16", "bfloat16"),
    ]:
        got = tx.load_tensor(folder / file, name)
        assert (got.dtype, got.shape, got.tobytes()) == (dtype, X.shape, X.astype(dtype).tobytes())
    for name in ("Q4_0", "MXFP4"):
        got = tx.load_tensor(folder / "w.gguf", name)
        assert (got.shape, got.tobytes()) == (
            X.shape,
            gguf.quants.quantize(X, KINDS[name]).tobytes(),
        )
    with pytest.warns(UserWarning, match="Q5_0.*plain f32"):
        assert abs(tx.load_tensor(folder / "w.gguf", "Q5_0") - X).max() < 0.2
    with pytest.raises(tx.Error, match="neither tilexplore nor gguf"):
        tx.load_tensor(folder / "w.gguf", "Q8_1")


@pytest.mark.parametrize("file", ["w.safetensors", "w.gguf", "w.npy"])
@pytest.mark.parametrize("length", [0, 5, 30, 100, 700, -40])
def test_a_truncated_file_is_refused(folder, tmp_path, file, length):
    (tmp_path / file).write_bytes((folder / file).read_bytes()[:length])
    with pytest.raises(tx.Error, match="cut short"):
        tx.load_tensor(tmp_path / file, None if "npy" in file else "large")


@pytest.mark.slow
def test_the_weights_of_a_real_model():
    try:
        path = huggingface_hub.hf_hub_download(
            "sentence-transformers/all-MiniLM-L6-v2", "model.safetensors"
        )
    except OSError as error:
        pytest.skip(f"the model could not be downloaded: {error}")
    weights = tx.load_tensor(path, "encoder.layer.0.intermediate.dense.weight")
    assert weights.shape == (1536, 384)
    for name in ("q4_0", "q4_1", "q8_0"):
        assert (
            tx.quantize(weights, name).tobytes()
            == gguf.quants.quantize(weights, KINDS[name.upper()]).tobytes()
        )
    errors = [
        ((tx.fake_quantize(weights, name) - weights) ** 2).mean()
        for name in ("q8_0", "iq4_nl", "q4_0", "mxfp4")
    ]
    assert errors == sorted(errors)
