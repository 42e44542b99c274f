"""The shipped kernels that depend on data, against JAX in value and gradient, at ragged sizes."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tilexplore as tx
from tests.core.kernel_helpers import (
    assert_close,
    assert_cost_is_what_replay_counts,
    assert_same_function,
    normal,
)

K = tx.kernels


def agrees(kernel, theirs, floats, data=(), **keywords):
    """XLA, its gradient, the replay, the cost and the kernel's own reference."""
    assert_same_function(lambda *x: kernel(*x, *data, **keywords), theirs, *floats)
    traced = kernel.trace(*floats, *data, **keywords)
    (replayed,) = assert_cost_is_what_replay_counts(traced).outputs.values()
    assert_close(replayed, jax.jit(theirs)(*floats))
    assert traced.check()
    return traced.cost()


def heads(queries, keys):
    return normal(2, queries, 2, 3), normal(2, keys, 2, 3, seed=1), normal(2, keys, 2, 3, seed=2)


def test_grouped_matmul_runs_only_the_tiles_that_groups_touch():
    sizes = np.int32([0, 5, 0, 1, 4, 0])
    floats, theirs = (
        (normal(13, 5), normal(6, 5, 7)),
        partial(jax.lax.ragged_dot, group_sizes=sizes),
    )
    cost = agrees(K.grouped_matmul, theirs, floats, [sizes], bm=4, bn=4, bk=3)
    assert cost.flops == 2 * 5 * 7 * 4 * (1 + 3 + 1)


@pytest.mark.parametrize(
    ("sizes", "wanted"),
    [
        (np.int32([-4, 2, 2**31 - 1]), [2, 2, 3]),
        (np.uint32([1, 2**32 - 1, 5]), [1, 2, 2]),
        (np.int8([0, 0, 0]), [0, 0, 0]),
    ],
)
def test_group_sizes_are_held_to_the_rows(sizes, wanted):
    a, b = np.ones((3, 1), "f4"), np.float32([1, 2, 3]).reshape(3, 1, 1)
    assert K.grouped_matmul(a, b, sizes).ravel().tolist() == wanted
    assert K.grouped_matmul.check(a, b, sizes)


def test_a_group_does_not_see_the_infinity_of_its_neighbour():
    b = np.float32([np.inf, 2]).reshape(2, 1, 1)
    assert K.grouped_matmul(np.ones((2, 1), "f4"), b, [1, 1]).ravel().tolist() == [np.inf, 2]


@pytest.mark.parametrize("causal", [False, True])
def test_simple_attention(causal):
    theirs = partial(jax.nn.dot_product_attention, is_causal=causal)
    agrees(K.attention_simple, theirs, heads(7, 9), causal=causal, bq=3, bk=4)


@pytest.mark.parametrize("causal", [False, True])
def test_block_sparse_attention_reads_only_the_listed_tiles(causal):
    indices = np.int32([[2, -1, 0], [0, 2**31 - 1, 3], [2, 1, 0]])
    mask = np.array([[1, 0, 1], [1, 0, 0], [1, 1, 1]], bool).repeat(3, 0).repeat(4, 1)[:7, :9]
    theirs = partial(jax.nn.dot_product_attention, mask=mask, is_causal=causal)
    cost = agrees(
        K.attention_block_sparse, theirs, heads(7, 9), [indices], causal=causal, bq=3, bk=4
    )
    assert cost.read_from["key"] == 4 * 2 * 2 * 3 * (5 + 4 + 9)


@pytest.mark.parametrize("chunk", [1, 4, 16])
def test_linear_attention_is_its_recurrence_at_any_chunk(chunk):
    def theirs(q, k, v):
        return (q[..., None] * jnp.cumsum(k[..., None] * v[..., None, :], axis=1)).sum(-2)

    agrees(K.attention_linear, theirs, heads(9, 9), chunk=chunk, be=2)


def test_the_embedding_gradient_is_that_of_a_lookup():
    ids = np.int32([3, 0, 3, 3, 5, 0, 1])

    def theirs(rows):
        return jax.vjp(lambda table: table[ids], jnp.zeros((6, 5)))[1](rows)[0]

    agrees(K.embedding_gradient, theirs, [normal(7, 5)], [ids], vocabulary=6, bt=3, bd=2)


def test_appending_to_a_cache_changes_only_the_new_slots():
    lengths = np.int32([0, 4])
    operands = normal(2, 3, 2, 3), normal(2, 3, 2, 4), normal(2, 7, 2, 3), normal(2, 7, 2, 4)

    def ours(key, value, *caches, run=K.kv_cache_append):
        return run(key, value, lengths, *caches, bt=2)

    def theirs(key, value, keys, values):
        put = jax.vmap(partial(jax.lax.dynamic_update_slice_in_dim, axis=0))
        return put(keys, key, lengths), put(values, value, lengths)

    assert_same_function(ours, theirs, *operands)
    traced = ours(*operands, run=K.kv_cache_append.trace)
    assert_cost_is_what_replay_counts(traced)
    assert traced.check() and traced.cost().written["global"] == 4 * 2 * 3 * 2 * 7


