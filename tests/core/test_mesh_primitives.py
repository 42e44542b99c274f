"""Each primitive that depends on data or on order equals one device on a mesh, or is refused."""

import functools
import itertools
import os
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh

import tilexplore as tx
from tests.core.kernel_helpers import assert_close, assert_same_function, normal

K, shard = tx.kernels, tx.mesh.shard
MESH = Mesh(np.reshape(jax.devices("cpu")[::-1], (2, 4)), ("x", "y"))
X, ROWS, OLD = normal(4, 16), normal(16, 4), normal(6, 4)
IDS = np.int32([5, 0, 2, 2, 1, 5, 0, 3, 3, 3, 1, 0, 2, 5, 5, 1])
LENGTHS = np.int32([0, 5, 16, 9])


@tx.kernel("b k, b -> b")
def sums_up_to(x, lengths, out, *, has_window=False):
    for block in tx.parallel("b"):
        row = x[block].within("k", 0, until=lengths[block]) if has_window else x[block]
        for step in reversed(block.walk(k=2)):
            with tx.when(step.start("k") < lengths[block]):
                out[block] += row[step].sum("k")


@tx.kernel("t d, t -> v d!")
def scatter(rows, ids, table, *, how="add", bt=2):
    for block in tx.parallel():
        for step in block.walk(t=bt):
            if how == "add":
                table.take("v", ids[step])[...] += rows[step]
            elif how == "window":
                table.within("v", ids[step].max("t"))[...] += rows[step].sum("t")
            elif how == "max":
                table[...] = tx.apply(jnp.maximum, table, rows[step].max("t"))
            elif how == "doubled":
                table[...] += 2 * table + rows[step].sum("t")
            else:
                table.take("v", ids[step])[...] = rows[step]


@tx.kernel("m n -> m n")
def by_tile(x, out, *, body, bn=2, order=lambda tiles: tiles):
    for block in order(tx.parallel(m=2, n=bn)):
        out[block] = body(x[block], block)


@tx.kernel("m n -> m n")
def by_row(x, out, *, body):
    for block in tx.parallel(m=2):
        out[block] = body(x[block], block)


def cumsum(tile, block):
    return tile.scan("n", jnp.add, reverse=True)


def best(tile, block):
    return tile * (tile.argmax("n") + 100 * tile.argmin("n"))


def noisy(tile, block):
    return tile * block.random("m n", 7)


def outer(tile, block):
    return tx.dot(tile * tile.rename(n="s"), tile.rename(n="s"), over="s")


def shifted(tile, block):
    return tile.within("m", (tile.sum() > 0).astype("i32"))


def grouped(tiles):
    return tiles.grouped(n=3)


def backwards(tiles):
    return tiles.ordered(lambda number: 15 - number)


def qkv(length):
    return [normal(2, length, 2, 2, seed=seed) for seed in range(3)]


def with_lengths(f, q, k, v):
    return f(q, k, v, None, None, np.int32([7, 12]), np.int32([9, 2]), bq=2, bk=4)


# A kernel, its axes, and a function of it and of the operands that have gradients.
ACCEPTED = {
    "test": (sums_up_to, {"b": "x", "k": "y"}, lambda f, x: f(x, LENGTHS), [X]),
    "window": (sums_up_to, {"b": "y"}, lambda f, x: f(x, LENGTHS, has_window=True), [X]),
    "lengths": (K.attention, {"batch0": "x", "q": "y"}, with_lengths, qkv(12)),
    "scatter": (
        K.embedding_gradient,
        {"t": "y", "d": "x"},
        lambda f, rows: f(rows, IDS, vocabulary=6, bt=3),
        [ROWS],
    ),
    **{
        f"in place, {how}": (
            scatter,
            {"t": "y", "d": "x"},
            lambda f, rows, old, how=how: f(rows, IDS, table=old, how=how),
            [ROWS, OLD],
        )
        for how in ("add", "window", "max")
    },
    "append": (
        K.kv_cache_append,
        {"batch0": "x"},
        lambda f, new, old: f(new, -new, np.int32([4, 1]), key_cache=old, value_cache=2 * old),
        [qkv(2)[0], qkv(6)[0]],
    ),
    "rename": (K.attention_linear, {"h": "x"}, lambda f, *x: f(*x, chunk=2), qkv(5)),
    "groups": (
        K.grouped_matmul,
        {"m": "y", "k": "x"},
        lambda f, a, b: f(a, b, np.int32([5, 0, 9]), bm=2),
        [ROWS, normal(3, 4, 2)],
    ),
    **{
        body.__name__: (by_tile, {"m": "x", "n": "y"}, lambda f, x, b=body: f(x, body=b), [X])
        for body in (cumsum, best)
    },
    "random, grouped": (
        by_tile,
        {"m": "x", "n": "y"},
        lambda f, x: f(x, body=noisy, bn=3, order=grouped),
        [X],
    ),
}


