"""Exported tests, windows, scatters, renames, scans and orders, against NumPy and XLA."""

import itertools
import subprocess
import sys
import tracemalloc

import futhark_server
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tilexplore as tx
from tests.core.export_helpers import loaded, run_exported
from tests.core.kernel_helpers import assert_close, normal
from tilexplore.backends.export.rules import RULES
from tilexplore.ir.ops import OPS

BUFFERS = {
    "registers": lambda block, axes, dtype: block.zeros(axes, dtype),
    "shared": lambda block, axes, dtype: block.scratch(axes, dtype, pad=1),
    "swizzled": lambda block, axes, dtype: block.scratch(axes, dtype, swizzle=32),
    "mapped": lambda block, axes, dtype: block.scratch(axes, dtype, layout="(6,5):(1,6)"),
    "global": None,
}


def test_every_op_has_a_rule():
    assert set(RULES.by_op) == set(OPS)


@tx.kernel("b k, b -> b")
def prefix_sums(x, lengths, out, *, bk=4):
    for block in tx.parallel("b"):
        for step in block.walk(k=bk):
            with tx.when(step.start("k") < lengths[block]):
                out[block] += x[block].within("k", 0, until=lengths[block])[step].sum("k")


@pytest.mark.parametrize(("dtype", "most"), [("i1", 127), ("u4", 2**31 - 1)])
def test_skipped_tiles_are_not_read_and_one_file_serves_all_data(dtype, most):
    file = loaded(prefix_sums.trace(normal(1, 1), np.ones(1, dtype)))
    x, lengths = normal(4, 10), np.array([0, 3, 9, most], dtype)
    traced = prefix_sums.trace(x, lengths, bk=3)
    assert_close(run_exported(traced, file), (x * (np.arange(10) < lengths[:, None])).sum(1))
    assert traced.cost().read_from["x"] == 4 * (3 + 9 + 10)


def test_a_test_from_data_counts_as_0_or_1_in_a_window():
    @tx.kernel("n, -> n")
    def first(x, is_kept, out):
        out[...] = x.within("n", 0, until=is_kept)

    assert run_exported(first.trace(np.float32([5, 6]), np.True_)).tolist() == [5, 0]


def through(home, dtype, write):
    """A kernel that calls `write` on a buffer of ones, which then becomes its result."""

    @tx.kernel("t n, t, -> m n", dtype=dtype)
    def kernel(x, ids, start, out):
        for block in tx.parallel():
            buffer = BUFFERS[home](block, "m n", dtype) if BUFFERS[home] else out
            buffer[...] = 1
            write(block, buffer, x, ids, start)
            if buffer is not out:
                out[...] = buffer

    return kernel


def put(cells, tile, add):
    if add:
        cells[...] += tile
    else:
        cells[...] = tile


@pytest.mark.parametrize(("add", "dtype"), [(False, "f32"), (True, "f32"), (True, "bf16")])
@pytest.mark.parametrize("home", BUFFERS)
def test_a_scatter_through_windows_drops_what_is_outside(home, add, dtype):
    def write(block, buffer, x, ids, start):
        for step in block.walk(t=3):
            window = buffer.within("m", start, until=5).within("n", start - 1)
            put(window.take("m", ids[step], fill=0), x[step], add)

    kernel, file = through(home, dtype, write), None
    x, ids = np.round(4 * normal(7, 3)), np.int32([1, 4, 1 if add else 2, -1, 0, 6, 3])
    for start in (-2, 0, 1, 2, 2**31 - 1):
        wanted = np.ones((6, 3), "f4")
        for (t, n), cell in np.ndenumerate(x):
            row, column = int(ids[t]) + start, n + start - 1
            if 0 <= ids[t] < 6 and 0 <= row < 5 and 0 <= column < 3:
                wanted[row, column] = wanted[row, column] * add + cell
        traced = kernel.trace(x, ids, np.int32(start), m=6)
        file = file or loaded(traced)
        np.testing.assert_array_equal(run_exported(traced, file).astype("f4"), wanted)


