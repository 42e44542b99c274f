"""Quantized checkpoints: each format against its definition, and what is refused."""

import json
import warnings

import gguf
import jax
import numpy as np
import pytest
import safetensors.numpy

import tilexplore as tx
from tests.checkpoints import EXAMPLES, FP8, compressed, k_quant, write
from tests.core.export_helpers import run_exported
from tests.core.kernel_helpers import normal
from tilexplore.weights import files

K_QUANTS = ["q4_k", "q5_k", "q6_k"]


def loaded(name, folder):
    if name in K_QUANTS:
        data, weights = k_quant(name, (6, 512))
        return tx.Quantized.frombytes(data, name, weights.shape), weights
    config, tensors, weights = EXAMPLES[name]
    return tx.load_tensor(write(folder, config, tensors), "layers.0.up"), weights


@pytest.mark.parametrize("name", [*EXAMPLES, *K_QUANTS])
def test_a_layer_decodes_slices_and_feeds_kernels(name, tmp_path):
    q, weights = loaded(name, tmp_path)
    np.testing.assert_array_equal(q.dequantize(), weights, strict=True)
    close = {"rtol": 1e-5, "atol": 1e-6}
    np.testing.assert_allclose(jax.jit(lambda q: q.dequantize())(q), weights, **close)
    np.testing.assert_allclose(q.T[5:70:3, 1:].dequantize(), weights.T[5:70:3, 1:], **close)
    traced = tx.kernels.copy.trace(q.T, bn=8)
    np.testing.assert_allclose(tx.kernels.copy(q.T, bn=8), weights.T, **close)
    assert traced.cost().read["global"] == pytest.approx(q.nbytes, abs=1)
    np.testing.assert_allclose(run_exported(traced), weights.T, **close)


@pytest.mark.parametrize("name", K_QUANTS)
def test_a_k_quant_keeps_its_bytes_and_is_gguf_s_at_any_size(name, tmp_path):
    data, weights = k_quant(name, (3, 200, 512))
    writer = gguf.GGUFWriter(tmp_path / "w.gguf", "test")
    writer.add_token_list(["a", "bc", ""])
    writer.add_token_scores([1.0, 2.0, 3.0])
    writer.add_tensor(
        "up.weight", data.reshape(3, 200, -1), raw_dtype=gguf.GGMLQuantizationType[name.upper()]
    )
    writer.write_header_to_file(), writer.write_kv_data_to_file(), writer.write_tensors_to_file()
    writer.close()
    q = tx.load_tensor(tmp_path, "up")
    assert (q.format, q.nbytes, q.tobytes()) == (name, data.size, data.tobytes())
    assert (
        np.array_equal(q.dequantize(), weights)
        and q.codes.astype(int).max() == 2 ** int(name[1]) - 1
    )
    for attempt, words in [
        (lambda: tx.quantize(weights, name), "only read"),
        (lambda: tx.Quantized.frombytes(data, name, (512, 600)), "super-blocks"),
        (lambda: tx.Quantized.frombytes(data, name, (2, 512)), "bytes, but got"),
    ]:
        with pytest.raises(tx.Error, match=words):
            attempt()


def words(*numbers):
    return np.array(numbers, "u4").view("i4")


ONES = np.ones((1, 8), "f2")
# Arrays that people decoded wrongly: with the wrong name, the right one, and their values.
REPORTED = [
    (
        (
            np.frombuffer(bytes.fromhex("1032547698badcfe" * 2), "u1").reshape(1, 1, 16),
            np.array([[128]], "u1"),
        ),
        {},
        "mxfp4",
        "gpt-oss-mxfp4",
        [0, 1, 2, 3, 4, 6, 8, 12],
    ),
    (
        (words([0xFDA98750]), ONES[:, :1]),
        {},
        "int4",
        "compressed-tensors-int4",
        [-8, -3, -1, 0, 1, 2, 5, 7],
    ),
    (
        (np.array([[0x72]], "u1"), np.array([[448]], FP8)),
        {"tensor_scale": np.array([3584], "f4")},
        "nvfp4",
        "compressed-tensors-nvfp4",
        [0.125, 0.75],
    ),
]