@pytest.mark.parametrize("name", ACCEPTED)
def test_a_mesh_equals_one_device_in_value_and_gradient(name):
    kernel, axes, call, operands = ACCEPTED[name]
    ours, theirs = (functools.partial(call, f) for f in (shard(kernel, MESH, **axes), kernel))
    assert_same_function(ours, theirs, *operands)


def test_a_test_of_data_that_all_tiles_share_does_not_need_them_to_divide():
    operands = ROWS, normal(3, 4, 6), np.int32([5, 0, 9])
    assert_close(shard(K.grouped_matmul, MESH, n="x")(*operands), jax.lax.ragged_dot(*operands))


def test_a_listed_order_serves_along_axes_that_stay_whole():
    @tx.kernel("b n -> b n")
    def doubled(x, out):
        for row in tx.parallel("b"):
            for block in backwards(row.parallel(n=1)):
                out[block] = 2 * x[block]

    assert_close(shard(doubled, MESH, b="y")(X), 2 * X)


def test_old_cells_count_once_and_a_narrow_sum_is_rounded_once():
    rows, old = jnp.array([[256], [1], [1], [-256]], "bfloat16"), jnp.ones((1, 1), "bfloat16")
    assert shard(scatter, MESH, t="y")(rows, np.zeros(4, "i4"), table=old).item() == 3


def test_a_stray_position_on_one_device_is_reported():
    with pytest.raises(tx.Error, match="outside its tile"):
        shard(scatter, MESH, t="y")(ROWS, np.where(np.arange(16) == 13, 6, IDS), table=OLD)


@tx.kernel("m n -> m")
def if_positive(x, out):
    with tx.when(x.max() > 0):
        out[...] = x.sum("n")


@tx.kernel("m n k -> m n")
def transposing(x, out):
    for block in tx.parallel():
        for step in block.walk(k=1):
            out[...] = out.rename(m="n", n="m") + x[step].sum("k")


@tx.kernel("m k, t -> v")
def extremes_added(x, ids, out):
    out.take("v", ids)[...] += x.max()


@tx.kernel("t, s -> s")
def relabelled(x, y, out):
    for block in tx.parallel(s=2):
        out[block] = y[block] + x.rename(t="s")[block].rename(s="u").sum("u")


SCATTERED = [ROWS, IDS]


@pytest.mark.parametrize(
    ("kernel", "axis", "operands", "keywords", "words"),
    [
        (sums_up_to, "k", [X, LENGTHS], {"has_window": True}, "within may read .* along k"),
        (if_positive, "n", [X], {}, "result over all of n"),
        (scatter, "v", SCATTERED, {"table": (8, 4)}, "take may write .* along v"),
        (scatter, "v", SCATTERED, {"table": (8, 4), "how": "window"}, "within may write"),
        (scatter, "t", SCATTERED, {"table": OLD, "how": "set"}, "assign .* through take"),
        (scatter, "t", SCATTERED, {"table": OLD, "how": "doubled"}, "result over all of t"),
        (scatter, "t", SCATTERED, {"table": OLD, "how": "window", "bt": 3}, "tiles of 3 do not"),
        (extremes_added, "k", [X, IDS], {"v": 6}, "result over all of k"),
        (by_tile, "n", [X], {"body": outer}, "rename between n and s"),
        (relabelled, "s", [(16,), (16,)], {}, "rename between s and"),
        (relabelled, "s", [(4,), (16,)], {}, "rename between s and"),
        (transposing, "k", [(2, 2, 8)], {}, "result over all of k"),
        (by_row, "n", [X], {"body": cumsum}, "scan needs a result over all of n"),
        (by_tile, "n", [X], {"body": cumsum, "bn": 8}, "tiles of 8 do not divide"),
        (by_row, "n", [X], {"body": best}, "argmax or argmin needs a result over all of n"),
        (by_tile, "n", [X], {"body": best, "bn": 3}, "tiles of 3 do not divide"),
        (by_tile, "n", [X], {"body": noisy, "order": backwards}, "ordered lists the tiles"),
    ],
)
def test_what_would_be_wrong_is_refused_by_name(kernel, axis, operands, keywords, words):
    with pytest.raises(tx.Error, match=f"(?s){words}.*test_mesh_primitives.py"):
        shard(kernel, MESH, **{axis: "y"}).trace(*operands, **keywords)


