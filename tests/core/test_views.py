"""Views against NumPy. The buffer holds its own offsets, and -1 stands for padding."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from jax.experimental import checkify
from numpy.lib.stride_tricks import sliding_window_view

import tilexplore as tx
from tests.strategies import any_map


def tiled(array, size):
    padded = np.pad(
        array, [(0, 0)] * (array.ndim - 1) + [(0, -array.shape[-1] % size)], constant_values=-1
    )
    return padded.reshape(*array.shape[:-1], padded.shape[-1] // size, size)


def one_move(draw, view, array):
    shape = array.shape
    moves = ["index", "transpose", "reshape", "broadcast"]
    moves += ["pad", "tile", "slice"] * bool(shape) + ["windows", "stack"] * (
        bool(shape) and array.size > 0
    )
    match draw(st.sampled_from(moves)):
        case "index":
            key = [
                draw(st.slices(n) | st.integers(-n, n - 1) if n else st.slices(0)) for n in shape
            ]
            key.insert(draw(st.integers(0, len(key))), draw(st.sampled_from([None, ...])))
            return view[tuple(key)], np.asarray(array[tuple(key)])
        case "slice":
            start = [draw(st.integers(0, n)) for n in shape]
            size = [
                draw(st.integers(min(1, n - s), n - s)) for n, s in zip(shape, start, strict=True)
            ]
            key = tuple(slice(s, s + n) for s, n in zip(start, size, strict=True))
            return view.slice(start, size), array[key]
        case "transpose":
            order = draw(st.permutations(range(array.ndim)))
            return view.transpose(order), array.transpose(order)
        case "reshape":
            first = draw(st.sampled_from([n for n in range(1, 7) if array.size % n == 0]))
            return view.reshape(first, -1), array.reshape(first, -1)
        case "broadcast":
            new = (2, *(3 if n == 1 else n for n in shape))
            return view.broadcast_to(new), np.broadcast_to(array, new)
        case "pad":
            widths = [(draw(st.integers(0, 2)), draw(st.integers(0, 1))) for _ in shape]
            return view.pad(widths), np.pad(array, widths, constant_values=-1)
        case "tile":
            size = draw(st.integers(1, 4))
            return view.tile(size), tiled(array, size)
        case "windows":
            size, step = draw(st.integers(1, shape[-1])), draw(st.integers(1, 3))
            return view.windows(size, step=step), sliding_window_view(array, size, -1)[
                ..., ::step, :
            ]
        case "stack":
            m = tx.Layout(shape[::-1])
            return tx.View(view, m), array.ravel()[m.offsets()]


@st.composite
def views(draw):
    m = draw(any_map)
    array = np.ma.filled(m.offsets(), -1000)
    assume(isinstance(m, tx.Layout) or m.bounds[0][0] >= 0)
    start = max(-m.bounds[0][0], 0) + draw(st.integers(0, 1))
    view = tx.View(np.arange(m.cosize + start + 1), m, start=start)
    array = np.maximum(array + start, -1)
    for _ in range(draw(st.integers(0, 4))):
        view, array = one_move(draw, view, array)
        assume(array.size < 3000 and array.ndim < 7)
    return view, array


@given(views())
def test_read_matches_numpy(pair):
    view, array = pair
    assert view.shape == array.shape
    np.testing.assert_array_equal(jax.jit(lambda v: v.read(fill=-1))(view), array)
    np.testing.assert_array_equal(np.ma.filled(view.map.offsets(), -1), array)


@settings(max_examples=80)
@given(views())
def test_write_matches_numpy_or_is_refused_for_overlap(pair):
    view, array = pair
    values, real = -1 - np.arange(array.size).reshape(array.shape), array >= 0
    if len(set(array[real])) < real.sum():
        with pytest.raises(tx.Error, match="the same element"):
            view.write(values)
        return
    expected = np.array(view.buffer)
    expected[array[real]] = values[real]
    np.testing.assert_array_equal(jax.jit(view.write)(values), expected)


@settings(max_examples=60)
@given(views(), st.data())
def test_checked_loads_fill_outside(pair, data):
    view, array = pair
    at = tuple(data.draw(st.integers(-1, n)) for n in array.shape)
    inside = all(0 <= i < n for i, n in zip(at, array.shape, strict=True))
    load = jax.jit(lambda v, at: v.load(at, checked=True, fill=-1))
    assert load(view, at) == (array[at] if inside else -1)


@pytest.fixture
def grid():
    return tx.View(jnp.arange(24.0), "(4,6):(6,1)")


def test_two_dimensional_tiles_and_windows(grid):
    array = np.arange(24.0).reshape(4, 6)
    expected = np.pad(array, ((0, 2), (0, 2))).reshape(2, 3, 2, 4).transpose(0, 2, 1, 3)
    np.testing.assert_array_equal(grid.tile((3, 4)), expected)
    np.testing.assert_array_equal(grid.windows((2, 3)), sliding_window_view(array, (2, 3)))
    np.testing.assert_array_equal(tx.View(grid, "(6,4):(1@1,1@0)"), array.T)
    np.testing.assert_array_equal(tx.View(array, "(6,4):(1@1,1@0)"), array.T)


def test_nothing_is_copied(grid):
    assert grid.T[::-1].reshape(-1).pad(2).tile(4).buffer is grid.buffer


def test_moving_an_origin_does_not_recompile(grid):
    traces = []

    @jax.jit
    def total(view):
        traces.append(view.shape)
        return view.read().sum()

    array = np.asarray(grid)
    for row, col in np.ndindex(3, 4):
        expected = array[row : row + 2, col : col + 3].sum()
        assert total(grid[row : row + 2, col : col + 3]) == expected
        assert total(grid.slice((row, col), (2, 3))) == expected
    assert [total(grid[row]) for row in range(4)] == array.sum(1).tolist()
    assert traces == [(2, 3), (6,)]


def test_a_traced_slice_is_padded_where_it_leaves(grid):
    padded = np.pad(np.asarray(grid), 9)
    read = jax.jit(lambda r, c: grid.slice((r, c), (2, 3)).read())
    write = jax.jit(lambda r, c: grid.slice((r, c), (2, 3)).write(-1.0))
    for row, col in [(1, 1), (-1, -2), (3, 4), (0, 6), (-9, 0)]:
        box = np.s_[row + 9 : row + 11, col + 9 : col + 12]
        np.testing.assert_array_equal(read(row, col), padded[box])
        after = padded.copy()
        after[box] = -1
        np.testing.assert_array_equal(write(row, col), after[9:-9, 9:-9].ravel())
    assert not read(2**31 - 1, 0).any()
    assert checkify.checkify(read)(1, 1)[0].get() is None
    assert "leaves its axis" in checkify.checkify(read)(3, 0)[0].get()


def test_a_traced_position_never_wraps(grid):
    assert not jax.jit(lambda i: grid[i].read())(-1).any()
    load = jax.jit(lambda r, c: grid.load((r, c), fill=-7))
    assert [load(0, 6), load(1, -1), load(-1, 0), load(1, 1)] == [-7, -7, -7, 7]
    assert "axis 1" in checkify.checkify(load)(0, 6)[0].get()
    np.testing.assert_array_equal(jax.jit(lambda c: grid.store((1, c), 99))(-1), grid.buffer)
    assert grid.load((np.array([2**32 + 1]), 1), checked=True, fill=-7).tolist() == [-7]


def test_a_traced_integer_that_does_not_fit_is_reported():
    write = checkify.checkify(jax.jit(tx.View(jnp.zeros(4, jnp.uint8)).write))
    assert [write(x)[0].get() is None for x in (255, 256, -1)] == [True, False, False]


def test_big_endian_buffers_keep_their_values():
    assert tx.View(np.arange(3, dtype=">i4")).read().tolist() == [0, 1, 2]


def test_masked_loads_and_stores(grid):
    cols, mask = np.array([4, 5, 6]), np.array([False, True, False])
    assert grid.load((1, cols), mask=mask, fill=-1).tolist() == [-1, 11, -1]
    assert np.flatnonzero(grid.store((1, cols), -1, mask=mask) < 0).tolist() == [11]
    assert np.flatnonzero(grid.store((1, cols), -1, checked=True) < 0).tolist() == [10, 11]
    assert grid.load(([3, 0],)).shape == (2, 6)


def test_lines(grid):
    assert grid.lines(2).load((1, 2)).tolist() == [10, 11]
    assert grid.lines(2).store((0, 1), [-1, -2])[:5].tolist() == [0, 1, -1, -2, 4]
    swizzled = tx.View(jnp.arange(512), "Sw<3,3,3> o 0 o (8,64):(64,1)")
    assert swizzled.lines(8).load((1, 0)).tolist() == list(range(72, 80))
    for view, width in [(swizzled, 16), (grid.T, 2), (grid[:, 1:5], 2), (grid, 4)]:
        with pytest.raises(tx.Error, match=r"(?i)line"):
            view.lines(width)


def test_vmap_and_grad(grid):
    def total(buffer, row):
        return (tx.View(buffer, "(4,6):(1,4)").slice((row, 0), (2, 6)).windows(2).read() ** 2).sum()

    def reference(buffer, row):
        rows = jax.lax.dynamic_slice_in_dim(buffer.reshape(6, 4).T, row, 2)
        return (rows[:, 1:] ** 2 + rows[:, :-1] ** 2).sum()

    buffers, rows = jnp.arange(72.0).reshape(3, 24), jnp.arange(3)
    np.testing.assert_allclose(*(jax.vmap(jax.grad(f))(buffers, rows) for f in (total, reference)))
    through_write = jax.grad(lambda x: (grid[1].write(x) * jnp.arange(24.0)).sum())(jnp.ones(6))
    assert through_write.tolist() == [6, 7, 8, 9, 10, 11]
    batch = jax.vmap(lambda buffer: tx.View(buffer, "(4,6):(6,1)")[1:3])(buffers)
    np.testing.assert_array_equal(jax.vmap(tx.View.read)(batch), buffers.reshape(3, 4, 6)[:, 1:3])


def test_one_window_of_many_is_writable_under_jit(grid):
    written = jax.jit(lambda n: grid.windows(3)[0, n].write(-1.0))(2)
    assert np.flatnonzero(written < 0).tolist() == [2, 3, 4]


def test_reading_a_transpose_or_tiles_compiles_to_no_gather(grid):
    for view in (grid.T, grid.tile((2, 3)), tx.View(grid.buffer, "f32[4,6]{1,0:T(2,3)}")):
        assert "gather" not in str(jax.make_jaxpr(tx.View.read)(view))


def test_a_corner_of_a_huge_broadcast_is_cheap(grid):
    corner = grid[0].broadcast_to((2**30, 6))[5:7]
    assert corner.read().tolist() == [list(range(6))] * 2
    assert math.prod(corner.shape) == 12


@pytest.mark.parametrize(
    "action, message",
    [
        (lambda v: tx.View(v.buffer, "(5,6):(6,1)"), "needs 30"),
        (lambda v: tx.View(v.buffer, "(4,6):(-6,1)"), "start=18"),
        (lambda v: tx.View(np.zeros((3, 4)).T, "12:1"), "row-major"),
        (lambda v: tx.View(np.array([2**40]), "1:1"), "does not fit int32"),
        (lambda v: tx.View("text", "1:1"), "must be numbers"),
        (lambda v: tx.View(np.arange(6)[::-1], "6:-1", start=5), "row-major"),
        (lambda v: tx.View(jax.random.split(jax.random.key(0))), "must be numbers"),
        (lambda v: v.load((v.pad(1).map.offsets(), 0), checked=True), "masked"),
        (lambda v: v[[[0], [1, 2]]], "view.load"),
        (lambda v: v[0].broadcast_to((2**24, 6)).write(0), "the same element"),
        (
            lambda v: tx.View(v[:, :1].broadcast_to((4, 4)), "(2,2):(1@0@0,2@1@0)").write(0),
            "the same",
        ),
        (lambda v: v[4], "out of range"),
        (lambda v: v[0, 0, 0], "does not fit"),
        (lambda v: v[[0, 1]], "view.load"),
        (lambda v: v[::0], "step other than 0"),
        (lambda v: v[jnp.array(-1)], "does not lie within"),
        (lambda v: v.slice((3, 0), (2, 2)), "does not lie within"),
        (lambda v: jax.jit(lambda i: v[i : i + 2])(0), "view.slice"),
        (lambda v: v.load((0, 6)), "checked=True"),
        (lambda v: v.load((-1, 0)), "nothing wraps"),
        (lambda v: v.load((0.5, 0)), "whole number"),
        (lambda v: v.store(([1, 1], 0), [1.0, 2.0]), "2 times"),
        (lambda v: v.write(np.ones((6, 4))), "cannot broadcast"),
        (lambda v: tx.View(jnp.arange(4)).write(0.5), "cut down"),
        (lambda v: v.windows(2).write(0), "the same element"),
        (lambda v: v.reshape(5, -1), "do not fill"),
        (lambda v: v.transpose(0, 0), "each of the 2 axes"),
        (lambda v: v.broadcast_to((4, 7)), "does not broadcast"),
        (lambda v: v.pad(-1), "at least 0"),
        (lambda v: v.tile((2, 2, 2)), "do not fit"),
        (lambda v: v.windows(7), "longer than"),
        (lambda v: v.broadcast_to((2**33, 4, 6))[0].read(), "32-bit"),
    ],
)
def test_refusals(grid, action, message):
    with pytest.raises(tx.Error, match=message):
        action(grid)