@pytest.mark.parametrize(("given", "more", "wrong", "right", "values"), REPORTED)
def test_a_checkpoint_s_arrays_under_another_name_get_a_warning(given, more, wrong, right, values):
    with pytest.warns(UserWarning, match=right):
        tx.Quantized(*given, wrong, **more)
    q = tx.Quantized(*given, right, **more)
    assert q.dequantize().ravel()[: len(values)].tolist() == values
    again = tx.Quantized(
        q.values, q.scales, q.format, offsets=q.offsets, tensor_scale=q.tensor_scale
    )
    assert np.array_equal(again.dequantize(), q.dequantize())
    ours = (
        tx.quantize(1e5 * normal(4, 32), wrong)
        if wrong != "int4"
        else tx.quantize(normal(4, 256), wrong)
    )
    with warnings.catch_warnings(action="error"):
        tx.Quantized(ours.values, ours.scales, wrong, tensor_scale=ours.tensor_scale)


def test_awq_s_order_and_deepseek_s_short_tiles():
    q = tx.Quantized(words([0x75316420]), ONES, "awq", offsets=words([0]))
    assert q.dequantize()[:, 0].tolist() == list(range(8))
    for name in ("awq", "gptq"):
        _, tensors, _ = EXAMPLES[name]
        with pytest.raises(tx.Error, match=f'name the format "{name}"'):
            tx.Quantized(tensors[".qweight"], tensors[".scales"], "int4")
    q = tx.Quantized(
        np.ones((576, 256), FP8), np.arange(1, 11, dtype="f4").reshape(5, 2), "deepseek-fp8"
    )
    assert np.asarray(q)[[116, 128, 575], 0].tolist() == [1, 3, 9]


def test_names_and_only_the_shards_that_are_needed(tmp_path):
    config, tensors, weights = EXAMPLES["deepseek"]
    folder = write(tmp_path, config, tensors)
    for name in ("layers.0.up", "layers.0.up.weight"):
        assert np.array_equal(tx.load_tensor(str(folder), name), weights)
    assert tx.load_tensor(folder, "layers.0.up.weight_scale_inv").shape == (2, 2)
    assert tx.load_tensor(folder / "model-0.safetensors", "layers.0.up.weight").dtype == FP8
    (folder / "model-1.safetensors").unlink()
    assert tx.load_tensor(folder, "norm").tolist() == [1] * 4
    for name, message in [
        ("layers.0.up", "model-1.safetensors, which is missing"),
        ("layer.0.up", "try 'layers.0.up'"),
    ]:
        with pytest.raises(tx.Error, match=message):
            tx.load_tensor(folder, name)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "file", "config"),
    [
        ("gptq", "quantize_config.json", {"bits": 4, "group_size": 32}),
        ("awq", "quant_config.json", {"w_bit": 4, "q_group_size": 32}),
        ("modelopt", "hf_quant_config.json", {"quantization": {"quant_algo": "NVFP4"}}),
        ("awq", "config.json", {"text_config": {"quantization_config": {"quant_method": "awq"}}}),
        (
            "gptq, 8 bits",
            "quantize_config.json",
            {"bits": 4, "dynamic": {r"+:.*\.up": {"bits": 8}}},
        ),
        ("gpt-oss", "config.json", {}),
    ],
)
def test_a_config_in_each_of_its_places(name, file, config, encoding, tmp_path):
    _, tensors, weights = EXAMPLES[name]
    (write(tmp_path, None, tensors) / file).write_text(json.dumps(config), encoding)
    assert np.array_equal(tx.load_tensor(tmp_path, "layers.0.up"), weights)


