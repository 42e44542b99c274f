"""Kernels on eight host devices: their values, their collectives and their cost."""

import functools
import re
import socket
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import tilexplore as tx
from tests.core.kernel_helpers import assert_close, assert_same_function, normal

pytestmark = pytest.mark.filterwarnings("error:.*between devices")
K, shard = tx.kernels, tx.mesh.shard
DEVICES = jax.devices("cpu")
MESH = Mesh(np.reshape(DEVICES[::-1], (2, 4)), ("x", "y"))
EXPLICIT = jax.make_mesh((2, 4), ("x", "y"), devices=DEVICES)


def compiled(kernel, *operands, **keywords):
    places = kernel.trace(*operands, **keywords).shardings.values()
    placed = list(map(jax.device_put, operands, places))
    return jax.jit(functools.partial(kernel, **keywords)).lower(*placed).compile()


def collectives(kernel, *operands, **keywords):
    text = compiled(kernel, *operands, **keywords).as_text()
    kinds = "all-gather|all-reduce|all-to-all|collective-permute|reduce-scatter"
    return set(re.findall(rf" ({kinds})(?:-start)?\(", text))


def heads(length, keys=None):
    keys = keys or length
    return normal(2, length, 4, 4), normal(2, keys, 2, 4, seed=1), normal(2, keys, 2, 3)


