"""What the kernel tests share."""

import jax
import numpy as np
from hypothesis import settings

from tests.core.export_helpers import run_exported

# Each example compiles, which takes a few tenths of a second.
compiling = settings(max_examples=8)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def assert_close(got, wanted, tolerance=2e-4):
    assert np.shape(got) == np.shape(wanted)
    got, wanted = (np.asarray(each).astype(np.float64) for each in (got, wanted))
    np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance, equal_nan=False)


def assert_same_function(ours, theirs, *operands, tolerance=2e-4):
    """In value, and in the gradient for every operand."""

    def both(function):
        def run(*operands):
            out, pull = jax.vjp(function, *operands)
            return out, pull(jax.tree.map(lambda x: normal(*x.shape, seed=9), out))

        return jax.tree.leaves(jax.jit(run)(*operands))

    for got, wanted in zip(both(ours), both(theirs), strict=True):
        assert_close(got, wanted, tolerance)


def assert_cost_is_what_replay_counts(traced):
    cost, replay = traced.cost(), traced.replay()
    assert (cost.read, cost.written, cost.flops) == (replay.read, replay.written, replay.flops)
    return replay


def assert_back_ends_give(wanted, kernel, *operands, **keywords):
    replay = assert_cost_is_what_replay_counts(kernel.trace(*operands, **keywords))
    (replayed,) = replay.outputs.values()
    assert_close(replayed, wanted)
    assert_close(kernel(*operands, **keywords), wanted)
    assert_close(run_exported(kernel.trace(*operands, **keywords)), wanted)


def agrees(kernel, *operands, wanted, **keywords):
    """XLA and the replay both give what is wanted, and the cost counts what the replay moves."""
    traced = kernel.trace(*operands, **keywords)
    replay, cost = traced.replay(), traced.cost()
    for got in (kernel(*operands, **keywords), *replay.outputs.values()):
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-5)
    assert (cost.read, cost.written, cost.flops) == (replay.read, replay.written, replay.flops)
    assert not cost.is_upper_bound
    return traced