@pytest.mark.parametrize(
    ("name", "changes", "parts", "message"),
    [
        ("gptq", {"quant_method": "aqlm"}, {}, "quant_method is 'aqlm'"),
        ("gptq", {"checkpoint_format": "marlin"}, {}, "'marlin'"),
        ("gptq", {"bits": 3}, {}, "2, 4 or 8 bits"),
        ("gptq", {"group_size": 64}, {}, r"scales should be .* \[2, 16\]"),
        ("gptq", {"group_size": "many"}, {}, "whole number"),
        ("gptq", {}, {".g_idx": np.arange(96, dtype="i4")}, "there are 3 groups"),
        ("gptq", {}, {".qzeros": None}, "needs qzeros"),
        ("gptq", {"desc_act": True}, {".g_idx": None}, "no g_idx"),
        ("int4", compressed("pack-quantized", actorder="group"), {}, "no weight_g_idx"),
        ("deepseek", {}, {".weight_scale_inv": None}, "FP8 codes, but has no"),
        ("gptq", {"quant_method": "awq"}, {}, "should be"),
        ("awq", {"quant_method": "gptq"}, {}, "should be"),
        ("awq", {"version": "gemv"}, {}, "'gemv'"),
        ("awq", None, {}, "no config says how"),
        ("fp8", None, {}, "no config says how"),
        ("int4", {"format": "sparse-24-bitmask"}, {}, "sparse-24"),
        ("int4", compressed("pack-quantized", symmetric=False), {}, "no weight_zero_point"),
        ("int4", {}, {".weight_shape": np.array([16, 200])}, "should be"),
        ("modelopt", {"quant_algo": "W4A8_AWQ"}, {}, "W4A8_AWQ"),
        ("deepseek", {"weight_block_size": [128, 128]}, {}, "weight_scale_inv should be"),
        ("nf4", {}, {".weight": np.zeros((5, 1), "u1")}, "768 bytes"),
    ],
)
def test_what_is_unknown_or_does_not_fit_is_refused_by_name(
    name, changes, parts, message, tmp_path
):
    config, tensors, _ = EXAMPLES[name]
    tensors = {ending: each for ending, each in (tensors | parts).items() if each is not None}
    with pytest.raises(tx.Error, match=message):
        tx.load_tensor(
            write(tmp_path, None if changes is None else config | changes, tensors), "layers.0.up"
        )


def test_folders_that_hold_no_model(tmp_path):
    (tmp_path / "pytorch_model.bin").write_bytes(b"")
    with pytest.raises(tx.Error, match="pickled"):
        tx.load_tensor(tmp_path, "x")
    for name in "ab":
        safetensors.numpy.save_file({"x": np.ones(2)}, tmp_path / f"{name}.safetensors")
    with pytest.raises(tx.Error, match=r"Both a\.safetensors and b"):
        tx.load_tensor(tmp_path, "x")
    (tmp_path / "model.safetensors.index.json").write_text(
        '{"weight_map": {"x": "../x.safetensors"}}'
    )
    with pytest.raises(tx.Error, match="in its folder"):
        tx.load_tensor(tmp_path, "x")


def test_an_npz_gives_numbers_and_unpickles_nothing(tmp_path):
    np.savez_compressed(tmp_path / "w.npz", x=np.asfortranarray(normal(3, 4)), y=np.array([{}]))
    assert np.array_equal(tx.load_tensor(tmp_path / "w.npz", "x"), normal(3, 4))
    with pytest.raises(tx.Error, match="pickled"):
        tx.load_tensor(tmp_path / "w.npz", "y")


def test_a_header_is_read_once_until_its_file_changes(tmp_path):
    path, before = tmp_path / "w.safetensors", files._header.cache_info().misses
    for count in (2, 3):
        safetensors.numpy.save_file({"x": np.ones(count), "y": np.ones(1)}, path)
        assert [len(tx.load_tensor(path, name)) for name in "xy"] == [count, 1]
    assert files._header.cache_info().misses == before + 2


def test_a_short_last_group_from_arrays():
    codes, scales = np.full((1, 120), -0x66666667, "i4"), np.arange(1, 9, dtype="f2")[None]
    q = tx.Quantized(codes, scales, "compressed-tensors-int4")  # each code is 9
    np.testing.assert_array_equal(q.dequantize()[0], np.arange(960) // 128 + 1)


def test_gptq_s_own_file_adds_to_the_config(tmp_path):
    config, tensors, _ = EXAMPLES["gptq"]
    folder = write(tmp_path, {k: v for k, v in config.items() if "format" not in k}, tensors)
    (folder / "quantize_config.json").write_text('{"checkpoint_format": "gptq_v2"}')
    assert tx.load_tensor(folder, "layers.0.up").format == "gptq-v2"


def test_gpt_oss_as_it_was_first_published(tmp_path):
    tensors = {".blocks": np.full((1, 1, 16), 0xB5, "u1"), ".scales": np.full((1, 1), 125, "u1")}
    q = tx.load_tensor(write(tmp_path, None, tensors, "mlp.mlp1_weight"), "mlp.mlp1_weight")
    assert q.dequantize()[0, :2].tolist() == [0.75, -0.375]
