"""Attention, on 8 heads of 64 in f32. PyTorch is a peer if it is installed."""

import importlib
import importlib.util
from collections.abc import Iterator
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import tilexplore as tx
from benchmarks.measure import Result, medians

LENGTH, LONG = 2048, 32768


def attention() -> Iterator[Result]:
    data = np.random.default_rng(0).standard_normal((3, 1, LENGTH, 8, 64), np.float32)
    operands = list(jnp.asarray(data))
    for causal, name, allowed in ((False, "Attention", 1.3), (True, "Causal attention", 1.8)):
        ours = partial(tx.kernels.attention, *operands, causal=causal)
        plain = partial(jax.jit(partial(jax.nn.dot_product_attention, is_causal=causal)), *operands)
        np.testing.assert_allclose(ours(), plain(), atol=1e-4)
        runs = [lambda run=run: run().block_until_ready() for run in (ours, plain)]
        yield Result(name, *medians(*runs), "jax.nn", 2.5, True)
        if importlib.util.find_spec("torch"):
            torch = importlib.import_module("torch")
            heads_first = torch.from_numpy(data).transpose(2, 3).contiguous()
            theirs = partial(
                torch.nn.functional.scaled_dot_product_attention, *heads_first, is_causal=causal
            )
            yield Result(name, *medians(runs[0], theirs, rounds=15), "PyTorch", allowed)
    flops = (
        tx.kernels.attention.trace(*operands, causal=each).cost().flops / 1e9
        for each in (True, False)
    )
    yield Result("Causal attention: FLOPs", *flops, "not causal", 0.6, unit="GFLOP")


def memory() -> Iterator[Result]:
    shapes = [jax.ShapeDtypeStruct((1, LONG, 8, 64), "float32")] * 3
    for name, wrap in (
        ("forward", lambda f: f),
        ("gradient", partial(jax.grad, argnums=(0, 1, 2))),
    ):
        compiled = (
            jax.jit(wrap(lambda *x, each=each: tx.kernels.attention(*x, causal=each).sum()))
            .lower(*shapes)
            .compile()
            for each in (False, True)
        )
        most = max(each.memory_analysis().temp_size_in_bytes for each in compiled) / 2**20
        yield Result(
            f"Attention at {LONG:,}: temporaries, {name}", most, 1024, "the limit", 1, unit="MiB"
        )
