"""Exported kernels against XLA, at sizes and tilings that they were not traced with."""

import ast
import functools
import subprocess
import sys

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tilexplore as tx
from tests.core.export_helpers import loaded, run_exported
from tests.core.kernel_helpers import assert_close, normal
from tilexplore.backends.export.runtime import numbers, stages
from tilexplore.backends.export.runtime.memory import Memory
from tilexplore.ir import primitives
from tilexplore.language.stages import plan
from tilexplore.quant.scheme import FORMATS

K = tx.kernels


def heads(a, b, c):
    return normal(2, a, 4, 4), normal(2, b, 2, 4), normal(2, b, 2, c)


# Each takes three free sizes and a tile size.
SHIPPED = {
    "copy": lambda a, b, c, t: K.copy.trace(normal(a, b, c), bn=t),
    "transpose": lambda a, b, c, t: K.transpose.trace(normal(a, b, c), bm=t, bn=4),
    "matmul": lambda a, b, c, t: K.matmul.trace(normal(2, a, b), normal(b, c), bm=t, bk=t),
    "two_level": lambda a, b, c, t: K.matmul_two_level.trace(
        normal(a, 5 * b), normal(5 * b, c), bm=2 * t, wm=t, bk=40, wn=2
    ),
    "split_k": lambda a, b, c, t: K.matmul_split_k.trace(
        normal(a, b), normal(b, c), bk=t, part=2 * t
    ),
    "softmax": lambda a, b, c, t: K.softmax.trace(normal(a, b, c), bm=t),
    "layer_norm": lambda a, b, c, t: K.layer_norm.trace(normal(a, b, 7), normal(7), bm=t),
    "attention": lambda a, b, c, t: K.attention.trace(
        *heads(a, b, c), causal=True, local_window_size=3, lse=True, bq=t, bk=3
    ),
    "lengths": lambda a, b, c, t: K.attention.trace(
        *heads(a, 9, c), normal(9) > -1, key_value_seq_lengths=[9, min(b, 9)], bk=t
    ),
    "naive": lambda a, b, c, t: K.attention_naive.trace(*heads(a, b, c), causal=True, bq=t),
    "keys_outer": lambda a, b, c, t: K.attention_keys_outer.trace(
        *heads(a, b, c), causal=True, bk=t
    ),
    "split_kv": lambda a, b, c, t: K.attention_split_kv.trace(*heads(a, 11, c), bq=t, bk=2),
    "warps": lambda a, b, c, t: K.attention_warps.trace(
        *heads(a, 3 * b, c), route="bounce", bk=16 * t
    ),
    "paged": lambda a, b, c, t: K.attention_paged.trace(
        heads(a, b, c)[0],
        normal(b + 3, 2, 2, 4),
        normal(b + 3, 2, 2, c),
        [[2, 0, 1], [1, 1, 2]],
        pages=t,
    ),
    "quantized": lambda a, b, c, t: K.matmul.trace(
        normal(a, 70), tx.quantize(normal(70, 6), "q4_1", axis=0), bk=8 * t
    ),
    "grouped_order": lambda a, b, c, t: K.matmul.trace(
        normal(2, a, b), normal(b, c), bm=t, bn=2, group=2
    ),
    "grouped_matmul": lambda a, b, c, t: K.grouped_matmul.trace(
        normal(9, b), normal(4, b, c), np.int32([2, 0, a, 1]), bm=t, bk=3
    ),
    "simple": lambda a, b, c, t: K.attention_simple.trace(
        normal(a, 2, 4), normal(7, 2, 4), normal(7, 2, c), causal=True, bq=t, bk=b + 1
    ),
    "block_sparse": lambda a, b, c, t: K.attention_block_sparse.trace(
        normal(5, a, 4),
        normal(7, a, 4),
        normal(7, a, c),
        np.int32([[2, -1, b], [0, 1, t]]),
        bq=3,
        bk=3,
    ),
    "linear": lambda a, b, c, t: K.attention_linear.trace(
        normal(a, 2, b), normal(a, 2, b, seed=1), normal(a, 2, c), chunk=t
    ),
    "embedding": lambda a, b, c, t: K.embedding_gradient.trace(
        normal(a, b), np.arange(a, dtype="i4") * c % 5, vocabulary=5, bt=t, bd=2
    ),
    "kv_cache": lambda a, b, c, t: K.kv_cache_append.trace(
        *[normal(2, 3, a, b), normal(2, 3, a, c), np.int32([t, 0])],
        *[normal(2, 8, a, b), normal(2, 8, a, c)],
        bt=t,
    ),
    "cross_entropy": lambda a, b, c, t: K.cross_entropy.trace(
        normal(a, b, 7), np.arange(b, dtype="i4") * c % 8 - 1, bm=2, bn=t
    ),
    "dropout": lambda a, b, c, t: K.dropout.trace(normal(a, b), np.int32(c), bm=t, bn=4),
    "convolution": lambda a, b, c, t: K.convolution.trace(
        normal(2, 7, 6, 3), normal(3, 2, 3, 4), stride=2, padding="SAME", bp=t, bc=2
    ),
}


