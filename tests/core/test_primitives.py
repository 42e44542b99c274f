"""Renames, scans, argmax, the order of tiles, and random numbers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

import tilexplore as tx
from tests.core.kernel_helpers import agrees, normal


@tx.kernel("t d -> t")
def pairs(x, out, *, bt=4, renames=True):
    for block in tx.parallel(t=bt):
        other = x[block].rename(t="s") if renames else x[block]
        out[block] = tx.dot(x[block], other.stage(), over="d").sum(*["s"] * renames or ["t"])


def test_a_renamed_tile_keeps_its_cut_and_its_edge():
    x = normal(10, 3)
    wanted = np.concatenate([(each @ each.T).sum(1) for each in np.split(x, [4, 8])])
    assert agrees(pairs, x, wanted=wanted).cost().flops == 2 * 3 * (16 + 16 + 4)
    check_grads(pairs, (x,), 1, atol=0.05, rtol=0.05)


def test_a_whole_axis_can_take_the_name_of_another():
    @tx.kernel("t d -> t s", reference=lambda x: x @ x.T)
    def gram(x, out, *, other="s"):
        for block in tx.parallel(t=2, s=3):
            out[block] = tx.dot(x[block], x.rename(t=other)[block], over="d")

    x = normal(5, 3)
    agrees(gram, x, s=5, wanted=x @ x.T)
    assert 'rename(t="other")' in str(gram.check(x, s=5, other="t"))
    with pytest.raises(tx.Error, match="axis d twice"):
        gram.trace(x, s=5, other="d")


def test_a_transpose_in_place_is_a_race():
    @tx.kernel(" -> t s!")
    def kernel(out):
        for block in tx.parallel(t=2):
            out[block] = out.rename(t="s", s="t")[block]

    with pytest.raises(tx.Error, match="both tile by tile and across tiles"):
        kernel.trace(out=(4, 4))


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("function", [jnp.add, jnp.multiply, jnp.logaddexp, lambda a, b: a + 0 * b])
def test_a_scan_runs_over_the_real_cells_of_its_tile(function, reverse):
    @tx.kernel("m n -> m n")
    def kernel(x, out):
        for block in tx.parallel(m=2, n=5):
            out[block] = x[block].scan("n", function, reverse=reverse)

    def plain(x):
        parts = jnp.split(x, [5], axis=1)
        return jnp.hstack([jax.lax.associative_scan(function, e, reverse, axis=1) for e in parts])

    x = normal(3, 8)
    agrees(kernel, x, wanted=plain(x))
    ours, theirs = (jax.grad(lambda x, f=f: (f(x) ** 2).sum())(x) for f in (kernel, plain))
    np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", ["argmax", "argmin"])
def test_argmax_is_the_first_best_or_the_first_nan(name):
    @tx.kernel("m n -> m", dtype="i32")
    def kernel(x, out):
        for block in tx.parallel(m=3):
            out[block] = getattr(x[block], name)("n")

    x = np.float32([[1, 5, 5, 1], [0, np.nan, 9, np.nan], [-np.inf] * 4, [3, 2, 1, np.inf]])
    agrees(kernel, x, wanted=getattr(np, name)(x, axis=1))


def test_a_reversed_walk():
    @tx.kernel("m n -> m n")
    def suffix_sums(x, out):
        for block in tx.parallel(m=2, n=8):
            total = block.zeros("m")
            for step in reversed(block.walk(n=2)):
                out[step] = total + x[step].scan("n", jnp.add, reverse=True)
                total += x[step].sum("n")

    x = normal(3, 11)
    parts = [np.cumsum(each[:, ::-1], 1)[:, ::-1] for each in np.split(x, [8], 1)]
    traced = agrees(suffix_sums, x, wanted=np.hstack(parts))
    steps = [each.at["n"][1] for each in traced.replay(m=0, n=(0, 2)) if np.ndim(each.at["n"])]
    assert list(dict.fromkeys(steps)) == [3, 2]


def started(order, m=5, n=3):
    @tx.kernel("m n -> m n")
    def kernel(x, out):
        for block in order(tx.parallel(m=1, n=1)):
            out[block] = x[block]

    x = normal(m, n)
    events = agrees(kernel, x, wanted=x).replay()
    return list(dict.fromkeys((each.at["m"], each.at["n"]) for each in events))


def test_grouped_blocks_start_as_in_tritons_tutorial():
    def tutorial(pid, rows=5, columns=3, group=2):
        first = pid // (group * columns) * group
        size = min(rows - first, group)
        return first + pid % (group * columns) % size, pid % (group * columns) // size

    assert started(lambda loop: loop.grouped(m=2)) == list(map(tutorial, range(15)))
    assert started(lambda loop: loop.grouped(n=3)) == list(np.ndindex(5, 3))


def test_blocks_start_in_the_order_of_a_map():
    columns = [(m, n) for n in range(3) for m in range(5)]
    assert started(lambda loop: loop.ordered("(5,3):(3,1)")) == columns
    assert started(lambda loop: loop.ordered(lambda b: (b % 5, b // 5))) == columns
    with pytest.raises(tx.Error, match=r"leaves out 7 of them, first \(2, 2\)"):
        started(lambda loop: loop.ordered(lambda b: b // 2))


@tx.kernel(" -> m n", dtype="f32")
def noise(out, *, seed=0, bm=64, bn=64):
    for block in tx.parallel(m=bm, n=bn):
        out[block] = block.random("m n", seed)


def test_random_numbers_depend_on_the_seed_and_the_coordinates_alone():
    @tx.kernel(" , m n -> m n", dtype="f32")
    def seeded(seed, x, out):
        for block in tx.parallel("m", n=4):
            out[block] = block.random("m n", seed)

    large = np.asarray(noise(m=256, n=256, seed=7))
    agrees(noise, m=9, n=11, bm=2, bn=5, seed=7, wanted=large[:9, :11])
    agrees(seeded, np.int32(7), normal(3, 5), wanted=large[:3, :5])
    counts = np.histogram(large, 64, (0, 1))[0]
    assert counts.sum() == large.size and large.max() < 1
    assert ((counts - 1024) ** 2 / 1024).sum() < 63 + 4 * (2 * 63) ** 0.5  # chi-squared
    others = large.T, np.roll(large, 1, 0), np.roll(large, 1, 1), noise(m=256, n=256, seed=8)
    assert all(abs(np.corrcoef(large.ravel(), np.ravel(each))[0, 1]) < 0.02 for each in others)
