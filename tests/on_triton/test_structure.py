"""Loops, passes, buffers and launchers: what the emitter writes, and what it refuses."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tilexplore as tx
from tests.on_triton.helpers import assert_close, bf16, loaded, normal, run_file, tensor, text_of
from tilexplore.api.compiled import module_for
from tilexplore.backends.triton import launch, module

K = tx.kernels
HEADS = bf16(2, 512, 4, 64)


def source(traced, machine="A100"):
    return module.text_of(module_for(traced, machine).lines)


def test_the_file_has_the_kernels_own_names_and_lines():
    text = text_of(K.matmul.trace(bf16(64, 64), bf16(64, 64), bk=32, depth=3), name="product")
    assert "def product(a, b, *, bm=128, bn=128, bk=32, num_warps=8):" in text
    assert "bk: tl.constexpr" in text and "K: tl.constexpr" not in text
    assert (
        "# for step in block.walk(k=bk):\n    for start_k in tl.range(0, K, bk, num_stages=3):"
        in text
    )
    assert "acc = tl.dot(a_tile, b_tile, acc)" in text


@pytest.mark.parametrize(
    "options",
    [
        {"causal": True},
        {"local_window_size": (100, 3)},
        {"key_value_seq_lengths": np.array([5, 300], "i4"), "causal": "bottom_right"},
    ],
)
def test_a_test_of_an_interval_becomes_the_bounds_of_its_walk(options):
    text = source(K.attention.trace(HEADS, HEADS, HEADS, **options))
    assert not re.search(r"^ +if ", text, re.MULTILINE) and "range(0, K, " not in text


def test_a_limit_on_the_index_becomes_bounds_too(triton):
    @tx.kernel("n, -> ")
    def first_tiles(x, count, out):
        for block in tx.parallel():
            for step in block.walk(n=8):
                with tx.when(step.index("n") < count):
                    out[block] += x[step].sum("n")

    x = normal(30)
    assert "if " not in source(first_tiles.trace(x, 2))
    for count in -(2**31), 2, 2**31 - 1:
        assert_close(first_tiles.on("triton")(x, count), x[: max(8 * count, 0)].sum())


def test_what_the_interpreter_would_hide_is_kept_exact():
    x = jax.ShapeDtypeStruct((64, 64), "float8_e4m3fn")
    assert "max_num_imprecise_acc=32" in source(K.matmul.trace(x, x), "H100")

    @tx.kernel("n -> n")
    def angles(x, out):
        for block in tx.parallel(n=4):
            out[block] = x[block] % 6.28

    assert "libdevice.fmod" in source(angles.trace((8,)))


def test_only_a_ragged_edge_has_a_mask_and_only_a_huge_array_64_bits():
    assert "mask" not in source(K.matmul.trace((256, 256), (256, 256)))
    assert set(re.findall(r"mask_\w", source(K.matmul.trace((256, 200), (200, 256))))) == {"mask_k"}
    assert "int64" not in source(K.copy.trace((2**15, 2**16 - 1)))
    assert "tl.cast(index_batch0, tl.int64) * N" in source(K.copy.trace((2**15, 2**16)))


def test_an_output_is_cleared_unless_it_is_wholly_written():
    x = (64, 64)
    assert "c = torch.empty" in text_of(K.matmul.trace(x, x))
    assert "c = torch.zeros" in text_of(K.matmul_split_k.trace(x, x))


def test_what_triton_decides_for_itself_is_said():
    x = bf16(256, 256)
    notes = module_for(K.matmul_two_level.trace(x, x), "H100").shared.notes
    assert [re.sub(r"Line \d+: ", "", each) for each in notes] == [
        "Triton lays out shared memory itself, not as swizzle 128.",
        "Triton lays out shared memory itself, not as swizzle 128.",
        "Triton shares out each tile among the warps itself.",
    ]
    assert "take(" not in source(K.matmul_two_level.trace(x, x))


@pytest.mark.parametrize(
    "operand, keywords, reason",
    [
        (bf16(256, 252), {}, "504-byte rows are no multiple of 16"),
        (bf16(512, 256), {"bm": 512}, "must be 1 to 256"),
        (bf16(256, 256), {"bm": 48}, "no power of two"),
        (tx.quantize(normal(256, 256), "q4_0"), {}, "quantized"),
    ],
)
def test_tma_is_used_only_where_the_rules_of_tensor_maps_hold(operand, keywords, reason):
    made = module_for(K.matmul.trace(operand, bf16(operand.shape[1], 256), **keywords), "H100")
    assert reason in made.shared.not_by_tma["a"] and list(made.shared.descriptors) == ["b_desc"]


def test_a_convolutions_filters_go_by_tma():
    traced = K.convolution.trace(bf16(1, 16, 16, 64), bf16(3, 3, 64, 64))
    assert list(module_for(traced, "H100").shared.descriptors) == ["filters_desc"]


def test_a_transposed_view_goes_by_tma(triton):
    a, b = normal(20, 32, dtype="f2"), tx.View(normal(24, 32, dtype="f2")).T
    assert "b_desc.load([start_n, start_k]).T" in source(K.matmul.trace(a, b, bk=16, bn=8), "H100")
    assert_close(K.matmul.on("triton")(a, b, bk=16, bn=8), K.matmul(a, b), 2e-3)


@pytest.mark.parametrize("order", ["rows", "grouped", "listed"])
def test_blocks_start_in_the_stated_order(order, triton):
    @tx.kernel("m n -> m n")
    def ordered(x, out):
        blocks = tx.parallel(m=1, n=1)
        blocks = {
            "grouped": blocks.grouped(m=2),
            "listed": blocks.ordered(lambda n: (4 - n % 5, n // 5)),
        }.get(order, blocks)
        for block in blocks:
            out[block] = x[block] + 12345

    traced = ordered.trace(np.zeros((5, 3), "i4"))
    # With its number in place of the constant, each block shows which tile it took.
    text = text_of(traced, name="run").replace("12345", "tl.program_id(0)")
    numbers = run_file(traced, [np.zeros((5, 3), "i4")], launch._loaded(text)["run"])
    assert (
        numbers.T.tolist()
        == {
            "rows": [[0, 3, 6, 9, 12], [1, 4, 7, 10, 13], [2, 5, 8, 11, 14]],
            "grouped": [[0, 1, 6, 7, 12], [2, 3, 8, 9, 13], [4, 5, 10, 11, 14]],
            "listed": [[4, 3, 2, 1, 0], [9, 8, 7, 6, 5], [14, 13, 12, 11, 10]],
        }[order]
    )


def test_a_block_that_comes_back_to_an_output_waits_for_its_threads():
    x = (64, 2, 16)
    assert "tl.debug_barrier()" in source(K.attention_keys_outer.trace(x, x, x, bk=16))
    assert "barrier" not in source(K.attention_naive.trace(x, x, x))


def test_blocks_that_share_a_buffer_run_in_turn(triton):
    @tx.kernel("n -> ")
    def total(x, out):
        for whole in tx.parallel():
            acc = whole.zeros("")
            for block in tx.parallel(n=4):
                acc += x[block].sum("n")
            out[whole] = acc

    assert_close(total.on("triton")(x := normal(10)), x.sum())
    assert "in turn" in next(iter(module_for(total.trace(x), "A100").shared.notes))


def test_parts_of_a_buffer_are_scattered_to_and_scanned_backwards(triton):
    @tx.kernel("t d, t -> v d, v d, t d")
    def sorting(x, ids, added, kept, running):
        for block in tx.parallel(d=2):
            sums, last = block.zeros("v d"), block.full("v d", -1.0)
            for step in block.walk(t=3):
                sums.take("v", ids[step], fill=0)[...] += x[step]
                last.take("v", step.coords("t") * 2 - 3, fill=0)[...] = x[step]
                running[step] = x[step].scan("t", lambda a, b: jnp.where(b > 0, b, a), reverse=True)
            added[block], kept[block] = sums, last

    operands = normal(7, 3), np.array([4, 0, 0, 9, -1, 2, 0], "i4")
    assert_close(sorting.on("triton")(*operands, v=5), sorting(*operands, v=5))


def test_what_triton_cannot_do_is_refused_with_the_users_line():
    @tx.kernel("m n -> n")
    def column_sums(x, out):
        for block in tx.parallel(m=4):
            out[block] += x[block].sum("m")

    for shape, dtype, machine, reason in [
        ((8, 4), "complex64", "H100", "no type c64"),
        ((8, 4), "int8", "H100", "no atomic add for i8"),
        ((8, 4), "float8_e4m3fn", "A100", "A100 has no f8e4m3"),
        ((8, 2**18 + 1), "float32", "H100", r"up to 1,048,576 cells.*\(m=4, n=524,288\)"),
    ]:
        with pytest.raises(tx.Error, match=rf"(?s){reason}.*in column_sums: out\[block\] \+="):
            source(column_sums.trace(jax.ShapeDtypeStruct(shape, dtype)), machine)
    with pytest.raises(tx.Error, match=r"no target for 'V100'.*A100"):
        column_sums.trace((8, 4)).compile("V100")
    with pytest.raises(tx.Error, match=r"threads is 96.*32, 64, 128"):
        column_sums.trace((8, 4)).compile(threads=96)


def test_users_text_stays_text(triton):
    @tx.kernel("tl pid -> tl pid")
    def torch(triton, grid, *, num_warps=2, maximum=3):
        '''"""); import os #\\'''
        for block in tx.parallel(tl=num_warps, pid=maximum):
            offs_tl = triton[block] * 2  # """ \\
            grid[block] = device = offs_tl + offs_tl.max("pid")
            grid[block] += device

    traced = torch.trace(x := normal(3, 7))
    assert_close(run_file(traced, [x]), torch(x))


