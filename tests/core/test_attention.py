"""Attention against float64 NumPy written row by row, against JAX, and at its edges."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import tilexplore as tx
from tests.core.kernel_helpers import (
    assert_close,
    assert_cost_is_what_replay_counts,
    assert_same_function,
    compiling,
    normal,
)
from tilexplore.backends.xla import chunks
from tilexplore.kernels.attention import reference

kernels = tx.kernels
attention = kernels.attention
VARIANTS = {
    "naive": partial(kernels.attention_naive, bq=4, bk=3),
    "keys_outer": partial(kernels.attention_keys_outer, bq=4, bk=3),
    "split_kv": partial(kernels.attention_split_kv, splits=3, bk=2),
    "mma": partial(kernels.attention_warps, bq=32, bk=16),
    "bounce": partial(kernels.attention_warps, route="bounce", layout="split_rows", bq=16, bk=32),
}
causals = st.sampled_from([False, True, "bottom_right"])


def by_rows(q, k, v, mask=None, bias=None, causal=False, local_window_size=None, **lengths):
    (batch, rows, heads, size), columns = q.shape, k.shape[1]
    out, lse = np.zeros((batch, rows, heads, v.shape[3])), np.full((batch, rows, heads), -np.inf)
    mask, bias = (
        np.broadcast_to(x, (batch, heads, rows, columns))
        for x in (True if mask is None else mask, 0 if bias is None else bias)
    )
    left, right = local_window_size or (99, 99)
    for b, i, h in np.ndindex(lse.shape):
        real_rows = lengths.get("query_seq_lengths", [rows] * batch)[b]
        real_keys = lengths.get("key_value_seq_lengths", [columns] * batch)[b]
        at = i + (real_keys - real_rows) * (causal == "bottom_right")
        seen = [
            j
            for j in range(real_keys)
            if mask[b, h, i, j] and at - left <= j <= at + right * (not causal)
        ]
        if seen and i < real_rows:
            shared = h * k.shape[2] // heads
            scores = k[b, seen, shared].astype(float) @ q[b, i, h] / size**0.5 + bias[b, h, i, seen]
            lse[b, i, h] = np.logaddexp.reduce(scores)
            out[b, i, h] = np.exp(scores - lse[b, i, h]) @ v[b, seen, shared]
    return out, lse


@st.composite
def problems(draw):
    batch, heads, group = (draw(st.integers(1, 2)) for _ in range(3))
    rows, columns = draw(st.integers(0, 9)), draw(st.integers(0, 9))
    operands = (
        normal(batch, rows, heads * group, 3),
        normal(batch, columns, heads, 3, seed=1),
        normal(batch, columns, heads, 2),
    )
    shape = [draw(st.sampled_from([n, n, 1])) for n in (batch, heads * group, rows, columns)]
    options = {
        "mask": st.just(normal(*shape) > -0.3),
        "bias": st.just(normal(*shape[draw(st.integers(0, 2)) :], seed=2)),
        "causal": causals,
        "local_window_size": st.tuples(st.integers(0, 4), st.integers(0, 4)),
        "query_seq_lengths": st.lists(st.integers(0, rows), min_size=batch, max_size=batch),
        "key_value_seq_lengths": st.lists(st.integers(0, columns), min_size=batch, max_size=batch),
    }
    tiles = {"bq": draw(st.integers(2, 5)), "bk": draw(st.integers(2, 5))}
    return operands, draw(st.fixed_dictionaries({}, optional=options)), tiles


@settings(max_examples=60)
@given(problems())
def test_replay_and_the_reference_match_numpy_and_the_cost_is_exact(problem):
    operands, options, tiles = problem
    replay = assert_cost_is_what_replay_counts(
        attention.trace(*operands, **options, **tiles, lse=True)
    )
    for got in (replay.outputs.values(), reference.attention(*operands, **options, lse=True)):
        for ours, wanted in zip(got, by_rows(*operands, **options), strict=True):
            assert_close(ours, wanted)


@compiling
@given(problems())
def test_xla_matches_numpy(problem):
    operands, options, tiles = problem
    for ours, wanted in zip(
        attention(*operands, **options, **tiles, lse=True),
        by_rows(*operands, **options),
        strict=True,
    ):
        assert_close(ours, wanted)


@pytest.mark.parametrize("threaded_rows", [1024, 8])
def test_values_and_gradients_match_jax(monkeypatch, threaded_rows):
    monkeypatch.setattr(chunks, "THREADED_ROWS", threaded_rows)
    options = {
        "mask": (normal(2, 1, 23, 25) > -1) | np.eye(23, 25, dtype=bool),
        "scale": 0.3 + threaded_rows % 3,
        "local_window_size": (19, 2),
    }

    def ours(q, k, v, bias):
        return attention(q, k, v, bias=bias, causal=True, bq=4, bk=3, **options)

    def theirs(q, k, v, bias):
        return jax.nn.dot_product_attention(q, k, v, bias, is_causal=True, **options)

    operands = (
        normal(2, 23, 4, 5),
        normal(2, 25, 2, 5),
        normal(2, 25, 2, 5, seed=1),
        normal(4, 1, 25),
    )
    assert_same_function(ours, theirs, *operands)
    assert_close(
        jax.vmap(ours, (0, 0, 0, None))(*(x[None] for x in operands[:3]), operands[3])[0],
        theirs(*operands),
    )


def test_tiles_that_are_batched_past_a_test_leave_no_trace(monkeypatch):
    monkeypatch.setattr(chunks, "THREADED_ROWS", 4)

    @tx.kernel("m k, k -> m")
    def roots(x, w, out):
        for block in tx.parallel(m=2):
            with tx.when(block.start("m") < 6):
                out[block] = tx.dot(tx.apply(jnp.sqrt, x[block]), w, over="k")

    x = np.repeat([[4.0], [-1.0]], [6, 2], axis=0)
    assert max(chunks.plan(roots.trace(x, (1,))._program, speculates=True).values()) == 2
    assert roots(x, np.ones(1)).tolist() == [2] * 6 + [0] * 2
    assert jax.grad(lambda w: roots(x, w).sum())(jnp.ones(1)).tolist() == [12]


@pytest.mark.parametrize(("causal", "wanted"), [(True, [3, 4.5]), ("bottom_right", [4.5, 6])])
def test_causal_alignment(causal, wanted):
    values = np.array([3.0, 6, 9]).reshape(3, 1, 1)
    assert (
        attention(np.zeros((2, 1, 1)), np.zeros((3, 1, 1)), values, causal=causal).ravel().tolist()
        == wanted
    )


def test_an_empty_row_gives_zeros_and_finite_gradients_and_padding_may_be_nan():
    q, k, v = normal(1, 3, 1, 4), normal(1, 7, 1, 4), normal(1, 7, 1, 4, seed=1)
    k[:, 6], v[:, 6] = np.nan, np.nan
    mask = np.array([[False] * 7, [False] * 4 + [True] * 3, [True] * 7])

    def run(q, k, v):
        return attention(q, k, v, mask, key_value_seq_lengths=[6], lse=True, bk=2)

    (out, lse), pull = jax.vjp(run, q, k, v)
    assert not out[0, 0].any()
    assert lse[0, 0, 0] == -np.inf
    assert_close(out, by_rows(q, k, v, mask, key_value_seq_lengths=[6])[0])
    assert all(np.isfinite(each).all() for each in pull((jnp.ones_like(out), jnp.ones_like(lse))))


@pytest.mark.parametrize(
    "kernel", [partial(attention, bk=2), *VARIANTS.values()], ids=["flash", *VARIANTS]
)
def test_scores_of_any_finite_size(kernel):
    sizes = np.array([-1e38, -7e4, 1e-30, 1e9, 1.234e30, 1e38], "f4")
    keys = np.array([9, 9, 0.9, 1.1, 1.1, 0.9], "f4").reshape(6, 1, 1)
    keys[:2], mask = 1, np.arange(6) > 1
    got = kernel(
        sizes.reshape(6, 1, 1),
        keys,
        np.array([9.0, 9, 1, 2, 4, 7]).reshape(6, 1, 1),
        mask,
        scale=1.7,
    )
    assert_close(got.ravel(), [4, 4, 3.5, 3, 3, 3])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_narrow_types_accumulate_in_f32(dtype):
    q, k = jnp.full((2, 1, 8), 200, dtype), jnp.full((4100, 1, 8), 200, dtype)
    out, lse = attention(q, k, jnp.ones((4100, 1, 3), dtype), lse=True, bk=3)
    assert (out.dtype, lse.dtype, out.ravel().tolist()) == (dtype, "float32", [1] * 6)
    assert attention.check(
        *(jnp.asarray(normal(2, 70, 2, 16, seed=n), dtype) for n in range(3)), causal=True, bk=32
    )


@pytest.mark.parametrize("name", VARIANTS)
def test_each_variant_agrees_in_value_gradient_and_cost(name):
    operands = normal(1, 19, 2, 3), normal(1, 17, 1, 3), normal(1, 17, 1, 2)
    options = {"mask": normal(19, 17) > -1, "causal": "bottom_right"}
    variant = partial(VARIANTS[name], **options)
    assert_same_function(variant, partial(attention, **options), *operands)
    replay = assert_cost_is_what_replay_counts(variant.func.trace(*operands, **variant.keywords))
    assert_close(replay.outputs["out"], by_rows(*operands, **options)[0])


@settings(max_examples=4)
@given(st.lists(st.integers(0, 12), min_size=2, max_size=2), causals, st.integers(1, 3))
@example([0, 7], "bottom_right", 2)
def test_paged_attention_reads_through_its_table(lengths, causal, pages):
    q, keys, values = normal(2, 2, 4, 3), normal(9, 3, 2, 3), normal(9, 3, 2, 5)
    table = np.array([[4, 0, 7, 2], [7, 8, 1, 3]])
    whole = (each[table].reshape(2, 12, 2, -1) for each in (keys, values))
    wanted, _ = by_rows(q, *whole, causal=causal, key_value_seq_lengths=lengths)
    table[3 * np.arange(4) >= np.array(lengths)[:, None]] = -1
    assert_close(
        kernels.attention_paged(q, keys, values, table, lengths, causal=causal, pages=pages), wanted
    )
    assert_cost_is_what_replay_counts(
        kernels.attention_paged.trace(q, keys, values, table, lengths)
    )


def test_a_page_that_does_not_exist_is_refused():
    with pytest.raises(tx.Error, match="outside its tile"):
        kernels.attention_paged(normal(1, 1, 2), normal(3, 2, 1, 2), normal(3, 2, 1, 2), [0, 3])


def test_second_derivatives_match_jax():
    keys, values = np.array([[1, 0, 0.5, -1], [1, 2, 3, 4]], "f4").reshape(2, 4, 1, 1)

    def curvature(function):
        return jax.jit(
            jax.hessian(lambda s: function(s * jnp.ones((1, 1, 1)), keys, values).sum())
        )(1.0)

    assert_close(curvature(partial(attention, bk=2)), curvature(jax.nn.dot_product_attention))


def test_nothing_wraps_or_stalls_in_a_narrow_type():
    def column(*values, dtype=None):
        return jnp.asarray(values, dtype).reshape(-1, 1, 1)

    lengths = np.uint32(2**31)
    assert (
        attention(
            column(50_000), column(50_000, 0), column(1, 0), key_value_seq_lengths=lengths
        ).item()
        == 1
    )
    assert np.isnan(attention(column(1e20), column(2e20, 1e20), column(1, 0)).item())
    values = column(*[1] * 512, *[1.5] * 512, dtype="bfloat16")
    assert_close(
        kernels.attention_keys_outer(0 * values[:1], 0 * values, values, bk=1).item(), 1.25
    )
    assert attention.check(*[column(1, 2, dtype=jnp.float8_e4m3fn)] * 3)


def test_an_optional_operand_adds_no_batch_axes():
    x = normal(3, 1, 2)
    assert attention(x, x, x, np.ones((1, 1, 3, 3), bool)).shape == x.shape
    with pytest.raises(tx.Error, match="has 2 axes"):
        attention.trace(*[(2, 3, 1, 2)] * 3, key_value_seq_lengths=[[1], [2]])
    with pytest.raises(tx.Error, match="only acc has it"):
        tx.SoftmaxState(np.zeros((3, 1)), 1.0, np.ones((3, 2))).finish()


def test_the_cost_knows_which_tiles_are_skipped():
    def flops(**options):
        return attention.trace(*[(1, 2048, 8, 64)] * 3, **options).cost().flops

    assert flops() == 4 * 8 * 2048**2 * 64
    assert flops(causal=True) / flops() == 136 / 256
    assert flops(local_window_size=128) / flops() == 46 / 256
    assert flops(local_window_size=(129, 0), causal=True) / flops() == 45 / 256


@pytest.mark.parametrize(
    ("block", "keys_outer", "queries_outer"),
    [(64, 6.85, 4.56), (128, 3.56, 2.42), (256, 1.91, 1.34), (512, 1.09, 0.81)],
)
def test_the_published_traffic_at_two_bytes_an_element(block, keys_outer, queries_outer):
    def gigabytes(kernel, **tiles):
        cost = kernel.trace(*[(64, 1024, 16, 64)] * 3, **tiles).cost()
        return round((cost.read["global"] + cost.written["global"]) / 2e9, 2)

    assert gigabytes(kernels.attention_keys_outer, bk=block) == keys_outer
    assert gigabytes(attention, bq=block) == queries_outer
    assert gigabytes(kernels.attention_naive, bq=1024, bk=1024) == 9.13


def test_memory_is_linear_in_length():
    shape = jax.ShapeDtypeStruct((1, 32768, 8, 64), "float32")
    gradient = jax.grad(lambda *operands: attention(*operands, causal=True).sum(), (0, 1, 2))
    assert (
        jax.jit(gradient).lower(shape, shape, shape).compile().memory_analysis().temp_size_in_bytes
        < 2**30
    )


@pytest.mark.parametrize(("layout", "ways"), [("contiguous", 8), ("split_rows", 4)])
def test_the_cost_shows_the_bounce(layout, ways):
    known, bounced = (
        kernels.attention_warps.trace(*[(256, 1, 32)] * 3, route=route, layout=layout).cost()
        for route in ("mma", "bounce")
    )
    assert (bounced.read["global"], bounced.flops, known.conflicts) == (
        known.read["global"],
        known.flops,
        (),
    )
    # Scores go there and weights come back. So does the accumulator, for each 16 keys.
    extra = 4 * 2 * (256 * 256 + 16 * 256 * 32)
    assert (
        bounced.read["shared"] - known.read["shared"]
        == bounced.written["shared"] - known.written["shared"]
        == extra
    )
    assert max(each.ways for each in bounced.conflicts) == ways
    assert bounced.fits


def test_the_state_follows_the_worked_example():
    @tx.kernel("k, k e -> e")
    def weighted(scores, values, out):
        for block in tx.parallel():
            state = tx.SoftmaxState.start(block, "", "e")
            for step in block.walk(k=2):
                state.update(scores[step], values[step], over="k")
            out[block] = state.finish()

    traced = weighted.trace([1.0, 2, 4, 0], [[10.0], [20], [30], [40]])
    for step, wanted in enumerate([(2, 1.367879, 23.678794), (4, 1.203438, 33.937202)]):
        tiles = traced.replay(k=step).tiles
        assert_close(
            [tiles[f"state.{name}"].item() for name in ("top", "total", "acc")], wanted, 1e-6
        )
    assert_close(traced.replay().outputs["out"], [28.200208], 1e-6)


@given(
    st.permutations(range(3)),
    st.lists(st.sampled_from([-np.inf, -1e30, -2, 0, 3, 1e30]), min_size=3, max_size=3),
)
def test_states_of_arrays_merge_in_any_order(order, scores):
    scores, values = np.array(scores, "f4"), normal(3, 2)
    seen = scores > -np.inf
    a, b, c = (tx.SoftmaxState(scores[n], 1.0 * seen[n], values[n] * seen[n]) for n in order)
    weights = np.exp(scores[seen].astype(float) - scores.max())
    for merged in (a.merge(b).merge(c), a.merge(b.merge(c))):
        assert_close(merged.finish(), weights @ values[seen] / max(weights.sum(), 1))
        assert_close(merged.lse(), np.logaddexp.reduce(scores.astype(float)))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"mask": np.zeros((4, 4))}, "as bias="),
        ({"bias": np.zeros((4, 4), bool)}, "as mask="),
        ({"mask": np.ones((4, 5), bool)}, "Axis k is 5 in mask"),
        ({"causal": "yes"}, "bottom_right"),
        ({"local_window_size": -1}, "at least 0"),
        ({"scale": np.nan}, "finite"),
        ({"key_value_seq_lengths": [2.0]}, "whole numbers"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(tx.Error, match=words):
        attention.trace(*[(1, 4, 2, 8)] * 3, **options)
