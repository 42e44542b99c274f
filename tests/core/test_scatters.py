"""Writes through windows and gathers, outputs updated in place, and their races."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify
from jax.test_util import check_grads

import tilexplore as tx
from tests.core.kernel_helpers import agrees, normal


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


def test_a_window_on_the_positions_of_a_scatter_is_refused():
    @tx.kernel("t -> v")
    def kernel(ids, out):
        out.take("v", ids).within("t", 1)[...] += 1

    with pytest.raises(tx.Error, match="Apply that to the positions"):
        kernel.trace(np.int32([0, 1]), v=2)
