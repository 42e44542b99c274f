"""The tiling explorer on kernels that depend on data: it draws what they touch, or a bound."""

import os
import subprocess
import sys
from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tilexplore as tx
from tests.core.kernel_helpers import normal
from tests.net.cases import example
from tests.ui.test_tiling import cards, words
from tilexplore.api import tuning
from tilexplore.backends.numpy.runner import Runner
from tilexplore.ir.ops import Load, Store
from tilexplore.ir.values import GLOBAL
from tilexplore.ui.charts import READ, WRITTEN
from tilexplore.ui.drawing import Boxes, Label, Lines, Target
from tilexplore.ui.explorers import choose
from tilexplore.ui.explorers.tiling.reach import Reach
from tilexplore.ui.explorers.tiling.tensors import BOUND, TINT

kernels = tx.kernels
SEEDS = max(int(os.environ.get("TILEXPLORE_EXAMPLES", "150")) // 4, 30)


def shape_of(array):
    return jax.ShapeDtypeStruct(np.shape(array), np.asarray(array).dtype)


def card(widget, name):
    return next(each for each in cards(widget) if each.title.startswith(f"{name}:"))


def painted(widget, name, shape, color, opacity=TINT):
    """The cells of an operand whose middles are under that colour."""
    frame, *rest = [each for each in card(widget, name).shapes if isinstance(each, Boxes)]
    ((left, top, width, height),), found = frame.boxes, np.zeros(shape, bool)
    down, across = (np.indices(shape) + 0.5) / np.reshape(shape, (2, 1, 1))
    down, across = top + height * down, left + width * across
    for each in rest:
        for x, y, w, h in each.boxes if (each.fill, each.opacity) == (color, opacity) else ():
            found |= (x < across) & (across < x + w) & (y < down) & (down < y + h)
    return found


def rows(cells):
    return np.flatnonzero(cells.any(axis=1)).tolist()


def said(widget):
    scene = widget._session.scene
    figures = (f"{each.label} {each.text}" for each in scene.headline)
    return " | ".join([*figures, *scene.facts, *(each.title for each in scene.sections)])


def marked(boxes, shape):
    found = np.zeros(shape, bool)
    for top, bottom, left, right in boxes:
        found[top:bottom, left:right] = True
    return found


def replayed_cells(explorer, block):
    """For each access to global memory, the cells that a replay of the block finds valid."""
    runner, found = Runner(explorer.program, explorer.parts.data, {}), {}
    memory = runner.memory
    for op in runner:
        is_ours = all(memory.at.get(level, n) == n for level, n in block.items())
        if isinstance(op, Load | Store) and is_ours:
            access = op.source if isinstance(op, Load) else op.target
            place, shape = memory.place(access), [dim.extent for dim in access.value.dims]
            valid = np.broadcast_to(place.valid, memory.shape(access.dims))
            at = tuple(np.broadcast_to(each, valid.shape)[valid] for each in place.positions)
            found.setdefault(id(op), np.zeros(shape, bool))[at] = True
    return found


def test_random_kernels_show_what_a_replay_touches_and_shapes_show_no_less():
    counts = Counter()
    for seed in range(SEEDS):
        kernel, operands, keywords, _ = example(seed).case
        exact = choose.explorer_for(kernel, *operands, **keywords)
        bound = choose.explorer_for(kernel, *map(shape_of, operands), **keywords)
        places = {each.name: 1 for each in exact.declared({}) if each.name.startswith("at_")}
        exact, bound = exact.changed(places), bound.changed(places)
        for each in (exact, bound):
            for moment in range(0, each.length, each.length // 3 + 1):
                each.changed({"moment": moment}).scene()
        block = {level: exact.timeline.chosen[level] for level in exact.grid}
        replayed = replayed_cells(exact, block)
        for op, path in exact.program.ops:
            access = op.source if isinstance(op, Load) else op.writes
            if access.value.tier != GLOBAL or not access.value.dims:
                continue
            shape = (1, *(dim.extent for dim in access.value.dims))
            cells = replayed.get(id(op), np.zeros(shape[1:], bool)).reshape(-1, *shape[-2:]).any(0)
            axes = (None, *access.value.axes)[-2:]
            ours, most = (Reach(e.parts).touched(access, axes, block, path) for e in (exact, bound))
            assert ours.is_exact, seed
            np.testing.assert_array_equal(marked(ours.boxes, cells.shape), cells, str(seed))
            assert (marked(most.boxes, cells.shape) >= cells).all(), seed
            assert not most.is_exact or most.boxes == ours.boxes, seed
            counts["gathers"] += bool(access.gathers)
            counts["windows"] += any(index.window for index in access.indices)
            counts["bounds"] += not most.is_exact
    assert min(counts.values()) >= 5, counts


def test_a_block_of_a_grouped_matmul_reads_the_matrices_of_its_own_rows():
    sizes = np.int32([10, 0, 25, 3, 20, 6])
    widget = tx.explore(kernels.grouped_matmul, (64, 8), (6, 8, 8), sizes, bm=16)
    for tile, groups in enumerate(np.repeat(np.arange(6), sizes).reshape(4, 16)):
        widget.update(at_m=tile)
        assert rows(painted(widget, "b", (6, 8), READ)) == sorted(set(groups))
    assert "for this data" in said(widget) and "at most" not in said(widget)
    widget = tx.explore(kernels.grouped_matmul, (64, 8), (6, 8, 8), shape_of(sizes), bm=16)
    assert painted(widget, "b", (6, 8), READ, BOUND).all()
    assert not painted(widget, "b", (6, 8), READ).any()
    assert "traffic at most" in said(widget) and "pass data for group_sizes" in said(widget)


def test_a_window_from_data_is_drawn_where_it_lands_and_on_no_grid():
    @tx.kernel("s m n, s, s -> r n")
    def packed(x, starts, stops, out):
        for block in tx.parallel("s", m=4):
            out.rename(r="m").within("m", starts[block], until=stops[block])[block] += x[block]

    widget = tx.explore(packed, (2, 12, 3), np.int32([0, 5]), np.int32([5, 11]), r=12)
    widget.update(at_s=1, at_m=1)
    assert rows(painted(widget, "out", (12, 3), WRITTEN)) == [9, 10]
    assert not any(each.lines for each in card(widget, "out").shapes if isinstance(each, Lines))


def test_a_scatter_shows_the_rows_of_the_chosen_block():
    ids = np.int32([7, 2, 2, 9, 0, 5, 11, 5])
    widget = tx.explore(kernels.embedding_gradient, (8, 4), ids, vocabulary=12, bt=4, bd=2)
    widget.update(at_t=1, at_d=1, moment=99)
    expected = np.zeros((12, 4), bool)
    expected[ids[4:], 2:] = True
    for opacity in (TINT, 1):
        np.testing.assert_array_equal(painted(widget, "table", (12, 4), WRITTEN, opacity), expected)
    (target,) = [each for each in card(widget, "rows").shapes if isinstance(each, Target)]
    assert (target.down, target.across) == (("at_t", 2), ("at_d", 2))
    widget = tx.explore(kernels.embedding_gradient, (8, 4), shape_of(ids), vocabulary=12)
    assert painted(widget, "table", (12, 4), WRITTEN, BOUND).all()
    assert "pass data for ids" in said(widget)


def test_a_position_out_of_range_still_draws_and_run_reports_it():
    widget = tx.explore(kernels.embedding_gradient, normal(2, 3), [1, 50], vocabulary=4)
    widget.update(moment=99, run=True)
    assert rows(painted(widget, "table", (4, 3), WRITTEN)) == [1]
    assert "outside its tile" in said(widget)


def test_a_renamed_operand_shows_both_of_its_cuts():
    @tx.kernel("m k -> m n")
    def gram(x, out):
        for block in tx.parallel(m=2, n=2):
            out[block] = tx.dot(x[block], x.rename(m="n")[block], over="k")

    widget = tx.explore(gram, normal(8, 3), n=8)
    widget.update(at_m=0, at_n=2)
    assert rows(painted(widget, "x", (8, 3), READ)) == [0, 1, 4, 5]


def test_a_reversed_walk_starts_at_the_end_and_a_scan_shows_its_values():
    @tx.kernel("m n -> m n")
    def sums(x, out):
        for block in tx.parallel(m=1):
            for step in reversed(block.walk(n=3)):
                out[step] = x[step].scan("n", jnp.add)

    widget = tx.explore(sums, np.float32([[1, 2, 3, 4, 5, 6]]))
    widget.update(moment=1)
    assert painted(widget, "x", (1, 6), READ, 1).ravel().tolist() == [0, 0, 0, 1, 1, 1]
    assert "4 9 15" in words(widget)


def test_the_order_of_blocks_is_numbered():
    widget = tx.explore(kernels.matmul, (6, 2), (2, 4), bm=2, bn=2, group=2)
    widget.update(at_m=0, at_n=1)
    (order,) = [each for each in cards(widget) if each.title == "Order of blocks"]
    texts = [each.text for each in order.shapes if isinstance(each, Label)]
    assert texts[:6] == list("021345") and "this one is number 2" in texts


@tx.kernel("t d, t -> s d!", reference=lambda new, slots, cache: cache.at[slots].set(new))
def put(new, slots, cache, *, bt=2):
    for block in tx.parallel(t=bt):
        cache.take("s", slots[block])[...] = new[block]


@pytest.mark.parametrize("bare", [False, True])
def test_run_and_sweep_take_positions_and_an_output_in_place(bare, monkeypatch):
    monkeypatch.setattr(tuning, "MEASURED", 2)
    given = normal(4, 3), np.int32([5, 0, 3, 1]), jnp.ones((6, 3))
    new, slots, cache = map(shape_of, given) if bare else given
    widget = tx.explore(put, new, slots, cache=cache)
    widget.update(run=True)
    assert "agrees with its reference" in said(widget) and "updated in place" in words(widget)
    widget.update(sweep=True)
    assert "Sweep best" in said(widget)
    assert not any(each.is_bad for each in widget._session.scene.headline)


def test_made_up_data_that_decides_the_work_is_named_and_crowns_nothing():
    widget = tx.explore(kernels.grouped_matmul, (8, 4), (2, 4, 4), shape_of(np.int32([1, 1])))
    widget.update(run=True)
    assert "Run on made-up group_sizes" in said(widget)
    widget = tx.explore(widget.value, bm=1, bn=1, bk=1)
    widget.update(sweep=True)
    assert "not run" in said(widget) and "depends on the data in group_sizes" in words(widget)


def test_a_sweep_leaves_alone_the_tile_sizes_that_define_the_problem():
    q, indices = normal(8, 1, 2), np.int32([[0], [1]])
    widget = tx.explore(kernels.attention_block_sparse, q, q, q, indices, bq=4, bk=4)
    widget.update(sweep=True)
    assert widget.value.keywords["bk"] == 4 and "Sweep" not in said(widget)


UNDER_A_CAP = """
import pathlib, resource, numpy as np, tilexplore as tx
x, ids = np.ones((2**16, 8), "f4"), np.arange(64) * 4000
tx.explore(tx.kernels.matmul, x[:4], x[:4].T).update(moment=3)
pages = int(pathlib.Path("/proc/self/statm").read_text().split()[0])
cap = pages * resource.getpagesize() + 2**29
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for e in (
    tx.explore(tx.kernels.matmul, x, x.T),
    tx.explore(tx.kernels.embedding_gradient, np.ones((64, 1024)), ids, vocabulary=2**18, bd=1024),
):
    e.update(moment=99)
    explorer = e._session.explorer
    print(explorer._painter(explorer.timeline[explorer.now]).memory is not None)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="The cap is measured from /proc.")
def test_a_block_shows_its_values_in_far_less_memory_than_the_output():
    run = subprocess.run([sys.executable, "-c", UNDER_A_CAP], capture_output=True, text=True)
    assert run.stdout == "True\nTrue\n", run.stderr
