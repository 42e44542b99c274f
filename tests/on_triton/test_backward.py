"""The backward kernels of matmul and attention, against the gradients that JAX derives."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tilexplore as tx
from tests.on_triton.helpers import assert_close, bf16, normal
from tilexplore.kernels import backward

pytestmark = pytest.mark.usefixtures("triton")


def gradients(function, *operands):
    def loss(*given):
        outputs = jax.tree.leaves(function(*given))
        return sum(
            jnp.vdot(normal(*each.shape), jnp.where(jnp.isinf(each), 0, each)) for each in outputs
        )

    return jax.grad(loss, range(len(operands)))(*operands)


def called(monkeypatch, name):
    calls, kernel = [], getattr(backward, name)
    monkeypatch.setattr(
        backward, name, lambda *x, **keywords: calls.append(name) or kernel(*x, **keywords)
    )
    return calls


@pytest.mark.parametrize(
    "shapes", [((9, 20), (20, 7)), ((2, 1, 5, 6), (3, 6, 4)), ((2, 5, 6), (6, 4))]
)
def test_matmul(shapes, monkeypatch):
    calls, operands = called(monkeypatch, "matmul_backward"), [normal(*each) for each in shapes]
    ours = functools.partial(tx.kernels.matmul.on("triton"), bm=4, bn=8, bk=16, group=2)
    assert_close(
        gradients(ours, *operands),
        gradients(functools.partial(jnp.matmul, precision="highest"), *operands),
    )
    assert calls


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"causal": True, "lse": True},
        {"local_window_size": (2, 1), "scale": 0.7, "mask": normal(6, 9) > -0.5},
        {"causal": "bottom_right", "query_seq_lengths": [6, 2], "key_value_seq_lengths": [3, 9]},
        {"bias": normal(6, 9)},
    ],
    ids=lambda options: "-".join(options) or "plain",
)
def test_attention(options, monkeypatch):
    calls = called(monkeypatch, "attention_backward")
    operands = normal(2, 6, 2, 4), normal(2, 9, 1, 4), normal(2, 9, 1, 3)
    options = {name: np.asarray(x) if type(x) is list else x for name, x in options.items()}
    ours = functools.partial(tx.kernels.attention.on("triton"), bq=4, bk=8, **options)
    theirs = functools.partial(tx.kernels.attention, **options)
    assert_close(gradients(ours, *operands), gradients(theirs, *operands))
    assert bool(calls) == ("bias" not in options)


@pytest.mark.slow
def test_attentions_backward_kernel_fits_an_h100():
    x = bf16(4, 4096, 16, 128)
    built = backward.attention_backward.trace(x, x, None, x, x, x, causal=True, depth=2).compile()
    assert all(each.is_used for each in built.features.values())
    assert built.spills == 0 and not built.notes
