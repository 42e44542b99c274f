"""Downloaded models: the list of their weights, a weight's words, and two decodings."""

import numpy as np
import pytest
import safetensors.numpy

import tilexplore as tx
from tests.checkpoints import EXAMPLES, write
from tests.core.kernel_helpers import normal
from tests.core.test_checkpoints import K_QUANTS, loaded
from tests.ui.test_dumps import words
from tilexplore.maps.text import fill
from tilexplore.quant.samples import NAMES


def explained(e, *cell):
    scene = e._session.scene
    item = scene.item_at(cell)
    return {line.label: fill(line.text, item) for line in scene.lines if line.applies(item)}


def listed(e):
    return [line.split() for line in e._session.scene.sections[0].cards[0].shapes[0].lines]


@pytest.mark.parametrize("name", [*EXAMPLES, *K_QUANTS])
def test_the_arithmetic_of_a_hover_gives_the_weight(name, tmp_path):
    q, weights = loaded(name, tmp_path)
    sums, result = explained(tx.explore(q, at=(3, 77)), 3, 77)["decoded"].split(" = ")
    assert float(result) == pytest.approx(weights[3, 77], 1e-3)
    assert eval(sums.translate(str.maketrans("×÷−", "*/-"))) == pytest.approx(float(result), 0.01)


def test_a_hover_names_the_word_its_bits_and_the_zero_point():
    e = tx.explore("awq")
    assert explained(e, 1, 0) == {
        "weight": "w[1, 0]",
        "code": "qweight[0, 0] = 011101100101 0100 0011001000010000, bits 16–19: 4",
        "zero point": "qzeros[0, 0] = 000000000000 0000 0000000000000000, bits 16–19: 0",
        "scale": "scales[0, 1] = 1",
        "decoded": "(4 − 0) × 1 = 4",
    }
    fields = e._session.scene.panels[1]
    assert [fill(fields.label, cell) for cell in range(8)] == list("02461357")


def test_two_decodings_say_how_they_differ(tmp_path):
    def verdict(*objects):
        return tx.explore(*objects)._session.scene.headline[0].text

    q, weights = loaded("nvfp4", tmp_path)
    assert verdict(q, weights) == "they agree to 1%"
    assert verdict(q, 4096 * weights).endswith("all by a factor of 4096")
    assert verdict("mxfp4", "gpt-oss-mxfp4").endswith("the same values, in another order")
    assert verdict("gptq", "gptq-v2").endswith("all by 1")
    assert all(verdict(name, name) == "they agree to 1%" for name in NAMES)
    with pytest.raises(tx.Error, match="transposing"):
        tx.explore(q, weights.T)


def test_a_model_lists_its_weights_and_one_that_is_wrong_stops_nothing(tmp_path):
    config, tensors, weights = EXAMPLES["gptq"]
    e = tx.explore(write(tmp_path, config, tensors))
    assert listed(e) == [
        ["layers.0.up", "16×96", "6.62", "bits", "gptq"],
        ["norm.weight", "4", "32.00", "bits", "f32"],
    ]
    assert np.array_equal(e.value, weights) and "layers.0.up.qzeros" in words(e)
    e.update(row=1)
    assert e.controls["tensor"] == "norm.weight"
    with pytest.raises(tx.Error, match="None is called"):
        e.update(tensor="down")
    e = tx.explore(str(write(tmp_path, config | {"bits": 3}, tensors)), tensor="layers.0.up.weight")
    assert "2, 4 or 8 bits" in words(e) and len(listed(e)) == 2


def test_layers_are_ranked_by_their_error(tmp_path):
    x = normal(64, 64)
    spiky = x * np.where(np.arange(64) % 32, 1, 20).astype("f4")
    tensors = {"a": x, "b": spiky, "c": x[0], "d": x * np.float32("nan")}
    safetensors.numpy.save_file(tensors, tmp_path / "w.safetensors")
    e = tx.explore(tmp_path / "w.safetensors", format="q8_0")
    e.update(rank=True)
    assert [row[0] for row in listed(e)] == list("dbac")
    noise = np.asarray(tx.fake_quantize(spiky, "q8_0")) - spiky
    assert listed(e)[1][-2] == f"{10 * np.log10((spiky**2).sum() / (noise**2).sum()):.1f}"
    e.update(format="nf4")
    assert [row[0] for row in listed(e)] == list("abcd") and e.value.format == "nf4"


@pytest.mark.parametrize(
    "names, words",
    [
        (("modelopt-nvfp4", "compressed-tensors-nvfp4"), "a factor of 0.25"),
        (("int4", "compressed-tensors-int4"), "all by ±8"),
    ],
)
def test_two_formats_show_what_sets_them_apart(names, words):
    assert words in tx.explore(*names)._session.scene.headline[0].text


@pytest.mark.parametrize("given", [("Qwen2.5-7B-AWQ",), ("models/qwen",), ("awq", "awk")])
def test_a_mistyped_name_is_not_parsed_as_a_layout(given):
    with pytest.raises(tx.Error, match="Check its spelling"):
        tx.explore(*given)