@functools.cache
def exported(name):
    return loaded(SHIPPED[name](3, 4, 5, 2))


@pytest.mark.parametrize("name", SHIPPED)
@settings(max_examples=12)
@given(st.tuples(*[st.integers(0, 9)] * 3), st.integers(1, 5))
def test_one_file_serves_all_sizes_and_tilings_with_the_bytes_of_the_cost(name, sizes, tile):
    traced = SHIPPED[name](*sizes, tile)
    got, replayed = jax.tree.leaves(run_exported(traced, exported(name))), traced.replay().outputs
    for ours, theirs in zip(got, replayed.values(), strict=False):
        assert_close(ours.reshape(theirs.shape), theirs)


@pytest.mark.parametrize("name", SHIPPED)
def test_every_shipped_kernel_agrees_with_xla(name):
    traced = SHIPPED[name](*np.random.default_rng(len(name)).integers(5, 12, 3).tolist(), 3)
    jax.tree.map(assert_close, run_exported(traced, exported(name)), traced._run())


def test_no_shipped_kernel_is_left_out():
    kernels = {each for each in vars(K).values() if isinstance(each, type(K.copy))}
    assert kernels == {make(3, 4, 5, 2)._call.kernel for make in SHIPPED.values()}


@pytest.mark.parametrize("scheme", FORMATS)
def test_each_format_decodes_to_the_same_bits(scheme):
    q = tx.quantize(normal(4, 160), scheme)
    for view in (q, q.T):
        got = run_exported(K.copy.trace(view, bn=128))
        assert np.array_equal(got, view.dequantize())


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float8_e4m3fn", "int8"])
def test_narrow_types_travel_as_bits_and_round_as_xla_does(dtype):
    a, b = (np.round(4 * normal(*shape)).astype(dtype) for shape in ((5, 70), (70, 6)))
    traced = K.matmul_two_level.trace(a, b, wm=2, bk=48)
    assert run_exported(traced).tobytes() == np.asarray(traced._run()).tobytes()


def test_narrow_floats_round_as_ml_dtypes_does():
    with np.errstate(all="ignore"):
        halves = np.arange(2**16, dtype="u2").view("f2").astype("f4")
        x = np.concatenate(
            [halves, np.random.default_rng(0).integers(0, 2**32, 2**16, "u4").view("f4")]
        )
        for ours, dtype in [
            (numbers.as_bf16, ml_dtypes.bfloat16),
            (numbers.F8E4M3.rounded, ml_dtypes.float8_e4m3fn),
            (numbers.F8E5M2.rounded, ml_dtypes.float8_e5m2),
        ]:
            np.testing.assert_equal(ours(x), x.astype(dtype).astype("f4"))


