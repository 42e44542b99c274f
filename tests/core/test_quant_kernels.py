"""Quantized operands in kernels, and the parts that tiles offer."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tilexplore as tx
from tests.core.kernel_helpers import (
    assert_back_ends_give,
    assert_close,
    assert_cost_is_what_replay_counts,
    normal,
)

matmul = tx.kernels.matmul
FINE = tx.Scheme("i2", block=(3, 5), offset=True, word="u32")


@pytest.mark.parametrize("scheme", ["q4_0", "mxfp4", "nvfp4", "nf4", "fp8", FINE])
def test_matmul_takes_quantized_weights(scheme):
    a, weights = normal(5, 70), tx.quantize(normal(70, 11), scheme, axis=0)
    assert_back_ends_give(a @ np.asarray(weights), matmul, a, weights, bn=4, bk=24)


@pytest.mark.parametrize(
    ("scheme", "bk"), [("q4_1", 32), ("int4", 16), ("nvfp4", 32), ("int8", 8), (FINE, 80)]
)
def test_tiles_of_whole_words_are_sliced_out(scheme, bk):
    a, weights = normal(2, 160), tx.quantize(normal(6, 160), scheme).T
    assert_close(matmul(a, weights, bn=3, bk=bk), a @ np.asarray(weights))


def test_a_transposed_or_sliced_tensor_and_the_gradient_of_the_other_operand():
    a, weights = normal(5, 64), tx.quantize(normal(11, 96), "q4_1")[:, 7:71].T
    assert_back_ends_give(a @ np.asarray(weights), matmul, a, weights, bk=24)
    assert_close(
        jax.grad(lambda a: matmul(a, weights, bk=24).sum())(a)[0], np.asarray(weights).sum(1)
    )


@settings(max_examples=50)
@given(st.integers(1, 70), st.integers(1, 12), st.integers(4, 40), st.integers(2, 7), st.booleans())
def test_the_cost_counts_packed_values_and_each_scale_that_a_tile_touches(k, n, bk, bn, transposed):
    weights = tx.quantize(normal(n, k), FINE).T if transposed else tx.quantize(normal(k, n), FINE)
    block = (5, 3) if transposed else (3, 5)
    touched = [
        sum(
            len({at // side for at in range(start, min(start + tile, size))})
            for start in range(0, size, tile)
        )
        for size, tile, side in zip((k, n), (bk, bn), block, strict=True)
    ]
    traced = matmul.trace(normal(2, k), weights, bn=bn, bk=bk)
    assert traced.cost().read_from["b"] == -(-(2 * k * n + 64 * touched[0] * touched[1]) // 8)
    assert_cost_is_what_replay_counts(traced)


def test_attention_takes_a_quantized_cache():
    q, cache = (
        normal(1, 3, 4, 32),
        [tx.quantize(normal(1, 21, 2, 32, seed=n), "q8_0") for n in (1, 2)],
    )
    wanted = jax.nn.dot_product_attention(q, *map(np.asarray, cache))
    assert_back_ends_give(wanted, tx.kernels.attention, q, *cache, bk=8)
    assert tx.kernels.attention.trace(q, *cache).cost().read_from["key"] == 2 * cache[0].nbytes
    pages = [tx.quantize(np.asarray(each).reshape(7, 3, 2, 32), "q8_0") for each in cache]
    assert_back_ends_give(wanted, tx.kernels.attention_paged, q, *pages, np.arange(7))


SIGNATURE = "m (g i), (g i) n, g n, , t -> m n"


def parts():
    q = tx.quantize(normal(48, 6), "nvfp4", axis=0)
    return q, (normal(3, 48), q.codes, q.scales, q.tensor_scale, q.scheme.levels)


def test_tiles_look_up_a_table_and_stack_scales():
    @tx.kernel(SIGNATURE)
    def by_parts(a, codes, scales, whole, table, c):
        weights = codes.lookup(table).mul(scales).mul(whole).mul(None)
        for block in tx.parallel(n=4):
            for step in block.walk(g=2):
                c[block] += tx.dot(a[step], weights[step].stage(), over="g i")

    q, operands = parts()
    assert_back_ends_give(operands[0] @ np.asarray(q), by_parts, *operands)
    read = by_parts.trace(*operands).cost().read_from
    assert (read["codes"], read["scales"]) == (48 * 6 // 2, 3 * 6)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (lambda a, codes, scales, table: scales.mul(a), "scales have axis m"),
        (lambda a, codes, scales, table: codes.load().mul(scales), "global or shared"),
        (lambda a, codes, scales, table: codes.load().lookup(table), "global or shared"),
        (lambda a, codes, scales, table: codes.lookup(scales), "one axis"),
        (lambda a, codes, scales, table: a.lookup(table), "fields of u2"),
        (lambda a, codes, scales, table: codes.lookup(scales.max("n")), "needs 16 entries"),
        (lambda a, codes, scales, table: codes.lookup(table).lookup(table), "table already"),
        (
            lambda a, codes, scales, table: tx.dot(a, codes.lookup(table), "g i"),
            "cannot read table",
        ),
        (lambda a, codes, scales, table: codes.mul(scales).load(), "shared memory first"),
        (
            lambda a, codes, scales, table: tx.dot(a, codes.stage(vector=2).mul(scales), "g i"),
            "innermost",
        ),
    ],
)
def test_the_refusals_of_mul_and_lookup(body, words):
    @tx.kernel(SIGNATURE)
    def refused(a, codes, scales, whole, table, c):
        body(a, codes, scales, table)

    with pytest.raises(tx.Error, match=words):
        refused.trace(*parts()[1])
