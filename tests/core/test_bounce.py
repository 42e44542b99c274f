"""The bounce tile: its lane layouts, its three copies, and attention built from it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilexplore as tx
from tests.core.kernel_helpers import assert_close, normal

LAYOUTS = ("contiguous", "split_rows")


@pytest.mark.parametrize(
    ("side", "layout", "cells", "ways"),
    [
        (8, "contiguous", [(1, 2), (1, 3)], 2),
        (8, "split_rows", [(0, 5), (4, 5)], 1),
        (16, "contiguous", [(2, column) for column in range(8, 16)], 8),
        (16, "split_rows", [(row, column) for row in (1, 9) for column in range(4, 8)], 4),
    ],
)
def test_what_lane_five_holds(side, layout, cells, ways):
    values = normal(side, side)
    tile = tx.BounceTile(values, layout).cmma_to_fragment()
    assert [tile.layout(register=n, lane=5) for n in range(len(cells))] == cells
    assert tile.fragment[5].tolist() == [values[cell] for cell in cells]
    assert tile.shared.tolist() == values.ravel().tolist()
    assert tile.conflicts().ways == ways


@given(
    st.integers(1, 70),
    st.integers(1, 40),
    st.sampled_from(LAYOUTS),
    st.sampled_from([1, 4, 32, 64]),
)
def test_a_shape_is_refused_or_every_row_operation_is_right(rows, columns, layout, lanes):
    rows, columns = (1 << rows % 7, 8 * columns) if rows % 3 else (rows, columns)
    values, height = normal(rows, columns), LAYOUTS.index(layout) + 1
    width = rows * columns / (lanes * height)
    if width % 1 or columns % width or rows % height:
        with pytest.raises(tx.Error, match="cannot hold"):
            tx.BounceTile(values, layout, lanes=lanes)
        return
    tile = tx.BounceTile(values, layout, lanes=lanes).cmma_to_fragment()
    assert tile.row_max().tolist() == values.max(1).tolist()
    assert_close(tile.row_sum(), values.sum(1))
    factors, mask = normal(rows), values > -1
    changed = tile.scale_and_mask(0.5, mask).exp_diff(tile.row_max()).rowwise_scale(factors)
    wanted = np.exp(0.5 * values - values.max(1, keepdims=True)) * mask * factors[:, None]
    assert_close(changed.fragment_to_cmma().cmma, wanted)


def test_a_sum_is_rounded_as_shuffles_round_it():
    row = np.array([2**24, 0, 1, 0, -(2**24), 0, 1, 0], "f4")
    # Lanes 0 and 2 meet first, so the ones survive. Left to right, the first is lost.
    assert tx.BounceTile(np.tile(row, (8, 1))).cmma_to_fragment().row_sum()[0] == 2


@pytest.mark.parametrize(
    ("read", "sync"),
    [
        (lambda tile: tile.row_max(), "cmma_to_fragment"),
        (lambda tile: tile.shared, "cmma_to_fragment"),
        (lambda tile: tile.cmma_to_fragment().fill_zero().exp_diff(0), "cmma_to_fragment"),
        (lambda tile: tile.fragment_to_cmma(), "cmma_to_fragment"),
        (lambda tile: tile.softmax(tile.init_zero())[0].row_sum(), "cmma_to_fragment"),
        (lambda tile: tile.cmma_to_fragment().rowwise_scale(2).cmma, "fragment_to_cmma"),
        (lambda tile: tile.mma(tile, tile.cmma_to_fragment().exp_diff(0)), "fragment_to_cmma"),
    ],
)
def test_reading_a_stale_copy_names_the_missing_sync(read, sync):
    with pytest.raises(tx.Error, match=rf"stale.*tile\.{sync}\(\)"):
        jax.jit(read)(tx.BounceTile((8, 8)))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_attention_from_bounce_tiles_under_jit_and_grad(layout):
    mask = np.tri(16, 48, 20, dtype=bool) & (np.arange(16) != 3)[:, None]

    def by_hand(q, k, v):
        acc, top, total = tx.BounceTile((16, 8), layout), -jnp.inf, 0.0
        for keys in (slice(0, 16), slice(16, 32), slice(32, 48)):
            scores = tx.BounceTile((16, 16), layout).mma(q, k[keys].T)
            weights, top, total, factor = scores.softmax(
                tx.BounceTile((16, 16)), top, total, scale=0.5, mask=mask[:, keys]
            )
            acc = (
                acc.cmma_to_fragment()
                .rowwise_scale(factor)
                .fragment_to_cmma()
                .mma(weights, v[keys])
            )
        return (acc.cmma / jnp.where(total > 0, total, 1)[:, None] * normal(16, 8)).sum()

    def by_kernel(q, k, v):
        return (
            tx.kernels.attention(q[:, None], k[:, None], v[:, None], mask)[:, 0] * normal(16, 8)
        ).sum()

    operands = normal(16, 4), normal(48, 4), normal(48, 8)
    both = (
        jax.tree.leaves(jax.jit(jax.value_and_grad(f, (0, 1, 2)))(*operands))
        for f in (by_hand, by_kernel)
    )
    for ours, theirs in zip(*both, strict=True):
        assert_close(ours, theirs)


def test_a_narrow_tile_keeps_its_total_in_f32_and_a_batch_is_refused():
    tile = tx.BounceTile(np.zeros((16, 16), jnp.bfloat16))
    assert tile.softmax(tile, 0.0, 70_000.0)[2].tolist() == [70_016] * 16
    with pytest.raises(tx.Error, match="batch of tiles"):
        jax.vmap(tx.BounceTile)(normal(3, 8, 8)).cmma_to_fragment()
