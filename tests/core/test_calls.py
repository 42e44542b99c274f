"""What a call of a kernel takes, and what it refuses."""

import jax
import numpy as np
import pytest

import tilexplore as tx


def test_short_dtype_names_count_bits():
    @tx.kernel("n -> n", dtype="i8")
    def narrow(x, out):
        out[...] = x.astype("f16")

    assert narrow(np.array([2.9, 300.0])).dtype == np.int8
    assert narrow.trace((10,)).cost().written["global"] == 10


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (
            lambda k: k((2, 3), (4, 5)),
            r"Axis k is 4 in b of shape \(4, 5\), but 3 in a of shape \(2, 3\)",
        ),
        (lambda k: k((2, 3), (3,)), "has 1 axes"),
        (lambda k: k((2, 2, 3), (3, 3, 1)), "batch0 is 3 in b"),
        (lambda k: k((2, 3), (3, 2)), "only a shape"),
        (lambda k: k((2, 3)), "needs the operand b"),
        (lambda k: k((2, 3), (3, 2), 64), "by keyword"),
        (lambda k: k((2, 3), (3, 2), bq=4), "no keyword bq"),
        (lambda k: k((2, 3), (3, 2), bm=0), "at least 1"),
        (lambda k: k((2, 3), (3, 2), bm=2.0), "whole number"),
        (lambda k: k("a", (3, 2)), "must be numbers"),
        (lambda k: jax.jit(lambda bm: k((2, 3), (3, 2), bm=bm))(4), "keyword bm is traced"),
        (lambda k: tx.kernel("m k, k n"), "not a signature"),
        (lambda k: tx.kernel("m (k -> m"), "Cannot read"),
        (lambda k: tx.kernel("m m -> m"), "twice"),
        (lambda k: tx.kernel("m -> m")(lambda x: 0), "lists 2 operands"),
        (lambda k: tx.kernel("(g i) -> g")(lambda x, y: None)((6,)), "how it splits"),
        (lambda k: tx.kernel("(g i) -> g")(lambda x, y: None)((6,), i=4), "product of its parts"),
        (lambda k: tx.parallel(m=4), "inside a function"),
    ],
)
def test_bad_calls_are_refused(call, words):
    with pytest.raises(tx.Error, match=words):
        call(tx.kernels.matmul)
