"""`kernel.on("triton")` under jit, vmap, shard_map and grad."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec as P

import tilexplore as tx
from tests.on_triton.helpers import HAS_GPU, assert_close, normal
from tilexplore.backends.triton import launch

pytestmark = pytest.mark.usefixtures("triton")
K = tx.kernels


@pytest.fixture
def launches(monkeypatch):
    """The name and the blocks of each launch that is traced."""
    found, name = [], "_on_gpu" if HAS_GPU else "_in_interpreter"
    real = getattr(launch, name)

    def noted(each, *rest):
        found.append((each.name, each.blocks.value))
        return real(each, *rest)

    monkeypatch.setattr(launch, name, noted)
    return found


def scaling():
    @tx.kernel("n, n -> n")
    def scaled(x, w, out, *, size=4):
        for block in tx.parallel(n=size):
            out[block] = x[block] * x[block] * w[block]

    return scaled


def test_a_plain_call_stays_on_xla(launches):
    kernel, x = scaling(), normal(10)
    assert_close([kernel(x, x), kernel.on("triton").on("xla")(x, x)], [x**3, x**3])
    assert not launches
    assert_close(jax.jit(kernel.on("triton"))(x, x), x**3)
    assert launches == [("scaled_kernel", 3)]


def test_vmap_is_one_launch_with_more_blocks(launches):
    x, w = normal(2, 5, 10), normal(10)
    twice = jax.vmap(jax.vmap(scaling().on("triton"), (0, None)), (1, None))
    assert_close(twice(x, w), (x * x * w).swapaxes(0, 1))
    assert launches[-1] == ("scaled_kernel", 30)


def test_vmap_over_data_views_and_updates():
    rows, ids = normal(5, 3), np.array([[0, 1, 1, 3, 2], [3, 3, 3, 0, 0]], "i4")
    added = jax.vmap(lambda i: K.embedding_gradient.on("triton")(rows, i, vocabulary=4))(ids)
    assert_close(added, np.stack([jnp.zeros((4, 3)).at[i].add(rows) for i in ids]))
    x = normal(2, 4, 32)
    for make in tx.View, lambda each: tx.quantize(each, "q8_0"):
        ours, theirs = (
            jax.vmap(lambda e, k=k, m=make: k(m(e).T))(x) for k in (K.copy.on("triton"), K.copy)
        )
        assert_close(ours, theirs)
    new, cache = normal(2, 1, 2), normal(6, 1, 2)
    ours, theirs = (
        jax.vmap(lambda n, k=k: k(new, new, n, key_cache=cache, value_cache=cache))(jnp.arange(3))
        for k in (K.kv_cache_append.on("triton"), K.kv_cache_append)
    )
    assert_close(ours, theirs)


def test_shard_map_gives_each_device_its_part_and_its_gradient():
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:2]), ["x"])
    kernel, x, w = scaling().on("triton"), normal(12), normal(12 // mesh.size)
    sharded = jax.shard_map(kernel, mesh=mesh, in_specs=(P("x"), P()), out_specs=P("x"))
    assert_close(jax.jit(sharded)(x, w), x * x * np.tile(w, mesh.size))
    gradient = jax.grad(lambda w: sharded(x, w).sum())(w)
    assert_close(gradient, (x * x).reshape(mesh.size, -1).sum(0))


def test_the_gradient_falls_back_to_xlas():
    x, labels = normal(2, 5, 7), np.array([[0, 6, -1, 2, 2]] * 2, "i4")
    ours, theirs = (
        jax.grad(lambda x, k=k: (jax.vmap(k)(x, labels) ** 2).sum())(x)
        for k in (K.cross_entropy.on("triton"), K.cross_entropy)
    )
    assert_close(ours, theirs)


def test_a_backward_function_runs_its_kernels_on_triton(launches):
    kernel, x, w = scaling(), normal(10), normal(11)[1:]

    @tx.kernel("n, n, n -> n")
    def triple(a, b, c, out):
        for block in tx.parallel(n=16):
            out[block] = a[block] * b[block] * c[block]

    @kernel.backward
    def gradients(gradient, output, x, w, *, size):
        return (2 * triple(gradient, x, w), None) if size == 4 else NotImplemented

    def both(**keywords):
        return jax.grad(lambda *x: kernel.on("triton")(*x, **keywords).sum(), (0, 1))(x, w)

    assert_close(both(), (2 * x * w, 0 * w))
    assert ("triple_kernel", 1) in launches
    assert_close(both(size=8), (2 * x * w, x * x))
    for wrong, gave in (lambda g: (g[1:], g), r"\(9,\), \(10,\)"), (lambda g: g, r"\(10,\)"):
        kernel.backward(lambda gradient, *_, size, wrong=wrong: wrong(gradient))
        with pytest.raises(tx.Error, match=rf"each of x \(10,\), w \(10,\), but gave \[{gave}\]"):
            both()


def test_a_stray_position_is_reported_and_never_wraps():
    with pytest.raises(tx.Error, match="nothing wraps round"):
        K.embedding_gradient.on("triton")(normal(2, 3), [0, -1], vocabulary=4)


def test_check_runs_what_triton_runs(launches):
    assert K.softmax.on("triton").check(normal(3, 11), bm=2)
    assert launches == [("softmax_kernel", 2)]


@pytest.mark.skipif(HAS_GPU, reason="It needs a machine with no GPU")
def test_with_no_gpu_it_says_what_can_be_done(monkeypatch):
    x = np.ones((16, 16), jnp.bfloat16)
    with pytest.raises(tx.Error, match="interpreter multiplies bf16 wrongly"):
        K.matmul.on("triton")(x, x)
    monkeypatch.delenv("TRITON_INTERPRET")
    with pytest.raises(tx.Error, match=r'only a cpu.*compile\("H100"\).*TRITON_INTERPRET=1'):
        K.copy.on("triton")(x)
    with pytest.raises(tx.Error, match='"xla" or "triton", not \'cuda\''):
        K.copy.on("cuda")
