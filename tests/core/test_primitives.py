"""Tests and windows from data, scattered writes, renames, scans, orders and random numbers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.experimental import checkify
from jax.test_util import check_grads

import tilexplore as tx
from tests.core.kernel_helpers import normal
from tilexplore.backends.xla import loops
from tilexplore.ir import bounds, expressions
from tilexplore.ir.program import Loop


def agrees(kernel, *operands, wanted, **keywords):
    """XLA and the replay both give what is wanted, and the cost counts what the replay moves."""
    traced = kernel.trace(*operands, **keywords)
    replay, cost = traced.replay(), traced.cost()
    for got in (kernel(*operands, **keywords), *replay.outputs.values()):
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-5)
    assert (cost.read, cost.written, cost.flops) == (replay.read, replay.written, replay.flops)
    assert not cost.is_upper_bound
    return traced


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


@tx.kernel("m n, g, g -> m n")
def scale_groups(x, starts, stops, out, *, bm=3):
    for block in tx.parallel("g", m=bm, n=2):
        start, stop = starts[block], stops[block]
        rows = x.within("m", start, until=stop)[block]
        out.within("m", start, until=stop)[block] = rows * (block.index("g") + 1)


def test_writes_through_a_window_drop_what_is_outside():
    x, starts, stops = normal(8, 3), np.int32([-2, 3, 7, 2**31 - 1]), np.int32([2, 7, 99, 0])
    factors = np.float32([1, 1, 0, 2, 2, 2, 2, 3])[:, None]
    assert agrees(scale_groups, x, starts, stops, wanted=x * factors).check()
    gradient = jax.grad(lambda x: scale_groups(x, starts, stops).sum())(x)
    np.testing.assert_array_equal(gradient, np.broadcast_to(factors, x.shape))


def test_overlapping_windows_are_reported():
    report = scale_groups.check(normal(8, 3), np.int32([0, 3]), np.int32([4, 8]))
    assert not report and "out[m=3, n=0]" in str(report) and "parallel tile of g" in str(report)


@tx.kernel("t d, t -> s d!")
def put(new, slots, cache, *, bt=2, add=False, fill=None):
    for block in tx.parallel(t=bt, d=2):
        if add:
            cache.take("s", slots[block], fill=fill)[block] += new[block]
        else:
            cache[block].take("s", slots[block], fill=fill)[...] = new[block]


@pytest.mark.parametrize("bt", [1, 2, 8])
def test_a_scatter_into_an_operand_that_is_updated(bt):
    new, old, slots = normal(5, 3), normal(7, 3), np.int32([6, 0, 2, 3, 1])
    wanted = jnp.asarray(old).at[slots].set(new)
    assert agrees(put, new, slots, cache=old, bt=bt, wanted=wanted).check()
    check_grads(lambda a, b: put(a, slots, b, bt=bt), (new, old), 2, atol=0.05, rtol=0.05)
    twice = np.int32([6, 0, 2, 6, 1])
    wanted = jnp.asarray(old).at[twice].add(new)
    assert agrees(put, new, twice, cache=old, bt=bt, add=True, wanted=wanted).check()
    report = put.check(new, twice, cache=old, bt=bt)
    assert not report and "cache[s=6, d=0]" in str(report) and "duplicate" in str(report)


@pytest.mark.parametrize("stray", [-1, 7, -(2**31), 2**31 - 1])
def test_a_stray_position_never_wraps(stray):
    new, old, slots = normal(2, 3), normal(7, 3), np.int32([stray, 4])
    wanted = jnp.asarray(old).at[4].set(new[1])
    agrees(put, new, slots, cache=old, fill=0, wanted=wanted)
    np.testing.assert_array_equal(jax.jit(put)(new, slots, cache=old), wanted)
    assert "nothing wraps" in checkify.checkify(put)(new, slots, cache=old)[0].get()
    for run in (lambda: put(new, slots, cache=old), put.trace(new, slots, cache=old).replay):
        with pytest.raises(tx.Error, match="nothing wraps"):
            run()


def test_a_view_is_updated_in_its_buffer():
    view = tx.View(np.zeros(12, "f4"), "(4,3):(3,1)")[1:3]
    got = put(np.ones((1, 3), "f4"), np.int32([1]), cache=view)
    assert np.ravel(got).tolist() == [0] * 6 + [1] * 3 + [0] * 3


def test_cells_that_were_taken_can_be_added_to():
    @tx.kernel("t -> v", dtype="i32")
    def histogram(ids, h):
        for block in tx.parallel(t=4):
            cells = h.take("v", ids[block])
            cells += 1

    ids = np.int32([3, 1, 3, 3, 0, 1])
    assert agrees(histogram, ids, v=5, wanted=np.bincount(ids, minlength=5)).check()


def test_cells_that_were_taken_keep_their_values_until_written_through():
    @tx.kernel("t -> t", dtype="i32")
    def kernel(ids, out):
        for block in tx.parallel():
            buffer = block.full("t", 10, "i32")
            old, new = buffer.take("t", ids), buffer.take("t", ids)
            new *= 3
            out[...] = old + new + buffer

    agrees(kernel, np.int32([0, 2, 0]), wanted=[70, 50, 70])


def test_two_gathers_in_one_write():
    @tx.kernel("t, t, t -> i j")
    def from_coordinates(values, rows, columns, out):
        for block in tx.parallel(t=3):
            out.take("i", rows[block]).take("j", columns[block])[...] += values[block]

    values, rows, columns = normal(4), np.int32([0, 2, 2, 1]), np.int32([1, 0, 0, 1])
    wanted = jnp.zeros((3, 2)).at[rows, columns].add(values)
    agrees(from_coordinates, values, rows, columns, i=3, j=2, wanted=wanted)


def test_a_window_that_no_loop_moves_is_a_race_at_once():
    @tx.kernel("m n -> n")
    def kernel(x, out):
        for block in tx.parallel("m"):
            out.within("n", 1)[...] = x[block]

    with pytest.raises(tx.Error, match="may all write the same cells"):
        kernel.trace((2, 4))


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


def test_tf32_rounds_and_is_priced_as_tf32():
    @tx.kernel("m k, k n -> m n")
    def product(a, b, c, *, dtype):
        c[...] = tx.dot(a.astype(dtype).stage(), b.astype(dtype), over="k")

    a = np.float32([[1 + 2**-12, 1 + 2**-11, 1 + 3 * 2**-11, 1 + 2**-10]])
    rounded = [[1, 1, 1 + 2**-9, 1 + 2**-10]]
    np.testing.assert_array_equal(product(a, np.eye(4, dtype="f4"), dtype="tf32"), rounded)
    replay = product.trace(a, np.eye(4, dtype="f4"), dtype="tf32").replay()
    np.testing.assert_array_equal(replay.outputs["c"], rounded)
    costs = [product.trace((64, 64), (64, 64), dtype=each).cost() for each in ("f32", "tf32")]
    rates = tx.machine("H100").peak_flops
    assert costs[0].seconds_for["compute"] / costs[1].seconds_for["compute"] == pytest.approx(
        rates["tf32"] / rates["f32"]
    )


@pytest.mark.parametrize(
    ("dtype", "seen"),
    [(jnp.bfloat16, "xbf16>) -> "), (jnp.int8, "xi8>) -> "), (jnp.float32, "HIGHEST")],
)
def test_products_reach_xla_in_their_own_type(dtype, seen):
    a = jnp.ones((8, 8), dtype)
    lines = jax.jit(tx.kernels.matmul).lower(a, a).as_text().splitlines()
    (product,) = [line for line in lines if "dot_general" in line]
    assert seen in product


def test_a_large_constant_beside_a_u32_tile():
    @tx.kernel("n -> n")
    def kernel(x, out):
        out[...] = (x * 0x85EBCA6B) ^ 0xFFFFFFFF

    x = np.uint32([0, 1, 2**31 + 5])
    np.testing.assert_array_equal(kernel(x), ~(x * np.uint32(0x85EBCA6B)))


def test_a_stage_under_a_function_of_the_users():
    @tx.kernel("m n -> m n")
    def kernel(x, out):
        for block in tx.parallel(m=2, n=4):
            out[block] = x[block].stage(lambda shape: tx.FunctionMap(lambda m, n: 2 * n + m, shape))

    agrees(kernel, x := normal(3, 7), wanted=x)


def test_loops_nest_as_deep_as_documented():
    @tx.kernel("n -> n")
    def kernel(x, out, *, depth):
        def descend(region, left):
            if not left:
                out[region] = x[region]
            else:
                for inner in region.walk(n=2):
                    descend(inner, left - 1)

        for block in tx.parallel(n=2):
            descend(block, depth - 1)

    agrees(kernel, x := normal(5), depth=32, wanted=x)
    with pytest.raises(tx.Error, match="32 deep"):
        kernel.trace(x, depth=33)


def test_one_block_of_a_huge_output_is_replayed_and_explored():
    a = np.ones((400_000, 2), "f4")
    replay = tx.kernels.matmul.trace(a, a.T).replay(m=3, n=5)
    assert (replay.tiles["acc"] == 2).all()
    with pytest.raises(tx.Error, match="Read the block's own from `tiles`"):
        _ = replay.outputs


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


@pytest.mark.parametrize("transform", ["grad", "jvp", "hessian", "vmap of grad", "grad of vmap"])
def test_derivatives_through_tokens_are_those_of_plain_slices(transform, monkeypatch):
    def derived(cells):
        monkeypatch.setattr(loops, "TOKEN_CELLS", cells)

        @tx.kernel("q, k -> q")
        def kernel(x, y, out):
            for block in tx.parallel(q=2):
                out[block] = x.within("q", 1)[block] ** 3
            for block in tx.parallel(q=2):
                for step in block.walk(k=2):
                    with tx.when(step.index("k") >= block.index("q") - 1):
                        out[block] += (x[block] * y[step] ** 2).sum("k")

        def loss(x, y):
            return (kernel(x, y) ** 2).sum()

        x, y, grad = normal(5), normal(7), jax.grad(loss, (0, 1))
        return {
            "grad": lambda: grad(x, y),
            "jvp": lambda: jax.jvp(kernel, (x, y), (x + 1, y + 1)),
            "hessian": lambda: jax.hessian(loss, (0, 1))(x, y),
            "vmap of grad": lambda: jax.vmap(grad, (0, None))(normal(3, 5), y),
            "grad of vmap": lambda: jax.grad(
                lambda x, y: jax.vmap(loss, (0, None))(x, y).sum(), (0, 1)
            )(normal(3, 5), y),
        }[transform]()

    for ours, theirs in zip(*(jax.tree.leaves(derived(n)) for n in (1, 2**30)), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)
