"""Pallas calls: their blocks against JAX's own interpreters, and their cost against formulas."""

import functools
import importlib
import itertools
import math
import sys
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import tilexplore as tx
from tilexplore import limits
from tilexplore.pallas import internals
from tilexplore.ui.explorers.choose import explorer_for
from tilexplore.ui.explorers.pallas.operands import PARTS

S = jax.ShapeDtypeStruct
FEW = settings(max_examples=max(settings().max_examples // 8, 10))


def tiling(*objects, **options):
    explorer = explorer_for(*objects, **options)
    explorer.scene()
    return explorer.value


def kinds(*objects, **options):
    return [(each.kind, each.operand) for each in tiling(*objects, **options).faults]


def matmul(a, b, *, bm=128, bn=128, bk=128, order="ijk", semantics=None, unused=3):
    def kernel(a_ref, b_ref, c_ref, acc_ref):
        c_ref[...] += a_ref[...] @ b_ref[...]

    (m, k), n = a.shape, b.shape[1]
    counts = {"i": pl.cdiv(m, bm), "j": pl.cdiv(n, bn), "k": pl.cdiv(k, bk)}

    def spec(block, axes):
        return pl.BlockSpec(block, lambda *at: tuple(at[order.index(each)] for each in axes))

    return pl.pallas_call(
        kernel,
        S((m, n), a.dtype),
        grid=tuple(counts[each] for each in order),
        in_specs=[spec((bm, bk), "ik"), spec((bk, bn), "kj")],
        out_specs=spec((bm, bn), "ij"),
        scratch_shapes=[pltpu.VMEM((bm, bn), jnp.float32)],
        compiler_params=pltpu.CompilerParams(dimension_semantics=semantics),
    )(a, b)


def test_a_matmul_moves_what_the_formula_says():
    value = tiling(matmul, (512, 256), (256, 384))
    a, b, c = 4 * 512 * 256, 4 * 256 * 384, 4 * 512 * 384
    cost = value.cost()
    assert (cost.read["global"], cost.written["global"]) == (3 * a + 4 * b, c)
    assert cost.footprint["shared"] == (2 * 3 + 1) * 4 * 128 * 128 and not value.faults
    assert value.cost("H100").written["global"] == 2 * c
    # With one step along k, the index of a's block stays as j moves.
    assert tiling(matmul, (512, 256), (256, 384), bk=256).cost().read_from["a"] == a
    assert tiling(matmul, (500, 256), (256, 300)).cost().written["global"] == 4 * 500 * 300


def test_only_keywords_that_change_the_blocks_are_sliders():
    explorer = explorer_for(
        jax.jit(matmul, static_argnames=["bm", "bn", "bk"]), (512, 256), (256, 384)
    )
    assert [each.name for each in explorer.controls({})] == ["bm", "bn", "bk", "machine", "step"]
    value = explorer.changed({"step": 23}).changed({"bm": 256}).value
    assert (value.grid, value.keywords) == ((2, 3, 2), {"bm": 256})
    with pytest.raises(tx.Error, match="at least 1"):
        explorer.changed({"bm": 0})


def test_a_click_on_an_output_goes_to_its_first_step():
    explorer = explorer_for(matmul, (512, 256), (256, 384))
    clicked = explorer.changed({"down_2": PARTS * 5 // 8, "across_2": PARTS // 2})
    assert clicked.value._schedule.index_at(clicked.step) == (2, 1, 0)
    a = clicked.scene().sections[0].cards[0]
    assert len(a.shapes[1].boxes) == 2 and len({y for _, y, _, _ in a.shapes[1].boxes}) == 1


def test_each_usual_bug_is_found_with_its_steps():
    shapes = (256, 256), (256, 256)
    (gap,) = tiling(matmul, *shapes, order="kij").faults
    assert (gap.kind, gap.steps.tolist()) == (
        "revisited",
        [[1, i, j] for i in (0, 1) for j in (0, 1)],
    )
    (race,) = tiling(matmul, *shapes, semantics=("parallel",) * 3).faults
    assert race.kind == "race" and set(race.steps[:, 2]) == {1} and "axis2 is parallel" in str(race)
    assert not kinds(matmul, *shapes, semantics=("parallel", "parallel", "arbitrary"))
    assert kinds(matmul, *shapes, machine="H100") == [("race", "c")]
    assert kinds(matmul, *shapes, bn=64) == [("block shape", "b"), ("block shape", "c")]
    large = (4096, 4096), (4096, 4096)
    assert kinds(matmul, *large, bm=1024, bn=1024, bk=1024) == [("VMEM overflow", "a")]
    assert not kinds(matmul, *large, bm=1024, bn=1024, bk=1024, machine="TPU v6e")
    by_cells = pl.BlockSpec((8, 128), lambda i: (8 * i, 0))
    outside, unwritten = tiling((32, 128), grid=4, out_specs=by_cells).faults
    assert outside.steps.tolist() == [[1], [2], [3]] and "Block (8, 0)" in str(outside)
    assert "3 of the 4 blocks of out0, from (1, 0)" in str(unwritten)


@st.composite
def specs(draw):
    grid = tuple(draw(st.lists(st.integers(1, 3), min_size=1, max_size=3)))
    shape = draw(st.tuples(st.integers(1, 7), st.integers(1, 7)))
    block = tuple(
        draw(st.sampled_from([None, 1, 2, 3, pl.Element(2), pl.Element(3, (1, 1))])) for _ in shape
    )
    table = np.array(draw(st.lists(st.integers(0, 6), min_size=54, max_size=54))).reshape(2, 27)
    for row, n, size in zip(table, shape, block, strict=True):
        row %= max(n - 1, 1) if isinstance(size, pl.Element) else pl.cdiv(n, size or 1)
    return grid, shape, block, table.astype("i4")


@FEW
@given(specs())
def test_blocks_lie_where_jax_s_interpreter_writes_them(drawn):
    grid, shape, block, table = drawn

    def number(*at):
        return sum(index * 3**n for n, index in enumerate(at))

    def kernel(table_ref, blank_ref, out_ref):
        out_ref[...] = jnp.full(out_ref.shape, number(*map(pl.program_id, range(len(grid)))))

    spec = pl.BlockSpec(block, lambda *at: tuple(at[-1][n, number(*at[:-1])] for n in (0, 1)))
    blocks = pltpu.PrefetchScalarGridSpec(1, grid, [spec], spec)
    call = functools.partial(
        pl.pallas_call, kernel, S(shape, "i4"), grid_spec=blocks, interpret=True
    )
    value, blank = tiling(call(), table, np.full(shape, -1, "i4")), np.full(shape, -1, "i4")
    painted, moved, out = blank.copy(), 0, value._schedule.blocks[1]
    steps = list(itertools.product(*map(range, grid)))
    for step, at in enumerate(steps):
        starts = [int(each[step]) for each in out.starts]
        cells = tuple(
            slice(max(s, 0), s + n) for s, n in zip(starts, out.operand.block, strict=True)
        )
        painted[cells] = number(*at)
        is_last = at == steps[-1] or any(
            table[:, number(*at)] != table[:, number(*steps[step + 1])]
        )
        moved += painted[cells].nbytes * is_last
    wanted = np.maximum(call()(table, blank), -1)  # what it does not write is the least int32
    np.testing.assert_array_equal(painted, wanted)
    assert value.cost().written["global"] == moved
    assert ("never written" in [each.kind for each in value.faults]) == (-1 in painted)
    assert "out of range" not in [each.kind for each in value.faults]


@pytest.mark.parametrize(
    ("shape", "block", "dtype"),
    [
        *(((64, 512), b, "f4") for b in [(8, 128), (12, 128), (8, 64), (64, 512), (24, 384)]),
        *(((20, 100), b, "bfloat16") for b in [(20, 100), (8, 100), (10, 100), (8, 50)]),
        ((4, 64, 512), (None, 8, 128), "f4"),
        ((64, 512, 4), (8, 128, None), "f4"),
    ],
)
def test_a_block_shape_is_rejected_where_the_tpu_s_lowering_rejects_it(shape, block, dtype):
    def copy(x_ref, o_ref):
        o_ref[...] = x_ref[...]

    spec, x = pl.BlockSpec(block, lambda i: (i, *[0] * (len(shape) - 1))), S(shape, dtype)
    f = pl.pallas_call(copy, x, grid=1, in_specs=[spec], out_specs=spec)
    try:
        jax.export.export(jax.jit(f), platforms=["tpu"])(x)
        is_rejected = False
    except ValueError as error:
        is_rejected = "divisible by 8 and 128" in str(error)
    assert (("block shape", "x") in kinds(f, x)) == is_rejected


def gather(ids, x):
    def kernel(ids_ref, x_ref, table_ref, o_ref):
        o_ref[...] = x_ref[...]

    blocks = pltpu.PrefetchScalarGridSpec(
        1,
        (len(ids),),
        [pl.BlockSpec((8, 128), lambda i, ids: (ids[i], 0)), pl.BlockSpec(memory_space=pl.ANY)],
        pl.BlockSpec((8, 128), lambda i, ids: (i, 0)),
    )
    return pl.pallas_call(kernel, S((8 * len(ids), 128), x.dtype), grid_spec=blocks)(ids + 1, x, x)


def test_prefetched_scalars_come_from_example_arrays():
    value = tiling(gather, np.array([0, 0, 2, 7]), (64, 128))
    assert value.cost().read_from == {"x": 2 * 4096, "table": 0, "o": 0}
    assert value.cost().left_out == ("table",) and not value.cost().is_upper_bound
    assert [each.steps.tolist() for each in value.faults] == [[[3]]]
    unknown = tiling(gather, S((4,), "i4"), (64, 128))
    assert unknown.cost().is_upper_bound and unknown.cost().read["global"] == 4 * 4096
    assert not unknown.faults


def test_calls_are_found_under_transforms_and_none_is_run():
    def twice(a, b):
        c = jax.vmap(matmul, (0, None))(a, b)
        return jax.lax.scan(lambda x, _: (matmul(x, b, bm=256), None), c[0], length=2)[0]

    shapes = (3, 256, 256), (256, 256)
    assert [tiling(twice, *shapes, call=n).grid for n in (0, 1)] == [(3, 2, 2, 2), (1, 2, 2)]
    assert tiling(twice, *shapes).cost().written["global"] == 3 * 4 * 256 * 256
    for f, options, words in [
        (twice, {"call": 2}, "no call 2"),
        (lambda a, b: a @ b, {}, "makes no pallas_call"),
        (matmul, {}, "too many values"),
    ]:
        with pytest.raises(tx.Error, match=words):
            tiling(f, *shapes, **options)


def test_a_bare_grid_opens_in_each_form():
    spec = pl.BlockSpec((8, 128), lambda i, j: (j, i))
    forms = [
        tiling(pltpu.PrefetchScalarGridSpec(0, (2, 4), [spec], spec), (32, 256), (32, 256)),
        tiling((32, 256), (32, 256), grid=(2, 4), in_specs=[spec], out_specs=spec),
        tiling(spec, (32, 256), grid=(2, 4)),
    ]
    assert {(each.cost().read["global"], each.faults) for each in forms} == {(4 * 32 * 256, ())}
    with pytest.raises(tx.Error, match="need 2 arrays"):
        tiling((32, 256), grid=(2, 4), in_specs=spec, out_specs=spec)
    with pytest.raises(tx.Error, match="the limit is"):
        tiling(spec, (32, 256), grid=(limits.GRID_STEPS, 2))


def test_a_change_in_jax_is_refused_by_name(monkeypatch):
    monkeypatch.setattr(internals, "_grid_names", lambda spec: spec.renamed_field)
    with pytest.raises(tx.Error, match=f"JAX {jax.__version__} .*renamed_field"):
        tiling(matmul, (128, 128), (128, 128))


def ops(name):
    return importlib.import_module(f"jax.experimental.pallas.ops.{name}")


def test_jax_s_tpu_matmul_and_attention():
    a = S((1024, 1024), "bfloat16")
    value = tiling(ops("tpu.matmul").matmul, a, a, block_shape=(256, 256))
    assert (value.grid, value.faults) == ((4, 4, 4), ())
    assert value.cost().read["global"] == 2 * 4 * 2 * 1024**2
    q = S((2, 4, 512, 128), "bfloat16")
    full, causal = (
        tiling(ops("tpu.flash_attention").flash_attention, q, q, q, causal=c) for c in (False, True)
    )
    size = 2 * math.prod(q.shape)
    assert (full.cost().read["global"], full.cost().written["global"]) == (9 * size, size)
    assert causal.cost().read["global"] < 9 * size and not full.faults + causal.faults


def test_jax_s_grouped_matmul():
    gmm, shapes = ops("tpu.megablox").gmm, ((512, 256), (3, 256, 128))
    value = tiling(gmm, *shapes, np.array([100, 156, 256], "i4"))
    # The first two groups share the first tile of rows, which is visited twice running.
    assert (value.grid, value.faults) == ((1, 5, 2), ())
    assert value.cost().written["global"] == 4 * 512 * 128
    with pytest.raises(tx.Error, match="grid depends on data"):
        tiling(gmm, *shapes, S((3,), "i4"))


def test_jax_s_gpu_attention(monkeypatch):
    q = S((2, 512, 4, 64), "float16")
    if importlib.util.find_spec("jax.experimental.pallas.ops.gpu.attention"):
        value = tiling(ops("gpu.attention").mha, q, q, q, None)
        assert (value.grid, value.cost().left_out) == ((4, 2, 4), ("k", "v"))
        assert (
            value.cost().read["global"] == value.cost().written["global"] == 2 * math.prod(q.shape)
        )
    else:  # newer releases have only the kernel for Mosaic GPU, which asks for CUDA's version
        module = ops("gpu.attention_mgpu")
        cuda = mock.Mock(**{"cuda_runtime_get_version.return_value": 12090})
        monkeypatch.setattr(sys.modules[module.__name__], "cuda_versions", cuda)
        config = module.TuningConfig(block_q=64, block_kv=64, max_concurrent_steps=2)
        value = tiling(module.attention, q, q, q, config=config)
        assert sorted(value.grid) == [2, 4, 4] and len(value.cost().left_out) >= 4
    assert value.machine.name == "H100" and not value.faults


def test_overlapping_outputs_race_only_if_their_steps_may_run_at_once():
    spec = pl.BlockSpec((pl.Element(16), pl.Element(128)), lambda i: (8 * i, 0))
    [fault] = tiling((64, 128), grid=7, out_specs=spec, machine="H100").faults
    assert (fault.kind, fault.steps.tolist()) == ("race", [[0], [1]])
    assert f"{48 * 128:,} of the cells" in str(fault)
    assert not tiling((64, 128), grid=7, out_specs=spec).faults


def test_an_index_map_that_reads_past_its_table():
    spec = pltpu.PrefetchScalarGridSpec(
        1, (8,), [], pl.BlockSpec((8, 128), lambda i, table: (table[i], 0))
    )
    assert "past a prefetched array" in str(tiling(spec, np.arange(4), (32, 128)).faults[0])
    assert not tiling(spec, np.arange(8), (64, 128)).faults


def test_bare_specs_take_the_call_s_other_keywords():
    found = tiling(
        grid=(2,),
        out_specs=pl.BlockSpec((8, 128), lambda i: (0, 0)),
        out_shape=S((8, 128), "float32"),
        scratch_shapes=[pltpu.VMEM((8, 128), "float32")],
        compiler_params=pltpu.CompilerParams(dimension_semantics=("parallel",)),
    )
    assert [each.kind for each in found.faults] == ["race"]