def test_the_cost_of_a_named_device_is_exact_for_its_data():
    traced = shard(sums_up_to, {"y": 4}, b="y").trace(X, LENGTHS, has_window=True)
    costs = [traced.cost(device=device) for device in range(4)]
    assert [cost.read_from["x"] for cost in costs] == (4 * LENGTHS).tolist()
    assert traced.cost().is_upper_bound and not costs[0].is_upper_bound


SOURCES = {
    "plain": lambda tile, step: tile,
    "scan along n": cumsum,
    "scan along m": lambda tile, step: tile.scan("m", jnp.add),
    "argmax": best,
    "random": noisy,
    "edge": lambda tile, step: tile * step.stop("n") / 16,
    "rename": lambda tile, step: (tile * tile.rename(m="s")).sum("s"),
    "window from data": shifted,
    "gather": lambda tile, step: tile.take("m", (tile.sum("m") > 0).astype("i32")) + 0 * tile,
}


def sink(how, out, tile, step):
    if how == "add":
        out += tile.sum("n")
    elif how == "max":
        out[...] = tx.apply(jnp.maximum, out, tile.max("n"))
    elif how == "scatter by cell":
        out.take("m", (tile > 0).astype("i32"))[...] += tile
    elif how in ("scatter sums", "scatter maxima"):
        reduced = tile.sum("n") if how == "scatter sums" else tile.max("n")
        out.take("m", step.coords("m") // 2)[...] += reduced
    elif how == "count":
        out.take("m", step.coords("n") % 3)[...] += 1
    elif how == "window":
        out.within("m", step.index("n") % 2)[...] += tile.sum("n")
    elif how == "test of an edge":
        with tx.when(tile.sum() * 0 + step.stop("n") > 6):
            out += tile.sum("n")
    elif how == "count tiles":
        out += step.stop("n") - step.start("n") > 2
    elif how == "assign":
        out.within("m", 1)[...] = out + tile.sum("n")
    else:
        with tx.when(tile.sum() > 0):
            out += tile.sum("n")


SINKS = ["add", "max", "window", "assign", "test", "test of an edge", "count", "count tiles"]
SINKS += ["scatter by cell", "scatter sums", "scatter maxima"]


def any_body(x, out, *, source, how, bn, is_reversed):
    for block in tx.parallel():
        steps = block.walk(n=bn) if bn else block.walk()
        for step in reversed(steps) if is_reversed else steps:
            sink(how, out, SOURCES[source](x[step], step), step)


def test_any_mix_of_primitives_is_right_on_a_mesh_or_refused():
    kernels = {False: tx.kernel("m n -> m")(any_body), True: tx.kernel("m n -> m!")(any_body)}
    mixes = list(itertools.product(SOURCES, SINKS, [0, 2, 3], [False, True], kernels))
    count = min(max(int(os.environ.get("TILEXPLORE_EXAMPLES", 0)), 40), len(mixes))
    accepted = 0
    for source, how, bn, is_reversed, is_updated in random.Random(0).sample(mixes, count):
        keywords = {"source": source, "how": how, "bn": bn, "is_reversed": is_reversed}
        keywords |= {"out": normal(4)} if is_updated else {}
        wanted = kernels[is_updated].trace(X, **keywords).replay().outputs["out"]
        try:
            traced = shard(kernels[is_updated], MESH, n="y").trace(X, **keywords)
        except tx.Error as error:
            assert "test_mesh_primitives.py" in str(error)
        else:
            np.testing.assert_allclose(traced._run(), wanted, 1e-4, 1e-3, err_msg=str(keywords))
            accepted += 1
    assert accepted >= 0.4 * count
