"""Reading one tensor from files that the formats' own libraries wrote, and from a real model."""

import json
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


@pytest.mark.parametrize(
    "file, name",
    [
        ("w.npy", None),
        ("w.safetensors", "layer.0.weight"),
        ("w.safetensors", "float8_e4m3fn"),
        ("w.gguf", "layer.0.weight"),
        ("w.gguf", "BF16"),
        ("w.gguf", "Q4_0"),
    ],
)
def test_a_tensor_does_not_change_with_its_file(folder, tmp_path, file, name):
    (path := tmp_path / file).write_bytes((folder / file).read_bytes())
    tensor = tx.load_tensor(path, name)
    path.write_bytes(bytes(path.stat().st_size))
    assert tensor.tobytes() == tx.load_tensor(folder / file, name).tobytes()


def test_part_of_a_tensor_can_be_saved_over_its_file(tmp_path):
    np.save(path := tmp_path / "w.npy", whole := normal(300, 64))
    np.save(path, (loaded := tx.load_tensor(path))[:100])
    assert (np.load(path) == whole[:100]).all() and (loaded == whole).all()


@pytest.mark.parametrize(
    "dtype", ["?", "f2", "f4", "f8", *(f"{k}{n}" for k in "iu" for n in "1248")]
)
def test_every_plain_type_loads(tmp_path, dtype):
    array = abs(9 * X).astype(dtype)
    safetensors.numpy.save_file({"x": array}, tmp_path / "w.safetensors")
    np.save(tmp_path / "w.npy", array.astype(array.dtype.newbyteorder(">")))
    for file in tmp_path.iterdir():
        np.testing.assert_array_equal(tx.load_tensor(file), array, strict=True)


def test_an_intact_file_of_a_type_that_we_lack_says_so(folder, tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}, 1]))
    np.save(tmp_path / "text.npy", np.array(["a"]))
    np.save(tmp_path / "e5m2.npy", X.astype(ml_dtypes.float8_e5m2))
    for kind in ("F4", "I3"):
        header = json.dumps({"x": {"dtype": kind, "shape": [8], "data_offsets": [0, 4]}}).encode()
        content = len(header).to_bytes(8, "little") + header + bytes(4)
        (tmp_path / f"{kind}.safetensors").write_bytes(content)
    for name in ("type", "version"):
        (path := tmp_path / f"{name}.gguf").write_bytes((folder / "w.gguf").read_bytes())
        reader = gguf.GGUFReader(path, "r+")
        field = reader.tensors[0].field.parts[4] if name == "type" else reader.data[4:5]
        field[0] = 99
        reader.data.flush()
    for file, words in [
        ("objects.npy", "pickled"),
        ("text.npy", "not numbers"),
        ("e5m2.npy", "ml_dtypes"),
        ("F4.safetensors", "F4"),
        ("I3.safetensors", "type 'I3'.*upgrade safetensors"),
        ("type.gguf", "type 99.*upgrade gguf"),
        ("version.gguf", "version 99"),
    ]:
        with pytest.raises(tx.Error, match=words) as refusal:
            tx.load_tensor(tmp_path / file)
        assert "cut short" not in str(refusal.value)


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