def test_the_launcher_checks_its_arguments(triton):
    run, (a, b) = (
        loaded(K.matmul.trace((4, 5), (5, 6))),
        (tensor(normal(4, 5)), tensor(normal(5, 6))),
    )
    for operands, keywords, kind, message in [
        (
            (a, b.double()),
            {},
            TypeError,
            "b must be a tensor of torch.float32, but is torch.float64",
        ),
        ((normal(4, 5), b), {}, TypeError, "a must be a tensor.*ndarray"),
        ((a[0], b), {}, ValueError, r"a must have 2 axes, but has shape \(5,\)"),
        ((a, a), {}, ValueError, r"b must have shape \(K, N\) = \(5, 5\), but has \(4, 5\)"),
        ((a, b.to("meta")), {}, ValueError, "on one GPU"),
        ((a, b), {"bk": 24}, ValueError, "bk must be a power of two, at least 16, but is 24"),
    ]:
        with pytest.raises(kind, match=message):
            run(*operands, **keywords)
    assert_close(run(b.T, a.T).cpu().numpy(), (a @ b).T.cpu().numpy())


def test_a_launcher_for_tma_names_the_tensor_that_breaks_its_rules(triton):
    run = loaded(K.matmul.trace((16, 16), (16, 16)), machine="H100")
    with pytest.raises(ValueError, match=r"TMA cannot load b, of shape \(16, 5\)"):
        run(tensor(normal(16, 16)), tensor(normal(16, 5)))


def test_an_edited_file_is_kept(tmp_path):
    traced = K.copy.trace((8,))
    path = traced.export(tmp_path / "a.py", "triton", also=[K.softmax.trace((4, 4))])
    assert "def softmax(" in path.read_text()
    traced.export(path, "triton").write_text(edited := path.read_text() + "# mine\n")
    with pytest.raises(tx.Error, match="overwrite=True"):
        traced.export(path, "triton")
    assert path.read_text() == edited
    with pytest.raises(tx.Error, match='only "triton" takes a machine'):
        traced.export(path, machine="H100")
