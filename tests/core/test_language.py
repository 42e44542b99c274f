"""Each construct of the kernel language, in all three back ends, against NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from jax.experimental import checkify

import tilexplore as tx
from tests.core.kernel_helpers import (
    assert_back_ends_give,
    assert_close,
    assert_cost_is_what_replay_counts,
    assert_same_function,
    compiling,
    normal,
)


@pytest.mark.parametrize("monoid", ["sum", "prod", "max", "min"])
@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_cells_past_the_edge_do_not_exist(monoid, dtype):
    @tx.kernel("n -> n")
    def by_tile(x, out):
        for block in tx.parallel(n=4):
            out[block] = getattr(x[block], monoid)("n")

    x = np.array([1, 1, 1, 1, -2, -3], dtype) * (-1 if monoid == "min" else 1)
    wanted = np.repeat([getattr(x[:4], monoid)(), getattr(x[4:], monoid)()], [4, 2])
    assert_back_ends_give(wanted, by_tile, x)


@pytest.mark.parametrize("monoid", ["min", "max"])
@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_tropical_products(monoid, dtype):
    @tx.kernel("m k, k n -> m n")
    def paths(a, b, out):
        for block in tx.parallel(m=2, n=3):
            best = block.full("m n", 999 if monoid == "min" else -999, dtype)
            for step in block.walk(k=3):
                found = tx.dot(a[step], b[step], over="k", semiring=f"{monoid},+")
                best[...] = tx.apply(getattr(jnp, monoid + "imum"), best, found)
            out[block] = best

    a, b = (9 * normal(5, 7)).astype(dtype), (9 * normal(7, 4)).astype(dtype)
    assert_back_ends_give(getattr(a[:, :, None] + b, monoid)(1), paths, a, b)


@tx.kernel("m n -> m n")
def nested(x, out, *, levels, limit):
    """exp(x) over its row's sum, left of a diagonal, under any nest of loops."""

    def descend(region, rest, body):
        if not rest:
            return body(region)
        axis, tile, kind = rest[0]
        for inner in getattr(region, kind)(**{axis: tile}):
            descend(inner, rest[1:], body)
        return None

    for block in tx.parallel(m=levels[0][1]):
        total, rows = block.zeros("m"), x[block].stage(pad=1)

        def add(tile, total=total, rows=rows):
            with tx.when(tile.start("n") < tile.stop("m") + limit):
                seen = tile.coords("n") <= tile.coords("m") + limit
                total[tile] += tx.apply(jnp.where, seen, tx.apply(jnp.exp, rows[tile]), 0).sum("n")

        def divide(tile, total=total, rows=rows):
            out[tile] = tx.apply(jnp.exp, rows[tile]) / total[tile]

        descend(block, levels[1:], add)
        descend(block, levels[1:], divide)


@st.composite
def nests(draw):
    tile, levels = {"m": draw(st.integers(1, 3)), "n": draw(st.integers(1, 3))}, []
    for axis in draw(st.lists(st.sampled_from("mn"), max_size=4)):
        levels.insert(0, (axis, tile[axis], draw(st.sampled_from(["walk", "parallel"]))))
        tile[axis] *= draw(st.integers(1, 3))
    return (("m", tile["m"], "parallel"), *levels)


def shares(x, limit):
    return jnp.exp(x) / jnp.tril(jnp.exp(x), limit).sum(1, keepdims=True)


@given(st.integers(0, 11), st.integers(1, 11), nests(), st.integers(0, 5))
def test_cost_is_exact_under_any_nest(m, n, levels, limit):
    x = normal(m, n)
    replay = assert_cost_is_what_replay_counts(nested.trace(x, levels=levels, limit=limit))
    weights = np.exp(x)
    assert_close(replay.outputs["out"], weights / np.tril(weights, limit).sum(1, keepdims=True))


@compiling
@given(st.integers(1, 14), st.integers(1, 14), nests(), st.integers(0, 5))
@example(9, 9, (("m", 8, ""), ("n", 8, "walk"), ("m", 2, "parallel"), ("n", 2, "parallel")), 0)
def test_any_nest_has_the_right_values_and_gradients(m, n, levels, limit):
    ours = lambda x: nested(x, levels=levels, limit=limit)  # noqa: E731
    assert_same_function(ours, lambda x: shares(x, limit), normal(m, n))


def test_an_empty_inner_tile_leaves_gradients_finite():
    @tx.kernel("m n, n -> m n")
    def scaled(x, w, out):
        for block in tx.parallel(m=8):
            total = block.zeros("m")
            for warp in block.parallel(m=2):
                total[warp] = tx.apply(jnp.exp, x[warp]).sum("n")
            out[block] = w / total

    theirs = lambda x, w: w / jnp.exp(x).sum(1, keepdims=True)  # noqa: E731
    assert_same_function(scaled, theirs, normal(9, 3), normal(3))


@tx.kernel("n -> n")
def shifted(x, out, *, tile, start, until, again):
    for block in tx.parallel(n=tile):
        out[block] = x.within("n", start, until).within("n", again)[block]


