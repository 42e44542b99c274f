"""The primitives that keep XLA's gradients cheap, under each of JAX's transformations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tilexplore as tx
from tests.core.kernel_helpers import assert_close, normal
from tilexplore.backends.xla import loops


@tx.kernel("m k, k, m -> m")
def chosen_rows(x, w, slots, out):
    """A loop under a test of data, tiles read through tokens, and a scatter that assigns."""
    for block in tx.parallel("m"):
        with tx.when(slots[block] >= 0):
            acc = block.zeros("")
            for step in block.walk(k=2):
                acc += (tx.apply(jnp.sin, x[step]) * w[step]).sum("k")
            out.take("m", slots[block])[...] = acc * acc


def plainly(x, w, slots):
    return jnp.zeros(3).at[jnp.where(slots < 0, 3, slots)].set((jnp.sin(x) @ w) ** 2, mode="drop")


X, W, SLOTS = normal(3, 5), normal(5), np.int32([[2, -1, 0], [-1, 0, -1]])


def loss(f):
    return lambda *operands: jnp.sum(jnp.cos(f(*operands)))


TRANSFORMS = {
    "grad": lambda f: jax.grad(loss(f), (0, 1))(X, W, SLOTS[0]),
    "jacfwd": lambda f: jax.jacfwd(f, 1)(X, W, SLOTS[0]),
    "hessian": lambda f: jax.hessian(loss(f), 1)(X, W, SLOTS[0]),
    "grad of grad": lambda f: jax.grad(loss(jax.grad(loss(f))), 1)(X, W, SLOTS[0]),
    "grad of jvp": lambda f: jax.grad(
        loss(lambda w: jax.jvp(lambda w: f(X, w, SLOTS[0]), [w], [w])[1])
    )(W),
    "grad of vmap": lambda f: jax.grad(loss(jax.vmap(f, (None, 1, None))), (0, 1))(
        X, normal(5, 2), SLOTS[0]
    ),
    "grad of vmap of the test": lambda f: jax.grad(loss(jax.vmap(f, (None, None, 0))))(X, W, SLOTS),
    "vmap of grad": lambda f: jax.vmap(jax.grad(loss(f)), (None, None, 0))(X, W, SLOTS),
}


@pytest.fixture(autouse=True)
def tokens_for_all(monkeypatch):
    monkeypatch.setattr(loops, "TOKEN_CELLS", 1)


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_a_transformed_kernel_agrees_with_jax(transform):
    ours, theirs = (jax.jit(lambda f=f: transform(f))() for f in (chosen_rows, plainly))
    jax.tree.map(assert_close, ours, theirs)


def equations(jaxpr):
    for each in jaxpr.eqns:
        yield each
        for inner in jax.extend.core.jaxprs_in_params(each.params):
            yield from equations(inner)


def test_a_test_around_a_loop_passes_on_no_whole_operand_but_its_gradient():
    traced = jax.make_jaxpr(jax.grad(loss(chosen_rows), (0, 1)))(normal(3, 8), normal(8), SLOTS[0])
    tests = [each for each in equations(traced.jaxpr) if each.primitive.name == "cond"]
    large = [v.aval.shape for each in tests for v in each.outvars if 8 in v.aval.shape]
    assert sorted(large) == [(3, 8), (8,)]


@pytest.mark.parametrize("operands", [0, 2, (0, 1, 2)])
def test_a_gradient_saves_no_operand_at_every_step(operands):
    causal = jax.grad(lambda *x: tx.kernels.attention(*x, causal=True, bq=8, bk=8).sum(), operands)
    traced = jax.make_jaxpr(causal)(*[jax.ShapeDtypeStruct((1, 256, 1, 8), "float32")] * 3)
    assert max(v.aval.size for each in equations(traced.jaxpr) for v in each.outvars) <= 2 * 256 * 8


def test_a_block_of_split_keys_walks_only_its_own():
    shapes = [jax.ShapeDtypeStruct((1, n, 1, 8), "float32") for n in (1, 84, 84)]

    def split(*operands):
        return tx.kernels.attention_split_kv(*operands, None, [50], splits=3, bk=4)

    found = equations(jax.make_jaxpr(split)(*shapes).jaxpr)
    assert {each.params["length"] for each in found if each.primitive.name == "scan"} == {3, 7}


@pytest.mark.parametrize("name", ["matmul", "attention", "grouped", "append"])
def test_a_kernel_and_its_gradient_run_inside_shard_map(name):
    kernels, rng = tx.kernels, np.random.default_rng(0)
    own, common = rng.normal(size=(2, 260, 1, 260)).astype("f4"), np.ones((260, 1, 260), "f4") / 9
    function = {
        "matmul": lambda x, y: kernels.matmul(x[0, :, 0], y[:, 0]),
        "attention": lambda x, y: kernels.attention(x[0], y, x[0], causal=True),
        "grouped": lambda x, y: kernels.grouped_matmul(x[0, :, 0], y.swapaxes(0, 1), [70]),
        "append": lambda x, y: kernels.kv_cache_append(x[0, :40], y[:40], 3, y, y)[0],
    }[name]
    mesh, spec = jax.sharding.Mesh(np.array(jax.devices()[:2]), ["x"]), jax.sharding.PartitionSpec
    specs = {"in_specs": (spec("x"), spec()), "out_specs": spec("x")}
    sharded = jax.shard_map(function, mesh=mesh, check_vma=False, **specs)
    ours, theirs = (
        jax.jit(jax.value_and_grad(lambda *given, f=f: (f(*given) ** 2).mean(), (0, 1)))(
            own, common
        )
        for f in (sharded, lambda x, y: jnp.concatenate([function(x[:1], y), function(x[1:], y)]))
    )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-3, 1e-6), ours, theirs)
