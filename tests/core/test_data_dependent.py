"""Tests and windows from data, and tests that become the bounds of a walk."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilexplore as tx
from tests.core.kernel_helpers import agrees, normal
from tilexplore.ir import bounds, expressions, program
from tilexplore.ir.program import Loop


@tx.kernel("b k, b -> b")
def prefix_sums(x, lengths, out, *, bk=4):
    for block in tx.parallel("b"):
        for step in block.walk(k=bk):
            with tx.when(step.start("k") < lengths[block]):
                out[block] += x[block].within("k", 0, until=lengths[block])[step].sum("k")


@pytest.mark.parametrize("dtype", ["i1", "u1", "i4", "u4"])
def test_a_test_and_a_window_from_data(dtype):
    x, most = normal(4, 10), min(np.iinfo(dtype).max, 2**31 - 1)
    lengths = np.array([0, 3, 9, most], dtype)
    wanted = [row[:n].sum() for row, n in zip(x, lengths.tolist(), strict=True)]
    exact = agrees(prefix_sums, x, lengths, wanted=wanted).cost()
    assert exact.read_from["x"] == 4 * (3 + 9 + 10)
    bound = prefix_sums.trace(x.shape, jax.ShapeDtypeStruct((4,), dtype)).cost()
    assert bound.is_upper_bound and "upper bound" in str(bound) and bound.read_from["x"] == 160
    assert prefix_sums.trace(x.shape, lengths).cost().read == exact.read


def test_other_data_does_not_compile_again(caplog):
    x = jnp.asarray(normal(4, 10))
    prefix_sums(x, np.int32([1, 2, 3, 4]))
    with jax.log_compiles():
        prefix_sums(x, np.int32([9, 0, 5, 7]))
    assert "Compiling" not in caplog.text


def test_data_under_vmap_and_grad():
    x, lengths = normal(3, 2, 10), np.int32([[0, 10], [5, 2], [7, 7]])
    mask = np.arange(10) < lengths[..., None]
    np.testing.assert_allclose(jax.vmap(prefix_sums)(x, lengths), (x * mask).sum(-1), atol=1e-5)
    gradient = jax.jit(jax.grad(lambda x: jax.vmap(prefix_sums)(x, lengths).sum()))(x)
    np.testing.assert_array_equal(gradient, mask)


def test_a_test_of_computed_data_is_counted_exactly():
    @tx.kernel("n -> n")
    def doubling_until(x, out):
        for block in tx.parallel():
            total = block.zeros("")
            for step in block.walk(n=3):
                with tx.when((total < 7) & (x[step].max("n") > 0)):
                    out[step] = 2 * x[step]
                    total += x[step].sum("n")

    x = np.float32([1, 1, 1, 0, 0, 0, 2, 2, 2, 5, 5])
    agrees(doubling_until, x, wanted=[2, 2, 2, 0, 0, 0, 4, 4, 4, 0, 0])


COMPARISONS = st.sampled_from(["__lt__", "__le__", "__gt__", "__ge__", "__eq__"])
OWN = [
    lambda step: step.start("k"),
    lambda step: step.stop("k") - 3,
    lambda step: 2 * step.index("k") + step.index("q"),
    lambda step: step.index("k") // 2,
]


@given(
    st.lists(
        st.tuples(st.sampled_from(OWN), COMPARISONS, st.integers(-9, 9)), min_size=1, max_size=2
    )
)
def test_a_test_of_an_interval_becomes_the_bounds_of_its_walk(terms):
    @tx.kernel("q k -> q")
    def kernel(x, out):
        for block in tx.parallel(q=2):
            for step in block.walk(k=3):
                tests = [getattr(own(step), how)(block.start("q") + n) for own, how, n in terms]
                with tx.when(tests[0] & tests[-1]):
                    out[block] += x[step].sum("k")

    (grid,) = kernel.trace((9, 20))._program.body
    (walk,) = grid.body
    start, stop, body = bounds.walk_bounds(walk)
    assert isinstance(walk, Loop) and body == walk.body[0].body
    for q, k in np.ndindex(5, 7):
        at = {grid.levels[0]: q, walk.levels[0]: k}
        low, high, passes = (expressions.evaluate(e, at) for e in (start, stop, walk.body[0].test))
        assert (low <= k < high) == passes


@pytest.mark.parametrize("length", [2**31, 2**32 - 1])
def test_an_unsigned_length_does_not_wrap(length):
    agrees(prefix_sums, np.ones((1, 10), "f4"), np.uint32([length]), wanted=[10])


@pytest.mark.parametrize(("first", "length"), [(0, 0), (1, 7), (-5, 2**31 - 1), (3, 12), (9, 99)])
def test_a_test_of_data_becomes_the_bounds_of_its_walk(first, length):
    @tx.kernel("k, , -> ")
    def kernel(x, first, length, out):
        for block in tx.parallel():
            for step in block.walk(k=3):
                with tx.when(first <= step.index("k")), tx.when(step.start("k") < length):
                    out[...] += x[step].sum("k")

    x, steps = normal(20), [k for k in range(7) if first <= k and 3 * k < length]
    wanted = sum(x[3 * k : 3 * k + 3].sum() for k in steps)
    traced = agrees(kernel, x, np.int32(first), np.int32(length), wanted=wanted)
    before, walk = bounds.hoisted(next(program.loops_in(traced._program.body)))
    *ends, body = bounds.walk_bounds(walk)
    assert [op.word for op in (*before, *body)] == ["load", "scalar"] * 2 + ["load", "sum", "add"]
    at = {variable: table.item() for variable, table in traced._scalars.items()}
    start, stop = (expressions.evaluate(end, at) for end in ends)
    assert list(range(start, min(stop, 7))) == steps


def test_a_test_sees_a_buffer_as_it_was_when_compared():
    @tx.kernel("n -> n")
    def kernel(x, out):
        for block in tx.parallel():
            limit = block.full("", 3, "i32")
            for step in block.walk(n=1):
                is_early = step.start("n") < limit
                limit -= 1
                with tx.when(is_early):
                    out[step] = x[step] + is_early

    agrees(kernel, np.int32([5, 5, 5, 5]), wanted=[6, 6, 0, 0])


def test_a_count_that_all_blocks_share_is_followed_once():
    """A replay of every block would be past its limit, and leave only a bound."""

    @tx.kernel("m, g -> m")
    def kernel(x, counts, out):
        for block in tx.parallel(m=1):
            total = block.zeros("", "i32")
            for step in block.walk("g"):
                total += counts[step]
                with tx.when(block.start("m") < total):
                    out[block] += x[block]

    cost = kernel.trace((100_000,), np.int32([10, 0, 5, 70_000])).cost()
    assert not cost.is_upper_bound and cost.read_from["x"] == 4 * (10 + 10 + 15 + 70_015)
