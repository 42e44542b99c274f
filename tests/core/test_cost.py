"""Cost against formulas, replay of one block, and what check reports."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilexplore as tx
from tests.core.kernel_helpers import assert_close, normal

matmul = tx.kernels.matmul
KIB = 1024


@given(st.tuples(*[st.integers(0, 10**7)] * 3), st.tuples(*[st.integers(1, 300)] * 3))
def test_matmul_traffic_follows_the_formula_at_any_size(shape, tile):
    (m, k, n), (bm, bn, bk) = shape, tile
    a, b = (jax.ShapeDtypeStruct(each, "bfloat16") for each in ((m, k), (k, n)))
    cost = matmul.trace(a, b, bm=bm, bn=bn, bk=bk).cost()
    assert cost.read_from == {"a": 2 * m * k * -(-n // bn), "b": 2 * k * n * -(-m // bm), "c": 0}
    assert cost.written["global"] == 2 * m * n
    assert cost.flops == 2 * m * n * k
    assert cost.footprint == {"shared": 2 * bk * (bm + bn), "registers": 4 * bm * bn}


def test_roofline_and_occupancy_follow_the_machine():
    traced = matmul.trace((4096, 4096), (4096, 4096), bm=64, bn=64, bk=32)
    cost = traced.cost("A100")
    moved = 4 * (2 * 4096**3 / 64 + 4096**2)
    assert cost.intensity == pytest.approx(2 * 4096**3 / moved)
    assert cost.bound == "compute"
    assert cost.seconds_for["compute"] == pytest.approx(2 * 4096**3 / 19.5e12)
    other = traced.cost("H100")
    assert other.seconds_for["compute"] == pytest.approx(2 * 4096**3 / 67e12)
    assert other.seconds_for["global"] == pytest.approx(other.hbm_bytes / 3.35e12)
    assert cost.occupancy == tx.machine("A100").occupancy(256, registers=40, shared_bytes=16 * KIB)
    assert traced.cost(threads=2048).occupancy is None


def test_footprint_counts_depth_panels_and_every_warp():
    cost = tx.kernels.matmul_two_level.trace((512, 512), (512, 512), bk=40).cost()
    # 40 columns take two panels of 32, and 40 rows are a whole number of swizzle atoms.
    assert cost.footprint["shared"] == 2 * 4 * (128 * 64 + 40 * 128)
    assert cost.threads == 32 * 4 * 2
    assert cost.read["shared"] == 4 * 512**3 * (1 / 64 + 1 / 32)
    assert tx.kernels.softmax.trace((64, 1000), bm=2).cost().footprint["registers"] == 4 * 2 * 1001


@pytest.mark.parametrize(("pad", "ways"), [(0, 32), (1, 1), (2, 2), (4, 4)])
def test_stated_lanes_give_bank_conflicts(pad, ways):
    filling, reading = tx.kernels.transpose.trace((64, 96), pad=pad).cost().conflicts
    assert (filling.ways, reading.ways) == (1, ways)
    assert reading.wavefronts == 6 * 32 * ways
    assert 'lanes="columns"' in reading.source


@pytest.mark.parametrize(("swizzle", "ways"), [(None, 8), (32, 1), (128, 1)])
def test_a_swizzle_clears_the_conflicts_of_ldmatrix(swizzle, ways):
    @tx.kernel("m k -> m k")
    def fragments(x, out):
        for block in tx.parallel(m=64, k=128):
            out[block] = x[block].stage(swizzle=swizzle).load(lanes="ldmatrix.x4")

    (conflict,) = fragments.trace(jax.ShapeDtypeStruct((64, 128), "float16")).cost().conflicts
    assert conflict.ways == ways


def test_replay_runs_one_block_of_a_large_problem_up_to_a_step():
    side = 2**15
    a = tx.View(np.arange(side, dtype="f4") % 7).broadcast_to((side, side))
    traced = matmul.trace(a, a.T, bm=16, bn=8, bk=4)
    replay = traced.replay(m=2000, n=31, k=2)
    assert replay.flops == 2 * 16 * 8 * 12
    assert_close(replay.tiles["acc"], np.full((16, 8), ((np.arange(12) % 7) ** 2).sum()))
    *_, last = replay
    assert (last.at, last.statement[:6]) == ({"m": 2000, "n": 31, "k": 2}, "acc +=")
    with pytest.raises(tx.Error, match=r"replay\(m=0, n=0\)"):
        traced.replay()
    with pytest.raises(tx.Error, match="no tile m=2048"):
        traced.replay(m=2048)


def test_replay_of_a_block_runs_the_earlier_passes_that_it_reads():
    @tx.kernel("n -> n, ")
    def normalise(x, out, total):
        for block in tx.parallel(n=2):
            total += x[block].sum()
        for block in tx.parallel(n=2):
            out[block] = x[block] / total

    assert normalise.trace(np.ones(8)).replay(n=1).outputs["out"].tolist() == [
        0,
        0,
        0.125,
        0.125,
        0,
        0,
        0,
        0,
    ]


def findings(function, *operands, signature="m n -> m n", reference=None):
    report = tx.kernel(signature, reference)(function).check(*operands)
    assert not report
    return str(report)


def test_check_names_the_first_wrong_tile_and_an_overwritten_sum():
    def forgetful(x, out):
        for block in tx.parallel(m=2):
            for step in block.walk(n=4):
                out[block] = x[step].sum("n")

    x = normal(6, 8) * (np.arange(6) > 2)[:, None]
    text = findings(forgetful, x, signature="m n -> m", reference=lambda x: x.sum(1))
    assert "3 of the 6 cells" in text
    assert "out[m=3] in tile m=1" in text
    assert "Should this be +=?" in text
    assert 'out[block] = x[step].sum("n")' in text


def test_check_knows_other_causes():
    def tile_means(x, out):
        for block in tx.parallel(n=4):
            out[block] = x[block].sum("n") / 4

    def same(x, out):
        out[...] = x

    assert "last tile along n" in findings(tile_means, np.ones((2, 6)), reference=lambda x: x)
    assert "0.125 times" in findings(same, normal(3, 3), reference=lambda x: 8 * x)
    assert "transposed" in findings(same, normal(3, 3), reference=lambda x: x.T)
    assert "reference gives (3,)" in findings(same, normal(3, 3), reference=lambda x: x[0])
    assert "differ" in findings(same, 1e-20 * normal(3, 3), reference=lambda x: x + 1e-21)


def test_check_is_not_blinded_by_narrow_inputs_or_mask_values():
    @tx.kernel("m n -> m n", reference=lambda x: x.astype("float32"), dtype="f32")
    def scaled(x, out, *, by):
        out[...] = x.astype("f32") * tx.apply(jnp.where, x < -1e4, 1.0, by)

    for dtype in (jnp.float8_e5m2, jnp.bfloat16):
        x = jnp.asarray(normal(6, 6), dtype)
        assert scaled.check(x, by=1)
        assert not scaled.check(x, by=1.001)
    assert not scaled.check(np.where(np.tri(20, k=-9), normal(20, 20), -1e9), by=1.01)


def test_check_notices_an_output_type_that_loses_the_result():
    @tx.kernel("n, n -> n", reference=lambda first, second: second)
    def latter(first, second, out):
        out[...] = second

    assert "dtype=" in repr(latter.check([1, 2], [0.9, 0.9]))
    assert "dtype=" in repr(latter.check(jnp.ones(2, "bfloat16"), [517, 1001]))
    assert latter.check([1, 2], [3.0, 4.0])


def test_check_accepts_rounding_where_many_cells_are_tiny():
    @tx.kernel("m k, k n -> m n", reference=lambda a, b: jax.nn.gelu(a @ b))
    def dense(a, b, out):
        for block in tx.parallel(m=64):
            acc = block.zeros("m n")
            for step in block.walk(k=32):
                acc += tx.dot(a[step], b[step], over="k")
            out[block] = tx.apply(jax.nn.gelu, acc)

    assert dense.check(normal(300, 200), normal(200, 170))


def test_check_compares_every_output_and_integers_exactly():
    def twice(x, first, second):
        first[...] = x
        if second is not None:
            second[...] = x

    def check(reference, **options):
        return tx.kernel("n -> n, n?", reference)(twice).check(np.array([100_000]), **options)

    assert check(lambda x: (x, x + 1))
    assert not check(lambda x: (x, x + 1), second=True)
    assert not check(lambda x: x + 5.0)
    for reference in (lambda x: x, lambda x: None):
        with pytest.raises(tx.Error, match="each of first, second"):
            check(reference, second=True)


def test_check_finds_the_first_nan_and_unwritten_cells():
    def roots(x, out):
        for block in tx.parallel(m=2, n=3):
            with tx.when(block.start("n") <= block.start("m")):
                root = tx.apply(jnp.sqrt, x[block])
                out[block] = root + 1

    x = np.ones((5, 5))
    x[4, 3] = -1
    text = findings(roots, x)
    assert (
        "8 of the 25 cells of out are never written, and stay 0. The first is out[m=0, n=3]" in text
    )
    assert "made in tile m=2, n=1" in text
    assert "root = tx.apply(jnp.sqrt" in text
    x[0, 0] = np.nan
    assert "comes from the input x" in findings(roots, x)


def test_check_knows_what_fits():
    a = normal(40, 40)
    assert matmul.check(a, a)
    assert matmul.check(a.astype(jnp.bfloat16), a.astype(jnp.bfloat16), bk=8)
    assert "256 KiB of shared memory" in str(matmul.check(a, a, bk=256))
    assert "of registers" in str(matmul.check(a, a, bm=256, bn=256, bk=8))
    small = dataclasses.replace(tx.machine("A100"), reserved_shared_bytes=100 * KIB)
    assert not matmul.check(a, a, machine=small)


@pytest.mark.parametrize("dtype", ["bf16", "f32"])
def test_check_blames_a_sum_that_is_rounded_at_each_step(dtype):
    @tx.kernel("m k -> m", reference=lambda x: x.sum(1) + (dtype == "f32"))
    def total(x, out):
        for block in tx.parallel(m=2):
            acc = block.zeros("m", dtype)
            for step in block.walk(k=1):
                acc += x[step].sum("k")
            out[block] = acc

    report = total.check(np.float32([[1] * 1000, [0.25] * 300 + [0] * 700]))  # 256 + 1 is 256
    assert not report
    assert ("acc is bf16, so the sum is rounded at each step" in str(report)) == (dtype == "bf16")