@pytest.mark.parametrize("add", [False, True])
@pytest.mark.parametrize("home", BUFFERS)
def test_a_store_through_a_window_on_a_tile_and_on_one_position(home, add):
    def write(block, buffer, x, ids, start):
        for step in block.walk("m", n=2):
            cells = buffer.within("m", start).within("n", -start, until=4)[step]
            put(cells, x[step].sum("t") * step.index("m"), add)

    kernel, x, file = through(home, "f32", write), normal(2, 5), None
    for start in (-9, -1, 0, 2):
        wanted = np.ones((3, 5), "f4")
        for m, n in np.ndindex(3, 5):
            if 0 <= m + start < 3 and 0 <= n - start < 4:
                wanted[m + start, n - start] = add + x[:, n].sum() * m
        traced = kernel.trace(x, np.int32([0, 0]), np.int32(start), m=3)
        file = file or loaded(traced)
        assert_close(run_exported(traced, file), wanted)


@pytest.mark.parametrize("home", BUFFERS)
def test_two_gathers_are_written_and_read_again(home):
    def write(block, buffer, x, ids, start):
        cells = buffer.take("m", ids, fill=7).take("n", ids // 2)
        cells += x.sum("n")
        cells *= 2

    x, ids = normal(4, 3), np.int32([0, 2, 4, 2])
    wanted = jnp.ones((3, 3)).at[ids, ids // 2].add(x.sum(1), mode="drop")
    wanted = wanted.at[ids[:2], ids[:2] // 2].multiply(2)
    assert_close(run_exported(through(home, "f32", write).trace(x, ids, np.int32(0), m=3)), wanted)


@pytest.mark.parametrize("form", ["array", "view", "staged", "repeated", "empty"])
def test_a_take_from_windows_shows_its_fill_over_their_zeros(form):
    @tx.kernel("... m n, ... t n -> ... t n")
    def kernel(x, ids, out):
        for block in tx.parallel(t=2):
            table = x.stage() if form == "staged" else x
            out[block] = table.within("m", 1).within("n", -1).take("m", ids[block], fill=9)

    x = normal(1 if form == "repeated" else 2, 0 if form == "empty" else 4, 3)
    ids = np.random.default_rng(0).integers(-1, 6, (2, 5, 3), "i4")
    moved = np.broadcast_to(np.pad(x, [(0, 0), (0, 7), (1, 0)])[:, 1:, :3], (2, len(x[0]) + 6, 3))
    wanted = np.where((ids >= 0) & (ids < len(x[0])), np.take_along_axis(moved, ids, 1), 9)
    traced = kernel.trace(tx.View(x) if form == "view" else x, ids)
    got = loaded(traced)["kernels"]().run(x, ids) if form == "empty" else run_exported(traced)
    np.testing.assert_array_equal(got, wanted)


@tx.kernel("t d, t -> s d!")
def update(new, slots, cache, *, bt=2):
    for block in tx.parallel(t=bt):
        cache.take("s", slots[block])[...] += new[block]


def test_an_updated_operand_is_returned_and_the_argument_stays_as_it_was():
    new, slots, old = normal(3, 2), np.int32([4, 0, 4]), normal(2, 5).T
    file, kept = loaded(update.trace((1, 1), slots[:1], cache=(1, 1))), old.copy()
    got = run_exported(update.trace(new, slots, cache=old), file)
    assert_close(got, jnp.asarray(old).at[slots].add(new))
    file["kernels"]().run(new, slots, kept)
    np.testing.assert_array_equal(kept, old)
    for stray in (-1, 5):
        with pytest.raises(IndexError, match=f"Position {stray} is outside .* nothing wraps"):
            file["kernels"]().run(new, np.int32([0, stray, 1]), old)


@pytest.mark.slow
def test_executables_and_servers_update_a_copy(tmp_path):
    new, slots, old = np.float32([[5]]), np.int32([1]), np.float32([[1], [2]])
    traced = update.trace(new, slots, cache=old)
    command = [sys.executable, traced.export(tmp_path / "once.py", "executable"), "-r", "2"]
    printed = subprocess.check_output(command, input=b"[[5]] [1] [[1], [2]]", timeout=60)
    assert printed == b"[[1.0f32], [7.0f32]]\n"
    program = traced.export(tmp_path / "served.py", "server")
    with futhark_server.Server(sys.executable, str(program)) as server:
        for name, value in {"new": new, "slots": slots, "old": old}.items():
            server.put_value(name, value)
        server.cmd_call("update", "now", "new", "slots", "old")
        assert [server.get_value(name).tolist() for name in ("old", "now")] == [
            [[1], [2]],
            [[1], [7]],
        ]


def test_a_renamed_axis_keeps_its_own_size_and_edge():
    @tx.kernel("t d -> t")
    def pairs(x, out, *, bt=4):
        for block in tx.parallel(t=bt):
            near = tx.dot(x[block], x[block].rename(t="s").stage(), over="d").sum("s")
            out[block] = near + tx.dot(x[block], x.rename(t="all"), over="d").sum("all")

    x, file = normal(10, 3), loaded(pairs.trace((2, 2)))
    near = np.concatenate([(each @ each.T).sum(1) for each in np.split(x, [4, 8])])
    assert_close(run_exported(pairs.trace(x), file), near + (x @ x.T).sum(1))


def test_axes_that_a_rename_lines_up_keep_their_sizes():
    @tx.kernel("m, n -> ")
    def inner(x, y, out):
        out[...] = (x.rename(m="s") * y.rename(n="s")).sum("s")

    run, x = loaded(inner.trace((3,), (3,)))["kernels"]().run, normal(3)
    assert_close(run(x, x), x @ x)
    with pytest.raises(ValueError, match="n is 3 as fixed at export"):
        run(x, x[:1])


@pytest.mark.parametrize("function", [jnp.add, jnp.logaddexp, lambda a, b: a])
def test_scans_in_a_reversed_walk(function):
    @tx.kernel("m n -> m n")
    def kernel(x, out):
        for block in tx.parallel():
            count = block.zeros("")
            for step in reversed(block.walk("m", n=5)):
                tile = x[step].load()
                ways = tile.scan("n", function) - 2 * tile.scan("n", function, reverse=True)
                out[step] = ways + count
                count += 1

    def ways(x):
        return sum(k * jax.lax.associative_scan(function, x, k < 0, axis=1) for k in (1, -2))

    x = normal(2, 8)
    wanted = np.hstack([ways(x[:, :5]) + np.c_[[3, 1]], ways(x[:, 5:]) + np.c_[[2, 0]]])
    assert_close(run_exported(kernel.trace(x)), wanted)


@pytest.mark.parametrize(
    "order",
    [
        lambda loop: loop.grouped(m=2),
        lambda loop: loop.grouped(n=2),
        lambda loop: loop.ordered(lambda block: block * 7 % 30),
    ],
)
def test_blocks_start_in_the_order_of_the_replay(order):
    @tx.kernel("b m n -> b m n")
    def kernel(x, out):
        for block in order(tx.parallel("b", m=2, n=1)):
            out[block] = x[block]

    x, offsets = normal(2, 9, 3), []
    file = loaded(traced := kernel.trace(x))
    memory = file["Memory"](copies={("global", "global"): lambda to, _: offsets.append(to.offset)})
    file["kernels"](memory=memory).run(x)
    starts = dict.fromkeys(27 * e.at["b"] + 6 * e.at["m"] + e.at["n"] for e in traced.replay())
    assert offsets == list(starts) != sorted(starts)


def test_a_listed_order_inside_a_ragged_tile_and_its_fixed_sizes():
    @tx.kernel("n -> n")
    def kernel(x, out, *, bn=2):
        for block in tx.parallel(n=8):
            for warp in block.parallel(n=bn).ordered(lambda number: 3 - number):
                out[warp] += x[warp]

    file = loaded(traced := kernel.trace(x := normal(11)))
    assert_close(run_exported(traced, file), x)
    assert file["kernels"].fixed_tile_sizes == {"run.bn": 2}
    assert "Fixed at export: n = 11." in file["kernels"].run.__doc__


def test_a_long_order_fills_its_lines(tmp_path):
    @tx.kernel("n -> n")
    def kernel(x, out):
        for block in tx.parallel("n").ordered(lambda number: number * 7 % 1000):
            out[block] = x[block]

    traced = kernel.trace(x := normal(1000))
    lines = traced.export(tmp_path / "a.py").read_text().splitlines()
    assert len(lines) < 500 and max(map(len, lines)) <= 100
    assert_close(run_exported(traced), x)


def test_argmax_and_argmin_give_the_first_best_or_the_first_nan():
    @tx.kernel("m n -> m, m", dtype="i32")
    def kernel(x, high, low):
        for block in tx.parallel(m=3):
            high[block], low[block] = x[block].argmax("n"), x[block].argmin("n")

    floats = np.float32([[1, 5, 5, 1], [0, np.nan, 9, np.nan], [-np.inf] * 4, [3, 2, 1, np.inf]])
    for x in (floats, floats > 2, np.int8([[-128, 127, 127]])):
        np.testing.assert_array_equal(run_exported(kernel.trace(x)), [x.argmax(1), x.argmin(1)])


def test_random_numbers_have_the_bits_of_xla():
    @tx.kernel(" -> b m n", dtype="f32")
    def noise(out):
        for block in tx.parallel("b", m=2):
            out[block] = block.random("b m n", 2**32 - 5)

    traced = noise.trace(b=2, m=5, n=7)
    np.testing.assert_array_equal(run_exported(traced), traced._run())


def test_tf32_rounds_to_ten_bits_with_ties_to_even():
    @tx.kernel("m k, k n -> m n")
    def product(a, b, c):
        c[...] = tx.dot(a.astype("tf32").stage(), b.astype("tf32"), over="k")

    a = np.float32([[1 + 2**-12, 1 + 2**-11, 1 + 3 * 2**-11, 1 + 2**-10]])
    got = run_exported(product.trace(a, np.eye(4, dtype="f4")))
    assert got.tolist() == [[1, 1, 1 + 2**-9, 1 + 2**-10]]


@pytest.mark.parametrize("monoid", ["min", "max"])
def test_a_tropical_product_holds_few_of_its_sums_at_once(monoid):
    @tx.kernel("m j k, j k n -> m n")
    def product(a, b, c):
        c[...] = tx.dot(a, b, over="j k", semiring=f"{monoid},+")

    a, b = normal(256, 1, 512), normal(1, 512, 256)
    traced, best = product.trace(a, b), getattr(np, monoid)
    run = loaded(traced)["kernels"]().run
    tracemalloc.start()
    results = run(a, b), traced.replay().outputs["c"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 256 * 512 * 256 / 4
    for got, m in itertools.product(results, (0, 255)):
        np.testing.assert_array_equal(got[m], best(a[m].T + b[0], 0))
    assert run(a[:1, :0], b[:0, :, :1]) == (np.inf if monoid == "min" else -np.inf)


def test_loops_nest_deeper_than_in_one_python_function():
    @tx.kernel("i j k -> i j k, ")
    def kernel(x, out, total, *, axes):
        def descend(region, count, left):
            if not left:
                out[region] = x[region]
                count += x[region].sum()
            else:
                for inner in region.walk(**dict.fromkeys(axes, 2)):
                    descend(inner, count, left - 1)

        for block in tx.parallel():
            descend(block, count := block.zeros(""), 31)
            total[...] = count

    x = normal(3, 2, 1)
    jax.tree.map(assert_close, run_exported(kernel.trace(x, axes="ij")), (x, x.sum()))
    with pytest.raises(tx.Error, match="nests up to 90"):
        loaded(kernel.trace(x, axes="ijk"))
