"""The algebra against its laws, and against tensor-layouts where that is right."""

import itertools
import math

import numpy as np
import pytest
import tensor_layouts
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import tilexplore as tx
from tests.strategies import any_map, evaluate, layouts, nestable, swizzles, table
from tilexplore import algebra

STYLES = ["logical", "zipped", "tiled", "flat"]


def attempt(operation, *operands):
    try:
        return operation(*operands)
    except tx.Error:
        return None


def theirs(name, *operands):
    converted = [tensor_layouts.Layout(m.shape, m.stride) for m in operands]
    result = getattr(tensor_layouts, name)(*converted)
    return [result(index) for index in range(tensor_layouts.size(result))]


@given(layouts(negative=True))
def test_coalesce_keeps_the_function_and_leaves_nothing_to_merge(a):
    result = algebra.coalesce(a)
    assert table(result) == table(a)
    assert all(d1 != s0 * d0 for (s0, d0), (_, d1) in itertools.pairwise(result.leaves))
    by_mode = algebra.coalesce(a, (1,) * len(a.inputs))
    np.testing.assert_array_equal(by_mode.offsets(), a.offsets())


@settings(max_examples=1000)
@given(layouts(negative=True), layouts())
def test_composition_is_right_or_refused(a, b):
    result = attempt(algebra.composition, a, b)
    if result is not None:
        assert table(result) == [evaluate(a, index) for index in table(b)]


def test_composition_of_every_small_case_is_right_or_refused():
    accepted = 0
    for room, step, first, second in itertools.product([2, 3, 4, 6], *[range(1, 7)] * 3):
        a, b = tx.Layout((room, 3, 4), (1, 50, 1000)), tx.Layout((first, 2), (step, second))
        if (result := attempt(algebra.composition, a, b)) is not None:
            accepted += 1
            assert table(result) == [evaluate(a, index) for index in table(b)]
    assert accepted > 150


@given(st.permutations([1, 4, 32]), st.permutations(range(7)))
def test_powers_of_two_always_compose(steps, bits):
    a, b = tx.Layout((4, 8, 4), tuple(steps)), tx.Layout((2,) * 7, tuple(1 << n for n in bits))
    assert table(algebra.composition(a, b)) == theirs("compose", a, b)


@pytest.mark.parametrize(
    "a, b, why",
    [
        ("(4,6,8):(2,3,5)", "6:3", r"coordinate 2, B gives 6 and A\(B\(c\)\) is 7.*is 3 there"),
        ("(6,2):(1,7)", "(3,2):(2,3)", r"coordinate \(2, 1\).* is 8.*is 7 there"),
        ("(4,2,8):(3,12,97)", "4:3", r"coordinate 3, B gives 9 and A\(B\(c\)\) is 100"),
        ("(65536,65536):(65536,1)", "(65536,2):(1,1)", r"coordinate \(65535, 1\)"),
    ],
)
def test_a_wrong_composition_is_refused_with_a_coordinate(a, b, why):
    with pytest.raises(tx.Error, match=why):
        algebra.composition(a, b)


def test_composition_with_basis_negative_and_swizzled_operands():
    assert str(algebra.composition("(4,8):(8,1)", "(8,4):(1@1,1@0)")) == "(8,4):(1,8)"
    assert str(algebra.composition("(4,8):(1@0,1@1)", "8:2")) == "(2,4):(2@0,1@1)"
    assert str(algebra.composition("8:2", "4:-1")) == "4:-2"
    assert str(algebra.composition(tx.Swizzle(1, 0, 1), "4:1")) == "Sw<1,0,1> o 0 o 4:1"
    assert table(algebra.composition("4:10", "Sw<1,0,1> o 0 o 4:1")) == [0, 10, 30, 20]


@given(nestable(), st.integers(1, 300))
def test_complement_tiles_the_range(a, size):
    rest = algebra.complement(a, size)
    assume(a.size * rest.size < 3000)
    assert table(rest) == sorted(set(table(rest)))
    both = sorted(x + y for x in table(a) for y in table(rest))
    assert both == list(range(len(both)))
    assert len(both) >= size


@given(layouts(negative=True), st.one_of(st.none(), swizzles()))
def test_right_inverse(a, swizzle):
    m = a if swizzle is None else tx.Swizzled(a, swizzle)
    inverse = algebra.right_inverse(m)
    assert [m(index) for index in table(inverse)] == list(range(inverse.size))


@given(st.one_of(layouts(), nestable()), st.one_of(st.none(), swizzles()))
def test_left_inverse_is_right_or_refused(a, swizzle):
    m = a if swizzle is None else tx.Swizzled(a, swizzle)
    if (inverse := attempt(algebra.left_inverse, m)) is not None:
        assert [m(inverse(offset)) for offset in table(m)] == table(m)
        assert tx.equivalent(str(inverse), inverse)


@given(nestable())
def test_inverses_match_tensor_layouts(a):
    assert [algebra.left_inverse(a)(offset) for offset in table(a)] == list(range(a.size))
    assert table(algebra.right_inverse(a)) == theirs("right_inverse", a)