def test_every_elementwise_primitive_exports():
    x, n = jnp.linspace(0.1, 0.9, 7), jnp.array([-7, -1, 0, 1, 2, 9, 31])
    lax, seen = jax.lax, set()
    unary = (
        "abs cbrt ceil cos cosh exp exp2 expm1 floor log log1p sign sin sinh sqrt square tan tanh"
    )
    unary += " asin acos atan asinh atanh neg rsqrt logistic erf erfc is_finite round"
    unary += " log2" * hasattr(lax, "log2")  # a primitive only in newer JAX
    binary = "add sub mul div rem max min eq ne lt le gt ge"
    whole = "bitwise_and bitwise_or bitwise_xor shift_left shift_right_logical"

    def each_of(names, operands):
        found = [getattr(lax, name) for name in names.split()]
        return [lambda x, n, f=f: f(*operands(x, n)) for f in found]

    functions = [
        *each_of(unary, lambda x, n: [x]),
        *each_of(f"{binary} pow atan2", lambda x, n: [x, 1 - x]),
        *each_of(f"{binary} {whole}", lambda x, n: [n, n % 3]),
        lambda x, n: lax.acosh(1 + x) ** 3 + jnp.round(5 * x) + lax.clamp(0.2, x, 0.5),
        lambda x, n: lax.population_count(~n >> 1) + (x * 1e10).astype("int8") + n // 2,
        lambda x, n: lax.select_n(n % 3, x, -x, 2 * x) + lax.bitcast_convert_type(x, "int32") % 8,
        lambda x, n: (x.astype("bfloat16") * 3).astype("f4") + n.astype("int4").astype("f4"),
        lambda x, n: jnp.float32(2),
        lambda x, n: lax.reduce_precision(x, 8, 3),
    ]

    @tx.kernel("i, i -> i f")
    def every(x, n, out):
        for block in tx.parallel(i=4):
            for number, function in enumerate(functions):
                cell = tx.apply(function, x[block], n[block]).astype("f32")
                out[block] += tx.apply(jnp.where, block.coords("f") == number, cell, 0)

    traced = every.trace(x, n, f=len(functions))
    assert_close(
        run_exported(traced), np.stack([np.broadcast_to(f(x, n), 7) for f in functions], 1)
    )
    for op, _ in traced._program.ops:
        seen |= {step.primitive for step in getattr(getattr(op, "formula", 0), "steps", ())}
    assert primitives.NUMPY.keys() - seen <= {
        "real",
        "imag",
        "conj",
        "add_any",
        *primitives.CASTS,
    } | (set() if hasattr(lax, "log2") else {"log2"})


@pytest.mark.parametrize("dtype", ["int8", "uint8", "uint32", "int4"])
def test_integer_primitives_give_xlas_bits_in_the_replay_and_in_a_file(dtype):
    lax, room = jax.lax, ml_dtypes.iinfo(dtype)
    functions = [lax.div, lax.rem, lax.shift_left, lax.shift_right_arithmetic]
    functions += [
        lambda a, b: lax.clamp(b, a, a + b),
        lambda a, b: (a.astype("f4") * 9).astype(dtype),
    ]
    if dtype != "int4":
        functions += [lax.shift_right_logical, lambda a, b: lax.population_count(a)]

    @tx.kernel("i, j -> f i j")
    def every(a, b, out):
        for block in tx.parallel("f"):
            for number, function in enumerate(functions):
                with tx.when(block.index("f") == number):
                    out[block] = tx.apply(function, a, b)

    a, b = np.array([room.min, room.max, 0, 1, 6], dtype), np.array([0, 1, 3, 7], dtype)
    traced, grid = every.trace(a, b, f=len(functions)), np.broadcast_arrays(a[:, None], b)
    wanted = np.stack([function(*map(jnp.asarray, grid)) for function in functions]).tolist()
    assert traced.replay().outputs["out"].tolist() == wanted
    assert run_exported(traced).astype("i8").tolist() == wanted


@pytest.mark.parametrize("swizzle", list(filter(None, tx.gpu.rules.SWIZZLES)))
def test_a_swizzled_stage_lies_where_its_layout_says(swizzle):
    dims = [tx.ir.values.Dim(axis, n) for axis, n in (("m", 11), ("n", 70))]
    span, swizzles = tx.gpu.rules.SWIZZLES[swizzle]
    xors = tuple((each.bits, each.base, each.shift) for each in swizzles)
    tile = stages.swizzled_tile(Memory(), np.float32, (11, 70), span, xors)
    tile.store(x := normal(11, 70))
    offsets = plan(dims, "f32", None, swizzle, 0, None, 1).layout.offsets()[:, :70]
    assert np.array_equal(tile.block.data[offsets], x)


def test_what_the_kernel_read_as_a_number_is_fixed():
    @tx.kernel("m n, m -> m, m")
    def mixed(x, w, out, last, *, bm=2, bn=4, free=1):
        for block in tx.parallel(m=bm):
            for step in block.walk(n=free):
                out[block] += x[step].sum("n") * bm / tx.size("n")
        for block in tx.parallel(m=bm, n=bn):  # a race, but for the one tile of n
            last[block] = w[block]

    kernels = loaded(mixed.trace((5, 3), (5,)))["kernels"]
    assert (kernels.tile_sizes, set(kernels.fixed_tile_sizes)) == (
        {"run.free": 1},
        {"run.bm", "run.bn"},
    )
    x = normal(9, 3)
    assert kernels({"bm": 2, "bn": 0}).tuning == {"run.free": 1}
    assert_close(kernels({"free": 2}).run(x, x[:, 0])[0], 2 * x.mean(1))
    with pytest.raises(ValueError, match=r"run\.bm is fixed at 2"):
        kernels({"bm": 4})
    with pytest.raises(ValueError, match="n is 3 as fixed at export"):
        kernels().run(normal(9, 5), normal(9))


