"""What every kind of map must do, against a table built one call at a time."""

import copy
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensor_layouts
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.experimental import checkify

import tilexplore as tx
from tests.strategies import (
    any_map,
    coordinates,
    evaluate,
    layouts,
    nestable,
    swizzled,
    swizzles,
    table,
)

HUGE = "Sw<3,4,3> o smem_ptr[16b](unset) o (65536,65536):(65536,1)"


def morton(row, col):
    offset = 0
    for bit in range(3):
        offset |= (col & 1) << 2 * bit | (row & 1) << 2 * bit + 1
        row >>= 1
        col >>= 1
    return offset


@given(layouts(negative=True))
def test_layout_follows_cutes_definition(m):
    assert table(m) == [evaluate(m, index) for index in range(m.size)]
    assert table(m) == [m(*at) for at in coordinates(m)]


@given(layouts(), swizzles())
def test_swizzled_layout_matches_tensor_layouts(m, swizzle):
    theirs = tensor_layouts.Layout(m.shape, m.stride)
    permute = tensor_layouts.Swizzle(swizzle.bits, swizzle.base, swizzle.shift)
    assert table(tx.Swizzled(m, swizzle)) == [permute(theirs(i)) for i in range(m.size)]


@pytest.mark.parametrize("dtype, bits", [("i4", 4), ("i8", 8), ("f16", 16), ("f64", 64)])
@pytest.mark.parametrize("base", [0, 128, 1024 + 384])
def test_a_swizzle_on_bytes_acts_on_the_address(dtype, bits, base):
    m = tx.Swizzled(tx.Layout(4096, dtype=dtype), tx.Swizzle(3, 4, 3), on="bytes", base_bytes=base)
    bit = 8 * base + np.arange(4096) * bits
    moved = bit ^ ((bit >> 10 & 7) << 7)
    np.testing.assert_array_equal(m.offsets(), (moved - 8 * base) // bits)


@given(any_map)
def test_offsets_and_facts_match_the_table(m):
    cells = table(m)
    assert m.offsets().T.ravel().tolist() == cells
    live = [offset for offset in cells if offset is not None]
    assert m.cosize == max(live) - min(*live, 0) + 1
    assert m.is_injective == (len(set(live)) == len(live))
    assert m.has_holes == (len(set(live)) <= max(live) - min(live))
    assert m.is_contiguous == (sorted(live) == list(range(min(live), max(live) + 1)))


@given(any_map)
def test_reverse_look_up_finds_every_coordinate(m):
    cells = dict(zip(coordinates(m), table(m), strict=True))
    live = sorted({offset for offset in cells.values() if offset is not None})
    for offset in {live[0] - 1, live[-1] + 1, *live[:6], *(x + 1 for x in live[-6:])}:
        assert m.coordinates(offset) == [at for at, value in cells.items() if value == offset]


@given(st.one_of(any_map, nestable(gaps=False)))
def test_vector_width_is_the_widest_aligned_run(m):
    def holds(lines, n):
        runs = [line[i : i + n] for line in lines for i in range(0, len(line), n)]
        return all(
            run == [None] * n
            or (None not in run and run[0] % n == 0 and run == list(range(run[0], run[0] + n)))
            for run in runs
        )

    for axis, extent in enumerate(m.inputs.values()):
        lines = np.moveaxis(m.offsets(), axis, -1).reshape(-1, extent).tolist()
        assert m.vector_width(axis) == max(n for n in (1, 2, 4, 8, 16, 32) if holds(lines, n))


@settings(max_examples=30)
@given(any_map)
def test_jit_gives_what_numpy_gives(m):
    expected = [2**31 - 1 if offset is None else offset for offset in table(m)]
    assert jax.jit(m)(jnp.arange(m.size)).tolist() == expected


@given(any_map, any_map)
def test_equivalent_names_the_first_difference(a, b):
    assert tx.equivalent(a, a)
    verdict = tx.equivalent(a, b)
    assert bool(verdict) == (table(a) == table(b))
    if a.size == b.size and not verdict:
        first = next(i for i in range(a.size) if a(i) != b(i))
        assert verdict.coordinate == coordinates(a)[first]


@given(st.data())
def test_equivalence_shortcuts_agree_with_the_table(data):
    def draw():
        steps = data.draw(st.lists(st.sampled_from([0, 1, 2, 4, 8, 16]), min_size=3, max_size=3))
        layout = tx.Layout(tuple(data.draw(st.permutations([2, 4, 2]))), tuple(steps))
        return tx.Swizzled(layout, data.draw(swizzles())) if data.draw(st.booleans()) else layout

    a, b = draw(), draw()
    misses = [at for i, at in enumerate(coordinates(a)) if a(i) != b(i)]
    assert tx.equivalent(a, b).coordinate == (misses[0] if misses else None)


@given(any_map, st.data())
def test_slices_match_numpy(m, data):
    key = tuple(
        data.draw(st.one_of(st.integers(-n, n - 1), st.slices(n))) for n in m.inputs.values()
    )
    expected = np.ma.asarray(m.offsets())[(*key, ...)]
    assert m[key].offsets().tolist() == expected.tolist()


def test_slicing_inside_a_nested_mode():
    m = tx.layout("((2,4),(3,5)):((3,6),(1,24))")
    assert str(m[(None, 1), (2, None)]) == "8 o (2,5):(3,24)"
    assert tx.layout("(4,8):(1@0,1@1)")[:, 3](2) == (2, 3)


@given(any_map, st.data())
def test_explain_ends_on_the_value(m, data):
    index = data.draw(st.integers(0, m.size - 1))
    last = str(tx.explain(m, index)).splitlines()
    if m(index) is None:
        assert "padding" in last[-1]
    else:
        assert any(str(m(index)) in line.split() for line in last[-2:])


def test_explain_shows_the_swizzles_bits():
    text = str(tx.explain("Sw<3,4,3> o smem_ptr[16b](unset) o (_8,_64):(_64,_1)", 1, 0))
    for part in ("1×64 + 0×1 = 64", "byte 128 → 144", "001 000 0000 → … 001 001 0000", "/ 2 = 72"):
        assert part in text


def test_every_way_to_give_a_coordinate():
    m = tx.Layout((5, (2, 3)), (6, (3, 1)))
    assert m(2, 3) == m((2, 3)) == m(2, (1, 1)) == m(17) == m(dim0=2, dim1=3) == 16
    assert m(dim1=3) == 4
    assert tx.Layout(((2, 3),), ((3, 1),))((1, 2)) == 5
    assert m(np.int8([4]), np.int8([5])).tolist() == [29]


@pytest.mark.parametrize(
    "coordinate",
    [(5, 0), (-1, 0), (30,), (0, (2, 0)), (1, 2, 3), (1.0, 2), (True, 0), (10**30,), ()],
)
def test_bad_coordinates_are_refused(coordinate):
    with pytest.raises(tx.Error):
        tx.Layout((5, (2, 3)), (6, (3, 1)))(*coordinate)


@pytest.mark.parametrize(
    "shape, stride",
    [((2, 3), (1,)), (-1, 1), (2.5, 1), (4, "x"), ((2, 2), (1, "1@0")), ((2**40,) * 2, (1, 1))],
)
def test_bad_layouts_are_refused(shape, stride):
    with pytest.raises(tx.Error):
        tx.Layout(shape, stride)


@pytest.mark.parametrize("fields", [(3, 0, 2), (-1, 0, 2), (1, -1, 2), (30, 30, 30), (1.5, 0, 2)])
def test_bad_swizzles_are_refused(fields):
    with pytest.raises(tx.Error):
        tx.Swizzle(*fields)


def test_nested_basis_strides_give_nested_tuples():
    m = tx.layout("ArithTuple((1,0),5) o (2,3,4):(1@1@0,2@0@0,3@1)")
    assert m(1, 2, 3) == ((5, 1), 14)
    assert m.coordinates((5, 1), 14) == [(1, 2, 3)]


def test_a_traced_coordinate_out_of_range_is_filled_and_reported():
    m = tx.layout("(4,8):(8,1)")
    assert jax.jit(m)(1, 8) == jax.jit(m)(-1, 0) == 2**31 - 1
    assert "out of range" in checkify.checkify(jax.jit(m))(1, 8)[0].get()
    assert checkify.checkify(jax.jit(m))(1, 7)[0].get() is None


def test_overflow_is_refused_under_jax_and_only_there():
    m = tx.layout(HUGE)
    assert m(65535, 65535) == 2**32 - 1 - 56
    with pytest.raises(tx.Error, match="32-bit"):
        m(jnp.array(1), 0)
    with jax.enable_x64():
        assert int(m(jnp.array(65535), 65535)) == m(65535, 65535)


def test_huge_layouts_are_answered_without_a_table():
    m = tx.layout(HUGE)
    assert (m.cosize, m.is_contiguous, m.vector_width()) == (2**32, True, 8)
    assert m.coordinates(m(40000, 12345)) == [(40000, 12345)]
    assert tx.equivalent(m, "Sw<3,3,3> o 0 o (65536,(2,32768)):(65536,(1,2))")
    assert tx.equivalent(m, m.layout).coordinate == (0, 64)
    assert tx.layout("Sw<3,3,3> o 0 o (64,64,32768):(64,1,4096)").vector_width() == 8
    tiled = tx.layout("bf16[65536,65536]{1,0:T(8,128)(2,1)}")
    assert (tiled.cosize, tiled.is_contiguous, tiled.vector_width()) == (2**32, True, 2)
    with pytest.raises(tx.Error, match="limit"):
        m.offsets()


@given(st.one_of(layouts(negative=True), swizzled()))
def test_maps_are_values(m):
    for twin in (eval(repr(m), vars(tx)), pickle.loads(pickle.dumps(m)), copy.deepcopy(m)):
        assert twin == m
        assert hash(twin) == hash(m)
    with pytest.raises(AttributeError):
        m.shape = 3


def test_the_width_of_an_element_tells_byte_swizzles_apart():
    narrow, wide = (tx.layout(f"Sw<3,4,3> o smem_ptr[{n}b](unset) o 512:1") for n in (16, 32))
    assert narrow != wide


def test_a_chain_that_leaves_its_next_stage_is_refused():
    with pytest.raises(tx.Error, match=r"gives offset 9 at \(3,\)"):
        tx.chain("4:3", "8:1")
    with pytest.raises(tx.Error, match="gives 2 values"):
        tx.chain("(2,2):(1@0,1@1)", "(2,2,2):(1,2,4)")


def test_a_users_map_works_wherever_ours_do():
    z = tx.FunctionMap(morton, (8, 8))
    assert tx.equivalent(z, "((2,2,2),(2,2,2)):((2,8,32),(1,4,16))")
    assert z(row=2, col=3) == 13
    assert z.coordinates(13) == [(2, 3)]
    assert tx.chain(z, tx.Swizzle(1, 0, 3))(2, 3) == 12
    assert tx.algebra.zipped_divide(z, (2, 2))[:, 0].offsets().tolist() == [0, 2, 1, 3]
    np.testing.assert_array_equal(jax.jit(tx.View.read)(tx.View(jnp.arange(64), z)), z.offsets())


def test_a_function_that_is_wrong_on_arrays_is_called_cell_by_cell():
    for side in (64, 300):
        m = tx.FunctionMap(lambda i, j, n=side: (i == n - 1) + (j == 1), (side, side))
        assert m.offsets()[-1, :3].tolist() == [1, 2, 1]


@pytest.mark.parametrize("function", [lambda i: i, lambda i, j: i / 2, lambda i, j: 1 // i, "f"])
def test_a_broken_function_is_refused(function):
    with pytest.raises(tx.Error):
        tx.FunctionMap(function, (4, 4))