def window(x, start, until):
    return np.array(
        [x[i + start] if 0 <= i + start < min(until, len(x)) else 0 for i in range(len(x))]
    )


windows = (
    st.integers(0, 9),
    st.integers(1, 5),
    st.integers(-4, 4),
    st.integers(0, 10),
    st.integers(-2, 2),
)


@given(*windows)
def test_a_window_reads_only_what_is_inside(n, tile, start, until, again):
    x = np.arange(1, n + 1, dtype=np.float32)
    traced = shifted.trace(x, tile=tile, start=start, until=until, again=again)
    wanted = window(window(x, start, until), again, n)
    assert assert_cost_is_what_replay_counts(traced).outputs["out"].tolist() == wanted.tolist()
    assert traced.cost().read["global"] == 4 * np.count_nonzero(wanted)


@compiling
@given(*windows)
def test_a_window_in_xla(n, tile, start, until, again):
    x = np.arange(1, n + 1, dtype=np.float32)
    got = shifted(x, tile=tile, start=start, until=until, again=again)
    assert got.tolist() == window(window(x, start, until), again, n).tolist()


def test_a_window_may_move_with_the_loop_and_stays_inside_its_tile():
    @tx.kernel("m n -> m n")
    def skewed(x, out):
        for row in tx.parallel("m", n=4):
            out[row] = x[row].stage().within("n", row.index("m") % 2)

    x = np.arange(1, 13, dtype=np.float32).reshape(2, 6)
    assert_back_ends_give([[1, 2, 3, 4, 5, 6], [8, 9, 10, 0, 12, 0]], skewed, x)


@tx.kernel("v d, b t -> b t d")
def embed(table, ids, out, *, fill=None):
    for block in tx.parallel("b", t=2, d=3):
        out[block] = table[block].take("v", ids[block], fill=fill)


def test_take_reads_at_positions_held_in_a_tile():
    table, ids = normal(6, 4), np.array([[5, 0, 2], [2, 2, 1]])
    assert_back_ends_give(table[ids], embed, table, ids)
    assert_same_function(lambda t: embed(t, ids), lambda t: t[ids], table)
    assert_back_ends_give(
        [[[-1] * 4, [-1] * 4, table[1]]], embed, table, np.array([[6, -1, 1]]), fill=-1
    )


def test_take_out_of_range_is_refused_or_reported():
    table, ids = normal(6, 4), np.array([[1, 2, -1]])
    for run in (embed, lambda *operands: embed.trace(*operands).replay()):
        with pytest.raises(tx.Error, match=r"(?s)nothing wraps.*\.take\("):
            run(table, ids)
    error, got = checkify.checkify(jax.jit(embed))(table, ids)
    assert "outside its tile" in error.get()
    assert not got[0, 2].any()


def test_take_lines_up_with_the_axes_of_its_positions():
    @tx.kernel("m n, m -> m")
    def picked(x, labels, out):
        for block in tx.parallel(m=2):
            out[block] = x[block].take("n", labels[block])

    @tx.kernel("n -> n")
    def butterfly(x, out):
        for block in tx.parallel(n=4):
            out[block] = x[block].load().take("n", block.coords("n") ^ 1, fill=0)

    x = normal(5, 4)
    assert_back_ends_give(x[range(5), [3, 0, 1, 1, 2]], picked, x, np.array([3, 0, 1, 1, 2], "u1"))
    assert_back_ends_give([1, 0, 3, 2, 5, 4, 0], butterfly, np.arange(7.0))


def test_split_axes_scalars_optional_operands_and_several_outputs():
    @tx.kernel("m (g i), g, , m (g i)? -> m (g i), m, g?", dtype=("f32", "i32", "f32"))
    def scale(x, scales, factor, bias, out, count, sums):
        for block in tx.parallel("g", m=2):
            tile = x[block] * scales[block] * factor
            out[block] = tile if bias is None else tile + bias[block]
            count[block] += (tile > 0).sum("i")
            if sums is not None:
                sums[block] += tile.sum()

    x, scales, bias = normal(5, 6), normal(2), normal(5, 1)
    wanted = x * scales.repeat(3) * 2
    out, count = scale(x, scales, 2.0)
    assert_close(out, wanted)
    assert count.dtype == "int32"
    assert count.tolist() == (wanted > 0).sum(1).tolist()
    out, _, sums = scale(x, scales, 2.0, bias=bias, sums=True)
    assert_close(out, wanted + bias)
    assert_close(sums, wanted.reshape(5, 2, 3).sum((0, 2)))
    traced = scale.trace(x, scales, 2.0, bias=bias, sums=True)
    assert_cost_is_what_replay_counts(traced)
    assert traced.cost().read_from["bias"] == 2 * 5 * 4