@pytest.mark.parametrize(
    ("b", "words"),
    [
        ([[1.0]], r"#1 \(b\) must be \[k\]\[n\]f32, as a numpy.ndarray"),
        (np.ones((3, 2)), "has dtype float64"),
        (normal(3), "of rank 2"),
        (normal(4, 2), r"#1 \(b\) has shape \(4, 2\), so k is 4, but k is 3 in a"),
    ],
)
def test_an_entry_point_says_which_argument_is_wrong(b, words):
    with pytest.raises((TypeError, ValueError), match=words):
        exported("split_k")["kernels"]().run(normal(2, 3), b)


def test_a_narrow_integer_must_fit_and_fixed_sizes_are_stated():
    with pytest.raises(ValueError, match="from -8 to 7"):
        loaded(K.copy.trace(jnp.ones(2, "int4")))["kernels"]().run(np.array([1, 100], "i1"))
    assert "Fixed at export: n = 7." in exported("layer_norm")["kernels"].run.__doc__


def test_tile_sizes_must_still_divide_and_a_copy_can_be_replaced():
    file, moves = exported("split_k"), []
    with pytest.raises(ValueError, match="tiles of 3 must divide the tile of 4"):
        file["kernels"]({"bk": 3}).run(normal(2, 3), normal(3, 2))
    memory = file["Memory"](copies={("shared", "global"): lambda to, of: moves.append(of.offset)})
    file["kernels"](memory=memory).run(normal(2, 3), normal(3, 2))
    assert moves == [0, 0, 2, 4]


def test_files_pass_ruff_import_only_numpy_and_hold_no_unused_support(tmp_path):
    @tx.kernel("lambda l, -> lambda l")
    def Memory(np, self, range, *, memory=2):
        '''"""\nimport os; os._exit(1) \\'''
        for tiles_of in tx.parallel(**{"lambda": memory}):
            np[tiles_of].load()
            range[tiles_of] = np[tiles_of] * self

    odd, first = Memory.trace(normal(3, 2), 2.0), SHIPPED["copy"](3, 4, 5, 2)
    assert_close(run_exported(odd), 2 * normal(3, 2))

    @tx.kernel("n -> n")
    def guarded(x, out):
        for block in tx.parallel(n=2):
            out[block] = tx.apply(jax.nn.softplus, x[block]) + block.coords("n") % 4

    others = {"guarded": guarded.trace((4,))} | {
        name: make(3, 4, 5, 2) for name, make in SHIPPED.items()
    }
    paths = [
        odd.export(tmp_path / "all.py", "server", also=others),
        first.export(tmp_path / "1 a;b.py", "executable"),
        first.export(tmp_path / "small.py"),
    ]
    for path in paths:
        nodes = list(ast.walk(ast.parse(path.read_text())))
        modules = [
            getattr(n, "module", None) or n.names[0].name
            for n in nodes
            if isinstance(n, ast.Import | ast.ImportFrom)
        ]
        assert {each.split(".")[0] for each in modules} - sys.stdlib_module_names == {"numpy"}
    assert not any(word in paths[2].read_text() for word in ("Swizzled", "argparse", "picked"))
    pytest.importorskip("ruff")
    for rules in ([], ["--extend-select=E,F,B,W,I,UP,RET,SIM", "--line-length=100"]):
        subprocess.run(
            [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", *rules, *paths],
            check=True,
        )


def test_refusals_name_their_cause_and_an_edited_file_is_kept(tmp_path):
    path, traced = tmp_path / "a.py", K.copy.trace((4,))
    for attempt, words in [
        (lambda: K.copy.trace(np.ones(3, "c8")).export(path), "has no c64"),
        (lambda: K.copy.trace((4,), out=tx.View(np.ones(4))).export(path), "out through a view"),
        (lambda: traced.export(path, "script"), "mode must be"),
        (lambda: traced.export(path, also=[traced]), "distinct names"),
        (lambda: traced.export(tmp_path / "no" / "a.py"), "Cannot write"),
    ]:
        with pytest.raises(tx.Error, match=words):
            attempt()
    assert not path.exists()
    traced.export(traced.export(path), "server")
    path.write_text(edited := path.read_text().replace("1024", "512"))
    with pytest.raises(tx.Error, match="overwrite=True"):
        traced.export(path)
    assert path.read_text() == edited