@given(st.tuples(*[st.integers(1, 7)] * 4), st.sampled_from(STYLES))
def test_divides_by_a_shape_match_numpy_and_know_their_overhang(sizes, style):
    rows, cols, m, n = sizes
    down, across = -(-rows // m), -(-cols // n)
    row, col = (x.reshape(down, m, across, n) for x in np.indices((down * m, across * n)))
    order = (1, 0, 3, 2) if style == "logical" else (1, 3, 0, 2)
    row, col = (x.transpose(order).ravel(order="F") for x in (row, col))
    result = getattr(algebra, f"{style}_divide")(tx.Layout((rows, cols), (100, 1)), (m, n))
    assert table(result) == (100 * row + col).tolist()
    source, real = result.derivation.source(np.arange(result.size)), (row < rows) & (col < cols)
    np.testing.assert_array_equal(source.exists, real)
    np.testing.assert_array_equal((source.index + 0 * row)[real], (row + rows * col)[real])
    np.testing.assert_array_equal(source.which, row // m + down * (col // n))


@given(any_map, st.data())
def test_a_divide_of_any_map_rearranges_its_cells(a, data):
    tiler = [data.draw(st.integers(1, extent)) for extent in a.inputs.values()]
    if (result := attempt(algebra.zipped_divide, a, tiler)) is not None:
        source = result.derivation.source(np.arange(result.size))
        index, exists = np.broadcast_arrays(source.index, source.exists, np.arange(result.size))[:2]
        assert sorted(index[exists]) == list(range(a.size))
        assert [result(int(i)) for i in np.flatnonzero(exists)] == [a(i) for i in index[exists]]


def test_a_divide_that_loses_cells_warns():
    with pytest.warns(UserWarning, match="omits cells"):
        algebra.logical_divide("24:1", "(2,2):(1,5)")


@given(nestable(), nestable(gaps=False), st.sampled_from([*STYLES, "blocked", "raked"]))
def test_a_product_is_disjoint_copies_of_a(a, b, style):
    assume(a.size * b.size < 500)
    if (result := attempt(getattr(algebra, f"{style}_product"), a, b)) is not None:
        flat = np.arange(result.size)
        source = result.derivation.source(flat)
        places = algebra.complement(a, a.size * b.cosize)
        pairs = zip(source.index + 0 * flat, source.which + 0 * flat, strict=True)
        assert table(result) == [a(i) + evaluate(places, b(j)) for i, j in pairs]
        assert len(set(table(result))) == a.size * b.size


@settings(max_examples=400)
@given(layouts(), layouts())
def test_a_product_of_injective_layouts_is_injective_or_refused(a, b):
    assume(a.is_injective and b.is_injective)
    result = attempt(algebra.logical_product, a, b)
    assert result is None or result.is_injective


def test_a_product_does_not_run_back_into_its_block():
    assert str(algebra.logical_product("(2,2):(2,7)", "4:1")) == "((2,2),(2,2)):((2,7),(1,14))"
    with pytest.raises(tx.Error):
        algebra.logical_product("(2,2):(2,7)", "3:1")


@pytest.mark.parametrize(
    "name, second, expected",
    [
        ("blocked_product", "(4,2):(1,4)", "((2,4),(3,2)):((3,6),(1,24))"),
        ("raked_product", "(4,2):(1,4)", "((4,2),(2,3)):((6,3),(24,1))"),
        ("zipped_product", ["2:1", "2:1"], "((2,3),(2,2)):((3,1),(1,3))"),
        ("tiled_product", "(4,2):(1,4)", "((2,3),4,2):((3,1),6,24)"),
        ("composition", "[_;2:2]", "(2,2):(3,2)"),
        ("composition", "Shape<_2,_2>", "(2,2):(3,1)"),
        ("composition", "<2:1>", "(2):(3)"),
        ("logical_divide", "(1,3)", "((1,2),(3,1)):((3,3),(1,0))"),
    ],
)
def test_tilers_in_every_spelling(name, second, expected):
    assert str(getattr(algebra, name)("(2,3):(3,1)", second)) == expected


def test_a_swizzle_and_an_origin_are_kept():
    m = tx.layout("Sw<3,4,3> o smem_ptr[16b](unset) o (8,64):(64,1)")
    tiles = algebra.zipped_divide(m[2:6], (2, 8))
    assert tiles((1, 3), (1, 2)) == m(5, 19)
    assert tiles.dtype == "b16"


def test_huge_operands_need_no_table():
    result = algebra.zipped_divide("(65536,65536):(65536,1)", (128, 64))
    assert math.prod(result.inputs.values()) == 2**32
    assert str(result) == "((128,64),(512,1024)):((65536,1),(8388608,64))"


@pytest.mark.parametrize(
    "name, operands",
    [
        ("complement", ["(2,2):(2,3)", 16]),
        ("complement", ["4:-1"]),
        ("complement", ["4:1", 0]),
        ("coalesce", ["(2,2):(1,2)", (1, 1, 1)]),
        ("left_inverse", ["(4,2):(1,2)"]),
        ("right_inverse", ["4:1@0"]),
        ("logical_divide", ["24:1", [4, 6]]),
        ("logical_divide", ["24:1", 0]),
        ("logical_divide", ["24:1", None]),
        ("logical_divide", ["0:1", 2]),
        ("blocked_product", ["4:1", [2]]),
        ("logical_product", ["4:1", "3:1@0"]),
        ("composition", ["4:1", "2:1@3"]),
    ],
)
def test_refusals(name, operands):
    with pytest.raises(tx.Error):
        getattr(algebra, name)(*operands)