def test_cross_entropy_with_masked_logits_and_ignored_rows():
    logits, labels = 30 * normal(2, 5, 11), np.int32([[4, 10, -100, 7, 5], [-1, 9, 4, 4, 8]])
    logits[0, :, :4] = -np.inf

    def theirs(logits):
        chosen = jnp.take_along_axis(logits, np.maximum(labels, 0)[..., None], -1)[..., 0]
        return jnp.where(labels < 0, 0, jax.nn.logsumexp(logits, -1) - chosen)

    agrees(K.cross_entropy, theirs, [logits], [labels], bm=2, bn=4)


def test_dropout_keeps_its_share_whatever_the_tiles():
    scales = np.asarray(K.dropout(np.ones((100, 100), "f4"), 3, rate=0.25))
    assert_close(np.unique(scales), [0, 4 / 3])
    assert abs((scales == 0).mean() - 0.25) < 4 * (0.25 * 0.75 / scales.size) ** 0.5
    assert (scales != K.dropout(np.ones((100, 100), "f4"), 4, rate=0.25)).mean() > 0.3
    agrees(K.dropout, lambda x: x * scales[:7, :9], [normal(7, 9)], [3], rate=0.25, bm=3, bn=4)


def test_depth_and_group_change_the_schedule_and_not_the_result():
    a, b, tiles = normal(9, 5), normal(5, 7), {"bm": 2, "bn": 4, "bk": 2}
    assert_close(K.matmul(a, b, depth=3, group=2, **tiles), a @ b)
    events = K.matmul.trace(a, b, group=2, **tiles).replay()
    started = list(dict.fromkeys((each.at["m"], each.at["n"]) for each in events))
    assert started[:5] == [(0, 0), (1, 0), (0, 1), (1, 1), (2, 0)]

    def shared(kernel, *shapes, **keywords):
        return kernel.trace(*shapes, **keywords).cost().footprint["shared"]

    assert shared(K.matmul, a, b, depth=3) == 3 * shared(K.matmul, a, b)
    shapes = [(256, 1, 64)] * 3
    assert shared(K.attention, *shapes, depth=2) == 5 * 4 * 128 * 64


@pytest.mark.parametrize(
    ("kernel", "options", "tiles"),
    [
        (K.attention, {}, 4 * 2),
        (K.attention, {"query_seq_lengths": [5]}, 2 * 2),
        (K.attention, {"causal": "bottom_right"}, 1 + 2),
        (K.attention_split_kv, {"splits": 2}, 4 * 2),
    ],
)
def test_attention_skips_the_tiles_past_its_lengths(kernel, options, tiles):
    shapes = [(1, 16, 1, 8)] * 3
    cost = kernel.trace(*shapes, key_value_seq_lengths=[7], bq=4, bk=4, **options).cost()
    assert cost.flops == tiles * 4 * 4 * 4 * 8


def test_paged_attention_skips_the_pages_past_its_length():
    pages, table = (8, 4, 1, 8), np.arange(8)
    cost = K.attention_paged.trace((1, 1, 8), pages, pages, table, 9, pages=2).cost()
    assert cost.flops == 4 * 16 * 8


@pytest.mark.parametrize(
    ("kernel", "shapes"),
    [
        (K.grouped_matmul, [(4096, 512), (64, 512, 512), np.full(64, 64)]),
        (K.attention_simple, [(2048, 8, 128)] * 3),
        (K.attention_block_sparse, [*[(2048, 8, 128)] * 3, np.zeros((32, 2), int)]),
        (K.attention_linear, [(2048, 8, 128)] * 3),
        (K.cross_entropy, [(512, 32000), np.zeros(512, int)]),
        (K.dropout, [(512, 4096), 0]),
    ],
)
def test_the_default_tiles_fit(kernel, shapes):
    assert kernel.trace(*shapes).cost("H100").fits


X, ONE = np.ones((2, 2), "f4"), np.ones((2, 1, 1), "f4")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: K.grouped_matmul(X, X[None], [2.0]), "whole numbers"),
        (lambda: K.attention_block_sparse(ONE, ONE, ONE, [[0], [0]]), "a row for each tile"),
        (lambda: K.attention_simple(ONE, ONE, ONE, causal="bottom_right"), "True or False"),
        (lambda: K.embedding_gradient(X, [0, -1], vocabulary=3), "nothing wraps"),
        (lambda: K.embedding_gradient(X, [0, 1]), "vocabulary"),
        (lambda: K.kv_cache_append(ONE, ONE, 1, ONE, ONE), "nothing wraps"),
        (lambda: K.cross_entropy(X, [0, 2]), "nothing wraps"),
        (lambda: K.dropout(X, 0, rate=1), "probability"),
        (lambda: K.dropout(X, 0.5), "whole number"),
        (lambda: K.matmul(X, X, group=0), "at least 1"),
        (lambda: K.matmul(X, X, depth=0), "at least 1"),
    ],
)
def test_bad_input_is_refused(call, words):
    with pytest.raises(tx.Error, match=words):
        call()