def test_procedural_tiles_and_sizes_given_by_keyword():
    @tx.kernel("-> m n", dtype="i32")
    def table(out):
        for block in tx.parallel(m=2, n=2):
            out[block] = (
                block.coords("m") * tx.size("n") + block.coords("n") + 100 * block.index("n")
            )

    assert_back_ends_give(np.arange(15).reshape(3, 5) + 100 * (np.arange(5) // 2), table, m=3, n=5)


def test_scratch_carries_a_running_sum_across_steps():
    @tx.kernel("m n -> m n")
    def running(x, out):
        for block in tx.parallel(m=3):
            total = block.scratch("m", swizzle=32)
            for step in block.walk("n"):
                total += x[step]
                out[step] = total

    x = normal(5, 6)
    assert_back_ends_give(x.cumsum(1), running, x)
    assert_same_function(running, lambda x: x.cumsum(1), x)


LAYOUTS = [
    {"swizzle": 32},
    {"swizzle": 128, "vector": 4, "depth": 3},
    {"pad": 4, "vector": 2},
    {"layout": "(8,40):(1,9)"},
    {"layout": lambda shape: tx.Swizzled(tx.Layout(shape, (64, 1)), tx.Swizzle(3, 2, 4))},
    {"layout": tx.FunctionMap(lambda m, n: 40 * m + (n + m) % 40, (8, 40))},
]


@pytest.mark.parametrize("options", LAYOUTS)
def test_a_stage_keeps_its_values_under_any_layout(options):
    @tx.kernel("m n -> m n")
    def staged(x, out):
        for block in tx.parallel(m=8, n=40):
            tile = x[block].stage(**options)
            for warp in block.parallel(m=2, n=8):
                out[warp] = tile[warp]

    x = normal(11, 43)
    assert (assert_cost_is_what_replay_counts(staged.trace(x)).outputs["out"] == x).all()


UNARY = (
    "abs sign floor ceil rint round trunc exp exp2 expm1 log log2 log1p sqrt cbrt square sin cos "
    "tan tanh sinh arctan arcsinh isnan isinf isfinite signbit nan_to_num reciprocal sinc"
)
ACTIVATIONS = "relu gelu silu sigmoid softplus elu leaky_relu hard_tanh log_sigmoid mish"
BINARY = "power maximum minimum arctan2 hypot logaddexp copysign fmod mod floor_divide true_divide"
FUNCTIONS = [
    *(getattr(jnp, name) for name in UNARY.split()),
    *(getattr(jax.nn, name) for name in ACTIVATIONS.split()),
    lambda x: jax.nn.gelu(x, approximate=False),
    lambda x: jax.lax.round(x) + jnp.clip(x, -1, 2) ** 3 + jax.lax.stop_gradient(x),
    lambda x: (x * 1e9).astype("int8") + x.astype("bfloat16"),
]
EDGES = np.array([-np.inf, -7.5, -2.5, -1, -0.0, 0, 0.3, 0.5, 1, 2.5, 30, np.inf, np.nan], "f4")


def replayed(function, *operands):
    @tx.kernel("m, n -> m n", dtype="f32")
    def each(a, b, out):
        out[...] = tx.apply(function, *(a, b)[: len(operands)])

    return each.trace(operands[0], operands[-1]).replay().outputs["out"]


def test_numpy_replays_each_elementwise_function_as_jax_computes_it():
    for function in FUNCTIONS:
        wanted = np.asarray(function(jnp.asarray(EDGES)), "f4")
        np.testing.assert_allclose(
            replayed(function, EDGES)[:, 0], wanted, 1e-5, 1e-6, err_msg=str(function)
        )
    whole = np.array([-(2**31), -7, -1, 0, 1, 2, 5, 33], "i4")
    cases = [(name, EDGES) for name in BINARY.split()]
    cases += [
        (name, whole)
        for name in ("floor_divide", "mod", "left_shift", "right_shift", "bitwise_xor")
    ]
    for name, x in cases:
        wanted = np.asarray(getattr(jnp, name)(x[:, None], x), "f4")
        np.testing.assert_allclose(
            replayed(getattr(jnp, name), x, x), wanted, 1e-5, 1e-6, err_msg=name
        )


def test_custom_derivatives_survive():
    @tx.kernel("n -> n")
    def rectify(x, out):
        out[...] = tx.apply(jax.nn.relu, x) * jnp.sqrt(4.0)

    assert jax.jit(jax.grad(lambda x: rectify(x).sum()))(jnp.array([-1.0, 0, 1])).tolist() == [
        0,
        0,
        2,
    ]


def test_when_skips_under_vmap_and_grad():
    @tx.kernel("n -> n")
    def first_half(x, out):
        for block in tx.parallel(n=2):
            with tx.when(~(block.start("n") >= 4) & True):
                out[block] = tx.apply(jnp.sqrt, x[block])

    x = jnp.array([[1.0, 1, 4, 4, -1, -1]] * 2)
    gradient = jax.vmap(jax.grad(lambda x: first_half(x).sum()))
    assert gradient(x)[1].tolist() == [0.5, 0.5, 0.25, 0.25, 0, 0]
    assert " cond[" in str(jax.make_jaxpr(gradient)(x))