A, B = normal(2, 24, 40), normal(40, 12)
CASES = {
    "rows and columns": (K.matmul, {"m": "x", "n": "y"}, (A, B), {"bm": 5}),
    "summed": (K.matmul, {"batch0": "x", "k": "y"}, (A, B), {"bk": 4}),
    "two levels": (K.matmul_two_level, {"k": "x", "m": "y"}, (A, B), {"bm": 4, "wm": 2}),
    "split": (K.matmul_split_k, {"k": ("y", "x")}, (A, B), {"bk": 2, "part": 4}),
    "norm": (K.layer_norm, {"m": ("x", "y")}, (A, normal(40)), {}),
    "transpose": (K.transpose, {"m": "x", "n": "y"}, (A,), {}),
    "causal": (K.attention, {"q": "y", "h": "x"}, heads(20), {"causal": True, "bq": 2, "bk": 3}),
    "window": (
        K.attention,
        {"q": "y", "e": None},
        heads(12, 17),
        {"causal": "bottom_right", "local_window_size": 4, "bk": 4},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_equal_one_devices_and_only_a_sum_communicates(name):
    kernel, axes, operands, keywords = CASES[name]
    on_mesh = shard(kernel, MESH, **axes)
    ours, theirs = (functools.partial(each, **keywords) for each in (on_mesh, kernel))
    assert_same_function(ours, theirs, *operands)
    assert collectives(on_mesh, *operands, **keywords) == ({"all-reduce"} if "k" in axes else set())


def test_explicit_axes_eager_calls_vmap_and_a_quantized_operand():
    matmul = shard(K.matmul, EXPLICIT, m="x", k="y")
    a = jax.device_put(A, NamedSharding(EXPLICIT, P(None, "x")))
    assert_close(result := matmul(a, B), A @ B)
    assert result.sharding.is_equivalent_to(matmul.trace(A, B).shardings["c"], 3)
    assert_close(jax.vmap(matmul, (0, None))(a, B), A @ B)
    with jax.set_mesh(EXPLICIT):
        assert_close(jax.grad(lambda a: matmul(a, B).sum())(a), np.ones((2, 24, 12)) @ B.T)
        assert_close(K.attention(*heads(3)), K.attention_naive(*heads(3)))
    packed = tx.quantize(B, "q8_0", axis=0)
    assert_close(shard(K.matmul, EXPLICIT, m="y")(A, packed), A @ packed.dequantize())


def test_parts_of_a_narrow_result_are_rounded_once():
    a = jnp.array([[256, 1, 1, 1, 1, 1, -256, 1]], "bfloat16")
    assert shard(K.matmul, MESH, k="y")(a, jnp.ones((8, 1), "bfloat16")).item() == 6


@tx.kernel("m n -> m n")
def positions(x, out, *, bn=2):
    for block in tx.parallel(n=bn):
        with tx.when(block.start("n") >= 6):
            out[block] = 100 * block.coords("n") + block.index("n") + block.stop("n") / tx.size("n")


@tx.kernel("m n -> m")
def folded(x, out, *, how="sum", bn=4, first=0.0, then=None):
    join = {"sum": jnp.add, "prod": jnp.multiply, "max": jnp.maximum, "min": jnp.minimum}[how]
    for block in tx.parallel(m=2):
        acc = block.full("m", first)
        for step in block.walk(n=bn):
            acc[...] = tx.apply(join, acc, getattr(x[step], how)("n"))
        out[block] = tx.apply(then, acc) if then else acc


def test_coordinates_indices_and_sizes_stay_global():
    x = normal(3, 16)
    np.testing.assert_array_equal(shard(positions, MESH, n="y")(x), positions(x))


@pytest.mark.parametrize(("how", "first"), [("prod", 1.0), ("max", 0.5), ("min", np.inf)])
def test_other_reductions_merge_in_value_and_gradient_and_keep_nan(how, first):
    x, on_mesh = normal(5, 24), shard(folded, MESH, n="y")
    ours, theirs = (functools.partial(f, how=how, first=first) for f in (on_mesh, folded))
    assert_same_function(ours, theirs, x)
    x[1, 7] = np.nan
    assert np.isnan(ours(x)).tolist() == [False, True, False, False, False]


TERMS = [
    lambda tile, step: tile.sum("n"),
    lambda tile, step: tile.max("n"),
    lambda tile, step: tile.sum("n") ** 2,
    lambda tile, step: (tile * step.coords("n")).sum("n") / tx.size("n"),
    lambda tile, step: (tile - tile.min("n")).sum("n"),
    lambda tile, step: tile.sum("n") * step.index("n"),
    lambda tile, step: tile.sum("n") + 1,
]
JOINS = [
    jnp.add,
    jnp.subtract,
    jnp.maximum,
    lambda a, b: b - a,
    lambda a, b: a / 2 + b,
    lambda a, b: b,
    lambda a, b: jnp.where(b > 0, a + b, a),
    lambda a, b: jnp.where(a > 0, a + b, a),
]
ENDINGS = [
    None,
    jnp.negative,
    jnp.abs,
    lambda x: x + 1,
    lambda x: 3 * x,
    jax.nn.relu,
    lambda x: x / 127,
    lambda x: -2 * x,
    jnp.int32,
]


@tx.kernel("m n -> m")
def any_fold(x, out, *, term, join, ending, first, bn):
    for block in tx.parallel(m=2):
        acc = block.full("m", first)
        for step in block.walk(n=bn):
            acc[...] = tx.apply(join, acc, term(x[step], step))
        out[block] = tx.apply(ending, acc) if ending else acc


def test_a_kernel_is_right_on_a_mesh_or_refused():
    accepted = []

    @settings(max_examples=300)
    @given(*map(st.sampled_from, (TERMS, JOINS, ENDINGS, [0.0, 1.0], [2, 3, 4, 50])))
    def holds(term, join, ending, first, bn):
        x = normal(2, 24)
        keywords = {"term": term, "join": join, "ending": ending, "first": first, "bn": bn}
        try:
            traced = shard(any_fold, MESH, n="y").trace(x, **keywords)
        except tx.Error as error:
            assert "test_mesh.py" in str(error)
        else:
            assert_close(traced._run(), any_fold.trace(x, **keywords).replay().outputs["out"])
            accepted.append(keywords)

    holds()
    assert len(accepted) >= 30


@tx.kernel("m k -> m", dtype=lambda x: "bfloat16" if x == np.float32 else "float32")
def summed(x, out, *, before=None, after=None):
    total = (x.astype(out.dtype) if before else x).sum("k")
    out[...] = after(total) if after else total


def test_the_kernel_sees_its_own_output_type_and_a_scaled_max_merges():
    assert shard(summed, MESH, k="x")(np.array([[257, -256] * 2], "f4"), before=True).item() == 0
    options = {"how": "max", "then": lambda top: top / 127}
    assert_close(shard(folded, MESH, n="y")(B, **options), folded(B, **options))


@tx.kernel("n -> n")
def running(x, out):
    for block in tx.parallel():
        acc = block.zeros("")
        for step in block.walk(n=1):
            acc += x[step].sum("n")
            out[step] = acc


@tx.kernel("n -> n")
def reversed_(x, out):
    for block in tx.parallel(n=2):
        out[block] = x.take("n", tx.size("n") - 1 - block.coords("n"))


@pytest.mark.parametrize(
    ("kernel", "axes", "operands", "keywords", "words"),
    [
        (K.softmax, {"n": "y"}, [A], {}, "result over all of n"),
        (K.layer_norm, {"n": "y"}, [A], {}, "result over all of n"),
        (K.attention, {"k": "y"}, heads(8), {}, "ring_attention"),
        (folded, {"n": "y"}, [B], {"then": jnp.tanh}, r"(?s)second kernel.*out\[block\] ="),
        (folded, {"n": "y"}, [B], {"first": 1.0}, "result over all of n"),
        (summed, {"k": "y"}, [B], {"after": lambda x: x.astype("f16")}, "no cast but"),
        (summed, {"k": "y"}, [np.ones((2, 4), "u4")], {}, "no cast but"),
        (summed, {"k": "y"}, [np.ones((2, 4), "c8")], {}, "no cast but"),
        (running, {"n": "y"}, [(8,)], {}, "result over all of n"),
        (reversed_, {"n": "y"}, [(8,)], {}, "another device may hold it"),
        (positions, {"n": "y"}, [B], {}, "tiles of 2 do not divide the 3"),
        (K.matmul, {"n": ("x", "y")}, [A, B], {}, "size 12, which 8 devices.*Pad it to 16"),
        (K.matmul, {"z": "x"}, [A, B], {}, "has no axis z"),
        (K.matmul, {"m": "x", "n": "x"}, [A, B], {}, "used twice"),
        (K.attention, {"g": "x"}, heads(8), {}, "Put h on the mesh"),
        (K.matmul, {"n": "x"}, [A, tx.View(B)], {}, "b is a view"),
    ],
)
def test_what_would_be_wrong_is_refused(kernel, axes, operands, keywords, words):
    with pytest.raises(tx.Error, match=words):
        shard(kernel, MESH, **axes).trace(*operands, **keywords)


def test_nothing_is_gathered_silently():
    for kernel, words in [
        (K.matmul, "plain call gathers"),
        (shard(K.matmul, MESH, m="x"), "must move"),
    ]:
        b = jax.device_put(B, NamedSharding(MESH, P("y")))
        with pytest.raises(tx.Error, match=words):
            kernel(A, b)
        with pytest.warns(UserWarning, match=words):
            jax.jit(kernel)(A, b)
    with pytest.raises(tx.Error, match="plain call gathers"):
        jax.jit(K.matmul)(A, jax.device_put(B, NamedSharding(EXPLICIT, P("y"))))
    by_rows, whole = shard(K.matmul, MESH, m="x"), NamedSharding(MESH, P())
    with pytest.warns(UserWarning, match="must move"):
        jax.jit(by_rows, in_shardings=(whole, NamedSharding(MESH, P("y"))))(A, B)
    with pytest.raises(tx.Error, match="batch0="):
        batch = jax.device_put(A, NamedSharding(EXPLICIT, P("x")))
        jax.jit(jax.vmap(shard(K.matmul, EXPLICIT, m="y"), (0, None)))(batch, B)
    for mesh in (MESH, EXPLICIT):
        assert_close(K.matmul(A, jax.device_put(B, NamedSharding(mesh, P()))), A @ B)
    with pytest.raises(tx.Error, match="imagined"):
        shard(K.matmul, {"x": 2}, m="x")(A, B)


@pytest.mark.parametrize("causal", [False, True])
def test_ring_attention_equals_attention_and_only_passes_blocks_on(causal):
    operands, options = heads(20, 20 if causal else 12), {"causal": causal, "lse": True, "bq": 2}
    ring = tx.mesh.ring_attention(MESH, "y", h="x")
    ours, theirs = (functools.partial(each, **options) for each in (ring, K.attention))
    assert_same_function(ours, theirs, *operands)
    assert collectives(ring, *operands, **options) == {"collective-permute"}


def test_a_ring_may_take_mesh_axes_in_any_order():
    ring = functools.partial(tx.mesh.ring_attention(MESH, ("y", "x")), causal=True)
    assert_close(ring(*heads(16)), K.attention(*heads(16), causal=True))


def test_a_ring_in_bf16_on_explicit_axes_and_its_refusals():
    ring, operands = (
        tx.mesh.ring_attention(EXPLICIT, ("x", "y")),
        [x.astype("bfloat16") for x in heads(16)],
    )
    out = ring(*operands, causal=True)
    assert out.dtype == "bfloat16"
    assert_close(out, K.attention(*operands, causal=True), 2e-2)
    with pytest.raises(tx.Error, match="takes no mask"):
        ring(*operands, np.ones(16, bool))
    with pytest.raises(tx.Error, match="as many queries as keys"):
        ring(*heads(8, 16), causal=True)


def test_memory_per_device_falls_as_the_ring_grows_in_gradients_too():
    def held(count):
        ring = tx.mesh.ring_attention(Mesh(DEVICES[:count], "x"), "x")
        place = ring.trace(*[(2**15, 1, 64)] * 3).shardings["query"]
        shapes = [jax.ShapeDtypeStruct((2**15, 1, 64), "float32", sharding=place)] * 3
        loss = jax.grad(lambda *operands: ring(*operands, causal=True).sum(), (0, 1, 2))
        memory = jax.jit(loss).lower(*shapes).compile().memory_analysis()
        return memory.argument_size_in_bytes + memory.temp_size_in_bytes

    assert held(8) < 0.4 * held(2)


def test_the_costs_of_the_devices_add_up_and_the_links_are_a_tier():
    shape, options = (4096, 2, 64), {"causal": True, "bq": 64, "bk": 64}
    whole = K.attention.trace(shape, shape, shape, **options).cost()
    for kernel in (shard(K.attention, {"x": 8}, q="x"), tx.mesh.ring_attention({"x": 8}, "x")):
        traced = kernel.trace(shape, shape, shape, **options)
        costs = [traced.cost(device=device) for device in range(8)]
        assert sum(cost.flops for cost in costs) == whole.flops
        assert traced.cost() == costs[7] and costs[7].flops > 10 * costs[0].flops
    assert traced.cost().read["interconnect"] == 7 * 2 * 512 * 2 * 64 * 4
    assert traced.cost(link_bytes_per_second=1e6).bound == "interconnect"
    summed = shard(K.matmul, {"x": 32, "y": 32}, m="x", k="y").trace((8192, 8192), (8192, 8192))
    sent = 2 * 31 * (256 * 8192 * 4) // 32
    assert summed.cost().written["interconnect"] == sent
    assert summed.cost().seconds_for["interconnect"] == sent / 450e9


@pytest.mark.slow
def test_two_processes():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [sys.executable, "-m", "tests.core.one_of_two", address]
    root = Path(__file__).parents[2]
    processes = [subprocess.Popen([*command, number], cwd=root) for number in "01"]
    try:
        assert [each.wait(180) for each in processes] == [0, 0]
    finally:
        for each in processes:
            each.kill()
